"""What the classes and the models are called, and each model's colour."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

from mdd_kedro.data.cohort.question import Question
from mdd_kedro.evaluation.yardstick import Yardstick, yardstick
from mdd_kedro.validation.model import Model

_SPARE_COLOURS = (
    "#882255",
    "#44aa99",
    "#999933",
    "#332288",
    "#aa4499",
    "#117733",
    "#661100",
    "#6699cc",
)


@dataclass(frozen=True)
class Legend:
    titles: dict[str, str]
    colours: dict[str, str]
    question: Question

    @property
    def metrics(self) -> Yardstick:
        return yardstick(self.question)

    @classmethod
    def of(cls, models: Sequence[Model], question: Question) -> "Legend":
        spare = cycle(_SPARE_COLOURS)
        titles = {model.name: model.title for model in models}
        colours = {model.name: model.colour or next(spare) for model in models}
        return cls(titles, colours, question)
