"""The types that parameters are made of."""

import re
from typing import Annotated, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
"""Of a model, and so of a modality, whose ridge is named after it."""

T = TypeVar("T")
Many = Annotated[list[T], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
Size = Annotated[float, Field(ge=0)]


def _model_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError("a name starts with a letter, and has letters, digits, _ and -")
    return name


Model = Annotated[str, AfterValidator(_model_name)]


_USUAL = {
    "diagnosis": "diagnosis",
    "site": "site",
    "age": "age",
    "ageatscan": "age",
    "sex": "sex",
    "gender": "sex",
    "meanfd": "mean_fd",
    "funcmeanfd": "mean_fd",
    "fd": "mean_fd",
    "motion": "mean_fd",
}


def column_key(name: str) -> str:
    """The same for every spelling of a column's name."""
    return re.sub(r"[\W_]", "", name).casefold()


def _usual_name(name: str) -> str:
    return _USUAL.get(column_key(name), name)


def _covariate_names(names: list[str]) -> list[str]:
    """Each once. Site is always removed, by ComBat."""
    by_key = {column_key(name): name for name in map(_usual_name, names)}
    return [name for name in by_key.values() if name != "site"]


def _target_name(name: str) -> str:
    if _usual_name(name) == "site":
        raise ValueError("site cannot be the target, since people are compared within sites")
    return _usual_name(name)


Covariates = Annotated[Many[str], AfterValidator(_covariate_names)]
Target = Annotated[str, Field(min_length=1), AfterValidator(_target_name)]
Code = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, bool) else v)]
"""A table's cell. YAML reads yes and true as ``True``."""


class Params(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
    )
