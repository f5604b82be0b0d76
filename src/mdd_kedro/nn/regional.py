"""The ensemble's network: cross-attention that keeps track of which region is which.

It differs from the paper's in four ways: a residual path around each GAT, with weights of its own
for every region; a learned bias between corresponding regions in the cross-attention; the product
of a node and what it attends to; and a read-out over all nodes instead of their mean.
"""

from collections.abc import Sequence
from itertools import permutations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mdd_kedro.nn.gat import GATEncoder, Graph
from mdd_kedro.nn.readout import scores_of

_OWN_REGION_BIAS = 6.0  # about half of the attention, among a few hundred regions


class _Encoder(nn.Module):
    def __init__(self, regions: int, features: int, width: int) -> None:
        super().__init__()
        self.gat = GATEncoder(features, width, 1)
        self.shared = nn.Linear(features, width)
        self.own = nn.Parameter(torch.zeros(regions, features, width))

    def forward(self, graph: Graph) -> Tensor:
        own = torch.bmm(graph.nodes.transpose(0, 1), self.own).transpose(0, 1)
        h: Tensor = self.shared(graph.nodes) + own * self.own.shape[1] ** -0.5 + self.gat(graph)
        return h


class _Exchange(nn.Module):
    def __init__(self, width: int, corresponding: bool) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.bias = nn.Parameter(torch.tensor(_OWN_REGION_BIAS)) if corresponding else None

    def forward(self, h: Tensor, other: Tensor) -> Tensor:
        queries = self.query(h) / h.shape[2]
        keys = self.key(other).mT
        if self.bias is None:
            scores = queries @ keys
        else:
            scores = torch.baddbmm(
                self.bias * torch.eye(h.shape[1], device=h.device), queries, keys
            )
        attended = scores.softmax(2) @ self.value(other)
        added: Tensor = self.out(h * attended)
        return added


class RegionalNetwork(nn.Module):
    """``shapes`` holds each graph's regions and features. ``corresponding[i][j]`` says that two share them.

    Its scores are a sum of ``terms``: one for each graph, and one for each that it attends to. So
    a graph that someone lacks drops out with its terms, and leaves the others as they are.
    """

    def __init__(
        self,
        shapes: list[tuple[int, int]],
        corresponding: list[list[bool]],
        width: int,
        dropout: float = 0.0,
        outputs: int = 2,
    ) -> None:
        super().__init__()
        self.pairs = list(permutations(range(len(shapes)), 2))
        self.encoders = nn.ModuleList(_Encoder(*shape, width) for shape in shapes)
        self.exchanges = nn.ModuleList(_Exchange(width, corresponding[i][j]) for i, j in self.pairs)
        self.shapes = shapes
        self.corresponding = corresponding
        self.width = width
        self.dropout = dropout
        self.head = nn.Linear(
            (sum(regions for regions, _ in shapes) + len(shapes)) * width, outputs
        )
        nn.init.zeros_(self.head.weight)

    def _parts(self, graphs: Sequence[Graph]) -> dict[tuple[int, int], Tensor]:
        """Under (i, i), graph i's nodes. Under (i, j), what attending to graph j adds to them."""
        h = [encode(graph) for encode, graph in zip(self.encoders, graphs, strict=True)]
        exchanges = zip(self.pairs, self.exchanges, strict=True)
        own = {(i, i): nodes for i, nodes in enumerate(h)}
        return own | {(i, j): exchange(h[i], h[j]) for (i, j), exchange in exchanges}

    def terms(self, *graphs: Graph) -> Tensor:
        """``[batch, graphs², scores]``, row by row. With the head's bias, they add up to the scores."""
        count = len(self.shapes)
        sizes = [regions * self.width for regions, _ in self.shapes] + [self.width] * count
        weights = scores_of(self.head.weight.T).split(sizes)
        terms = [
            (nodes.flatten(1) @ weights[i] + nodes.sum(1) @ weights[count + i])
            / nodes.shape[1] ** 0.5
            for (i, _), nodes in sorted(self._parts(graphs).items())
        ]
        return torch.stack(terms, 1)

    def forward(self, has: Tensor, *graphs: Graph) -> Tensor:
        """``has`` is ``[batch, graphs]``: 1 where the person has that graph, and otherwise 0."""
        parts = self._parts(graphs)
        has = has[..., None, None]
        h = [parts[i, i] for i in range(len(graphs))]
        for i, j in self.pairs:
            h[i] = h[i] + parts[i, j] * has[:, j]
        h = [nodes * has[:, i] for i, nodes in enumerate(h)]
        each = [
            F.dropout(nodes, self.dropout, self.training).flatten(1) / nodes.shape[1] ** 0.5
            for nodes in h
        ]
        logits: Tensor = self.head(
            torch.cat(each + [nodes.sum(1) / nodes.shape[1] ** 0.5 for nodes in h], 1)
        )
        return logits
