"""Attention for narrow heads on a CPU."""

import math
from typing import Any

import torch
from torch import Tensor

from mdd_kedro.arrays import spans

_SCORES_IN_CACHE = 220_000


class _NarrowHeads(torch.autograd.Function):
    """softmax(QKᵀ/√d)V for ``[heads, d, tokens]`` tensors with d as small as 8 or 16.

    PyTorch's CPU kernel vectorises over d, which narrow heads cannot fill. Here tokens are the
    inner dimension, and heads go a few at a time so that their scores never leave the cache.
    """

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        ctx.scale = q.shape[1] ** -0.5
        q = q * (ctx.scale * math.log2(math.e))  # exp2 is three times as fast as exp
        ctx.groups = list(spans(len(q), max(1, _SCORES_IN_CACHE // (q.shape[2] * k.shape[2]))))
        out = torch.empty_like(q)
        totals = q.new_empty(len(q), 1, q.shape[2])
        weights = []
        for g in ctx.groups:
            scores = torch.bmm(k[g].mT, q[g])  # [heads, keys, queries]
            scores.sub_(scores.amax(1, keepdim=True)).exp2_()
            torch.sum(scores, 1, keepdim=True, out=totals[g])
            torch.bmm(v[g], scores, out=out[g])
            weights.append(scores)
        out.div_(totals)
        ctx.save_for_backward(q, k, v, out, totals, *weights)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v, out, totals, *weights = ctx.saved_tensors
        grad = torch.div(grad, totals, out=torch.empty_like(out))
        expected = (grad * out).sum(1, keepdim=True)
        dq = torch.empty_like(q)
        dk = torch.empty_like(k)
        dv = torch.empty_like(v)
        for g, weight in zip(ctx.groups, weights, strict=True):
            torch.bmm(grad[g], weight.mT, out=dv[g])
            dscores = torch.bmm(v[g].mT, grad[g]).sub_(expected[g]).mul_(weight)
            torch.bmm(k[g], dscores, out=dq[g])
            torch.bmm(q[g], dscores.mT, out=dk[g])
        return dq.mul_(ctx.scale), dk.mul_(math.log(2)), dv


def attend_on_cpu(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    """Attend from ``[batch, queries, width]`` to ``[batch, keys, width]``, head by head."""
    by_head = (x.mT.contiguous().view(len(x) * heads, -1, x.shape[1]) for x in (q, k, v))
    out: Tensor = _NarrowHeads.apply(*by_head)
    return out.view(len(q), -1, q.shape[1]).mT
