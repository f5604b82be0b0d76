"""Scans that are too alike to be different people, and scans unlike everyone else's."""

from collections.abc import Callable

import numpy as np

from mdd_kedro.arrays import Array, spans

_SKETCH = 2048
_ALIKE = 0.9
_IDENTICAL = 0.9999
_CLOSER_THAN_NEIGHBOURS = 0.4
_NEIGHBOUR = 5
_OUTLIER_Z = 5
_EXTREME_RMS = 2.5
_LARGEST_RATIO = 1.6
_FEWEST_FOR_LOOKALIKES = 20
_LOOKALIKE_SDS = 3
_FEWEST_FOR_NEAR_COPIES = 100  # features
_FEWEST_FOR_COPIES = 5
_MOST_GAPS = 0.2
_ROUNDING = 0.02  # of a feature's SD

Pair = tuple[int, int, float]
"""An earlier row, a later row, and their correlation."""


def sketch_columns(n_features: int) -> Array:
    """A fixed sample of features: enough to know a correlation near 0.9 to within 0.01."""
    return np.sort(np.random.default_rng(0).permutation(n_features)[:_SKETCH])


def standardised_sketch(values: Array, usable: Array, reference: Array | None = None) -> Array:
    """z-scores of the ``usable`` rows, among those or among the ``reference``.

    Other rows are 0, and so is one with so many gaps that it could equal another by accident.
    """
    usable = usable & (np.isnan(values).mean(1) <= _MOST_GAPS)
    if reference is None:
        reference = values[usable] if usable.any() else values
    return np.asarray(usable[:, None] * z_scores(values, reference))


def z_scores(values: Array, reference: Array) -> Array:
    """By the mean and SD of each column of ``reference``. NaN counts as average."""
    known = np.ma.masked_invalid(reference)
    spread = known.std(0).filled(0).clip(1e-9)
    z = (values - known.mean(0).filled(np.nan)) / spread
    return np.asarray(np.nan_to_num(z), values.dtype)


def unit_rows(sketch: Array) -> Array:
    """Centre and normalise rows, so that products are correlations. NaN counts as average."""
    known = np.isfinite(sketch)
    values = np.where(known, sketch, 0)
    values -= known * (values.sum(1, keepdims=True) / known.sum(1, keepdims=True).clip(1))
    return np.asarray(values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-12))


def _mutual_pairs(unit: Array, is_close: Callable[[Array], Array], start: int) -> list[Pair]:
    """Pairs that each of the two rows finds close, with the later one at or after ``start``.

    ``is_close`` marks some rows' correlations with all rows that have data.
    """
    rows = np.flatnonzero(unit.any(1))
    unit = unit[rows]
    if len(rows) < 2:
        return []

    def close_to(chosen: Array) -> dict[tuple[int, int], float]:
        found: dict[tuple[int, int], float] = {}
        for block in (chosen[part] for part in spans(len(chosen), 512)):
            r = unit[block] @ unit.T
            found |= {(int(block[i]), int(j)): float(r[i, j]) for i, j in np.argwhere(is_close(r))}
        return found

    forward = close_to(np.flatnonzero(rows >= start))
    partners = np.unique([j for _, j in forward]).astype(int)
    close = forward | close_to(partners[rows[partners] < start])
    mutual = [(j, i, r) for (i, j), r in forward.items() if j < i and (j, i) in close]
    return sorted((int(rows[j]), int(rows[i]), min(1.0, r)) for j, i, r in mutual)


def _usual_neighbour(r: Array) -> Array:
    """Each row's correlation with its fifth-nearest other row."""
    rank = max(0, r.shape[1] - 1 - _NEIGHBOUR)
    return np.partition(r, rank, axis=1)[:, rank, None]


def _equal_pairs(sketch: Array, pairs: list[Pair]) -> list[Pair]:
    """The pairs whose rows are the same but for rounding, in features where that is no accident."""
    rows = np.nan_to_num(sketch)
    with_data = np.sort(rows[rows.any(1)], axis=0)
    is_continuous = np.count_nonzero(np.diff(with_data, axis=0), axis=0) > min(
        len(with_data) / 4, 50
    )
    if not pairs or is_continuous.sum() < _FEWEST_FOR_COPIES:
        return []
    z = rows[:, is_continuous] / with_data[:, is_continuous].std(0)
    return [(i, j, r) for i, j, r in pairs if np.square(z[i] - z[j]).mean() < _ROUNDING**2]


def find_duplicates(sketch: Array, start: int = 0, exact: bool = False) -> list[Pair]:
    """Return copies of one scan. Of many copies, each is reported against the first only.

    A pair must correlate above 0.9 and be far closer than either is to its fifth-nearest
    neighbour. The second condition matters for smooth maps, where everyone passes the first.
    Among few features strangers pass both, so there a pair must be ``exact`` copies.
    """

    def is_copy(r: Array) -> Array:
        limit = 1 - _CLOSER_THAN_NEIGHBOURS * (1 - _usual_neighbour(r))
        return np.asarray(r > limit.clip(_ALIKE, _IDENTICAL))

    pairs = _mutual_pairs(unit_rows(sketch), is_copy, start)
    if exact or sketch.shape[1] < _FEWEST_FOR_NEAR_COPIES:
        pairs = _equal_pairs(sketch, pairs)
    return sorted({pair[1]: pair for pair in reversed(pairs)}.values())


def find_lookalikes(sketch: Array, start: int = 0) -> list[Pair]:
    """Return pairs that differ from the cohort's mean in the same way, as one person's scans do."""
    unit = unit_rows(sketch)
    has_data = unit.any(1, keepdims=True)
    if has_data.sum() < _FEWEST_FOR_LOOKALIKES:
        return []

    def stands_out(r: Array) -> Array:
        z = np.arctanh(r.clip(-_IDENTICAL, _IDENTICAL))
        lower, upper = np.quantile(z, [0.25, 0.75], axis=1, keepdims=True)
        spread = (upper - lower) / 1.349
        return np.asarray(z > _usual_neighbour(z) + _LOOKALIKE_SDS * spread)

    deviations = has_data * (unit - unit.sum(0) / has_data.sum())
    return _mutual_pairs(unit_rows(deviations), stands_out, start)


def find_outliers(sketch: Array) -> list[tuple[int, str]]:
    """Return rows that resemble the cohort's mean far less than is usual, each with its figures."""
    unit = unit_rows(sketch)
    rows = np.flatnonzero(unit.any(1))
    if len(rows) < 10:
        return []
    r = unit[rows] @ unit_rows(unit[rows].mean(0, keepdims=True))[0]
    z = np.arctanh(r.clip(-_IDENTICAL, _IDENTICAL))
    spread = max(1.4826 * float(np.median(np.abs(z - np.median(z)))), 0.02)
    far = z < np.median(z) - _OUTLIER_Z * spread
    why = "correlates with the cohort's mean at {:.2f}, where the median is {:.2f}"
    return [
        (int(row), why.format(own, np.median(r)))
        for row, own in zip(rows[far], r[far], strict=True)
    ]


def find_rescaled(sketch: Array) -> list[tuple[int, str]]:
    """Return maps whose mean lies further from the cohort's median than head size can explain."""
    means = sketch.mean(1)
    ratio = means / np.median(means[means > 0]) if (means > 0).any() else means
    far = (ratio > _LARGEST_RATIO) | ((ratio > 0) & (ratio < 1 / _LARGEST_RATIO))
    why = "holds {:.2f} times the cohort's median amount"
    return [(int(row), why.format(ratio[row])) for row in np.flatnonzero(far)]


def find_extremes(standardised: Array) -> list[tuple[int, str]]:
    """Return rows of z-scores that lie far out on the whole, as after a failed segmentation."""
    size = np.sqrt(np.square(standardised).mean(1))
    why = "lies {:.1f} standard deviations from the cohort's mean (root mean square)"
    return [(int(row), why.format(size[row])) for row in np.flatnonzero(size > _EXTREME_RMS)]
