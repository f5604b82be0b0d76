"""What goes to MLflow: settings, curves and metrics, but nothing about any one subject."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro import __version__
from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.datasets.tracking import Run, Runs
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.evaluation.estimates import concordance, correlation, pooled
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.evaluation.tables import Evaluation
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.pipelines.fitting import TEST_SCORES, Fits
from mdd_kedro.pipelines.plan import Partition, Plan, Tables
from mdd_kedro.validation.links import link_for
from mdd_kedro.validation.model import Model, all_settings, with_needs, with_stacked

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


def _member_scores(
    fits: Fits, partition: Partition, model: Model, labels: Array
) -> dict[str, float]:
    """The plain AUC or r of each of an ensemble's members, among the test subjects with these labels."""
    entry = fits.entry(partition, model)
    if "members" not in entry.meta:
        return {}
    question = Question.of(partition.data.subjects)
    coded = link_for(question).code(labels)
    weights, units = np.ones(len(labels)), np.arange(len(labels))
    results = {}
    for name, scores in zip(
        entry.meta["members"], entry[TEST_SCORES].transpose(1, 2, 0), strict=True
    ):
        if question.is_score:
            estimate = correlation(scores[0], labels, weights, units)
        else:
            estimate = pooled(
                [concordance(*pair, weights, units) for pair in zip(coded.T, scores, strict=True)]
            )
        results[f"member_{name}_{yardstick(question).plain}"] = estimate.value
    return results


def _name(plan: Plan, atlas: str, what: str) -> str:
    """Lists and legends cut a name short, so what tells runs apart comes first."""
    return f"{what}, {plan.label(atlas)}{', SIMULATED' * plan.simulated}"


def _child(
    plan: Plan,
    fits: Fits,
    partition: Partition,
    model: Model,
    parent: Run,
    scores: dict[str, float],
) -> Run:
    split = partition.split.among(model.serves(plan.subjects))
    logs = _logs(fits, partition, model)
    name = f"fold {split.fold} {model.name}"  # the list of runs shows about 16 letters
    own = {
        "n_train": len(split.train),
        "n_validation": len(split.validation),
        "n_test": len(split.test),
        "fold": split.fold,
        "device": logs.get("device", "cpu"),
    }
    trials = [
        Run(
            name=_name(plan, partition.data.atlas, f"{name} trial {i}"),
            params=trial["settings"],
            tags=parent.tags | {"trial": str(i)},
            metrics={"inner_loss": trial["inner_loss"]},
        )
        for i, trial in enumerate(logs.get("trials", []))
    ]
    usage = {key: value for key, value in logs.items() if key.endswith(_USAGE)}
    members = _member_scores(fits, partition, model, plan.subjects["label"].to_numpy()[split.test])
    return Run(
        name=_name(plan, partition.data.atlas, name),
        params=parent.params | own | logs.get("chosen", {}),
        tags=parent.tags | {"fold": split.fold},
        metrics=scores | members | usage,
        seconds=logs["seconds"],
        curves={key: value for key, value in logs.items() if key.endswith(_CURVES)},
        children=trials,
    )


def _means(summary: pd.DataFrame) -> dict[str, float]:
    """Named apart from a fold's metrics, so that sorting by one never mixes folds and means."""
    endings = {"mean": "", "ci_low": "_ci_low", "ci_high": "_ci_high", "sd": "_sd"}
    return {
        f"mean_{row['metric']}{ending}": row[column]
        for row in summary.to_dict("records")
        for column, ending in endings.items()
    }


def _parent(plan: Plan, fits: Fits, atlas: str, model: Model, results: Evaluation) -> Run:
    predictions = results.predictions_all_repeats.query("model == @model.name")
    scores = fold_metrics(predictions, plan.subjects).set_index("fold").drop(columns="model")
    run = Run(
        name=_name(plan, atlas, model.name),
        params=_settings(plan, atlas, model),
        tags={
            "atlas": atlas,
            "data_fingerprint": plan.data[atlas].key,
            "split_fingerprint": plan.split_key,
            "simulated": str(plan.simulated).lower(),
            "model": model.name,
        },
        metrics=_means(results.summary[results.summary["model"] == model.name]),
    )
    if plan.params.tracking.log_predictions:
        run.artifacts["predictions.csv"] = predictions.to_csv(index=False)
    partitions = {one.split.fold: one for one in plan.partitions_of(atlas, model)}
    for fold, row in scores.iterrows():
        own = {str(name): float(value) for name, value in row.items()}
        run.children.append(_child(plan, fits, partitions[str(fold)], model, run, own))
    verdicts = results.verdicts[results.verdicts["model"] == model.name]
    for verdict, reason in verdicts[["verdict", "reason"]].to_numpy():
        run.tags.update({"verdict": verdict, "mlflow.note.content": reason})
    return replace(run, seconds=sum(child.seconds for child in run.children))


def run_key(plan: Plan, fits: Fits, atlas: str, model: Model) -> str:
    fit_keys = [fits.entry(one, model).key for one in plan.partitions_of(atlas, model)]
    return fingerprint(atlas, fit_keys, plan.data[atlas].key, plan.params.tracking, __version__)


def describe_runs(plan: Plan, fits: Fits, predictions: Tables, _: object) -> Runs:
    """Log a parent run for each atlas and model to MLflow, with a child for each fold."""
    runs: Runs = {}
    for atlas, table in predictions.items() if plan.params.tracking.enabled else ():
        results = Evaluation(table, plan.subjects, plan.models, plan.simulated)
        for model in plan.models:
            runs[run_key(plan, fits, atlas, model)] = partial(
                _parent, plan, fits, atlas, model, results
            )
    return runs
