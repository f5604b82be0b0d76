"""What one fit costs, by the sizes of the cohort. The factors were measured on one core with AVX2."""

import math
from dataclasses import dataclass
from functools import singledispatch

from mdd_kedro.estimators.covariates import CovariatesOnly
from mdd_kedro.estimators.ensemble import Ensemble, ridge_members
from mdd_kedro.estimators.graph_networks import GraphNetwork
from mdd_kedro.estimators.linear import Ridge
from mdd_kedro.estimators.shared_steps import Embedding, Harmonization, Neighbours
from mdd_kedro.estimators.training.linear_scores import MAX_DUAL_SUBJECTS
from mdd_kedro.modalities.modality import GraphModality
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.models import Schedule
from mdd_kedro.validation.model import Fitted, Step
from mdd_kedro.validation.splits import Split

_WORKER_BYTES = 0.8e9  # with PyTorch loaded
_MOST_RESIDENT_BYTES = 0.4e9
_MATRIX_FLOPS = 70e9
_VIT_FLOPS = 44e9
_USUAL_EPOCHS = 10  # before a graph network stalls, on a cohort large enough to need no more
_USUAL_STEPS = 100  # by which a graph network has learned a small cohort


@dataclass(frozen=True)
class Cost:
    seconds: float
    disk: float
    memory: float = _WORKER_BYTES

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.seconds + other.seconds, self.disk + other.disk, max(self.memory, other.memory)
        )


@dataclass(frozen=True)
class Sizes:
    sample: Sample
    params: Parameters
    people: int
    train: int
    known: int

    @classmethod
    def of(cls, sample: Sample, split: Split, params: Parameters) -> "Sizes":
        return cls(sample, params, len(sample), len(split.train), len(split.known))

    def features(self, name: str) -> int:
        return self.sample[name].values.n_features

    def regions(self, name: str) -> int:
        modality = self.sample[name]
        return len(modality.regions()) if isinstance(modality, GraphModality) else 0

    @property
    def feature_bytes(self) -> int:
        return 4 * self.people * sum(map(self.features, self.sample.modalities))

    def holding(self, values: float) -> float:
        """The memory of a worker that reads so many values of each person."""
        return _WORKER_BYTES + 2 * min(4 * self.people * values, _MOST_RESIDENT_BYTES)


def _steps(schedule: Schedule, people: float, fewest: int) -> float:
    batches = math.ceil(people / schedule.batch_size)
    return min(schedule.epochs * batches, max(fewest, _USUAL_EPOCHS * batches))


def _harmonising(sizes: Sizes, features: int) -> Cost:
    numbers = 24 + 3 * sizes.sample.subjects["site"].nunique()  # stored for each feature
    return Cost(
        0.03 + 1e-8 * sizes.known * features, 4 * numbers * features, sizes.holding(features)
    )


def _ridge(sizes: Sizes, name: str, representation: str) -> Cost:
    features = 2 * sizes.regions(name) if representation == "dynamics" else sizes.features(name)
    part = min(sizes.known, MAX_DUAL_SUBJECTS)
    seconds = sizes.known * (
        2e-8 * features + 2 * part * features / _MATRIX_FLOPS + 3e-10 * part**2
    )
    if "tangent" in representation:
        seconds += 4.5e-10 * sizes.people * sizes.regions(name) ** 3
    kernel = 4 * sizes.people * sizes.known * (part == sizes.known)
    return _harmonising(sizes, features) + Cost(seconds, kernel)


@singledispatch
def cost_of(step: Step[Fitted], sizes: Sizes) -> Cost | None:
    """``None`` for a model of the user's or of the shelf."""
    return None


@cost_of.register
def _(step: CovariatesOnly, sizes: Sizes) -> Cost:
    return Cost(0.08, 0, 0)


@cost_of.register
def _(step: Harmonization, sizes: Sizes) -> Cost:
    return _harmonising(sizes, sizes.features(step.name))


@cost_of.register
def _(step: Neighbours, sizes: Sizes) -> Cost:
    regions = sizes.regions(step.name)
    disk = 6 * sizes.people * regions * sizes.params.graph.neighbours
    return Cost(0.05 + 2.4e-8 * sizes.people * regions**2, disk)


@cost_of.register
def _(step: Ridge, sizes: Sizes) -> Cost:
    (name,) = step.reads
    return sum((_ridge(sizes, name, one) for one in sizes.sample[name].linear_choices), Cost(0, 0))


@cost_of.register
def _(step: Embedding, sizes: Sizes) -> Cost:
    """As a rule, no epoch beats its rival, and so it ends with its patience."""
    vit = sizes.params.vit
    tokens = sizes.regions(step.name) + 1
    features = sizes.features(step.name)
    weights = vit.layers * (4 * vit.width**2 + 2 * vit.width * vit.mlp_width)
    flops = 2 * tokens * (weights + 2 * vit.layers * tokens * vit.width) + 4 * features * vit.width
    passes = min(vit.epochs, vit.patience) * (2 * sizes.train + sizes.known) + sizes.people
    disk = 4 * (sizes.people * tokens * vit.width + weights + min(features, 32**3) * vit.width)
    cost = Cost(passes * flops / _VIT_FLOPS, disk, sizes.holding(features) + 0.3e9)
    return cost + Cost(_ridge(sizes, step.name, "values").seconds, 0)


@cost_of.register
def _(step: GraphNetwork, sizes: Sizes) -> Cost:
    regions = [sizes.regions(name) for name in step.reads]
    pairs = sum(regions) ** 2 - sum(own**2 for own in regions) if step.attends_across else 0
    fusion = sizes.params.fusion
    per_step = (1e-4 * sum(regions) + 8e-7 * pairs) * fusion.batch_size / 16
    seconds = per_step * _steps(fusion, sizes.train, _USUAL_STEPS)
    seconds += (
        sizes.train
        * sum(own**2 for own in regions)
        * (1e-8 + 2 * min(sizes.train, 1500) / _MATRIX_FLOPS)
    )
    if len(regions) > 1:
        seconds += sum(_ridge(sizes, name, "values").seconds for name in step.reads)
    return Cost(seconds, 0.6e6, sizes.holding(sum(own**2 for own in regions)))


@cost_of.register
def _(step: Ensemble, sizes: Sizes) -> Cost:
    params = sizes.params.ensemble
    ridges = (
        _ridge(sizes, name, one)
        for name in step.reads
        for member in ridge_members(name, sizes.sample[name])
        for one in member.shares
    )
    fits = params.inner_folds * (1 + params.trials)
    steps = fits * _steps(params, sizes.train * (1 - 1 / params.inner_folds), params.min_steps)
    per_step = 1.2e-4 * sum(map(sizes.regions, step.reads)) * params.batch_size / 32
    return sum(ridges, Cost(steps * per_step, 1e6))
