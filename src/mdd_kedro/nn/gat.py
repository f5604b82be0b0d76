"""The graph attention encoder (Eq. 12 to 15)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mdd_kedro.nn.kernels.edges import Edges
from mdd_kedro.nn.kernels.neighbours import NEGATIVE_SLOPE, attend_to_neighbours
from mdd_kedro.nn.linear_layer import TokenLinear


class Graph(NamedTuple):
    """A batch of k-nearest-neighbour graphs. Edges are undirected and every node has a loop."""

    nodes: Tensor  # [batch, regions, features]
    neighbours: Tensor  # [batch, regions, k]
    weights: Tensor  # [batch, regions, k]
    mask: Tensor | None = None  # [batch, regions, regions] factors on messages, for explanations
    edges: Edges | None = None  # if they have been listed beforehand

    def adjacency(self) -> Tensor:
        """Return the ``[batch, regions, regions]`` mask of edges."""
        batch, regions, _ = self.neighbours.shape
        index = self.neighbours.long()
        mask = torch.eye(regions, dtype=torch.bool, device=index.device).repeat(batch, 1, 1)
        mask.scatter_(2, index, True).mT.scatter_(2, index, True)
        return mask

    def weight_matrix(self) -> Tensor:
        """Return the symmetric matrix of edge weights, zero on loops."""
        batch, regions, _ = self.neighbours.shape
        index = self.neighbours.long()
        matrix = self.weights.new_zeros(batch, regions, regions)
        matrix.scatter_(2, index, self.weights).mT.scatter_(2, index, self.weights)
        return matrix


class GATEncoder(nn.Module):
    """One graph attention layer: ``[batch, regions, features]`` to ``[batch, regions, width]``.

    eᵢⱼ = LeakyReLU(aᵀ[Wzᵢ ‖ Wzⱼ]),  αᵢⱼ = softmaxⱼ(eᵢⱼ),  hᵢ = ‖ₖ ELU(Σⱼ αᵢⱼ Wzⱼ)

    With ``edge_weights``, each head adds a learned multiple of wᵢⱼ inside the LeakyReLU.
    """

    def __init__(self, features: int, width: int, heads: int, edge_weights: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.project = TokenLinear(features, width, bias=False)
        self.a_target = nn.Parameter(torch.empty(heads, width // heads))
        self.a_source = nn.Parameter(torch.empty(heads, width // heads))
        self.a_edge = nn.Parameter(torch.ones(heads)) if edge_weights else None
        for weight in (self.project.weight, self.a_target, self.a_source):
            nn.init.xavier_uniform_(weight)

    def forward(self, graph: Graph) -> Tensor:
        projected = self.project(graph.nodes).to(self.a_source.dtype)
        values = projected.unflatten(2, (self.heads, -1)).permute(2, 0, 1, 3).contiguous()
        with torch.autocast(values.device.type, enabled=False):
            halves = torch.stack([self.a_target, self.a_source], 1) @ values.flatten(1, 2).mT
            sparse = values.device.type == "cpu" and graph.mask is None
            aggregate = self.over_edges if sparse else self.over_pairs
            out = aggregate(graph, values, *halves.unbind(1))
        return F.elu(out.permute(1, 2, 0, 3).flatten(2))

    def over_pairs(self, graph: Graph, values: Tensor, target: Tensor, source: Tensor) -> Tensor:
        """Score all pairs and mask them: fixed shapes, so a GPU never waits for the host.

        ``values`` is ``[heads, batch, regions, d]``; the score's halves are ``[heads, nodes]``.
        """
        shape = values.shape[:3]
        scores = target.reshape(shape)[..., None] + source.reshape(shape)[..., None, :]
        if self.a_edge is not None:
            scores = scores + self.a_edge[:, None, None, None] * graph.weight_matrix()
        scores = F.leaky_relu(scores, NEGATIVE_SLOPE).masked_fill(~graph.adjacency(), -torch.inf)
        attention = scores.softmax(3)
        return (attention if graph.mask is None else attention * graph.mask) @ values

    def over_edges(self, graph: Graph, values: Tensor, target: Tensor, source: Tensor) -> Tensor:
        """Score only the edges, a tenth of the pairs, which is what a CPU prefers."""
        edges = graph.edges or Edges.joined(
            [Edges.of_graph(one) for one in graph.neighbours.numpy()]
        )
        weights = None
        if self.a_edge is not None:
            regions = values.shape[2]
            weights = graph.weight_matrix().flatten(0, 1)[edges.target, edges.source % regions]
        out = attend_to_neighbours(
            values.flatten(1, 2), target, source, self.a_edge, weights, edges
        )
        return out.view_as(values)
