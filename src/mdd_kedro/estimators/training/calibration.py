"""From scores of people whom a model had not seen to predictions that can be taken at face value."""

import numpy as np
from scipy.optimize import minimize

from mdd_kedro.arrays import Array
from mdd_kedro.validation.targets import Targets


def fit_calibration(scores: Array, targets: Targets, lasso: float = 0.0) -> Array:
    """Regress the aims on ``[subjects, k, outputs]`` scores: k slopes, then each output's intercept.

    Slopes stay positive, so that chance in the scores cannot reverse a ranking.
    """
    _, k, outputs = scores.shape
    spread = np.sqrt(scores.var(0).mean(1))
    spread[spread < 1e-9] = np.inf  # a constant score gets no slope
    design = scores / spread[:, None]
    link = targets.link

    def cost(w: Array) -> tuple[float, Array]:
        slopes = w[:k]
        fitted = calibrated(design, w)
        loss = (
            targets.weights @ link.loss(fitted, targets.aims)
            + (slopes**2 / 2 + lasso * slopes).sum()
        )
        errors = targets.weights[:, None] * (link.mean(fitted) - targets.aims)
        return loss, np.r_[np.einsum("nko,no->k", design, errors) + slopes + lasso, errors.sum(0)]

    bounds = [(0.01, None)] * k + [(None, None)] * outputs
    best = minimize(cost, np.full(k + outputs, 0.1), jac=True, method="L-BFGS-B", bounds=bounds)
    return np.asarray(best.x / np.r_[spread, np.ones(outputs)])


def calibrated(scores: Array, calibration: Array) -> Array:
    """``[subjects, outputs]``, under one calibration or under one for each subject."""
    k = scores.shape[1]
    return np.asarray((scores * calibration[..., :k, None]).sum(1) + calibration[..., k:])
