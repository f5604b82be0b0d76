"""Simulated tractography, signed maps, further time series and clinical tables, each with a known effect."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.images import Grid, grey_matter_template
from mdd_kedro.data.cohort.simulated_brains import (
    COARSE,
    Subject,
    as_nifti,
    centres,
    confounds,
    spheres,
    upsampled,
)
from mdd_kedro.engine.progress import map_subjects
from mdd_kedro.errors import StudyError, require_known
from mdd_kedro.parameters.reading import SimulationParams

_REGIONS = 160
_MAP_GRID = Grid.standard((61, 73, 61), 3.0)  # DPARSF's


def _generator(params: SimulationParams, *names: str) -> np.random.Generator:
    return np.random.default_rng([params.seed, 5, *(zlib.crc32(name.encode()) for name in names)])


def is_lacking(subject: Subject, modality: str, params: SimulationParams) -> bool:
    share = params.missing_in_patients if subject["label"] else params.missing_in_controls
    return bool(_generator(params, modality, subject["ID"], "lacks").random() < share)


class _Modality(ABC):
    planted: Array  # the regions or columns in which patients differ, from zero
    shape: tuple[int, ...]  # of the patterns of age, sex and site

    def __init__(self, name: str, params: SimulationParams) -> None:
        self.name = name
        self.params = params
        self.rng = _generator(params, name)
        self.patterns = self.rng.standard_normal((2 + params.sites, *self.shape))

    def draw(self, subject: Subject) -> Array:
        rng = _generator(self.params, self.name, subject["ID"])
        severity = subject["label"] + 0.5 * rng.standard_normal()
        usual = confounds(subject, self.patterns, self.params.site_effect)
        return self.values(subject, usual, self.params.effects.get(self.name, 1) * severity, rng)

    @abstractmethod
    def values(
        self, subject: Subject, usual: Array, effect: float, rng: np.random.Generator
    ) -> Array:
        """One subject's data. ``usual`` is what age, sex and site add."""

    def save(self, values: Array, stem: Path) -> None:
        np.save(stem.with_suffix(".npy"), values.astype(np.float32))

    def write(self, place: Path, subjects: list[Subject]) -> None:
        place.mkdir()
        map_subjects(
            lambda row: self.save(self.draw(subjects[row]), place / subjects[row]["ID"]),
            len(subjects),
            f"Simulating {self.name}",
        )


class Tractography(_Modality):
    """Counts that fall with distance, about three quarters of them zero. Each site misses some tracts."""

    planted = np.arange(2, _REGIONS, 13)
    shape = (_REGIONS, _REGIONS)

    def __init__(self, name: str, params: SimulationParams) -> None:
        super().__init__(name, params)
        distance = np.linalg.norm(centres()[:, None] - centres(), axis=2)
        self.log_mean = 8 - distance / 7 + 1.2 * self.rng.standard_normal(self.shape)
        self.is_missed = self.rng.random((params.sites, *self.shape)) < 0.05 * params.site_effect

    def values(
        self, subject: Subject, usual: Array, effect: float, rng: np.random.Generator
    ) -> Array:
        regions = 0.15 * rng.standard_normal(_REGIONS)
        regions[self.planted] -= 0.2 * effect
        log_mean = self.log_mean + regions + regions[:, None] + 0.3 * usual
        counts = rng.poisson(np.exp(log_mean + 0.4 * rng.standard_normal(self.shape)))
        return np.asarray(np.triu(counts * ~self.is_missed[subject["site"]]))

    def save(self, values: Array, stem: Path) -> None:
        """As MRtrix's ``tck2connectome`` does: the upper triangle."""
        stem.with_suffix(".csv").write_text(
            "\n".join(",".join(map(str, row)) for row in values.tolist())
        )


class SignedMap(_Modality):
    """z-scores, as of zALFF. Patients are higher in half the planted regions, and lower in the others."""

    planted = np.arange(7, _REGIONS, 13)
    shape = (COARSE.size,)

    def __init__(self, name: str, params: SimulationParams) -> None:
        super().__init__(name, params)
        self.is_brain = grey_matter_template(_MAP_GRID).T > 0.05
        self.mean = self.rng.standard_normal(self.shape)
        self.difference = np.resize([1, -1], len(self.planted)) @ spheres()[self.planted]

    def values(
        self, subject: Subject, usual: Array, effect: float, rng: np.random.Generator
    ) -> Array:
        field = self.mean + usual + rng.standard_normal(self.shape) + 1.5 * effect * self.difference
        volume = upsampled(field, _MAP_GRID)
        inside = volume[self.is_brain]
        return np.asarray((volume - inside.mean()) / inside.std() * self.is_brain)

    def save(self, values: Array, stem: Path) -> None:
        stem.with_suffix(".nii.gz").write_bytes(as_nifti(1000 * values, _MAP_GRID))


class Series(_Modality):
    planted = np.arange(11, _REGIONS, 13)
    shape = (7, _REGIONS)

    def __init__(self, name: str, params: SimulationParams) -> None:
        super().__init__(name, params)
        self.loadings = 0.8 * np.eye(7)[self.rng.integers(7, size=_REGIONS)].T + 0.1

    def values(
        self, subject: Subject, usual: Array, effect: float, rng: np.random.Generator
    ) -> Array:
        loadings = self.loadings + 0.15 * (usual + rng.standard_normal(self.shape))
        signals = rng.standard_normal((150, _REGIONS)) + rng.standard_normal((150, 7)) @ loadings
        signals[:, self.planted] += np.sqrt(max(0, 1 + 2 * effect)) * rng.standard_normal((150, 1))
        return np.asarray(signals)


class Connectivity(Series):
    def values(
        self, subject: Subject, usual: Array, effect: float, rng: np.random.Generator
    ) -> Array:
        return np.corrcoef(super().values(subject, usual, effect, rng).T)


class Clinical(_Modality):
    """Eight scores with a tenth of the values missing, and a category."""

    planted = np.arange(3)
    shape = (8,)

    def values(
        self, subject: Subject, usual: Array, effect: float, rng: np.random.Generator
    ) -> Array:
        scores = 0.5 * usual + rng.standard_normal(self.shape)
        scores[self.planted] += 0.8 * effect
        return np.asarray(
            np.where(rng.random(self.shape) < 0.1, np.nan, (50 + 10 * scores).round(1))
        )

    def write(self, place: Path, subjects: list[Subject]) -> None:
        columns = [f"simulated_score_{i + 1}" for i in range(self.shape[0])]
        ids = pd.Index([subject["ID"] for subject in subjects], name="subject_id")
        table = pd.DataFrame(list(map(self.draw, subjects)), ids, columns)
        table["simulated_smoking"] = self.rng.choice(["never", "former", "current"], len(table))
        table.to_csv(place.with_suffix(".csv"))


KINDS: dict[str, type[_Modality]] = {
    "matrix": Tractography,
    "streamlines": Tractography,
    "map": SignedMap,
    "timeseries": Series,
    "connectivity": Connectivity,
    "table": Clinical,
}


def write_modalities(
    folder: Path, people: pd.DataFrame, kinds: Mapping[str, str], params: SimulationParams
) -> None:
    """Each modality gets a folder of its name, or for a table, a file."""
    for name in params.effects:
        if name not in kinds:
            raise StudyError(
                f"simulation.effects.{name} needs modalities.{name}.kind, with no path."
            )
    for name, kind in kinds.items():
        require_known("simulated kind", kind, KINDS)
        folder.mkdir(exist_ok=True)
        subjects = [one for one in people.to_dict("records") if not is_lacking(one, name, params)]
        KINDS[kind](name, params).write(folder / name, subjects)
