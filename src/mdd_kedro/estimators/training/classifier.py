"""Trains, applies and explains the paper's graph classifiers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from mdd_kedro.arrays import Array, Arrays, prefixed, summed, under
from mdd_kedro.estimators.shared_steps import Neighbours, graph_modality
from mdd_kedro.estimators.training.averaging import AveragingTrainer
from mdd_kedro.estimators.training.gradients import integrate
from mdd_kedro.estimators.training.graph_start import started_classifier
from mdd_kedro.estimators.training.loop import network_scores
from mdd_kedro.estimators.training.runtime import Inputs, Runtime
from mdd_kedro.estimators.training.tensors import graph_inputs, load_weights, one_batch, weights_of
from mdd_kedro.modalities.matrices import edge_sums
from mdd_kedro.nn.fusion import GraphClassifier
from mdd_kedro.nn.gat import Graph
from mdd_kedro.nn.readout import scores_of
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.links import Link, link_for
from mdd_kedro.validation.model import FittedModel

if TYPE_CHECKING:
    from mdd_kedro.estimators.graph_networks import GraphNetwork


def network_inputs(model: GraphNetwork, people: People) -> Inputs:
    return graph_inputs([step.graphs(people) for step in model.inputs], Runtime.of(people.params))


def _path(step: Neighbours, graph: Graph, people: People) -> tuple[Graph, Tensor]:
    """The ends of the path of integration: the person's inputs, and the average training person's.

    Eq. 2 is linear, so a patch's embedding can stand for its voxels: their parts add up to its own.
    """
    features = step.harmonization.features(people)
    device = graph.nodes.device
    if step.embedding is None:
        mean = graph_modality(people, step.name).mean_nodes(features)
        return graph, torch.tensor(mean, device=device)
    values = torch.tensor(features.standardised(people.rows), device=device)
    tokens = people.fitted(step.embedding).network.patches(values).detach()
    return graph._replace(nodes=tokens), torch.zeros_like(tokens)


def _encoded(step: Neighbours, graph: Graph, people: People) -> Graph:
    """From a point on that path to the graph that the classifier takes."""
    if step.embedding is None:
        return graph
    return graph._replace(nodes=people.fitted(step.embedding).network.encode(graph.nodes)[:, 1:])


@dataclass(frozen=True)
class FittedClassifier(FittedModel):
    model: GraphNetwork
    network: GraphClassifier
    link: Link
    log: Mapping[str, Any] = field(default_factory=dict)

    def to_arrays(self) -> Arrays:
        weights = prefixed("weights.", weights_of(self.network))
        buffers = self.network.scalings.named_buffers(prefix="scalings")
        return weights | {name: own.cpu().numpy() for name, own in buffers} | self.link.to_arrays()

    def predict(self, people: People) -> Array:
        inputs = network_inputs(self.model, people)
        runtime = Runtime.of(people.params)
        return self.link.predict(network_scores(self.network, inputs, people.rows, runtime))

    def _edge_gradients(self, graphs: list[Graph], which: int, output: int) -> Array:
        """Edges between embeddings carry no values, so theirs is the gradient of a mask on them."""
        mask = graphs[which].adjacency().float().requires_grad_()
        masked = [*graphs[:which], graphs[which]._replace(mask=mask), *graphs[which + 1 :]]
        total = self.link.unit * scores_of(self.network(*masked))[:, output].sum()
        (gradient,) = torch.autograd.grad(total, mask)
        return edge_sums(gradient.cpu().numpy())

    @torch.no_grad()
    def _attention(self, graphs: list[Graph]) -> Arrays:
        """Where each modality's nodes look among the others'."""
        if (cross := self.network.cross) is None:
            return {}
        h = self.network.encode(*graphs)
        return {
            f"attention.{name}": cross.weights(h, i).cpu().numpy()
            for i, name in enumerate(self.model.reads)
        }

    def explain(self, people: People, output: int = 0) -> Arrays:
        steps = self.model.inputs
        device = Runtime.of(people.params).device
        graphs = [one_batch(step.graphs(people), device) for step in steps]
        ends, starts = zip(*map(_path, steps, graphs, [people] * len(steps)), strict=True)

        def logits(*points: Graph) -> Tensor:
            encoded = (_encoded(*pair, people) for pair in zip(steps, points, strict=True))
            out: Tensor = self.link.unit * self.network(*encoded)
            return out

        parts = [self._attention(graphs)]
        integrated = integrate(logits, ends, starts, output)
        for i, (step, part) in enumerate(zip(steps, integrated, strict=True)):
            located = graph_modality(people, step.name).locate_nodes(part)
            if step.embedding:
                located["connections"] = self._edge_gradients(graphs, i, output)
            parts.append(prefixed(f"{step.name}.", located))
        return summed(parts)


def train_classifier(model: GraphNetwork, training: TrainingSet) -> FittedClassifier:
    params = training.params
    runtime = Runtime.of(params, training.checkpoint)
    inputs = network_inputs(model, training)
    network = started_classifier(model, training)
    optimiser = model.optimiser(params)
    trainer = AveragingTrainer(
        network, inputs, training.targets, training.split, optimiser, runtime, network.mlp[-1]
    )
    curves = trainer.fit(params.fusion).curves()
    return FittedClassifier(model, network, training.targets.link, curves | runtime.usage())


def load_classifier(model: GraphNetwork, arrays: Arrays, people: People) -> FittedClassifier:
    network = model.new_network(people)
    for name, array in under("scalings.", arrays).items():  # without any, nodes stay as they are
        graph, part = name.split(".")
        setattr(network.scalings[int(graph)], part, torch.tensor(array))
    load_weights(network, under("weights.", arrays), Runtime.of(people.params))
    return FittedClassifier(model, network, link_for(people.question, arrays))
