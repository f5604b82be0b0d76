"""``select`` keeps the people with certain values."""

import numpy as np
import pandas as pd
import pytest

from mdd_kedro import StudyError, cross_validate
from mdd_kedro.testing.toy import toy_sample
from tests.helpers import Study, as_arguments

PEOPLE, GIVEN = as_arguments(toy_sample(120))
IS_PATIENT = PEOPLE["diagnosis"] == "patient"
PEOPLE["Episode"] = pd.Series(np.resize(["First", "first ", "recurrent", "n/a"], 120)).where(
    IS_PATIENT, ""
)
PEOPLE["handedness"] = np.resize(["1", "1.0", "2", "3", ""], 120)


def selected(**select):
    given = {"structural": GIVEN["structural"]}
    rules = {"min_site_size": 1}
    return cross_validate(
        PEOPLE, given, ["linear_structural"], select=select, cv={"folds": 2}, exclude=rules
    )


def is_studied(result):
    return PEOPLE["subject_id"].isin(result.subjects["subject_id"])


def test_a_column_that_only_patients_have_keeps_every_control(tmp_path):
    result = selected(episode="FIRST")
    assert is_studied(result).equals(
        ~IS_PATIENT | (PEOPLE["Episode"].str.lower().str.strip() == "first")
    )
    assert set(result.exclusions["reason"].str.split(" for").str[0]) == {
        "has 'recurrent'",
        "has no value",
    }
    assert "selected by episode (FIRST)." in result.report(tmp_path / "report.html").read_text()


def test_several_columns_and_values_and_spellings_of_a_number():
    result = selected(handedness=[1, 3], sex="female")
    wanted = PEOPLE["handedness"].isin(["1", "1.0", "3"]) & (PEOPLE["sex"] == "female")
    assert is_studied(result).equals(wanted)
    assert not result.checkup["reason"].str.contains("not needed.*handedness").any()


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ({"episode": "frist"}, "matches no one. The column holds .*recurrent"),
        ({"episodes": "first"}, "no such column"),
        ({"diagnosis": "patient"}, "60 patients and 0 controls"),
    ],
)
def test_a_mistake_is_named(select, message):
    with pytest.raises(StudyError, match=message):
        selected(**select)


def test_rest_meta_mdds_clinical_columns_have_short_names(simulated, tmp_path):
    study = Study(tmp_path, cohort=simulated, exclude__min_site_size=1, cv__folds=2)
    study.run(
        "preprocessing", select__medication="unmedicated", modalities__years__columns="education"
    )
    subjects = pd.read_csv(tmp_path / "03_primary/s/dose/subjects.csv")
    workbook = pd.read_excel(next(simulated.glob("*.xlsx")), sheet_name=None)
    unmedicated = workbook["MDD"]["ID"][workbook["MDD"]["On medication?"] == -1]
    assert set(subjects["subject_id"]) == {*unmedicated, *workbook["Controls"]["ID"]}
    assert "unused columns" not in set(study.table("checkup")["check"])
