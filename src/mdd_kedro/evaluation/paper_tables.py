"""The equivalents of the paper's Tables 4 to 7, and the paper's own figures."""

import pandas as pd

from mdd_kedro.evaluation.inference import plain_t_test
from mdd_kedro.evaluation.metrics import METRICS, PAPER_METRICS

PUBLISHED_ACCURACY = {
    "cross_attention": {
        "aal": (75.54, 0.31),
        "ho": (78.34, 0.28),
        "dose": (83.44, 0.58),
        "ck": (77.58, 0.79),
    },
    "concat": {
        "aal": (75.74, 0.19),
        "ho": (78.53, 0.29),
        "dose": (81.98, 0.58),
        "ck": (76.82, 1.07),
    },
    "structural": {
        "aal": (74.52, 0.90),
        "ho": (77.77, 0.66),
        "dose": (75.99, 1.18),
        "ck": (72.80, 1.28),
    },
    "functional": {
        "aal": (65.29, 2.32),
        "ho": (64.39, 1.08),
        "dose": (64.97, 2.85),
        "ck": (64.78, 2.13),
    },
}
"""Mean and SD in per cent, from the paper's Tables 4 and 6."""

_FUSIONS = ["concat", "cross_attention"]
_KEYS = ["model", "atlas", "data", "settings"]


def _means(metrics: pd.DataFrame) -> pd.DataFrame:
    folds = metrics.groupby(_KEYS, sort=False)[METRICS]
    table = pd.concat([folds.mean(), folds.std().add_suffix("_sd")], axis=1)
    return (
        (100 * table[[name + end for name in METRICS for end in ("", "_sd")]])
        .round(2)
        .reset_index()
    )


def _best_folds(metrics: pd.DataFrame) -> pd.DataFrame:
    best = metrics.loc[
        metrics.groupby(_KEYS, sort=False)["accuracy"].idxmax(), [*_KEYS, "fold", *METRICS]
    ]
    best[METRICS] = (100 * best[METRICS]).round(2)
    return best.assign(note="the best fold is chosen on test data and overstates performance")


def _against_single_modalities(metrics: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for single in ("structural", "functional"):
        for keys, part in metrics.groupby(_KEYS[1:], sort=False):
            fused, alone = (part[part["model"] == model] for model in ("cross_attention", single))
            if len(fused) and len(alone):
                p = [
                    plain_t_test(fused[name].to_numpy(), alone[name].to_numpy())
                    for name in PAPER_METRICS
                ]
                rows.append((f"cross_attention vs {single}", *keys, *p))
    return pd.DataFrame(rows, columns=["comparison", *_KEYS[1:], *PAPER_METRICS])


def paper_tables(metrics: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """``metrics`` has every atlas's folds, with the columns ``atlas``, ``data`` and ``settings``."""
    fusions = metrics[metrics["model"].isin(_FUSIONS)]
    return {
        "table4_fusion": _means(fusions),
        "table5_best_fold": _best_folds(fusions),
        "table6_all_models": _means(metrics),
        "table7_t_tests": _against_single_modalities(metrics),
    }
