"""Connectivity in the tangent space at the training subjects' mean (Varoquaux et al. 2010)."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import eigh

from mdd_kedro.arrays import Array, Rows
from mdd_kedro.data.scans.connectivity import (
    SHRINKAGE,
    Series,
    to_matrices,
    unit_columns,
    upper_triangle,
)

_SMALLEST = 1e-6  # only a matrix that is no correlation matrix has an eigenvalue below this


def _correlations(source: Series | Rows) -> Iterator[Array]:
    """Each subject's shrunk correlation matrix, from time series or from Fisher-z edges."""
    for row in range(len(source)):
        if isinstance(source, Series):
            unit = unit_columns(source[row])
            matrix = unit.T @ unit
        else:
            (matrix,) = to_matrices(np.tanh(source.take(np.array([row]))))
        matrix *= 1 - SHRINKAGE
        np.fill_diagonal(matrix, 1)
        yield matrix


def _on_eigenvalues(function: Callable[[Array], Array], matrix: Array) -> Array:
    # SciPy works in the matrix's float32, where NumPy would take twice as long in float64.
    values, vectors = eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
    return np.asarray((vectors * function(values.clip(_SMALLEST))) @ vectors.T)


def fit_whitening(source: Series | Rows) -> Array:
    """Return the inverse square root of the subjects' mean matrix."""
    mean = np.asarray(sum(_correlations(source))) / len(source)
    return _on_eigenvalues(lambda values: values**-0.5, mean)


def tangent_edges(source: Series | Rows, whitening: Array) -> Array:
    """Return ``[subjects, edges]``: the upper triangle of log(W C W) for each subject."""
    index = upper_triangle(len(whitening))
    edges = np.empty((len(source), len(index)), np.float32)
    for row, matrix in enumerate(_correlations(source)):
        edges[row] = _on_eigenvalues(np.log, whitening @ matrix @ whitening).take(index)
    return edges
