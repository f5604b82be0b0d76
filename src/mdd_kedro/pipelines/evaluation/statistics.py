"""Nodes that turn predictions into tables."""

from pathlib import Path
from typing import Any

import pandas as pd

from mdd_kedro.datasets.results import Earlier
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import Record, Task
from mdd_kedro.estimators.shared_steps import Harmonization
from mdd_kedro.evaluation import inference, site_recognition
from mdd_kedro.evaluation.paper_tables import paper_tables
from mdd_kedro.evaluation.tables import TABLES, Evaluation, origin
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.pipelines.fitting import ABLATED, Fits, StoredFold
from mdd_kedro.pipelines.plan import Partition, Plan, Tables
from mdd_kedro.validation.predictions import ablated_predictions


def _evaluations(plan: Plan, predictions: Tables, ablated: Tables) -> dict[str, Evaluation]:
    return {
        atlas: Evaluation(
            table, plan.subjects, plan.models, plan.simulated, _ablated=ablated.get(atlas)
        )
        for atlas, table in predictions.items()
    }


def _ablated(plan: Plan, fits: Fits) -> Tables:
    tables = {}
    for atlas in plan.data:
        parts = [
            part
            for model in plan.models
            for one in plan.partitions_of(atlas, model)
            for part in ablated_predictions(
                plan.subjects, one.split, model, fits.entry(one, model)[ABLATED]
            )
        ]
        if parts:
            tables[atlas] = pd.concat(parts, ignore_index=True)
    return tables


def _of_atlas(atlas: str, entries: Entries, name: str) -> list[Any]:
    return [entry.meta[name] for key, entry in entries.items() if key.startswith(f"{atlas}/")]


def evaluate_models(plan: Plan, predictions: Tables, fits: Fits) -> list[Tables]:
    """Score, compare and judge the models."""
    evaluations = _evaluations(plan, predictions, _ablated(plan, fits))
    tables = ({atlas: getattr(own, name) for atlas, own in evaluations.items()} for name in TABLES)
    return [{atlas: one for atlas, one in own.items() if one is not None} for own in tables]


def _recognise(_: Path, stored: StoredFold, modality: str) -> Record:
    return Record(meta={"counts": site_recognition.recognised(stored.open(), modality)})


def recognise_sites(plan: Plan, cache: Stage, fits: Fits) -> Entries:
    """Try to name each validation subject's site, before and after harmonisation."""
    tasks = {}
    for modality in plan.modalities:
        splits = site_recognition.splits_to_examine(plan.splits, plan.subjects, modality)
        for partition in (
            Partition(data, split) for data in plan.data.values() for split in splits
        ):
            stored = fits.fold(partition, [Harmonization(modality)], plan.params)
            tasks[partition.name(modality)] = Task(stored.key, _recognise, (stored, modality))
    return cache.run(tasks)


def tabulate_sites(plan: Plan, classifiers: Entries) -> Tables:
    """The share of sites that were named. A cohort of one site has no such table."""
    return {
        atlas: site_recognition.tabulate(counts).assign(data=plan.origin)
        for atlas in plan.data
        if (counts := _of_atlas(atlas, classifiers, "counts"))
    }


def compare_atlases(plan: Plan, predictions: Tables) -> list[Tables]:
    """Atlases of one run share subjects and folds, so they can be tested against each other."""
    if len(predictions) < 2:
        return [{}, {}]
    evaluations = _evaluations(plan, predictions, {})
    means = [
        inference.summarise(own.scored).assign(atlas=atlas) for atlas, own in evaluations.items()
    ]
    by_atlas = [model for model in plan.models if model.reads and not model.stacks]
    tests = []
    for model in by_atlas or plan.models:  # the others are the same under every atlas
        scored = {atlas: own.scored[model.name] for atlas, own in evaluations.items()}
        tests.append(
            inference.compare(scored, yardstick(plan.subjects).compared).assign(model=model.name)
        )
    return [
        dict.fromkeys(predictions, pd.concat(parts).assign(data=plan.origin))
        for parts in (means, tests)
    ]


def tabulate_study(own: Tables, earlier: Earlier) -> Tables:
    """Tables 4 to 7, for this run's atlases and any other that the study has results for."""
    parts = []
    for atlas, metrics in (earlier["metrics"] | own).items():
        record = earlier["run"].get(atlas, {})
        data = origin(bool(record.get("simulated")))
        label = atlas if record.get("uses_atlas", True) else "none"
        parts.append(
            metrics.assign(atlas=label, data=data, settings=record.get("settings", "unknown"))
        )
    return paper_tables(pd.concat(parts, ignore_index=True))
