"""ABIDE I from the Preprocessed Connectomes Project, as ``nilearn.datasets.fetch_abide_pcp`` saves it."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from mdd_kedro.data.cohort.columns import identify
from mdd_kedro.data.cohort.phenotypes import parse_phenotypes
from mdd_kedro.data.cohort.records import Cohort, findings_for, series_column
from mdd_kedro.data.cohort.request import Request, search, spellings
from mdd_kedro.data.cohort.table_reader import unused_columns
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.parameters.reading import ColumnParams, InputParams

PHENOTYPES = "Phenotypic_V1_0b_preprocessed1.csv"
_CODING = InputParams(
    columns=ColumnParams(subject_id="FILE_ID", diagnosis="DX_GROUP"),
    patient=["1"],
    control=["2"],
    male=["1"],
    female=["2"],
)


def _phenotypes(folder: Path) -> list[Path]:
    """The table lies at the top of the download, two levels above a pipeline's strategy folder."""
    above = [parent / PHENOTYPES for parent in folder.parents[:2]]
    return search(folder, PHENOTYPES, 1) or [path for path in above if path.exists()]


def recognises(folder: Path) -> bool:
    return bool(_phenotypes(folder))


def _files(request: Request, ending: str) -> dict[str, str]:
    files = request.matching(search(request.path, f"*{ending}", 4))
    by_id = {file.name.removesuffix(ending): str(file) for file in files}
    if len(by_id) < len(files):
        raise StudyError(
            f"{request.path} holds several versions of the same scans: "
            f"{a_few(sorted({file.parent for file in files}))}. Point cohort at one of these folders."
        )
    return by_id


def read(request: Request) -> Cohort:
    path = Path(request.inputs.phenotypes or _phenotypes(request.path)[0])
    table, findings = replace(request, inputs=_CODING).table(path)
    if absent := {"FILE_ID", "SUB_ID"} - set(table.columns):
        raise StudyError(f"{path} is not ABIDE's phenotype table: it has no column {min(absent)}.")
    table["FILE_ID"] = table["FILE_ID"].where(table["FILE_ID"] != "no_filename", table["SUB_ID"])
    cohort = parse_phenotypes(table, _CODING, path, labelled=True)
    used = {"SUB_ID", *identify(table, _CODING.columns, path).values()}
    used |= request.named_columns
    cohort.findings += findings + unused_columns(table, used, path)
    ids = cohort.subjects["subject_id"]
    cohort.table = table.loc[ids.index].set_axis(pd.Index(ids))
    cohort.folder = request.path
    downloaded = set[str]()
    for atlas in request.atlases:
        files = _files(request, f"_rois_{spellings(atlas)[-1]}.1D")
        if files:
            cohort.named_atlases |= {atlas}
            cohort.foreign_atlases |= {atlas} & {"ho"}  # 111 regions, not DPABI's 112
        elif not (files := _files(request, "_func_preproc.nii.gz")):
            raise StudyError(
                f"{request.path} has no *_rois_{spellings(atlas)[-1]}.1D and no *_func_preproc.nii.gz "
                "files. Download one of them, or set atlas to the one you have."
            )
        cohort.subjects[series_column(atlas)] = [files.get(subject, "") for subject in ids]
        downloaded |= set(files)
    cohort.findings += findings_for(
        ids[~ids.isin(downloaded)], "not downloaded", "left out", "has no scan"
    )
    unlisted = sorted(downloaded - set(ids))
    cohort.findings += findings_for(
        unlisted, "not in the table", "left out", f"is not in {path.name}"
    )
    cohort.kind = "abide"
    return cohort
