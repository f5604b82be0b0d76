"""The patch embedding on a CPU, for regions of unlike shapes."""

from typing import Any

import torch
from torch import Tensor


class _RegionByRegion(torch.autograd.Function):
    """Multiply each region's values by the rows of E at its positions, one region at a time.

    A region's rows fit the cache; those of all regions together would take hundreds of MB.
    """

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, weight: Tensor, positions: Tensor, regions: list[slice]
    ) -> Tensor:
        ctx.save_for_backward(values, weight, positions)
        ctx.regions = regions
        tokens = [values[:, r] @ weight.index_select(0, positions[r]) for r in regions]
        return torch.stack(tokens, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        values, weight, positions = ctx.saved_tensors
        by_region = list(zip(ctx.regions, grad.to(weight.dtype).unbind(1), strict=True))
        dvalues = dweight = None
        if ctx.needs_input_grad[0]:
            dvalues = torch.cat([g @ weight[positions[r]].T for r, g in by_region], 1)
        if ctx.needs_input_grad[1]:
            dweight = torch.zeros_like(weight)
            for r, g in by_region:
                dweight.index_add_(0, positions[r], values[:, r].T @ g)
        return dvalues, dweight, None, None


def embed_by_region(
    values: Tensor, weight: Tensor, positions: Tensor, regions: list[slice]
) -> Tensor:
    """From ``[batch, features]`` to ``[batch, regions, width]``."""
    tokens: Tensor = _RegionByRegion.apply(values, weight, positions, regions)
    return tokens
