"""From matrices, in files or in memory, to the kind of modality that their values show."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from mdd_kedro.arrays import Array, Rows
from mdd_kedro.data.cohort.matrix_files import read_matrices
from mdd_kedro.data.cohort.records import Finding, SeriesFile
from mdd_kedro.data.scans.cohort_matrices import CohortMatrices, Expected, check_matrices
from mdd_kedro.data.scans.matrix_reader import MatrixReader, as_columns
from mdd_kedro.modalities.correlations import Correlations
from mdd_kedro.modalities.matrices import Matrices
from mdd_kedro.modalities.parcellation import parcellation
from mdd_kedro.modalities.reading import Source, Taken
from mdd_kedro.modalities.streamlines import Streamlines

_KINDS = {"r": Correlations, "z": Correlations, "counts": Streamlines, "other": Matrices}


def as_modality(found: CohortMatrices, findings: list[Finding], in_atlas: bool = False) -> Taken:
    notes = found.notes | {"in_atlas": in_atlas}
    modality = _KINDS[found.notes["measure"]](Rows.of(found.edges), notes=notes)
    return Taken(modality, findings + found.findings, found.gaps)


def read_connectomes(source: Source, atlas: str, column: str, expected: Expected) -> Taken:
    like = source.like
    variable = source.declared.variable
    paths = source.cohort.paths(column)

    def columns_of(path: Path) -> SeriesFile:
        return as_columns(read_matrices(path, variable))

    regions = parcellation(source, atlas, paths, columns_of)
    required = tuple(like["header"]) if like else ()
    found, findings = MatrixReader(source.cohort, regions.atlas, variable, required).read(column)
    measure = like["measure"] if like else expected.measure
    expected = replace(expected, measure=measure, atlas_names=regions.atlas.names, like=like)
    allocate: Callable[[tuple[int, int]], Array] = partial(source.allocate, atlas)
    checked = check_matrices(source.cohort, found, paths, expected, source.params.exclude, allocate)
    return as_modality(checked, regions.findings + findings, regions.in_atlas)
