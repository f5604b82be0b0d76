from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from benchmarks import designs
from mdd_kedro.evaluation import inference
from mdd_kedro.evaluation.confounds import confound_tests
from mdd_kedro.evaluation.estimates import concordance, proportion
from mdd_kedro.evaluation.metrics import scores
from mdd_kedro.evaluation.permutation import p_value
from mdd_kedro.evaluation.shuffles import shuffle_labels
from mdd_kedro.evaluation.subgroups import calibration, subgroup_results
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.testing.toy import toy_people


def rows(label, probability, weight=1.0):
    table = pd.DataFrame({"label": label, "probability": probability, "weight": weight})
    return table.assign(decision=probability > 0.5, unit=table.index)


@given(st.integers(0, 1000))
def test_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    label = rng.permutation(40) % 2
    probability = rng.random(40).round(1)
    guess = probability > 0.5
    weight = rng.choice([1, 1 / 2, 1 / 3], 40)
    weighted = {"sample_weight": weight}
    assert scores(rows(label, probability, weight)) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(label, guess, **weighted),
            "sensitivity": sk.recall_score(label, guess, **weighted),
            "specificity": sk.recall_score(label, guess, pos_label=0, **weighted),
            "precision": sk.precision_score(label, guess, **weighted),
            "npv": sk.precision_score(label, guess, pos_label=0, **weighted),
            "f1": sk.f1_score(label, guess, **weighted),
            "auc": sk.roc_auc_score(label, probability, **weighted),
            "balanced_accuracy": sk.balanced_accuracy_score(label, guess, **weighted),
            "brier": sk.brier_score_loss(label, probability, **weighted),
        }
    )


def test_undefined_metrics_are_nan():
    result = scores(rows(np.array([0, 0]), np.array([0.1, 0.2])))
    assert [name for name, value in result.items() if not np.isnan(value)] == [
        "accuracy",
        "specificity",
        "npv",
        "brier",
    ]


def test_corrected_t_test_worked_by_hand():
    """Mean 0.03, variance 0.00025, 5 folds: SE = √(0.00025 · (1/5 + 1/4)) = 0.0106066, t = √8.

    With 4 degrees of freedom, p = 1 - t (t² + 6) / (t² + 4)^1.5 = 0.047421, and t₀.₉₇₅ = 2.776445.
    """
    differences = np.array([0.01, 0.02, 0.03, 0.04, 0.05])
    assert inference.corrected_t_test(differences, 1 / 4) == pytest.approx(
        (2.828427, 0.047421), abs=1e-6
    )
    assert inference.corrected_interval(differences, 1 / 4) == pytest.approx(
        (0.000551, 0.059449), abs=1e-6
    )


def test_without_the_correction_the_tests_are_scipys():
    a, b = np.random.default_rng(0).random((2, 10))
    assert inference.corrected_t_test(a - b, 0) == pytest.approx(tuple(stats.ttest_rel(a, b)))
    assert inference.plain_t_test(a, b) == pytest.approx(stats.ttest_ind(a, b).pvalue)


def test_holm_worked_by_hand():
    adjusted = inference.holm(pd.Series([0.01, 0.04, np.nan, 0.03, 0.005]))
    np.testing.assert_allclose(adjusted, [0.03, 0.06, np.nan, 0.06, 0.02])


def test_delong_worked_by_hand():
    """Patients beat 1/2, 1 and 1 of the controls (variance 1/18); controls lose to 1 and 2/3 (1/36)."""
    label = np.array([1, 1, 1, 0, 0])
    area = concordance(label, np.array([0.4, 0.8, 0.9, 0.1, 0.5]), np.ones(5), np.arange(5))
    assert area.observed_variance == pytest.approx(1 / 18 / 3 + 1 / 36 / 2)
    assert area.expected_variance(0.5) == pytest.approx((3 + 2 + 1) / (12 * 3 * 2))  # Mann-Whitney


@pytest.mark.parametrize("right", [0, 7, 19, 20])
def test_the_interval_of_a_proportion_holds_wilsons(right):
    low, high = proportion(np.arange(20) < right, np.ones(20), np.arange(20)).interval()
    wilson = proportion_confint(right, 20, method="wilson")
    assert low <= wilson[0] + 1e-9 and high >= wilson[1] - 1e-9
    assert (low, high) == pytest.approx(wilson, abs=0.045)


@pytest.fixture
def predicted():
    rng = np.random.default_rng(0)
    subjects = toy_people(300, rng)
    subjects["episode"] = pd.Series(rng.choice(["first", "recurrent"], 300)).where(
        subjects["label"] == 1
    )
    score = subjects["label"] + 10 * subjects["mean_fd"] + rng.normal(size=300) - 1.6
    return subjects[["subject_id", "site", "label"]].assign(
        model="m", probability=stats.norm.cdf(score), decision=score > 0
    ), subjects


def test_only_the_planted_confound_is_found_and_the_test_is_an_anova(predicted):
    tests = confound_tests(*predicted).set_index("confound")
    assert list(tests.index[tests["p_holm"] < 0.05]) == ["motion"]
    table = predicted[0].assign(r=predicted[0]["probability"].rank())
    assert tests["p"]["site"] == pytest.approx(
        anova_lm(ols("r ~ label + site", table).fit(), typ=2)["PR(>F)"]["site"]
    )


def test_subgroups_and_bins_cover_everyone(predicted):
    table = subgroup_results(*predicted)
    assert (table.groupby("factor")["patients"].sum() == 150).all()
    assert list(table["controls"][table["factor"] == "episode"]) == [150, 150]
    assert ((table["auc_low"] < table["auc"]) & (table["auc"] < table["auc_high"])).all()
    bins = calibration(*predicted)
    assert (
        bins["n"] @ bins["observed"] == pytest.approx(150)
        and bins["predicted"].is_monotonic_increasing
    )


def test_shuffling_keeps_sites_shares_and_groups_together():
    subjects = toy_people(120, np.random.default_rng(0)).assign(
        group=lambda t: t["site"] + (t.index % 60).astype(str)
    )
    shuffled = shuffle_labels(subjects, np.random.default_rng(0))
    assert 0.3 < (shuffled["label"] != subjects["label"]).mean() < 0.7
    pd.testing.assert_series_equal(
        *(t.groupby("site")["label"].sum() for t in (shuffled, subjects))
    )
    assert shuffled.groupby("group")["label"].nunique().max() == 1


def test_the_permutation_p_counts_the_observed_labelling():
    assert p_value(0.7, np.array([0.5, 0.7, 0.4, 0.6])) == 2 / 5


def test_an_undefined_auc_never_makes_a_permutation_test_pass():
    assert np.isnan(p_value(np.nan, np.full(199, 0.5)))
    assert p_value(0.9, np.full(199, np.nan)) == 1


def test_matched_pairs_are_shuffled_within_the_pair():
    subjects = toy_people(120, np.random.default_rng(0), sites=1).assign(group=np.arange(120) // 2)
    shuffled = shuffle_labels(subjects, np.random.default_rng(0))
    assert 0.3 < (shuffled["label"] != subjects["label"]).mean() < 0.7
    assert (shuffled.groupby("group")["label"].sum() == 1).all()


def test_the_permutation_tests_diagnoses_follow_age_as_the_real_ones_do():
    subjects = designs.cohort("older patients", 0).subjects
    leaning = balance(subjects).leaning
    shuffles = [shuffle_labels(subjects, np.random.default_rng(i), leaning) for i in range(20)]
    gaps = [table.groupby("label")["age"].mean().diff()[1] for table in (subjects, *shuffles)]
    assert np.mean(gaps[1:]) == pytest.approx(gaps[0], abs=1)
    assert all((table["label"] != subjects["label"]).any() for table in shuffles)


@given(st.lists(st.one_of(st.floats(0, 1), st.just(np.nan), st.just(0.02)), max_size=8))
def test_holms_adjustment_is_statsmodels(values):
    p = pd.Series(values, index=range(len(values), 0, -1), dtype=float)
    expected = p.copy()
    if len(tested := p.dropna()):
        with mock.patch("gc.collect"):  # which statsmodels calls each time
            expected[tested.index] = multipletests(tested, method="holm")[1]
    pd.testing.assert_series_equal(inference.holm(p), expected)
