"""From raw settings to ``Parameters``, with a short message for each mistake."""

from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.shelf import with_shelf
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.dotted import flatten
from mdd_kedro.parameters.models import EstimatorParams
from mdd_kedro.parameters.reading import ModalityParams

_DECLARATIONS = {"estimators": EstimatorParams(), "modalities": ModalityParams()}


def _known_names(name: str) -> list[str]:
    group, *rest = name.split(".")
    if group in _DECLARATIONS and rest:
        return list(flatten(_DECLARATIONS[group].model_dump(), f"{group}.{rest[0]}."))
    return list(flatten(Parameters().model_dump()))


def _explain(problem: ErrorDetails) -> str:
    name = ".".join(part for part in problem["loc"] if isinstance(part, str) and part != "[key]")
    if problem["type"] != "extra_forbidden":
        value = "" if isinstance(problem["input"], dict) else f"={problem['input']}"
        return f"{name}{value}: {problem['msg'].removeprefix('Value error, ')}."
    known = _known_names(name)
    close = get_close_matches(name, known, 1) or [one for one in known if one.endswith(f".{name}")]
    advice = f"Did you mean {close[0]}?" if close else "See docs/parameters.md."
    return f"There is no parameter {name}. {advice}"


def validate(raw: dict[str, Any]) -> Parameters:
    """Check the settings, and write out the declarations of the shelf's models that they name."""
    try:
        return with_shelf(Parameters.model_validate(raw))
    except ValidationError as error:
        raise StudyError("\n".join(map(_explain, error.errors()))) from error
