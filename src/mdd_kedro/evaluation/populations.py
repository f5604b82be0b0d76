"""Models that read different modalities may score different people. Each is judged among its own."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from mdd_kedro.data.cohort.availability import concerning, missing_columns
from mdd_kedro.evaluation.design import examine_design
from mdd_kedro.evaluation.inference import Scored, score_models, summarise
from mdd_kedro.evaluation.verdicts import verdict_table

Reads = Mapping[str, Collection[str]]
"""Each model's modalities."""

_ROW = ["subject_id", "repeat"]


class Population(NamedTuple):
    """Some models' predictions, and the subjects whom they all scored."""

    predictions: pd.DataFrame
    subjects: pd.DataFrame  # with the ``missing_`` columns of those models' modalities alone


def populations(
    predictions: pd.DataFrame, subjects: pd.DataFrame, reads: Reads
) -> list[Population]:
    """There is one, unless someone lacks a modality."""
    found: dict[tuple[object, ...], tuple[pd.DataFrame, list[object]]] = {}
    for model, ids in predictions.groupby("model", sort=False)["subject_id"]:
        own = concerning(subjects[subjects["subject_id"].isin(ids)], reads[str(model)])
        key = (*own["subject_id"], *missing_columns(own))
        found.setdefault(key, (own.reset_index(drop=True), []))[1].append(model)
    return [
        Population(predictions[predictions["model"].isin(models)], own)
        for own, models in found.values()
    ]


def in_order(parts: list[pd.DataFrame], models: Collection[str]) -> pd.DataFrame:
    """The populations' tables as one, in the order of the models."""
    table = pd.concat(parts, ignore_index=True)
    rank = table["model"].map({model: i for i, model in enumerate(models)})
    return table.loc[rank.sort_values(kind="stable").index].reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Scoring:
    """Cross-validated predictions of several models, all repeats."""

    predictions: pd.DataFrame
    subjects: pd.DataFrame
    reads: Reads
    _on_fewer: dict[tuple[str, bytes], Scored] = field(default_factory=dict)

    @cached_property
    def without_scans(self) -> list[str]:
        return [model for model, own in self.reads.items() if not own]

    @cached_property
    def populations(self) -> list[Population]:
        return populations(self.predictions, self.subjects, self.reads)

    def each(self, tabulate: Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        """One table, from those that a function makes of each population."""
        return in_order([tabulate(*population) for population in self.populations], self.reads)

    @cached_property
    def scored(self) -> Scored:
        scored: Scored = {}
        for population in self.populations:
            scored |= score_models(*population, self.without_scans)
        return {model: scored[model] for model in self.reads if model in scored}

    @cached_property
    def summary(self) -> pd.DataFrame:
        return summarise(self.scored)

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """Of the imaging models."""
        imaging = self.summary[~self.summary["model"].isin(self.without_scans)]

        def judged(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
            own = imaging[imaging["model"].isin(predictions["model"])]
            return verdict_table(own, examine_design(subjects))

        return self.each(judged)

    @cached_property
    def _rows(self) -> dict[str, pd.DataFrame]:
        parts = self.predictions.groupby("model", sort=False)
        return {str(model): part.set_index(_ROW) for model, part in parts}

    def _among(self, model: str, other: str) -> Scored:
        rows = self._rows[model]
        is_shared = rows.index.isin(self._rows[other].index)
        if is_shared.all() or not is_shared.any():
            return {model: self.scored[model]} if is_shared.any() else {}
        if (key := (model, is_shared.tobytes())) not in self._on_fewer:
            shared = rows[is_shared].reset_index()
            self._on_fewer[key] = Scoring(shared, self.subjects, self.reads).scored
        return self._on_fewer[key]

    def on_shared(self, first: str, second: str) -> Scored:
        """Two models' metrics among the people whom both scored; nothing if there are none."""
        return self._among(first, second) | self._among(second, first)
