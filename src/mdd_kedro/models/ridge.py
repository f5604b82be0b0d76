"""Ridge regression on the label, tuned and calibrated by exact leave-one-out predictions."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from mdd_kedro.arrays import Array

_PENALTIES = np.logspace(-2, 2.5, 19)  # times the mean eigenvalue of the Gram matrix


@dataclass(frozen=True)
class DualRidge:
    """The solution in terms of subjects: weights = Xᵀ · ``dual``."""

    dual: Array
    penalty: float
    held_out: Array  # each subject's score from the fit without that subject
    error: float  # mean squared leave-one-out error


def fit_ridge(gram: Array, labels: Array, nuisance: Array) -> DualRidge:
    """Regress ±1 labels on the features behind ``gram`` and on unpenalised ``nuisance`` columns.

    Harmonised features are centred within site, so one subject's features follow from the others'.
    Plain leave-one-out would exploit that; with the sites among the nuisance columns it cannot.
    """
    basis, singular, _ = np.linalg.svd(nuisance, full_matrices=False)
    basis = basis[:, singular > 1e-8 * singular[0]]
    projected = gram - basis @ (basis.T @ gram)
    projected -= (projected @ basis) @ basis.T
    values, vectors = np.linalg.eigh(projected)
    values = values.clip(0)
    vectors -= basis @ (basis.T @ vectors)
    target = 2.0 * labels - 1
    target -= basis @ (basis.T @ target)

    penalties = _PENALTIES * max(values.mean(), 1e-12)
    inverse = 1 / (values[:, None] + penalties)
    duals = vectors @ (inverse * (vectors.T @ target)[:, None])
    free = 1 - np.square(basis).sum(1)
    informative = free > 1e-8  # a site's only subject says nothing
    errors = duals[informative] / (np.square(vectors) @ inverse)[informative]
    loss = np.square(errors).mean(0)
    best = int(loss.argmin())
    held_out = np.zeros(len(labels))
    held_out[informative] = target[informative] / free[informative] - errors[:, best]
    return DualRidge(duals[:, best], float(penalties[best]), held_out, float(loss[best]))


def fit_calibration(scores: Array, labels: Array, lasso: float = 0.0) -> Array:
    """Logistic regression on ``[subjects, k]`` held-out scores: k slopes, then the intercept.

    Slopes stay positive, so that chance in the held-out scores cannot reverse a ranking.
    """
    spread = scores.std(0).clip(1e-12)
    design = np.column_stack([scores / spread, np.ones(len(scores))])
    slopes = np.r_[np.ones(scores.shape[1]), 0]

    def cost(w: Array) -> tuple[float, Array]:
        logit = design @ w
        loss = np.logaddexp(0, logit).sum() - labels @ logit + slopes @ (w**2 / 2 + lasso * w)
        return loss, design.T @ (expit(logit) - labels) + slopes * (w + lasso)

    bounds = [(0.01, None)] * scores.shape[1] + [(None, None)]
    best = minimize(cost, np.full(design.shape[1], 0.1), jac=True, method="L-BFGS-B", bounds=bounds)
    return np.asarray(best.x / np.r_[spread, 1])
