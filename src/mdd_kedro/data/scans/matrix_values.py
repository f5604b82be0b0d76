"""What a person's matrix holds, and from many of them, what a cohort's hold."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.records import Note
from mdd_kedro.data.scans.connectivity import count_regions, to_matrices, upper_triangle
from mdd_kedro.errors import FlawedScan

Measure = Literal["r", "z", "counts", "other"]
Diagonal = Literal["one", "blank", "infinite", "other"]

_ROUNDING = 2e-3
_LARGEST = 1e15  # its square still fits float32
_LARGE_Z = 5  # r = 0.9999
_SMALLEST_INFINITE = 2.5  # tools clip r before they take z, at 0.99 or above
_EIGENVALUE_ROUNDING = 0.02
_TANGENT_SLACK = 0.8  # shrinkage lifts an eigenvalue of -1 to zero
_LONG_TAIL = 20
_SPARSE = 0.1


def _lowest_eigenvalue_exceeds(r: Array, bound: float) -> bool:
    matrix = to_matrices(r[None])[0]
    np.fill_diagonal(matrix, 1 - bound)
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _diagonal(values: Array) -> Diagonal:
    """Regions without data have NaN or 0 there, whatever the others have."""
    filled = values[np.abs(values) > _ROUNDING]
    if not len(filled):
        return "blank"
    if (np.abs(filled - 1) < 10 * _ROUNDING).all():
        return "one"
    return "infinite" if (filled > _SMALLEST_INFINITE).all() else "other"


@dataclass(frozen=True)
class Connections:
    """One person's matrix."""

    edges: Array  # NaN where the file has no number
    diagonal: Diagonal
    names: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    stated_scale: str | None = None

    @property
    def n_regions(self) -> int:
        return count_regions(len(self.edges))

    @cached_property
    def largest(self) -> float:
        return float(np.fmax.reduce(np.abs(self.edges), initial=0))

    @cached_property
    def has_negatives(self) -> bool:
        return bool((self.edges < 0).any())

    @property
    def exceeds_one(self) -> bool:
        return self.largest > 1 + _ROUNDING

    @cached_property
    def could_be_correlations(self) -> bool:
        return bool(self.diagonal != "other" and (np.abs(self.edges) > _LARGE_Z).mean() < 0.01)

    @cached_property
    def scale(self) -> str | None:
        """r or z, if this matrix alone shows which. Read as r, a matrix of z is rarely a possible one."""
        if self.exceeds_one:
            return "z"
        if self.diagonal == "one":
            return "r"
        if self.diagonal == "infinite" or self.stated_scale:
            return self.stated_scale or "z"
        edges = np.nan_to_num(self.edges)
        if _lowest_eigenvalue_exceeds(edges, -_EIGENVALUE_ROUNDING):
            return None
        return "z" if _lowest_eigenvalue_exceeds(np.tanh(edges), -_EIGENVALUE_ROUNDING) else None

    def has_tangent(self, scale: str | None) -> bool:
        """A thresholded matrix may be too far from positive definite to have a logarithm."""
        edges = np.nan_to_num(self.edges)
        r = np.tanh(edges) if scale == "z" else edges
        return _lowest_eigenvalue_exceeds(r, -_TANGENT_SLACK)

    def resembles_correlations(self) -> bool:
        shows_it = self.stated_scale or self.has_negatives or self.diagonal in ("one", "infinite")
        is_whole = not (self.edges > np.floor(self.edges)).any()
        return bool(shows_it and self.could_be_correlations and not is_whole)

    def resembles_counts(self) -> bool:
        """Never negative, and sparse or with a long tail."""
        present = self.edges[self.edges > 0]
        if self.has_negatives or self.diagonal == "one" or not len(present):
            return False
        is_sparse = len(present) < (1 - _SPARSE) * len(self.edges)
        return is_sparse or self.largest > _LONG_TAIL * float(np.median(present))


def _one_triangle(matrix: Array) -> tuple[Array, tuple[Note, ...]]:
    index = upper_triangle(len(matrix))
    upper = matrix.take(index)
    lower = matrix.T.take(index)
    if not (np.abs(lower) > 0).any():
        return upper, ()
    if not (np.abs(upper) > 0).any():
        return lower, ()
    gap = np.fmax.reduce(np.abs(upper - lower), initial=0)
    if gap <= _ROUNDING * np.fmax.reduce(np.abs(upper)):
        return np.where(np.isnan(lower), lower, upper), ()
    sizes = np.log1p(np.abs(np.nan_to_num([upper, lower])))
    if (matrix < 0).any() or not np.corrcoef(sizes)[0, 1] > 0.5:
        raise FlawedScan(
            "not symmetric",
            f"is not symmetric: its two triangles differ by up to {gap:.3g}. If it is directed, "
            "average it with its transpose",
        )
    return (upper + lower) / 2, (Note("directions averaged", "the two triangles differ"),)


def connections_of(
    matrix: Array,
    names: tuple[str, ...] = (),
    notes: tuple[Note, ...] = (),
    scale: str | None = None,
) -> Connections:
    """From a square matrix that is symmetric, or is filled on one side. Raise ``FlawedScan`` otherwise."""
    with np.errstate(over="ignore"):
        matrix = np.array(matrix, np.float32, order="C")
    diagonal = _diagonal(matrix.diagonal())
    matrix[np.abs(matrix) > _LARGEST] = np.nan
    edges, own_notes = _one_triangle(matrix)
    if not (np.abs(edges) > 0).any():
        raise FlawedScan("empty matrix", "has no connection at all")
    return Connections(edges, diagonal, names, notes + own_notes, scale)


def is_most(answers: Collection[object]) -> bool:
    return 2 * sum(map(bool, answers)) > len(answers)


def usual_scale(people: Collection[Connections]) -> Measure:
    """Fisher z, if enough matrices show it. One odd file must not decide for everyone.

    With weak correlations, few files of z exceed 1. Their largest values then run on smoothly from
    those of the others, as a stray file's would not.
    """
    beyond = [one for one in people if one.exceeds_one]
    has_ones_in_z = is_most([one.diagonal == "one" for one in beyond])
    votes = Counter(one.scale for one in people)
    highest = max((one.largest for one in people if not one.exceeds_one), default=1)
    runs_on = len(beyond) > 1 and min(one.largest for one in beyond) < highest + 0.05
    is_common = votes["z"] >= _SPARSE * len(people)
    if has_ones_in_z:
        return "z" if runs_on or votes["z"] > votes["r"] else "r"
    return "z" if votes["z"] > votes["r"] and (is_common or runs_on) else "r"


def usual_measure(people: Collection[Connections], are_correlations: bool) -> Measure:
    """What the cohort's matrices hold. ``are_correlations`` says that the user has called them so."""
    if are_correlations or is_most([one.resembles_correlations() for one in people]):
        return usual_scale(people)
    return "counts" if is_most([one.resembles_counts() for one in people]) else "other"
