"""The nodes of the permutation test."""

import logging
from pathlib import Path

import pandas as pd

from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import Entry, Record, Task
from mdd_kedro.evaluation import permutation, ridge_permutation
from mdd_kedro.parameters import Parameters
from mdd_kedro.pipelines.fitting import Fits, stored_kernels
from mdd_kedro.pipelines.plan import AtlasData, Plan, Tables
from mdd_kedro.validation.model import Model, all_code, any_torch
from mdd_kedro.validation.splits import Split

log = logging.getLogger(__name__)


def _refit(
    _: Path, data: AtlasData, models: list[Model], params: Parameters, number: int
) -> Record:
    return Record(meta={"means": permutation.shuffled_results(data.open(), models, params, number)})


def _permute_ridges(
    _: Path, fits: list[Entry], subjects: pd.DataFrame, splits: list[Split], count: int, seed: int
) -> Record:
    labels = ridge_permutation.labellings(subjects, splits, count, seed)
    folds = [ridge_permutation.fold_results(stored_kernels(fit), subjects, labels) for fit in fits]
    means = ridge_permutation.mean_results(folds)
    return Record(meta={"ridges": {name: own.tolist() for name, own in means.items()}})


def permute_labels(plan: Plan, cache: Stage, fits: Fits) -> Entries:
    """Fit the ridges to shuffled labels and, if asked, repeat the other models' study with them."""
    permuted = permutation.Permuted.of(plan.models, plan.subjects, plan.splits, plan.params)
    if models := permuted.refitted:
        names = ", ".join(model.name for model in models)
        log.info(
            "Cost: the permutation test repeats the study of %s %d times.", names, permuted.count
        )
    tasks = {}
    for atlas, data in plan.data.items():
        for model in permuted.quick:
            own = [fits.entry(one, model) for one in plan.partitions_of(atlas, model)]
            design = (plan.subjects, plan.splits, permuted.count, plan.params.seed)
            key = fingerprint([entry.key for entry in own], data.key, design[1:])
            tasks[f"{atlas}/{model.name}/ridges"] = Task(key, _permute_ridges, (own, *design))
        key = plan.refit_key(atlas, models)
        for number in range(permuted.count if models else 0):
            tasks[f"{atlas}/{number}"] = Task(
                fingerprint(key, number),
                _refit,
                (data, models, plan.params, number),
                code=all_code(models),
                with_torch=any_torch(models),
            )
    return cache.run(tasks)


def test_permutations(plan: Plan, summaries: Tables, permutations: Entries) -> Tables:
    """Set each model's result against those with shuffled labels."""
    tables = {}
    for atlas, summary in summaries.items():
        own = [entry.meta for name, entry in permutations.items() if name.startswith(f"{atlas}/")]
        quick = {name: means for meta in own for name, means in meta.get("ridges", {}).items()}
        shuffled = [meta["means"] for meta in own if "means" in meta]
        if (
            table := permutation.permutation_table(summary, quick, shuffled, plan.subjects)
        ) is not None:
            tables[atlas] = table
    return tables
