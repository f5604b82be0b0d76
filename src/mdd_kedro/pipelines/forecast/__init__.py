"""What a run has left to fit, and about how much time, memory and disk that will take."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from mdd_kedro.engine.scheduler import Scheduler
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.pipelines.fitting import stage_fits
from mdd_kedro.pipelines.forecast.costs import Cost, Sizes, cost_of
from mdd_kedro.pipelines.plan import Plan

STAGES = (
    "harmonizers",
    "vits",
    "structural_graphs",
    "functional_graphs",
    "baselines",
    "networks",
    "ensembles",
    "estimators",
)
"""Each comes after those that it needs."""

_PROBE_SECONDS = 0.0038  # on the idle machine that the costs were measured on
_OVERHEAD_SECONDS = 30  # starting workers, MLflow and the report
_MAIN_PROCESS_BYTES = 0.5e9
_GAIN_OF_THREADS = 0.6  # an exponent


def slowness() -> float:
    """How long one core takes here, relative to that core, for a matrix product and a pass over memory."""
    values = np.ones((2048, 256), np.float32)
    product = np.ones_like(values)  # made beforehand, or the probe would time the allocator
    seconds = []
    with threadpool_limits(1):
        for _ in range(15):
            started = time.thread_time()
            np.matmul(values, values[:256], out=product)
            np.log(product, out=product)
            seconds.append(time.thread_time() - started)
    return float(np.median(seconds)) / _PROBE_SECONDS


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _size(size: float) -> str:
    return f"{max(size / 1e6, 1):.0f} MB" if size < 1e9 else f"{size / 1e9:.1f} GB"


@dataclass(frozen=True)
class StageForecast:
    title: str
    cached: int
    costs: list[Cost | None]  # of each task that is left; ``None`` where it cannot be told
    seconds: float
    memory: float

    @property
    def disk(self) -> float:
        return sum(cost.disk for cost in self.costs if cost)


@dataclass(frozen=True)
class Forecast:
    stages: list[StageForecast]
    shared_bytes: float  # the cohort's features, which all processes map

    @property
    def left(self) -> int:
        return sum(len(stage.costs) for stage in self.stages)

    @property
    def fitting_seconds(self) -> float:
        return sum(stage.seconds for stage in self.stages)

    @property
    def seconds(self) -> float:
        return _OVERHEAD_SECONDS + self.fitting_seconds

    @property
    def memory(self) -> float:
        return _MAIN_PROCESS_BYTES + self.shared_bytes + max(stage.memory for stage in self.stages)

    def table(self) -> str:
        rows = {
            stage.title: {
                "up to date": stage.cached,
                "to do": len(stage.costs),
                "time": _duration(stage.seconds) if stage.seconds else "",
                "disk": _size(stage.disk) if stage.disk else "",
            }
            for stage in self.stages
            if stage.cached or stage.costs
        }
        return pd.DataFrame(rows).T.to_string()

    def summary(self) -> str:
        if not self.left:
            return "Every fit of the cross-validation is up to date."
        disk = sum(stage.disk for stage in self.stages)
        unknown = sum(stage.costs.count(None) for stage in self.stages)
        return (
            f"The cross-validation has {self.left} fits to do. On processors like this one, expect about "
            f"{_duration(self.seconds)}, {_size(self.memory)} of memory and {_size(disk)} of disk."
        ) + f" That leaves out {unknown} fits of declared models." * bool(unknown)


def forecast(plan: Plan, stages: Mapping[str, Stage], scheduler: Scheduler) -> Forecast:
    """``stages`` are those of the run, in the order of ``STAGES``."""
    sizes = {
        atlas: Sizes.of(data.open(), plan.splits[0], plan.params)
        for atlas, data in plan.data.items()
    }
    pace = slowness() / scheduler.threads**_GAIN_OF_THREADS
    entries: dict[str, Entries] = {}
    forecasts = []
    for name, stage in stages.items():
        fits = stage_fits(name, plan, entries)
        entries[name] = {key: stage.entry(fit.task) for key, fit in fits.items()}
        distinct = {fit.task.key: fit for fit in fits.values()}.values()
        costs = [
            cost_of(fit.step, sizes[fit.atlas])
            for fit in distinct
            if not stage.entry(fit.task).is_sound()
        ]
        known = [cost for cost in costs if cost]
        at_once = min(scheduler.workers, len(known))
        seconds = [cost.seconds for cost in known]
        wall = max(sum(seconds) / at_once, *seconds) * pace if known else 0
        memory = at_once * max((cost.memory for cost in known), default=0)
        forecasts.append(
            StageForecast(stage.title, len(distinct) - len(costs), costs, wall, memory)
        )
    return Forecast(forecasts, max(own.feature_bytes for own in sizes.values()))
