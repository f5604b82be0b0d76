"""What a reader returns: the candidate subjects, and what is already known to be wrong."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.question import Question

if TYPE_CHECKING:
    from mdd_kedro.parameters.reading import ModalityParams


EXCLUDING = ("flawed", "left out")
KEPT_WITHOUT = "kept without"
MISSING = "missing file"
"""The check of data that someone simply does not have."""


class Finding(NamedTuple):
    """One problem. ``action`` is ``noted``, or one of those that exclude the subject.

    A flaw in one ``modality`` becomes ``KEPT_WITHOUT`` once the subject is known to have another.
    """

    subject_id: str
    check: str
    action: str
    reason: str
    file: str = ""
    modality: str = ""


class Note(NamedTuple):
    """What was done to one file, or left undone, that its owner should know."""

    check: str
    reason: str


def findings_for(
    ids: Iterable[str], check: str, action: str, reason: str, file: Path | str = ""
) -> list[Finding]:
    return [Finding(subject, check, action, reason, str(file)) for subject in ids]


def of_modality(name: str, findings: Iterable[Finding]) -> list[Finding]:
    return [finding._replace(modality=name) for finding in findings]


def note(check: str, reason: str, file: Path | str = "") -> Finding:
    """A finding about the cohort, and not about one subject."""
    return Finding("", check, "noted", reason, str(file))


class Scan(NamedTuple):
    """A file of signals and its companions. One is ``None`` if no subject has it, '' if others do."""

    path: str
    confounds: str | None = None
    outliers: str | None = None
    sidecar: str = ""


@dataclass(frozen=True)
class SeriesFile:
    values: Array  # [time, columns]
    header: tuple[str, ...] = ()
    from_dpabi: bool = False
    notes: tuple[Note, ...] = ()


def series_column(atlas: str) -> str:
    return f"timeseries_{atlas}"


def matrix_column(atlas: str) -> str:
    return f"connectivity_{atlas}"


def file_column(modality: str, atlas: str) -> str:
    """The column of a modality that is declared under ``modalities``."""
    return f"files_{modality}/{atlas}"


_COMPANIONS = ("confounds", "outliers", "sidecar")


def _is_scan(column: object) -> bool:
    return column == "gm" or str(column).startswith(("timeseries_", "connectivity_", "files_"))


def without_paths(subjects: pd.DataFrame) -> pd.DataFrame:
    return subjects[[c for c in subjects if not _is_scan(c) and c not in _COMPANIONS]]


@dataclass
class Cohort:
    """``subjects`` has one row per ID: phenotypes, and absolute paths ("" where there is no file).

    The scans are in ``gm`` and, for each atlas, in its ``series_column``, ``matrix_column`` and
    ``file_column``. ``confounds``, ``outliers`` and ``sidecar`` accompany the time series.
    """

    subjects: pd.DataFrame
    findings: list[Finding] = field(default_factory=list)
    kind: str = "table"
    simulated: bool = False
    time_points: int | None = None
    named_atlases: frozenset[str] = frozenset()  # atlases that have files of their own
    foreign_atlases: frozenset[str] = frozenset()  # files that bear our name for other regions
    table: pd.DataFrame = field(default_factory=pd.DataFrame)  # as text, by ID, in the file's order
    folder: Path = Path()  # where relative paths start
    modalities: Mapping[str, ModalityParams] = field(default_factory=dict)  # as they were declared

    @property
    def wanted(self) -> pd.Series[bool]:
        """Whose scans are worth opening: everyone not left out by choice."""
        left_out = {f.subject_id for f in self.findings if f.action == "left out"}
        return ~self.subjects["subject_id"].isin(left_out)

    @property
    def question(self) -> Question:
        return Question.of(self.subjects)

    def by_subject(self, cells: pd.Series[str]) -> pd.Series[str]:
        """A column of ``table``, in the rows of ``subjects``."""
        return cells.reindex(self.subjects["subject_id"]).set_axis(self.subjects.index)

    def paths(self, column: str) -> list[str]:
        if column not in self.subjects:
            return [""] * len(self.subjects)
        return self.subjects[column].where(self.wanted, "").tolist()

    @property
    def scan_columns(self) -> list[str]:
        return [str(column) for column in self.subjects if _is_scan(column)]

    def with_series(self, paths: Mapping[str, list[str]]) -> Cohort:
        """The same people with other time series, given by atlas, which have no companions."""
        columns = {series_column(atlas): own for atlas, own in paths.items()}
        subjects = without_paths(self.subjects).assign(**columns)
        return replace(self, subjects=subjects, time_points=None)

    def scans(self, atlas: str) -> list[Scan]:
        confounds, outliers = (
            self.paths(name) if name in self.subjects else [None] * len(self.subjects)
            for name in ("confounds", "outliers")
        )
        rows = zip(
            self.paths(series_column(atlas)),
            confounds,
            outliers,
            self.paths("sidecar"),
            strict=True,
        )
        return [Scan(*row) for row in rows]
