"""Eq. 28 to 32 and AUC, fold by fold."""

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import person_numbers, unit_numbers
from mdd_kedro.evaluation.estimates import (
    UNDEFINED,
    Estimate,
    concordance,
    pooled,
    proportion,
    weighted_mean,
)
from mdd_kedro.harmonize.covariate_model import further_columns

PAPER_METRICS = ["accuracy", "sensitivity", "specificity", "precision", "f1"]
METRICS = [*PAPER_METRICS, "auc"]
EXTRA_METRICS = ["balanced_accuracy", "brier"]

_PHENOTYPES = ("age", "sex", "mean_fd", "episode", "medication", "person", "group")


def with_people(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    """Add each row's phenotypes, its ``unit``, and its ``weight`` among its person's scored scans."""
    people = subjects.filter(["subject_id", *_PHENOTYPES, *further_columns(subjects)])
    people = people.assign(owner=person_numbers(subjects), unit=unit_numbers(subjects))
    table = predictions.merge(people, on="subject_id", validate="many_to_one")
    alike = [name for name in ("model", "repeat", "owner") if name in table]
    return table.assign(weight=1 / table.groupby(alike)["owner"].transform("size"))


def auc(label: Array, score: Array) -> float:
    return concordance(label, score, np.ones(len(label)), np.arange(len(label))).value


def estimate_metrics(table: pd.DataFrame) -> dict[str, Estimate]:
    """Every metric of one model's ``with_people`` rows. One that would divide by zero is undefined."""
    label = table["label"].to_numpy(int)
    probability = table["probability"].to_numpy()
    decision = table["decision"].to_numpy(int)
    weight = table["weight"].to_numpy()
    units = table["unit"].to_numpy()

    def correct_among(relevance: Array) -> Estimate:
        return proportion(decision == label, weight * relevance, units)

    sensitivity = correct_among(label)
    specificity = correct_among(1 - label)
    has_both = sensitivity.is_defined and specificity.is_defined
    return {
        "accuracy": correct_among(np.ones(len(label))),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": correct_among(decision),
        "f1": correct_among(label + decision),
        "auc": concordance(label, probability, weight, units),
        "balanced_accuracy": pooled([sensitivity, specificity]) if has_both else UNDEFINED,
        "brier": weighted_mean(np.square(probability - label), weight, units),
    }


def scores(table: pd.DataFrame) -> dict[str, float]:
    return {name: estimate.value for name, estimate in estimate_metrics(table).items()}


def fold_metrics(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    folds = with_people(predictions, subjects).groupby(["model", "fold"], sort=False)
    return pd.DataFrame(
        [{"model": model, "fold": fold} | scores(part) for (model, fold), part in folds]
    )
