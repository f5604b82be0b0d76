"""Connectivity in the tangent space of covariance matrices (Varoquaux et al. 2010).

The reference point is the log-Euclidean mean of the training subjects, which needs no iteration.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mdd_kedro.arrays import Array, spans
from mdd_kedro.features.connectivity import Series, unit_columns, upper_triangle

_BATCH = 32


def shrunk_correlation(series: Array) -> Array:
    """The Ledoit-Wolf estimate for one standardised ``[time, regions]`` series."""
    unit = unit_columns(series)
    time, regions = unit.shape
    correlation = unit.T.copy() @ unit
    squares = float(np.square(correlation).sum())
    error = float(np.square(np.square(unit).sum(1)).sum()) - squares / time
    shrinkage = np.clip(error / max(squares - regions, 1e-12), 1e-3, 1)
    correlation *= 1 - shrinkage
    np.fill_diagonal(correlation, 1)
    return np.asarray(correlation)


def _on_eigenvalues(function: Callable[[Tensor], Tensor], matrices: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrices)
    return torch.matmul(vectors * function(values).unsqueeze(-2), vectors.mT)


def _logarithms(series: Series, rows: slice, whitening: Tensor | None = None) -> Tensor:
    subjects = range(rows.start, rows.stop)
    matrices = torch.from_numpy(np.stack([shrunk_correlation(series[i]) for i in subjects]))
    if whitening is not None:
        matrices = whitening @ matrices @ whitening
    return _on_eigenvalues(lambda values: values.clamp(min=1e-7).log(), matrices)


def fit_whitening(series: Series) -> Array:
    """Return the inverse square root of the subjects' log-Euclidean mean."""
    total = torch.stack([_logarithms(series, rows).sum(0) for rows in spans(len(series), _BATCH)])
    return _on_eigenvalues(lambda values: (-values / 2).exp(), total.sum(0) / len(series)).numpy()


def tangent_edges(series: Series, whitening: Array) -> Array:
    """Return ``[subjects, edges]``: the upper triangle of log(W C W) for each subject."""
    index = upper_triangle(len(whitening))
    edges = np.empty((len(series), len(index)), np.float32)
    for rows in spans(len(series), _BATCH):
        logarithms = _logarithms(series, rows, torch.tensor(whitening))
        edges[rows] = logarithms.flatten(1).numpy()[:, index]
    return edges
