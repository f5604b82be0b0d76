"""Everything that one atlas's report is made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort.availability import concerning
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.report.legend import Legend
from mdd_kedro.validation.model import Fitted, Model, Step, lead_model, with_needs, with_stacked
from mdd_kedro.validation.predictions import first_repeat
from mdd_kedro.validation.splits import Split


@dataclass(frozen=True)
class Results:
    params: Parameters
    atlas: Atlas | None  # ``None`` for a study of arrays
    dataset: str
    simulated: bool
    sample: Sample
    splits: list[Split]
    models: list[Model]
    logs: Mapping[str, list[Mapping[str, Any]]]  # by a step's key, one for each fold
    tables: dict[str, pd.DataFrame]

    @property
    def subjects(self) -> pd.DataFrame:
        return self.sample.subjects

    @property
    def names(self) -> list[str]:
        return [model.name for model in self.models]

    @property
    def steps(self) -> list[Step[Fitted]]:
        """Everything that was fitted for the models."""
        return with_needs(with_stacked(self.models))

    @cached_property
    def legend(self) -> Legend:
        return Legend.of(self.models, Question.of(self.subjects))

    @cached_property
    def lead(self) -> str:
        return lead_model(self.models, self.subjects, self.params).name

    @property
    def first_repeat(self) -> pd.DataFrame:
        return first_repeat(self.tables["all_predictions"])

    def scored_by(self, name: str) -> pd.DataFrame:
        """The subjects whom a model scored, with the ``missing_`` columns of its modalities."""
        predictions = self.tables["all_predictions"]
        ids = predictions["subject_id"][predictions["model"] == name]
        reads = self.models[self.names.index(name)].reads
        return concerning(self.subjects[self.subjects["subject_id"].isin(ids)], reads)

    def metric(self, name: str) -> pd.DataFrame:
        summary = self.tables["summary"]
        return summary[summary["metric"] == name].set_index("model")
