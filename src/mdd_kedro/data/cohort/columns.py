"""Which column of a table is which."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from mdd_kedro.data.cohort.tables import IsHeader, plain
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.parameters.reading import ColumnParams

# Without case or punctuation, best first.
_USUAL_NAMES = {
    "subject_id": "subjectid participantid subid subjid subject participant id",
    "diagnosis": "diagnosis dx dxgroup diagnosticgroup diagnose label group",
    "age": "age ageatscan ageyears ageinyears ageyrs",
    "sex": "sex gender sexmf",
    "site": "site siteid center centre scanner",
    "mean_fd": "meanfd fd fdmean funcmeanfd meanframewisedisplacement",
    "person": "personid person patientid participantid subid subjid subject participant",
    "session": "sessionid session ses visit visitid timepoint wave run scanid",
    "family": "familyid family famid fid pairid pair twinpair twinpairid matchid",
    "group": "group groupid",
    "fold": "fold",
    "gm": "gm greymatter graymatter",
    "timeseries": "timeseries bold",
    "connectivity": "connectivity",
    "confounds": "confounds",
    "episode": "episode",
    "medication": "medication",
}
_ALL_NAMES = {name for names in _USUAL_NAMES.values() for name in names.split()}


def is_phenotype(column: str) -> bool:
    return plain(column) in _ALL_NAMES


def header_test(named: ColumnParams) -> IsHeader:
    """A header row names the subject's ID and something else."""
    names = [plain(named.subject_id)] if named.subject_id else _USUAL_NAMES["subject_id"].split()
    return lambda row: sum(map(bool, row)) > 1 and any(plain(cell) in names for cell in row)


def _by_plain_name(table: pd.DataFrame) -> dict[str, list[str]]:
    columns = defaultdict(list)
    for column in table.columns.tolist():
        columns[plain(column)].append(column)
    return columns


def _the_one(columns: dict[str, list[str]], name: str, path: Path) -> str | None:
    matches = columns.get(plain(name), [])
    if len(matches) > 1:
        raise StudyError(f"{path} has {len(matches)} columns named '{matches[0]}'. Keep one.")
    return matches[0] if matches else None


def find_column(table: pd.DataFrame, name: str, path: Path) -> str | None:
    return _the_one(_by_plain_name(table), name, path)


def identify(table: pd.DataFrame, named: ColumnParams, path: Path) -> dict[str, str]:
    """Map each meaning to a column. ``group`` is the diagnosis unless another column is."""
    columns = _by_plain_name(table)
    found = {}
    for meaning, name in named.model_dump(exclude_none=True).items():
        if (column := _the_one(columns, name, path)) is None:
            raise StudyError(
                f"inputs.columns.{meaning}={name}, but {path} has no such column. "
                f"It has {a_few(table.columns, 12)}."
            )
        found[meaning] = column
    for meaning, names in _USUAL_NAMES.items():
        for name in names.split():
            column = None if meaning in found else _the_one(columns, name, path)
            if column is not None and column not in found.values():
                found[meaning] = column
    return found
