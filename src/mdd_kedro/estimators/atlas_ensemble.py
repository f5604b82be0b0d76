"""``multi_atlas_ensemble``: one stack over the members of every atlas's ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.question import TASKS
from mdd_kedro.estimators.ensemble import Ensemble
from mdd_kedro.estimators.training.calibration import calibrated
from mdd_kedro.estimators.training.stack import fit_stack
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.links import Link
from mdd_kedro.validation.model import FittedModel, Kinds, Model, Study


def _scores(people: People) -> Array:
    """``[people, members, outputs]``."""
    scores = np.hstack([atlas.values.read() for atlas in people.sample.modalities.values()])
    return scores.reshape(len(people), -1, len(people.question.outputs))


@dataclass(frozen=True)
class FittedStack(FittedModel):
    stack: Array
    link: Link

    def predict(self, people: People) -> Array:
        return self.link.predict(calibrated(_scores(people), self.stack))


class AtlasEnsemble(Model):
    """Its fold has one modality per atlas, which holds the scores of that atlas's members."""

    name = "multi_atlas_ensemble"
    title = "Ensemble of atlases"
    stage = "atlas_ensembles"
    affected_by = ()
    tasks = TASKS
    takes_gaps = True
    rank = 21
    colour = "#5b3a94"

    def __init__(self, modalities: Sequence[str]) -> None:
        self.reads = tuple(modalities)
        self.stacks = Ensemble(modalities)

    def fit(self, training: TrainingSet) -> FittedStack:
        return FittedStack(fit_stack(_scores(training), training.targets), training.targets.link)

    def describe(self, study: Study) -> list[str]:
        return ["The ensemble of atlases stacked all atlases' members alike."]


def models(modalities: Kinds) -> list[Model]:
    return [AtlasEnsemble(list(modalities))]
