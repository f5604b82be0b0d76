"""A whole cohort's time series, all made alike. A flawed file gives a finding and an empty row."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.gaps import Gaps
from mdd_kedro.data.cohort.records import MISSING, Cohort, Finding, note, series_column
from mdd_kedro.data.scans.connectivity import Series
from mdd_kedro.data.scans.denoising import removes_drift
from mdd_kedro.data.scans.extraction import existing, flawed
from mdd_kedro.data.scans.orientation import seem_transposed
from mdd_kedro.data.scans.screen import Screen, region_names
from mdd_kedro.data.scans.signals import SignalReader, Signals, prepare
from mdd_kedro.engine.progress import map_subjects
from mdd_kedro.errors import FlawedScan, StudyError, a_few
from mdd_kedro.parameters.reading import BoldParams, ExclusionParams


@dataclass(frozen=True)
class AtlasSeries:
    series: Series  # of the kept regions
    header: list[str]  # the names that the files give to all regions, if they do
    kept: Array  # the regions' numbers, from zero
    gaps: Gaps
    regressors: tuple[str, ...] | None  # None unless the series come from 4D images


class _Screen(Screen[Signals]):
    def gaps(self, names: list[str], rules: ExclusionParams) -> Gaps:
        lacks = np.zeros((len(self.ids), len(names)), bool)
        counted = np.zeros(len(self.ids), bool)
        for row, signals in self.by_row.items():
            if len(signals.values):
                counted[row] = True
                lacks[row] = ~signals.values.any(0)
                if signals.coverage is not None:
                    lacks[row] |= signals.coverage < rules.min_coverage
        return Gaps(lacks, counted, np.array(names), rules.max_region_gaps)

    def flag_gaps(self, gaps: Gaps, kept: Array, rules: ExclusionParams) -> None:
        for row in np.flatnonzero(gaps.lacks[:, kept].any(1)).tolist():
            lacking = kept[gaps.lacks[row, kept]]
            is_dead = ~self.by_row[row].values[:, lacking].any(0)
            self.flag_dead(row, lacking[is_dead])
            if len(thin := lacking[~is_dead]):
                reason = (
                    f"covers under exclude.min_coverage={rules.min_coverage:g} of {len(thin)} "
                    f"regions (numbers {a_few(thin + 1)})"
                )
                self.flag(row, "poor coverage", reason)


def _treatment(regressors: tuple[str, ...] | None) -> str:
    if regressors is None:
        return "is a table of signals, which is not denoised"
    return f"is a 4D image cleaned of {a_few(regressors, 30) or 'nothing'}"


def _assemble(
    screen: _Screen,
    atlas_names: list[str],
    rules: ExclusionParams,
    kept: Array | None,
    cleans: bool,
) -> AtlasSeries:
    width = screen.require_alike(
        lambda signals: signals.values.shape[1],
        "wrong region count",
        lambda own, usual: f"has {own} regions; most files have {usual}",
    )
    regressors = screen.require_alike(
        lambda signals: signals.regressors if cleans else None,
        "denoised differently",
        lambda own, usual: f"{_treatment(own)}, but the usual scan {_treatment(usual)}",
    )
    header = screen.require_same_names()
    screen.add_notes()
    width = width or len(atlas_names) or 2
    gaps = screen.gaps(region_names(header, atlas_names, width), rules)
    kept = screen.regions_to_keep(gaps, kept)
    screen.flag_gaps(gaps, kept, rules)
    columns = slice(None) if len(kept) == width else kept
    empty = Signals(np.zeros((0, width), np.float32))
    series = [screen.by_row.get(row, empty).values[:, columns] for row in range(len(screen.ids))]
    return AtlasSeries(Series.stack(series), list(header), kept, gaps, regressors)


def _unapplied(cohort: Cohort, bold: BoldParams, has_images: bool) -> list[Finding]:
    if has_images and "confounds" not in cohort.subjects:
        return [
            note("not denoised", "the 4D images come with no confounds, so none are regressed out")
        ]
    if not has_images and _cleans(cohort, bold):
        reason = (
            "confounds and the bold settings are for 4D images; tables of signals stay as they are"
        )
        return [note("not denoised", reason)]
    return []


def _cleans(cohort: Cohort, bold: BoldParams) -> bool:
    regresses = "confounds" in cohort.subjects and bold.confounds
    return bool(regresses) or removes_drift(bold)


def read_signals(
    cohort: Cohort,
    reader: SignalReader,
    rules: ExclusionParams,
    kept: Array | None = None,
) -> tuple[dict[str, AtlasSeries], list[Finding]]:
    """Series with dead regions are kept beside their finding, so that their duplicates are found.

    ``kept`` fixes the regions, as a bundle does; otherwise those that most people lack are dropped.
    """
    ids = cohort.subjects["subject_id"].tolist()
    wanted = cohort.wanted.tolist()
    scans = {name: cohort.scans(name) for name in reader.atlases}
    found: dict[str, dict[int, Signals]] = {name: {} for name in reader.atlases}

    def read(row: int) -> list[Finding]:
        served = defaultdict(list)
        findings = []
        for name in reader.atlases if wanted[row] else ():
            served[scans[name][row]].append(name)
        for scan, names in served.items():
            try:
                existing(scan.path, "time series")
                signals = reader.read(scan, names)
            except FlawedScan as flaw:
                findings.append(flawed(ids[row], flaw, scan.path))
                continue
            for name, one in zip(names, signals, strict=True):
                found[name][row], flaws = prepare(one, cohort.time_points, rules.min_time_points)
                findings += [flawed(ids[row], flaw, scan.path) for flaw in flaws]
        return findings

    findings = [f for own in map_subjects(read, len(ids), "Reading time series") for f in own]
    series = {}
    for name, atlas in reader.atlases.items():
        screen = _Screen(found.pop(name), ids, cohort.paths(series_column(name)))
        if not atlas.names and seem_transposed([one.values for one in screen.by_row.values()]):
            raise StudyError(
                f"The time series, such as {screen.paths[min(screen.by_row)]}, seem to be regions × "
                "time: each row is a region. Transpose them, so that each row is a time point."
            )
        has_images = any(one.coverage is not None for one in screen.by_row.values())
        series[name] = _assemble(screen, atlas.names, rules, kept, _cleans(cohort, reader.bold))
        findings += screen.findings + _unapplied(cohort, reader.bold, has_images)
    return series, findings


def check_series(
    cohort: Cohort, given: list[Array | None], rules: ExclusionParams
) -> tuple[AtlasSeries, list[Finding]]:
    """As ``read_signals``, for each candidate's ``[time, regions]`` array."""
    ids = cohort.subjects["subject_id"].tolist()
    findings = []
    found = {}
    for row in np.flatnonzero(cohort.wanted).tolist():
        if (values := given[row]) is None:
            findings.append(Finding(ids[row], MISSING, "flawed", "has no time series"))
            continue
        found[row], flaws = prepare(Signals(values), cohort.time_points, rules.min_time_points)
        findings += [flawed(ids[row], flaw, "") for flaw in flaws]
    if seem_transposed([one.values for one in found.values()]):
        raise StudyError("The time series seem to be regions × time. Give them as time × regions.")
    screen = _Screen(found, ids, [""] * len(ids))
    return _assemble(screen, [], rules, None, False), findings + screen.findings
