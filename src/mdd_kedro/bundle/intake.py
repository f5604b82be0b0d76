"""Reads new people's scans exactly as the bundle's training scans were read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, Rows, under
from mdd_kedro.atlases.atlas import Atlas
from mdd_kedro.cohort import screening
from mdd_kedro.cohort.records import Cohort, Finding, series_column
from mdd_kedro.cohort.regional_tables import column_key, read_measures
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.features.connectivity import Series, edge_table
from mdd_kedro.features.extraction import read_maps, read_signals
from mdd_kedro.features.layout import Layout
from mdd_kedro.features.signals import SignalReader
from mdd_kedro.features.voxels import MapReader
from mdd_kedro.parameters import Parameters
from mdd_kedro.training.sample import Sample


class Intake:
    def __init__(
        self, description: dict[str, Any], arrays: Mapping[str, Array], params: Parameters
    ) -> None:
        self.atlas, self._params, self._time_points = (
            Atlas.from_arrays(under("atlas.", arrays)),
            params,
            description["time_points"],
        )
        self.layout = (
            Layout.from_arrays(under("layout.", arrays)) if "layout.offsets" in arrays else None
        )
        self.table_regions: list[str] | None = (
            arrays["regions"].tolist() if "regions" in arrays else None
        )
        self._measures, self._signals, self._maps = (
            arrays.get("measures"),
            SignalReader([self.atlas], params.bold),
            None,
        )
        if "template" in arrays:
            self._maps = MapReader(
                [self.atlas], arrays["template"], params.exclude.min_template_correlation
            )
            self._maps.prepare()

    def absent(self, modality: str, cohort: Cohort, tables: list[str]) -> str | None:
        """Say what to give, if the cohort lacks this modality."""
        if modality == "functional":
            return (
                None if series_column(self.atlas.name) in cohort.subjects else "a timeseries column"
            )
        if self._maps is None:
            return None if tables else "structural_tables"
        return None if "gm" in cohort.subjects else "a gm column"

    def _structure(self, cohort: Cohort, tables: list[str]) -> tuple[Array, list[Finding]]:
        if self._maps is not None:
            maps = read_maps(cohort, [self.atlas.name], self._maps)
            return maps.values[self.atlas.name], maps.findings
        assert (
            self.layout is not None
            and self.table_regions is not None
            and self._measures is not None
        )
        table = read_measures(tables, cohort.subjects["subject_id"])
        wanted = [
            (self.table_regions[r], str(self._measures[m]))
            for r, m in zip(self.layout.regions, self.layout.positions, strict=True)
        ]
        columns = {key: i for i, key in enumerate(map(column_key, table.regions, table.measures))}
        if lacking := ["_".join(name) for name in wanted if column_key(*name) not in columns]:
            raise StudyError(
                f"structural_tables lack {a_few(lacking, 3)}, which the bundle was trained on."
            )
        return np.ascontiguousarray(
            table.values[:, [columns[column_key(*name)] for name in wanted]]
        ), table.findings

    def _series(self, cohort: Cohort) -> tuple[Series, list[Finding]]:
        cohort.time_points = self._time_points
        series, findings = read_signals(
            cohort, [self.atlas.name], self._signals, self._params.exclude.min_time_points
        )
        return series[self.atlas.name], findings

    def read(
        self, cohort: Cohort, modalities: set[str], tables: list[str]
    ) -> tuple[Sample, pd.DataFrame]:
        """Return those who can be scored, and the others with their reasons."""
        structure, of_structure = (
            self._structure(cohort, tables) if "structural" in modalities else (None, [])
        )
        series, of_series = self._series(cohort) if "functional" in modalities else (None, [])
        checkup = pd.DataFrame(
            cohort.findings + of_structure + of_series, columns=list(Finding._fields), dtype=str
        )
        excluded = screening.exclusions(checkup)
        rows = np.flatnonzero(~cohort.subjects["subject_id"].isin(excluded["subject_id"]))
        if not len(rows):
            first = pd.concat([checkup[checkup["action"] == "flawed"], checkup]).iloc[0]
            raise StudyError(
                f"No one can be scored with this bundle (atlas {self.atlas.name}). "
                f"For example, {first['file'] or first['subject_id']}: {first['reason']}."
            )
        edges = None if series is None else Rows.of(edge_table(series))
        everyone = Sample(
            cohort.subjects,
            None if structure is None else Rows.of(structure),
            self.layout,
            edges,
            series,
        )
        return everyone.select(rows), excluded
