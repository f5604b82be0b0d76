"""What a run needs around its nodes: the study's lock, workers for its tasks, and a forecast."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.framework.project import pipelines

from mdd_kedro.config.params_text import DRY_RUN
from mdd_kedro.data.atlases import catalogue
from mdd_kedro.engine.files import remove_drafts
from mdd_kedro.engine.locks import lock_results
from mdd_kedro.engine.scheduler import Scheduler
from mdd_kedro.errors import StudyError
from mdd_kedro.parameters import Parameters

log = logging.getLogger(__name__)


class StudyHooks:
    def __init__(self) -> None:
        self._resources = ExitStack()
        self._scheduler = Scheduler(Parameters(workers=1))
        self._is_dry = False
        self._to_make: set[str] = set()

    @hook_impl
    def before_pipeline_run(self, run_params: dict[str, Any], pipeline: Any, catalog: Any) -> None:
        self.release()
        if "earlier_results" not in catalog:
            raise StudyError(
                "conf/base/catalog.yml is of an earlier version. Move ./conf aside, run "
                "`mdd-kedro config`, and carry your parameters over."
            )
        params = Parameters.model_validate(catalog.load("parameters"))
        data_dir = Path(run_params["project_path"], params.data_dir)
        self._is_dry = DRY_RUN in (run_params["runtime_params"] or {})
        whole = pipelines[run_params["pipeline_names"][0]] if self._is_dry else pipeline
        self._to_make = whole.all_outputs()
        for atlas in () if self._is_dry else catalogue.parse(params.atlas):
            results = data_dir / "08_reporting" / str(params.study) / atlas
            lock_results(results, self._resources)
            remove_drafts(results)
        self._scheduler = Scheduler(params, shared_folder=data_dir)
        self._resources.callback(self._scheduler.close)

    @hook_impl
    def before_node_run(self, node: Any, catalog: Any) -> dict[str, Any] | None:
        """Give a node that takes the ``cache`` its own part of it: the stage of its output."""
        if "cache" not in node.inputs:
            return None
        (output,) = node.outputs
        return {"cache": catalog.get(output).stage(self._scheduler)}

    @hook_impl
    def after_node_run(self, outputs: dict[str, Any], catalog: Any) -> None:
        """Once the cohort is known, say what lies ahead."""
        if "plan" not in outputs:
            return
        from mdd_kedro.pipelines.forecast import STAGES, forecast

        if not (names := [name for name in STAGES if name in self._to_make]):
            return
        stages = {name: catalog.get(name).stage(self._scheduler) for name in names}
        ahead = forecast(outputs["plan"], stages, self._scheduler)
        self._scheduler.expect(ahead.fitting_seconds)
        if self._is_dry:
            log.info("\n%s\n", ahead.table())
        if self._is_dry or ahead.left:
            log.info("%s", ahead.summary())

    @hook_impl
    def after_pipeline_run(self) -> None:
        self.release()

    @hook_impl
    def on_pipeline_error(self) -> None:
        self.release()

    def release(self) -> None:
        self._resources.close()
