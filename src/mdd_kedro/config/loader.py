"""Loads the parameters, validates them, and tells the catalog where this study's files go."""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

from kedro.config import OmegaConfigLoader

from mdd_kedro.config.params_text import DRY_RUN
from mdd_kedro.config.study_names import latest_results, study_name
from mdd_kedro.config.validation import validate
from mdd_kedro.data.atlases import catalogue
from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.registry import require_known_names
from mdd_kedro.modalities.kinds import declared_kinds
from mdd_kedro.parameters import Parameters

warnings.filterwarnings(
    "ignore", "register_new_resolver", module="kedro"
)  # Kedro 1.7 on OmegaConf 2.4


_VIEWER = "kedro_viz.integrations.kedro.data_loader"  # loaded by `kedro viz` alone


def _absolute(path: str | None) -> str | None:
    return None if path is None else str(Path(path).expanduser().resolve())


def resolve(params: Parameters) -> Parameters:
    """Name the study, and make input paths absolute so that workers find them too."""
    if params.cohort is not None and not (
        params.cohort and Path(params.cohort).expanduser().exists()
    ):
        raise StudyError(f"cohort={params.cohort} does not exist. Check the path.")
    cohort = params.cohort and str(Path(params.cohort).expanduser().absolute())
    return params.model_copy(
        update={
            "study": study_name(params),
            "cohort": _absolute(cohort) if cohort and Path(cohort).is_dir() else cohort,
            "atlas": [path or name for name, path in catalogue.parse(params.atlas).items()],
            "bundle": _absolute(params.bundle),
            "atlas_dir": _absolute(params.atlas_dir),
            "atlas_names": _absolute(params.atlas_names),
            "data_dir": str(Path(params.data_dir).expanduser()),
            "structural_tables": [_absolute(path) for path in params.structural_tables],
            "inputs": params.inputs.model_copy(
                update={"phenotypes": _absolute(params.inputs.phenotypes)}
            ),
        }
    )


def _with_bundles_atlas(params: Parameters, atlas_is_given: bool) -> Parameters:
    if params.bundle is None:
        return params
    from mdd_kedro.bundle.storage import read_manifest

    atlas = read_manifest(Path(params.bundle).expanduser())["description"]["atlas"]
    if atlas_is_given and list(catalogue.parse(params.atlas)) != [atlas]:
        raise StudyError(
            f"The bundle was trained on atlas {atlas}, not {' and '.join(params.atlas)}. "
            "Leave atlas out."
        )
    return params.model_copy(update={"atlas": [atlas]})


def _latest_study(params: Parameters) -> Parameters:
    """The study to show in Kedro-Viz, with the parameters that it was run with."""
    if (folder := latest_results(params.data_dir)) is not None:
        stored = json.loads((folder / "run.json").read_text("utf-8"))["parameters"]
        params = validate(stored | {"data_dir": params.data_dir})
    print(
        f"Showing the study {params.study}. For another, add --params study=<name>,atlas=<atlas>."
    )
    return params


class StudyConfigLoader(OmegaConfigLoader):
    """Adds the globals that ``catalog.yml`` builds its paths from."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        given = dict(self["parameters"])
        is_dry_run = given.pop(DRY_RUN, False)
        params = validate(given)
        if params.bundle is None:  # a bundle has models of its own
            require_known_names(params, declared_kinds(params.modalities))
        is_named = params.study is not None or bool(self.runtime_params)
        params = resolve(_with_bundles_atlas(params, "atlas" in self.runtime_params))
        if _VIEWER in sys.modules and not is_named:
            params = _latest_study(params)
        self["parameters"] = params.model_dump()
        self["globals"] = self._globals | {
            "cohort": params.cohort,
            "bundle": params.bundle,
            "data_dir": params.data_dir,
            "results_dir": f"{params.data_dir}/{DRY_RUN}" if is_dry_run else params.data_dir,
            "study": params.study,
            "atlases": list(catalogue.parse(params.atlas)),
            "selection": "+".join(catalogue.parse(params.atlas)),
        }
