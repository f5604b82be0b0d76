"""``ensemble``: ridges and the regional network, stacked inside the fold.

The stack learns from scores that each member gave to subjects it had not been fitted on: exact
leave-one-out scores for a ridge, and inner folds for the network. Everyone is scored from
the modalities that they have.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdd_kedro.arrays import Allocate, Array, Arrays, prefixed, summed, under
from mdd_kedro.data.cohort.availability import availability
from mdd_kedro.data.cohort.people import members
from mdd_kedro.data.cohort.question import TASKS
from mdd_kedro.errors import listed
from mdd_kedro.estimators.training.linear_scores import Kernel, LinearFit, LinearScore, fit_linear
from mdd_kedro.estimators.training.stack import Stack
from mdd_kedro.modalities.correlations import Correlations
from mdd_kedro.modalities.modality import GraphModality, Modality
from mdd_kedro.modalities.preprocessing import FeatureSets, fit_features
from mdd_kedro.modalities.timeseries import TimeSeries
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.links import Link, link_for
from mdd_kedro.validation.model import FittedModel, Kinds, Model, Study
from mdd_kedro.validation.splits import can_teach
from mdd_kedro.validation.targets import describe_weights

if TYPE_CHECKING:
    from mdd_kedro.estimators.training.network_member import NetworkMember


class RidgeMember(NamedTuple):
    name: str
    shares: dict[str, float]  # each representation that it reads, with its share of the kernel
    by_age: bool
    description: str


def ridge_members(name: str, modality: Modality) -> list[RidgeMember]:
    """The ridges on one modality."""
    if not isinstance(modality, Correlations):
        subject = "structure" if name == "structural" else name
        own = name if name == "structural" else f"{name}.ridge"
        return [RidgeMember(own, {modality.vector: 1.0}, False, f"on {subject}")]
    prefix = "" if name == "functional" else f"{name}."
    whose = "" if name == "functional" else f"{name} "
    on_edges = f"on {whose}connectivity (with weights that varied with age)"
    if not isinstance(modality, TimeSeries):
        return [
            RidgeMember(f"{prefix}connectivity", {"tangent": 1.0, "fisher_z": 0.3}, True, on_edges)
        ]
    shares = {"robust_tangent": 1.0, "slow_tangent": 0.3, "fisher_z": 0.3}
    on_signals = f"on the {whose}signals' amplitude and autocorrelation"
    return [
        RidgeMember(f"{prefix}connectivity", shares, True, on_edges),
        RidgeMember(f"{prefix}dynamics", {"dynamics": 1.0}, False, on_signals),
    ]


def _kind(part: LinearScore) -> tuple[str, str]:
    return part.preprocessor.modality, part.preprocessor.representation


def _spread(scores: Array, has: Array, outputs: int) -> Array:
    """One term for everyone, from the scores of those whom the mask marks."""
    term = np.zeros((len(has), 1, outputs))
    term[has, 0] = scores
    return term


@dataclass(frozen=True)
class FittedEnsemble(FittedModel):
    """Its values are each person's ``terms`` and ``scores``: one per ridge, and then the network's."""

    model: Ensemble
    ridges: dict[str, list[LinearScore]]  # a member's score is the sum of its parts
    network: NetworkMember | None  # there is none without a modality that has regions
    stack: Stack
    link: Link
    log: Mapping[str, Any] = field(default_factory=dict)
    ridge_kernels: Mapping[str, Kernel] = field(default_factory=dict)

    def kernels(self, people: People) -> list[tuple[str, Arrays]]:
        kernels = []
        for name, kernel in self.ridge_kernels.items():
            if people.sample.has(self.ridges[name][0].preprocessor.modality).any():
                kernels.append((f"{self.model.name}.{name}", kernel.to_arrays(people)))
        return kernels

    def _has(self, people: People) -> Array:
        return availability(people.sample.subjects, self.model.reads)

    def _features(self, people: People) -> FeatureSets:
        """Of those who have each modality, if anyone has."""
        distinct = {_kind(part): part for parts in self.ridges.values() for part in parts}
        return {
            kind: people.features(part.preprocessor)
            for kind, part in distinct.items()
            if people.sample.has(kind[0]).any()
        }

    def transform(self, people: People, allocate: Allocate) -> Arrays:
        features = self._features(people)
        columns = []
        for parts in self.ridges.values():
            scores = [
                part.score(features[_kind(part)]) for part in parts if _kind(part) in features
            ]
            has = people.sample.has(parts[0].preprocessor.modality)
            columns.append(_spread(np.sum(scores, 0), has, len(people.question.outputs)))
        if self.network:
            columns.append(self.network.terms(features, people))
        terms = np.hstack(columns)
        return {"terms": terms, "scores": self.stack.scores(terms, self._has(people))}

    def predict_from(self, people: People, modalities: Collection[str]) -> Array:
        has = self._has(people) & np.isin(self.model.reads, list(modalities))
        return self.link.predict(self.stack.stacked(people.values(self.model)["terms"].read(), has))

    def predict(self, people: People) -> Array:
        return self.predict_from(people, self.model.reads)

    def _explain_alike(self, people: People, output: int) -> Arrays:
        """For people who all have the same modalities."""
        features = self._features(people)
        (weights,) = self.link.unit * self.stack.weights_for(self._has(people)[:1])
        parts = [
            part.explain(features[_kind(part)], weight, output)
            for ridge, weight in zip(self.ridges.values(), weights, strict=False)
            for part in ridge
            if _kind(part) in features
        ]
        if self.network:
            parts += self.network.explain(
                features, people, float(weights[len(self.ridges)]), output
            )
        return summed(parts)

    def explain(self, people: People, output: int = 0) -> Arrays:
        """A modality that someone lacks has no part in that person's prediction."""
        explained: Arrays = {}
        for rows in members(np.unique(self._has(people), axis=0, return_inverse=True)[1]):
            for name, parts in self._explain_alike(people.select(rows), output).items():
                explained.setdefault(name, np.zeros((len(people), parts.shape[1])))[rows] = parts
        return explained

    def to_arrays(self) -> Arrays:
        parts = [(member, part) for member, own in self.ridges.items() for part in own]
        arrays = {"members": np.array([member for member, _ in parts])}
        arrays |= prefixed("stack.", vars(self.stack)) | self.link.to_arrays()
        for i, (_, part) in enumerate(parts):
            arrays |= prefixed(f"ridge{i}.", part.to_arrays())
        return arrays | (self.network.to_arrays() if self.network else {})


def _shares(names: list[str], stack: Stack, held_out: Array) -> dict[str, float]:
    """Each member's share of the stack of all modalities."""
    size = stack.weights[-1, : len(names)] * held_out.std(0).mean(1)
    shares = (size / max(size.sum(), 1e-12)).round(3).tolist()
    return {f"share.{name}": share for name, share in zip(names, shares, strict=True)}


class Ensemble(Model):
    name = "ensemble"
    title = "Ensemble"
    stage = "ensembles"
    affected_by = ("harmonization", "graphs", "ensemble", "arithmetic")
    tasks = TASKS
    uses_torch = True
    takes_gaps = True
    has_ridges = True
    is_ablated = True
    is_shareable = True
    is_always_explained = True
    rank = 20
    colour = "#1c2530"

    def __init__(self, modalities: Sequence[str]) -> None:
        self.reads = tuple(modalities)

    def _fit_ridges(self, training: TrainingSet, features: FeatureSets) -> dict[str, LinearFit]:
        """Each learns from those who have its modality, if there are enough. ``features`` gets theirs."""
        params = training.params.harmonization
        fits = {}
        for name in self.reads:
            if not can_teach(training.sample.subjects, training.split, training.sample.has(name)):
                continue
            sample = training.sample.having(name)
            for member in ridge_members(name, sample[name]):
                for one in member.shares:
                    features[name, one] = fit_features(sample, name, params, one).kept()
                inputs = [(features[name, one], share) for one, share in member.shares.items()]
                fits[member.name] = fit_linear(inputs, sample, params, member.by_age)
        return fits

    def fit(self, training: TrainingSet) -> FittedEnsemble:
        features: FeatureSets = {}
        fits = self._fit_ridges(training, features)
        has = availability(training.sample.subjects, self.reads)
        names = list(fits)
        modalities = [fit.parts[0].preprocessor.modality for fit in fits.values()]
        needs = [np.isin(self.reads, name)[None] for name in modalities]
        held_out = [
            _spread(fit.held_out, training.sample.has(name), len(training.question.outputs))
            for fit, name in zip(fits.values(), modalities, strict=True)
        ]
        network = None
        log: dict[str, Any] = {}
        if any(isinstance(training.sample[name], GraphModality) for name in modalities):
            from mdd_kedro.estimators.training.network_member import term_needs, train_member

            network, network_terms, log = train_member(features, training)
            names.append("network")
            needs.append(term_needs(list(network.sources), self.reads))
            held_out.append(network_terms)
        terms = np.hstack(held_out)
        owners = np.repeat(np.arange(len(names)), list(map(len, needs)))
        stack = Stack.fit(terms, owners, np.vstack(needs), has, training.targets)
        scores = stack.scores(terms, has)
        training.set_values(self, {"terms": terms, "scores": scores})
        ridges = {name: fit.parts for name, fit in fits.items()}
        log |= {"chosen": _shares(names, stack, scores), "members": names}
        kernels = {name: fit.kernel for name, fit in fits.items() if fit.kernel}
        return FittedEnsemble(self, ridges, network, stack, training.targets.link, log, kernels)

    def load(self, arrays: Arrays, people: People) -> FittedEnsemble:
        ridges: dict[str, list[LinearScore]] = {}
        for i, member in enumerate(arrays["members"].tolist()):
            part = LinearScore.from_arrays(under(f"ridge{i}.", arrays))
            ridges.setdefault(member, []).append(part)
        network = None
        if "design" in arrays:
            from mdd_kedro.estimators.training.network_member import NetworkMember

            network = NetworkMember.from_arrays(arrays, people)
        stack = Stack(**under("stack.", arrays))
        return FittedEnsemble(self, ridges, network, stack, link_for(people.question, arrays))

    def describe(self, study: Study) -> list[str]:
        params = study.params.ensemble
        modalities = {name: study.modalities[name] for name in self.reads}
        own = [one for item in modalities.items() for one in ridge_members(*item)]
        ridges = f"ridge regression {listed([member.description for member in own])}"
        method = "penalised " + ("linear" if study.question.is_score else "logistic")
        if not any(isinstance(modality, GraphModality) for modality in modalities.values()):
            return [
                f"The ensemble stacked {ridges}, by {method} regression on leave-one-out scores."
            ]
        trials = f", after {params.trials} Optuna trials on those inner folds" * bool(params.trials)
        return [
            describe_weights(study),
            f"The ensemble stacked a region-aware graph network with {ridges}, by {method} "
            f"regression on leave-one-out and inner {params.inner_folds}-fold scores{trials}.",
        ]


def models(modalities: Kinds) -> list[Model]:
    return [Ensemble(list(modalities))]
