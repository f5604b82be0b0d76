"""Attention for narrow heads on a CPU."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

SAFE_EXPONENT = 40  # of 2: sums and products of such numbers stay well within float32
_SCORES_IN_CACHE = 220_000


def _longest(tokens: Tensor) -> float:
    return float(tokens.square().sum(2).amax().sqrt())


def _groups(size: int, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The same head of ``size`` people at a time, from each ``[heads, batch, d, tokens]``."""
    for heads in zip(*tensors, strict=True):
        yield from zip(*(one.split(size) for one in heads), strict=True)


class _NarrowHeads(torch.autograd.Function):
    """softmax(QKᵀ/√d)V for ``[heads, batch, d, tokens]`` tensors with d as small as 8 or 16.

    PyTorch's CPU kernel vectorises over d, which narrow heads cannot fill. Here tokens are the
    inner dimension, and heads go a few at a time so that their scores never leave the cache.
    A row of ones under V makes the products give softmax's sums too.
    """

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        ctx.scale = q.shape[2] ** -0.5
        ctx.size = max(1, _SCORES_IN_CACHE // (q.shape[3] * k.shape[3]))
        q = q * (ctx.scale * math.log2(math.e))  # exp2 is twice as fast as exp
        may_overflow = _longest(q) * _longest(k) > SAFE_EXPONENT
        with_ones = F.pad(v, (0, 0, 0, 1), value=1)
        summed = q.new_empty(*with_ones.shape[:3], q.shape[3])
        weights = []
        for queries, keys, values, sums in _groups(ctx.size, q, k.mT, with_ones, summed):
            scores = torch.bmm(keys, queries)  # [people, keys, queries]
            if may_overflow:
                peaks = scores.amax(1, keepdim=True)
                scores -= peaks * (peaks.abs() > SAFE_EXPONENT)
            torch.bmm(values, scores.exp2_(), out=sums)
            weights.append(scores)
        totals = summed[:, :, -1:]
        out = torch.div(summed[:, :, :-1], totals, out=torch.empty_like(q))
        ctx.save_for_backward(q, k, with_ones, out, totals, *weights)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, with_ones, out, totals, *weights = ctx.saved_tensors
        extended = q.new_empty(*with_ones.shape[:3], q.shape[3])  # times [v, 1], it is g·(v - out)
        grad = torch.div(grad, totals, out=extended[:, :, :-1])
        extended[:, :, -1] = -(grad * out).sum(2)
        dq, dk, dv = (q.new_empty(like.shape) for like in (q, k, k))
        groups = _groups(ctx.size, q, k, with_ones.mT, grad, extended, dq, dk, dv)
        for weight, (queries, keys, values, plain, longer, *gradients) in zip(
            weights, groups, strict=True
        ):
            dscores = torch.bmm(values, longer).mul_(weight)
            torch.bmm(keys, dscores, out=gradients[0])
            torch.bmm(queries, dscores.mT, out=gradients[1])
            torch.bmm(plain, weight.mT, out=gradients[2])
        return (
            torch.mul(dq, ctx.scale, out=torch.empty_like(q)),
            torch.mul(dk, math.log(2), out=torch.empty_like(k)),
            torch.empty_like(k).copy_(dv),
        )


def attend_on_cpu(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    """Attend from ``[batch, queries, width]`` to ``[batch, keys, width]``, head by head.

    Tensors that lie in memory feature by feature are not copied, and the result lies so too.
    """
    by_head = (
        x.permute(2, 0, 1).contiguous().unflatten(0, (heads, -1)).transpose(1, 2) for x in (q, k, v)
    )
    out: Tensor = _NarrowHeads.apply(*by_head)
    return out.transpose(1, 2).flatten(0, 1).permute(1, 2, 0)
