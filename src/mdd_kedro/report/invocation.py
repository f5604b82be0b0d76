"""The command or call that repeats a study. Folders are left out of paths, as they may name people."""

import shlex
from pathlib import PureWindowsPath
from typing import Any

from mdd_kedro.estimators.shelf import with_shelf
from mdd_kedro.parameters import Parameters, uses
from mdd_kedro.parameters.dotted import flatten, nest
from mdd_kedro.parameters.models import EstimatorParams
from mdd_kedro.parameters.reading import ModalityParams
from mdd_kedro.report.results import Results


def _shown(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_shown(name, item) for item in value]
    if isinstance(value, dict):
        return {key: _shown(name, item) for key, item in value.items()}
    if isinstance(value, str):
        is_free = name.split(".")[2:3] in (["args"], ["search"], ["path"])  # of a declaration
        may_be_path = uses()[name].path if name in uses() else is_free
        return PureWindowsPath(value).name if may_be_path else value
    if value is None or isinstance(value, int | float | tuple):
        return value
    return getattr(value, "__name__", type(value).__name__)


def _changed(params: Parameters) -> dict[str, Any]:
    """The settings that differ from their defaults, or from the shelf's."""
    blank = dict.fromkeys(params.estimators, EstimatorParams())
    shelved = with_shelf(Parameters(estimators=blank)).estimators
    usual = {
        name: one if one.source == params.estimators[name].source else EstimatorParams()
        for name, one in shelved.items()
    }
    undeclared = dict.fromkeys(params.modalities, ModalityParams())
    defaults = flatten(Parameters(estimators=usual, modalities=undeclared).model_dump())
    settings = flatten(params.where(lambda use: use.reported))
    return {
        name: _shown(name, value)
        for name, value in settings.items()
        if repr(value) != repr(defaults.get(name))
    }


def _argument(value: Any) -> str:
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    items = [f'"{item}"' if "," in item else item for item in items]
    return items[0] if len(items) == 1 else f"[{','.join(items)}]"


def invocation(results: Results) -> str:
    settings = _changed(results.params)
    if results.atlas is None:
        arguments = [f"{name}={value!r}" for name, value in nest(settings).items()]
        return f"cross_validate({', '.join(['people', 'modalities', *arguments])})"
    text = ",".join(f"{name}={_argument(value)}" for name, value in settings.items())
    return f"kedro run --params {shlex.quote(text)}"
