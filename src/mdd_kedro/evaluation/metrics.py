"""Eq. 28 to 32 and AUC, fold by fold."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mdd_kedro.arrays import Array

PAPER_METRICS = ["accuracy", "sensitivity", "specificity", "precision", "f1"]
METRICS = [*PAPER_METRICS, "auc"]
EXTRA_METRICS = ["balanced_accuracy", "brier"]
THRESHOLD = 0.5


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else np.nan


def placements(label: Array, score: Array) -> tuple[Array, Array]:
    """For each patient, the share of controls ranked below; for each control, of patients above."""
    rank, is_patient = rankdata(score), label == 1
    below = rank[is_patient] - rankdata(score[is_patient])
    above = is_patient.sum() - (rank[~is_patient] - rankdata(score[~is_patient]))
    return below / len(above), above / len(below)


def auc(label: Array, score: Array) -> float:
    return float(placements(label, score)[0].mean()) if 0 < label.sum() < len(label) else np.nan


def scores(label: Array, probability: Array) -> dict[str, float]:
    """A metric whose denominator is zero is NaN, and stays out of means."""
    tn, fp, fn, tp = np.bincount(2 * label + (probability > THRESHOLD), minlength=4).tolist()
    sensitivity, specificity = _ratio(tp, tp + fn), _ratio(tn, tn + fp)
    return {
        "accuracy": (tp + tn) / len(label),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": _ratio(tp, tp + fp),
        "f1": _ratio(2 * tp, 2 * tp + fp + fn),
        "auc": auc(label, probability),
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "brier": float(np.square(probability - label).mean()),
    }


def fold_metrics(predictions: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {"model": model, "fold": fold}
        | scores(part["label"].to_numpy(), part["probability"].to_numpy())
        for (model, fold), part in predictions.groupby(["model", "fold"], sort=False)
    ]
    return pd.DataFrame(rows)
