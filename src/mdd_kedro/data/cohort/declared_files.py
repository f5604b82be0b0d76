"""Finds each subject's file of the modalities that are declared under ``modalities``."""

import os
from pathlib import Path

from mdd_kedro.data.cohort.columns import find_column
from mdd_kedro.data.cohort.derived_maps import (
    find_derived_maps,
    is_derived_map,
    unused_derived_maps,
)
from mdd_kedro.data.cohort.patterns import fields_of, paths_of
from mdd_kedro.data.cohort.records import Cohort, file_column, of_modality
from mdd_kedro.data.cohort.request import Request
from mdd_kedro.data.cohort.rest_meta_mdd import SIMULATED_MODALITIES, by_id


def _one_for_all(path: str, cohort: Cohort) -> str:
    """A table or a stack of matrices lies beside the cohort, or else in the working directory."""
    if fields_of(path) or os.path.exists(cohort.folder / path) or not os.path.exists(path):
        return path
    return str(Path(path).absolute())


def _by_subject(
    source: tuple[str | None, str | None], atlas: str, cohort: Cohort
) -> dict[str, str]:
    ids = cohort.table.index.to_series()
    paths = paths_of(cohort.table, ids, source, atlas, cohort.folder)
    return dict(zip(ids, paths, strict=True)) if paths else {}


def _is_only_the_trainings(pattern: str, column: str | None, atlas: str, cohort: Cohort) -> bool:
    """A bundle's pattern may use a column that new people lack, or find nothing where they name files."""
    if fields_of(pattern) - {"subject_id", "atlas", *cohort.table.columns}:
        return True
    paths = _by_subject((pattern, None), atlas, cohort).values()
    return column is not None and not any(map(os.path.exists, paths))


def _files(name: str, atlas: str, cohort: Cohort, request: Request) -> dict[str, str]:
    """By subject. A table of the cohort's own columns has none."""
    declared = request.modalities[name]
    if cohort.simulated and not (declared.path or declared.columns):
        place = cohort.folder / SIMULATED_MODALITIES / name
        if (table := place.with_suffix(".csv")).is_file():
            return dict.fromkeys(cohort.table.index, str(table))
        if place.is_dir():
            return by_id(place, "*")[0]
    measure = declared.path or name
    if cohort.kind == "rest_meta_mdd" and declared.kind == "map" and is_derived_map(measure):
        files, findings = find_derived_maps(
            cohort.folder, measure, request.inputs.global_signal_regression
        )
        cohort.findings += of_modality(name, findings)
        return files
    pattern = declared.path and _one_for_all(declared.path, cohort)
    column = None if declared.columns else find_column(cohort.table, name, request.path)
    if pattern and not request.labelled and _is_only_the_trainings(pattern, column, atlas, cohort):
        pattern = None
    return _by_subject((pattern, column), atlas, cohort)


def add_declared_files(cohort: Cohort, request: Request) -> None:
    """Add a ``file_column`` for each modality and atlas. Whoever has such a scan counts as downloaded."""
    cohort.modalities = request.modalities
    if cohort.kind == "rest_meta_mdd":
        measures = (own.path or name for name, own in request.modalities.items())
        cohort.findings += unused_derived_maps(cohort.folder, measures)
    scanned = set()
    for name in request.modalities:
        for atlas in request.atlases:
            if files := _files(name, atlas, cohort, request):
                paths = [files.get(subject, "") for subject in cohort.subjects["subject_id"]]
                cohort.subjects[file_column(name, atlas)] = paths
            if len(set(files.values())) > 1:
                scanned |= {subject for subject, path in files.items() if os.path.isfile(path)}
    cohort.findings = [
        finding
        for finding in cohort.findings
        if finding.check != "not downloaded" or finding.subject_id not in scanned
    ]
