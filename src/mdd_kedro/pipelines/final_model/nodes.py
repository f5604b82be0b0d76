"""Nodes that fit the models on everyone, and put them into a bundle."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Arrays, prefixed
from mdd_kedro.bundle import Bundle, storage
from mdd_kedro.bundle.flags import describe_training
from mdd_kedro.bundle.intake import describe_sources
from mdd_kedro.bundle.new_sites import separation
from mdd_kedro.bundle.reading import describe_reading
from mdd_kedro.bundle.register import Register
from mdd_kedro.data.cohort.question import count_classes
from mdd_kedro.data.cohort.records import Cohort
from mdd_kedro.datasets.tracking import Run, Runs
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.shared_steps import Harmonization
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.modalities.kinds import PAPERS
from mdd_kedro.parameters.dotted import nest
from mdd_kedro.pipelines.fitting import Fits
from mdd_kedro.pipelines.plan import AtlasData, Partition, Plan, Tables
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.splits import hold_out

log = logging.getLogger(__name__)


def plan_final_fit(plan: Plan) -> Plan:
    """One fold in which no one is tested. The networks still need validation subjects to stop on."""
    if not (models := [model for model in plan.models if model.is_portable]):
        raise StudyError(
            "A bundle needs a model of one atlas's scans that can be stored. Add one to models."
        )
    for model in plan.models:
        if model.reads and not (model.is_portable or model.stacks):
            log.warning("%s has no method load, so it is left out of the bundle.", model.name)
    params = plan.params
    split = hold_out(
        plan.subjects, "final", 0, params.seed, np.empty(0, int), params.cv.validation_share
    )
    return replace(plan, splits=[split], models=models)


def _fitted_arrays(fold: Fold) -> Arrays:
    """Every step's arrays, without the IDs of those whom it was fitted on."""
    return {
        f"{key}.{name}": np.empty(0, str) if name.endswith("trained_on") else array
        for key, arrays in fold.steps.stored.items()
        for name, array in arrays.items()
    }


def _settings(plan: Plan) -> dict[str, Any]:
    settings = nest(plan.params.where(lambda use: use.bundle))
    bundled = {model.name for model in plan.models}
    declared = {name: own for name, own in settings["estimators"].items() if name in bundled}
    return settings | {"estimators": declared}


def _card(
    plan: Plan, data: AtlasData, summary: pd.DataFrame, verdicts: pd.DataFrame
) -> dict[str, Any]:
    names = [model.name for model in plan.models]
    metrics = [*yardstick(plan.subjects).main, "mae"]
    shown = summary[summary["model"].isin(names) & summary["metric"].isin(metrics)]
    return {
        "study": plan.params.study,
        "uses_atlas": data.uses_atlas,
        "simulated": plan.simulated,
        "counts": count_classes(plan.subjects),
        "scheme": plan.params.cv.scheme,
        "folds": int(summary["n_folds"].max()),
        "results": shown[["model", "metric", "mean", "ci_low", "ci_high"]].to_dict("records"),
        "verdicts": verdicts[verdicts["model"].isin(names)].to_dict("records"),
        "inputs": [
            own.kind.title + ("" if name in PAPERS else f" ({name})")
            for name, own in data.stored.items()
        ],
        "calibrated_sites": [],
    }


def assemble_bundles(
    plan: Plan,
    fits: Fits,
    cohort: Cohort,
    predictions: Tables,
    summaries: Tables,
    verdicts: Tables,
) -> dict[str, Bundle]:
    """Put each atlas's fitted models together with what it takes to read new scans."""
    steps = [*map(Harmonization, plan.modalities), *plan.models]
    here = plan.params.model_copy(update={"device": "auto"})  # a login node may have no GPU
    bundles = {}
    for data in plan.data.values():
        fold = fits.fold(Partition(data, plan.splits[0]), steps, here).open()
        sample = data.open()
        tested = predictions[data.atlas].groupby("model")
        separations = {
            model.name: separation(tested.get_group(model.name), plan.subjects)
            for model in plan.models
        }
        sources, arrays = describe_sources(sample, plan.params.modalities)
        description = {
            "atlas": data.atlas,
            "models": [model.name for model in plan.models],
            "reads": {model.name: list(model.reads) for model in plan.models},
            "take_gaps": [model.name for model in plan.models if model.takes_gaps],
            "private_models": [model.name for model in plan.models if not model.is_shareable],
            "modalities": plan.modalities,
            "sources": sources,
            "parameters": _settings(plan),
            "training": describe_training(fold.training, plan.subjects, plan.models)
            | {"separation": separations},
            "reading": describe_reading(cohort, data.atlas, plan.params.inputs),
            "site_offsets": {},
            "card": _card(plan, data, summaries[data.atlas], verdicts[data.atlas]),
        }
        arrays |= _fitted_arrays(fold) | prefixed("atlas.", plan.atlases[data.atlas].arrays())
        stored = storage.Stored(description, arrays, Register.of(sample).arrays)
        bundles[data.atlas] = Bundle(stored, trust=[own["kind"] for own in sources.values()])
    return bundles


def _run_of(plan: Plan, atlas: str, folder: Path) -> Run:
    return Run(
        name=f"{'SIMULATED ' * plan.simulated}{plan.label(atlas)} final model",
        params={"atlas": atlas, "n_train": len(plan.subjects)},
        tags={
            "atlas": atlas,
            "data_fingerprint": plan.data[atlas].key,
            "simulated": str(plan.simulated).lower(),
        },
        metrics={},
        bundle=folder,
    )


def describe_models(plan: Plan, bundles: dict[str, Path]) -> Runs:
    """Log each bundle to MLflow, as a model in a run of its own."""
    return {
        fingerprint(storage.read_manifest(folder)): partial(_run_of, plan, atlas, folder)
        for atlas, folder in bundles.items()
        if plan.params.tracking.enabled
    }
