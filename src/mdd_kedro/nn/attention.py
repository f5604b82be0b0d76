"""Multi-head scaled dot-product attention (Eq. 6, 7, 22, 23, 25 and 26)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mdd_kedro.nn.kernels.narrow_heads import attend_on_cpu
from mdd_kedro.nn.linear_layer import TokenLinear


def attend(q: Tensor, k: Tensor, v: Tensor, heads: int, dropout: float = 0.0) -> Tensor:
    """softmax(QKᵀ/√d)V for each head, from ``[batch, queries, width]`` to ``[batch, keys, width]``."""
    if q.device.type == "cpu" and q.dtype != torch.bfloat16 and not dropout:
        return attend_on_cpu(q, k, v, heads)
    q, k, v = (x.contiguous().unflatten(2, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, dropout_p=dropout).transpose(1, 2).flatten(2)


class Attention(nn.Module):
    """Queries from ``tokens``, keys and values from ``context``; heads joined and projected.

    The same function and initialisation as ``nn.MultiheadAttention``.
    """

    def __init__(self, width: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        self.query, self.key, self.value, self.out = (TokenLinear(width, width) for _ in range(4))
        for layer in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(layer.weight, gain=0.5**0.5)
        for layer in (self.query, self.key, self.value, self.out):
            nn.init.zeros_(layer.bias)

    def weights(self, tokens: Tensor, context: Tensor) -> Tensor:
        """Return ``[batch, queries, keys]``, averaged over heads."""
        q, k = (
            x.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for x in (self.query(tokens), self.key(context))
        )
        return torch.softmax(q @ k.mT / math.sqrt(q.shape[3]), 3).mean(1)

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        q = self.query.by_feature(tokens)
        k = self.key.by_feature(context)
        v = self.value.by_feature(context)
        out: Tensor = self.out(attend(q, k, v, self.heads, self.dropout * self.training))
        return out
