"""Kedro's project settings."""

import logging

from kedro_viz.integrations.kedro.run_hooks import PipelineRunStatusHook

from mdd_kedro.config.loader import StudyConfigLoader
from mdd_kedro.hooks import StudyHooks

# Of Kedro-Viz's two hooks, this one fills its Workflow tab. The other reloads every dataset to size it.
HOOKS = (StudyHooks(), PipelineRunStatusHook())
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry", "kedro-viz")
logging.getLogger("kedro_viz.integrations.kedro").setLevel(logging.ERROR)

CONFIG_LOADER_CLASS = StudyConfigLoader
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "merge_strategy": {"parameters": "soft"},
}
