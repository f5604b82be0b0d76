"""Whose matrix is whose, in a file that holds everyone's."""

from pathlib import Path

import numpy as np

from mdd_kedro.data.cohort.columns import find_column
from mdd_kedro.data.cohort.records import Cohort, Finding, note
from mdd_kedro.data.cohort.tables import to_numbers
from mdd_kedro.errors import StudyError

_COLUMNS = ("conn", "conn_subject", "matrix_number")
_REMEDY = "Add a column 'conn' with each person's number in that file, from 1."


def _by_column(
    cohort: Cohort, ids: list[str], column: str, count: int, path: Path
) -> dict[str, int]:
    numbers = to_numbers(cohort.table[column].loc[ids]).dropna()
    if not numbers.isin(range(1, count + 1)).all() or numbers.duplicated().any():
        raise StudyError(
            f"Column '{column}' must give each person another number from 1 to {count}, as {path} "
            f"holds {count} matrices."
        )
    return {str(subject): int(number) - 1 for subject, number in numbers.items()}


def places_in_stack(
    cohort: Cohort, path: Path, count: int, sharing: set[str]
) -> tuple[dict[str, int], Finding]:
    """Each subject's place, by a column of numbers or else by the table's rows, and a note of which.

    ``sharing`` are the subjects who name this file.
    """
    ids = [subject for subject in cohort.table.index if subject in sharing]
    found = (find_column(cohort.table, name, path) for name in _COLUMNS)
    if column := next(filter(None, found), None):
        reason = f"column '{column}' says whose each of the {count} matrices is"
        return _by_column(cohort, ids, column, count, path), note("stacked matrices", reason, path)
    if len(ids) != count:
        raise StudyError(f"{path} holds {count} matrices for {len(ids)} people. {_REMEDY}")
    numbers = to_numbers(cohort.table.loc[ids].index.to_series().str.replace(r"\D", "", regex=True))
    if sorted(numbers.fillna(0)) == list(range(1, count + 1)) and (np.diff(numbers) != 1).any():
        raise StudyError(
            f"{path} may follow the table's rows or the numbers in its IDs, which differ. {_REMEDY}"
        )
    reason = f"its {count} matrices are taken to follow the cohort table's rows. If not: {_REMEDY}"
    return {subject: i for i, subject in enumerate(ids)}, note("stacked matrices", reason, path)
