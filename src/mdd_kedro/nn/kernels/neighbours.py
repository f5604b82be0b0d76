"""Attention over each node's neighbours on a CPU."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mdd_kedro.nn.kernels.edges import Edges
from mdd_kedro.nn.kernels.narrow_heads import SAFE_EXPONENT

NEGATIVE_SLOPE = 0.2


class _Sums:
    """Weighted sums over each node's edges, head by head, without a message for each edge."""

    def __init__(self, edges: Edges) -> None:
        self._source = torch.from_numpy(edges.source)
        self._starts = torch.from_numpy(edges.starts)

    def __call__(self, weights: Tensor, values: Tensor) -> Tensor:
        """From ``[heads, edges]`` and ``[heads, nodes, d]`` to ``[heads, nodes, d]``."""
        return torch.stack(
            [
                F.embedding_bag(
                    self._source, own, self._starts, mode="sum", per_sample_weights=weight
                )
                for weight, own in zip(weights, values, strict=True)
            ]
        )


def _columns(matrix: Tensor, index: Any) -> Tensor:
    return matrix.gather(1, torch.from_numpy(index).expand(len(matrix), -1))


def _for_each_edge(by_node: Tensor, edges: Edges) -> Tensor:
    return torch.from_numpy(by_node.numpy().repeat(edges.degrees, axis=1))


def _exponentials(scores: Tensor, edges: Edges) -> Tensor:
    """Of powers of 2. A node's are scaled down, or up, only if they would leave the range of floats."""
    if max(-scores.amin(), scores.amax()) > SAFE_EXPONENT:
        peaks = torch.from_numpy(np.maximum.reduceat(scores.numpy(), edges.starts, axis=1))
        scores -= _for_each_edge(peaks * (peaks.abs() > SAFE_EXPONENT), edges)
    return scores.exp2_()


def _dots(a: Tensor, b: Tensor) -> Tensor:
    """Along the last dimension, which is too short for ``sum`` to be quick."""
    return (a * b) @ a.new_ones(a.shape[-1])


class _Attention(torch.autograd.Function):
    """outᵢ = Σⱼ αᵢⱼ vⱼ, with αᵢⱼ = softmaxⱼ LeakyReLU(tᵢ + sⱼ + a wᵢⱼ).

    With β = α times the LeakyReLU's slope, and g the gradient of ``out``, an edge's score has the
    gradient βᵢⱼ gᵢ·(vⱼ - outᵢ). Only its sums over j and over i are needed, and those are again
    weighted sums of node vectors. So no product is ever formed edge by edge.
    """

    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        t: Tensor,
        s: Tensor,
        a: Tensor | None,
        w: Tensor | None,
        edges: Edges,
    ) -> Tensor:
        to_base_2 = math.log2(math.e)  # exp2 is twice as fast as exp
        scores = _for_each_edge(t * to_base_2, edges)
        scores += _columns(s * to_base_2, edges.source)
        if a is not None and w is not None:
            scores.addr_(a * to_base_2, w)
        ctx.scores = scores
        ctx.weights = _exponentials(F.leaky_relu(scores, NEGATIVE_SLOPE), edges)
        ctx.with_ones = F.pad(values, (0, 1), value=1)
        ctx.sums = _Sums(edges)
        summed = ctx.sums(ctx.weights, ctx.with_ones)
        ctx.totals = summed[..., -1:]
        out: Tensor = summed[..., :-1] / ctx.totals
        ctx.w, ctx.edges = w, edges
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (out,) = ctx.saved_tensors
        grad = torch.div(grad, ctx.totals, out=torch.empty_like(out))
        # Times [v, 1], this is g·(v - out).
        extended = torch.cat([grad, -_dots(grad, out)[..., None]], 2)
        sloped = torch.ops.aten.leaky_relu_backward(ctx.weights, ctx.scores, NEGATIVE_SLOPE, False)
        reverse = ctx.edges.reverse
        dvalues = ctx.sums(_columns(ctx.weights, reverse), grad)
        dt = _dots(extended, ctx.sums(sloped, ctx.with_ones))
        ds = _dots(ctx.with_ones, ctx.sums(_columns(sloped, reverse), extended))
        da = None
        if ctx.w is not None:
            da = _dots(extended, ctx.sums(sloped * ctx.w, ctx.with_ones)).sum(1)
        return dvalues, dt, ds, da, None, None


def attend_to_neighbours(
    values: Tensor, t: Tensor, s: Tensor, a: Tensor | None, w: Tensor | None, edges: Edges
) -> Tensor:
    """``values`` and the result are ``[heads, nodes, d]``, t and s ``[heads, nodes]``, and w ``[edges]``."""
    out: Tensor = _Attention.apply(values, t, s, a, w, edges)
    return out
