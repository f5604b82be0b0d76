"""Regional measures from FreeSurfer's and ENIGMA's tables, as one array."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort import limits
from mdd_kedro.data.cohort.gaps import Gaps
from mdd_kedro.data.cohort.measure_files import Column, read_columns, unused_columns
from mdd_kedro.data.cohort.measure_names import SIZES, column_key, stated_measure, words
from mdd_kedro.data.cohort.records import MISSING, Finding, note
from mdd_kedro.errors import StudyError, a_few


@dataclass(frozen=True)
class RegionalMeasures:
    """One column per region and measure, sorted by region. NaN where a subject has no value."""

    values: Array  # [subjects, columns]
    regions: list[str]
    measures: list[str]
    findings: list[Finding]
    gaps: Gaps


def _merged(columns: list[Column]) -> Column:
    """One column from tables of different people, such as a sheet per site."""
    merged, *rest = columns
    for column in rest:
        if (merged.has_row & column.has_row).any():
            raise StudyError(
                f"{column.path} gives the {column.measure} of {column.region} a second time. Keep one."
            )
        values = np.where(column.has_row, column.values, merged.values)
        merged = replace(merged, values=values, has_row=merged.has_row | column.has_row)
    return merged


def _without_zeros(column: Column) -> Column:
    """FreeSurfer writes 0 for a parcel that it did not find. Among z-scores, 0 is a value."""
    if column.measure not in SIZES or (column.values < 0).any():
        return column
    return replace(column, values=np.where(column.values == 0, np.nan, column.values))


def _flaws(columns: list[Column], ids: "pd.Series[str]") -> list[Finding]:
    absent = set()
    lacking = defaultdict(list)
    for column in columns:
        absent |= {(row, column.path) for row in np.flatnonzero(~column.has_row).tolist()}
        for row in np.flatnonzero(column.has_row & np.isnan(column.values)).tolist():
            lacking[row, column.path].append(column.name)
    findings = [
        Finding(ids.iloc[row], MISSING, "flawed", "has no row in the table", str(path))
        for row, path in sorted(absent)
    ]
    for (row, path), names in lacking.items():
        reason = f"has no number, or 0, for {a_few(names, 3)}"
        findings.append(Finding(ids.iloc[row], "missing measures", "flawed", reason, str(path)))
    return findings


def _gaps(columns: list[Column], counted: Array, limit: float) -> Gaps:
    lacks = np.column_stack([np.isnan(column.values) for column in columns])
    has_rows = np.all([column.has_row for column in columns], axis=0)
    return Gaps(lacks, counted & has_rows, np.array([column.name for column in columns]), limit)


def _assembled(
    columns: list[Column], ids: "pd.Series[str]", findings: list[Finding], gaps: Gaps
) -> RegionalMeasures:
    spellings: dict[str, str] = {}
    regions = [spellings.setdefault(words(column.region), column.region) for column in columns]
    values = np.column_stack([column.values for column in columns]).astype(np.float32)
    measures = [column.measure for column in columns]
    return RegionalMeasures(values, regions, measures, findings + _flaws(columns, ids), gaps)


def _regional(columns: list[Column]) -> dict[tuple[str, str], list[Column]]:
    by_key = defaultdict(list)
    for column in columns:
        if not column.instead:
            by_key[column_key(column.region, column.measure)].append(column)
    return by_key


def read_measures(
    sources: list[str], ids: "pd.Series[str]", wanted: Array | None = None, max_gaps: float = 1.0
) -> RegionalMeasures:
    """Line the tables up with ``ids``. A column is dropped if over ``max_gaps`` of the ``wanted`` lack it."""
    found, findings = read_columns(sources, ids)
    return choose_measures(found, findings, ids, wanted, max_gaps)


def choose_measures(
    found: list[Column],
    findings: list[Finding],
    ids: "pd.Series[str]",
    wanted: Array | None,
    max_gaps: float,
) -> RegionalMeasures:
    """Keep the columns that are regions, in a fixed order."""
    findings = findings + unused_columns([column for column in found if column.instead])
    by_key = _regional(found)
    if not 2 <= (count := len({region for region, _ in by_key})) <= limits.REGIONS:
        others = a_few(dict.fromkeys(column.name for column in found if column.instead))
        raise StudyError(
            f"structural_tables hold {count} regions; 2 to {limits.REGIONS:,} are possible."
            + f" These columns are no regions: {others}." * bool(others)
        )
    columns = [_without_zeros(_merged(by_key[key])) for key in sorted(by_key)]
    gaps = _gaps(columns, np.ones(len(ids), bool) if wanted is None else wanted, max_gaps)
    dropped = gaps.to_drop()
    findings += [note("region dropped", gaps.describe(i)) for i in np.flatnonzero(dropped).tolist()]
    kept = [column for column, is_dropped in zip(columns, dropped, strict=True) if not is_dropped]
    return _assembled(kept, ids, findings, gaps)


def _by_whole_name(found: list[Column], region: str, measure: str) -> list[Column]:
    """A region may be a column's whole name, with its file's name for a measure, which may differ now."""
    own = [column for column in found if words(column.name) == words(region)]
    wanted = stated_measure(measure)
    same = [column for column in own if stated_measure(column.measure) == wanted]
    vague = [column for column in own if not (wanted and stated_measure(column.measure))]
    return (same or vague)[:1]


def read_named_measures(
    sources: list[str], ids: "pd.Series[str]", names: list[tuple[str, str]]
) -> RegionalMeasures:
    """Exactly the given regions and measures, in their order."""
    found, findings = read_columns(sources, ids)
    by_key = _regional(found)
    by_key |= {
        column_key(one.region, one.measure): [one]
        for one in found
        if column_key(one.region, one.measure) not in by_key
    }
    parts = [by_key.get(column_key(*name)) or _by_whole_name(found, *name) for name in names]
    if lacking := ["_".join(name) for name, own in zip(names, parts, strict=True) if not own]:
        raise StudyError(
            f"structural_tables lack {a_few(lacking, 3)}, which the bundle was trained on."
        )
    columns = [_without_zeros(_merged(own)) for own in parts]
    return _assembled(columns, ids, findings, _gaps(columns, np.ones(len(ids), bool), 1.0))
