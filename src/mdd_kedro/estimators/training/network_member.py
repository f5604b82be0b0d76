"""The ensemble's network, fitted once per inner fold. No label has a part in its graphs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mdd_kedro.arrays import Array, Arrays, prefixed, under
from mdd_kedro.data.cohort.availability import availability
from mdd_kedro.data.scans.connectivity import to_matrices
from mdd_kedro.errors import require_extra
from mdd_kedro.estimators.shared_steps import graph_modality
from mdd_kedro.estimators.training.gradients import integrate
from mdd_kedro.estimators.training.loop import Progress, Trainer, evaluate
from mdd_kedro.estimators.training.runtime import Feed, Inputs, Runtime
from mdd_kedro.estimators.training.stack import midpoints, usable_terms
from mdd_kedro.estimators.training.tensors import graph_inputs, load_weights, one_batch, weights_of
from mdd_kedro.modalities.features.graphs import Graphs
from mdd_kedro.modalities.matrices import Matrices
from mdd_kedro.modalities.modality import GraphModality, Modality
from mdd_kedro.modalities.preprocessing import Features, FeatureSets
from mdd_kedro.nn.gat import Graph
from mdd_kedro.nn.regional import RegionalNetwork
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.splits import Split, inner_splits

if TYPE_CHECKING:
    from mdd_kedro.parameters.models import EnsembleParams

_FEWEST_FOR_A_CENTRE = 20


def _connectivity_graphs(edges: Features, rows_from: Features, k: int) -> Graphs:
    """Edges as in Algorithm 2. A node holds its row of ``rows_from``, and its strength."""
    assert isinstance(edges.modality, Matrices)

    def nodes(rows: Array) -> Array:
        matrices = to_matrices(rows_from.standardised(rows))
        strength = to_matrices(edges.standardised(rows)).sum(2, keepdims=True)
        return np.concatenate([matrices, strength - strength.mean(1, keepdims=True)], 2)

    return Graphs.connect(nodes, partial(edges.modality.strength, edges), len(edges), k)


def _graphs(features: FeatureSets, name: str, representation: str, k: int) -> Graphs:
    """Of those who have the modality."""
    own = features[name, representation]
    assert isinstance(own.modality, GraphModality)
    if isinstance(own.modality, Matrices):
        return _connectivity_graphs(features[name, own.modality.vector], own, k)
    return own.modality.graphs(own, k)


def term_needs(sources: Sequence[str], modalities: Sequence[str]) -> Array:
    """``[terms, modalities]``, for a network on the graphs of ``sources``."""
    return np.array([np.isin(modalities, pair) for pair in product(sources, repeat=2)])


def _terms(network: RegionalNetwork, graphs: Inputs, rows: Array, runtime: Runtime) -> Array:
    return evaluate(network.eval().terms, graphs, rows, runtime).double().cpu().numpy()


@dataclass(frozen=True)
class NetworkMember:
    networks: list[RegionalNetwork]  # one per inner fold; their terms are averaged
    centres: Array  # of the averaged terms
    sources: dict[str, str]  # for each modality, the representation that its nodes hold
    neighbours: int

    def _graphs(self, features: FeatureSets, people: People) -> list[Graphs]:
        graphs = []
        for source, shape in zip(self.sources.items(), self.networks[0].shapes, strict=True):
            if source in features:
                own = _graphs(features, *source, self.neighbours)
                graphs.append(own.spread_over(people.sample.has(source[0])))
            else:
                graphs.append(Graphs.blank(len(people), shape))
        return graphs

    def terms(self, features: FeatureSets, people: People) -> Array:
        runtime = Runtime.of(people.params)
        inputs = graph_inputs(self._graphs(features, people), runtime)
        terms = [_terms(network, inputs, people.rows, runtime) for network in self.networks]
        return np.asarray(np.mean(terms, 0) - self.centres)

    def explain(
        self, features: FeatureSets, people: People, factor: float, output: int
    ) -> list[Arrays]:
        """For people who all have the same modalities."""
        device = Runtime.of(people.params).device
        graphs = [one_batch(one, device) for one in self._graphs(features, people)]
        own = [source in features for source in self.sources.items()]
        has = torch.tensor([own], dtype=torch.float32, device=device)

        def logits(*points: Graph) -> Tensor:
            return factor * torch.stack([network(has, *points) for network in self.networks]).mean(
                0
            )

        baselines = [torch.zeros_like(graph.nodes) for graph in graphs]
        integrated = integrate(logits, graphs, baselines, output)
        parts = []
        for name, part in compress(zip(self.sources, integrated, strict=True), own):
            modality = graph_modality(people, name)
            if isinstance(modality, Matrices):  # the last feature is the region's strength
                parts.append({f"{name}.regions": part[..., -1]})
                part = part[..., :-1]
            parts.append(prefixed(f"{name}.", modality.locate_nodes(part)))
        return parts

    def to_arrays(self) -> Arrays:
        first = self.networks[0]
        arrays = {
            "sources": np.array(list(self.sources.items())),
            "shapes": np.array(first.shapes),
            "corresponding": np.array(first.corresponding),
            "centres": self.centres,
            "design": np.array([len(self.networks), self.neighbours, first.width]),
        }
        for i, network in enumerate(self.networks):
            arrays |= prefixed(f"network{i}.", weights_of(network))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, people: People) -> NetworkMember:
        count, neighbours, width = arrays["design"].tolist()
        design = (arrays["shapes"].tolist(), arrays["corresponding"].tolist(), width)
        outputs = people.question.network_outputs
        networks = [RegionalNetwork(*design, outputs=outputs) for _ in range(count)]
        for i, network in enumerate(networks):
            load_weights(network, under(f"network{i}.", arrays), Runtime.of(people.params))
        return cls(networks, arrays["centres"], dict(arrays["sources"].tolist()), neighbours)


class InnerFit(NamedTuple):
    networks: list[RegionalNetwork]
    centres: Array
    held_out: Array  # each subject's terms from the network that never saw that subject
    progress: list[Progress]

    @property
    def stopping_loss(self) -> float:
        return float(np.mean([one.least_loss for one in self.progress]))


def _corresponding(sources: Sequence[Modality]) -> list[list[bool]]:
    """Which two modalities have the same regions of the atlas."""
    return [
        [a.uses_atlas and b.uses_atlas and list(a.regions()) == list(b.regions()) for b in sources]
        for a in sources
    ]


class InnerFolds:
    """Fits the network once per inner fold of the known subjects.

    Each fit stops on validation subjects of its own. Stopping on the inner fold would flatter the
    scores that the stack learns from.
    """

    def __init__(self, graphs: Mapping[str, Graphs], training: TrainingSet) -> None:
        """``graphs`` are of those who have each modality."""
        params = training.params
        sample = training.sample
        has = availability(sample.subjects, list(graphs))
        self.usable = usable_terms(term_needs(list(graphs), list(graphs)), has)
        self.shapes = [one.shape for one in graphs.values()]
        self.corresponding = _corresponding([sample[name] for name in graphs])
        self.outputs = training.question.network_outputs
        self.runtime = Runtime.of(params, training.checkpoint)
        everyones = [one.spread_over(sample.has(name)) for name, one in graphs.items()]
        self.graphs = graph_inputs(everyones, self.runtime)
        self.inputs = Inputs([Feed.of(has.astype(np.float32), self.runtime), *self.graphs.sources])
        self.targets = replace(training.targets, weights=training.targets.weights * has.any(1))
        self.splits = inner_splits(
            sample.subjects, training.split, params.ensemble.inner_folds, params.cv.validation_share
        )

    def _centres(self, network: RegionalNetwork, split: Split, runtime: Runtime) -> Array:
        """Each network has offsets of its own, which would blur the held-out terms."""
        usable = self.usable[split.validation]
        is_enough = usable.all() or usable.sum(0).min() >= _FEWEST_FOR_A_CENTRE
        rows = split.validation if is_enough else split.known
        terms = _terms(network, self.graphs, rows, runtime)
        return midpoints(terms, self.usable[rows], self.targets.select(rows))

    def fit(self, params: EnsembleParams, name: str = "final") -> InnerFit:
        networks = []
        centres = []
        progress = []
        held_out = np.empty((*self.usable.shape, len(self.targets.prior)))
        for i, split in enumerate(self.splits):
            torch.manual_seed(split.seed)
            network = RegionalNetwork(
                self.shapes, self.corresponding, params.width, params.dropout, self.outputs
            )
            runtime = self.runtime.for_part(f"{name}-{i}")
            trainer = Trainer(
                network, self.inputs, self.targets, split, params, runtime, network.head
            )
            progress.append(trainer.fit(params))
            centres.append(self._centres(network, split, runtime))
            held_out[split.test] = _terms(network, self.graphs, split.test, runtime) - centres[-1]
            networks.append(network)
        return InnerFit(networks, np.mean(centres, 0), held_out, progress)


def train_member(
    features: FeatureSets, training: TrainingSet
) -> tuple[NetworkMember, Array, dict[str, Any]]:
    """Return the member, its held-out terms, and a log. Nodes hold each modality's first features."""
    sources: dict[str, str] = {}
    for (name, representation), own in features.items():
        if isinstance(own.modality, GraphModality):
            sources.setdefault(name, representation)
    k = training.params.graph.neighbours
    inner = InnerFolds(
        {name: _graphs(features, name, one, k) for name, one in sources.items()}, training
    )
    params = training.params.ensemble
    trials: list[dict[str, Any]] = []
    if params.trials:
        require_extra("tuning", "ensemble.trials", "optuna")
        from mdd_kedro.estimators.training.tuning import tune

        params, trials = tune(
            lambda *args: inner.fit(*args).stopping_loss, params, training.split.seed
        )
    fit = inner.fit(params)
    log = {"trials": trials} | inner.runtime.usage()
    for number, progress in enumerate(fit.progress, 1):
        log |= {f"network{number}_{name}": value for name, value in progress.curves().items()}
    return NetworkMember(fit.networks, fit.centres, sources, k), fit.held_out, log
