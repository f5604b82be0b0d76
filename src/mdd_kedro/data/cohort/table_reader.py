"""A cohort table, whose scans are named by columns or by patterns."""

from pathlib import Path

import pandas as pd

from mdd_kedro.data.cohort.columns import find_column, identify
from mdd_kedro.data.cohort.patterns import fields_of, paths_of
from mdd_kedro.data.cohort.phenotypes import parse_phenotypes
from mdd_kedro.data.cohort.records import Cohort, Finding, matrix_column, note, series_column
from mdd_kedro.data.cohort.request import Request, spellings
from mdd_kedro.data.cohort.tables import plain

USUAL_TABLES = ("cohort.csv", "cohort.tsv", "cohort.xlsx", "participants.tsv")

_OF_SCANS = ("gm", "confounds", "timeseries", "connectivity")


def _with_sessions(table: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """Where a session column tells an ID's rows apart, name each row as BIDS would."""
    if not {"subject_id", "session"} <= set(columns):
        return table
    ids = table[columns["subject_id"]]
    sessions = table[columns["session"]]
    repeated = (sessions.groupby(ids).transform("nunique") > 1) & (ids != "")
    own_ids = ids.mask(repeated, ids + "_ses-" + sessions.str.removeprefix("ses-"))
    return table.assign(**{columns["subject_id"]: own_ids})


def unused_columns(table: pd.DataFrame, used: set[str], path: Path) -> list[Finding]:
    used = set(map(plain, filter(None, used)))
    names = [
        name or f"column {i + 1}"
        for i, name in enumerate(table.columns)
        if plain(name) not in used and (table.iloc[:, i] != "").any()
    ]
    return [note("unused columns", f"not needed: {', '.join(names)}", path)] if names else []


def _scan_sources(
    request: Request, table: pd.DataFrame, columns: dict[str, str], path: Path
) -> dict[str, tuple[str | None, str | None]]:
    """For each path column of the cohort: the pattern that fills it, and the table's column that would."""
    inputs = request.inputs
    sources = {name: (getattr(inputs, name), columns.get(name)) for name in ("gm", "confounds")}
    for meaning, column_of in (("timeseries", series_column), ("connectivity", matrix_column)):
        for atlas in request.atlases:
            found = (find_column(table, column_of(name), path) for name in spellings(atlas))
            own = next(filter(None, found), None)
            sources[column_of(atlas)] = (getattr(inputs, meaning), own or columns.get(meaning))
    return sources


def read(request: Request, path: Path, folder: Path) -> Cohort:
    """Read the table at ``path``; relative paths in it start from ``folder``."""
    inputs = request.inputs
    table, findings = request.table(path)
    columns = identify(table, inputs.columns, path)
    cohort = parse_phenotypes(
        _with_sessions(table, columns),
        inputs,
        path,
        request.labelled,
        request.by_diagnosis,
        request.unknown,
    )
    table = table.loc[cohort.subjects.index]
    ids = table[columns["subject_id"]]
    used = {column for name, column in columns.items() if name not in _OF_SCANS}
    used |= request.named_columns
    for name, (pattern, column) in _scan_sources(request, table, columns, path).items():
        meaning, _, atlas = name.partition("_")
        if paths := paths_of(table, ids, (pattern, column), atlas, folder):
            cohort.subjects[name] = paths
        used |= fields_of(pattern) if pattern else {column or ""}
        if atlas and (column not in (None, columns.get(meaning)) or "{atlas}" in (pattern or "")):
            cohort.named_atlases |= {atlas}
    cohort.findings += findings + unused_columns(table, used, path)
    cohort.table = table.set_axis(pd.Index(cohort.subjects["subject_id"]))
    cohort.folder = folder
    return cohort
