"""Whether two studies of the same people, in the same folds, differ."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mdd_kedro.data.cohort.availability import lacked
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.errors import StudyError, a_few, listed
from mdd_kedro.estimators.covariates import CovariatesOnly
from mdd_kedro.evaluation.inference import compare, holm
from mdd_kedro.evaluation.populations import Scoring
from mdd_kedro.evaluation.yardstick import TITLES, yardstick
from mdd_kedro.harmonize.covariate_model import further_columns
from mdd_kedro.parameters import uses
from mdd_kedro.parameters.dotted import flatten

_ON_SAME_FOLDS = "Run both on the same people, with the same seed and cv settings."


@dataclass(frozen=True)
class Finished:
    """A study's stored results under one atlas."""

    name: str
    predictions: pd.DataFrame  # of all repeats
    subjects: pd.DataFrame
    splits: pd.DataFrame
    record: Mapping[str, Any]  # its ``run.json``

    @property
    def models(self) -> list[str]:
        return [name for name in self.predictions["model"].unique() if name != CovariatesOnly.name]

    @property
    def test_folds(self) -> set[frozenset[str]]:
        tested = self.splits[self.splits["role"] == "test"]
        return {frozenset(ids) for _, ids in tested.groupby("fold")["subject_id"]}


def require_paired(first: Finished, second: Finished) -> None:
    both = f"{first.name} and {second.name}"
    if Question.of(first.subjects) != Question.of(second.subjects):
        raise StudyError(f"{both} ask different questions: they differ in target, task or classes.")
    labels, other = (one.subjects.set_index("subject_id")["label"] for one in (first, second))
    if len(unshared := labels.index.symmetric_difference(other.index)):
        raise StudyError(
            f"{both} have different people: {len(unshared)} are in only one of them, such as "
            f"{a_few(unshared, 3)}. {_ON_SAME_FOLDS} exclude.keep takes a list of them."
        )
    if len(disputed := labels.index[labels != other.reindex(labels.index)]):
        raise StudyError(f"{both} give different labels to {a_few(disputed, 3)}.")
    if first.test_folds != second.test_folds:
        raise StudyError(f"{both} have different test folds. {_ON_SAME_FOLDS}")
    if first.record["simulated"] != second.record["simulated"]:
        raise StudyError(f"Only one of {both} is simulated.")


def _subjects(first: Finished, second: Finished) -> pd.DataFrame:
    """The first's, with the second's covariates and gaps too, so that both are judged alike."""
    further = second.subjects.set_index("subject_id")[further_columns(second.subjects)]
    further = further.reindex(first.subjects["subject_id"]).set_axis(first.subjects.index)
    shared = further.columns.intersection(first.subjects.columns)
    same = [name for name in shared if further[name].equals(first.subjects[name])]
    return first.subjects.join(further.drop(columns=same), rsuffix=" in the second")


def compare_studies(first: Finished, second: Finished) -> pd.DataFrame:
    """Each model that both have, with the first's result less the second's.

    Holm's correction runs over the models, for each metric.
    """
    require_paired(first, second)
    if not (models := [name for name in first.models if name in second.models]):
        raise StudyError(
            f"{first.name} has {a_few(first.models) or 'no imaging model'}, and {second.name} has "
            f"{a_few(second.models) or 'none'}. They need a model in common."
        )
    subjects = _subjects(first, second)
    reads = ("its scans", *lacked(subjects))  # a stored study does not say which each model read
    tables = []
    for model in models:
        own = {
            side: study.predictions[study.predictions["model"] == model].assign(model=side)
            for side, study in (("first", first), ("second", second))
        }
        scoring = Scoring(pd.concat(own.values()), subjects, dict.fromkeys(own, reads))
        shared = scoring.on_shared("first", "second")
        tests = compare(shared, yardstick(subjects).compared)
        for side in shared:
            tests[side] = [shared[side][metric].estimate.value for metric in tests["metric"]]
        tables.append(tests.assign(model=model))
    table = pd.concat(tables, ignore_index=True)
    table["p_holm"] = table.groupby("metric")["p_corrected"].transform(holm)
    figures = ["n_subjects", "first", "second", "difference", "ci_low", "ci_high"]
    return table[["model", "metric", *figures, "p_corrected", "p_holm", "under_chance"]]


def _changed_settings(first: Finished, second: Finished) -> list[str]:
    """Each parameter that differs and could matter, with its two values."""
    ours, theirs = (flatten(one.record["parameters"]) for one in (first, second))
    idle = {"study", *(name for name, use in uses().items() if not use.reported)}
    return [
        f"{name}: {ours.get(name)} against {theirs.get(name)}"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name) and name not in idle
    ]


def describe_comparison(first: Finished, second: Finished, table: pd.DataFrame) -> str:
    """The result in adjusted AUC or r, as text."""
    metric = yardstick(first.subjects).adjusted
    rows = table[table["metric"] == metric].drop(columns=["metric", "under_chance"])
    differing = list(rows["model"][rows["p_holm"] < 0.05])
    return "\n".join(
        [
            f"{'SIMULATED DATA. ' * first.record['simulated']}{TITLES[metric]} of {first.name} (first) "
            f"and {second.name} (second)",
            *(f"  {line}" for line in _changed_settings(first, second)),
            "",
            rows.to_string(index=False, float_format="{:.3f}".format),
            "",
            f"They differ in {listed(differing)}."
            if differing
            else "No difference is shown. The intervals say how large one could still be.",
            "A result under chance counts as at chance in the difference.",
        ]
    )
