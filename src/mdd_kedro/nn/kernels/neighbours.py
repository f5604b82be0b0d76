"""Weighted sums over each node's neighbours on a CPU."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


class Edges(NamedTuple):
    """The edges of a batch of graphs, sorted by target, with nodes numbered through the batch."""

    pair: Tensor  # each edge's flat place in the adjacency matrices
    target: Tensor
    source: Tensor
    reverse: Tensor  # each edge's opposite edge
    starts: Tensor  # where each node's edges start


def list_edges(adjacency: Tensor) -> Edges:
    batch, regions, _ = adjacency.shape
    pair = np.flatnonzero(adjacency.numpy())
    target = pair // regions
    first = target // regions * regions
    source = first + pair - target * regions
    edge_at = np.empty(adjacency.numel(), np.int32)
    edge_at[pair] = np.arange(len(pair))
    reverse = edge_at[source * regions + target - first].astype(np.int64)
    starts = np.searchsorted(target, np.arange(batch * regions))
    return Edges(*map(torch.from_numpy, (pair, target, source, reverse, starts)))


class _WeightedNeighbours(torch.autograd.Function):
    """out[h, i] = Σⱼ weight[h, i←j] · values[h, j], without a message tensor per edge.

    Edges are sorted by target. Since the graph is undirected, the gradient of ``values`` is the
    same sum with each edge's weight taken from its ``reverse``.
    """

    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, values: Tensor, source: Tensor, starts: Tensor, reverse: Tensor
    ) -> Tensor:
        ctx.save_for_backward(weight, values, source, starts, reverse)
        return _sum_bags(weight, values, source, starts)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weight, values, source, starts, reverse = ctx.saved_tensors
        grad = grad.contiguous()
        target = source[reverse]
        dvalues = _sum_bags(weight.gather(1, reverse.expand_as(weight)), grad, source, starts)
        ones = grad.new_ones(grad.shape[2])
        dweight = torch.empty_like(weight)
        for g, v, out in zip(grad, values, dweight, strict=True):
            torch.mv(_rows(g, target).mul_(_rows(v, source)), ones, out=out)
        return dweight, dvalues, None, None, None


def _rows(matrix: Tensor, index: Tensor) -> Tensor:
    """NumPy copies rows as short as a head's several times faster than ``index_select``."""
    return torch.from_numpy(matrix.detach().numpy().take(index.numpy(), axis=0))


def _sum_bags(weight: Tensor, values: Tensor, source: Tensor, starts: Tensor) -> Tensor:
    return torch.stack(
        [
            F.embedding_bag(source, v, starts, mode="sum", per_sample_weights=w)
            for w, v in zip(weight.detach(), values.detach(), strict=True)
        ]
    )


def sum_neighbours(weight: Tensor, values: Tensor, edges: Edges) -> Tensor:
    """From ``[heads, edges]`` weights and ``[heads, nodes, d]`` values to ``[heads, nodes, d]``."""
    summed: Tensor = _WeightedNeighbours.apply(
        weight, values, edges.source, edges.starts, edges.reverse
    )
    return summed
