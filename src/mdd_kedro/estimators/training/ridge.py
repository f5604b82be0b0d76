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
        self.penalties = _PENALTIES * max(values.mean(), 1e-12)
        self._shrinkages = 1 / (values + self.penalties[:, None])  # [penalties, components]
        self._units = [self._prepare(rows) for rows in _blocks_by_size(units)]

    def _prepare(self, rows: Array) -> _Units:
        free = np.eye(rows.shape[1]) - self._basis[rows] @ self._basis[rows].mT
        # A site's only unit says nothing of the site's mean. Filling that gap gives no error there.
        room, axes = np.linalg.eigh(free)
        gap = (axes * (room < 1e-8)[:, None]) @ axes.mT
        own = self._vectors[rows]
        blocks = [(own * one) @ own.mT + gap * one.mean() for one in self._shrinkages]
        return _Units(rows, np.linalg.inv(free + gap), np.linalg.inv(blocks))

    def _target(self, coded: Array) -> Array:
        # Standardised, so that a rare class counts as much as any.
        target = (coded - coded.mean(0)) / coded.std(0).clip(1e-12)
        target -= self._basis @ (self._basis.T @ target)
        target[np.abs(target) < 1e-8] = 0  # where the nuisance says it all, only rounding is left
        return np.asarray(target)

    def _errors(self, rotated: Array, penalty: int) -> Array:
        """Each row's leave-one-out error, for targets in the basis of the Gram matrix's eigenvectors."""
        precision = rotated.dtype
        shrunk = self._shrinkages[penalty, :, None].astype(precision) * rotated
        errors = self._vectors.astype(precision, copy=False) @ shrunk
        for units in self._units:
            own = units.inverses[penalty].astype(precision)
            errors[units.rows] = np.einsum("uij,ujc->uic", own, errors[units.rows])
        return np.asarray(errors)

    def _losses(self, rotated: Array) -> Array:
        """``[penalties, columns]``."""
        return np.array(
            [np.square(self._errors(rotated, i)).mean(0, float) for i in range(len(self.penalties))]
        )

    def fit(self, coded: Array) -> DualRidge:
        """Regress ``[subjects, outputs]`` labels, with one penalty for all outputs."""
        target = self._target(coded)
        rotated = self._vectors.T @ target
        losses = self._losses(rotated).mean(1)
        best = int(losses.argmin())
        held_out = -self._errors(rotated, best)
        for units in self._units:
            held_out[units.rows] += units.nuisance_inverse @ target[units.rows]
        dual = self._vectors @ (self._shrinkages[best, :, None] * rotated)
        return DualRidge(dual, float(self.penalties[best]), held_out, float(losses[best]))

    def fit_each(self, columns: Array) -> tuple[Array, Array]:
        """As ``fit`` on each column alone: their ``dual`` side by side, and each one's ``error``."""
        rotated = self._vectors.T @ self._target(columns)
        losses = self._losses(rotated.astype(np.float32))  # twice as fast, and they only choose
        return self._vectors @ (self._shrinkages[losses.argmin(0)].T * rotated), losses.min(0)


def fit_ridge(gram: Array, coded: Array, nuisance: Array, units: Array) -> DualRidge:
    return RidgeSolver(gram, nuisance, units).fit(coded)
