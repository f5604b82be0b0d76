"""Intervals and tests for cross-validated metrics.

Folds share training subjects, so their scores are not independent and a plain standard error is
too small. Nadeau and Bengio (2003) widen it by the ratio of test to training subjects. A few folds
can still agree by luck, so nothing is taken to be surer than the number of people allows.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from mdd_kedro.arrays import Array
from mdd_kedro.evaluation.adjusted import Adjustment, adjusted_metric
from mdd_kedro.evaluation.estimates import Z_95, Estimate, difference_error, pooled
from mdd_kedro.evaluation.metrics import estimate_metrics, with_people
from mdd_kedro.evaluation.yardstick import yardstick

REUSE = 2.0
"""Cross-validation doubles the variance: each of two people helps to score the other."""


@dataclass(frozen=True)
class CrossValidated:
    """One metric of one model."""

    estimate: Estimate
    folds: Array  # NaN where it is undefined, and throughout if it is pooled over folds
    ratio: float  # test subjects per training subject
    subjects: int = 0

    def interval(self) -> tuple[float, float]:
        low, high = self.estimate.interval()
        fold_low, fold_high = np.clip(
            corrected_interval(self.folds, self.ratio), *self.estimate.limits
        )
        return float(np.fmin(low, fold_low)), float(np.fmax(high, fold_high))

    @property
    def is_under_chance(self) -> bool:
        return self.estimate.value < self.estimate.chance

    def at_least_chance(self) -> "CrossValidated":
        """Scoring under chance is an accident of the split, so beating such a model shows nothing."""
        if not self.is_under_chance:
            return self
        chance = self.estimate.chance
        raised = self.folds + (chance - self.estimate.value)
        return replace(self, estimate=replace(self.estimate, value=chance), folds=raised)


Scored = dict[str, dict[str, CrossValidated]]
"""By model, or by whatever else is compared, and then by metric."""


def size_ratio(predictions: pd.DataFrame) -> float:
    """Test subjects per training subject, in a fold of average size."""
    return 1 / max(predictions["fold"].nunique() / predictions["repeat"].nunique() - 1, 1)


def corrected_error(values: Array, ratio: float) -> float:
    return (
        float(np.sqrt((1 / len(values) + ratio) * values.var(ddof=1)))
        if len(values) > 1
        else np.nan
    )


def corrected_interval(values: Array, ratio: float) -> tuple[float, float]:
    """The 95% interval of the mean."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return np.nan, np.nan
    margin = stats.t.ppf(0.975, len(values) - 1) * corrected_error(values, ratio)
    return float(values.mean() - margin), float(values.mean() + margin)


def corrected_t_test(differences: Array, ratio: float) -> tuple[float, float]:
    """Return t and the two-sided p for a mean difference of zero."""
    differences = differences[~np.isnan(differences)]
    error = corrected_error(differences, ratio)
    if not error > 0:  # without any spread there is nothing to judge a difference by
        return (0.0, 1.0) if error == 0 and not differences.any() else (np.nan, np.nan)
    t = float(differences.mean() / error)
    return t, float(2 * stats.t.sf(abs(t), len(differences) - 1))


def plain_t_test(a: Array, b: Array) -> float:
    """The paper's two-sample test (section 5.3), which takes folds to be independent."""
    a = a[~np.isnan(a)]
    b = b[~np.isnan(b)]
    if min(len(a), len(b)) < 2 or not a.var() + b.var() > 1e-20:
        return np.nan
    return float(
        stats.ttest_ind_from_stats(
            a.mean(), a.std(ddof=1), len(a), b.mean(), b.std(ddof=1), len(b)
        ).pvalue
    )


def holm(p: "pd.Series[float]") -> "pd.Series[float]":
    """statsmodels has this too, but collects the whole process's garbage in every call."""
    ordered = p.dropna().astype(float).sort_values(kind="stable")
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def _over_repeats(repeats: list[Estimate]) -> Estimate:
    """The mean value. A repeat brings no new people, so the uncertainty is that of the first."""
    return replace(repeats[0], value=pooled(repeats).value).inflated(REUSE)


def _cross_validated(table: pd.DataFrame, adjustment: Adjustment) -> dict[str, CrossValidated]:
    repeats = [repeat for _, repeat in table.groupby("repeat")]
    folds = [[estimate_metrics(part) for _, part in one.groupby("fold")] for one in repeats]
    ratio = size_ratio(table)
    subjects = table["subject_id"].nunique()
    metrics = {}
    for name in folds[0][0]:
        estimate = _over_repeats([pooled([fold[name] for fold in one]) for one in folds])
        values = np.array([fold[name].value for one in folds for fold in one])
        metrics[name] = CrossValidated(estimate, values, ratio, subjects)
    adjusted = [adjusted_metric(adjustment.apply(one)) for one in repeats]
    no_folds = np.full(table["fold"].nunique(), np.nan)
    metrics[yardstick(table).adjusted] = CrossValidated(
        _over_repeats(adjusted), no_folds, ratio, subjects
    )
    return metrics


def score_models(
    predictions: pd.DataFrame, subjects: pd.DataFrame, without_scans: Collection[str] = ()
) -> Scored:
    table = with_people(predictions, subjects)
    adjustment = Adjustment(table.drop_duplicates("subject_id"), without_scans)
    parts = table.groupby("model", sort=False)
    return {str(name): _cross_validated(part, adjustment) for name, part in parts}


def summarise(scored: Scored) -> pd.DataFrame:
    """Mean, SD over folds and 95% interval of each model's metrics."""
    rows = []
    for model, metrics in scored.items():
        for name, metric in metrics.items():
            folds = pd.Series(metric.folds)
            used = folds.count() or len(folds) * metric.estimate.is_defined
            rows.append((model, name, metric.estimate.value, folds.std(), *metric.interval(), used))
    return pd.DataFrame(
        rows, columns=["model", "metric", "mean", "sd", "ci_low", "ci_high", "n_folds"]
    )


def difference_test(a: CrossValidated, b: CrossValidated) -> dict[str, float]:
    """Judge the difference over folds and over people, and keep the more doubtful answer."""
    a = a.at_least_chance()
    b = b.at_least_chance()
    difference = a.estimate.value - b.estimate.value
    error = difference_error(a.estimate, b.estimate)
    z = difference / max(error, 1e-12) if error or not difference else np.nan
    t, p_folds = corrected_t_test(a.folds - b.folds, a.ratio)
    low, high = corrected_interval(a.folds - b.folds, a.ratio)
    p_people = float(2 * stats.norm.sf(abs(z)))
    widest = np.ptp(a.estimate.limits)
    return {
        "difference": difference,
        "ci_low": float(np.fmin(low, difference - Z_95 * error).clip(-widest)),
        "ci_high": float(np.fmax(high, difference + Z_95 * error).clip(max=widest)),
        "t": t if p_folds > p_people else z,
        "p_corrected": float(np.fmax(p_folds, p_people)),
        "p_plain": plain_t_test(a.folds, b.folds),
    }


def compare(
    scored: Scored, metrics: list[str], on_shared: Callable[[str, str], Scored] | None = None
) -> pd.DataFrame:
    """Test every pair on the same folds. Holm's correction runs over the pairs of each metric.

    ``on_shared`` scores two models on the people whom both have scored, and gives nothing if there are none.
    """
    pairs = {pair: on_shared(*pair) if on_shared else scored for pair in combinations(scored, 2)}
    rows = []
    for metric in metrics:
        for pair, own in ((pair, own) for pair, own in pairs.items() if own):
            first, second = (own[name][metric] for name in pair)
            under = [name for name in pair if own[name][metric].is_under_chance]
            row = {
                "metric": metric,
                "first": pair[0],
                "second": pair[1],
                "n_subjects": first.subjects,
            }
            rows.append(row | difference_test(first, second) | {"under_chance": " ".join(under)})
    tests = ["difference", "ci_low", "ci_high", "t", "p_corrected", "p_plain"]
    columns = ["metric", "first", "second", *tests, "under_chance", "n_subjects"]
    table = pd.DataFrame(rows, columns=columns)
    table.insert(9, "p_holm", table.groupby("metric")["p_corrected"].transform(holm))
    return table
