"""What goes to MLflow: settings, curves and metrics, but nothing about any one subject."""

from typing import Any

import pandas as pd

from mdd_kedro.datasets.tracking import Run
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.pipelines.fitting import Fits
from mdd_kedro.pipelines.plan import Partition, Plan, Tables
from mdd_kedro.validation.model import Model, all_settings, with_needs, with_stacked
from mdd_kedro.validation.splits import Split

_CURVES = ("train_loss", "validation_loss")
_USAGE = ("seconds", "peak_memory_mb", "peak_gpu_memory_mb", "best_epoch")


def _settings(plan: Plan, atlas: str, model: Model) -> dict[str, Any]:
    settings = plan.params.affecting("splits", "harmonization") | {
        "atlas": atlas,
        "model": model.name,
        "modalities": ",".join(model.reads),
    }
    for own in all_settings(with_stacked([model]), plan.params).values():
        settings |= own
    return settings


def _logs(fits: Fits, partition: Partition, model: Model) -> dict[str, Any]:
    """The model's own log, with that of any trained step that it needs under a prefix, as ``vit_``."""
    logs = dict(fits.entry(partition, model).meta)
    for step in with_needs(model.needs):
        if "train_loss" in (log := fits.entry(partition, step).meta):
            prefix = step.family if step.name == "structural" else f"{step.family}_{step.name}"
            logs |= {f"{prefix}_{name}": value for name, value in log.items()}
    return logs


def _child(parent: Run, split: Split, logs: dict[str, Any], scores: dict[str, float]) -> Run:
    name = f"{parent.name} fold {split.fold}"
    own = {
        "n_train": len(split.train),
        "n_validation": len(split.validation),
        "n_test": len(split.test),
        "fold": split.fold,
        "device": logs.get("device", "cpu"),
    }
    trials = [
        Run(
            key=parent.key,
            name=f"{name} trial {i}",
            params=trial["settings"],
            tags=parent.tags | {"trial": str(i)},
            metrics={"inner_loss": trial["inner_loss"]},
        )
        for i, trial in enumerate(logs.get("trials", []))
    ]
    return Run(
        key=parent.key,
        name=name,
        params=parent.params | own | logs.get("chosen", {}),
        tags=parent.tags | {"fold": split.fold},
        metrics=scores | {key: value for key, value in logs.items() if key.endswith(_USAGE)},
        curves={key: value for key, value in logs.items() if key.endswith(_CURVES)},
        children=trials,
    )


def _parent(plan: Plan, fits: Fits, atlas: str, model: Model, predictions: pd.DataFrame) -> Run:
    scores = fold_metrics(predictions, plan.subjects).set_index("fold").drop(columns="model")
    partitions = [one for one in plan.partitions_of(atlas, model) if one.split.fold in scores.index]
    summary = pd.concat([scores.mean(), scores.std().add_suffix("_sd")])
    fit_keys = [fits.entry(partition, model).key for partition in partitions]
    run = Run(
        key=fingerprint(atlas, fit_keys, scores, plan.params.tracking),
        name=f"{'SIMULATED ' * plan.simulated}{plan.label(atlas)} {model.name}",
        params=_settings(plan, atlas, model),
        tags={
            "atlas": atlas,
            "data_fingerprint": plan.data[atlas].key,
            "split_fingerprint": plan.split_key,
            "simulated": str(plan.simulated).lower(),
            "model": model.name,
        },
        metrics={str(name): value for name, value in summary.items()},
    )
    if plan.params.tracking.log_predictions:
        run.artifacts["predictions.csv"] = predictions.to_csv(index=False)
    for partition, own in zip(partitions, scores.to_dict("records"), strict=True):
        metrics = {str(name): value for name, value in own.items()}
        split = partition.split.among(model.serves(plan.subjects))
        run.children.append(_child(run, split, _logs(fits, partition, model), metrics))
    return run


def describe_runs(plan: Plan, fits: Fits, predictions: Tables) -> list[Run]:
    """A parent run for each atlas and model, with a child for each fold."""
    if not plan.params.tracking.enabled:
        return []
    return [
        _parent(plan, fits, atlas, model, table[table["model"] == model.name])
        for atlas, table in predictions.items()
        for model in plan.models
    ]
