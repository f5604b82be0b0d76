import openpyxl
import pandas as pd
import pytest

from mdd_kedro.data.cohort import limits
from mdd_kedro.data.cohort.choices import apply_choices
from mdd_kedro.data.cohort.discover import read_cohort
from mdd_kedro.data.cohort.request import Request
from mdd_kedro.errors import StudyError
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.reading import ExclusionParams, InputParams

CLEAN = """subject_id,diagnosis,age,sex,site,mean_fd,gm
007,patient,31.5,female,Zürich,0.12,mri/007.nii
010,control,44,male,Zürich,0.3,mri/010.nii
011,control,27,female,São Paulo,0.08,mri/011.nii
"""
SAVED_OTHERWISE = {
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace("1.5", "1,5")
    .replace("0.1", "0,1"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").replace("mri/", "mri\\"),
    "padded": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "title": "Depression study, spring 2026\n\n" + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "case": CLEAN.replace("subject_id", "Subject ID")
    .replace("age", "ÂGE")
    .replace("patient", "PATIENT")
    .replace("Zürich,0.3", "ZÜRICH,0.3"),
    "usual names": CLEAN.replace("subject_id,diagnosis", "participant_id,group").replace(
        "sex", "gender"
    ),
    "usual codes": CLEAN.replace("patient", "MDD")
    .replace("control", "HC")
    .replace("female", "f")
    .replace("male", "M"),
    "other row order": "\n".join(CLEAN.splitlines()[i] for i in (0, 3, 1, 2)),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **inputs):
        (tmp_path / "cohort.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_cohort(Request(tmp_path / "cohort.csv", ("dose",), InputParams(**inputs)))

    return read


def test_a_clean_table(read, tmp_path):
    cohort = read(CLEAN)
    assert not cohort.findings
    assert cohort.subjects.iloc[0].to_dict() == {
        "subject_id": "007",
        "label": 1,
        "age": 31.5,
        "sex": "female",
        "site": "Zürich",
        "mean_fd": 0.12,
        "gm": str(tmp_path / "mri/007.nii"),
    }


@pytest.mark.parametrize("form", SAVED_OTHERWISE)
def test_other_ways_of_saving_give_the_same_cohort(read, form):
    pd.testing.assert_frame_equal(read(SAVED_OTHERWISE[form]).subjects, read(CLEAN).subjects)


def test_a_workbook_with_notes_first_and_formatted_ids(read, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes", "on the study"])
    sheet = workbook.create_sheet()
    for row in (line.split(",") for line in CLEAN.splitlines()):
        sheet.append([float(cell) if cell[0].isdigit() else cell for cell in row])
        sheet.cell(sheet.max_row, 1).number_format = "000"
    workbook.save(tmp_path / "cohort.xlsx")
    cohort = read_cohort(Request(tmp_path / "cohort.xlsx", ("dose",), InputParams()))
    pd.testing.assert_frame_equal(cohort.subjects, read(CLEAN).subjects)


@pytest.mark.parametrize("codes", [("1", "2"), ("1", "0"), ("A", "B")])
def test_unknown_diagnosis_codes_are_asked_for(read, codes):
    text = CLEAN.replace("patient", codes[0]).replace("control", codes[1])
    with pytest.raises(StudyError, match=r"inputs\.patient=<code>"):
        read(text)
    assert list(read(text, patient=codes[1], control=codes[0]).subjects["label"]) == [0, 1, 1]


@pytest.mark.parametrize("age", ["-9999", "999", "0", "n/a", "", "thirty", "inf"])
def test_missing_codes_never_become_an_age(read, age):
    cohort = read(CLEAN.replace("31.5", age))
    assert cohort.subjects["age"].isna().tolist() == [True, False, False]
    assert [(f.subject_id, f.action) for f in cohort.findings] == [("007", "flawed")]


def test_named_columns_patterns_and_no_site(read, tmp_path):
    text = "code,status,years,sex\n01,depr,30,1\n02,control,40,2\n"
    columns = {"subject_id": "code", "diagnosis": "Status", "age": "years"}
    subjects = read(text, columns=columns, gm="mri/mwp1{subject_id}.nii").subjects
    assert subjects["gm"][1] == str(tmp_path / "mri/mwp102.nii")
    assert subjects["site"].nunique() == 1 and list(subjects["sex"]) == ["code 1", "code 2"]


def test_repeated_ids(read):
    rows = CLEAN.splitlines()
    cohort = read(CLEAN + rows[1] + "\n" + rows[2].replace("44", "45"))
    assert [(f.subject_id, f.action) for f in cohort.findings] == [
        ("007", "noted"),
        ("010", "flawed"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.replace("31.5", "31,5"), "decimal commas"),
        (CLEAN.replace("age", "years"), r"inputs\.columns\.age"),
        (CLEAN.replace("site", "Age"), "2 columns named"),
        (CLEAN.splitlines()[0], "no subjects"),
        ("", "no header"),
    ],
)
def test_ambiguous_or_broken_tables_name_the_cause(read, text, message):
    with pytest.raises(StudyError, match=message):
        read(text)


def test_too_many_rows_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "SUBJECTS", 10)
    with pytest.raises(StudyError, match="limit"):
        read(CLEAN * 20)


def test_choices_leave_subjects_out(read, tmp_path):
    (tmp_path / "keep.txt").write_text("010\n011\n")
    cohort = read(CLEAN)
    apply_choices(
        cohort,
        Parameters(
            exclude=ExclusionParams(keep=str(tmp_path / "keep.txt"), max_mean_fd=0.2, min_age=30)
        ),
    )
    assert {(f.subject_id, f.check) for f in cohort.findings} == {
        ("007", "not in the keep list"),
        ("010", "high motion"),
        ("011", "age limit"),
    }


@pytest.mark.parametrize(
    ("name", "patients", "controls"), [("ds000171", 19, 20), ("ds002748", 51, 21)]
)
def test_real_participants_files(real_data, name, patients, controls):
    cohort = read_cohort(
        Request(real_data / f"formats/{name}_participants.tsv", ("dose",), InputParams())
    )
    assert cohort.subjects["label"].value_counts().to_dict() == {1: patients, 0: controls}
    assert not any(f.subject_id for f in cohort.findings)
    assert set(cohort.subjects["sex"]) == {"male", "female"}
