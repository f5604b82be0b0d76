"""The paper's four graph classifiers (Eq. 16 to 27)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from mdd_kedro.nn.attention import Attention
from mdd_kedro.nn.gat import GATEncoder, Graph

if TYPE_CHECKING:
    from mdd_kedro.parameters.models import FusionParams


def _others(h: Sequence[Tensor], own: int) -> Tensor:
    rest = [*h[:own], *h[own + 1 :]]
    return rest[0] if len(rest) == 1 else torch.cat(rest, 1)


class NodeScaling(nn.Module):
    """A fixed factor and shift for each ``[region, feature]``. Until they are set, nodes pass as they are."""

    factor: Tensor
    shift: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("factor", torch.ones(()), persistent=False)
        self.register_buffer("shift", torch.zeros(()), persistent=False)

    def forward(self, graph: Graph) -> Graph:
        return graph._replace(nodes=torch.addcmul(self.shift, self.factor, graph.nodes))


class CrossAttention(nn.Module):
    """Each modality's nodes attend to those of all the others. They may differ in number.

    With structure and function, this is the paper's dual cross-attention.
    """

    def __init__(self, modalities: int, width: int, heads: int) -> None:
        super().__init__()
        last_first = [Attention(width, heads) for _ in range(modalities)]  # as in Eq. 22 and 25
        self.attention = nn.ModuleList(reversed(last_first))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(modalities))
        for attention in last_first:  # so no modality starts out disturbed by the others
            nn.init.zeros_(attention.out.weight)

    def weights(self, h: Sequence[Tensor], own: int) -> Tensor:
        """``[batch, own nodes, all others' nodes]``."""
        return cast(Attention, self.attention[own]).weights(h[own], _others(h, own))

    def forward(self, *h: Tensor) -> list[Tensor]:
        refined = [
            self.norms[i](h[i] + self.attention[i](h[i], _others(h, i)))  # Eq. 22 to 27
            for i in reversed(range(len(h)))
        ]
        return refined[::-1]


class GraphClassifier(nn.Module):
    """GAT per graph, an optional ``exchange`` between them, mean pooling, concatenation and an MLP.

    ``features`` holds each graph's node width. With one graph this is a single-modality model.
    """

    def __init__(
        self,
        features: list[int],
        params: FusionParams,
        dropout: float,
        exchange: type[CrossAttention] | None = None,
        outputs: int = 2,
    ) -> None:
        super().__init__()
        width = params.width
        self.scalings = nn.ModuleList(NodeScaling() for _ in features)
        self.encoders = nn.ModuleList(
            GATEncoder(n, width, params.gat_heads, params.edge_weights) for n in features
        )
        self.cross = exchange(len(features), width, params.attention_heads) if exchange else None
        self.mlp = nn.Sequential(
            nn.Linear(len(features) * width, params.mlp_width),
            nn.ReLU(),  # Eq. 18
            nn.Dropout(dropout),  # Eq. 19
            nn.Linear(params.mlp_width, outputs),  # Eq. 20
        )

    def encode(self, *graphs: Graph) -> list[Tensor]:
        steps = zip(self.scalings, self.encoders, graphs, strict=True)
        return [encode(scale(graph)) for scale, encode, graph in steps]

    def forward(self, *graphs: Graph) -> Tensor:
        h = self.encode(*graphs)
        if self.cross is not None:
            h = self.cross(*h)
        logits: Tensor = self.mlp(torch.cat([nodes.mean(1) for nodes in h], 1))  # Eq. 16 and 17
        return logits
