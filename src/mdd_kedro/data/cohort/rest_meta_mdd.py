"""REST-meta-MDD phase I, as the consortium delivers it."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from mdd_kedro.data.cohort import dpabi
from mdd_kedro.data.cohort.columns import find_column, header_test
from mdd_kedro.data.cohort.phenotypes import parse_phenotypes
from mdd_kedro.data.cohort.records import (
    Cohort,
    Finding,
    findings_for,
    note,
    of_modality,
    series_column,
)
from mdd_kedro.data.cohort.request import Request, search
from mdd_kedro.data.cohort.table_reader import unused_columns
from mdd_kedro.data.cohort.tables import frame_from, plain, read_sheets, to_numbers
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.parameters.reading import ColumnParams, InputParams

TIME_POINTS = 140
WORKBOOK = "REST-meta-MDD-PhenotypicData*.xlsx"
SIMULATION_MARK = "SIMULATED.txt"
SIMULATED_MODALITIES = "simulated"
"""The folder in which the simulator puts the other modalities, by their names."""
_ID = re.compile(r"S(\d{1,2})-([12])-\d{4}")
_CLINICAL = {
    "episode": ("If first episode?", {1: "first", -1: "recurrent"}),
    "medication": ("On medication?", {1: "medicated", -1: "unmedicated"}),
}
_ALIASES = {"education": "Education (years)", "illness_duration": "Illness duration (months)"}


def recognises(folder: Path) -> bool:
    signs = ("ROISignals_S*-[12]-*.mat", "*wc1/S*-[12]-*.nii*", WORKBOOK)
    return any(
        any(_ID.search(p.name) or p.suffix == ".xlsx" for p in search(folder, s, 4)) for s in signs
    )


def find_folder(root: Path, name: str) -> Path | None:
    """Find a folder in the download, or in its other half if ``root`` is one of the two halves."""
    halves = root.parent.glob("REST-meta-MDD*-Sharing") if root.name.endswith("-Sharing") else []
    for place in (root, *halves):
        if found := [path for path in search(place, name, 3) if path.is_dir()]:
            if len(found) > 1:
                raise StudyError(
                    f"{root} holds several copies of {name}: {a_few(found)}. Point at one."
                )
            return found[0]
    return None


def by_id(folder: Path | None, pattern: str) -> tuple[dict[str, str], list[Finding]]:
    """Each subject's one file. Several are a flaw, as none can be preferred."""
    findings = []
    by_subject = defaultdict(list)
    others = []
    for file in sorted(folder.glob(pattern)) if folder else []:
        match = _ID.search(file.name)
        if match and not file.name.startswith((".", *dpabi.BY_PRODUCTS)):
            by_subject[match[0]].append(file)
        else:
            others.append(file.name)
    if others:
        reason = f"{len(others)} files are no subject's scan: {a_few(others, 2)}"
        findings.append(note("unused files", reason, folder or ""))
    for subject, files in by_subject.items():
        files[:] = [file for file in files if file.name.startswith("ROISignals")] or files
        if len({file.name.removesuffix(".gz") for file in files}) > 1:
            reason = f"has the files {a_few(file.name for file in files)}; keep one"
            findings.append(Finding(subject, "several scans", "flawed", reason))
    return {subject: str(files[0]) for subject, files in by_subject.items()}, findings


def _chosen_folder(root: Path, wanted: str, other: str, parameter: str) -> Path | None:
    folder = find_folder(root, wanted)
    if folder is None and find_folder(root, other):
        raise StudyError(
            f"{root} has {other} but not {wanted}. Download it, or change {parameter}."
        )
    return folder


def _workbook(request: Request) -> Path:
    if request.inputs.phenotypes:
        return Path(request.inputs.phenotypes)
    found = search(request.path, WORKBOOK, 3) or search(request.path.parent, WORKBOOK, 0)
    if len(found) != 1:
        problem = f"there are several: {a_few(found)}" if found else "there is none"
        raise StudyError(
            f"REST-meta-MDD needs its workbook, {WORKBOOK}, in or beside {request.path}; {problem}. "
            "Name it with --params inputs.phenotypes=<file>."
        )
    return found[0]


def _sheet(
    sheets: dict[str, list[list[str]]],
    name: str,
    path: Path,
    findings: list[Finding],
    used: set[str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The sheet's phenotypes; and all its columns, some of them under short names too."""
    sheet = frame_from(
        sheets.get(plain(name), []), header_test(ColumnParams(subject_id="ID")), path, findings
    )
    columns = {
        n: find_column(sheet, n, path) if sheet is not None else None for n in ("ID", "Sex", "Age")
    }
    if sheet is None or None in columns.values():
        raise StudyError(f"{path} needs a sheet '{name}' with the columns ID, Sex and Age.")
    table = pd.DataFrame({new: sheet[old] for new, old in columns.items() if old})
    for new, (old, codes) in _CLINICAL.items():
        if column := find_column(sheet, old, path):
            table[new] = to_numbers(sheet[column]).map(codes)
            columns[new] = column
    aliases = {
        new: found for new, old in _ALIASES.items() if (found := find_column(sheet, old, path))
    }
    used = used | {old for new, old in aliases.items() if plain(new) in map(plain, used)}
    findings += unused_columns(sheet, {*filter(None, columns.values()), *used}, path)
    if education := aliases.get("education"):  # 0 stands for unknown
        sheet[education] = sheet[education].mask(to_numbers(sheet[education]) == 0, "")
    sheet = sheet.loc[:, ~sheet.columns.duplicated()]
    sheet = sheet.assign(
        **{new: sheet[old] for new, old in aliases.items()}, **table.filter(list(_CLINICAL))
    )
    diagnosis = "patient" if name == "MDD" else "control"
    phenotypes = table.assign(ID=table["ID"].str.upper(), diagnosis=diagnosis)
    return phenotypes, sheet


def _mean_displacement(path: str | None) -> float:
    try:
        return float(np.array(Path(path).read_text().split(), float).mean()) if path else np.nan
    except ValueError:
        return np.nan  # reported with the other subjects whose motion is unknown


def read(request: Request) -> Cohort:
    root = request.path
    inputs = request.inputs
    path = _workbook(request)
    signals = ["ROISignals_FunImgARCWF", "ROISignals_FunImgARglobalCWF"]
    wanted, other = signals[::-1] if inputs.global_signal_regression else signals
    folder = _chosen_folder(root, wanted, other, "inputs.global_signal_regression")
    series, of_series = by_id(folder, "*.mat")
    other = "wc1" if inputs.gm_kind == "mwc1" else "mwc1"
    maps, of_maps = by_id(_chosen_folder(root, inputs.gm_kind, other, "inputs.gm_kind"), "*.nii*")
    motion, _ = by_id(find_folder(root, "RealignParameter"), "*/FD_Jenkinson_*.txt")
    findings = of_modality("functional", of_series) + of_modality("structural", of_maps)

    titled = read_sheets(path)
    sheets = {plain(title): grid for title, grid in titled.items()}
    for title in (
        title for title in titled if titled[title] and plain(title) not in ("mdd", "controls")
    ):
        findings.append(note("unused sheet", f"sheet {title} is neither MDD nor Controls", path))
    used = request.named_columns
    groups = [_sheet(sheets, name, path, findings, used) for name in ("MDD", "Controls")]
    table, whole = (
        pd.concat(parts, ignore_index=True).fillna("").astype(str)
        for parts in zip(*groups, strict=True)
    )
    simulated = (root / SIMULATION_MARK).exists() or (root.parent / SIMULATION_MARK).exists()
    parts = table["ID"].str.extract(f"^{_ID.pattern}$")
    table["site"] = (("simulated-" if simulated else "S") + parts[0]).fillna("")
    cohort = parse_phenotypes(table, InputParams(male=["1"], female=["2"]), path, labelled=True)

    misfiled = table["ID"][
        parts[1].map({"1": "patient", "2": "control"}).fillna(table["diagnosis"])
        != table["diagnosis"]
    ]
    cohort.findings += findings_for(
        misfiled, "missing covariate", "flawed", "the ID and the sheet disagree on diagnosis"
    )
    unlisted = sorted({*series, *maps} - set(table["ID"]))
    cohort.findings += findings_for(
        unlisted, "not in the workbook", "left out", "has scans but is not in the workbook"
    )
    subjects = pd.concat(
        [cohort.subjects, pd.DataFrame({"subject_id": unlisted}, dtype=str)], ignore_index=True
    )
    ids = subjects["subject_id"]
    absent = ids[~ids.isin({*series, *maps})]
    cohort.findings += findings_for(
        absent, "not downloaded", "left out", "is in the workbook but has no scan"
    )
    if motion:
        subjects["mean_fd"] = [_mean_displacement(motion.get(subject)) for subject in ids]
    for column, files in [
        ("gm", maps),
        *((series_column(atlas), series) for atlas in request.atlases),
    ]:
        if files:
            subjects[column] = [files.get(subject, "") for subject in ids]
    whole = whole.loc[cohort.subjects.index].set_axis(pd.Index(cohort.subjects["subject_id"]))
    findings = cohort.findings + findings
    return Cohort(
        subjects, findings, "rest_meta_mdd", simulated, TIME_POINTS, table=whole, folder=root
    )
