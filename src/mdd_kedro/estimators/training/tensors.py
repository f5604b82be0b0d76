"""Graphs and weights, from arrays to tensors and back."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from mdd_kedro.arrays import Array, Arrays
from mdd_kedro.estimators.training.runtime import Feed, Inputs, Runtime
from mdd_kedro.modalities.features.graphs import Graphs
from mdd_kedro.nn.gat import Graph
from mdd_kedro.nn.kernels.edges import Edges


class _GraphFeed:
    def __init__(self, graphs: Graphs, runtime: Runtime) -> None:
        self._parts = (
            Feed(graphs.nodes, len(graphs), runtime),
            Feed.of(graphs.neighbours, runtime),
            Feed.of(graphs.weights, runtime),
        )
        self.is_resident = all(part.is_resident for part in self._parts)
        self._edges_of = cache(lambda row: Edges.of_graph(graphs.neighbours[row]))

    def __call__(self, rows: Tensor) -> Graph:
        nodes, neighbours, weights = (part(rows) for part in self._parts)
        if rows.device.type != "cpu":
            return Graph(nodes, neighbours, weights)
        edges = Edges.joined([self._edges_of(row) for row in rows.tolist()])
        return Graph(nodes, neighbours, weights, edges=edges)


def graph_inputs(graphs: Sequence[Graphs], runtime: Runtime) -> Inputs:
    """The arguments of a network that takes one batch of graphs per modality."""
    return Inputs([_GraphFeed(one, runtime) for one in graphs])


def one_batch(graphs: Graphs, device: torch.device) -> Graph:
    """Everyone's graphs at once."""
    arrays = (graphs.nodes(np.arange(len(graphs))), graphs.neighbours, graphs.weights)
    nodes, neighbours, weights = (torch.tensor(array, device=device) for array in arrays)
    return Graph(nodes, neighbours, weights)


def weights_of(network: nn.Module) -> Arrays:
    return {name: value.cpu().numpy() for name, value in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Mapping[str, Array], runtime: Runtime) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    network.to(runtime.device).eval().requires_grad_(False)
