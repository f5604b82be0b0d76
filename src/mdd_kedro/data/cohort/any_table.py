"""Any columns about people, as numbers: measures, scores and categories, with gaps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.columns import header_test, is_phenotype
from mdd_kedro.data.cohort.giveaways import require_no_giveaway, require_other_codes
from mdd_kedro.data.cohort.measure_files import (
    LinedUp,
    Source,
    has_several_columns,
    line_up,
    read_sources,
    require_no_thousands,
    require_people,
)
from mdd_kedro.data.cohort.records import MISSING, Cohort, Finding, findings_for, note
from mdd_kedro.data.cohort.relatives import SESSION
from mdd_kedro.data.cohort.tables import is_missing, plain, to_numbers
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.parameters.reading import ColumnParams

Levels = Mapping[str, Sequence[str]]
"""Each column's categories. A column of numbers has none."""

_MOST_LEVELS = 30
_LARGEST = 1e15  # its square still fits float32
_SUBGROUPS = ("episode", "medication")  # clinical, unlike the cohort table's other usual columns


@dataclass(frozen=True)
class Tabulated:
    values: Array  # [candidates, features]; a category takes a feature for each of its levels
    levels: dict[str, list[str]]
    findings: list[Finding]


def _join(
    columns: dict[str, "pd.Series[str]"], name: str, cells: "pd.Series[str]", title: str
) -> None:
    """Add a column. One of the same name joins it if they never disagree, as sheets of other people do."""
    same = next((known for known in columns if plain(known) == plain(name)), None)
    if same is None:
        columns[name] = cells
    elif ((columns[same] != cells) & (columns[same] != "") & (cells != "")).any():
        columns[f"{title} {name}"] = cells
    else:
        columns[same] = columns[same].where(columns[same] != "", cells)


def _is_header(row: list[str]) -> bool:
    return has_several_columns(row) or header_test(ColumnParams())(row)


def _by_scan_or_person(source: Source, ids: "pd.Series[str]") -> LinedUp:
    """A person's row serves each of that person's sessions that has none of its own."""
    by_scan = line_up(source, ids)
    people = ids.where(by_scan.has_row, ids.str.replace(SESSION, "", regex=True))
    return by_scan if people.equals(ids) else line_up(source, ids, people)


def read_table(path: str, ids: "pd.Series[str]") -> tuple[pd.DataFrame, list[Finding]]:
    """The columns of a file, or of a folder's files, as text and with one row per subject."""
    sources, findings = read_sources([path], _is_header)
    columns: dict[str, pd.Series[str]] = {}
    for source in sources:
        lined_up = _by_scan_or_person(source, ids)
        require_people(source, lined_up)
        findings += lined_up.findings
        for i, name in enumerate(lined_up.table.columns):
            if name and i != lined_up.id_position:
                _join(columns, name, lined_up.table.iloc[:, i], source.title)
    return pd.DataFrame(columns), findings


def named_columns(table: pd.DataFrame, names: Sequence[str], where: object) -> pd.DataFrame:
    """The named columns, in any spelling, under those names."""
    positions = {plain(column): i for i, column in enumerate(table.columns)}
    if absent := [name for name in names if plain(name) not in positions]:
        raise StudyError(
            f"{where} has no column {a_few(absent, 3)}. It has {a_few(table.columns, 20)}."
        )
    return pd.DataFrame({name: table.iloc[:, positions[plain(name)]] for name in names})


def without_phenotypes(table: pd.DataFrame, path: Path | str) -> tuple[pd.DataFrame, list[Finding]]:
    """IDs, diagnosis and covariates are the cohort table's business."""
    others = [
        name for name in table.columns if is_phenotype(name) and plain(name) not in _SUBGROUPS
    ]
    reason = f"about the person, and used only if named in columns: {', '.join(others)}"
    return table.drop(columns=others), [note("unused columns", reason, path)] * bool(others)


def _numbers(cells: pd.Series) -> Array:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(float, na_value=np.nan)
    return to_numbers(cells).to_numpy()


def categories(cells: pd.Series) -> "pd.Series[str]":
    """'None' is an answer, as for medication, although it is no number."""
    text = cells.astype("str").fillna("").str.normalize("NFKC").str.casefold()
    text = text.str.split().str.join(" ").str.rstrip(".")
    return text.mask(text.map(is_missing).astype(bool) & (text != "none"))


def levels_of(cells: pd.Series) -> list[str]:
    """A column's categories; none if most of what it holds is numbers."""
    if pd.api.types.is_numeric_dtype(cells):
        return []
    filled = (~cells.map(is_missing).astype(bool)).sum()
    if 2 * np.isfinite(_numbers(cells)).sum() > filled:
        return []
    return sorted(categories(cells).dropna().unique())


def _features(cells: pd.Series, levels: Sequence[str]) -> Array:
    """A category that is not among the levels counts as missing."""
    if not levels:
        return _numbers(cells)[:, None]
    indicators = categories(cells).fillna("").to_numpy(str)[:, None] == np.array(levels)
    return np.asarray(np.where(indicators.any(1, keepdims=True), indicators, np.nan))


def _unread(cells: pd.Series, features: Array, ids: "pd.Series[str]") -> Iterator[Finding]:
    if not pd.api.types.is_numeric_dtype(cells):
        for row in np.flatnonzero(np.isnan(features[:, 0])).tolist():
            if not is_missing(cell := cells.iloc[row]):
                reason = (
                    f"'{cell}' in {cells.name} is no number or known category, so it is filled in"
                )
                yield Finding(ids.iloc[row], "unreadable value", "noted", reason)


def _choose_levels(
    table: pd.DataFrame, are_named: bool, findings: list[Finding]
) -> dict[str, list[str]]:
    chosen = {}
    for name, cells in table.items():
        levels = levels_of(cells)
        if len(levels) > min(_MOST_LEVELS, max(2, len(table) / 3)):
            reason = f"{name} holds {len(levels)} different texts, too many for categories"
        elif len(levels) == 1 or not (levels or np.isfinite(_numbers(cells)).any()):
            reason = f"{name} is empty, or the same text for everyone"
        else:
            chosen[str(name)] = levels
            continue
        if are_named:
            raise StudyError(f"The column {reason}. Recode it, or leave it out.")
        findings.append(note("unused columns", reason))
    return chosen


def lacking_everything(values: Array, ids: "pd.Series[str]") -> list[Finding]:
    lacking = ids.iloc[np.flatnonzero(np.isnan(values).all(1))]
    return findings_for(lacking, MISSING, "flawed", "has no value in the table")


def tabulate(
    name: str, table: pd.DataFrame, cohort: Cohort, are_named: bool, levels: Levels | None = None
) -> Tabulated:
    """``table`` has a row per candidate, of text or numbers. A bundle gives the ``levels`` that it knows."""
    ids = cohort.subjects["subject_id"]
    wanted = cohort.wanted.to_numpy()
    label = cohort.subjects["label"].to_numpy(float)[wanted]
    findings: list[Finding] = []
    known = levels or _choose_levels(table[wanted], are_named, findings)
    if not known:
        raise StudyError(f"The table {name} has no column of numbers or categories.")
    parts = [_features(table[column], own) for column, own in known.items()]
    for (column, own), part in zip(known.items(), parts, strict=True):
        cells = table[column]
        findings += _unread(cells, part, ids)
        if own and levels is None:
            require_other_codes(
                categories(cells[wanted]), label, f"Column {column} of {name}", cohort.question
            )
        elif not own and not pd.api.types.is_numeric_dtype(cells):
            require_no_thousands(cells.to_frame(), f"Column {column} of {name}")
    values = np.hstack(parts)
    values = np.where(np.abs(values) < _LARGEST, values, np.nan).astype(np.float32)
    if levels is None:
        names = [f"Column {column} of {name}" for column, own in known.items() for _ in own or [""]]
        require_no_giveaway(values[wanted], label, names, cohort.question)
    findings += lacking_everything(values, ids)
    return Tabulated(values, {column: list(own) for column, own in known.items()}, findings)
