import numpy as np
from sklearn.linear_model import LogisticRegression

from mdd_kedro.models.ridge import fit_calibration, fit_ridge


def test_weights_and_held_out_scores_equal_explicit_refits():
    rng = np.random.default_rng(0)
    labels, nuisance = rng.integers(2, size=40), np.eye(2)[np.arange(40) % 2]
    x = rng.normal(size=(40, 60)) + 0.3 * labels[:, None]
    fit, target, design = (
        fit_ridge(x @ x.T, labels, nuisance),
        2.0 * labels - 1,
        np.hstack([x, nuisance]),
    )

    def solve(rows):
        penalty = np.diag(np.r_[np.full(60, fit.penalty), 0, 0])
        return np.linalg.solve(
            design[rows].T @ design[rows] + penalty, design[rows].T @ target[rows]
        )

    np.testing.assert_allclose(x.T @ fit.dual, solve(np.arange(40))[:60], atol=1e-8)
    for i in range(40):
        rest = np.delete(np.arange(40), i)
        site_alone = target[rest][rest % 2 == i % 2].mean()
        np.testing.assert_allclose(fit.held_out[i], design[i] @ solve(rest) - site_alone, atol=1e-8)


def test_calibration_is_logistic_regression_that_never_reverses():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    scores = (labels + rng.normal(size=300))[:, None]
    scores /= scores.std()
    expected = LogisticRegression(tol=1e-8).fit(scores, labels)
    np.testing.assert_allclose(
        fit_calibration(scores, labels), [expected.coef_[0, 0], expected.intercept_[0]], atol=1e-3
    )
    assert fit_calibration(-scores, labels)[0] > 0
