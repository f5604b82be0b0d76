"""Scans that are too alike to be different people, and scans unlike everyone else's."""

import numpy as np

from mdd_kedro.arrays import Array, spans

_SKETCH = 2048
_ALIKE = 0.9
_IDENTICAL = 0.9999
_CLOSER_THAN_NEIGHBOURS = 0.4
_NEIGHBOUR = 5
_OUTLIER_Z = 5
_EXTREME_RMS = 2.5


def sketch_columns(n_features: int) -> Array:
    """A fixed sample of features: enough to know a correlation near 0.9 to within 0.01."""
    return np.sort(np.random.default_rng(0).permutation(n_features)[:_SKETCH])


def unit_rows(sketch: Array) -> Array:
    """Centre and normalise rows, so that products are correlations. NaN counts as average."""
    known = np.isfinite(sketch)
    values = np.where(known, sketch, 0)
    values -= known * (values.sum(1, keepdims=True) / known.sum(1, keepdims=True).clip(1))
    return np.asarray(values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-12))


def find_duplicates(sketch: Array) -> list[tuple[int, int, float]]:
    """Return pairs of rows, and their correlation.

    A pair must correlate above 0.9 and be far closer than either is to its fifth-nearest
    neighbour. The second condition matters for smooth maps, where everyone passes the first.
    """
    unit = unit_rows(sketch)
    rows = np.flatnonzero(unit.any(1))
    unit, pairs = unit[rows], []
    if len(rows) < 2:
        return []
    neighbour, usual = min(_NEIGHBOUR, len(rows) - 1), np.empty(len(rows))
    for block in spans(len(rows), 512):
        distance = 1 - unit[block] @ unit.T
        usual[block] = np.partition(distance, neighbour, axis=1)[:, neighbour]
        limit = np.clip(_CLOSER_THAN_NEIGHBOURS * usual[block], 1 - _IDENTICAL, 1 - _ALIKE)
        for i, j in np.argwhere(distance < limit[:, None]):
            if j < block.start + i:
                pairs.append((j, block.start + i, float(distance[i, j])))
    mutual = [
        (i, j, d)
        for i, j, d in pairs
        if d < max(_CLOSER_THAN_NEIGHBOURS * usual[i], 1 - _IDENTICAL)
    ]
    # Of many copies, each is reported against the first only.
    first = {j: (int(rows[i]), int(rows[j]), min(1.0, 1 - d)) for i, j, d in reversed(mutual)}
    return sorted(first.values())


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


def find_extremes(standardised: Array) -> list[tuple[int, str]]:
    """Return rows of z-scores that lie far out on the whole, as after a failed segmentation."""
    size = np.sqrt(np.square(standardised).mean(1))
    why = "lies {:.1f} standard deviations from the cohort's mean (root mean square)"
    return [(int(row), why.format(size[row])) for row in np.flatnonzero(size > _EXTREME_RMS)]
