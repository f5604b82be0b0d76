"""An atlas: named regions that can be drawn on any grid in MNI space."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.atlases.names import builtin_names, read_names
from mdd_kedro.data.cohort import limits
from mdd_kedro.data.cohort.images import Grid, open_image
from mdd_kedro.data.late_imports import IMPORTING
from mdd_kedro.errors import FlawedScan, StudyError

SPHERE_RADIUS = 5.0  # mm


@dataclass(frozen=True)
class Atlas:
    """Regions are spheres around ``centres``, or the labels of ``volumes`` in ascending order.

    With neither, the atlas serves only time series that were extracted elsewhere.
    """

    name: str
    names: list[str]
    centres: Array | None = None
    volumes: list[tuple[Array, Array]] = field(default_factory=list)  # labels and their affine

    @property
    def has_geometry(self) -> bool:
        return self.centres is not None or bool(self.volumes)

    def voxels(self, grid: Grid) -> list[Array]:
        """Return each region's flat voxel indices. Regions may overlap, and may be empty."""
        if self.centres is not None:
            return [_sphere(centre, grid) for centre in self.centres]
        with IMPORTING:
            from nibabel.nifti1 import Nifti1Image

        regions = []
        for labels, affine in self.volumes:
            on_grid = grid.resample(Nifti1Image(labels, affine), "nearest").ravel("F")
            inside = np.flatnonzero(on_grid)
            inside = inside[np.argsort(on_grid[inside], kind="stable")]
            regions += np.split(inside, np.searchsorted(on_grid[inside], _labels_in(labels)[1:]))
        return regions

    def share_within(self, grid: Grid) -> Array:
        """The share of each region that lies in the grid's field of view."""

        def is_within(millimetres: Array) -> Array:
            index = grid.locate(millimetres)
            return np.asarray(((index >= -0.5) & (index <= np.array(grid.shape) - 0.5)).all(1))

        if self.centres is not None:
            return is_within(self.centres).astype(float)
        shares = []
        for labels, affine in self.volumes:
            voxels = np.flatnonzero(labels.ravel("F"))
            region = np.unique(labels.ravel("F")[voxels], return_inverse=True)[1]
            within = is_within(Grid.of(labels.shape, affine).millimetres(voxels))
            shares.append(np.bincount(region, within) / np.bincount(region))
        return np.concatenate(shares)

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"name": np.array(self.name), "names": np.array(self.names, str)}
        if self.centres is not None:
            arrays["centres"] = self.centres
        for i, (labels, affine) in enumerate(self.volumes):
            arrays |= {f"labels{i}": labels, f"affine{i}": affine}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Atlas":
        count = sum(name.startswith("labels") for name in arrays)
        volumes = [
            (np.array(arrays[f"labels{i}"]), np.array(arrays[f"affine{i}"])) for i in range(count)
        ]
        return cls(
            str(arrays["name"].item()), arrays["names"].tolist(), arrays.get("centres"), volumes
        )


def _labels_in(volume: Array) -> Array:
    return np.unique(volume[volume > 0])


def _sphere(centre: Array, grid: Grid) -> Array:
    """Voxels whose centres lie within the radius, and in any case the nearest one."""
    nearest = np.round(grid.locate(centre)).astype(int)
    reach = int(SPHERE_RADIUS / np.linalg.svd(grid.affine[:3, :3], compute_uv=False).min()) + 1
    steps = np.mgrid[(slice(-reach, reach + 1),) * 3].reshape(3, -1).T
    steps = steps[((nearest + steps >= 0) & (nearest + steps < grid.shape)).all(1)]
    voxels = np.ravel_multi_index(tuple((nearest + steps).T), grid.shape, order="F")
    near = np.linalg.norm(grid.millimetres(voxels) - centre, axis=1) <= SPHERE_RADIUS
    return np.asarray(np.sort(voxels[near | ~steps.any(1)]))


def _read_volume(path: Path) -> tuple[Array, Array]:
    try:
        with open_image(path) as image:
            values = next(image.volumes()).reshape(image.grid.shape, order="F")
    except FlawedScan as flaw:
        raise StudyError(f"The atlas {path} {flaw}.") from flaw
    if image.n_volumes > 1 or not np.allclose(values, np.round(values), rtol=0, atol=1e-3):
        raise StudyError(f"The atlas {path} must be one 3D volume of whole-number labels.")
    labels = np.round(values).clip(0).astype(np.int32)
    if not 2 <= (count := len(_labels_in(labels))) <= limits.REGIONS:
        raise StudyError(
            f"The atlas {path} has {count:,} labels; 2 to {limits.REGIONS:,} are possible."
        )
    return labels, image.grid.affine


def load_atlas(name: str, volumes: list[Path], names_file: Path | None, n_regions: int) -> Atlas:
    """Build an atlas from its volumes; without any, from its name and region count."""
    if name == "dose" and n_regions:
        from nilearn.datasets import fetch_coords_dosenbach_2010

        published = fetch_coords_dosenbach_2010(ordered_regions=False)
        return Atlas(name, list(published.labels), published.rois.to_numpy(float))
    loaded = [_read_volume(path) for path in volumes]
    labels = [label for volume, _ in loaded for label in _labels_in(volume).tolist()]
    if names_file and labels:
        return Atlas(name, read_names(names_file, labels), volumes=loaded)
    names = builtin_names(name, n_regions) if n_regions else [f"Region_{label}" for label in labels]
    return Atlas(name, names, volumes=loaded)
