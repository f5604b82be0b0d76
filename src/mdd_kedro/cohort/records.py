"""What a reader returns: the candidate subjects, and what is already known to be wrong."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd


class Finding(NamedTuple):
    """One problem. ``action`` is ``flawed`` or ``left out``, which both exclude, or ``noted``."""

    subject_id: str
    check: str
    action: str
    reason: str
    file: str = ""


def findings_for(ids: Iterable[str], check: str, action: str, reason: str) -> list[Finding]:
    return [Finding(subject, check, action, reason) for subject in ids]


def series_column(atlas: str) -> str:
    return f"timeseries_{atlas}"


@dataclass
class Cohort:
    """``subjects`` has one row per ID: phenotypes, and absolute paths ("" where there is no file).

    The path columns are ``gm``, ``confounds`` and one ``timeseries_<atlas>`` per atlas.
    """

    subjects: pd.DataFrame
    findings: list[Finding] = field(default_factory=list)
    kind: str = "table"
    simulated: bool = False
    time_points: int | None = None
    named_atlases: frozenset[str] = frozenset()  # atlases that have files of their own
    foreign_atlases: frozenset[str] = frozenset()  # files that bear our name for other regions

    @property
    def wanted(self) -> "pd.Series[bool]":
        """Whose scans are worth opening: everyone not left out by choice."""
        left_out = {f.subject_id for f in self.findings if f.action == "left out"}
        return ~self.subjects["subject_id"].isin(left_out)

    def paths(self, column: str) -> list[str]:
        if column not in self.subjects:
            return [""] * len(self.subjects)
        return self.subjects[column].where(self.wanted, "").tolist()
