"""The permutation test: shuffle diagnoses within site, then split and fit everything anew."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.evaluation.metrics import auc
from mdd_kedro.parameters import Parameters
from mdd_kedro.training.sample import Sample
from mdd_kedro.training.splits import make_splits, unit_members


def shuffle_labels(subjects: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Each site keeps its number of patients. Groups swap labels whole, with groups of their size."""
    site, label = subjects["site"].to_numpy(), subjects["label"].to_numpy()
    alike, shuffled = defaultdict(list), label.copy()
    for rows in unit_members(subjects):
        alike[tuple(site[rows])].append(rows)
    for units in map(np.array, alike.values()):
        shuffled[units] = label[rng.permutation(units)]
    return subjects.assign(label=shuffled)


def shuffled_aucs(
    sample: Sample, models: list[str], params: Parameters, permutation: int
) -> dict[str, float]:
    """Return each model's mean AUC over the folds of one permutation."""
    from mdd_kedro.training.protocol import run_fold

    rng = np.random.default_rng([params.seed, 1 << 20, permutation])
    sample, aucs = replace(sample, subjects=shuffle_labels(sample.subjects, rng)), defaultdict(list)
    for split in make_splits(sample.subjects, params.cv, params.seed):
        for model, probability in run_fold(sample, split, models, params).items():
            aucs[model].append(auc(sample.labels[split.test], probability))
    return {model: float(pd.Series(values).mean()) for model, values in aucs.items()}


def p_value(observed: float, null: Array) -> float:
    """The observed labelling counts as one of the permutations, so p is never zero."""
    return float((1 + (null >= observed - 1e-12).sum()) / (1 + len(null)))
