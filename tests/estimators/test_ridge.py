import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from mdd_kedro.estimators.training.calibration import calibrated, fit_calibration
from mdd_kedro.estimators.training.ridge import fit_ridge
from mdd_kedro.validation.links import Identity, Softmax
from mdd_kedro.validation.targets import Targets


@pytest.mark.parametrize("units", [np.arange(40), np.arange(40) // 3])
@pytest.mark.parametrize("features", [60, 6])
def test_weights_and_held_out_scores_equal_explicit_refits(units, features):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=40)
    nuisance = np.eye(2)[np.arange(40) % 2]
    x = rng.normal(size=(40, features)) + 0.3 * labels[:, None]
    fit = fit_ridge(x @ x.T, labels[:, None], nuisance, units)
    target = (labels / labels.std())[:, None]
    design = np.hstack([x, nuisance])

    def solve(rows):
        penalty = np.diag(np.r_[np.full(features, fit.penalty), 0, 0])
        return np.linalg.solve(
            design[rows].T @ design[rows] + penalty, design[rows].T @ target[rows]
        )

    np.testing.assert_allclose(x.T @ fit.dual, solve(np.arange(40))[:features], atol=1e-8)
    for i in range(40):
        rest = np.flatnonzero(units != units[i])
        site_alone = target[rest][rest % 2 == i % 2].mean()
        np.testing.assert_allclose(fit.held_out[i], design[i] @ solve(rest) - site_alone, atol=1e-8)


@pytest.mark.parametrize("features", [30, 3])
def test_a_sites_only_subject_gets_no_score(features):
    x = np.random.default_rng(0).normal(size=(20, features))
    fit = fit_ridge(x @ x.T, np.arange(20)[:, None] % 2, np.eye(2)[[1] + [0] * 19], np.arange(20))
    assert fit.held_out[0, 0] == pytest.approx(0, abs=1e-6) and np.abs(fit.held_out[1:]).min() > 0


def test_features_that_are_all_zero_score_no_one():
    fit = fit_ridge(np.zeros((20, 20)), np.arange(20)[:, None] % 2, np.ones((20, 1)), np.arange(20))
    np.testing.assert_allclose(fit.held_out, 0, atol=1e-9)


def test_calibration_is_logistic_regression_that_never_reverses():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    scores = (labels + rng.normal(size=300))[:, None]
    scores /= scores.std()
    expected = LogisticRegression(tol=1e-8).fit(scores, labels)
    np.testing.assert_allclose(
        fit_calibration(scores[..., None], Targets.plain(labels)),
        [expected.coef_[0, 0], expected.intercept_[0]],
        atol=1e-3,
    )
    assert fit_calibration(-scores[..., None], Targets.plain(labels))[0] > 0


def test_the_calibration_of_a_score_is_a_ridge_regression():
    rng = np.random.default_rng(0)
    labels = rng.normal(size=300)
    scores = (labels + rng.normal(size=300))[:, None]
    scores /= scores.std()
    expected = Ridge(1).fit(scores, labels)
    found = fit_calibration(scores[..., None], Targets.plain(labels, Identity()))
    np.testing.assert_allclose(found, [expected.coef_[0], expected.intercept_], atol=1e-4)


def test_the_calibration_of_several_classes_recovers_their_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 1, 3))
    link = Softmax(3)
    truth = link.mean(1.5 * scores[:, 0] + [0, 1, -1])
    labels = rng.multinomial(1, truth).argmax(1)
    found = calibrated(scores, fit_calibration(scores, Targets.plain(labels, link)))
    assert np.abs(link.mean(found) - truth).mean() < 0.015
