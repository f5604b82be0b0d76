"""The permutation test: which models get it, refitting them on shuffled labels, and its table."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.question import MULTICLASS, Question
from mdd_kedro.estimators.registry import among
from mdd_kedro.estimators.training.linear_scores import MAX_DUAL_SUBJECTS
from mdd_kedro.evaluation.inference import holm
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.evaluation.shuffles import shuffle_labels
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import predict_folds
from mdd_kedro.validation.model import Model
from mdd_kedro.validation.splits import Split, make_splits

_USUAL_COUNT = 999
QUICK = "same folds"
REFITTED = "split anew"


@dataclass(frozen=True)
class Permuted:
    """The models whose ridges get the quick test, and those that are refitted for each shuffle."""

    quick: list[Model]
    refitted: list[Model]
    count: int

    @classmethod
    def of(
        cls, models: list[Model], subjects: pd.DataFrame, splits: list[Split], params: Parameters
    ) -> "Permuted":
        asked = params.evaluation.permutations
        models = [model for model in models if model.stacks is None]
        if names := params.evaluation.permuted_models:
            models = among(models, names, "evaluation.permuted_models")
        if asked == 0:
            return cls([], [], 0)
        has_kernels = Question.of(subjects).task != MULTICLASS and all(
            len(split.known) <= MAX_DUAL_SUBJECTS for split in splits
        )
        quick = [model for model in models if model.has_ridges and has_kernels]
        others = [model for model in models if not (model.is_linear_baseline and model in quick)]
        return cls(quick, others if asked else [], asked or _USUAL_COUNT)


def shuffled_results(
    sample: Sample, models: list[Model], params: Parameters, permutation: int
) -> dict[str, float]:
    """Return each model's mean AUC, or r, over the folds of one permutation."""
    rng = np.random.default_rng([params.seed, 1 << 20, permutation])
    subjects = shuffle_labels(sample.subjects, rng, balance(sample.subjects).leaning)
    splits = make_splits(subjects, params.cv, params.seed)
    predictions = predict_folds(replace(sample, subjects=subjects), splits, models, params)
    means = fold_metrics(predictions, subjects).groupby("model")[yardstick(subjects).plain].mean()
    return {model.name: float(means.get(model.name, np.nan)) for model in models}


def p_value(observed: float, null: Array) -> float:
    """The observed labelling counts as a permutation, and an undefined result counts against it."""
    if np.isnan(observed):
        return np.nan
    return float((1 + (~(null < observed - 1e-12)).sum()) / (1 + len(null)))


def permutation_table(
    summary: pd.DataFrame,
    quick: dict[str, Array],
    shuffled: list[dict[str, float]],
    subjects: pd.DataFrame,
) -> pd.DataFrame | None:
    """From the ``mean_results`` of ridges, and the ``shuffled_results`` of refitted models."""
    metric = yardstick(subjects).plain
    observed = summary[summary["metric"] == metric].set_index("model")["mean"]
    refitted = pd.DataFrame(shuffled)
    tests = [
        (name, observed[name], refitted[name], REFITTED)
        for name in observed.index
        if name in refitted
    ]
    tests += [(name, own[0], pd.Series(own[1:]), QUICK) for name, own in quick.items()]
    if not tests:
        return None
    table = pd.DataFrame(
        {
            "model": name,
            metric: value,
            "data": summary["data"].iloc[0],
            "null_mean": null.mean(),
            "null_95": null.quantile(0.95),
            "p": p_value(value, null.to_numpy()),
            "permutations": len(null),
            "method": method,
        }
        for name, value, null, method in tests
    )
    table.insert(list(table).index("p") + 1, "p_holm", holm(table["p"]))
    return table
