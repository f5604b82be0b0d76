"""The atlas drawn over the cohort's own mean map, to show at a glance that both lie in one space."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort.images import GRID, Grid
from mdd_kedro.data.scans.voxels import PREVIEW

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CUTS = ((2, -12), (2, 10), (2, 42), (1, -22), (0, -6))  # axis and millimetres


def _show(axes: Any, volume: Array, grid: Grid, axis: int, at: float, **look: object) -> None:
    """Draw in millimetres, so that the picture follows the affine and not the storage order."""
    step = np.diag(grid.affine)[:3]
    origin = grid.affine[:3, 3]
    plane = volume.take(round((at - origin[axis]) / step[axis]), axis)
    edges = [
        origin[a] + step[a] * end
        for a in range(3)
        if a != axis
        for end in (-0.5, grid.shape[a] - 0.5)
    ]
    axes.imshow(plane.T, origin="lower", extent=edges, **look)


def draw_overlay(figure: Figure, mean_map: Array, atlas: Atlas) -> None:
    """Each hemisphere has its own range of hues, by where the region's centre lies."""
    hue = np.full(GRID.size, np.nan)
    rng = np.random.default_rng(0)
    for voxels in atlas.voxels(GRID):
        hue[voxels] = 0.35 * rng.random() + (
            0.65 if GRID.millimetres(voxels)[:, 0].mean() > 0 else 0
        )
    lowest = min(0, mean_map.min())
    highest = max(0, mean_map.max())
    mean_map = np.where(mean_map == 0, np.nan, mean_map)
    figure.set_figheight(2.2)
    panels = figure.subplots(1, len(_CUTS))
    for axes, (axis, at) in zip(panels, _CUTS, strict=True):
        _show(
            axes,
            mean_map,
            PREVIEW,
            axis,
            at,
            cmap="gray_r",
            vmin=lowest,
            vmax=1.3 * highest,
            interpolation="bilinear",
        )
        _show(
            axes,
            hue.reshape(GRID.shape, order="F"),
            GRID,
            axis,
            at,
            cmap="turbo",
            vmin=-0.1,
            vmax=1.1,
            alpha=0.55,
            interpolation="nearest",
        )
        axes.set(
            xlim=(-110, 76) if axis == 0 else (-93, 93),
            ylim=(-112, 80) if axis == 2 else (-86, 106),
        )
        axes.set_title(f"{'xyz'[axis]} = {at}", size=8, loc="center")
        axes.axis("off")
        for x, side in zip((0.02, 0.93), "PA" if axis == 0 else "LR", strict=True):
            axes.text(x, 0.9, side, transform=axes.transAxes, weight="bold")
