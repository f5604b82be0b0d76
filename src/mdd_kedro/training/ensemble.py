"""The ensemble: a ridge on each kind of feature and the regional network, stacked inside the fold.

The stack learns from scores that each member gave to subjects it had not been fitted on: exact
leave-one-out scores for a ridge, and inner folds for the network.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.special import expit

from mdd_kedro.arrays import Array, prefixed, under
from mdd_kedro.guard import require_unseen
from mdd_kedro.models.regional import RegionalNetwork
from mdd_kedro.models.ridge import fit_calibration
from mdd_kedro.training.baselines import LinearModel, fit_linear
from mdd_kedro.training.loop import Inputs, Trainer, evaluate
from mdd_kedro.training.networks import Graphs, graph_inputs, load_weights, weights_of
from mdd_kedro.training.regional_inputs import regional_graphs
from mdd_kedro.training.runtime import Runtime
from mdd_kedro.training.sample import Sample
from mdd_kedro.training.splits import Split, deal
from mdd_kedro.training.views import KINDS, View, Viewed

if TYPE_CHECKING:
    from mdd_kedro.parameters import EnsembleParams, Parameters

_STACK_PENALTY = 10.0


def fit_stack(held_out: Array, labels: Array) -> Array:
    """Return a positive weight for each column of scores, and then the intercept."""
    return fit_calibration(held_out, labels, _STACK_PENALTY)


def stacked(scores: Array, stack: Array) -> Array:
    return np.asarray(expit(scores @ stack[:-1] + stack[-1]))


def _logits(network: RegionalNetwork, inputs: Inputs, rows: Array, runtime: Runtime) -> Array:
    return evaluate(network.eval(), inputs, rows, runtime).double().diff()[:, 0].cpu().numpy()


@dataclass(frozen=True)
class Ensemble:
    linear: dict[str, LinearModel]
    networks: list[RegionalNetwork]  # one per inner fold; their scores are averaged
    stack: Array
    neighbours: int

    @property
    def members(self) -> list[str]:
        return [*self.linear, "network"]

    def views(self, sample: Sample, rows: Array) -> dict[str, Viewed]:
        distinct = {model.view.kind: model.view for model in self.linear.values()}
        return {kind: view.of(sample, rows) for kind, view in distinct.items()}

    def scores(self, sample: Sample, rows: Array, runtime: Runtime) -> Array:
        """Return ``[rows, members]``."""
        views = self.views(sample, rows)
        inputs = graph_inputs(regional_graphs(views, sample.layout, self.neighbours), runtime)
        logits = [
            _logits(network, inputs, np.arange(len(rows)), runtime) for network in self.networks
        ]
        return np.column_stack(
            [*(m.decision(views[m.view.kind]) for m in self.linear.values()), np.mean(logits, 0)]
        )

    def test_scores(self, sample: Sample, test: Array, runtime: Runtime) -> Array:
        """As ``scores``, but raise if a test subject was trained on."""
        for model in self.linear.values():
            require_unseen("The ensemble", model.view.harmonizer.trained_on, sample.ids[test])
        return self.scores(sample, test, runtime) if len(test) else np.empty((0, len(self.members)))

    def to_arrays(self) -> dict[str, Array]:
        first = self.networks[0]
        arrays = {
            "stack": self.stack,
            "kinds": np.array(list(self.linear)),
            "shapes": np.array(first.shapes),
            "design": np.array(
                [len(self.networks), self.neighbours, first.width, first.corresponding]
            ),
        }
        for kind, model in self.linear.items():
            arrays |= prefixed(f"{kind}.", model.to_arrays())
        for i, network in enumerate(self.networks):
            arrays |= prefixed(f"network{i}.", weights_of(network))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], runtime: Runtime) -> Ensemble:
        count, neighbours, width, corresponding = arrays["design"].tolist()
        networks = [
            RegionalNetwork(arrays["shapes"].tolist(), bool(corresponding), width)
            for _ in range(count)
        ]
        for i, network in enumerate(networks):
            load_weights(network, under(f"network{i}.", arrays), runtime)
        linear = {
            kind: LinearModel.from_arrays(under(f"{kind}.", arrays))
            for kind in arrays["kinds"].tolist()
        }
        return cls(linear, networks, arrays["stack"], neighbours)


@dataclass(frozen=True)
class EnsembleFit:
    ensemble: Ensemble
    held_out: Array  # [known subjects, members]
    trials: list[dict[str, Any]]

    def choices(self) -> dict[str, Any]:
        """Each member's share of the stack."""
        size = self.ensemble.stack[:-1] * self.held_out.std(0)
        shares = (size / max(size.sum(), 1e-12)).round(3).tolist()
        return {
            f"share.{name}": share
            for name, share in zip(self.ensemble.members, shares, strict=True)
        }


class InnerFolds:
    """Fits the network once per inner fold of the known subjects."""

    def __init__(
        self, graphs: list[Graphs], sample: Sample, split: Split, folds: int, runtime: Runtime
    ) -> None:
        self.shapes = [one.nodes(np.arange(1)).shape[1:] for one in graphs]
        self.corresponding = (
            len(graphs) > 1 and sample.layout is not None and sample.layout.is_voxels
        )
        self.inputs, self.runtime = graph_inputs(graphs, runtime), runtime
        self.labels = sample.labels[split.known]
        part = deal(sample.subjects.iloc[split.known], folds, np.random.default_rng(split.seed))
        self.splits = [
            replace(
                split,
                seed=split.seed + int(i),
                train=np.flatnonzero(part != i),
                validation=np.flatnonzero(part == i),
            )
            for i in np.unique(part)
        ]

    def fit(
        self, params: EnsembleParams, name: str = "final"
    ) -> tuple[list[RegionalNetwork], Array]:
        """Return the networks, and each subject's score from the one that did not train on it."""
        networks, held_out = [], np.empty(len(self.labels))
        for i, split in enumerate(self.splits):
            torch.manual_seed(split.seed)
            network = RegionalNetwork(self.shapes, self.corresponding, params.width, params.dropout)
            runtime = self.runtime.for_part(f"{name}-{i}")
            Trainer(network, self.inputs, self.labels, split, params, runtime, network.head).fit(
                params
            )
            held_out[split.validation] = _logits(network, self.inputs, split.validation, runtime)
            networks.append(network)
        return networks, held_out


def fit_ensemble(sample: Sample, split: Split, params: Parameters, runtime: Runtime) -> EnsembleFit:
    rows, settings, k = split.known, params.ensemble, params.graph.neighbours
    labels, kinds = (
        sample.labels[rows],
        [kind for modality in sample.modalities for kind in KINDS[modality]],
    )
    views = {kind: View.fit(kind, sample, rows, params.harmonization) for kind in kinds}
    fits = {
        kind: fit_linear(viewed, labels, params.harmonization) for kind, viewed in views.items()
    }
    if "tangent" in views:
        fits["tangent_by_age"] = fit_linear(
            views["tangent"], labels, params.harmonization, by_age=True
        )
    inner = InnerFolds(
        regional_graphs(views, sample.layout, k), sample, split, settings.inner_folds, runtime
    )
    trials: list[dict[str, Any]] = []
    if settings.trials:
        from mdd_kedro.training.tuning import tune

        settings, trials = tune(lambda *args: inner.fit(*args)[1], labels, settings, split.seed)
    networks, network_scores = inner.fit(settings)
    held_out = np.column_stack([*(fit.held_out for fit in fits.values()), network_scores])
    linear = {kind: fit.model for kind, fit in fits.items()}
    return EnsembleFit(Ensemble(linear, networks, fit_stack(held_out, labels), k), held_out, trials)


def across_atlases(held_out: list[Array], test_scores: list[Array], labels: Array) -> Array:
    """Stack the members of several atlases' ensembles; return the test probabilities."""
    return stacked(np.hstack(test_scores), fit_stack(np.hstack(held_out), labels))
