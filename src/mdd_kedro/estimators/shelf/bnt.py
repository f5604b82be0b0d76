"""The Brain Network Transformer (Kan et al. 2022)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.data import Batch

from mdd_kedro.nn.attention import attend
from mdd_kedro.nn.linear_layer import TokenLinear


class _Layer(nn.Module):
    """A transformer layer. Attention ignores the graph: every region sees every other."""

    def __init__(self, width: int, heads: int, mlp_width: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        inner = heads * -(-width // heads)  # any number of regions has to split among the heads
        self.project = TokenLinear(width, 3 * inner)
        self.out = TokenLinear(inner, width)
        self.expand = TokenLinear(width, mlp_width)
        self.contract = TokenLinear(mlp_width, width)
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)
        self.drop = nn.Dropout(dropout)

    def forward(self, z: Tensor) -> Tensor:
        q, k, v = self.project(z).chunk(3, 2)
        z = self.norm1(z + self.drop(self.out(attend(q, k, v, self.heads))))
        out: Tensor = self.norm2(z + self.drop(self.contract(F.relu(self.expand(z)))))
        return out


class BrainNetworkTransformer(nn.Module):
    """Self-attention over the regions' connection profiles, and an orthonormal clustering readout.

    P = softmax(Z Eᵀ) assigns each region to the clusters, whose centres E start orthonormal.
    The graph's embedding is Pᵀ Z.
    """

    def __init__(
        self,
        in_channels: int,
        layers: int = 2,
        heads: int = 4,
        mlp_width: int = 1024,
        clusters: int = 10,
        dropout: float = 0.1,
        num_outputs: int = 2,
    ) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(_Layer(in_channels, heads, mlp_width, dropout) for _ in range(layers))
        )
        self.centres = nn.Parameter(nn.init.orthogonal_(torch.empty(clusters, in_channels)))
        self.head = nn.Sequential(
            nn.Linear(clusters * in_channels, 256),
            nn.LeakyReLU(),
            nn.Linear(256, 32),
            nn.LeakyReLU(),
            nn.Linear(32, num_outputs),
        )

    def forward(self, batch: Batch) -> Tensor:
        z = self.layers(batch.x.view(batch.num_graphs, -1, batch.x.shape[1]))
        assignment = (z @ self.centres.T).softmax(2)
        logits: Tensor = self.head((assignment.mT @ z).flatten(1))
        return logits
