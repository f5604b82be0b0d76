"""Every parameter, with its default, its limits and its use. ``docs/parameters.md`` explains them."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from mdd_kedro.parameters.base import (
    Code,
    Count,
    Covariates,
    Many,
    Model,
    Params,
    Target,
    column_key,
)
from mdd_kedro.parameters.dotted import look_up
from mdd_kedro.parameters.models import (
    EnsembleParams,
    EstimatorParams,
    FusionParams,
    GraphParams,
    HarmonizationParams,
    VitParams,
)
from mdd_kedro.parameters.reading import (
    BoldParams,
    ExclusionParams,
    InputParams,
    ModalityParams,
    SimulationParams,
)
from mdd_kedro.parameters.use import Stage, Use

_LOCATION = Use(path=True, in_python=False)
_OF_TABLE = Use(("cohort",))


class CvParams(Params):
    folds: Annotated[int, Field(ge=2)] = 10
    scheme: Literal["stratified", "leave_site_out"] = "stratified"
    repeats: Count = 1
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.15


class EvaluationParams(Params):
    permutations: Annotated[int, Field(ge=0, le=100_000)] | None = None
    permuted_models: Many[Model] | None = None


class AuditParams(Params):
    model: Model | None = None
    folds: Annotated[int, Field(ge=2)] = 5


class LearningCurveParams(Params):
    models: Many[Model] | None = None
    shares: Annotated[Many[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=1)] = [
        0.125,
        0.25,
        0.5,
        0.75,
    ]


class ExplainParams(Params):
    models: Many[Model] | None = None
    subject: str | None = None


class ExportParams(Params):
    folds: Annotated[Many[str], Field(min_length=1)] | None = None


class ClusterParams(Params):
    address: str | None = None
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    slurm: dict[str, Any] | None = None
    host: str = "127.0.0.1"


class TrackingParams(Params):
    enabled: bool = True
    log_predictions: bool = False


class Parameters(Params):
    cohort: Annotated[str | None, _LOCATION] = None
    structural_tables: Annotated[Many[str], _LOCATION] = []
    modalities: Annotated[dict[Model, ModalityParams], Use(("cohort",), in_python=False)] = {}
    atlas: Annotated[Many[str], Field(min_length=1), _LOCATION] = ["dose"]
    atlas_dir: Annotated[str | None, _LOCATION] = None
    atlas_names: Annotated[str | None, _LOCATION] = None
    bundle: Annotated[str | None, _LOCATION] = None
    trust: Annotated[Many[str], Use(in_python=False)] = []
    study: Annotated[str | None, Use()] = None
    data_dir: Annotated[str, Use(path=True, reported=False, in_python=False)] = "data"
    models: Annotated[Annotated[Many[Model], Field(min_length=1)] | None, _OF_TABLE] = None
    primary_model: Annotated[Model | None, Use()] = None
    estimators: Annotated[dict[Model, EstimatorParams], Use(("estimators",), bundle=True)] = {}
    seed: Annotated[int, Field(ge=0), Use(("splits",))] = 0
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$"), Use()] = "auto"
    precision: Annotated[Literal["float32", "bfloat16"], Use(("arithmetic",))] = "float32"
    cuda_graphs: Annotated[bool, Use(reported=False)] = False
    workers: Annotated[Count | None, Use(reported=False)] = None
    threads: Annotated[Count | None, Use(reported=False)] = None
    inputs: Annotated[InputParams, _OF_TABLE] = InputParams()
    bold: Annotated[BoldParams, Use(("series",), bundle=True, in_python=False)] = BoldParams()
    exclude: Annotated[ExclusionParams, _OF_TABLE] = ExclusionParams()
    target: Annotated[Target, _OF_TABLE] = "diagnosis"
    task: Annotated[Literal["binary", "multiclass", "regression"] | None, _OF_TABLE] = None
    positive: Annotated[Code | None, _OF_TABLE] = None
    select: Annotated[dict[str, Annotated[Many[Code], Field(min_length=1)]], _OF_TABLE] = {}
    covariates: Annotated[Covariates, Use(("cohort", "harmonization"), bundle=True)] = [
        "age",
        "sex",
    ]
    simulation: Annotated[SimulationParams, Use(("cohort",), in_python=False)] = SimulationParams()
    cv: Annotated[CvParams, Use(("splits",))] = CvParams()
    harmonization: Annotated[HarmonizationParams, Use(("harmonization",), bundle=True)] = (
        HarmonizationParams()
    )
    graph: Annotated[GraphParams, Use(("graphs",), bundle=True)] = GraphParams()
    vit: Annotated[VitParams, Use(("vit",), bundle=True)] = VitParams()
    fusion: Annotated[FusionParams, Use(("fusion",), bundle=True)] = FusionParams()
    ensemble: Annotated[EnsembleParams, Use(("ensemble",))] = EnsembleParams()
    evaluation: Annotated[EvaluationParams, Use()] = EvaluationParams()
    audit: Annotated[AuditParams, Use(in_python=False)] = AuditParams()
    learning_curve: Annotated[LearningCurveParams, Use(in_python=False)] = LearningCurveParams()
    explain: Annotated[ExplainParams, Use(reported=False, in_python=False)] = ExplainParams()
    export: Annotated[ExportParams, Use(reported=False, in_python=False)] = ExportParams()
    cluster: Annotated[ClusterParams, Use(reported=False, in_python=False)] = ClusterParams()
    tracking: Annotated[TrackingParams, Use(in_python=False)] = TrackingParams()

    @model_validator(mode="after")
    def _settle_covariates(self) -> Self:
        """The target is never among them, and harmonisation is told which they are."""
        names = [name for name in self.covariates if column_key(name) != column_key(self.target)]
        harmonization = self.harmonization.model_copy(update={"covariates": tuple(names)})
        object.__setattr__(self, "covariates", names)  # the model is frozen
        object.__setattr__(self, "harmonization", harmonization)
        return self

    @property
    def is_case_control(self) -> bool:
        return (
            self.target == "diagnosis" and self.positive is None and self.task in (None, "binary")
        )

    def where(self, test: Callable[[Use], object]) -> dict[str, Any]:
        """The values of the parameters whose use passes the test, by their dotted names."""
        dumped = self.model_dump()
        return {name: look_up(dumped, name) for name, use in uses().items() if test(use)}

    def affecting(self, *stages: Stage) -> dict[str, Any]:
        return self.where(lambda use: set(stages).intersection(use.stages))


def _declared(group: type[BaseModel], inherited: Use | None) -> Iterator[tuple[str, Use]]:
    for name, field in group.model_fields.items():
        if field.exclude:
            continue
        use = next((item for item in field.metadata if isinstance(item, Use)), inherited)
        if isinstance(field.default, Params):
            inner = _declared(type(field.default), use)
            yield from ((f"{name}.{own_name}", own_use) for own_name, own_use in inner)
        else:
            assert use is not None, f"The parameter {name} does not declare its Use."
            yield name, use


@cache
def uses() -> dict[str, Use]:
    """Every parameter's use, by its dotted name."""
    return dict(_declared(Parameters, None))
