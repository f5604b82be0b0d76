"""Any columns about people, such as clinical scores: features that have no place in the brain."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, Rows
from mdd_kedro.data.cohort import any_table
from mdd_kedro.data.cohort.records import Finding
from mdd_kedro.data.cohort.tables import plain
from mdd_kedro.errors import a_few
from mdd_kedro.modalities.modality import Circumstances, Representation
from mdd_kedro.modalities.preprocessing import Features
from mdd_kedro.modalities.reading import FileModality, Source, Taken

_LEAST_SPREAD = 0.25
"""Of a column's own SD. Harmonisation leaves almost nothing of a column that follows sex or age, and
by that measure an exception to the rule would lie a hundred SDs out."""


def _not_too_small(sd: Array, values: Array, site: Array) -> Array:
    """Raise ``sd`` to the least share of each column's own SD within sites."""
    half_range = (np.fmax.reduce(values) - np.fmin.reduce(values)) / 2  # no SD exceeds it
    doubtful = (sd > 0) & (sd < _LEAST_SPREAD * half_range)
    table = pd.DataFrame(values[:, doubtful])
    own = (table - table.groupby(site).transform("mean")).std(ddof=0).to_numpy()
    raised = sd.copy()
    raised[doubtful] = np.fmax(sd[doubtful], _LEAST_SPREAD * own)
    return raised


@dataclass(frozen=True)
class WithGaps(Representation):
    shared_scale: bool = False

    is_patchy = True

    def moments(self, training: Features) -> tuple[Array, Array]:
        """Of the values that were measured, so that a filled one lies at their very centre."""
        mean, sd = super().moments(training)
        values = training.raw.read()
        has_gaps = np.isnan(values).any(0) & (sd > 0)
        if has_gaps.any():
            harmonized = training.preprocessor.harmonizer.transform(values, training.covariates)
            known = np.ma.masked_invalid(harmonized)
            mean = np.where(has_gaps, known.mean(0).filled(0), mean)
            sd = np.where(has_gaps, known.std(0).filled(0), sd)
        return mean, _not_too_small(sd, values, training.covariates.site)


def _wanted_columns(source: Source) -> list[str]:
    return list(source.like["levels"]) if source.like else source.declared.columns


def _is_in_cohort_table(source: Source) -> bool:
    wanted = set(map(plain, _wanted_columns(source)))
    return bool(wanted) and wanted <= set(map(plain, source.cohort.table.columns))


@dataclass(frozen=True)
class Table(FileModality):
    """Each column has a unit of its own, and counts as a region. ``values`` may hold NaN.

    Columns may follow a few factors, which makes strangers alike. So only exact copies are looked for.
    """

    title = "tabulated features"
    kind = "table"
    has_own_units = True
    has_lookalikes = False
    reads_cohort_table = True
    representations: ClassVar = {"values": WithGaps()}

    @classmethod
    def of(cls, table: any_table.Tabulated) -> Table:
        columns = [
            f"{column}={level}" if level else column
            for column, levels in table.levels.items()
            for level in levels or [""]
        ]
        notes = {"levels": table.levels, "names": list(table.levels), "columns": columns}
        return cls(Rows.of(table.values), notes=notes)

    @classmethod
    def _path(cls, source: Source) -> str | None:
        """New people's columns may stand in their cohort table, though the bundle's had a file."""
        path = next(filter(None, super().files(source)), None)
        return None if source.like and path and not os.path.exists(path) else path

    @classmethod
    def files(cls, source: Source) -> list[str]:
        path = cls._path(source)
        return [path, *map(str, sorted(Path(path).glob("*")))] if path else []

    @classmethod
    def absence(cls, source: Source) -> str | None:
        has_columns = _is_in_cohort_table(source) if source.like else source.declared.columns
        if cls._path(source) or has_columns:
            return None
        if source.like:
            return f"the columns {a_few(_wanted_columns(source))}, or modalities.{source.name}.path"
        return f"modalities.{source.name}.columns, or modalities.{source.name}.path"

    @classmethod
    def _cells(cls, source: Source) -> tuple[pd.DataFrame, list[Finding]]:
        ids = source.cohort.subjects["subject_id"]
        findings: list[Finding] = []
        if path := cls._path(source):
            table, findings = any_table.read_table(path, ids)
        else:
            table = source.cohort.table.reindex(ids).fillna("").reset_index(drop=True)
        if wanted := _wanted_columns(source):
            return any_table.named_columns(table, wanted, path or "The cohort table"), findings
        table, unused = any_table.without_phenotypes(table, path or "")
        return table, findings + unused

    @classmethod
    def read(cls, source: Source) -> dict[str, Taken]:
        cells, findings = cls._cells(source)
        levels = source.like["levels"] if source.like else None
        are_named = bool(source.declared.columns)
        table = any_table.tabulate(source.name, cells, source.cohort, are_named, levels)
        return dict.fromkeys(source.atlases, Taken(cls.of(table), findings + table.findings))

    def region_columns(self) -> list[Array]:
        """The levels of a category belong together."""
        places = np.arange(self.values.n_features)
        if "levels" not in self.notes:
            return list(places[:, None])
        sizes = [len(levels) or 1 for levels in self.notes["levels"].values()]
        return np.split(places, np.cumsum(sizes)[:-1])

    def filled_share(self) -> Array:
        first = np.array([columns[0] for columns in self.region_columns()])
        return np.asarray(np.isnan(self.values.read()).take(first, 1).mean(1))

    def describe(self, study: Circumstances) -> list[str]:
        count = len(self.region_columns())
        names = f" ({a_few(self.notes['names'], 8)})" if "names" in self.notes else ""
        sentences = [f"The table {study.name} had {count:,} column{'s' * (count > 1)}{names}."]
        if any(self.notes.get("levels", {}).values()):
            sentences.append("Categories were coded by one indicator for each level.")
        if self.filled_share().any():
            sentences.append(
                "A missing value in a table was set to the training subjects' harmonised mean."
            )
        return sentences
