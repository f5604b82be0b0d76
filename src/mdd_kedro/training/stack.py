"""Weighs the ensemble's members by the scores that they gave to subjects held out from them."""

import numpy as np
from scipy.special import expit

from mdd_kedro.arrays import Array
from mdd_kedro.models.ridge import fit_calibration


def fit_stack(held_out: Array, labels: Array) -> Array:
    """Return a positive weight for each column of scores, and then the intercept.

    The lasso penalty is one standard error of a useless member's gradient, so a member must beat
    chance by that much to count. It also shrinks the useful ones, which calibrating the sum undoes.
    """
    weights = fit_calibration(held_out, labels, lasso=len(labels) ** 0.5 / 2)[:-1]
    slope, intercept = fit_calibration(held_out @ weights[:, None], labels)
    return np.append(slope * weights, intercept)


def stacked(scores: Array, stack: Array) -> Array:
    return np.asarray(expit(scores @ stack[:-1] + stack[-1]))


def across_atlases(held_out: list[Array], test_scores: list[Array], labels: Array) -> Array:
    """Stack the members of several atlases' ensembles; return the test probabilities."""
    return stacked(np.hstack(test_scores), fit_stack(np.hstack(held_out), labels))
