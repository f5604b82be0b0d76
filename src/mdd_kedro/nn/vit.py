"""The 3D vision transformer over atlas regions (Eq. 2 to 9)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mdd_kedro.data.scans.layout import Layout
from mdd_kedro.nn.attention import Attention
from mdd_kedro.nn.linear_layer import TokenLinear
from mdd_kedro.nn.patch_embedding import PatchEmbedding

if TYPE_CHECKING:
    from mdd_kedro.parameters.models import VitParams

TOKEN_SD = 0.25
_POSITION_SD = 1.0  # well above that, so that a region has much the same neighbours in everyone
_BRANCH_SHARE = 0.1


class EncoderLayer(nn.Module):
    def __init__(self, params: VitParams) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(params.width)
        self.norm2 = nn.LayerNorm(params.width)
        self.attention = Attention(params.width, params.heads, params.dropout)
        self.expand = TokenLinear(params.width, params.mlp_width)
        self.contract = TokenLinear(params.mlp_width, params.width)
        self.drop = nn.Dropout(params.dropout)
        with torch.no_grad():  # each layer starts by passing its tokens on almost as they are
            for weight in (*self.attention.out.parameters(), *self.contract.parameters()):
                weight.mul_(_BRANCH_SHARE)

    def forward(self, z: Tensor) -> Tensor:
        normed = self.norm1(z)
        z = z + self.drop(self.attention(normed, normed))  # Eq. 4
        hidden = self.drop(F.gelu(self.expand(self.norm2(z))))
        out: Tensor = z + self.drop(self.contract(hidden))  # Eq. 5
        return out


class RegionViT(nn.Module):
    """Reads ``[batch, features]`` region values; each region is one token."""

    def __init__(self, layout: Layout, params: VitParams, outputs: int = 2) -> None:
        super().__init__()
        tokens = layout.n_regions + 1
        self.patches = PatchEmbedding(layout, params.width)
        self.cls = nn.Parameter(torch.zeros(1, 1, params.width))
        self.position = nn.Parameter(_POSITION_SD * torch.randn(1, tokens, params.width))
        self.layers = nn.Sequential(*(EncoderLayer(params) for _ in range(params.layers)))
        # From zero, the untrained network scores chance exactly: the mark an epoch has to beat.
        self.head = nn.Linear(tokens * params.width, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def encode(self, z: Tensor) -> Tensor:
        """From embedded patches to ``[batch, 1 + regions, width]``, the classification token first."""
        z = torch.cat([self.cls.expand(len(z), -1, -1), z], 1) + self.position  # Eq. 3
        encoded: Tensor = self.layers(z)
        return encoded

    def embed(self, values: Tensor) -> Tensor:
        """Return the region embeddings that become the structural graph's nodes."""
        return self.encode(self.patches(values))[:, 1:]

    def forward(self, values: Tensor) -> Tensor:
        encoded = self.encode(self.patches(values))
        logits: Tensor = self.head(encoded.flatten(1))  # Eq. 8 and 9
        return logits
