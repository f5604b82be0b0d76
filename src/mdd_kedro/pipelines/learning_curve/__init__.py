"""How performance grows with the number of training subjects."""

import logging
from pathlib import Path

import pandas as pd
from kedro.pipeline import Node, Pipeline

from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import Record, Task
from mdd_kedro.errors import StudyError
from mdd_kedro.evaluation import learning_curve
from mdd_kedro.parameters import Parameters
from mdd_kedro.pipelines.plan import Partition, Plan, Tables
from mdd_kedro.validation.model import Model, all_code, any_torch

log = logging.getLogger(__name__)


def _fit(
    _: Path, partition: Partition, share: float, models: list[Model], params: Parameters
) -> Record:
    sample = partition.data.open()
    rows = learning_curve.predict_from_fewer(sample, partition.split, share, models, params)
    return Record(meta={"share": share, "predictions": rows.to_dict("list")})


def _shares(plan: Plan) -> list[float]:
    shares = sorted(set(plan.params.learning_curve.shares))
    possible = [one for one in shares if learning_curve.is_enough(plan.subjects, plan.splits, one)]
    if not possible:
        raise StudyError(
            f"Even {shares[-1]:.0%} of a fold's training subjects are too few to learn from. Give "
            "larger learning_curve.shares."
        )
    for share in (one for one in shares if one not in possible):
        log.warning("The share %g leaves too few people of one class, and is skipped.", share)
    return possible


def fit_on_fewer(plan: Plan, cache: Stage) -> Entries:
    """Refit the models on shares of each fold's training subjects."""
    models = learning_curve.curve_models(plan.models, plan.subjects, plan.params)
    shares = _shares(plan)
    names = ", ".join(model.name for model in models)
    log.info("Cost: the learning curve is about %.1f more studies of %s.", sum(shares), names)
    code = all_code(models)
    tasks = {}
    for atlas, data in plan.data.items():
        key = plan.refit_key(atlas, models)
        for partition in (Partition(data, split) for split in plan.splits):
            for share in shares:
                own = fingerprint(key, partition.split, share)
                arguments = (partition, share, models, plan.params)
                tasks[partition.name(str(share))] = Task(
                    own, _fit, arguments, code=code, with_torch=any_torch(models)
                )
    return cache.run(tasks)


def tabulate_curve(plan: Plan, fits: Entries, predictions: Tables) -> Tables:
    """Score each training size, and set it against the whole."""
    models = learning_curve.curve_models(plan.models, plan.subjects, plan.params)
    tables = {}
    for atlas, whole in predictions.items():
        own = [entry.meta for name, entry in fits.items() if name.startswith(f"{atlas}/")]
        by_share = {
            share: pd.concat(
                pd.DataFrame(one["predictions"]) for one in own if one["share"] == share
            )
            for share in {one["share"] for one in own}
        }
        table = learning_curve.curve_table(
            by_share | {1: whole}, plan.subjects, plan.splits, models
        )
        tables[atlas] = table.assign(data=plan.origin)
    return tables


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(fit_on_fewer, ["plan", "cache"], "smaller_fits", name="fit_on_fewer"),
            Node(
                tabulate_curve,
                ["plan", "smaller_fits", "all_predictions"],
                "learning_curve",
                name="tabulate_curve",
            ),
        ]
    )
