"""The rows of ``predictions.csv``."""

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.validation.ablation import variants
from mdd_kedro.validation.model import Model
from mdd_kedro.validation.splits import Split
from mdd_kedro.validation.targets import decide


def fold_predictions(
    subjects: pd.DataFrame, split: Split, model: Model, probability: Array
) -> pd.DataFrame:
    """The test subjects whom a model scored in one fold. The threshold comes from those it learned from."""
    test = subjects.iloc[split.test]
    known = split.among(model.serves(subjects)).known
    rows = test[["subject_id", "site"]].assign(
        fold=split.fold,
        model=model.name,
        label=test["label"],
        probability=probability,
        decision=decide(probability, float(subjects["label"].iloc[known].mean())),
        repeat=split.repeat,
    )
    return rows[~np.isnan(probability)]


def ablated_predictions(
    subjects: pd.DataFrame, split: Split, model: Model, probabilities: Array
) -> list[pd.DataFrame]:
    """As ``fold_predictions``, for the columns of ``Fold.ablate``, with each one's ``variant``."""
    return [
        fold_predictions(subjects, split, model, own).assign(variant=variant.name)
        for variant, own in zip(variants(model), probabilities.T, strict=True)
    ]


def first_repeat(predictions: pd.DataFrame) -> pd.DataFrame:
    """The rows that hold each subject once per model."""
    return predictions[predictions["repeat"] == 1].drop(columns="repeat").reset_index(drop=True)
