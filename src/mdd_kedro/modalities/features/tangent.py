"""Connectivity in the tangent space at the training subjects' mean (Varoquaux et al. 2010)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mdd_kedro.arrays import Array, Rows, spans
from mdd_kedro.data.scans.connectivity import (
    SHRINKAGE,
    Series,
    to_matrices,
    unit_columns,
    upper_triangle,
)

_BATCH = 32
_SMALLEST = 1e-6  # only a matrix that is no correlation matrix has an eigenvalue below this


def _correlations(source: Series | Rows, rows: slice) -> Tensor:
    """Shrunk correlation matrices, from time series or from Fisher-z edges."""
    if isinstance(source, Series):
        units = (torch.from_numpy(unit_columns(source[i])) for i in range(rows.start, rows.stop))
        matrices = torch.stack([unit.T @ unit for unit in units])
    else:
        edges = source.select(np.arange(rows.start, rows.stop)).read()
        matrices = torch.from_numpy(to_matrices(np.tanh(edges)))
    matrices *= 1 - SHRINKAGE
    matrices.diagonal(dim1=1, dim2=2).fill_(1)
    return matrices


def _on_eigenvalues(function: Callable[[Tensor], Tensor], matrices: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrices)
    values = values.clamp_min(_SMALLEST)
    return torch.matmul(vectors * function(values).unsqueeze(-2), vectors.mT)


def fit_whitening(source: Series | Rows) -> Array:
    """Return the inverse square root of the subjects' mean matrix."""
    sums = torch.stack([_correlations(source, rows).sum(0) for rows in spans(len(source), _BATCH)])
    return _on_eigenvalues(torch.rsqrt, sums.sum(0) / len(source)).numpy()


def tangent_edges(source: Series | Rows, whitening: Array) -> Array:
    """Return ``[subjects, edges]``: the upper triangle of log(W C W) for each subject."""
    index = upper_triangle(len(whitening))
    w = torch.tensor(whitening)
    edges = np.empty((len(source), len(index)), np.float32)
    for rows in spans(len(source), _BATCH):
        logarithms = _on_eigenvalues(torch.log, w @ _correlations(source, rows) @ w)
        edges[rows] = logarithms.flatten(1).numpy()[:, index]
    return edges
