"""BIDS derivatives: fMRIPrep's maps and 4D images, and the time series of XCP-D and HALFpipe."""

import re
from collections import defaultdict
from pathlib import Path

from mdd_kedro.data.cohort import table_reader
from mdd_kedro.data.cohort.bids_names import companion, entities, sidecar, sidecar_number
from mdd_kedro.data.cohort.confounds import mean_displacement
from mdd_kedro.data.cohort.records import (
    Cohort,
    Finding,
    findings_for,
    matrix_column,
    note,
    of_modality,
    series_column,
)
from mdd_kedro.data.cohort.request import Request, spellings
from mdd_kedro.data.cohort.sessions import first_session, is_baseline, is_follow_up, natural_order
from mdd_kedro.data.cohort.tables import plain
from mdd_kedro.errors import StudyError, a_few

_CONFOUNDS = ("_desc-confounds_timeseries.tsv", "_desc-confounds_regressors.tsv")
_MATRICES = ("pearsoncorrelation_relmat.tsv", "_conmat.tsv", "_desc-correlation_matrix.tsv")
_SAME_FOR_EVERYONE = ("task", "space", "res", "den", "feature", "stat", "desc")
_MAP = re.compile(r"_space-MNI.*_label-GM_probseg\.nii")
_IMAGE = re.compile(r"_space-MNI.*_desc-(preproc|denoised)_bold\.nii")


def recognises(folder: Path) -> bool:
    if (folder / "dataset_description.json").exists():
        return any(folder.glob("sub-*"))
    halfpipe = ("sub-*/func/*/*_feature-*", "sub-*/ses-*/func/*/*_feature-*")
    return any(any(folder.glob(pattern)) for pattern in halfpipe)


def _segmentation(file: Path) -> str:
    own = entities(file.name)
    return plain(own.get("seg") or own.get("atlas") or "")


def _participants(request: Request) -> Path:
    if request.inputs.phenotypes:
        return Path(request.inputs.phenotypes)
    tables = [folder / "participants.tsv" for folder in (request.path, *request.path.parents[:2])]
    for table in (*tables, *(request.path / name for name in table_reader.USUAL_TABLES)):
        if table.exists():
            return table
    raise StudyError(
        f"There is no participants.tsv in {request.path} or the two folders above it. "
        "Name the table with --params inputs.phenotypes=<file>."
    )


def _matching(files: list[Path], text: str) -> list[Path]:
    """A whole entity goes before a part of a name, so that ``run-1`` does not choose ``run-10``."""
    key, _, value = text.partition("-")
    if not any(key in entities(file.name) for file in files):
        return [
            file for file in files if text in file.name
        ] or files  # a task means nothing to a map
    exact = [file for file in files if entities(file.name).get(key) == value]
    timeless = [file for file in files if key == "ses" and key not in entities(file.name)]
    partial = [file for file in files if text in file.name]
    return (exact or partial) + timeless or files


def _of_one_kind(files: list[Path], request: Request) -> list[Path]:
    """Resting-state files, all processed alike. Any other choice is the user's to make."""
    for text in request.inputs.match:
        files = _matching(files, text)
    rest = [f for f in files if entities(f.name).get("task", "").lower().startswith("rest")]
    files = rest or files
    for entity in _SAME_FOR_EVERYONE:
        if len(values := sorted({entities(file.name).get(entity, "") for file in files})) > 1:
            raise StudyError(
                f"{request.path} has scans of several kinds ({entity}: {a_few(values)}). "
                f"Choose with --params inputs.match={entity}-{values[-1]}."
            )
    return files


def _session(file: Path) -> str:
    return entities(file.name).get("ses", "")


def _first_scan(files: list[Path], subject: str, dataset: Path) -> Path:
    """The first run of the first session. A file that stands for all sessions or echoes comes first."""
    sessions = set(map(_session, files))
    session = "" if "" in sessions else first_session(sessions, subject, dataset)
    own = (file for file in files if _session(file) == session)
    return min(own, key=lambda file: (len(entities(file.name)), natural_order(file.name)))


def _one_each(files: list[Path], request: Request) -> tuple[dict[str, Path], list[Finding]]:
    findings = []
    by_subject = defaultdict(list)
    for file in _of_one_kind(files, request):
        by_subject[f"sub-{entities(file.name)['sub']}"].append(file)
    chosen = {
        subject: _first_scan(own, subject, request.path) for subject, own in by_subject.items()
    }
    has_baselines = any(is_baseline(_session(file)) for file in chosen.values())
    for subject, file in sorted(chosen.items()):
        if has_baselines and is_follow_up(_session(file)):
            reason = f"has only ses-{_session(file)}, where others are studied at baseline"
            findings.append(Finding(subject, "no baseline scan", "flawed", reason, str(file)))
        elif (count := len(by_subject[subject])) > 1:
            reason = f"has {count} scans; the first is used (inputs.match chooses another)"
            findings.append(Finding(subject, "several scans", "noted", reason, str(file)))
    return chosen, findings


def _series_files(files: list[Path], atlas: str, request: Request) -> list[Path]:
    """Regional signals; failing those, correlation matrices; and failing those, 4D images."""
    signals, matrices = (
        [file for file in files if file.name.endswith(endings) and _segmentation(file)]
        for endings in ("_timeseries.tsv", _MATRICES)
    )
    parcellated = signals or matrices
    if atlas == "custom":
        for text in request.inputs.match:
            parcellated = _matching(parcellated, text)
    names = list(map(plain, spellings(atlas)))
    own = [file for file in parcellated if atlas == "custom" or _segmentation(file) in names]
    images = [file for file in files if _IMAGE.search(file.name)]
    if parcellated and len({_segmentation(file) for file in own}) != 1 and (own or not images):
        choices = a_few(sorted({_segmentation(file) for file in parcellated}), 20)
        raise StudyError(
            f"{request.path} has no time series for atlas={atlas}. Choose from {choices}."
        )
    return own or images


def _motion(scan: Path) -> float:
    if "feature" not in entities(scan.name):
        return mean_displacement(companion(scan, (*_CONFOUNDS, "_motion.tsv")))
    try:  # HALFpipe
        return sidecar_number(sidecar(scan), "FDMean") or float("nan")
    except (OSError, ValueError, TypeError, AttributeError):
        return float("nan")  # reported with the other subjects whose motion is unknown


def _add_companions(cohort: Cohort, scans: dict[str, Path]) -> None:
    subjects = cohort.subjects
    own = [scans.get(subject) for subject in subjects["subject_id"]]
    is_raw = any("_desc-preproc_bold" in scan.name for scan in scans.values())
    if is_raw and "confounds" not in subjects:
        subjects["confounds"] = [companion(scan, _CONFOUNDS) if scan else "" for scan in own]
    if "mean_fd" not in subjects:
        motion = [_motion(scan) if scan else float("nan") for scan in own]
        if any(value >= 0 for value in motion):
            subjects["mean_fd"] = motion


def _with_prefix(subject: str) -> str:
    return "sub-" + subject.removeprefix("sub-") if subject else ""


def _unused(files: list[Path], used: set[Path]) -> list[Finding]:
    scans = (f for f in files if re.search(r"_(bold\.nii|probseg\.nii|timeseries\.tsv)", f.name))
    names = [file.name for file in scans if file not in used and "-confounds_" not in file.name]
    reason = f"{len(names)} scans are of other kinds, spaces, sessions or runs: {a_few(names, 2)}"
    return [note("unused files", reason)] if names else []


def read(request: Request) -> Cohort:
    """Scans that a pattern or the table names take the place of the folder's own of that modality."""
    path = _participants(request)
    cohort = table_reader.read(request, path, request.path)
    cohort.kind = "bids"
    subjects = cohort.subjects
    subjects["subject_id"] = ids = subjects["subject_id"].map(_with_prefix)
    cohort.table = cohort.table.rename(index=_with_prefix)
    cohort.findings = [f._replace(subject_id=_with_prefix(f.subject_id)) for f in cohort.findings]
    if len(twice := ids[ids.duplicated()]):
        raise StudyError(f"{path} lists {a_few(twice)} both with and without 'sub-'. Keep one row.")
    files = sorted(file for file in request.path.glob("sub-*/**/sub-*_*") if "." in file.name)
    for text in request.inputs.match:
        if not any(text in file.name for file in files):
            raise StudyError(f"inputs.match={text} matches no file name in {request.path}.")

    found = {}
    if "gm" not in subjects and not request.has_tables:
        maps = [file for file in files if _MAP.search(file.name)]
        found["gm"], findings = _one_each(maps, request)
        cohort.findings += of_modality("structural", findings)
    for atlas in request.atlases:
        if series_column(atlas) in subjects or matrix_column(atlas) in subjects:
            continue
        candidates = _series_files(files, atlas, request)
        scans, findings = _one_each(candidates, request)
        cohort.findings += of_modality("functional", findings)
        are_matrices = any(file.name.endswith(_MATRICES) for file in candidates)
        found[matrix_column(atlas) if are_matrices else series_column(atlas)] = scans
        _add_companions(cohort, scans)
        if candidates and candidates[0].suffix == ".tsv":
            cohort.named_atlases |= {atlas}
    scanned = {subject for by_subject in found.values() for subject in by_subject}
    if scanned and not cohort.scan_columns:
        absent = ids[~ids.isin(scanned)]
        cohort.findings += findings_for(absent, "not downloaded", "left out", "has no scan")
    for column, by_subject in found.items():
        if by_subject:
            subjects[column] = [str(by_subject.get(subject, "")) for subject in ids]

    unlisted = sorted(scanned - set(ids))
    cohort.findings += findings_for(
        unlisted, "not in the table", "left out", f"is not in {path.name}"
    )
    used = {Path(scan) for column in cohort.scan_columns for scan in subjects[column]}
    cohort.findings += _unused(files, used)
    return cohort
