"""``cross_validate``: a whole study on arrays and DataFrames, with no project and no files."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mdd_kedro.api.inputs import check_inputs, read_parameters
from mdd_kedro.api.result import Result
from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort import screening
from mdd_kedro.engine.scheduler import Scheduler
from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.registry import choose_models
from mdd_kedro.evaluation import permutation, ridge_permutation
from mdd_kedro.modalities.modality import GraphModality
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.model import Model
from mdd_kedro.validation.predictions import ablated_predictions, fold_predictions
from mdd_kedro.validation.splits import Split, make_splits

log = logging.getLogger(__name__)

_REWORDINGS = {
    r"--params inputs\.(\w+)=<code>,inputs\.(\w+)=<code>": r"inputs={'\1': <code>, '\2': <code>}",
    r"--params inputs\.columns\.(\w+)=<column>": r"inputs={'columns': {'\1': <column>}}",
    r"checkup\.csv lists them all\. ": "",
    r"checkup\.csv has the reasons; for": "For",
}


class _FoldResult(NamedTuple):
    predicted: dict[str, Array]  # by model, as ``ablated`` is
    ablated: dict[str, Array]
    logs: dict[str, Mapping[str, Any]]  # by step
    permuted: dict[str, Array]  # by ridge


def _run_fold(
    sample: Sample,
    split: Split,
    models: list[Model],
    params: Parameters,
    quick: list[Model],
    labels: Array,
) -> _FoldResult:
    fold = Fold(sample, split, params)
    predicted = {model.name: fold.predict(model) for model in models}
    kernels = [kernel for model in quick for kernel in fold.kernels(model)]
    return _FoldResult(
        predicted,
        {model.name: fold.ablate(model) for model in models},
        {key: fitted.log for key, fitted in fold.steps.loaded.items()},
        ridge_permutation.fold_results(kernels, sample.subjects, labels),
    )


def _study(
    people: pd.DataFrame, modalities: Mapping[str, Any], params: Parameters, simulated: bool
) -> Result:
    checked = check_inputs(people, modalities, params)
    sample = checked.sample
    if len(excluded := screening.exclusions(checked.checkup)):
        log.warning("Excluded: %d of the people; result.exclusions says why.", len(excluded))
    splits = make_splits(sample.subjects, params.cv, params.seed)
    models = choose_models(params, sample, splits=splits)
    permuted = permutation.Permuted.of(models, sample.subjects, splits, params)
    for gaps in checked.gaps:
        gaps.require_agreement(sample.subjects["row"].to_numpy()[split.test] for split in splits)
    has_graphs = any(isinstance(one, GraphModality) for one in sample.modalities.values())
    has_networks = has_graphs and any(model.uses_torch for model in models)
    labels = np.empty(0)
    if permuted.quick:
        labels = ridge_permutation.labellings(sample.subjects, splits, permuted.count, params.seed)
    calls = [
        partial(_run_fold, sample, split, models, params, permuted.quick, labels)
        for split in splits
    ]
    refits = [
        partial(permutation.shuffled_results, sample, permuted.refitted, params, i)
        for i in range(permuted.count if permuted.refitted else 0)
    ]
    with closing(Scheduler(params)) as workers:
        folds = workers.run(calls, "Folds", has_networks)
        shuffled = workers.run(refits, "Permutations", has_networks)
    tables = []
    ablated = []
    for model in models:
        for split, fold in zip(splits, folds, strict=True):
            who = (sample.subjects, split, model)
            tables.append(fold_predictions(*who, fold.predicted[model.name]))
            ablated += ablated_predictions(*who, fold.ablated[model.name])
    keys = dict.fromkeys(key for fold in folds for key in fold.logs)
    logs = {key: [fold.logs[key] for fold in folds if key in fold.logs] for key in keys}
    predictions = pd.concat(tables, ignore_index=True)
    return Result(
        predictions,
        sample.subjects,
        models,
        simulated,
        checked.checkup,
        params,
        sample,
        splits,
        logs,
        ridge_permutation.mean_results([fold.permuted for fold in folds]),
        shuffled,
        _ablated=pd.concat(ablated, ignore_index=True) if ablated else None,
    )


def _in_pythons_words(message: str) -> str:
    """The readers' messages speak of the command line and of files."""
    for pattern, replacement in _REWORDINGS.items():
        message = re.sub(pattern, replacement, message)
    return message


def cross_validate(
    people: pd.DataFrame,
    modalities: Mapping[str, Any],
    models: Sequence[str] | None = None,
    estimators: Mapping[str, Any] | None = None,
    *,
    simulated: bool = False,
    **parameters: Any,
) -> Result:
    """Cross-validate models of diagnosis or of another target, with everything fitted inside each fold.

    Args:
        people: One row per scan, with the columns of a cohort table.
        modalities: By name, and with rows as in ``people``: ``[people, features]``,
            ``[people, regions, regions]``, or one ``[time, regions]`` array per person. Someone
            who lacks a modality has ``None`` there, or nothing but NaN.
        models: Names of the models to run. By default, all that the data allow.
        estimators: Your own models by name: scikit-learn estimators, PyTorch modules, or
            declarations as in YAML.
        simulated: Mark the results as coming from made-up data.
        parameters: Any other parameter of the study, such as ``cv={"folds": 5}``.
    """
    try:
        params = read_parameters(parameters | {"models": models}, estimators or {})
        return _study(people, modalities, params, simulated)
    except StudyError as error:
        error.args = (_in_pythons_words(str(error)),)
        raise
