"""Ridge regression on the coded label, tuned by exact leave-one-out predictions."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import members

_PENALTIES = np.logspace(-2, 2.5, 19)  # times the mean eigenvalue of the Gram matrix


@dataclass(frozen=True)
class DualRidge:
    """The solution in terms of subjects: weights = Xᵀ · ``dual``."""

    dual: Array  # [subjects, outputs], as ``held_out`` is
    penalty: float
    held_out: Array  # each subject's score from the fit without that subject
    error: float  # mean squared leave-one-out error


def _blocks_by_size(units: Array) -> list[Array]:
    """The rows of the units of each size, as ``[units, size]``."""
    by_size = defaultdict(list)
    for rows in members(np.unique(units, return_inverse=True)[1]):
        by_size[len(rows)].append(rows)
    return [np.array(blocks) for blocks in by_size.values()]


def _without_nuisance(gram: Array, basis: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of the Gram matrix, once ``basis`` is projected out."""
    projected = gram - basis @ (basis.T @ gram)
    projected -= (projected @ basis) @ basis.T
    values, vectors = np.linalg.eigh(projected)
    return values.clip(0), vectors - basis @ (basis.T @ vectors)


def fit_ridge(gram: Array, coded: Array, nuisance: Array, units: Array) -> DualRidge:
    """Regress ``coded`` labels on the features behind ``gram`` and on unpenalised ``nuisance`` columns.

    Harmonised features are centred within site, so one subject's features follow from the others'.
    Plain leave-one-out would exploit that; with the sites among the nuisance columns it cannot.
    Rows that share a number in ``units``, such as one person's scans, are left out together.
    """
    basis, singular, _ = np.linalg.svd(nuisance, full_matrices=False)
    basis = basis[:, singular > 1e-8 * singular[0]]
    values, vectors = _without_nuisance(gram, basis)
    # Standardised, so that a rare class counts as much as any.
    target = (coded - coded.mean(0)) / coded.std(0).clip(1e-12)
    target -= basis @ (basis.T @ target)
    target[np.abs(target) < 1e-8] = 0  # where the nuisance says it all, only rounding is left

    penalties = _PENALTIES * max(values.mean(), 1e-12)
    inverse = 1 / (values[:, None] + penalties)
    # [penalties, subjects, outputs]
    duals = vectors @ (inverse.T[..., None] * (vectors.T @ target))
    errors = np.empty_like(duals)
    nuisance_errors = np.empty_like(target)
    for rows in _blocks_by_size(units):
        free = np.eye(rows.shape[1]) - basis[rows] @ basis[rows].mT
        # A site's only unit says nothing of the site's mean. Filling that gap gives no error there.
        room, axes = np.linalg.eigh(free)
        gap = (axes * (room < 1e-8)[:, None]) @ axes.mT
        nuisance_errors[rows] = np.linalg.solve(free + gap, target[rows])
        own = vectors[rows]
        for i, shrinkage in enumerate(inverse.T):
            block = (own * shrinkage) @ own.mT + gap * shrinkage.mean()
            errors[i, rows] = np.linalg.solve(block, duals[i, rows])
    loss = np.square(errors).mean((1, 2))
    best = int(loss.argmin())
    held_out = nuisance_errors - errors[best]
    return DualRidge(duals[best], float(penalties[best]), held_out, float(loss[best]))
