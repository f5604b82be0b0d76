"""Other forms of the signals, and those of their properties that correlation discards."""

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.scans.connectivity import Series, unit_columns

_WINDOW = 5


def smoothed(series: Series) -> Series:
    """A moving average over five time points, which keeps the slowest fluctuations."""
    averages = []
    for row in range(len(series)):
        one = series[row]
        length = len(one) - _WINDOW + 1
        shifted = [one[start : start + length] for start in range(_WINDOW)]
        averages.append(np.mean(shifted, axis=0))
    return Series.stack(averages)


def saturated(series: Series) -> Series:
    """tanh(2 z) of each standardised signal, so that a few large excursions cannot set a correlation."""
    units = (unit_columns(series[i]) for i in range(len(series)))
    return Series.stack([np.tanh(2 * len(unit) ** 0.5 * unit) for unit in units])


def regional_dynamics(series: Series) -> Array:
    """Each region's log amplitude, then its lag-1 autocorrelation, relative to the subject's others."""
    rows = []
    for one in (series[i] for i in range(len(series))):
        unit = unit_columns(one)
        amplitude = np.log(one.std(0))
        memory = (unit[1:] * unit[:-1]).sum(0)
        rows.append(
            np.r_[amplitude - amplitude.mean(), (memory - memory.mean()) / max(memory.std(), 1e-6)]
        )
    return np.array(rows, np.float32)
