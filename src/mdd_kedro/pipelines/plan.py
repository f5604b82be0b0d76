"""Light descriptions of a study's stored data and folds, which nodes pass on and workers open."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from mdd_kedro.data.cohort import question
from mdd_kedro.data.cohort.availability import missing_column
from mdd_kedro.data.cohort.gaps import Gaps
from mdd_kedro.data.cohort.people import own_covariates
from mdd_kedro.engine.code_fingerprint import code_of, name_of
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.stage import Entries
from mdd_kedro.evaluation.tables import origin
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.pipelines.stored_modalities import StoredModality
from mdd_kedro.validation.model import Fitted, Model, Step, all_settings
from mdd_kedro.validation.splits import Split

Tables = dict[str, pd.DataFrame]
"""By atlas."""

_SEEN_BY_MODELS = [
    *question.COLUMNS,
    "subject_id",
    "label",
    "age",
    "sex",
    "site",
    "mean_fd",
    "person",
    "group",
]


@dataclass(frozen=True)
class AtlasData:
    """The stored modalities of one atlas. ``subjects.row`` says which of their rows the study uses."""

    atlas: str
    subjects: pd.DataFrame
    stored: dict[str, StoredModality]

    @cached_property
    def people_key(self) -> str:
        return fingerprint(
            self.subjects.filter([*_SEEN_BY_MODELS, *own_covariates(self.subjects).values()])
        )

    @cached_property
    def keys(self) -> dict[str, str]:
        """A fingerprint of each modality's content and kind, and of who lacks it."""
        rows = self.subjects["row"].to_numpy()
        return {
            name: fingerprint(
                stored.key(rows),
                self.subjects.get(missing_column(name)),
                code_of(name_of(stored.kind)),
            )
            for name, stored in self.stored.items()
        }

    @cached_property
    def key(self) -> str:
        return fingerprint(self.keys, self.subjects.drop(columns="row"))

    @property
    def gaps(self) -> list[Gaps]:
        return [gaps for stored in self.stored.values() if (gaps := stored.gaps)]

    @property
    def uses_atlas(self) -> bool:
        return any(stored.uses_atlas for stored in self.stored.values())

    def open(self) -> Sample:
        rows = self.subjects["row"].to_numpy()
        modalities = {name: stored.open().select(rows) for name, stored in self.stored.items()}
        return Sample(self.subjects, modalities)


@dataclass(frozen=True)
class Partition:
    """One fold under one atlas."""

    data: AtlasData
    split: Split

    def name(self, part: str) -> str:
        return f"{self.data.atlas}/{self.split.fold}/{part}"

    def key(self, step: Step[Fitted]) -> str:
        """A fingerprint of the data that the step can see."""
        return fingerprint(
            self.data.people_key, [self.data.keys[name] for name in step.reads], self.split
        )


@dataclass(frozen=True)
class Plan:
    """What this run is to do, once the cohort is known."""

    params: Parameters
    data: dict[str, AtlasData]
    splits: list[Split]
    models: list[Model]
    kind: str
    simulated: bool
    atlases: Entries
    checkup: pd.DataFrame

    @property
    def subjects(self) -> pd.DataFrame:
        return next(iter(self.data.values())).subjects

    @property
    def modalities(self) -> list[str]:
        return list(next(iter(self.data.values())).stored)

    def partitions(self, step: Step[Fitted]) -> list[Partition]:
        return [one for atlas in self.data for one in self.partitions_of(atlas, step)]

    def partitions_of(self, atlas: str, step: Step[Fitted]) -> list[Partition]:
        """Those in which enough training subjects have what the step reads: as a rule, all."""
        splits = (split for split in self.splits if step.can_learn(self.subjects, split))
        return [Partition(self.data[atlas], split) for split in splits]

    @cached_property
    def split_key(self) -> str:
        return fingerprint(self.subjects["subject_id"], self.splits)

    @property
    def origin(self) -> str:
        return origin(self.simulated)

    def label(self, atlas: str) -> str:
        """What results are called: by their atlas, unless no modality has its regions."""
        return atlas if self.data[atlas].uses_atlas else "tables"

    def refit_key(self, atlas: str, models: list[Model]) -> str:
        """A fingerprint of the data and settings for splitting anew and refitting the models."""
        splitting = self.params.affecting("splits")
        return fingerprint(self.data[atlas].key, splitting, all_settings(models, self.params))
