"""From a map on any MNI grid to the non-zero part of each region's 32³ patch."""

import threading
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse

from mdd_kedro.arrays import Array
from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort.images import GRID, Grid, open_image
from mdd_kedro.data.scans.layout import PATCH_SIDE, Layout
from mdd_kedro.errors import FlawedScan, StudyError, a_few

PREVIEW = Grid.standard((61, 73, 61), 3.0)
"""The coarse grid of the template check and of the mean map."""

_LARGEST_DENSITY = 10  # modulated maps reach about 3
_AMOUNTS = (0.25, 1.8)  # relative to the template; adults' modulated maps have about 0.8
_MOST_NAN = 0.25
_THINNING = 7  # of the voxels outside the brain
_LEAST_COVERED = 0.02
_MOSTLY_COVERED = 0.8
_MOST_SPILLED = 0.03  # of the brain's size


def _positions(voxels: Array) -> Array:
    """Centre a region in the cube, first shrinking it evenly if it does not fit."""
    index = GRID.indices(voxels)
    index -= index.min(0)
    extent = index.max() + 1
    if extent > PATCH_SIDE:
        index = (2 * index + 1) * PATCH_SIDE // (2 * extent)
    index += (PATCH_SIDE - 1 - index.max(0)) // 2
    return np.asarray(np.ravel_multi_index(tuple(index.T), (PATCH_SIDE,) * 3, order="F"))


def patch_layout(atlas: Atlas) -> tuple[Layout, sparse.csr_array]:
    """Return the layout, and the matrix that averages voxels of ``GRID`` into its features."""
    regions = atlas.voxels(GRID)
    if empty := [
        name for name, voxels in zip(atlas.names, regions, strict=True) if not len(voxels)
    ]:
        raise StudyError(
            f"atlas={atlas.name}: {a_few(empty)} have no voxel on the 1.5 mm MNI grid. Is it in MNI space?"
        )
    offsets = [0]
    positions = []
    features = []
    shares = []
    for voxels in regions:
        cells, cell, counts = np.unique(_positions(voxels), return_inverse=True, return_counts=True)
        features.append(offsets[-1] + cell)
        shares.append(1 / counts[cell])
        positions.append(cells)
        offsets.append(offsets[-1] + len(cells))
    entries = (np.concatenate(shares), (np.concatenate(features), np.concatenate(regions)))
    layout = Layout(np.array(offsets), np.concatenate(positions), PATCH_SIDE**3)
    return layout, sparse.csr_array(entries, (offsets[-1], GRID.size), np.float32)


def trilinear(points: Array, source: Grid) -> sparse.csr_array:
    """The matrix that reads a flat volume at points in millimetres, as zero outside its grid."""
    index = source.locate(points).round(4)  # a header's float32 must not blur a matching grid
    low = np.floor(index).astype(np.int32)
    fraction = (index - low).astype(np.float32)
    rows = []
    columns = []
    weights = []
    for corner in product((0, 1), repeat=3):
        weight = np.where(corner, fraction, 1 - fraction).prod(1)
        at = low + corner
        used = np.flatnonzero((weight > 0) & ((at >= 0) & (at < source.shape)).all(1))
        rows.append(used)
        columns.append(np.ravel_multi_index(tuple(at[used].T), source.shape, order="F"))
        weights.append(weight[used])
    entries = (np.concatenate(weights), (np.concatenate(rows), np.concatenate(columns)))
    return sparse.csr_array(entries, (len(points), source.size))


class MapReader:
    """Reads each map once and gives every atlas's features, and the map on the preview grid."""

    what = "map"

    def __init__(self, atlases: list[Atlas], template: Array) -> None:
        self.layouts, self._pooling = zip(*map(patch_layout, atlases), strict=True)
        self.brain = np.flatnonzero(template.ravel("F") > 0.05)
        near = ndimage.binary_dilation(ndimage.binary_fill_holes(template > 0.05), iterations=4)
        self._outside = np.flatnonzero(~near.ravel("F"))[::_THINNING]
        self._operators = lru_cache(8)(self._make_operators)
        self._lock = threading.Lock()

    def _make_operators(self, grid: Grid) -> list[sparse.csr_array]:
        operators = [trilinear(PREVIEW.millimetres(at), grid) for at in (self.brain, self._outside)]
        for pooling in self._pooling:
            voxels = np.unique(pooling.indices)
            operators.append(pooling[:, voxels] @ trilinear(GRID.millimetres(voxels), grid))
        return operators

    def check_blanks(self, preview: Array) -> None:
        """Raise ``FlawedScan`` if the map has more NaN than a mask explains."""

    def check(self, preview: Array, outside: Array) -> None:
        """Raise ``FlawedScan`` unless the map lies on the brain. One of white matter covers little of it."""
        inside = np.abs(preview[preview != 0])
        covered = len(inside) / len(preview)
        if covered < _LEAST_COVERED or np.ptp(inside) < 1e-6 * inside.max():
            raise FlawedScan("empty map", "is empty or constant where MNI space has the brain")
        spilled = _THINNING * (np.abs(outside) > 0.2 * np.median(inside)).sum() / len(preview)
        if covered < _MOSTLY_COVERED and spilled > _MOST_SPILLED:
            reason = f"is not in MNI space: it covers {covered:.0%} of the brain, and lies partly outside"
            raise FlawedScan("not in MNI space", reason)

    def read(self, path: Path) -> tuple[Array, list[Array]]:
        """Return the preview's brain voxels and each atlas's features, or raise ``FlawedScan``."""
        with open_image(path) as image:
            if image.n_volumes != 1:
                reason = f"has {image.n_volumes} volumes; a {self.what} has one"
                raise FlawedScan("wrong shape", reason)
            (volume,) = image.volumes()
        with self._lock:
            operators = self._operators(image.grid)
        sampled = [operator @ volume for operator in operators]
        if not all(np.isfinite(values).all() for values in sampled):
            self.check_blanks(sampled[0])
            volume = np.nan_to_num(volume, posinf=0, neginf=0)  # SPM and others mask with NaN
            sampled = [operator @ volume for operator in operators]
        preview, outside, *features = sampled
        self.check(preview, outside)
        return preview, features


class GreyMatterReader(MapReader):
    what = "grey-matter map"

    def __init__(self, atlases: list[Atlas], template: Array, min_correlation: float) -> None:
        super().__init__(atlases, template)
        expected = template.ravel("F")[self.brain]
        self._expected = (expected - expected.mean()) / np.linalg.norm(expected - expected.mean())
        self._core = expected > 0.8
        self._usual_amount = expected.mean()
        self._min_correlation = min_correlation

    def check_blanks(self, preview: Array) -> None:
        if (lost := 1 - np.isfinite(preview[self._core]).mean()) > _MOST_NAN:
            raise FlawedScan("non-finite values", f"is NaN or infinite in {lost:.0%} of the cortex")

    def check(self, preview: Array, outside: Array) -> None:
        low = preview.min()
        high = preview.max()
        if low < -0.5 or high > _LARGEST_DENSITY:
            reason = (
                f"has values from {low:.3g} to {high:.3g}; a grey-matter map runs from 0 to about 1. "
                "Declare any other map with modalities.<name>.kind=map"
            )
            raise FlawedScan("not grey matter", reason)
        centred = preview - preview.mean()
        r = centred @ self._expected / max(float(np.linalg.norm(centred)), 1e-12)
        if r < self._min_correlation:
            reason = (
                f"is not grey matter in MNI space: it correlates with the template at {r:.2f}, "
                f"under exclude.min_template_correlation={self._min_correlation:g}"
            )
            raise FlawedScan("not in MNI space", reason)
        amount = preview.mean() / self._usual_amount
        if not _AMOUNTS[0] < amount < _AMOUNTS[1]:
            reason = f"holds {amount:.2g} times the template's grey matter, so it has been rescaled"
            raise FlawedScan("wrong scale", reason)
