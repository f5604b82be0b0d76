import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from mdd_kedro.arrays import Rows
from mdd_kedro.harmonize.gaussian_process import GaussianProcess


def cohort(n=150, wiggle=12):
    rng = np.random.default_rng(0)
    covariates = np.column_stack([rng.uniform(18, 65, n), rng.integers(2, size=n)])
    age, sex = covariates.T[:, :, None]
    effect = np.sin(age / wiggle + rng.uniform(0, 6, 20)) + sex * rng.normal(0, 0.4, 20)
    return 3 + effect + rng.normal(0, 0.5, (n, 20)), covariates, effect


def reference(ours, values, covariates, **options):
    amplitude, age_scale, sex_scale, noise = ours.kernel
    kernel = ConstantKernel(amplitude) * RBF([age_scale, sex_scale]) + WhiteKernel(noise)
    return GaussianProcessRegressor(kernel, normalize_y=True, **options).fit(covariates, values)


@pytest.mark.parametrize("wiggle", [12, 2.5])
def test_matches_scikit_learn_for_the_same_kernel(wiggle):
    values, covariates, _ = cohort(wiggle=wiggle)
    ours = GaussianProcess.fit(Rows.of(values), covariates)
    new = np.array([[20.5, 0], [44, 1], [64, 0], [12, 1], [80, 0]])  # two beyond the training ages
    expected = reference(ours, values, covariates, optimizer=None).predict(new)
    np.testing.assert_allclose(values.mean(0) + ours.effect(new), expected, atol=5e-4)


def test_the_kernel_is_scikit_learns_optimum():
    values, covariates, _ = cohort()
    ours = GaussianProcess.fit(Rows.of(values), covariates)
    at_ours = reference(ours, values, covariates, optimizer=None).log_marginal_likelihood_value_
    assert reference(ours, values, covariates).log_marginal_likelihood_value_ - at_ours < 0.01


def test_recovers_a_curved_age_effect():
    values, covariates, effect = cohort(600)
    fitted = GaussianProcess.fit(Rows.of(values.astype(np.float32)), covariates).effect(covariates)
    assert np.sqrt(np.square(fitted - (effect - effect.mean(0))).mean()) < 0.08


@pytest.mark.parametrize("fixed", [[0], [1], [0, 1]])
def test_one_age_one_sex_and_constant_features(fixed):
    values, covariates, _ = cohort()
    covariates[:, fixed] = 1
    values[:, 0] = 7.1
    effect = GaussianProcess.fit(Rows.of(values), covariates).effect(covariates)
    assert np.isfinite(effect).all() and not effect[:, 0].any()


def test_rounding_does_not_move_the_fit_where_age_and_sex_explain_little():
    rng = np.random.default_rng(4)
    covariates = np.column_stack([rng.lognormal(2.8, 0.4, 600), rng.random(600) < 0.85])
    basis = np.column_stack([np.log(covariates[:, 0]), covariates[:, 1]])
    values = 0.2 * basis @ rng.normal(size=(2, 2000)) + rng.normal(size=(600, 2000))
    effects = [
        GaussianProcess.fit(Rows.of(jittered.astype(np.float32)), covariates).effect(covariates)
        for jittered in values + 1e-5 * rng.normal(size=(4, *values.shape))
    ]
    assert np.ptp(effects, axis=0).max() < 5e-5
