"""Tells from a target's values whether it is two classes, several, or a score."""

import pandas as pd

from mdd_kedro.data.cohort.phenotypes import class_code
from mdd_kedro.data.cohort.question import (
    BINARY,
    FEWEST_OF_A_CLASS,
    MULTICLASS,
    REGRESSION,
    Question,
)
from mdd_kedro.data.cohort.tables import to_numbers
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.parameters import Parameters

_YES = ("1", "yes", "y")
_NO = ("0", "no", "n")
_MOST_CODES = 10  # whole numbers that could as well be classes as a short scale
_MOST_CLASSES = 20


def _distinct(cells: "pd.Series[str]") -> pd.DataFrame:
    """By its code, each value's ``name`` as first spelled, its ``number`` and how many ``people`` have it."""
    names = cells.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    alike = names.groupby(cells.map(class_code), sort=False)
    values = pd.DataFrame({"name": alike.first(), "people": alike.size()})
    return values.assign(number=to_numbers(values["name"])).sort_values(["number", "name"])


def _task(values: pd.DataFrame, holds: str) -> str:
    numbers = values["number"].dropna()
    if len(values) == 2:
        return BINARY
    if 2 * values["people"][numbers.index].sum() <= values["people"].sum():
        return MULTICLASS
    if len(numbers) > _MOST_CODES or (numbers % 1).any():
        return REGRESSION
    raise StudyError(
        f"{holds}. These could be classes or a score: say which, with task=multiclass or task=regression."
    )


def _two_classes(values: pd.DataFrame, params: Parameters, holds: str) -> tuple[str, ...]:
    if len(values) > 2:
        raise StudyError(
            f"{holds}. For two classes, choose them with select.{params.target}=[<one>,<other>], "
            "or add a column that divides the people in two."
        )
    names = values["name"]
    if params.positive is not None:
        is_positive = names.index == class_code(params.positive)
    else:
        is_positive = names.index.isin(_YES) & names.index.isin(_NO).any()
    if not is_positive.any():
        raise StudyError(f"{holds}. Say which counts as 1, as in positive={names.iloc[0]}.")
    return names[~is_positive].item(), names[is_positive].item()


def _several_classes(values: pd.DataFrame, params: Parameters, holds: str) -> tuple[str, ...]:
    """A class that could not stand in every test fold is left out."""
    if len(values) > _MOST_CLASSES:
        raise StudyError(f"{holds}: more than the limit of {_MOST_CLASSES} classes. Group them.")
    is_dealt = params.cv.scheme == "stratified"
    fewest = max(FEWEST_OF_A_CLASS, params.cv.folds * is_dealt)
    names = values["name"][values["people"] >= fewest]
    if len(names) < 3:
        raise StudyError(
            f"{holds}, of which {len(names)} have the {fewest} people that a class needs. Lower "
            f"cv.folds, or study two classes, as with select.{params.target}=[<one>,<other>]."
        )
    return tuple(names)


def choose_question(cells: "pd.Series[str]", params: Parameters) -> Question:
    """``cells`` are those of the people to study who have a value."""
    values = _distinct(cells)
    shown = a_few(values["name"], 8) or "no value"
    holds = f"target={params.target} holds {shown} among the people to study"
    if len(values) < 2:
        raise StudyError(f"{holds}. It needs two classes or more, or a score that varies.")
    task = params.task or (BINARY if params.positive else _task(values, holds))
    if task == BINARY:
        return Question(params.target, _two_classes(values, params, holds))
    if params.positive:
        raise StudyError(f"positive is for two classes. With task={task}, leave it out.")
    if task == MULTICLASS:
        return Question(params.target, _several_classes(values, params, holds))
    if values["number"].count() < 2:
        raise StudyError(f"{holds}. task=regression needs numbers.")
    return Question(params.target, ())
