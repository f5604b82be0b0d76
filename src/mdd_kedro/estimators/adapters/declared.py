"""Decides what kind of thing a declaration under ``estimators`` names."""

from collections.abc import Collection, Sequence
from copy import copy
from typing import Any

from mdd_kedro.engine.user_code import import_code
from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.adapters.importing import (
    blaming,
    build,
    named_classes,
    require_trusted,
)
from mdd_kedro.estimators.adapters.scikit_learn import ScikitLearnModel
from mdd_kedro.parameters.models import EstimatorParams
from mdd_kedro.validation.model import Model


def _is_torch_module(kind: type) -> bool:
    """Asked without importing PyTorch."""
    return any(base.__module__ == "torch.nn.modules.module" for base in kind.__mro__)


def _own_model(name: str, code: Any, declared: EstimatorParams, modalities: Sequence[str]) -> Model:
    if declared.search:
        raise StudyError(f"estimators.{name} is a Model, so it does any search itself, in fit.")
    with blaming(name):
        model: Model = code(**build(declared.args)) if isinstance(code, type) else copy(code)
    model.name = name
    model.title = declared.title or getattr(model, "title", name)
    model.reads = tuple(declared.reads or model.reads or modalities)
    if declared.shareable is not None:
        model.is_shareable = declared.shareable
    return model


def adapt(name: str, declared: EstimatorParams, modalities: Sequence[str]) -> Model:
    """The model for a declaration. Unless that says what it reads, it reads all ``modalities``."""
    if declared.source is None:
        raise StudyError(f"estimators.{name} needs a class, such as sklearn.svm.SVC.")
    with blaming(name):
        code = import_code(declared.source)
    kind = code if isinstance(code, type) else type(code)
    if issubclass(kind, Model):
        return _own_model(name, code, declared, modalities)
    if _is_torch_module(kind):
        from mdd_kedro.estimators.adapters.pytorch import TorchModel

        return TorchModel(name, declared, modalities)
    model = ScikitLearnModel(name, declared, modalities)
    model.check_declaration()
    return model


def restore(
    name: str,
    declared: EstimatorParams,
    reads: Sequence[str],
    is_skops: bool,
    trust: Collection[str],
) -> Model:
    """The model of a bundle. Nothing is imported that is not trusted."""
    if is_skops:  # it names its own types, which are checked as it loads
        return ScikitLearnModel(name, declared, reads, trust)
    require_trusted(name, named_classes(declared.model_dump()), trust)
    return adapt(name, declared, reads)
