"""Intervals and tests for means over folds.

Folds share training subjects, so their scores are not independent and a plain standard error is
too small. Nadeau and Bengio (2003) widen it by the ratio of test to training subjects.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from mdd_kedro.arrays import Array
from mdd_kedro.evaluation.metrics import EXTRA_METRICS, METRICS


def size_ratio(predictions: pd.DataFrame) -> float:
    """Test subjects per training subject, in a fold of average size."""
    return 1 / (predictions["fold"].nunique() / predictions["repeat"].nunique() - 1)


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
    a, b = a[~np.isnan(a)], b[~np.isnan(b)]
    if min(len(a), len(b)) < 2 or not a.var() + b.var() > 1e-20:
        return np.nan
    return float(
        stats.ttest_ind_from_stats(
            a.mean(), a.std(ddof=1), len(a), b.mean(), b.std(ddof=1), len(b)
        ).pvalue
    )


def holm(p: "pd.Series[float]") -> "pd.Series[float]":
    from statsmodels.stats.multitest import multipletests

    tested = p.dropna()
    adjusted = multipletests(tested, method="holm")[1] if len(tested) else []
    return pd.Series(adjusted, tested.index, float).reindex(p.index)


def summarise(metrics: pd.DataFrame, ratio: float) -> pd.DataFrame:
    """Mean, SD and 95% interval of each model's metrics over its folds."""
    rows = []
    for model, folds in metrics.groupby("model", sort=False):
        for metric in (*METRICS, *EXTRA_METRICS):
            values = folds[metric]
            low, high = np.clip(corrected_interval(values.to_numpy(), ratio), 0, 1)
            rows.append((model, metric, values.mean(), values.std(), low, high, values.count()))
    return pd.DataFrame(
        rows, columns=["model", "metric", "mean", "sd", "ci_low", "ci_high", "n_folds"]
    )


def compare(metrics: pd.DataFrame, ratio: float, by: str = "model") -> pd.DataFrame:
    """Test every pair on the same folds. Holm's correction runs over the pairs of each metric."""
    rows = []
    for metric in ("auc", "accuracy"):
        wide = metrics.pivot(index="fold", columns=by, values=metric)
        for first, second in combinations(metrics[by].unique(), 2):
            a, b = wide[first].to_numpy(), wide[second].to_numpy()
            rows.append(
                (
                    metric,
                    first,
                    second,
                    pd.Series(a - b).mean(),
                    *np.clip(corrected_interval(a - b, ratio), -1, 1),
                    *corrected_t_test(a - b, ratio),
                    plain_t_test(a, b),
                )
            )
    columns = [
        "metric",
        "first",
        "second",
        "difference",
        "ci_low",
        "ci_high",
        "t",
        "p_corrected",
        "p_plain",
    ]
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(p_holm=table.groupby("metric")["p_corrected"].transform(holm))
