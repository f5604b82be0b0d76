"""Recognises what ``cohort`` points at, and reads it."""

import os
from pathlib import Path

from mdd_kedro.data.cohort import abide, bids, rest_meta_mdd, table_reader
from mdd_kedro.data.cohort.bids_names import companion, forget_folders, sidecar
from mdd_kedro.data.cohort.confounds import mean_displacement
from mdd_kedro.data.cohort.declared_files import add_declared_files
from mdd_kedro.data.cohort.images import is_image
from mdd_kedro.data.cohort.modulation import modulation_findings
from mdd_kedro.data.cohort.records import Cohort, matrix_column, note, series_column
from mdd_kedro.data.cohort.request import Request
from mdd_kedro.errors import StudyError

_DATASETS = {"bids": bids, "abide": abide, "rest_meta_mdd": rest_meta_mdd}


def _recognised(request: Request) -> str | None:
    if request.frame is not None or not request.path.is_dir():
        return None
    return next(
        (kind for kind, reader in _DATASETS.items() if reader.recognises(request.path)), None
    )


def dataset_kind(request: Request) -> str:
    """The kind of dataset folder that is asked for, or ``table``. Only BIDS combines with patterns."""
    kind = _recognised(request)
    has_patterns = request.inputs.gm or request.inputs.timeseries or request.inputs.connectivity
    return kind if kind and (kind == "bids" or not has_patterns) else "table"


def _from_folder(request: Request) -> Cohort:
    path = request.path
    if (kind := dataset_kind(request)) in _DATASETS:
        cohort: Cohort = _DATASETS[kind].read(request)
        return cohort
    tables = [path / name for name in table_reader.USUAL_TABLES if (path / name).exists()]
    tables = [Path(request.inputs.phenotypes)] if request.inputs.phenotypes else tables
    is_dataset = _recognised(request) is not None
    if len(tables) != 1 and is_dataset:
        raise StudyError(
            f"With inputs.gm, inputs.timeseries or inputs.connectivity, cohort={path} needs a cohort "
            "table that names all its scans. Give it as inputs.phenotypes, or leave the patterns out."
        )
    if len(tables) != 1:
        raise StudyError(
            f"cohort={path} is not a REST-meta-MDD, ABIDE, fMRIPrep, XCP-D or HALFpipe folder. "
            "Point cohort at one of those, or at a cohort table."
        )
    cohort = table_reader.read(request, tables[0], path)
    if is_dataset:
        reason = (
            "only the scans that the table and the patterns name are read, not the folder's others"
        )
        cohort.findings.append(note("unused files", reason, path))
    return cohort


def _dispatch(request: Request) -> Cohort:
    if request.frame is not None:
        return table_reader.read(request, Path("the DataFrame"), request.path)
    if request.path.is_dir():
        return _from_folder(request)
    if request.inputs.phenotypes and not request.path.samefile(request.inputs.phenotypes):
        raise StudyError(
            f"cohort={request.path} is a table already, so inputs.phenotypes would go unused. "
            "Leave it out, or point cohort at a folder."
        )
    return table_reader.read(request, request.path, request.path.parent)


def _add_companions(cohort: Cohort) -> None:
    """Find each scan's sidecar and list of censored volumes, and its motion among its confounds."""
    subjects = cohort.subjects
    columns = [column for column in cohort.scan_columns if column.startswith("timeseries_")]
    series = (subjects[name].tolist() for name in columns)
    scans = max(series, key=lambda own: any(map(is_image, own)), default=[])
    sidecars = [sidecar(Path(scan)) if is_image(scan) else "" for scan in scans]
    outliers = [
        companion(Path(scan), ("_outliers.tsv",)) if _is_of_xcp_d(scan) else "" for scan in scans
    ]
    for name, paths in (("sidecar", sidecars), ("outliers", outliers)):
        if any(paths):
            subjects[name] = paths
    lacks_motion = "confounds" in subjects and "mean_fd" not in subjects
    if lacks_motion and (motion := subjects["confounds"].map(mean_displacement)).notna().any():
        subjects["mean_fd"] = motion


def _is_of_xcp_d(scan: str) -> bool:
    name = os.path.basename(scan)
    return name.startswith("sub-") and (name.endswith("_timeseries.tsv") or "-denoised" in name)


def _keep_one_function(cohort: Cohort, request: Request) -> None:
    """Time series hold more than their matrices do, so they are preferred unless matrices are asked for."""
    series, matrices = (
        [name for name in map(column_of, request.atlases) if name in cohort.subjects]
        for column_of in (series_column, matrix_column)
    )
    if not (series and matrices):
        return
    asks_for_matrices = request.inputs.connectivity or request.inputs.columns.connectivity
    cohort.subjects = cohort.subjects.drop(columns=series if asks_for_matrices else matrices)
    reason = (
        "the connectivity matrices replace the time series"
        if asks_for_matrices
        else "the time series are used, and not the matrices; inputs.connectivity would choose those"
    )
    cohort.findings.append(note("unused files", reason))


def read_cohort(request: Request) -> Cohort:
    """Return the candidate subjects in order of ID, so that a table's row order does not matter."""
    for name, path in (("cohort", request.path), ("inputs.phenotypes", request.inputs.phenotypes)):
        if path and not Path(path).exists():
            raise StudyError(f"{name}={path} does not exist. Check the path.")
    forget_folders()
    cohort = _dispatch(request)
    cohort.subjects = cohort.subjects.sort_values("subject_id", ignore_index=True)
    cohort.time_points = request.inputs.time_points or cohort.time_points
    add_declared_files(cohort, request)
    cohort.simulated = cohort.simulated or _has_simulated_scans(cohort)
    if request.has_tables and "gm" in cohort.subjects:
        del cohort.subjects["gm"]
        cohort.findings.append(
            note("unused files", "structural_tables replace the grey-matter maps")
        )
    _keep_one_function(cohort, request)
    _add_companions(cohort)
    cohort.findings += modulation_findings(cohort)
    return cohort


def _has_simulated_scans(cohort: Cohort) -> bool:
    """A table of the simulator's files, even in part, is as simulated as their folder."""
    scans = cohort.subjects[cohort.scan_columns].to_numpy().ravel()
    folders = {Path(folder) for folder in {os.path.dirname(scan) for scan in scans if scan}}
    return any(
        os.path.exists(above / rest_meta_mdd.SIMULATION_MARK)  # never raises, unlike Path.exists
        for above in {above for folder in folders for above in folder.parents[:3]}
    )
