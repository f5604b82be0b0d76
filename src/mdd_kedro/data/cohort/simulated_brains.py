"""What the simulator's modalities share: the regions, smooth fields, and the effects of age, sex and site."""

from functools import cache
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from nilearn.datasets import fetch_coords_dosenbach_2010

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.images import Grid

Subject = dict[Any, Any]

COARSE = Grid.standard((31, 37, 31), 6.0)


@cache
def centres() -> Array:
    return np.asarray(fetch_coords_dosenbach_2010(ordered_regions=False).rois.to_numpy())


@cache
def spheres() -> Array:
    """``[regions, voxels of COARSE]``."""
    points = COARSE.millimetres(np.arange(COARSE.size))
    return np.asarray(np.linalg.norm(points - centres()[:, None], axis=2) < 9, np.float32)


def confounds(subject: Subject, patterns: Array, site_effect: float) -> Array:
    """``patterns`` has one for age, one for sex, and one for each site."""
    age = (subject["Age"] - 40) / 25
    sex = subject["Sex"] - 1.5
    site = site_effect * patterns[2 + subject["site"]]
    return np.asarray(
        (age + 0.5 * age**2) * (0.3 * patterns[0] - 0.5) + 0.4 * sex * patterns[1] + 0.6 * site
    )


@cache
def _interpolation(grid: Grid) -> list[Array]:
    step = abs(COARSE.affine[0, 0] / grid.affine[0, 0])
    return [
        np.maximum(0, 1 - np.abs(np.arange(fine)[:, None] / step - np.arange(coarse))).astype(
            np.float32
        )
        for fine, coarse in zip(grid.shape, COARSE.shape, strict=True)
    ]


def upsampled(field: Array, grid: Grid) -> Array:
    """From a flat field on ``COARSE`` to a volume ``[z, y, x]``."""
    x, y, z = _interpolation(grid)
    return np.tensordot(z, y @ (field.astype(np.float32).reshape(COARSE.shape[::-1]) @ x.T), 1)


def as_nifti(thousandths: Array, grid: Grid) -> bytes:
    image = nib.Nifti1Image(thousandths.astype(np.int16).T, grid.affine)
    image.header.set_slope_inter(0.001, 0)
    return igzip.compress(image.to_bytes(), compresslevel=1, mtime=0)
