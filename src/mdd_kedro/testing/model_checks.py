"""What a study relies on in a model."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.config.validation import validate
from mdd_kedro.data.cohort.question import BINARY
from mdd_kedro.estimators.registry import choose_models
from mdd_kedro.evaluation.metrics import scores, with_people
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.testing.toy import require, toy_sample
from mdd_kedro.validation.fold import FittedSteps, Fold
from mdd_kedro.validation.model import FittedModel, Model, Study, with_needs
from mdd_kedro.validation.predictions import fold_predictions
from mdd_kedro.validation.splits import make_splits

_ROUNDING = 1e-4
_STRONG = {"auc": 0.75, "r": 0.5}
_QUICK: dict[str, Any] = {"cv": {"folds": 3}, "graph": {"neighbours": 3}, "device": "cpu"}


def _fold(sample: Sample, params: Parameters) -> Fold:
    return Fold(sample, make_splits(sample.subjects, params.cv, params.seed)[0], params)


def _are_close(first: Array, second: Array) -> bool:
    return bool(np.abs(first - second).max() <= _ROUNDING * max(1, np.abs(first).max()))


def _check_independence(model: Model, fold: Fold, predicted: Array) -> None:
    for rows in (np.array([3]), np.arange(len(predicted))[::-3]):
        apart = fold.steps.present(fold.testing.sample.select(rows)).predict(model)
        require(_are_close(apart, predicted[rows]), "A prediction depends on who else is scored.")


def _check_storage(model: Model, fold: Fold, predicted: Array) -> None:
    stored = {key: fitted.to_arrays() for key, fitted in fold.steps.loaded.items()}
    kinds = {
        np.asarray(array).dtype.kind for arrays in stored.values() for array in arrays.values()
    }
    require(kinds <= set("biufU"), "to_arrays must give arrays of numbers or text: no objects.")
    loaded = FittedSteps(fold.steps.params, fold.steps.question, stored).present(
        fold.testing.sample
    )
    require(
        _are_close(loaded.predict(model), predicted), "It predicts otherwise once it is loaded."
    )


def _check_explanation(model: Model, fold: Fold) -> None:
    people = fold.steps.present(fold.testing.sample.select(np.arange(4)))
    parts = people.fitted(model).explain(people, len(people.question.outputs) - 1)
    for name in model.reads:
        shape = (len(people), len(people.sample[name].region_columns()))
        own = parts.get(f"{name}.regions", np.empty(0))
        require(own.shape == shape, f"explain must give {name}.regions of shape [people, regions].")
        require(np.isfinite(own).all(), "explain gave a value that is not finite.")


def _check_description(model: Model, fold: Fold) -> None:
    study = Study(
        params=fold.steps.params,
        cite=lambda source: "[1]",
        atlas="",
        dataset="table",
        simulated=True,
        noted={},
        stages=frozenset(step.stage for step in with_needs([model])),
        models=[model],
        modalities=fold.training.sample.modalities,
        logs={key: [fitted.log] for key, fitted in fold.steps.loaded.items()},
        covariates=["site", "age", "sex"],
        question=fold.steps.question,
    )
    sentences = model.describe(study)
    is_prose = isinstance(sentences, list) and all(one.endswith(".") for one in sentences)
    require(sentences and is_prose, "describe must give a list of sentences for the methods.")


def _check_learning(model: Model, fold: Fold, sample: Sample, predicted: Array) -> None:
    metric = yardstick(sample.subjects)
    rows = fold_predictions(sample.subjects, fold.split, model, predicted)
    value = scores(with_people(rows, sample.subjects))[metric.plain]
    message = f"It reaches an {metric.name} of only {value:.2f} on a strong effect."
    require(value > _STRONG[metric.plain], message)


def check_model(
    model: Any, reads: Sequence[str] | None = None, task: str = BINARY, **parameters: Any
) -> None:
    """Raise ``AssertionError`` unless the model keeps the protocol, on a small simulated cohort.

    It has to learn a strong effect, leave its data unchanged, repeat itself under one seed, score
    each person apart from the others, and describe itself. As far as it can be loaded and explained,
    that is checked too.

    Args:
        model: A model's name, or whatever ``cross_validate`` takes under ``estimators``.
        reads: ``structural``, ``functional`` or, by default, both.
        task: ``binary``, ``multiclass`` or ``regression``.
        parameters: Any other parameter of the study.
    """
    if isinstance(model, str):
        chosen: dict[str, Any] = {"models": [model]}
    else:
        declared = model if isinstance(model, dict) else {"class": model}
        own = declared | ({"reads": reads} if reads else {})
        chosen = {"models": ["checked"], "estimators": {"checked": own}}
    params = validate(_QUICK | parameters | chosen)
    sample = toy_sample(180, structural=1.5, functional=2, task=task)
    untouched = deepcopy(sample)
    (checked,) = choose_models(params, sample)
    fold = _fold(sample, params)
    predicted = fold.predict(checked)

    for name, modality in sample.modalities.items():
        require(
            _are_close(modality.values.read(), untouched[name].values.read()), f"It changed {name}."
        )
    require(
        _are_close(_fold(sample, params).predict(checked), predicted),
        "It ignores the fold's seed.",
    )
    _check_independence(checked, fold, predicted)
    _check_description(checked, fold)
    if checked.reads:
        _check_learning(checked, fold, sample, predicted)
    if checked.is_portable:
        _check_storage(checked, fold, predicted)
    if type(fold.fit(checked)).explain is not FittedModel.explain:
        _check_explanation(checked, fold)
