"""Tables of regional measures, such as FreeSurfer's ``aparcstats2table`` and ``asegstats2table`` write."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.cohort import limits
from mdd_kedro.cohort.columns import is_phenotype
from mdd_kedro.cohort.records import Finding
from mdd_kedro.cohort.tables import read_table, to_numbers
from mdd_kedro.errors import StudyError, a_few

log = logging.getLogger(__name__)

_SUFFIXES = (".tsv", ".csv", ".txt", ".xlsx")
_MEASURE = "area|thickness|thicknessstd|volume|meancurv|gauscurv|foldind|curvind"
_PARCELLATION = re.compile(r"^[lr]h\.(\S+)\.\w+$", re.IGNORECASE)
_NOT_A_REGION = re.compile(
    r"MeanThickness|WhiteSurfArea|eTIV|Vol(NotVent\w*)?$|SurfaceHoles|hypointensities|vessel|5th-Ventricle",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class RegionalMeasures:
    """One column per region and measure, sorted by region. NaN where a subject has no value."""

    values: Array  # [subjects, columns]
    regions: list[str]
    measures: list[str]
    findings: list[Finding]


def column_key(region: str, measure: str) -> tuple[str, ...]:
    """What identifies and orders a column, whatever its letter case and word separators."""
    return tuple(" ".join(re.findall(r"[^\W_]+", name.casefold())) for name in (region, measure))


def _read(path: Path) -> pd.DataFrame:
    return read_table(path, lambda row: sum(map(bool, row)) > 2, "a subject ID and regions")


def _tables(sources: list[str]) -> dict[Path, pd.DataFrame]:
    """Read the files. Of a folder's cortical parcellations take one, since they cover the same cortex."""
    tables = {}
    for source in map(Path, sources):
        if not source.is_dir():
            tables[source] = _read(source)
            continue
        inside = {
            p: _read(p)
            for p in sorted(source.iterdir())
            if p.suffix.lower() in _SUFFIXES and p.name[0] != "."
        }
        if not inside:
            raise StudyError(f"structural_tables={source} holds no {', '.join(_SUFFIXES)} file.")
        kinds = {
            p: match[1].lower()
            for p, t in inside.items()
            if (match := _PARCELLATION.match(t.columns[0]))
        }
        chosen = "aparc" if "aparc" in kinds.values() else min(kinds.values(), default="")
        if len(set(kinds.values())) > 1:
            log.info(
                "%s has several parcellations; using %s. List files to choose another.",
                source,
                chosen,
            )
        tables |= {
            path: table for path, table in inside.items() if kinds.get(path, chosen) == chosen
        }
    return tables


def _key(ids: "pd.Series[str]") -> "pd.Series[str]":
    """FreeSurfer names a subject by its folder, which may come with a path or BIDS's prefix."""
    return ids.str.rstrip("/").str.replace(r"^.*/", "", regex=True).str.removeprefix("sub-")


def _name(column: str, table: pd.DataFrame, path: Path) -> tuple[str, str]:
    if match := re.fullmatch(rf"(.+)[_ ]({_MEASURE})", column, re.IGNORECASE):
        return match[1], match[2].lower()
    stated = re.search(_MEASURE, f"{table.columns[0]} {path.stem}".lower())
    return column, stated[0] if stated else path.stem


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


def _measures(
    table: pd.DataFrame, ids: "pd.Series[str]", path: Path
) -> tuple["pd.Series[str]", pd.DataFrame]:
    """Return the IDs, and the columns that describe regions: no totals, phenotypes or notes."""
    likely = [i for i, column in enumerate(table.columns) if i == 0 or is_phenotype(column)]
    position = max(likely, key=lambda i: _key(table.iloc[:, i]).isin(_key(ids)).sum())
    regional = [
        i
        for i, column in enumerate(table.columns)
        if i != position
        and column
        and not (_NOT_A_REGION.search(column) or is_phenotype(column))
        and (re.search(_MEASURE, column.lower()) or to_numbers(table.iloc[:, i]).notna().any())
    ]
    if pair := _sign_of_thousands(table.iloc[:, regional]):
        raise StudyError(
            f"{path} seems to separate thousands: it holds both '{pair[0]}' and '{pair[1]}'. "
            "Save it without thousands separators."
        )
    return _key(table.iloc[:, position]), table.iloc[:, regional]


def read_measures(sources: list[str], ids: "pd.Series[str]") -> RegionalMeasures:
    """Line the tables up with ``ids``. Whole-brain totals are left out, as they are not regions."""
    columns: dict[tuple[str, ...], Array] = {}
    spellings: dict[str, str] = {}
    findings = []
    for path, table in _tables(sources).items():
        keys, cells = _measures(table, ids, path)
        repeated = _key(ids).isin(keys[keys.duplicated()]).to_numpy()
        rows = pd.Index(keys.drop_duplicates()).get_indexer(pd.Index(_key(ids)))
        if (rows < 0).all():
            raise StudyError(
                f"{path} has none of the cohort's IDs: its first column holds {a_few(keys, 2)}."
            )
        gaps = np.zeros(len(ids), bool)
        for column, own in cells[~keys.duplicated()].items():
            region, measure = _name(str(column), table, path)
            name = column_key(region, measure)
            region = spellings.setdefault(name[0], region)
            if name in columns:
                raise StudyError(f"{path} gives the {name[1]} of {region} a second time. Keep one.")
            columns[name] = np.where(rows < 0, np.nan, to_numbers(own).to_numpy()[rows])
            gaps |= np.isnan(columns[name])
        for mask, check, reason in (
            (rows < 0, "missing file", "has no row in the table"),
            (gaps & (rows >= 0), "non-finite values", "has missing or non-numeric measures"),
            (repeated, "repeated ID", "has several rows in the table"),
        ):
            findings += [
                Finding(subject, check, "flawed", reason, str(path)) for subject in ids[mask]
            ]
    names = sorted(columns)
    if not 2 <= (count := len(spellings)) <= limits.REGIONS:
        raise StudyError(
            f"structural_tables hold {count} regions; 2 to {limits.REGIONS:,} are possible."
        )
    values = np.column_stack([columns[name] for name in names]).astype(np.float32)
    return RegionalMeasures(
        values, [spellings[r] for r, _ in names], [m for _, m in names], findings
    )
