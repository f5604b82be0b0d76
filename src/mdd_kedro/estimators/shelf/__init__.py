"""Models that reviewers ask for. Each is a YAML file here, written as a user's declaration is."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from mdd_kedro.estimators.adapters.importing import named_classes
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.dotted import flatten, nest
from mdd_kedro.parameters.models import EstimatorParams

_TREES = (
    "mdd_kedro.estimators.shelf.trees.Trees",
    "sklearn.tree._tree.Tree",
    "sklearn._loss.link.Interval",
    "sklearn._loss.link.LogitLink",
    "sklearn._loss.loss.HalfBinomialLoss",
    "_loss.CyHalfBinomialLoss",
    "sklearn._loss._loss.CyHalfBinomialLoss",
)


@cache
def _declarations() -> dict[str, dict[str, Any]]:
    files = sorted(Path(__file__).parent.glob("[!.]*.yml"))
    return {file.stem: yaml.safe_load(file.read_text("utf-8")) for file in files}


def shelf_names() -> list[str]:
    return list(_declarations())


def shelf_code() -> list[str]:
    """The classes that the shelf's models consist of, which any bundle may use."""
    return [*named_classes(_declarations()), *_TREES]


def _changed(shelved: dict[str, Any], own: EstimatorParams) -> EstimatorParams:
    """The shelf's declaration under the user's changes. An argument that is given is not searched."""
    fixed = {f"search.{name}" for name in own.args}
    kept = {name: value for name, value in flatten(shelved).items() if name not in fixed}
    return EstimatorParams.model_validate(nest(kept | flatten(own.model_dump(exclude_unset=True))))


def with_shelf(params: Parameters) -> Parameters:
    """Declare the shelf's models that ``models`` names, or that ``estimators`` changes."""
    estimators = dict(params.estimators)
    for name in params.models or []:
        if name.lower() in _declarations() and name.lower() not in map(str.lower, estimators):
            estimators[name.lower()] = EstimatorParams()
    for name, own in estimators.items():
        if own.source is None and name.lower() in _declarations():
            estimators[name] = _changed(_declarations()[name.lower()], own)
    return params.model_copy(update={"estimators": estimators})
