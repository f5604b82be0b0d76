"""Weighs the ensemble's members by the scores that they gave to subjects held out from them."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.estimators.training.calibration import calibrated, fit_calibration
from mdd_kedro.validation.targets import Targets

_MOST_FOR_EVERY_SET = 6  # modalities


def fit_stack(held_out: Array, targets: Targets) -> Array:
    """Return a calibration of ``[people, members, outputs]`` scores: a positive weight for each member.

    Members are weighed by the targets' aims and weights, so that none gains by following a covariate.
    The lasso penalty is one standard error of a useless member's gradient, so a member must beat
    chance by that much to count. It also shrinks the useful ones, which calibrating the sum undoes.
    """
    rows = np.arange(len(held_out))
    lasso = 0.0
    if targets.can_compare(rows):
        deviations = targets.aims - targets.shares(rows) @ targets.aims
        variance = targets.shares(rows) @ np.square(deviations).sum(1)
        lasso = float(np.linalg.norm(targets.weights) * np.sqrt(variance))
    weights = fit_calibration(held_out, targets, lasso)[: held_out.shape[1]]
    slope, *intercepts = fit_calibration((weights @ held_out)[:, None], targets.unbalanced())
    return np.append(slope * weights, intercepts)


def midpoints(terms: Array, usable: Array, targets: Targets) -> Array:
    """For each term, the value midway between the classes, among its usable rows."""
    centres = np.zeros(terms.shape[1:])
    for column, mask in enumerate(usable.T):
        rows = np.flatnonzero(mask)
        if targets.can_compare(rows):
            centres[column] = targets.shares(rows) @ terms[rows, column]
        elif len(rows):
            centres[column] = terms[rows, column].mean(0)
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
    return np.asarray(sets[np.argsort(sets.sum(1), kind="stable")])


@dataclass(frozen=True)
class Stack:
    """Weighs the members for whichever modalities a person has.

    A member's score is a sum of terms, each of which needs certain modalities. Terms are centred
    between the classes, one that is lacking counts as zero, and all sets of modalities share one
    intercept. So lacking a modality moves no one towards any class.
    """

    members: Array  # [terms]: the member that each belongs to
    needs: Array  # [terms, modalities]
    centres: Array  # [terms, outputs]
    patterns: Array  # [sets, modalities]
    weights: Array  # [sets, members + outputs]: those of ``fit_stack``

    @classmethod
    def fit(
        cls, held_out: Array, members: Array, needs: Array, has: Array, targets: Targets
    ) -> "Stack":
        centres = midpoints(held_out, usable_terms(needs, has), targets)
        patterns = _patterns(has.shape[1])
        count = members.max() + 1
        intercepts = count + np.arange(held_out.shape[2])
        blank = np.zeros((len(patterns), count + len(intercepts)))
        stack = cls(members, needs, centres, patterns, blank)
        for pattern, weights in zip(patterns, stack.weights, strict=True):
            rows = np.flatnonzero((has & pattern).any(1))
            own = np.unique(members[usable_terms(needs, pattern[None])[0]])
            if len(own):
                scores = stack.scores(held_out[rows], has[rows] & pattern)[:, own]
                weights[np.r_[own, intercepts]] = fit_stack(scores, targets.select(rows))
        stack.weights[:, intercepts] = stack.weights[-1, intercepts]
        return stack

    def scores(self, terms: Array, has: Array) -> Array:
        """``[people, members, outputs]``."""
        centred = np.where(usable_terms(self.needs, has)[..., None], terms - self.centres, 0)
        return np.asarray((np.unique(self.members)[:, None] == self.members) @ centred)

    def weights_for(self, has: Array) -> Array:
        """Each person's: those of the smallest set that holds all the person's modalities."""
        return np.asarray(self.weights[(~(has[:, None] & ~self.patterns).any(2)).argmax(1)])

    def stacked(self, terms: Array, has: Array) -> Array:
        return calibrated(self.scores(terms, has), self.weights_for(has))
