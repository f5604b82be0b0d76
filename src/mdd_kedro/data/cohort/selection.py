"""``select``: keeps only the people who have certain values in the cohort table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from mdd_kedro.data.cohort.columns import find_column
from mdd_kedro.data.cohort.phenotypes import class_code
from mdd_kedro.data.cohort.records import Cohort, Finding, note
from mdd_kedro.data.cohort.tables import is_missing, plain
from mdd_kedro.errors import StudyError, a_few

_GROUPS = {1.0: "patient", 0.0: "control"}
_DECODED = ("diagnosis", "sex", "site", "episode", "medication")


def _spellings(cohort: Cohort, name: str) -> list["pd.Series[str]"]:
    """A column's cells by subject: as they were understood, and as the table has them."""
    subjects = cohort.subjects.assign(diagnosis=cohort.subjects["label"].map(_GROUPS))
    found = [subjects[plain(name)]] if plain(name) in set(_DECODED) & set(subjects.columns) else []
    if column := find_column(cohort.table, name, Path("The cohort table")):
        found.append(cohort.by_subject(cohort.table[column]))
    if not found:
        raise StudyError(
            f"select.{name}: the cohort table has no such column. It has {a_few(cohort.table.columns, 20)}."
        )
    return [cells.astype("str").fillna("") for cells in found]


def _findings(cohort: Cohort, name: str, wanted: Sequence[str]) -> list[Finding]:
    spellings = _spellings(cohort, name)
    codes = [cells.map(class_code).where(cells != "") for cells in spellings]
    cells = spellings[0].where(spellings[0] != "", spellings[-1])
    if absent := [one for one in wanted if not any(own.eq(class_code(one)).any() for own in codes)]:
        known = a_few(sorted(set(cells) - {""}), 12)
        raise StudyError(f"select.{name}={absent[0]} matches no one. The column holds {known}.")
    is_kept = pd.concat(codes, axis=1).isin(set(map(class_code, wanted))).any(axis=1)
    has_value = ~cells.map(is_missing).astype(bool)
    is_control = cohort.subjects["label"] == 0
    findings = []
    if is_control.any() and not (has_value | is_kept)[is_control].any():
        is_kept |= is_control
        findings.append(
            note("selection", f"no control has a value for {name}, so all controls stay")
        )
    ids = cohort.subjects["subject_id"]
    for row in ids.index[~is_kept]:
        own = f"has '{cells[row]}'" if has_value[row] else "has no value"
        reason = f"{own} for {name}; select asks for {a_few(wanted)}"
        findings.append(Finding(ids[row], "not selected", "left out", reason))
    return findings


def apply_selection(cohort: Cohort, select: Mapping[str, Sequence[str]]) -> None:
    """Record who is left out. A column that only patients have, such as the episode, keeps every control."""
    for name, wanted in select.items():
        cohort.findings += _findings(cohort, name, wanted)
