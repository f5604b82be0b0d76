"""The parameters that say what is read, and who is studied."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    model_validator,
)

from mdd_kedro.parameters.base import Count, Many, Params, Positive, Share, Size
from mdd_kedro.parameters.use import Use

_OF_FILES = Use(("cohort",), in_python=False)
_PATTERN = Use(("cohort",), path=True, in_python=False)

Scale = Literal["r", "z"]


class ColumnParams(Params):
    """Names of the cohort table's columns, where they are not usual ones."""

    subject_id: str | None = None
    diagnosis: str | None = None
    age: str | None = None
    sex: str | None = None
    site: str | None = None
    mean_fd: str | None = None
    person: str | None = None
    session: str | None = None
    group: str | None = None
    fold: str | None = None
    gm: str | None = None
    timeseries: str | None = None
    connectivity: str | None = None
    confounds: str | None = None


class InputParams(Params):
    phenotypes: Annotated[str | None, _PATTERN] = None
    sheets: Annotated[Many[str], _OF_FILES] = []
    columns: ColumnParams = ColumnParams()
    patient: Many[str] = []
    control: Many[str] = []
    male: Many[str] = []
    female: Many[str] = []
    gm: Annotated[str | None, _PATTERN] = None
    timeseries: Annotated[str | None, _PATTERN] = None
    connectivity: Annotated[str | None, _PATTERN] = None
    connectivity_scale: Annotated[Scale | None, Use(("series",), in_python=False)] = None
    confounds: Annotated[str | None, _PATTERN] = None
    time_points: Annotated[Annotated[int, Field(ge=3)] | None, Use(("series",))] = None
    gm_kind: Annotated[Literal["mwc1", "wc1"], _OF_FILES] = "mwc1"
    global_signal_regression: Annotated[bool, _OF_FILES] = False
    match: Annotated[Many[str], _PATTERN] = []


class ModalityParams(Params):
    """A modality besides the paper's two."""

    kind: str | None = None
    path: str | None = None
    columns: Many[str] = []  # of a table
    variable: str | None = None  # of a .mat file that holds several matrices
    scale: Scale | None = None  # of correlations
    own_regions: bool = False  # they are not the atlas's, though there are as many
    rescale: bool | None = None  # divide each map by its own mean

    @model_validator(mode="before")
    @classmethod
    def _columns_make_a_table(cls, given: Any) -> Any:
        has_columns = isinstance(given, dict) and given.get("columns") and not given.get("kind")
        return given | {"kind": "table"} if has_columns else given


class BoldParams(Params):
    confounds: Many[str] = [
        "trans_?",
        "rot_?",
        "trans_?_derivative1",
        "rot_?_derivative1",
        "white_matter",
        "csf",
        "cosine*",
    ]
    detrend: bool = False
    high_pass: Positive | None = None
    low_pass: Positive | None = None
    t_r: Positive | None = None


class ExclusionParams(Params):
    keep: Annotated[str | None, Use(("cohort",), path=True)] = None
    sites: Many[str] = []
    min_site_size: Count = 10
    min_time_points: Annotated[int, Field(ge=3), Use(("series",), bundle=True)] = 50
    min_age: Size | None = None
    max_age: Positive | None = None
    max_mean_fd: Positive | None = None
    min_template_correlation: Annotated[
        float, Field(ge=-1, le=1), Use(("maps",), bundle=True, in_python=False)
    ] = 0.3
    min_coverage: Annotated[
        float, Field(ge=0, le=1), Use(("series",), bundle=True, in_python=False)
    ] = 0.5
    max_region_gaps: Annotated[float, Field(ge=0, le=1), Use(("tables", "series"))] = 0.5
    duplicates: bool = True
    incomplete: bool = False
    max_flawed_share: Annotated[float, Field(ge=0, le=1)] = 0.5


class SimulationParams(Params):
    subjects: Annotated[int, Field(ge=20, le=100_000)] = 100
    sites: Annotated[int, Field(ge=1, le=25)] = 4
    structural_effect: Size = 1.0
    functional_effect: Size = 1.0
    coupling_effect: Size = 0.0
    effects: dict[str, Size] = {}  # in the other modalities, by name; 1 for any that is not named
    missing_in_patients: Share = 0.0
    missing_in_controls: Share = 0.0
    site_effect: Size = 1.0
    patient_share_spread: Annotated[float, Field(ge=0, le=0.45)] = 0.1
    seed: Annotated[int, Field(ge=0)] = 0
