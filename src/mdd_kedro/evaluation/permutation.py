"""The permutation test: shuffle labels among like people, then split and fit everything anew."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import members, person_numbers, unit_numbers
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.estimators.registry import among
from mdd_kedro.evaluation.inference import holm
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import predict_folds
from mdd_kedro.validation.links import fit_link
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
    subjects: pd.DataFrame, rng: np.random.Generator, leaning: Array | None = None
) -> pd.DataFrame:
    """Each site keeps its labels, and a person's scans all get the same one.

    Given each row's ``Balance.leaning``, the shuffled labels follow the covariates as the real ones
    do. That is the conditional permutation test of Berrett et al. (2020), with its sampler.
    """
    person = person_numbers(subjects)
    first = np.unique(person, return_index=True)[1]
    labels = subjects["label"].to_numpy()
    link = fit_link(Question.of(subjects), labels)
    label = labels[first]
    coded = link.code(label)
    lean = np.zeros_like(coded) if leaning is None else leaning[first]
    source = np.arange(len(first))  # whose label each person has
    sets = _exchangeable(subjects.iloc[first])
    for blocks in sets * _ROUNDS:
        order = rng.permutation(blocks)
        half = len(order) // 2
        a = order[:half]
        b = order[half : 2 * half]
        gain = ((coded[source[b]] - coded[source[a]]) * (lean[a] - lean[b])).sum((1, 2))
        swapped = rng.random(half) < expit(gain)
        source[a[swapped]], source[b[swapped]] = source[b[swapped]], source[a[swapped]]
    return subjects.assign(label=label[source[person]])


def permuted_models(models: list[Model], params: Parameters) -> list[Model]:
    """Those that ``evaluation.permuted_models`` names, or all that read one atlas at most."""
    possible = [model for model in models if model.stacks is None]
    names = params.evaluation.permuted_models
    return among(possible, names, "evaluation.permuted_models") if names else possible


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
    summary: pd.DataFrame, shuffled: list[dict[str, float]], subjects: pd.DataFrame
) -> pd.DataFrame:
    """Each permuted model's AUC, or r, against the ``shuffled_results``."""
    metric = yardstick(subjects).plain
    null = pd.DataFrame(shuffled)
    table = summary[(summary["metric"] == metric) & summary["model"].isin(null.columns)]
    table = table[["model", "mean", "data"]].rename(columns={"mean": metric})
    observed = dict(zip(table["model"], table[metric], strict=True))
    table["null_mean"] = table["model"].map(null.mean())
    table["null_95"] = table["model"].map(null.quantile(0.95))
    table["p"] = [p_value(own, null[str(model)].to_numpy()) for model, own in observed.items()]
    return table.assign(p_holm=holm(table["p"]), permutations=len(null))
