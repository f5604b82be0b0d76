"""The parameters of harmonisation, graphs and models."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from mdd_kedro.parameters.base import Count, Many, Params, Positive, Share, Size
from mdd_kedro.parameters.dotted import flatten
from mdd_kedro.parameters.use import Use


class HarmonizationParams(Params):
    age_sex: bool = True
    site: bool = True
    engine: Literal["sums", "neuroharmonize"] = "sums"
    cautious: bool = True
    functional: Literal["edges", "timeseries"] = "edges"
    covariates: tuple[str, ...] = Field(default=("age", "sex"), exclude=True)  # the study's, copied

    def removes(self, covariate: str) -> bool:
        return covariate in self.covariates and (self.age_sex or covariate not in ("age", "sex"))


class GraphParams(Params):
    neighbours: Count = 10


class Adam(Params):
    learning_rate: Positive = 5e-4
    weight_decay: Size = 3e-5
    min_steps: Annotated[int, Field(ge=0)] = 0


class Optimiser(Adam):
    dropout: Share = 0.3


class Schedule(Params):
    epochs: Count
    patience: Count
    batch_size: Count = 16


def _require_divisible(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"a width of {width} cannot be split among {heads} heads")


class VitParams(Schedule, Optimiser):
    epochs: Count = 30
    patience: Count = 1
    learning_rate: Positive = 1e-4
    weight_decay: Size = 1e-4
    dropout: Share = 0.0
    width: Count = 128
    layers: Count = 6
    heads: Count = 8
    mlp_width: Count = 512
    rival: Literal["ridge", "chance"] = "ridge"

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        _require_divisible(self.width, self.heads)
        return self


class GraphOptimiser(Optimiser):
    min_steps: Annotated[int, Field(ge=0)] = 100
    input_gain: Positive = 10


class ConcatParams(GraphOptimiser):
    min_steps: Annotated[int, Field(ge=0)] = 200
    input_gain: Positive = 0.25
    learning_rate: Positive = 1e-2
    weight_decay: Size = 1e-4
    dropout: Share = 0.5


_OF_ONE_NETWORK = Use(("optimiser",), bundle=True)


class FusionParams(Schedule):
    epochs: Count = 100
    patience: Count = 4
    width: Count = 64
    gat_heads: Count = 8
    attention_heads: Count = 8
    mlp_width: Count = 64
    edge_weights: bool = False
    cross_attention: Annotated[GraphOptimiser, _OF_ONE_NETWORK] = GraphOptimiser()
    concat: Annotated[ConcatParams, _OF_ONE_NETWORK] = ConcatParams()
    single_modality: Annotated[GraphOptimiser, _OF_ONE_NETWORK] = GraphOptimiser()

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        _require_divisible(self.width, self.gat_heads)
        _require_divisible(self.width, self.attention_heads)
        return self


class EnsembleParams(Schedule, Optimiser):
    epochs: Count = 40
    patience: Count = 3
    batch_size: Count = 32
    learning_rate: Positive = 3e-3
    weight_decay: Size = 1e-4
    dropout: Share = 0.3
    min_steps: Annotated[int, Field(ge=0)] = 60
    width: Count = 16
    inner_folds: Annotated[int, Field(ge=2)] = 3
    trials: Annotated[int, Field(ge=0)] = 0


class TrainingParams(Schedule, Adam):
    epochs: Count = 100
    patience: Count = 10
    learning_rate: Positive = 1e-3
    weight_decay: Size = 1e-4
    min_steps: Annotated[int, Field(ge=0)] = 200


_Choices = Annotated[Many[Any], Field(min_length=1)]


def _with_dotted_names(search: Any) -> Any:
    """The command line nests ``search.training.epochs``."""
    return flatten(search) if isinstance(search, dict) else search


class EstimatorParams(Params):
    """A model of the user's, or of the shelf. In Python, ``class`` may also be the object itself."""

    source: Any = Field(default=None, alias="class")
    regressor: str | None = None  # takes the place of a scikit-learn ``class`` for a score
    reads: Annotated[Many[str], Field(min_length=1)] | None = None
    args: dict[str, Any] = {}
    search: Annotated[dict[str, _Choices], BeforeValidator(_with_dotted_names)] = {}
    inner_folds: Annotated[int, Field(ge=2)] = 3
    training: TrainingParams = TrainingParams()
    title: str | None = None
    citation: str | None = None
    shareable: bool | None = None
