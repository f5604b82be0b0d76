"""Targets other than the diagnosis."""

import re
import shlex
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from mdd_kedro import Bundle, StudyError, cross_validate
from mdd_kedro.testing.toy import toy_sample
from tests.helpers import ROOT, Study, as_arguments, with_measures, write_sample

LINEAR = ["linear_structural", "covariates"]
RECIPES = re.findall(r"^kedro run .*", (ROOT / "docs/questions.md").read_text(), re.MULTILINE)


def run(people, given, **settings):
    structure = {"structural": given["structural"]}
    return cross_validate(people, structure, LINEAR, cv={"folds": 3}, **settings)


def with_classes(one, other, n=72):
    """The effect is in ``outcome``, and there is no diagnosis."""
    people, given = as_arguments(toy_sample(n))
    is_one = people.pop("diagnosis") == "patient"
    return people.assign(outcome=np.where(is_one, one, other)), given


@pytest.mark.parametrize(
    ("one", "other", "positive"),
    [
        ("Yes", "no", None),
        ("TRUE", "FALSE", None),
        ("yes", "no", True),
        (1, 0, None),
        ("2,0", "1", 2),
        ("SSRI", "none", "ssri"),
        ("MDD+", "MDD-", "MDD+"),
    ],
)
def test_a_target_gives_the_predictions_of_a_diagnosis_with_its_labels(one, other, positive):
    usual = run(*as_arguments(toy_sample(72)))
    own = run(*with_classes(one, other), target="Outcome", positive=positive)
    pd.testing.assert_frame_equal(own.predictions, usual.predictions)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "outcome"}, "Say which counts as 1"),
        ({"target": "outcome", "positive": "great"}, "holds good, poor"),
        ({"target": "outcome", "select": {"outcome": "good"}}, "needs two classes"),
        ({"target": "age", "task": "binary"}, "For two classes, choose them"),
        ({"target": "response"}, "no such column"),
        ({"target": "Site"}, "site cannot be the target"),
        (
            {"target": "outcome", "positive": "good", "covariates": ["copy"]},
            "copy is the outcome under another name",
        ),
    ],
)
def test_a_mistake_is_named(settings, message):
    people, given = with_classes("good", "poor")
    with pytest.raises(StudyError, match=message):
        run(people.assign(copy=people["outcome"]), given, **settings)


def test_select_tells_classes_apart_by_their_signs():
    people, given = as_arguments(toy_sample(120))
    people["onset"] = np.repeat(["<30", ">30"], 60)
    result = run(people, given, select={"onset": "<30"})
    assert list(result.exclusions["subject_id"]) == list(people["subject_id"][60:])


def test_people_without_a_value_are_listed_however_many_they_are():
    people, given = with_classes("yes", "no", 150)
    people.loc[:89, "outcome"] = np.resize(["", "n/a", "-9999"], 90)
    result = run(people, given, target="outcome")
    assert list(result.exclusions["reason"]) == ["has no value for outcome"] * 90
    assert result.predictions["subject_id"].nunique() == 60


def test_a_target_that_is_a_covariate_is_neither_removed_nor_allowed_for():
    sample = toy_sample(90, structural=0)
    is_male = (sample.subjects["sex"] == "male").to_numpy()
    values = sample["structural"].values.read() + is_male[:, None]
    result = run(*as_arguments(with_measures(sample, values)), target="gender", positive="male")
    auc = result.summary.query("metric == 'auc'").set_index("model")["mean"]
    assert auc["linear_structural"] > 0.9 > 0.7 > auc["covariates"]
    assert result.verdicts["verdict"].item() == "evidence"
    assert "sex" not in set(result.confound_tests["confound"])


def test_finding_the_illness_does_not_pass_for_finding_the_target():
    people, given = as_arguments(toy_sample(200))
    chance = np.where(people["diagnosis"] == "patient", 0.8, 0.2)
    people["insomnia"] = np.random.default_rng(7).random(200) < chance
    result = run(people, given, target="insomnia")
    assert result.summary.query("metric == 'auc' and model != 'covariates'")["ci_low"].item() > 0.5
    assert result.verdicts["verdict"].item() == "no evidence"
    assert "may come from diagnosis" in result.verdicts["reason"].item()


def write(folder, n=90, seed=0):
    sample = toy_sample(n, seed)
    is_known = np.arange(n) >= 10
    return write_sample(
        folder,
        sample,
        diagnosis=np.where(is_known, "patient", "control"),
        response=np.where(is_known, np.where(sample.labels, "yes", "no"), ""),
        subtype=np.where(is_known, np.where(sample.labels, "bipolar", "unipolar"), "other"),
        HAMD=np.where(is_known, 12 + 10 * sample.labels + np.arange(n) % 7, np.nan),
        medication=np.resize(["yes", "yes", "no"], n),
        eTIV=np.random.default_rng(seed).normal(1.5e6, 1e5, n).round(),
    )


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_recipes(recipe, tmp_path):
    given = re.findall(r"([\w.]+)=(\[.*?\]|[^,]+)", shlex.split(recipe)[-1])
    params = dict(given) | write(tmp_path / "cohort") | {"study": "s"}
    study = Study(tmp_path / "data", **params, models="linear_structural")
    study.run(None)
    (verdict,) = study.table("verdicts").itertuples()
    if "target" in params:
        has_all_classes = params["target"] == "subtype" and "positive" not in params
        assert verdict.verdict == "evidence"
        assert len(study.table("exclusions")) == (0 if has_all_classes else 10)
    else:
        assert "motion and eTIV" in verdict.reason


def words_of_diagnosis(text):
    """Outside the tags, the command that repeats the study, and the titles of cited papers."""
    text = text.partition('<h2 id="references">')[0]
    text = re.sub(r"<(style|pre|code).*?</\1>|<[^>]*>", "", text, flags=re.DOTALL)
    return re.findall(r".{0,30}(?:patient|control|diagnose).{0,30}", text, re.IGNORECASE)


def test_the_classes_keep_their_names_from_the_study_to_new_people(tmp_path):
    params = write(tmp_path / "old") | {"target": "subtype", "positive": "bipolar"}
    study = Study(tmp_path / "data", **params, select__diagnosis="patient")
    output = study.run("explain", evaluation__permutations=2, evaluation__permuted_models=LINEAR[0])
    page = study.page()
    assert "people with subtype \u201cbipolar\u201d from people with subtype \u201cunipolar" in page
    assert not words_of_diagnosis(output.replace("not selected", ""))
    assert all("select" in words for words in words_of_diagnosis(page))
    counts = study.table("subgroups").query("model == 'ensemble' and factor == 'medication'")
    assert (counts["patients"] + counts["controls"]).sum() == 80

    study.run("final_model")
    folder = study.data_dir / "06_models/s/custom/bundle"
    assert not words_of_diagnosis((folder / "model_card.md").read_text())
    new = write(tmp_path / "new", 60, seed=1)
    scoring = Study(tmp_path / "scores", **new, bundle=folder)
    scoring.run("predict")
    page = scoring.page("new_validation.html")
    assert "On 50 new people" in page and not words_of_diagnosis(page)

    unlabelled = pd.read_csv(new["cohort"], dtype=str).drop(columns=["subtype", "diagnosis"])
    with chdir(tmp_path / "new"):
        scored = Bundle.load(folder).predict(unlabelled, new["structural_tables"])
    expected = scoring.table("new_predictions")["probability"]
    np.testing.assert_allclose(scored.predictions["probability"], expected, atol=1e-6)
