import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Arrays
from mdd_kedro.data.atlases import catalogue
from mdd_kedro.data.atlases.atlas import Atlas, load_atlas
from mdd_kedro.data.atlases.files import locate
from mdd_kedro.data.cohort.availability import concerning
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.data.cohort.records import Cohort
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import Record, Task
from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.registry import among
from mdd_kedro.evaluation.verdicts import EVIDENCE
from mdd_kedro.explain import importance
from mdd_kedro.explain.networks import network_names, network_table
from mdd_kedro.explain.patterns import fold_patterns
from mdd_kedro.explain.regions import describe_regions, write_map
from mdd_kedro.pipelines.fitting import Fits, StoredFold
from mdd_kedro.pipelines.plan import Plan, Tables
from mdd_kedro.validation.model import Model
from mdd_kedro.validation.targets import Targets

log = logging.getLogger(__name__)


def _models(plan: Plan) -> list[Model]:
    possible = [model for model in plan.models if model.is_portable]
    if not possible:
        raise StudyError("There is nothing to explain. Add a model of one atlas's scans to models.")
    if plan.params.explain.models:
        return among(possible, plan.params.explain.models, "explain.models")
    return [model for model in possible if model is possible[0] or model.is_always_explained]


def _attribute(_: Path, stored: StoredFold, model: Model) -> Record:
    partition = stored.partition
    # These weights only average the results; nothing learns from them.
    targets = Targets.of(concerning(partition.data.subjects, model.reads), stored.params.covariates)
    targets = targets.select(partition.split.test)
    fold = stored.open()
    parts = importance.fold_importance(fold, model, targets)
    return Record(parts and parts | fold_patterns(fold, model))


def attribute_folds(plan: Plan, cache: Stage, fits: Fits) -> Entries:
    """Split each test subject's prediction among regions and connections."""
    tasks = {}
    for model in _models(plan):
        for partition in plan.partitions(model):
            stored = fits.fold(partition, [model], plan.params)
            tasks[partition.name(model.name)] = Task(
                stored.key, _attribute, (stored, model), with_torch=model.uses_torch
            )
    return cache.run(tasks)


def locate_regions(cohort: Cohort, atlases: Entries, folder: str | None) -> dict[str, Atlas]:
    """A study of time series needed no volume so far, but coordinates and maps do."""
    located = {name: Atlas.from_arrays(entry.arrays()) for name, entry in atlases.items()}
    for name, atlas in located.items():
        if (
            not atlas.has_geometry
            and name in catalogue.FILES
            and name not in cohort.foreign_atlases
        ):
            try:
                located[name] = load_atlas(
                    name, locate(name, folder), None, catalogue.N_REGIONS[name]
                )
            except StudyError as error:
                log.warning("Regions of %s get no coordinates or maps. %s", name, error)
    return located


def _over_folds(stored: list[Arrays]) -> Arrays:
    if not (stored := [arrays for arrays in stored if arrays]):
        raise StudyError(
            "No test fold holds comparable people of different labels, so there is nothing to contrast."
        )
    names = dict.fromkeys(name for arrays in stored for name in arrays)
    return {name: np.stack([own[name] for own in stored if name in own]) for name in names}


def tabulate_importance(
    plan: Plan, attributions: Entries, atlases: dict[str, Atlas], verdicts: Tables
) -> list[Tables]:
    """Return the tables of regions, of connections, of modalities, of networks and of attention."""
    parts: list[dict[str, list[pd.DataFrame]]] = [defaultdict(list) for _ in range(5)]
    question = Question.of(plan.subjects)
    ratio = 1 / (len(plan.splits) / plan.params.cv.repeats - 1)
    for atlas, data in plan.data.items():
        regions = {
            name: nodes.assign(
                network=network_names(atlas, nodes) if nodes["x"].notna().all() else None
            )
            for name, nodes in describe_regions(atlases[atlas], data.open().modalities).items()
        }
        for explained in _models(plan):
            model = explained.name
            partitions = plan.partitions_of(atlas, explained)
            folds = _over_folds([attributions[one.name(model)].arrays() for one in partitions])
            has_evidence = verdicts[atlas].set_index("model")["verdict"][model] == EVIDENCE
            modalities = importance.modality_table(folds, regions, ratio)
            by_region = importance.region_table(folds, regions, question)
            tables = [
                by_region,
                importance.connection_table(folds, regions, question),
                modalities.assign(stable=modalities["stable"] & has_evidence),
                network_table(by_region),
            ]
            if any(name.startswith("attention.") for name in folds):
                tables.append(importance.attention_table(folds, regions))
            for part, table in zip(parts, tables, strict=False):
                if len(table) or part is parts[1]:  # the table of connections is always written
                    part[atlas].append(table.assign(model=model, data=plan.origin))
    return [
        {atlas: pd.concat(tables, ignore_index=True) for atlas, tables in part.items()}
        for part in parts
    ]


def _paint(workspace: Path, table: pd.DataFrame, atlas: Atlas) -> Record:
    for (model, modality), part in table.groupby(["model", "modality"]):
        if part["x"].notna().any():
            title = f"{part['data'].iloc[0]} data: {modality} importance in {model}"
            write_map(
                atlas,
                dict(zip(part["node"] - 1, part["importance"], strict=True)),
                workspace / f"{model}_{modality}.nii.gz",
                title,
            )
    return Record()


def paint_maps(cache: Stage, tables: Tables, atlases: dict[str, Atlas]) -> Entries:
    """Write each model's importance of the regions as an image."""
    tasks = {
        name: Task(fingerprint(table), _paint, (table, atlases[name]), on_worker=False)
        for name, table in tables.items()
    }
    return cache.run(tasks)


def publish_maps(painted: Entries) -> dict[str, list[Path]]:
    """Copy the images to the results."""
    return {atlas: sorted(entry.path.glob("*.nii.gz")) for atlas, entry in painted.items()}
