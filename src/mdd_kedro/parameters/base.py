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


_USUAL = {"age": "age", "sex": "sex", "gender": "sex"} | dict.fromkeys(
    ("meanfd", "fd", "motion"), "mean_fd"
)


def _covariate_names(names: list[str]) -> list[str]:
    """The usual ones under their usual names. Site is always removed, by ComBat."""
    plain = {re.sub(r"[\W_]", "", name).casefold(): name for name in names}
    return list(
        dict.fromkeys(_USUAL.get(key, name) for key, name in plain.items() if key != "site")
    )


Covariates = Annotated[Many[str], AfterValidator(_covariate_names)]


class Params(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
    )
