"""Results within sites, sexes, age bands and clinical groups, and calibration."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from mdd_kedro.data.cohort.availability import missing_columns
from mdd_kedro.data.cohort.people import count_diagnoses
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.data.cohort.tables import plain
from mdd_kedro.evaluation.adjusted import Adjustment, adjusted_auc
from mdd_kedro.evaluation.inference import REUSE
from mdd_kedro.evaluation.metrics import estimate_metrics, with_people

_CLINICAL = ("episode", "medication")
_CALIBRATION_BINS = 8
_PEOPLE_PER_BIN = 10


def _age_bands(age: "pd.Series[float]") -> "pd.Series[str]":
    """Thirds of the cohort, cut at whole years."""
    low, high = age.quantile([1 / 3, 2 / 3]).round()
    names = [f"under {low:.0f}", f"{low:.0f} to under {high:.0f}", f"{high:.0f} or over"]
    return pd.Series(
        pd.Categorical.from_codes((age >= low).astype(int) + (age >= high), pd.Index(names)),
        age.index,
    )


def _groups(table: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Against controls, a clinical group holds patients only, so each is set against all of them."""
    yield "all", "all", table
    question = Question.of(table)
    clinical = [name for name in _CLINICAL if name in table and name != plain(question.target)]
    factors = {"site": table["site"], "sex": table["sex"], "age": _age_bands(table["age"])}
    factors.pop(question.target, None)
    if not question.is_case_control:
        factors |= {name: table[name] for name in clinical}
    if (lacks := (table[missing_columns(table)] == 1).any(axis=1)).any():
        factors["modalities"] = lacks.map({False: "all", True: "some"})
    for factor, levels in factors.items():
        for level, part in table.groupby(levels, observed=True):
            yield factor, str(level), part
    for factor in (name for name in clinical if name not in factors):
        for level, part in table[table["label"] == 1].groupby(factor):
            yield factor, str(level), pd.concat([part, table[table["label"] == 0]])


def _subgroup_row(part: pd.DataFrame, adjusted: pd.DataFrame, reuse: float) -> dict[str, float]:
    metrics = estimate_metrics(part)
    metrics["adjusted_auc"] = adjusted_auc(adjusted[adjusted.index.isin(part.index)])
    patients, controls = count_diagnoses(part)
    row: dict[str, float] = {"patients": patients, "controls": controls}
    for name, estimate in metrics.items():
        row[name] = estimate.value
        if name.endswith("auc"):
            row[f"{name}_low"], row[f"{name}_high"] = estimate.inflated(reuse).interval()
    return row


def subgroup_results(
    predictions: pd.DataFrame, subjects: pd.DataFrame, without_scans: Collection[str] = ()
) -> pd.DataFrame:
    """Predictions with a ``fold`` are cross-validated, and get wider intervals for it."""
    rows = []
    everyone = with_people(predictions, subjects)
    adjustment = Adjustment(everyone.drop_duplicates("subject_id"), without_scans)
    for model, table in everyone.groupby("model", sort=False):
        adjusted = adjustment.apply(table)
        for factor, level, part in _groups(table):
            # Only the subgroup's own members both train a model and are scored in the subgroup.
            reuse = 1 + (REUSE - 1) * len(part) / len(table) if "fold" in table else 1
            who = {"model": model, "factor": factor, "level": level}
            rows.append(who | _subgroup_row(part, adjusted, reuse))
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
