"""Ridge regression on the coded label, tuned by exact leave-one-out predictions."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpstrf

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import members

_PENALTIES = np.logspace(-2, 2.5, 19)  # times the mean eigenvalue of the Gram matrix
_ROUNDING = 1e-5  # of that mean. The Gram matrix is summed in float32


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
    """Eigenvalues and eigenvectors of the Gram matrix, once ``basis`` is projected out.

    Where people far outnumber the features, most eigenvalues are zero, and those are left out.
    """
    projected = gram - basis @ (basis.T @ gram)
    projected -= (projected @ basis) @ basis.T
    lower, pivots, rank, _ = dpstrf(projected, _ROUNDING * projected.diagonal().mean(), lower=True)
    if rank <= len(gram) // 2:
        factor = np.tril(lower[:, :rank])[np.argsort(pivots)]
        values, axes = np.linalg.eigh(factor.T @ factor)
        vectors = factor @ axes / np.sqrt(values)
    else:
        values, vectors = np.linalg.eigh(projected)
    return values.clip(0), vectors - basis @ (basis.T @ vectors)


@dataclass(frozen=True)
class _Units:
    """The units of one size. Each is left out whole."""

    rows: Array  # [units, size]
    nuisance_inverse: Array  # [units, size, size]
    inverses: Array  # [penalties, units, size, size]


class RidgeSolver:
    """All of a ridge that no label has a part in: the features behind ``gram``, and unpenalised ``nuisance``.

    Harmonised features are centred within site, so one subject's features follow from the others'.
    Plain leave-one-out would exploit that; with the sites among the nuisance columns it cannot.
    Rows that share a number in ``units``, such as one person's scans, are left out together.
    """

    def __init__(self, gram: Array, nuisance: Array, units: Array) -> None:
        basis, singular, _ = np.linalg.svd(nuisance, full_matrices=False)
        self._basis = basis[:, singular > 1e-8 * singular[0]]
        values, self._vectors = _without_nuisance(gram, self._basis)
        self.penalties = _PENALTIES * max(values.sum() / len(gram), 1e-12)
        # The inverse is ``_plain`` in the directions that were left out, and differs from it in the others.
        self._plain = (len(values) < len(gram)) / self.penalties
        self._shrinkages = 1 / (values + self.penalties[:, None]) - self._plain[:, None]
        self._units = [self._prepare(rows) for rows in _blocks_by_size(units)]

    def _prepare(self, rows: Array) -> _Units:
        free = np.eye(rows.shape[1]) - self._basis[rows] @ self._basis[rows].mT
        # A site's only unit says nothing of the site's mean. Filling that gap gives no error there.
        room, axes = np.linalg.eigh(free)
        gap = (axes * (room < 1e-8)[:, None]) @ axes.mT
        own = self._vectors[rows]
        blocks = [
            (own * shrinkage) @ own.mT + plain * free + gap / penalty
            for shrinkage, plain, penalty in zip(
                self._shrinkages, self._plain, self.penalties, strict=True
            )
        ]
        return _Units(rows, np.linalg.inv(free + gap), np.linalg.inv(blocks))

    def _target(self, coded: Array) -> Array:
        # Standardised, so that a rare class counts as much as any.
        target = (coded - coded.mean(0)) / coded.std(0).clip(1e-12)
        target -= self._basis @ (self._basis.T @ target)
        target[np.abs(target) < 1e-8] = 0  # where the nuisance says it all, only rounding is left
        return np.asarray(target)

    def _dual(self, target: Array, rotated: Array, penalties: Array) -> Array:
        """``rotated`` is the target in the basis of the eigenvectors. Give one penalty, or each column's."""
        vectors, shrinkages, plain = (
            own.astype(target.dtype, copy=False)
            for own in (self._vectors, self._shrinkages[penalties].T, self._plain[penalties])
        )
        return np.asarray(vectors @ (shrinkages * rotated) + plain * target)

    def _errors(self, target: Array, rotated: Array, penalty: int) -> Array:
        """Each row's leave-one-out error."""
        errors = self._dual(target, rotated, np.array([penalty]))
        for units in self._units:
            own = units.inverses[penalty].astype(target.dtype)
            errors[units.rows] = np.einsum("uij,ujc->uic", own, errors[units.rows])
        return errors

    def _losses(self, target: Array, rotated: Array) -> Array:
        """``[penalties, columns]``."""
        errors = (self._errors(target, rotated, i) for i in range(len(self.penalties)))
        return np.array([np.square(own).mean(0, float) for own in errors])

    def fit(self, coded: Array) -> DualRidge:
        """Regress ``[subjects, outputs]`` labels, with one penalty for all outputs."""
        target = self._target(coded)
        rotated = self._vectors.T @ target
        losses = self._losses(target, rotated).mean(1)
        best = int(losses.argmin())
        held_out = -self._errors(target, rotated, best)
        for units in self._units:
            held_out[units.rows] += units.nuisance_inverse @ target[units.rows]
        dual = self._dual(target, rotated, np.array([best]))
        return DualRidge(dual, float(self.penalties[best]), held_out, float(losses[best]))

    def fit_each(self, columns: Array) -> tuple[Array, Array]:
        """As ``fit`` on each column alone: their ``dual`` side by side, and each one's ``error``."""
        target = self._target(columns)
        rotated = self._vectors.T @ target
        # The losses only choose, and float32 is twice as fast.
        losses = self._losses(target.astype(np.float32), rotated.astype(np.float32))
        return self._dual(target, rotated, losses.argmin(0)), losses.min(0)


def fit_ridge(gram: Array, coded: Array, nuisance: Array, units: Array) -> DualRidge:
    return RidgeSolver(gram, nuisance, units).fit(coded)
