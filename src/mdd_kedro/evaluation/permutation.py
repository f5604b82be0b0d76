"""The permutation test: shuffle diagnoses among like people, then split and fit everything anew."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import members, person_numbers, unit_numbers
from mdd_kedro.estimators.registry import among
from mdd_kedro.evaluation.inference import holm
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import predict_folds
from mdd_kedro.validation.model import Model
from mdd_kedro.validation.splits import make_splits

_ROUNDS = 50


def _exchangeable(people: pd.DataFrame) -> list[Array]:
    """Sets of blocks that may swap their labels, each as ``[blocks, rows of a block]``.

    Groups swap whole, with groups of the same size and sites. Within a group, such as a matched
    pair, the members at one site also swap with each other.
    """
    site = people["site"].to_numpy()
    alike: dict[tuple[object, ...], list[Array]] = defaultdict(list)
    for unit, rows in enumerate(members(unit_numbers(people))):
        alike[tuple(site[rows])].append(rows)
        for row in rows:
            alike[unit, site[row]].append(np.array([row]))
    return [np.array(blocks) for blocks in alike.values() if len(blocks) > 1]


def shuffle_labels(
    subjects: pd.DataFrame, rng: np.random.Generator, log_odds: Array | None = None
) -> pd.DataFrame:
    """Each site keeps its number of patients, and each person keeps one diagnosis.

    Given each row's ``log_odds`` of being a patient, the shuffled diagnoses follow them as the real
    ones do. That is the conditional permutation test of Berrett et al. (2020), with its sampler.
    """
    person = person_numbers(subjects)
    first = np.unique(person, return_index=True)[1]
    label = subjects["label"].to_numpy(int)[first]
    odds = np.zeros(len(first)) if log_odds is None else log_odds[first]
    sets = _exchangeable(subjects.iloc[first])
    for blocks in sets * _ROUNDS:
        order = rng.permutation(blocks)
        half = len(order) // 2
        a = order[:half]
        b = order[half : 2 * half]
        gain = ((label[b] - label[a]) * (odds[a] - odds[b])).sum(1)
        swapped = rng.random(half) < expit(gain)
        label[a[swapped]], label[b[swapped]] = label[b[swapped]], label[a[swapped]]
    return subjects.assign(label=label[person])


def permuted_models(models: list[Model], params: Parameters) -> list[Model]:
    """Those that ``evaluation.permuted_models`` names, or all that read one atlas at most."""
    possible = [model for model in models if model.stacks is None]
    names = params.evaluation.permuted_models
    return among(possible, names, "evaluation.permuted_models") if names else possible


def shuffled_aucs(
    sample: Sample, models: list[Model], params: Parameters, permutation: int
) -> dict[str, float]:
    """Return each model's mean AUC over the folds of one permutation."""
    rng = np.random.default_rng([params.seed, 1 << 20, permutation])
    subjects = shuffle_labels(sample.subjects, rng, balance(sample.subjects).log_odds)
    splits = make_splits(subjects, params.cv, params.seed)
    predictions = predict_folds(replace(sample, subjects=subjects), splits, models, params)
    means = fold_metrics(predictions, subjects).groupby("model")["auc"].mean()
    return {model.name: float(means.get(model.name, np.nan)) for model in models}


def p_value(observed: float, null: Array) -> float:
    """The observed labelling counts as a permutation, and an undefined AUC counts against it."""
    if np.isnan(observed):
        return np.nan
    return float((1 + (~(null < observed - 1e-12)).sum()) / (1 + len(null)))


def permutation_table(summary: pd.DataFrame, shuffled: list[dict[str, float]]) -> pd.DataFrame:
    """Each permuted model's AUC against those of ``shuffled_aucs``."""
    null = pd.DataFrame(shuffled)
    table = summary[(summary["metric"] == "auc") & summary["model"].isin(null.columns)]
    table = table[["model", "mean", "data"]].rename(columns={"mean": "auc"})
    observed = dict(zip(table["model"], table["auc"], strict=True))
    table["null_mean"] = table["model"].map(null.mean())
    table["null_95"] = table["model"].map(null.quantile(0.95))
    table["p"] = [p_value(auc, null[str(model)].to_numpy()) for model, auc in observed.items()]
    return table.assign(p_holm=holm(table["p"]), permutations=len(null))
