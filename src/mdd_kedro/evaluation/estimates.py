"""Proportions, AUCs and correlations, each with the uncertainty that comes from its number of people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from mdd_kedro.arrays import Array

CHANCE = 0.5
Z_95 = float(ndtri(0.975))


def _squared_sums(values: Array, units: Array) -> float:
    """Rows of one unit are not independent, so they are added up before they are squared."""
    return float(np.square(np.bincount(units, values)).sum())


@dataclass(frozen=True)
class Estimate:
    """A value within its ``limits``. ``units`` numbers the independent people or families behind it."""

    value: float
    influence: Array  # how far each row moves the value
    units: Array
    per_trial: float = 0.0  # the two coefficients of ``expected_variance``
    per_person: float = 0.0
    limits: tuple[float, float] = (0.0, 1.0)
    chance: float = CHANCE  # NaN if no value stands for it

    @property
    def is_defined(self) -> bool:
        return not np.isnan(self.value)

    @property
    def observed_variance(self) -> float:
        """For an AUC, this is the variance of DeLong et al. (1988), clustered by unit."""
        return _squared_sums(self.influence, self.units)

    def expected_variance(self, truth: float) -> float:
        """The binomial variance, or for an AUC that of Hanley and McNeil as made even by Newcombe."""
        shared = ((1 - truth) / (2 - truth) + truth / (1 + truth)) / 2
        return truth * (1 - truth) * (self.per_trial + self.per_person * shared)

    def inflated(self, factor: float) -> "Estimate":
        """The same value with ``factor`` times the variance."""
        return replace(
            self,
            influence=self.influence * factor**0.5,
            per_trial=self.per_trial * factor,
            per_person=self.per_person * factor,
        )

    def interval(self) -> tuple[float, float]:
        """The 95% score interval: all truths that the value is not too far from.

        Unlike a standard error, it keeps its width when a few people are all scored correctly.
        """
        if not self.is_defined:
            return np.nan, np.nan
        observed = self.observed_variance

        def excess(truth: float) -> float:
            variance = max(self.expected_variance(truth), observed)
            return abs(truth - self.value) - Z_95 * float(np.sqrt(variance))

        def bound(end: float) -> float:
            start = self.value + 1e-9 * (end - self.value)
            if excess(start) >= 0:
                return self.value
            return float(brentq(excess, start, end)) if excess(end) > 0 else end

        low, high = self.limits
        reach = Z_95 * float(np.sqrt(observed))  # enough where there is no limit
        return (
            bound(low) if np.isfinite(low) else self.value - reach,
            bound(high) if np.isfinite(high) else self.value + reach,
        )


class Correlation(Estimate):
    def expected_variance(self, truth: float) -> float:
        return (1 - truth**2) ** 2 * self.per_trial


UNDEFINED = Estimate(np.nan, np.empty(0), np.empty(0, int))


def difference_error(first: Estimate, second: Estimate) -> float:
    """The standard error of the difference of two estimates on the same people."""
    influence = np.r_[first.influence, -second.influence]
    return float(np.sqrt(_squared_sums(influence, np.r_[first.units, second.units])))


def weighted_mean(values: Array, weight: Array, units: Array) -> Estimate:
    if not weight.sum() > 0:
        return UNDEFINED
    mean = float((weight * values).sum() / weight.sum())
    return Estimate(mean, weight / weight.sum() * (values - mean), units)


def proportion(hits: Array, weight: Array, units: Array) -> Estimate:
    mean = weighted_mean(hits, weight, units)
    if not mean.is_defined:
        return mean
    return replace(mean, per_trial=_squared_sums(weight / weight.sum(), units))


def correlation(a: Array, b: Array, weight: Array, units: Array) -> Estimate:
    """Pearson's r. Where ``a`` is the same for everyone, it is 0, as ties give an AUC of a half."""
    if len(np.unique(units)) < 3 or not (np.ptp(b) > 0 and np.isfinite(a).all()):
        return UNDEFINED
    share = weight / weight.sum()

    def standardised(values: Array) -> Array:
        centred = values - share @ values
        spread = np.sqrt(share @ centred**2)
        return np.asarray(centred / (spread if spread > 1e-12 * np.abs(values).max() else np.inf))

    x = standardised(a)
    y = standardised(b)
    r = float(np.clip(share @ (x * y), -1, 1))
    influence = share * (x * y - r * (x**2 + y**2) / 2)
    per_unit = _squared_sums(share, units)
    return Correlation(r, influence, units, per_unit / (1 - per_unit), limits=(-1, 1), chance=0)


def explained_share(errors: Array, baseline_errors: Array, weight: Array, units: Array) -> Estimate:
    """R²: the share of a baseline's squared error that is spared."""
    baseline = weight @ baseline_errors**2
    if len(np.unique(units)) < 3 or not baseline > 0:
        return UNDEFINED
    left = float(weight @ errors**2 / baseline)
    influence = weight * (left * baseline_errors**2 - errors**2) / baseline
    return Estimate(1 - left, influence, units, limits=(-np.inf, 1), chance=0)


def _share_below(scores: Array, others: Array, weight: Array) -> Array:
    """For each score, the weighted share of ``others`` that are lower. A tie counts half."""
    order = np.argsort(others)
    below = np.r_[0, np.cumsum(weight[order])]
    ends = [np.searchsorted(others[order], scores, side) for side in ("left", "right")]
    return np.asarray((below[ends[0]] + below[ends[1]]) / (2 * below[-1]))


def concordance(label: Array, score: Array, weight: Array, units: Array) -> Estimate:
    """AUC: the weighted share of patient-control pairs in which the patient scores higher."""
    patient = label == 1
    control = ~patient
    if not (weight[patient].sum() > 0 and weight[control].sum() > 0 and np.isfinite(score).all()):
        return UNDEFINED
    beaten = _share_below(score[patient], score[control], weight[control])
    beaten_by = _share_below(-score[control], -score[patient], weight[patient])
    patients = proportion(beaten, weight[patient], units[patient])
    controls = proportion(beaten_by, weight[control], units[control])
    per_pair = patients.per_trial * controls.per_trial
    return Estimate(
        patients.value,
        np.r_[patients.influence, controls.influence],
        np.r_[patients.units, controls.units],
        per_pair,
        patients.per_trial + controls.per_trial - 2 * per_pair,
    )


def pooled(parts: Sequence[Estimate], weights: Sequence[float] | None = None) -> Estimate:
    """The weighted mean of estimates on separate rows. Undefined ones are left out."""
    defined = np.array([part.is_defined for part in parts], bool)
    if not defined.any():
        return UNDEFINED
    used = np.array(weights or [1.0] * len(parts))[defined]
    parts = [part for part in parts if part.is_defined]
    scaled = [part.inflated(w**2) for part, w in zip(parts, used / used.sum(), strict=True)]
    return replace(
        parts[0],
        value=float(np.average([part.value for part in parts], weights=used)),
        influence=np.concatenate([part.influence for part in scaled]),
        units=np.concatenate([part.units for part in scaled]),
        per_trial=sum(part.per_trial for part in scaled),
        per_person=sum(part.per_person for part in scaled),
    )


def macro_average(aucs: Sequence[Estimate]) -> Estimate:
    """The mean AUC of K classes, each against the rest. They share their rows, and count as K - 1."""
    mean = pooled(aucs)
    count = sum(auc.is_defined for auc in aucs)
    overlap = count / max(count - 1, 1)
    return replace(mean, per_trial=overlap * mean.per_trial, per_person=overlap * mean.per_person)
