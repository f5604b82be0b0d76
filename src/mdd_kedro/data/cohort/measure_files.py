"""From files and folders of regional measures to their columns, lined up with the cohort."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort import measure_names
from mdd_kedro.data.cohort.columns import is_phenotype
from mdd_kedro.data.cohort.records import Finding, findings_for, note
from mdd_kedro.data.cohort.relatives import SESSION
from mdd_kedro.data.cohort.tables import IsHeader, NoHeader, read_tables, to_numbers
from mdd_kedro.errors import StudyError, a_few

_SUFFIXES = (".tsv", ".csv", ".txt", ".xlsx")
_PARCELLATION = re.compile(r"^[lr]h\.(\S+)\.\w+$", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """One table: a text file, or a sheet."""

    path: Path
    title: str
    table: pd.DataFrame
    is_named: bool  # by the user, and not merely found in a folder

    @property
    def parcellation(self) -> str | None:
        match = _PARCELLATION.match(self.table.columns[0])
        return match[1].lower() if match else None

    @property
    def measure(self) -> str | None:
        """That of the columns which name none themselves."""
        return measure_names.stated_measure(
            f"{self.table.columns[0]} {self.title} {self.path.stem}"
        )


@dataclass(frozen=True)
class Column:
    name: str
    region: str
    measure: str
    values: Array  # by subject; NaN where there is no value
    has_row: Array
    path: Path
    instead: str | None  # what it is, if it is no region


def has_several_columns(row: list[str]) -> bool:
    """The header of a table of regions."""
    return sum(map(bool, row)) > 2


def _read(path: Path, is_named: bool, is_header: IsHeader, findings: list[Finding]) -> list[Source]:
    tables, notes = read_tables(path, is_header, "a subject ID and its measures")
    findings += notes
    return [Source(path, title, table, is_named) for title, table in tables.items()]


def _in_folder(folder: Path, is_header: IsHeader, findings: list[Finding]) -> list[Source]:
    """Of several cortical parcellations take one, since they cover the same cortex."""
    sources = []
    for path in sorted(folder.glob("[!.~]*")):
        try:
            if path.suffix.lower() not in _SUFFIXES or not path.is_file():
                raise NoHeader
            sources += _read(path, False, is_header, findings)
        except NoHeader:
            findings.append(note("unused files", f"{path.name} is no table of regions", path))
    if not sources:
        raise StudyError(f"{folder} holds no table in {', '.join(_SUFFIXES)}.")
    kinds = {source.parcellation for source in sources if source.parcellation}
    chosen = "aparc" if "aparc" in kinds else min(kinds, default="")
    for path in (one.path for one in sources if one.parcellation not in (None, chosen)):
        reason = f"{path.name} is not of the parcellation {chosen}; list files to choose another"
        findings.append(note("unused files", reason, path))
    return [source for source in sources if source.parcellation in (None, chosen)]


def _id_keys(ids: "pd.Series[str]") -> "pd.Series[str]":
    """FreeSurfer names a subject by its folder, which may come with a path or BIDS's prefix."""
    return ids.str.rstrip("/").str.replace(r"^.*/", "", regex=True).str.removeprefix("sub-")


def _own_ids(table: pd.DataFrame, wanted: "pd.Series[str]") -> tuple[int, "pd.Series[str]"]:
    """The position of the ID column, and its IDs. A session counts only if the cohort names it too."""
    candidates = []
    for i, column in enumerate(table.columns):
        if i == 0 or is_phenotype(column):
            keys = _id_keys(table.iloc[:, i])
            bare = keys.str.replace(SESSION, "", regex=True).str.removesuffix("_T1w")
            candidates.append((i, keys.where(keys.isin(wanted) | ~bare.isin(wanted), bare)))
    return max(candidates, key=lambda candidate: candidate[1].isin(wanted).sum())


class LinedUp(NamedTuple):
    table: pd.DataFrame  # one row per subject, empty where the file has none
    id_position: int
    has_row: Array
    findings: list[Finding]


def line_up(
    source: Source, ids: "pd.Series[str]", known_as: "pd.Series[str] | None" = None
) -> LinedUp:
    """The table's rows in the order of the cohort's IDs, or of what the table knows them as."""
    wanted = _id_keys(ids if known_as is None else known_as)
    position, keys = _own_ids(source.table, wanted)
    rows = pd.Index(keys.drop_duplicates()).get_indexer(pd.Index(wanted))
    table = source.table[~keys.duplicated()].reset_index(drop=True).reindex(rows).fillna("")
    repeated = ids[wanted.isin(keys[keys.duplicated()])]
    reason = "has several rows in the table"
    findings = findings_for(repeated, "repeated ID", "flawed", reason, source.path)
    if len(others := keys[~keys.isin(wanted)]):
        reason = f"{len(others)} rows are of people who are not in the cohort: {a_few(others)}"
        findings.append(note("unused rows", reason, source.path))
    return LinedUp(table.reset_index(drop=True), position, rows >= 0, findings)


def require_people(source: Source, lined_up: LinedUp) -> None:
    if not lined_up.has_row.any():
        own = a_few(source.table.iloc[:, 0], 2)
        raise StudyError(
            f"{source.path} has none of the cohort's IDs: its first column holds {own}."
        )


def require_no_thousands(cells: pd.DataFrame, where: object) -> None:
    if pair := _sign_of_thousands(cells):
        raise StudyError(
            f"{where} seems to separate thousands: it holds both '{pair[0]}' and '{pair[1]}'. "
            "Save it without thousands separators."
        )


def _sign_of_thousands(cells: pd.DataFrame) -> tuple[str, str] | None:
    """2,210 is two thousand beside 2.91 or 980, and about two beside 2,91. Return such a pair."""
    flat = pd.Series(cells.to_numpy().ravel(), dtype=str)
    commas, points = (flat[flat.str.contains(rf"\d[{mark}]\d")] for mark in ",.")
    if len(commas) and len(points):
        return commas.iloc[0], points.iloc[0]
    marked = commas if len(commas) else points
    if marked.empty or not marked.str.fullmatch(r"[1-9]\d{0,2}([,.]\d{3})+").all():
        return None
    whole = flat[flat.str.fullmatch(r"\d{3,}")]
    if len(points):  # 2.210 is a usual thickness, so only its own column can cast doubt on it
        whole = whole[np.isin(whole.index % cells.shape[1], points.index % cells.shape[1])]
    return (marked.iloc[0], whole.iloc[0]) if set(whole.str.len()) == {3} else None


def _instead(name: str, source: Source, others_are_measures: bool) -> str | None:
    """What a column is, if it is no region. Beside known measures, a stranger has to sound anatomical."""
    if reason := measure_names.why_no_region(name):
        return reason
    if measure_names.split_measure(name):
        return None
    if measure_names.is_about_quality(f"{source.title} {source.path.stem}") and not source.measure:
        return "measures of scan quality"
    is_doubtful = others_are_measures and not measure_names.sounds_anatomical(name)
    return "neither a known measure nor a known region" if is_doubtful else None


def _has_measures(source: Source) -> bool:
    return any(map(measure_names.split_measure, source.table.columns[1:]))


def _columns(
    source: Source, ids: "pd.Series[str]", beside_measures: bool, findings: list[Finding]
) -> list[Column]:
    lined_up = line_up(source, ids)
    table = lined_up.table if lined_up.has_row.any() else source.table
    is_stranger = beside_measures and not (source.is_named or source.measure)
    doubt = is_stranger or _has_measures(source)
    columns = {}
    for i, name in enumerate(table.columns):
        if i == lined_up.id_position or not name:
            continue
        numbers = to_numbers(table.iloc[:, i]).to_numpy()
        named = measure_names.split_measure(name)
        region, measure = named or (name, source.measure or source.path.stem)
        instead = (
            _instead(name, source, doubt) if named or np.isfinite(numbers).any() else "not numbers"
        )
        values = numbers if lined_up.has_row.any() else np.full(len(ids), np.nan)
        columns[i] = Column(name, region, measure, values, lined_up.has_row, source.path, instead)
    regional = [i for i, column in columns.items() if not column.instead]
    if regional:
        require_no_thousands(source.table.iloc[:, regional], source.path)
        require_people(source, lined_up)
        findings += lined_up.findings
    return list(columns.values())


def unused_columns(columns: list[Column]) -> list[Finding]:
    names = defaultdict(list)
    for column in columns:
        names[column.path, column.instead or "not among the bundle's"].append(column.name)
    return [
        note("unused columns", f"{why}: {', '.join(dict.fromkeys(own))}", path)
        for (path, why), own in names.items()
    ]


def read_sources(paths: list[str], is_header: IsHeader) -> tuple[list[Source], list[Finding]]:
    """The tables in files and folders."""
    findings: list[Finding] = []
    sources = []
    for path in map(Path, paths):
        if path.is_dir():
            sources += _in_folder(path, is_header, findings)
        else:
            sources += _read(path, True, is_header, findings)
    return sources, findings


def read_columns(paths: list[str], ids: "pd.Series[str]") -> tuple[list[Column], list[Finding]]:
    sources, findings = read_sources(paths, has_several_columns)
    has_measures = any(source.measure or _has_measures(source) for source in sources)
    columns = [one for source in sources for one in _columns(source, ids, has_measures, findings)]
    return columns, findings
