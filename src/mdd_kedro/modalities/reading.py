"""The protocol of a kind that is read from files. A study and a bundle both read through it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from mdd_kedro.arrays import Allocate, Array, Arrays, Rows, in_memory
from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort.gaps import Gaps
from mdd_kedro.data.cohort.records import Cohort, Finding, file_column
from mdd_kedro.data.scans.extraction import read_rows
from mdd_kedro.modalities.modality import Modality

if TYPE_CHECKING:
    from mdd_kedro.parameters import Parameters
    from mdd_kedro.parameters.reading import ModalityParams
    from mdd_kedro.parameters.use import Stage


class Taken(NamedTuple):
    """A modality with one row per candidate. Whoever has a ``flawed`` finding lacks it."""

    modality: Modality
    findings: list[Finding]
    gaps: Gaps | None = None
    sketch: Array | None = None  # if reading gave a better one than ``Modality.sketch``

    def sketched(self, cohort: Cohort) -> Array:
        if self.sketch is not None:
            return self.sketch
        flawed = {finding.subject_id for finding in self.findings if finding.action == "flawed"}
        usable = cohort.wanted & ~cohort.subjects["subject_id"].isin(flawed)
        return self.modality.sketch(usable.to_numpy())


@dataclass(frozen=True)
class Source:
    """One modality of a cohort, as a kind is asked to read it."""

    name: str
    declared: ModalityParams  # without a kind for the paper's two, which have columns of their own
    cohort: Cohort
    atlases: Mapping[str, Atlas]
    params: Parameters
    allocate: Allocate = in_memory  # by atlas, for values that may be larger than memory
    like: Mapping[str, Any] | None = None  # in a bundle, the ``notes`` of the training data
    kept: dict[str, Any] = field(default_factory=dict)  # a bundle keeps this from call to call

    @property
    def is_declared(self) -> bool:
        return self.declared.kind is not None


class FileModality(Modality):
    """A kind with one file per person needs only ``read_file``. Any other overrides ``read``."""

    kind: ClassVar[str]  # as in ``modalities.<name>.kind``
    affected_by: ClassVar[tuple[Stage, ...]] = ()  # the parameters that its reading depends on
    reads_cohort_table: ClassVar[bool] = False
    usual_column: ClassVar[str] = ""  # of the cohort table, where it is one of the paper's two

    @classmethod
    def column(cls, source: Source, atlas: str) -> str:
        """The column of the cohort's subjects that has the paths."""
        return file_column(source.name, atlas)

    @classmethod
    def paths(cls, source: Source, atlas: str) -> list[str]:
        return source.cohort.paths(cls.column(source, atlas))

    @classmethod
    def needs_volumes(cls, source: Source, atlas: str) -> bool:
        """Whether it reads images within the atlas's regions."""
        return False

    @classmethod
    def files(cls, source: Source) -> list[str]:
        """Every file that reading depends on."""
        return [path for atlas in source.atlases for path in cls.paths(source, atlas)]

    @classmethod
    def absence(cls, source: Source) -> str | None:
        """What to give, if the cohort does not say where the data are."""
        if all(cls.column(source, atlas) in source.cohort.subjects for atlas in source.atlases):
            return None
        if not source.is_declared:
            return f"a {cls.usual_column} column"
        return f"modalities.{source.name}.path, or a column {source.name} of paths"

    @classmethod
    def read_file(cls, path: Path) -> Array:
        """One person's values. ``ValueError`` or ``FlawedScan`` becomes a finding of the check-up."""
        raise NotImplementedError(f"{cls.__name__} defines neither read_file nor read.")

    @classmethod
    def read(cls, source: Source) -> dict[str, Taken]:
        """Read every candidate, for each atlas. What does not depend on it may be one object for all."""
        width = source.like["width"] if source.like else None
        taken = {}
        for atlas in source.atlases:
            values, findings = read_rows(
                source.cohort, cls.paths(source, atlas), cls.read_file, width
            )
            taken[atlas] = Taken(cls(Rows.of(values), notes={"width": values.shape[1]}), findings)
        return taken

    def to_arrays(self) -> Arrays:
        """All that it holds besides its notes, for the cache."""
        return {"values": self.values.source}

    @classmethod
    def from_arrays(cls, arrays: Arrays, notes: Mapping[str, Any]) -> Self:
        return cls(Rows.of(arrays["values"]), notes=notes)


def split_notes(notes: Mapping[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """Those that are arrays, and the others, which JSON can hold."""
    arrays = {name: value for name, value in notes.items() if isinstance(value, np.ndarray)}
    return arrays, {name: value for name, value in notes.items() if name not in arrays}
