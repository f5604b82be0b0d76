"""The choices among a dataset's files that a bundle was trained with, and that new people must share."""

import logging
import re
from typing import Any

from mdd_kedro.data.cohort.images import is_image
from mdd_kedro.data.cohort.records import Cohort, series_column
from mdd_kedro.errors import StudyError
from mdd_kedro.parameters.reading import InputParams

log = logging.getLogger(__name__)

_STRATEGY = re.compile(r"ROISignals_Fun\w+|filt_(no)?global")
_WHICH_VISIT = re.compile(r"(sub|ses|run)-")


def is_denoised(cohort: Cohort, atlas: str) -> bool | None:
    """Whether confounds come with the cohort's 4D images; ``None`` if it has no such images."""
    if not any(map(is_image, cohort.paths(series_column(atlas)))):
        return None
    return any(cohort.paths("confounds"))


def has_global_signal_regression(cohort: Cohort, atlas: str) -> bool | None:
    """As far as the names of DPABI's and ABIDE's folders tell."""
    path = next(filter(None, cohort.paths(series_column(atlas))), "")
    match = _STRATEGY.search(path)
    return None if match is None else "global" in match[0].replace("noglobal", "")


def require_same_series(cohort: Cohort, atlas: str, reading: dict[str, Any]) -> None:
    if reading["denoised"] and is_denoised(cohort, atlas) is False:
        raise StudyError(
            "The bundle's 4D images had their confounds regressed out, and these come with none. "
            "Add a confounds column, or inputs.confounds."
        )
    trained = reading["global_signal"]
    if trained is not None and has_global_signal_regression(cohort, atlas) == (not trained):
        raise StudyError(
            f"The bundle was trained on signals {'with' if trained else 'without'} global signal "
            "regression, and by their folder's name these are not."
        )


def describe_reading(cohort: Cohort, atlas: str, inputs: InputParams) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    if cohort.kind == "rest_meta_mdd":
        chosen = inputs.model_dump(include={"gm_kind", "global_signal_regression"})
    variants = [text for text in inputs.match if not _WHICH_VISIT.search(text)]
    return {
        "dataset": cohort.kind,
        "inputs": chosen,
        "match": variants,
        "denoised": is_denoised(cohort, atlas),
        "global_signal": has_global_signal_regression(cohort, atlas),
    }


def as_in_training(inputs: InputParams, reading: dict[str, Any], dataset: str) -> InputParams:
    """Take over the training's choices. One that the user has set otherwise is refused."""
    usual = InputParams()
    for name, trained in reading["inputs"].items():
        if getattr(inputs, name) not in (trained, getattr(usual, name)):
            raise StudyError(
                f"The bundle was trained with inputs.{name}={trained}, and cannot score scans read "
                f"with {getattr(inputs, name)}. Leave inputs.{name} out."
            )
    chosen = dict(reading["inputs"])
    if dataset == reading["dataset"] and all(map(_WHICH_VISIT.search, inputs.match)):
        chosen["match"] = [*inputs.match, *reading["match"]]
    for name, value in chosen.items():
        if dataset == reading["dataset"] and value != getattr(inputs, name):
            log.info("As in the bundle's training, inputs.%s=%s.", name, value)
    return inputs.model_copy(update=chosen)
