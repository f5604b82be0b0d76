"""Adjusted AUC, intervals and verdicts, on scores whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from benchmarks import designs, validity
from mdd_kedro.evaluation import inference
from mdd_kedro.evaluation.design import examine_design
from mdd_kedro.evaluation.verdicts import judge, verdict_table
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.testing.toy import toy_people
from tests.helpers import SMALL


def predictions_of(subjects, folds=3, **scores):
    rows = subjects[["subject_id", "site", "label"]].assign(
        fold=np.arange(len(subjects)) // 2 % folds, repeat=1
    )
    tables = [
        rows.assign(model=model, probability=expit(score), decision=score > 0)
        for model, score in scores.items()
    ]
    return pd.concat(tables)


def summary_of(subjects, score):
    scored = inference.score_models(predictions_of(subjects, m=score), subjects)
    return inference.summarise(scored)


def verdict_of(subjects, score):
    return verdict_table(summary_of(subjects, score), examine_design(subjects))["verdict"].item()


def confounded_cohort(n, rng):
    """Site, age, sex and motion each go with diagnosis, and ``bias`` is what they add to a score."""
    subjects = toy_people(n, rng)
    z = (subjects["age"] - 41) / 14
    causes = [
        subjects["site"] == "site0",
        z,
        z**2,
        subjects["sex"] == "male",
        15 * subjects["mean_fd"],
    ]
    bias = np.column_stack(causes).astype(float) @ [1, 1, -1, 1, 1] - 1.5
    return subjects.assign(label=(rng.random(n) < expit(bias)).astype(int)), bias


@pytest.mark.parametrize("effect", [0, 1])
def test_adjusted_auc_is_the_auc_at_equal_covariates(effect):
    rng = np.random.default_rng(0)
    subjects, bias = confounded_cohort(6000, rng)
    score = bias + effect * subjects["label"] + rng.normal(size=6000)
    means = summary_of(subjects, score / 3).set_index("metric")["mean"]
    assert means["adjusted_auc"] == pytest.approx(norm.cdf(effect / 2**0.5), abs=0.02)
    assert means["auc"] > means["adjusted_auc"] + 0.1


def test_a_score_that_is_only_covariates_is_hardly_ever_evidence():
    verdicts = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        subjects, bias = confounded_cohort(200, rng)
        verdicts.append(verdict_of(subjects, bias + 0.1 * rng.normal(size=200)))
    assert verdicts.count("evidence") <= 2


def test_overlap_weights_are_logistic_residuals_and_balance_the_covariates():
    subjects = designs.cohort("female patients", 0).subjects
    subjects["age"] = np.random.default_rng(0).normal(40, 6, 120) + 6 * subjects["label"]
    own = balance(subjects, ["age", "sex"])
    columns = np.column_stack([subjects["age"], subjects["sex"] == "male"])
    reference = LogisticRegression(C=1e6, tol=1e-8, max_iter=1000).fit(columns, subjects["label"])
    expected = np.abs(subjects["label"] - reference.predict_proba(columns)[:, 1])
    np.testing.assert_allclose(own.weights, expected, atol=0.02)
    sign = 2 * subjects["label"].to_numpy() - 1
    assert (
        np.abs((sign * own.weights) @ (columns - columns.mean(0)) / own.weights.sum()).max() < 0.1
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(site=t["label"].astype(str)),
        lambda t: t.assign(sex=np.where(t["label"], "female", "male")),
        lambda t: t.assign(age=20 + t["age"] / 4 + 30 * t["label"]),
        lambda t: t.assign(mean_fd=t["mean_fd"] + 0.3 * t["label"]),
    ],
)
def test_a_covariate_that_tells_the_diagnosis_makes_even_a_perfect_score_confounded(change):
    rng = np.random.default_rng(0)
    subjects = change(toy_people(120, rng, sites=1))
    assert verdict_of(subjects, 4 * subjects["label"] - 2 + rng.random(120)) == "confounded"


def test_what_cannot_be_computed_is_no_evidence():
    design = examine_design(toy_people(60, np.random.default_rng(0)))
    assert judge(design, (0.9, np.nan, np.nan), (0.9, 0.8, 1))[0] == "no evidence"


def test_folds_that_agree_by_luck_do_not_narrow_an_interval():
    subjects = toy_people(120, np.random.default_rng(0), sites=1)
    one_fold = np.random.default_rng(1).normal(size=(20, 1, 2)) + np.array([0, 0.3])
    summary = summary_of(subjects, np.tile(one_fold, (1, 3, 1)).ravel()).set_index("metric")
    assert summary["sd"]["auc"] < 1e-9
    width = (summary["ci_high"] - summary["ci_low"]).drop("brier")
    assert width.min() > 2 * 1.96 * np.sqrt(0.2 / 120)


def test_a_perfect_score_of_few_people_is_still_uncertain():
    subjects = toy_people(24, np.random.default_rng(0), sites=1)
    summary = summary_of(subjects, 2.0 * subjects["label"] - 1).set_index("metric").drop("brier")
    assert (summary["mean"] == 1).all() and (summary["ci_low"] < 0.85).all()


def test_second_scans_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    once = toy_people(60, rng, sites=1).assign(person=np.arange(60))
    predictions = predictions_of(once, m=once["label"] + rng.normal(size=60))

    def with_copies(table):
        copies = table[:20]
        return pd.concat([table, copies.assign(subject_id=copies["subject_id"] + "b")])

    expected, twice = (
        inference.summarise(inference.score_models(*tables))
        for tables in ((predictions, once), (with_copies(predictions), with_copies(once)))
    )
    pd.testing.assert_frame_equal(twice[:-1], expected[:-1])
    pd.testing.assert_frame_equal(twice, expected, atol=0.03)


def test_beating_a_model_that_is_under_chance_shows_nothing():
    rng = np.random.default_rng(0)
    subjects = toy_people(86, rng, sites=1)
    noise = rng.normal(size=(2, 86))
    scores = {"m": 0.2 * subjects["label"] + noise[0], "covariates": noise[1] - subjects["label"]}
    scored = inference.score_models(predictions_of(subjects, 10, **scores), subjects)
    row = inference.compare(scored, ["auc"]).iloc[0]
    assert scored["covariates"]["auc"].estimate.value < 0.35
    assert row["difference"] == pytest.approx(scored["m"]["auc"].estimate.value - 0.5)
    assert row["p_corrected"] > 0.05 and row["under_chance"] == "covariates"


@pytest.mark.parametrize("design", ["older patients", "uneven sites"])
def test_networks_and_the_stack_do_not_learn_a_confound(design):
    models = ["functional", "ensemble"]
    table = pd.concat(
        validity.judge_cohort(design, seed, models, params=SMALL) for seed in range(5)
    )
    assert table.groupby("model")["auc"].mean().max() < 0.63


@pytest.mark.parametrize("design", ["older patients", "uneven sites"])
def test_a_real_effect_is_found_beside_a_confound(design):
    table = validity.judge_cohort(design, 0, ["linear_structural", "ensemble"], 1.5, SMALL)
    assert set(table["verdict"]) == {"evidence"}
