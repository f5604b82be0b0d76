"""Each region's resting-state signal, and the connectivity that follows from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mdd_kedro.arrays import Array, Arrays, Rows, digest, prefixed, under
from mdd_kedro.data.cohort import dpabi
from mdd_kedro.data.cohort.images import is_image
from mdd_kedro.data.cohort.records import Cohort, file_column, series_column
from mdd_kedro.data.cohort.series import read_series
from mdd_kedro.data.scans.cohort_series import AtlasSeries, read_signals
from mdd_kedro.data.scans.connectivity import Series, edge_table, fisher_z, upper_triangle
from mdd_kedro.data.scans.signals import SignalReader
from mdd_kedro.errors import StudyError, listed
from mdd_kedro.modalities.correlations import Correlations, Tangent
from mdd_kedro.modalities.features.dynamics import regional_dynamics, saturated, smoothed
from mdd_kedro.modalities.matrices import MatrixRows
from mdd_kedro.modalities.modality import Circumstances, Modality, Representation
from mdd_kedro.modalities.parcellation import parcellation
from mdd_kedro.modalities.preprocessing import Features
from mdd_kedro.modalities.reading import Source, Taken

if TYPE_CHECKING:
    from mdd_kedro.parameters.models import HarmonizationParams


def _series(modality: Modality) -> Series:
    assert isinstance(modality, TimeSeries)
    return modality.series


@dataclass(frozen=True)
class SignalTangent(Tangent):
    """Tangent edges of the signals, after an optional filter."""

    filter: Callable[[Series], Series] | None = None

    def source(self, modality: Modality) -> Series:
        return self.filter(_series(modality)) if self.filter else _series(modality)


@dataclass(frozen=True)
class Dynamics(Representation):
    """Each region's amplitude, and then each one's autocorrelation."""

    shared_scale: bool = False

    def extract(self, modality: Modality, reference: Array) -> Rows:
        return Rows.of(regional_dynamics(_series(modality)))

    def locate(self, modality: Modality, terms: Array) -> Arrays:
        return {"regions": terms.reshape(len(terms), 2, -1).sum(1)}


@dataclass(frozen=True)
class HarmonizedSignals(MatrixRows):
    """Edges of signals that were harmonised value by value, as Eq. 1 takes them literally."""

    def extract(self, modality: Modality, reference: Array) -> Rows:
        series = _series(modality)
        lengths = series.stop - series.start
        if lengths.min() != lengths.max():
            raise StudyError(
                "harmonization.functional=timeseries needs series of one length; these have "
                f"{lengths.min()} to {lengths.max()} points. Set inputs.time_points={lengths.min()}."
            )
        return Rows.of(np.stack([series[row].ravel() for row in range(len(series))]))

    def finish(self, modality: Modality, harmonized: Array) -> Array:
        regions = _series(modality).values.shape[1]
        return np.stack([fisher_z(row.reshape(-1, regions)) for row in harmonized])

    def moments(self, training: Features) -> tuple[Array, Array]:
        edges = training.harmonized(np.arange(len(training)))
        return edges.mean(0), edges.std(0)


def _in_words(regressors: list[str]) -> list[str]:
    """Their names, with the motion parameters and any open-ended set in words."""
    motion = [name for name in regressors if name.startswith(("trans_", "rot_"))]
    words = [f"{len(motion)} motion regressors"] if motion else []
    others = (name for name in regressors if name not in motion)
    return words + [f"any {name} columns" if "*" in name else name for name in others]


def _denoising(regressors: list[str], study: Circumstances) -> Iterator[str]:
    bold = study.params.bold
    steady = ", without non-steady-state volumes" * ("non-steady-state volumes" in study.noted)
    yield f"Regional signals were averaged from 4D images{steady}."
    if regressors:
        yield f"We regressed out {listed(_in_words(regressors))}."
    if bold.detrend:
        yield "Signals were detrended."
    if bold.high_pass:
        yield f"They were high-pass filtered at {bold.high_pass:g} Hz."
    if bold.low_pass:
        yield f"They were low-pass filtered at {bold.low_pass:g} Hz."


def _cohort(source: Source) -> Cohort:
    """The cohort with this modality's files as its time series."""
    cohort = source.cohort
    if source.is_declared:
        paths = {name: cohort.paths(file_column(source.name, name)) for name in source.atlases}
        cohort = cohort.with_series(paths)
    return replace(cohort, time_points=source.like["time_points"]) if source.like else cohort


@dataclass(frozen=True)
class TimeSeries(Correlations):
    """``values`` are the Fisher-z edges of ``series``."""

    series: Series

    title = "time series"
    compared = "connectivity"
    kind = "timeseries"
    usual_column = "timeseries"
    reads_cohort_table = False
    representations: ClassVar = Correlations.representations | {
        "tangent": SignalTangent(),
        "slow_tangent": SignalTangent(filter=smoothed),
        "robust_tangent": SignalTangent(filter=saturated),
        "dynamics": Dynamics(),
        "rows_from_signals": HarmonizedSignals(),
    }

    @classmethod
    def of(
        cls, series: Series, notes: Mapping[str, Any] | None = None, out: Array | None = None
    ) -> Self:
        return cls(Rows.of(edge_table(series, out)), series, notes=notes or {})

    @classmethod
    def taken(
        cls, found: AtlasSeries, cohort: Cohort, in_atlas: bool = False, out: Array | None = None
    ) -> Self:
        notes = {
            "names": found.gaps.names.tolist(),
            "kept_regions": found.kept.tolist(),
            "in_atlas": in_atlas,
            "header": found.header,
            "regressors": found.regressors,  # None unless 4D images were cleaned
            "time_points": cohort.time_points,
        }
        return cls.of(found.series, notes, out)

    @classmethod
    def column(cls, source: Source, atlas: str) -> str:
        return file_column(source.name, atlas) if source.is_declared else series_column(atlas)

    @classmethod
    def needs_volumes(cls, source: Source, atlas: str) -> bool:
        return any(map(is_image, cls.paths(source, atlas)))

    @classmethod
    def files(cls, source: Source) -> list[str]:
        scans = [scan for name in source.atlases for scan in _cohort(source).scans(name)]
        keys = [dpabi.order_key(Path(scan.path)) for scan in scans if "ROISignals" in scan.path]
        return [str(path) for scan in scans for path in scan] + list(map(str, keys))

    @classmethod
    def read(cls, source: Source) -> dict[str, Taken]:
        cohort = _cohort(source)
        like = source.like
        regions = {
            name: parcellation(source, name, cls.paths(source, name), read_series)
            for name in source.atlases
        }
        if "reader" not in source.kept:
            atlases = [replace(own.atlas, name=name) for name, own in regions.items()]
            required = dict.fromkeys(regions, like["header"]) if like else None
            source.kept["reader"] = SignalReader(atlases, source.params.bold, required)
        kept = np.array(like["kept_regions"]) if like else None
        found, findings = read_signals(cohort, source.kept["reader"], source.params.exclude, kept)
        taken = {}
        for name, own in found.items():
            out = source.allocate(name, (len(own.series), len(upper_triangle(len(own.kept)))))
            modality = cls.taken(own, cohort, regions[name].in_atlas, out)
            taken[name] = Taken(modality, regions[name].findings + findings, own.gaps)
        return taken

    def to_arrays(self) -> Arrays:
        return super().to_arrays() | prefixed("series.", vars(self.series))

    @classmethod
    def from_arrays(cls, arrays: Arrays, notes: Mapping[str, Any]) -> Self:
        return cls(Rows.of(arrays["values"]), Series(**under("series.", arrays)), notes=notes)

    def select(self, rows: Array) -> Self:
        return replace(self, values=self.values.select(rows), series=self.series.select(rows))

    def digest(self, row: int) -> int:
        return digest(self.series[row])

    def network_input(self, params: HarmonizationParams) -> str:
        return "rows_from_signals" if params.functional == "timeseries" else "rows"

    def _origin(self, study: Circumstances) -> Iterator[str]:
        if (regressors := self.notes.get("regressors")) is not None:
            yield from _denoising(regressors, study)
        elif (study.dataset, study.name) == ("rest_meta_mdd", "functional") and not study.simulated:
            which = "with" if study.params.inputs.global_signal_regression else "without"
            yield f"We used the consortium's regional signals, {which} global signal regression."
        else:
            yield "Regional signals were used as supplied, with no further denoising."
        if "censored volumes" in study.noted:
            yield "Volumes marked for censoring were left out."
        if time_points := self.notes.get("time_points"):
            yield f"The first {time_points} time points were used."

    def describe(self, study: Circumstances) -> list[str]:
        return [*self._origin(study), self.correlated(study)]
