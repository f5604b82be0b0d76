import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from mdd_kedro import StudyError, cross_validate
from mdd_kedro.report.characteristics import by_group, calibration_slopes
from mdd_kedro.report.references import References
from mdd_kedro.testing.toy import toy_sample
from tests.helpers import as_arguments

MODELS = ["linear_structural", "linear_functional", "covariates"]


def page_of(tmp_path, **settings):
    people, given = as_arguments(toy_sample(90, structural=0, functional=2))
    result = cross_validate(people, given, MODELS, cv={"folds": 3}, **settings)
    return " ".join(result.report(tmp_path / "report.html").read_text().split())


def test_the_top_names_a_model_that_did_better_but_keeps_its_headline(tmp_path):
    page = page_of(tmp_path)
    assert "<h1>Linear, structural did not reliably tell" in page
    assert "Linear, functional scored higher" in page and "afterwards flatters it" in page
    page = page_of(tmp_path, primary_model="Linear_Functional")
    assert "<h1>Linear, functional told" in page and "scored higher" not in page


@pytest.mark.parametrize("name", ["ensemble", "covariates", "ensembel"])
def test_the_primary_model_must_be_one_of_the_studys_imaging_models(name, tmp_path):
    with pytest.raises(StudyError, match=name):
        page_of(tmp_path, primary_model=name)


def test_the_table_by_group_counts_each_person_once():
    subjects = pd.DataFrame(
        {
            "label": [1, 1, 1, 0, 0],
            "person": list("aabcd"),
            "age": [20.0, 21, 30, 40, 60],
            "sex": ["male", "male", "female", "male", "male"],
            "medication": ["yes", "yes", "no", None, None],
        }
    )
    rows = dict(by_group(subjects)["rows"])
    assert rows["People"] == ["2", "2", "4"]
    assert rows["Age, years"][:2] == ["25.0 ± 7.1", "50 ± 14"]
    assert (
        rows["Medication: yes"][0] == "1 (50%)"
        and rows["Medication: not recorded"][1] == "2 (100%)"
    )


def test_predictions_twice_too_extreme_have_half_the_slope():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(size=4000)
    table = pd.DataFrame(
        {"label": rng.random(4000) < expit(log_odds), "probability": expit(2 * log_odds)}
    )
    table = table.astype({"label": int}).assign(model="m", weight=1.0, fold=np.arange(4000) % 5)
    slope, low, high = calibration_slopes(table)["m"]
    assert low < 0.5 < high and slope == pytest.approx(0.5, abs=0.05)


def test_a_users_citation_stays_text_in_bibtex():
    cite = References()
    assert [cite("Holm 1979"), cite("A & B} 2020, \\input{x} 5%"), cite("Holm 1979")] == [
        "[1]",
        "[2]",
        "[1]",
    ]
    assert "pages = {65--70}" in cite.as_bibtex()
    assert "note = {A \\& B 2020, inputx 5\\%}" in cite.as_bibtex()
