"""The people of a study with all their modalities."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.availability import availability, has
from mdd_kedro.data.cohort.question import Question, hide_target
from mdd_kedro.errors import StudyError, a_few, listed, require_known
from mdd_kedro.harmonize.harmonizer import Covariates
from mdd_kedro.modalities.modality import Modality


@dataclass(frozen=True)
class Sample:
    """Row i of everything is subject i.

    ``subjects`` has ``subject_id``, ``label``, ``age``, ``sex`` and ``site``, and maybe ``mean_fd``,
    ``person``, ``group``, ``fold`` and a ``missing_<modality>`` for each that someone lacks.
    """

    subjects: pd.DataFrame
    modalities: Mapping[str, Modality]

    def __len__(self) -> int:
        return len(self.subjects)

    def __getitem__(self, name: str) -> Modality:
        require_known("modality", name, self.modalities)
        return self.modalities[name]

    @cached_property
    def covariates(self) -> Covariates:
        return Covariates.of(hide_target(self.subjects))

    @property
    def ids(self) -> Array:
        return self.covariates.subject_id

    @property
    def labels(self) -> Array:
        """The number of each person's class, or the person's score."""
        label = self.subjects["label"]
        question = Question.of(self.subjects)
        if question.is_score:
            return label.to_numpy(float)
        if len(other := label[~label.isin(question.shown_labels)].unique()):
            codes = listed([f"{one} for {question.members(one)}" for one in question.shown_labels])
            raise StudyError(f"label must be {codes}, not {a_few(other)}.")
        return label.to_numpy(int)

    def has(self, name: str) -> Array:
        """A mask of those who have the modality."""
        return has(self.subjects, name)

    def having(self, *names: str) -> Sample:
        """Those who have all of the modalities."""
        is_complete = availability(self.subjects, names).all(1)
        return self if is_complete.all() else self.select(np.flatnonzero(is_complete))

    def select(self, rows: Array) -> Sample:
        modalities = {name: modality.select(rows) for name, modality in self.modalities.items()}
        return Sample(self.subjects.iloc[rows].reset_index(drop=True), modalities)
