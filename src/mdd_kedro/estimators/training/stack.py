"""Weighs the ensemble's members by the scores that they gave to subjects held out from them."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit

from mdd_kedro.arrays import Array
from mdd_kedro.estimators.training.ridge import fit_calibration
from mdd_kedro.validation.targets import Targets

_MOST_FOR_EVERY_SET = 6  # modalities


def fit_stack(held_out: Array, targets: Targets) -> Array:
    """Return a positive weight for each column of scores, and then the intercept.

    Members are weighed under the targets' weights, so that none gains by following a covariate.
    The lasso penalty is one standard error of a useless member's gradient, so a member must beat
    chance by that much to count. It also shrinks the useful ones, which calibrating the sum undoes.
    """
    lasso = float(np.linalg.norm(targets.weights)) / 2
    weights = fit_calibration(held_out, targets.labels, lasso, targets.weights)[:-1]
    slope, intercept = fit_calibration(held_out @ weights[:, None], targets.labels)
    return np.append(slope * weights, intercept)


def stacked(scores: Array, stack: Array) -> Array:
    return np.asarray(expit(scores @ stack[:-1] + stack[-1]))


def midpoints(terms: Array, usable: Array, targets: Targets) -> Array:
    """For each column, the value midway between patients and controls, among its usable rows."""
    centres = np.zeros(terms.shape[1])
    for column, mask in enumerate(usable.T):
        rows = np.flatnonzero(mask)
        if targets.can_compare(rows):
            centres[column] = targets.shares(rows) @ terms[rows, column]
        elif len(rows):
            centres[column] = terms[rows, column].mean()
    return centres


def usable_terms(needs: Array, has: Array) -> Array:
    """``[people, terms]``, from what each term needs and what each person has."""
    return np.asarray(~(needs & ~has[:, None]).any(2))


def _patterns(modalities: int) -> Array:
    """The sets of modalities that get weights of their own, the smallest first and the whole last."""
    if modalities <= _MOST_FOR_EVERY_SET:
        sets = np.array(list(product((False, True), repeat=modalities))[1:])
    else:
        each = np.eye(modalities, dtype=bool)
        sets = np.vstack([each, ~each, np.ones((1, modalities), bool)])
    return sets[np.argsort(sets.sum(1), kind="stable")]


@dataclass(frozen=True)
class Stack:
    """Weighs the members for whichever modalities a person has.

    A member's score is a sum of terms, each of which needs certain modalities. Terms are centred
    between the diagnoses, one that is lacking counts as zero, and all sets of modalities share one
    intercept. So lacking a modality moves no one towards either diagnosis.
    """

    members: Array  # [terms]: the member that each belongs to
    needs: Array  # [terms, modalities]
    centres: Array  # [terms]
    patterns: Array  # [sets, modalities]
    weights: Array  # [sets, members + 1]: those of ``fit_stack``

    @classmethod
    def fit(
        cls, held_out: Array, members: Array, needs: Array, has: Array, targets: Targets
    ) -> "Stack":
        centres = midpoints(held_out, usable_terms(needs, has), targets)
        patterns = _patterns(has.shape[1])
        stack = cls(members, needs, centres, patterns, np.zeros((len(patterns), members.max() + 2)))
        for pattern, weights in zip(patterns, stack.weights, strict=True):
            rows = np.flatnonzero((has & pattern).any(1))
            own = np.unique(members[usable_terms(needs, pattern[None])[0]])
            if len(own):
                scores = stack.scores(held_out[rows], has[rows] & pattern)[:, own]
                weights[[*own, -1]] = fit_stack(scores, targets.select(rows))
        stack.weights[:, -1] = stack.weights[-1, -1]
        return stack

    def scores(self, terms: Array, has: Array) -> Array:
        """``[people, members]``."""
        centred = np.where(usable_terms(self.needs, has), terms - self.centres, 0)
        return np.asarray(centred @ (self.members[:, None] == np.arange(self.weights.shape[1] - 1)))

    def weights_for(self, has: Array) -> Array:
        """Each person's: those of the smallest set that holds all the person's modalities."""
        return np.asarray(self.weights[(~(has[:, None] & ~self.patterns).any(2)).argmax(1)])

    def predict(self, terms: Array, has: Array) -> Array:
        weights = self.weights_for(has)
        return np.asarray(
            expit((self.scores(terms, has) * weights[:, :-1]).sum(1) + weights[:, -1])
        )
