"""Reads each candidate's matrix, with the atlas's regions in the atlas's order."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort.matrix_files import MatrixFile, read_matrices
from mdd_kedro.data.cohort.records import MISSING, Cohort, Finding, SeriesFile
from mdd_kedro.data.cohort.stacks import places_in_stack
from mdd_kedro.data.scans.columns import regions_in
from mdd_kedro.data.scans.extraction import existing, flawed
from mdd_kedro.data.scans.matrix_values import Connections, connections_of
from mdd_kedro.engine.progress import map_subjects
from mdd_kedro.errors import FlawedScan


def as_columns(file: MatrixFile) -> SeriesFile:
    """One row that numbers the regions, so that they are chosen as a time series' columns are."""
    numbers = np.arange(file.values.shape[1])[None]
    return SeriesFile(numbers, file.names, file.from_dpabi, file.notes)


@dataclass(frozen=True)
class MatrixReader:
    """``required`` are the region names that a file with names must bear."""

    cohort: Cohort
    atlas: Atlas
    variable: str | None = None
    required: tuple[str, ...] = ()

    def _connections(self, file: MatrixFile, place: int, path: str) -> Connections:
        regions = regions_in(as_columns(file), self.atlas, self.required, Path(path))
        matrix = file.values[place]
        if not np.array_equal(order := regions.values[0], np.arange(len(matrix))):
            matrix = matrix[np.ix_(order, order)]
        return connections_of(matrix, regions.header, regions.notes, file.scale)

    def read(self, column: str) -> tuple[dict[int, Connections], list[Finding]]:
        """Read the files that a column of the subjects names. A stack is read once for all its people."""
        ids = self.cohort.subjects["subject_id"].tolist()
        wanted = self.cohort.wanted.tolist()
        sharing = defaultdict(list)
        for row, path in enumerate(self.cohort.subjects[column]):
            sharing[path].append(row)
        paths = [path for path, rows in sharing.items() if any(wanted[row] for row in rows)]
        found = {}

        def read(number: int) -> list[Finding]:
            path = paths[number]
            rows = [row for row in sharing[path] if wanted[row]]
            try:
                file = read_matrices(existing(path, "matrix"), self.variable)
            except FlawedScan as flaw:
                return [flawed(ids[row], flaw, path) for row in rows]
            places = {ids[row]: 0 for row in rows}
            findings = []
            if (count := len(file.values)) > 1:
                everyone = {ids[row] for row in sharing[path]}
                places, how = places_in_stack(self.cohort, Path(path), count, everyone)
                findings.append(how)
            for row in rows:
                try:
                    if ids[row] not in places:
                        raise FlawedScan(MISSING, "has no number among the stacked matrices")
                    found[row] = self._connections(file, places[ids[row]], path)
                except FlawedScan as flaw:
                    findings.append(flawed(ids[row], flaw, path))
            return findings

        findings = [f for own in map_subjects(read, len(paths), "Reading matrices") for f in own]
        return found, findings
