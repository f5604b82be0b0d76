"""The metrics of each task, fold by fold. Those of two classes are Eq. 28 to 32, and AUC."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import person_numbers, unit_numbers
from mdd_kedro.data.cohort.question import MULTICLASS, Question
from mdd_kedro.evaluation.estimates import (
    UNDEFINED,
    Estimate,
    concordance,
    correlation,
    explained_share,
    macro_average,
    pooled,
    proportion,
    weighted_mean,
)
from mdd_kedro.harmonize.covariate_model import further_columns
from mdd_kedro.validation.predictions import TRAINING_MEAN

_PHENOTYPES = ("age", "sex", "mean_fd", "episode", "medication", "person", "group")


def with_people(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    """Add each row's phenotypes, its ``unit``, and its ``weight`` among its person's scored scans.

    Several classes go by their numbers again, as they do among the subjects.
    """
    people = subjects.filter(["subject_id", *_PHENOTYPES, *further_columns(subjects)])
    people = people.assign(owner=person_numbers(subjects), unit=unit_numbers(subjects))
    table = predictions.merge(people, on="subject_id", validate="many_to_one")
    if (question := Question.of(subjects)).task == MULTICLASS:
        numbers = {name: number for number, name in enumerate(question.classes)}
        table = table.assign(
            label=table["label"].map(numbers), decision=table["decision"].map(numbers)
        )
    alike = [name for name in ("model", "repeat", "owner") if name in table]
    return table.assign(weight=1 / table.groupby(alike)["owner"].transform("size"))


def auc(label: Array, score: Array) -> float:
    return concordance(label, score, np.ones(len(label)), np.arange(len(label))).value


def _of_two_classes(table: pd.DataFrame) -> dict[str, Estimate]:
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
        "npv": correct_among(1 - decision),
        "f1": correct_among(label + decision),
        "auc": concordance(label, probability, weight, units),
        "balanced_accuracy": pooled([sensitivity, specificity]) if has_both else UNDEFINED,
        "brier": weighted_mean(np.square(probability - label), weight, units),
    }


def _of_several_classes(table: pd.DataFrame) -> dict[str, Estimate]:
    """Means over classes leave out one that is not among the rows."""
    question = Question.of(table)
    is_own = table["label"].to_numpy()[:, None] == np.arange(len(question.classes))
    is_right = (table["decision"] == table["label"]).to_numpy()
    probabilities = table[question.outputs].to_numpy()
    weight = table["weight"].to_numpy()
    units = table["unit"].to_numpy()
    recalls = [proportion(is_right, weight * own, units) for own in is_own.T]
    aucs = [
        concordance(*pair, weight, units) for pair in zip(is_own.T, probabilities.T, strict=True)
    ]
    chance = 1 / len(question.classes)
    balanced = pooled(recalls) if is_own.any(0).sum() > 1 else UNDEFINED
    return {
        "accuracy": replace(proportion(is_right, weight, units), chance=chance),
        "balanced_accuracy": replace(balanced, chance=chance),
        "auc": macro_average(aucs),
        "brier": weighted_mean(np.square(probabilities - is_own).sum(1) / 2, weight, units),
    }


def _of_score(table: pd.DataFrame) -> dict[str, Estimate]:
    label = table["label"].to_numpy(float)
    prediction = table["prediction"].to_numpy()
    baseline_errors = label - table[TRAINING_MEAN].to_numpy()
    weight = table["weight"].to_numpy()
    units = table["unit"].to_numpy()

    def mean_size(errors: Array) -> Estimate:
        mean = weighted_mean(np.abs(errors), weight, units)
        return replace(mean, limits=(0, np.inf), chance=np.nan)

    return {
        "r": correlation(prediction, label, weight, units),
        "r2": explained_share(label - prediction, baseline_errors, weight, units),
        "mae": mean_size(label - prediction),
        "baseline_mae": mean_size(baseline_errors),
    }


def estimate_metrics(table: pd.DataFrame) -> dict[str, Estimate]:
    """Every metric of one model's ``with_people`` rows. One that would divide by zero is undefined."""
    question = Question.of(table)
    if question.is_score:
        return _of_score(table)
    return _of_two_classes(table) if question.is_binary else _of_several_classes(table)


def scores(table: pd.DataFrame) -> dict[str, float]:
    return {name: estimate.value for name, estimate in estimate_metrics(table).items()}


def fold_metrics(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    folds = with_people(predictions, subjects).groupby(["model", "fold"], sort=False)
    return pd.DataFrame(
        [{"model": model, "fold": fold} | scores(part) for (model, fold), part in folds]
    )
