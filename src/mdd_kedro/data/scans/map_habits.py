"""Finds maps that are unlike a cohort's usual one: signed or not, in other units, or cut short."""

from collections.abc import Iterator, Mapping

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.errors import FlawedScan

_SIGNED = 0.2  # share of negative voxels; z-scores have about half
_LARGEST_RATIO = 4
_LEAST_COVERAGE = 0.7  # of the usual


def _habits(sketch: Array) -> dict[str, Array]:
    filled = np.count_nonzero(sketch, axis=1).clip(1)
    return {
        "negative": (sketch < 0).sum(1) / filled,
        "size": np.abs(sketch).sum(1) / filled,
        "coverage": filled / sketch.shape[1],
    }


def usual_habits(sketch: Array) -> dict[str, float]:
    """The medians over the rows that hold a map."""
    rows = sketch[sketch.any(1)]
    return {name: float(np.median(own)) if len(own) else 0 for name, own in _habits(rows).items()}


def unusual_maps(sketch: Array, usual: Mapping[str, float]) -> Iterator[tuple[int, FlawedScan]]:
    habits = _habits(sketch)
    for row in np.flatnonzero(sketch.any(1)).tolist():
        negative, size, coverage = (float(own[row]) for own in habits.values())
        fewer, more = sorted((negative, usual["negative"]))
        if more > _SIGNED and fewer < _SIGNED / 20:
            reason = (
                f"is negative in {negative:.0%} of its voxels, and the usual map in "
                f"{usual['negative']:.0%}, so only one of them holds z-scores"
            )
            yield row, FlawedScan("other kind of map", reason)
        elif not 1 / _LARGEST_RATIO < size / usual["size"] < _LARGEST_RATIO:
            reason = (
                f"has values {size / usual['size']:.2g} times the usual map's. If the units are "
                "arbitrary, set modalities.<name>.rescale=true"
            )
            yield row, FlawedScan("wrong scale", reason)
        elif coverage < _LEAST_COVERAGE * usual["coverage"]:
            reason = (
                f"covers {coverage:.0%} of the brain, and the usual map {usual['coverage']:.0%}"
            )
            yield row, FlawedScan("poor coverage", reason)
