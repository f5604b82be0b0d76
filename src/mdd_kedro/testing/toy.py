"""A small simulated cohort to run checks on."""

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, Rows
from mdd_kedro.data.cohort.question import BINARY, MULTICLASS, Question
from mdd_kedro.data.scans.connectivity import Series
from mdd_kedro.data.scans.layout import Layout
from mdd_kedro.modalities.measures import Measures
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.modalities.timeseries import TimeSeries

MEASURES = ("area", "thickness", "volume")


def require(condition: object, message: str) -> None:
    """As ``assert``, which ``python -O`` would leave out."""
    if not condition:
        raise AssertionError(message)


def toy_people(n: int, rng: np.random.Generator, sites: int = 3) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "subject_id": [f"{i:04d}" for i in range(n)],
            "label": np.arange(n) // sites % 2,
            "age": rng.uniform(18, 65, n).round(1),
            "sex": rng.choice(["male", "female"], n),
            "site": [f"site{i % sites}" for i in range(n)],
            "mean_fd": rng.uniform(0.03, 0.2, n).round(3),
        }
    )


def toy_series(
    label: float, rng: np.random.Generator, regions: int = 12, effect: float = 1.0, time: int = 80
) -> Array:
    series = rng.standard_normal((time, regions))
    series[:, :4] += np.sqrt(effect * label) * rng.standard_normal((time, 1))
    return series.astype(np.float32)


def toy_counts(effect: Array, rng: np.random.Generator, regions: int = 20) -> Array:
    """Each person's streamlines, mostly none. By the effect, the first four regions lose some."""
    distance = np.abs(np.subtract.outer(np.arange(regions), np.arange(regions)))
    loss = 0.4 * np.multiply.outer(effect, np.arange(regions) < 4)[:, None]
    log_mean = (
        9
        - 2.2 * distance
        - loss
        - loss.mT
        + 0.4 * rng.standard_normal((len(effect), regions, regions))
    )
    counts = np.triu(rng.poisson(np.exp(log_mean)), 1)
    return np.asarray(counts + counts.mT, np.float32)


def toy_measures(values: Array) -> Measures:
    """``[people, features]`` as three measures of each region."""
    names = [f"r{i:02d}" for i in range(values.shape[1] // len(MEASURES))]
    offsets = np.arange(0, values.shape[1] + 1, len(MEASURES))
    layout = Layout(offsets, np.tile(np.arange(len(MEASURES)), len(names)), len(MEASURES))
    regions = [name for name in names for _ in MEASURES]
    notes = {"names": names, "regions": regions, "measures": [*MEASURES] * len(names)}
    return Measures(Rows.of(values), layout, notes=notes)


def _with_task(
    subjects: pd.DataFrame, task: str, rng: np.random.Generator
) -> tuple[pd.DataFrame, Array]:
    """The subjects with the task's labels, and how strong an effect each has."""
    if task == BINARY:
        return subjects, subjects["label"].to_numpy()
    if task == MULTICLASS:
        label = np.arange(len(subjects)) // subjects["site"].nunique() % 3
        return subjects.assign(label=label, **Question("subtype", ("a", "b", "c")).columns), label
    strength = rng.uniform(0, 2, len(subjects)).round(2)
    return subjects.assign(label=8 + 12 * strength, **Question("HAMD", ()).columns), strength


def toy_sample(
    n: int = 60,
    seed: int = 0,
    structural: float = 1.0,
    functional: float = 1.0,
    regions: int = 12,
    task: str = BINARY,
) -> Sample:
    """Three measures per region and a time series. The first four regions carry the effects."""
    rng = np.random.default_rng(seed)
    subjects, strength = _with_task(toy_people(n, rng), task, rng)
    values = rng.standard_normal((n, len(MEASURES) * regions)).astype(np.float32)
    values[:, :12] += structural * strength[:, None]
    series = Series.stack([toy_series(own, rng, regions, functional) for own in strength])
    return Sample(
        subjects, {"structural": toy_measures(values), "functional": TimeSeries.of(series)}
    )
