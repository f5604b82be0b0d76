"""Fits the steps of each fold through the cache, and opens a fold from what is stored."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdd_kedro.arrays import Arrays, Rows, prefixed
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import CHECKPOINT, Entry, Record, Task, allocate
from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.shared_steps import Harmonization
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.modalities.table import Table
from mdd_kedro.parameters import Parameters
from mdd_kedro.pipelines.plan import Partition, Plan
from mdd_kedro.validation.fold import Fold, People
from mdd_kedro.validation.model import Fitted, Model, Step, with_needs, with_stacked

PREDICTED = "output.predicted"
ABLATED = "output.ablated"
_OUTPUT = "output."  # a stored fit's other arrays are the step's own
_TRAINED_ON = "output.trained_on"
_OF_EVERYONE = "output.everyone."
_OF_KNOWN = "output.known."
_OF_TEST = "output.test."
_RIDGES = "output.ridges"
_KERNEL = "output.kernel"
TEST_SCORES = f"{_OF_TEST}scores"  # of an ensemble's members


def stored_kernels(entry: Entry) -> list[tuple[str, Arrays]]:
    """What ``Fold.kernels`` gave."""
    return [
        (name, entry.arrays(f"{_KERNEL}{i}.")) for i, name in enumerate(entry[_RIDGES].tolist())
    ]


def own_arrays(entry: Entry) -> Arrays:
    """What ``Step.load`` takes."""
    if reason := entry.meta.get("not_stored"):
        raise StudyError(
            f"A model could not be stored, so it cannot be bundled or explained. {reason}"
        )
    return {name: array for name, array in entry.arrays().items() if not name.startswith(_OUTPUT)}


@dataclass(frozen=True)
class StoredFold:
    """A fold with some of its steps fitted."""

    partition: Partition
    fitted: list[tuple[Step[Fitted], Entry]]
    params: Parameters

    @property
    def key(self) -> str:
        return fingerprint([entry.key for _, entry in self.fitted])

    def open(self, checkpoint: Path | None = None) -> Fold:
        fold = Fold(self.partition.data.open(), self.partition.split, self.params, checkpoint)
        for step, entry in self.fitted:
            fold.restore(step, own_arrays(entry), entry.arrays(_OF_EVERYONE), entry[_TRAINED_ON])
        return fold


@dataclass(frozen=True)
class Fits:
    """The stored fits of a study, by stage and then by partition."""

    stages: dict[str, Entries]

    def entry(self, partition: Partition, step: Step[Fitted]) -> Entry:
        return self.stages[step.stage][partition.name(step.name)]

    def fold(
        self, partition: Partition, steps: Iterable[Step[Fitted]], params: Parameters
    ) -> StoredFold:
        """The fold with these steps, and all that they need."""
        fitted = [(step, self.entry(partition, step)) for step in with_needs(steps)]
        return StoredFold(partition, fitted, params)


def _outputs(workspace: Path, fold: Fold, step: Step[Fitted]) -> Arrays:
    """A model's predictions, or a shared step's values for everyone."""

    def values(prefix: str, people: People) -> Arrays:
        made = people.values(step, lambda name, shape: allocate(workspace, prefix + name, shape))
        return {prefix + name: rows.source for name, rows in made.items()}

    if not isinstance(step, Model):
        return values(_OF_EVERYONE, fold.everyone) if step.stores_values else {}
    if not len(fold.testing):
        return {}
    outputs = {PREDICTED: fold.predict(step), ABLATED: fold.ablate(step)}
    kernels = fold.kernels(step)
    outputs[_RIDGES] = np.array([name for name, _ in kernels], str)
    for i, (_, arrays) in enumerate(kernels):
        outputs |= prefixed(f"{_KERNEL}{i}.", arrays)
    if len(tested := fold.testing.served_by(step)):
        outputs |= values(_OF_KNOWN, fold.training_of(step)) | values(_OF_TEST, tested)
    return outputs


def _record(workspace: Path, fold: Fold, step: Step[Fitted]) -> Record:
    fitted = fold.fit(step)
    arrays = _outputs(workspace, fold, step) | {_TRAINED_ON: fold.trained_on[step.key]}
    try:
        return Record(arrays | fitted.to_arrays(), dict(fitted.log))
    except StudyError as error:  # its predictions stand all the same
        return Record(arrays, dict(fitted.log) | {"not_stored": str(error)})


def _fit(workspace: Path, stored: StoredFold, step: Step[Fitted]) -> Record:
    return _record(workspace, stored.open(workspace / CHECKPOINT), step)


def _steps(plan: Plan, stage: str) -> list[Step[Fitted]]:
    """Every modality is harmonised, since the report and a bundle's flags read that too."""
    wanted = [*map(Harmonization, plan.modalities), *with_stacked(plan.models)]
    return [step for step in with_needs(wanted) if step.stage == stage]


class PlannedFit(NamedTuple):
    step: Step[Fitted]
    atlas: str
    task: Task


def stage_fits(stage: str, plan: Plan, earlier: dict[str, Entries]) -> dict[str, PlannedFit]:
    """Each of the stage's steps in each fold. The ``earlier`` stages need not have run yet."""
    fits = {}
    for step in _steps(plan, stage):
        settings = step.settings(plan.params)
        for partition in plan.partitions(step):
            stored = Fits(earlier).fold(partition, step.needs, plan.params)
            key = fingerprint(step.key, settings, partition.key(step), stored.key)
            task = Task(key, _fit, (stored, step), code=step.code(), with_torch=step.uses_torch)
            fits[partition.name(step.name)] = PlannedFit(step, partition.data.atlas, task)
    return fits


def fit_stage(stage: str, plan: Plan, cache: Stage, **earlier: Entries) -> Entries:
    """Fit the stage's steps, given the ``earlier`` stages that they need."""
    return cache.run({name: fit.task for name, fit in stage_fits(stage, plan, earlier).items()})


def _fit_stack(
    workspace: Path, partition: Partition, model: Model, members: Entries, params: Parameters
) -> Record:
    split = partition.split
    order = np.argsort(np.r_[split.known, split.test])
    atlases = {}
    for atlas, entry in members.items():
        scores = np.vstack([entry[f"{_OF_KNOWN}scores"], entry[TEST_SCORES]])
        atlases[atlas] = Table(Rows(scores.reshape(len(scores), -1), order))
    return _record(workspace, Fold(Sample(partition.data.subjects, atlases), split, params), model)


def fit_stacks(plan: Plan, cache: Stage, fits: Fits) -> Entries:
    """Fit the models that stack another's scores: once per fold, but listed under every atlas."""
    tasks = {}
    for model in plan.models:
        for partition in plan.partitions(model) if model.stacks else []:
            assert model.stacks is not None
            members = {
                atlas: fits.entry(Partition(data, partition.split), model.stacks)
                for atlas, data in plan.data.items()
            }
            key = fingerprint(model.key, [entry.key for entry in members.values()])
            arguments = (partition, model, members, plan.params)
            tasks[partition.name(model.name)] = Task(key, _fit_stack, arguments, code=model.code())
    return cache.run(tasks)
