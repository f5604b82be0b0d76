"""The rows of ``predictions.csv``."""

import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.validation.ablation import variants
from mdd_kedro.validation.links import decide, link_for
from mdd_kedro.validation.model import Model
from mdd_kedro.validation.splits import Split

TRAINING_MEAN = "training_mean"
"""The column that a score's R² is measured against."""


def prediction_columns(question: Question, predicted: Array, usual: Array) -> dict[str, Array]:
    """``usual`` is ``Link.usual`` of those whom the model learned from."""
    outputs = dict(
        zip(question.outputs, predicted.reshape(len(predicted), len(usual)).T, strict=True)
    )
    if question.is_score:
        return outputs
    decision = {"decision": question.named(decide(predicted, usual))}
    return outputs | decision if question.is_binary else decision | outputs


def fold_predictions(
    subjects: pd.DataFrame, split: Split, model: Model, predicted: Array
) -> pd.DataFrame:
    """The test subjects whom a model scored in one fold."""
    question = Question.of(subjects)
    labels = subjects["label"].to_numpy()
    known = split.among(model.serves(subjects)).known
    usual = link_for(question).usual(labels[known if len(known) else split.known])
    rows = subjects.iloc[split.test][["subject_id", "site"]].assign(
        fold=split.fold,
        model=model.name,
        label=question.named(labels[split.test]),
        **prediction_columns(question, predicted, usual),
        repeat=split.repeat,
    )
    if question.is_score:
        rows[TRAINING_MEAN] = usual[0]
    return rows.dropna(subset=question.outputs)


def ablated_predictions(
    subjects: pd.DataFrame, split: Split, model: Model, predicted: Array
) -> list[pd.DataFrame]:
    """As ``fold_predictions``, for what ``Fold.ablate`` gives, with each one's ``variant``."""
    return [
        fold_predictions(subjects, split, model, own).assign(variant=variant.name)
        for variant, own in zip(variants(model), predicted, strict=True)
    ]


def first_repeat(predictions: pd.DataFrame) -> pd.DataFrame:
    """The rows that hold each subject once per model."""
    return predictions[predictions["repeat"] == 1].drop(columns="repeat").reset_index(drop=True)


def published(predictions: pd.DataFrame) -> pd.DataFrame:
    """``predictions.csv``, from all repeats."""
    return first_repeat(predictions).drop(columns=TRAINING_MEAN, errors="ignore")
