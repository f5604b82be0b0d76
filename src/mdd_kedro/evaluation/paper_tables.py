"""The equivalents of the paper's Tables 4 to 7."""

import pandas as pd

from mdd_kedro.data.cohort.question import Question
from mdd_kedro.estimators.graph_networks import CONCAT, CROSS_ATTENTION, FUNCTIONAL, STRUCTURAL
from mdd_kedro.evaluation.inference import plain_t_test
from mdd_kedro.evaluation.yardstick import PAPER_METRICS, yardstick

_METRICS = yardstick(Question()).by_fold
_FUSIONS = [CONCAT.name, CROSS_ATTENTION.name]
_KEYS = ["model", "atlas", "data", "settings"]


def _means(metrics: pd.DataFrame) -> pd.DataFrame:
    folds = metrics.groupby(_KEYS, sort=False)[_METRICS]
    table = pd.concat([folds.mean(), folds.std().add_suffix("_sd")], axis=1)
    return (
        (100 * table[[name + end for name in _METRICS for end in ("", "_sd")]])
        .round(2)
        .reset_index()
    )


def _best_folds(metrics: pd.DataFrame) -> pd.DataFrame:
    best = metrics.loc[
        metrics.groupby(_KEYS, sort=False)["accuracy"].idxmax(), [*_KEYS, "fold", *_METRICS]
    ]
    best[_METRICS] = (100 * best[_METRICS]).round(2)
    return best.assign(note="the best fold is chosen on test data and overstates performance")


def _against_single_modalities(metrics: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for single in (STRUCTURAL.name, FUNCTIONAL.name):
        for keys, part in metrics.groupby(_KEYS[1:], sort=False):
            fused, alone = (
                part[part["model"] == model] for model in (CROSS_ATTENTION.name, single)
            )
            if len(fused) and len(alone):
                p = [
                    plain_t_test(fused[name].to_numpy(), alone[name].to_numpy())
                    for name in PAPER_METRICS
                ]
                rows.append((f"{CROSS_ATTENTION.name} vs {single}", *keys, *p))
    return pd.DataFrame(rows, columns=["comparison", *_KEYS[1:], *PAPER_METRICS])


def paper_tables(metrics: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """``metrics`` has every atlas's folds, with the columns ``atlas``, ``data`` and ``settings``.

    The tables are of two classes, so the folds of another task are left out.
    """
    if not set(_METRICS) <= set(metrics.columns):
        return {}
    metrics = metrics[metrics.groupby("atlas")["f1"].transform("count") > 0]
    fusions = metrics[metrics["model"].isin(_FUSIONS)]
    return {
        "table4_fusion": _means(fusions),
        "table5_best_fold": _best_folds(fusions),
        "table6_all_models": _means(metrics),
        "table7_t_tests": _against_single_modalities(metrics),
    }
