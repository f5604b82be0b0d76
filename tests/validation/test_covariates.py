"""The study's own covariates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from benchmarks import designs
from benchmarks.validity import judge_cohort
from mdd_kedro import Bundle, StudyError, cross_validate
from mdd_kedro.harmonize.harmonizer import Covariates, Harmonizer
from mdd_kedro.testing.toy import toy_people, toy_sample
from tests.helpers import (
    Study,
    as_arguments,
    changed,
    first_fold,
    model_named,
    with_measures,
    write_sample,
)

LINEAR = ["linear_structural", "linear_functional"]


def fitted(values, people, covariates, **settings):
    params = changed(covariates=covariates, **settings).harmonization
    return Harmonizer.fit(values, Covariates.of(people), params)


def test_the_effect_is_that_of_least_squares_beside_the_sites():
    rng = np.random.default_rng(0)
    people = toy_people(70, rng)
    sites = pd.get_dummies(people["site"]).to_numpy(float)
    people["covariate_icv"] = 1.5e6 + 1e5 * (rng.normal(size=70) + sites[:, 0])
    people["covariate_coil"] = rng.choice(["is a", "is b", "is c"], 70)
    own = np.column_stack(
        [people["covariate_icv"] / 1e5, pd.get_dummies(people["covariate_coil"], drop_first=True)]
    )
    values = np.hstack([own, sites]) @ rng.normal(size=(6, 5)) + rng.normal(size=(70, 5))
    slopes = LinearRegression().fit(np.hstack([own, sites]), values).coef_[:, :3]
    effect = fitted(values, people, ["icv", "coil"]).effect(Covariates.of(people))
    np.testing.assert_allclose(effect, (own - own.mean(0)) @ slopes.T, atol=1e-6)


@pytest.mark.parametrize(("named", "other"), [("age", "sex"), ("sex", "age")])
def test_age_or_sex_stays_in_unless_it_is_named(named, other):
    rng = np.random.default_rng(0)
    people = toy_people(400, rng)
    causes = pd.DataFrame({"age": people["age"] / 14, "sex": 2.0 * (people["sex"] == "male")})
    values = causes.sum(axis=1).to_numpy()[:, None] + rng.normal(size=(400, 20))
    left = fitted(values, people, [named]).transform(values, Covariates.of(people)).mean(1)
    correlations = causes.corrwith(pd.Series(left)).abs()
    assert correlations[named] < 0.1 and correlations[other] > 0.9


def test_scans_that_reflect_only_motion_fall_to_chance_once_it_is_a_covariate():
    def mean_aucs(**settings):
        tables = (
            judge_cohort("restless patients", seed, LINEAR, params=changed(**settings))
            for seed in range(8)
        )
        return pd.concat(tables).groupby("model")["auc"].mean()

    assert mean_aucs().min() > 0.75
    assert (mean_aucs(covariates=["age", "sex", "mean_fd"]) - 0.5).abs().max() < 0.1


@pytest.mark.parametrize("name", ["ensemble", "cross_attention", "covariates", "linear_svm"])
def test_a_test_subjects_covariate_changes_no_one_elses_prediction(name):
    sample = designs.cohort("even", 0, effect=0.5)
    sample = replace(
        sample, subjects=sample.subjects.assign(covariate_iq=np.linspace(70, 130, 120))
    )
    params = changed(covariates=["age", "iq", "mean_fd"])
    model = model_named(name, sample, params)
    fold = first_fold(sample, params)
    subjects = sample.subjects.copy()
    subjects.loc[fold.split.test[:10], ["covariate_iq", "mean_fd"]] *= 3
    before = fold.predict(model)
    after = first_fold(replace(sample, subjects=subjects), params).predict(model)
    np.testing.assert_allclose(after[10:], before[10:], atol=1e-5)
    assert np.abs(after - before)[:10].max() > 1e-4


def confounded(n=150, seed=0):
    """Patients have smaller heads and more often the new coil, and the measures show only that."""
    rng = np.random.default_rng(seed)
    sample = toy_sample(n, seed, structural=0)
    size = rng.normal(size=n) - 1.2 * sample.labels
    is_new = rng.random(n) < np.where(sample.labels, 0.7, 0.3)
    causes = np.column_stack([size, is_new]) @ np.random.default_rng(0).normal(size=(2, 36))
    columns = {"eTIV": (1.5e6 + 1e5 * size).round(), "coil": np.where(is_new, "TRUE", "false")}
    return with_measures(sample, sample["structural"].values.read() + causes), columns


def test_a_finding_that_is_head_size_and_coil_goes_once_they_are_named(tmp_path):
    sample, columns = confounded()
    people, given = as_arguments(sample)
    people = people.assign(**columns)
    people.loc[5, "eTIV"] = np.nan

    def run(**settings):
        models = ["linear_structural", "covariates"]
        return cross_validate(
            people, {"structural": given["structural"]}, models, cv={"folds": 5}, **settings
        )

    assert run().verdicts["verdict"].item() == "evidence"
    result = run(covariates=["Age", "gender", "etiv", "coil", "site"])
    auc = result.summary.query("metric == 'auc'").set_index("model")["mean"]
    assert (
        result.verdicts["verdict"].item() == "no evidence"
        and auc["covariates"] > 0.75 > 0.62 > auc["linear_structural"]
    )
    assert result.exclusions.to_numpy().tolist() == [["0005", "no usable etiv"]]
    assert {"etiv", "coil"} < set(result.confound_tests["confound"])
    page = " ".join(result.report(tmp_path / "report.html").read_text().split())
    assert (
        "We regressed out etiv and coil" in page
        and "alike in site, age, sex, motion, etiv and coil" in page
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("arm", "diagnosis under another name"),
        ("iq", "has no column iq"),
        ("hamd", "but patients"),
        ("mean_fd", "has none"),
    ],
)
def test_a_mistake_is_named(name, message):
    people, given = as_arguments(toy_sample())
    people["arm"] = people["diagnosis"]
    people["hamd"] = np.where(people["diagnosis"] == "patient", people["age"], np.nan)
    with pytest.raises(StudyError, match=message):
        cross_validate(people.drop(columns="mean_fd"), given, covariates=["age", name])


def test_a_bundle_requires_and_removes_them(tmp_path):
    sample, columns = confounded(90)
    settings = {"models": "[linear_structural,ensemble]", "covariates": "[age,sex,eTIV,coil]"}
    study = Study(
        tmp_path / "data", **write_sample(tmp_path / "old", sample, **columns), **settings
    )
    study.run("final_model")
    folder = study.data_dir / "06_models/s/custom/bundle"
    assert "Age, sex, eTIV, coil and site" in (folder / "model_card.md").read_text()
    sample, columns = confounded(30, seed=1)
    new = write_sample(tmp_path / "new", sample, **columns)
    table = pd.read_csv(new["cohort"], dtype=str)

    def scored(table):
        return Bundle.load(folder).predict(table, new["structural_tables"], "linear_structural")

    usual = scored(table).probabilities["probability"]
    assert scored(table[:1]).probabilities["probability"].item() == pytest.approx(
        usual[0], abs=1e-6
    )
    assert (scored(table.assign(eTIV="9e6")).probabilities["probability"] != usual).all()
    assert scored(table.assign(coil="a third")).probabilities["probability"].notna().all()
    assert list(
        scored(table.assign(eTIV=["big", *table["eTIV"][1:]])).exclusions["subject_id"]
    ) == ["0000"]
    with pytest.raises(StudyError, match="has no column eTIV"):
        scored(table.drop(columns="eTIV"))
