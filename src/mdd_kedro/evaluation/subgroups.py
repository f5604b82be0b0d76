"""Results within sites, sexes, age bands and clinical groups, and calibration."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from mdd_kedro.data.cohort.availability import missing_columns
from mdd_kedro.data.cohort.question import MULTICLASS, Question, contrasts, count_classes
from mdd_kedro.data.cohort.tables import plain
from mdd_kedro.evaluation.adjusted import Adjustment, adjusted_metric
from mdd_kedro.evaluation.inference import REUSE
from mdd_kedro.evaluation.metrics import estimate_metrics, with_people
from mdd_kedro.evaluation.yardstick import yardstick

AGAINST_THE_REST = "class against the rest"

_CALIBRATION_BINS = 8
_PEOPLE_PER_BIN = 10
CLINICAL = ("episode", "medication")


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
    clinical = [name for name in CLINICAL if name in table and name != plain(question.target)]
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


def _subgroup_row(
    part: pd.DataFrame, adjusted: list[pd.DataFrame], reuse: float
) -> dict[str, float]:
    names = yardstick(part)
    metrics = estimate_metrics(part)
    metrics[names.adjusted] = adjusted_metric([own[own.index.isin(part.index)] for own in adjusted])
    counts = count_classes(part)
    row: dict[str, float] = {"people": sum(counts)}
    if Question.of(part).is_binary:
        row["patients"], row["controls"] = counts
    for name, estimate in metrics.items():
        row[name] = estimate.value
        if name in (names.plain, names.adjusted):
            row[f"{name}_low"], row[f"{name}_high"] = estimate.inflated(reuse).interval()
    return row


def _class_rows(table: pd.DataFrame, adjusted: list[pd.DataFrame]) -> Iterator[dict[str, object]]:
    """Each of several classes against the rest. ``people`` are its own."""
    question = Question.of(table)
    reuse = REUSE if "fold" in table else 1
    for number, (part, own) in enumerate(zip(contrasts(table), adjusted, strict=True)):
        row = _subgroup_row(part.assign(decision=table["decision"] == number), [own], reuse)
        row["people"] = row.pop("patients")
        del row["controls"]
        yield {"factor": AGAINST_THE_REST, "level": question.classes[number], **row}


def subgroup_results(
    predictions: pd.DataFrame, subjects: pd.DataFrame, without_scans: Collection[str] = ()
) -> pd.DataFrame:
    """Predictions with a ``fold`` are cross-validated, and get wider intervals for it."""
    rows: list[dict[str, object]] = []
    everyone = with_people(predictions, subjects)
    adjustment = Adjustment(everyone.drop_duplicates("subject_id"), without_scans)
    for model, table in everyone.groupby("model", sort=False):
        adjusted = adjustment.apply(table)
        for factor, level, part in _groups(table):
            # Only the subgroup's own members both train a model and are scored in the subgroup.
            reuse = 1 + (REUSE - 1) * len(part) / len(table) if "fold" in table else 1
            who = {"model": model, "factor": factor, "level": level}
            rows.append({**who, **_subgroup_row(part, adjusted, reuse)})
        if Question.of(subjects).task == MULTICLASS:
            rows += [{"model": model} | row for row in _class_rows(table, adjusted)]
    return pd.DataFrame(rows)


def _bins(table: pd.DataFrame, output: str) -> pd.DataFrame:
    rank = table.groupby("model")[output].rank(method="min", pct=True)
    people = table["model"].value_counts().min()
    count = np.clip(people // _PEOPLE_PER_BIN, 2, _CALIBRATION_BINS)
    bins = table.assign(bin=np.ceil(rank * count).astype(int)).groupby(["model", "bin"])
    return bins.agg(
        n=("label", "size"), predicted=(output, "mean"), observed=("label", "mean")
    ).reset_index()


def calibration(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    """The mean prediction against the mean label, in bins of equal size; for several classes, each one's."""
    question = Question.of(subjects)
    if question.task != MULTICLASS:
        return _bins(predictions, question.outputs[0])
    parts = zip(question.classes, contrasts(with_people(predictions, subjects)), strict=True)
    tables = [_bins(part, "probability").assign(**{"class": name}) for name, part in parts]
    return pd.concat(tables, ignore_index=True)
