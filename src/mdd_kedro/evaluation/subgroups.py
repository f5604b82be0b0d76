"""Results within sites, sexes, age bands and clinical groups, and calibration."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import norm

from mdd_kedro.arrays import Array
from mdd_kedro.evaluation.metrics import placements, scores

_CLINICAL = ("episode", "medication")
_CALIBRATION_BINS = 8
_PEOPLE_PER_BIN = 10


def delong_variance(label: Array, score: Array) -> float:
    """The variance of AUC (DeLong et al. 1988)."""
    return float(sum(part.var(ddof=1) / len(part) for part in placements(label, score)))


def auc_interval(label: Array, score: Array) -> tuple[float, float]:
    """A 95% interval on the logit scale. It takes the trained models as given."""
    if min(label.sum(), (1 - label).sum()) < 2:
        return np.nan, np.nan
    area = placements(label, score)[0].mean()
    if not 0 < area < 1:
        return np.nan, np.nan
    margin = norm.ppf(0.975) * np.sqrt(delong_variance(label, score)) / (area * (1 - area))
    return float(expit(logit(area) - margin)), float(expit(logit(area) + margin))


def _age_bands(age: "pd.Series[float]") -> "pd.Series[str]":
    """Thirds of the cohort, cut at whole years."""
    low, high = age.quantile([1 / 3, 2 / 3]).round()
    names = [f"under {low:.0f}", f"{low:.0f} to under {high:.0f}", f"{high:.0f} or over"]
    return pd.Series(
        pd.Categorical.from_codes((age >= low).astype(int) + (age >= high), pd.Index(names)),
        age.index,
    )


def _groups(table: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Clinical groups hold patients only, so each is set against all controls."""
    yield "all", "all", table
    factors = {"site": table["site"], "sex": table["sex"], "age": _age_bands(table["age"])}
    for factor, levels in factors.items():
        for level, part in table.groupby(levels, observed=True):
            yield factor, str(level), part
    for factor in (name for name in _CLINICAL if name in table):
        for level, part in table[table["label"] == 1].groupby(factor):
            yield factor, str(level), pd.concat([part, table[table["label"] == 0]])


def with_phenotypes(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    further = [name for name in ("age", "sex", "mean_fd", *_CLINICAL) if name in subjects]
    return predictions.merge(
        subjects[["subject_id", *further]], on="subject_id", validate="many_to_one"
    )


def subgroup_results(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for model, table in with_phenotypes(predictions, subjects).groupby("model", sort=False):
        for factor, level, part in _groups(table):
            label, probability = part["label"].to_numpy(), part["probability"].to_numpy()
            low, high = auc_interval(label, probability)
            who = {
                "model": model,
                "factor": factor,
                "level": level,
                "patients": label.sum(),
                "controls": (1 - label).sum(),
            }
            rows.append(who | scores(label, probability) | {"auc_low": low, "auc_high": high})
    return pd.DataFrame(rows)


def calibration(predictions: pd.DataFrame) -> pd.DataFrame:
    """Mean probability against the share of patients, in bins of equal size."""
    rank = predictions.groupby("model")["probability"].rank(method="min", pct=True)
    people = predictions["model"].value_counts().min()
    count = np.clip(people // _PEOPLE_PER_BIN, 2, _CALIBRATION_BINS)
    bins = predictions.assign(bin=np.ceil(rank * count).astype(int)).groupby(["model", "bin"])
    return bins.agg(
        n=("label", "size"), predicted=("probability", "mean"), observed=("label", "mean")
    ).reset_index()
