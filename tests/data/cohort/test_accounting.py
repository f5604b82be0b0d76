"""Each row, sheet and column of a cohort table is used, or listed with the reason."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdd_kedro.data.cohort import screening
from mdd_kedro.data.cohort.choices import apply_choices
from mdd_kedro.data.cohort.discover import read_cohort
from mdd_kedro.data.cohort.request import Request
from mdd_kedro.errors import StudyError
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.reading import ExclusionParams, InputParams

ROWS = st.fixed_dictionaries(
    {
        "site": st.sampled_from(["Leeds", "York", "#3 Prisma", "# 4", ""]),
        "subject_id": st.sampled_from(["", "#7", "007", "7", "=1", *"abcdefghijklmnop"]),
        "diagnosis": st.sampled_from(["patient", "control", "MDD", "bipolar", "", "n/a"]),
        "age": st.sampled_from(["34", "70", "-9999", "forty"]),
        "sex": st.sampled_from(["F", "M", "x"]),
    }
)


def table(n=12, **columns):
    people = {"subject_id": [f"p{i:02d}" for i in range(n)], "age": 30, "sex": "F"}
    return pd.DataFrame(people).assign(**{"diagnosis": ["patient", "control"] * (n // 2)} | columns)


def read(path, **inputs):
    return read_cohort(Request(path, ("custom",), InputParams(**inputs)))


def workbook(path, sheets):
    with pd.ExcelWriter(path) as book:
        for title, rows in sheets.items():
            rows.to_excel(book, sheet_name=title, index=False)
    return path


def notes(cohort):
    return " | ".join(f"{finding.check}: {finding.reason}" for finding in cohort.findings)


@given(
    rows=st.lists(ROWS, max_size=25),
    first=st.sampled_from(["site", "subject_id"]),
    book=st.booleans(),
)
def test_people_in_the_table_are_people_studied_and_people_listed(
    tmp_path_factory, rows, first, book
):
    people = pd.concat([table(site="Leeds"), pd.DataFrame(rows)], ignore_index=True).astype(str)
    people.insert(0, first, people.pop(first))
    path = tmp_path_factory.mktemp("table") / f"cohort.{'xlsx' if book else 'csv'}"
    if book:
        people["subject_id"] = people["subject_id"].str.replace("=", "x")  # else it is a formula
        workbook(path, {"people": people})
    else:
        people.to_csv(path, index=False)
    rules = ExclusionParams(min_site_size=2, max_age=65, max_flawed_share=1)
    cohort = read(path)
    apply_choices(cohort, Parameters(exclude=rules))
    checkup = screening.to_table(screening.screen(cohort.subjects, cohort.findings, rules))
    studied = set(screening.usable_subjects(cohort.subjects, checkup, rules)["subject_id"])
    listed = set(screening.exclusions(checkup)["subject_id"])
    named = set(people["subject_id"]) - {""}
    assert not studied & listed and named <= studied | listed
    assert len(studied) + len(listed) == len(named) + (people["subject_id"] == "").sum()


def test_a_row_that_starts_with_a_hash_is_a_person_and_a_comment_is_listed(tmp_path):
    people = table().assign(handedness="left")
    people.insert(0, "site", ["Leeds", "#3 Prisma"] * 6)
    (tmp_path / "a.csv").write_text(people.to_csv(index=False) + "# checked in May\n")
    cohort = read(tmp_path / "a.csv")
    assert len(cohort.subjects) == 12
    assert "comment: # checked in May" in notes(cohort) and "not needed: handedness" in notes(
        cohort
    )


def test_a_sheet_per_site_is_one_cohort(tmp_path):
    people = table(site=np.repeat(["Leeds", "York"], 6))
    york = people[6:].rename(columns={"sex": "Gender", "age": "AGE"})
    sheets = {"Notes": pd.DataFrame({"a": ["b"]}), "Leeds": people[:6], "York": york}
    cohort = read(workbook(tmp_path / "a.xlsx", sheets | {"Scores": people[["subject_id", "age"]]}))
    pd.testing.assert_frame_equal(
        cohort.subjects, read(workbook(tmp_path / "b.xlsx", {"all": people})).subjects
    )
    assert "sheet Notes" in notes(cohort) and "sheet Scores" in notes(cohort)


def test_sheets_that_nothing_tells_apart_are_asked_about(tmp_path):
    path = workbook(tmp_path / "a.xlsx", {"Included": table()[:8], "Dropouts": table()[8:]})
    with pytest.raises(StudyError, match="sheets Included, Dropouts"):
        read(path)
    assert len(read(path, sheets="included").subjects) == 8
    assert len(read(path, sheets=["Included", "Dropouts"]).subjects) == 12


def test_a_third_diagnosis_is_named(tmp_path):
    table(diagnosis=["patient", "control", "bipolar"] * 4).to_csv(tmp_path / "a.csv", index=False)
    findings = read(tmp_path / "a.csv").findings
    assert {(f.check, f.action) for f in findings} == {("other diagnosis", "left out")}
    assert len(findings) == 4 and "'bipolar'" in findings[0].reason


@pytest.mark.parametrize(
    "text", ["p01\np02\np99\n", "p01,p02,p99", "ID;age\np01;30\nsub-p02;30\np99;31\n"]
)
def test_the_keep_list_says_who_is_absent(tmp_path, text):
    table().to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "keep.txt").write_text(text)
    cohort = read(tmp_path / "a.csv")
    apply_choices(cohort, Parameters(exclude=ExclusionParams(keep=str(tmp_path / "keep.txt"))))
    assert [f.subject_id for f in cohort.findings if f.check == "not in the cohort"] == ["p99"]
    assert cohort.wanted.sum() == 2
