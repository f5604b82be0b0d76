"""A whole cohort's matrices, all made alike. A flawed file gives a finding and an empty row."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.gaps import Gaps
from mdd_kedro.data.cohort.records import Cohort, Finding, note
from mdd_kedro.data.scans.connectivity import to_fisher_z, to_matrices, upper_triangle
from mdd_kedro.data.scans.matrix_values import Connections, Measure, is_most, usual_measure
from mdd_kedro.data.scans.screen import Screen, commonest, region_names
from mdd_kedro.parameters.reading import ExclusionParams

_SCALES = {"r": "correlations (r)", "z": "Fisher z"}
_HOLDINGS = {
    "r": "correlations (r), which are turned into Fisher z",
    "z": "Fisher z",
    "counts": "counts or weights of streamlines, which are log-transformed",
    "other": "neither whole correlation matrices nor counts, and are used as they are",
}
_FEWEST_FOR_A_SITE = 5
_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Expected:
    """What is known of the matrices beforehand."""

    measure: Measure | None = None
    are_correlations: bool = False
    atlas_names: Sequence[str] = ()
    like: Mapping[str, Any] | None = None  # the ``notes`` of a bundle's training matrices


@dataclass(frozen=True)
class CohortMatrices:
    edges: Array  # [candidates, edges between the kept regions]; correlations as Fisher z
    notes: dict[str, Any]
    gaps: Gaps
    findings: list[Finding]


class _Screen(Screen[Connections]):
    def drop(self, is_wrong: Callable[[Connections], object], check: str, reason: str) -> None:
        """``reason`` may mention the matrix's ``{largest}`` value."""
        for row, one in list(self.by_row.items()):
            if is_wrong(one):
                self.flag(row, check, reason.format(largest=one.largest))
                del self.by_row[row]

    def align_by_names(self) -> tuple[str, ...]:
        usual: tuple[str, ...] = commonest([m.names for m in self.by_row.values() if m.names], ())
        for row, one in self.by_row.items():
            if one.names != usual and sorted(one.names) == sorted(set(usual)):
                order = [one.names.index(name) for name in usual]
                matrix = to_matrices(one.edges[None])[0][np.ix_(order, order)]
                edges = matrix.take(upper_triangle(len(order)))
                self.by_row[row] = replace(one, edges=edges, names=usual)
        return self.require_same_names()

    def require_one_scale(self, scale: str, sites: list[str], has_ones: bool) -> None:
        """``has_ones`` says that the cohort's z have a diagonal of 1, which is then no sign of r."""
        other = "r" if scale == "z" else "z"
        reason = f"holds {_SCALES[other]}, but the cohort holds {_SCALES[scale]}. Convert it"
        if scale == "r":
            self.drop(lambda one: one.scale == "z", "other scale", reason)
            return
        self.drop(lambda one: one.scale == "r" and not has_ones, "other scale", reason)
        by_site = defaultdict(list)
        for row in self.by_row:
            by_site[sites[row]].append(row)
        shows_z = {row for row, one in self.by_row.items() if one.exceeds_one}
        for site, rows in by_site.items():
            is_usual = len(shows_z) > _NEARLY_ALL * (len(self.by_row) - len(rows)) > 0
            has_no_z = all(self.by_row[row].scale != "z" for row in rows)
            if is_usual and has_no_z and len(rows) >= _FEWEST_FOR_A_SITE:
                for row in rows:
                    self.flag(row, "other scale", f"like all of site {site}, {reason}")

    def require_counts(self) -> None:
        """MRtrix writes NaN where no streamline gives it a mean. In a few files only, NaN is a flaw."""
        self.drop(
            lambda one: one.has_negatives,
            "negative counts",
            "has negative values, unlike most files",
        )
        if is_most([np.isnan(one.edges).any() for one in self.by_row.values()]):
            self.findings.append(note("blank connections", "NaN is taken for no connection"))
            for one in self.by_row.values():
                np.nan_to_num(one.edges, copy=False)

    def gaps(self, names: list[str], zero_is_dead: bool, limit: float) -> Gaps:
        """Note the regions without data. Any other gap in a matrix is a flaw."""
        lacks = np.zeros((len(self.ids), len(names)), bool)
        counted = np.zeros(len(self.ids), bool)
        for row, one in self.by_row.items():
            counted[row] = True
            is_blank = np.isnan(one.edges)
            has_data = ~is_blank & (one.edges != 0) if zero_is_dead else ~is_blank
            if has_data.all():
                continue
            lacks[row] = ~to_matrices(has_data[None])[0].any(1)
            alive = np.flatnonzero(~lacks[row])
            if holes := to_matrices(is_blank[None])[0][np.ix_(alive, alive)].sum() // 2:
                self.flag(row, "non-finite values", f"has {holes} NaN or infinite connections")
        return Gaps(lacks, counted, np.array(names), limit)


def _find_measure(screen: _Screen, expected: Expected) -> Measure:
    measure = expected.measure or usual_measure(screen.by_row.values(), expected.are_correlations)
    if measure not in _SCALES:
        return measure
    screen.drop(
        lambda one: not one.could_be_correlations,
        "not correlations",
        "holds neither r nor Fisher z: it reaches {largest:.3g}, or its diagonal varies as a "
        "covariance's does. For other connectomes use modalities.<name>.kind=matrix",
    )
    if expected.like or not screen.by_row:
        return measure
    has_tangent = [one.has_tangent(one.scale or measure) for one in screen.by_row.values()]
    return measure if is_most(has_tangent) else "other"


def _scale_of(one: Connections, usual: str, has_ones: bool) -> str:
    """Its own, as far as it shows: in a bundle, no one's reading may depend on who else is scored."""
    return usual if one.scale is None or (one.scale == "r" and has_ones) else one.scale


def check_matrices(
    cohort: Cohort,
    found: dict[int, Connections],
    paths: list[str],
    expected: Expected,
    rules: ExclusionParams,
    allocate: Callable[[tuple[int, int]], Array],
) -> CohortMatrices:
    """``found`` holds each candidate's matrix by row. It is emptied, to free the memory."""
    like = expected.like or {}
    screen = _Screen(found, cohort.subjects["subject_id"].tolist(), paths)
    found.clear()
    width = screen.require_alike(
        lambda one: one.n_regions,
        "wrong region count",
        lambda own, usual: f"has {own} regions; most files have {usual}",
    )
    header = screen.align_by_names()
    screen.add_notes()
    measure = _find_measure(screen, expected)
    beyond = [one.diagonal == "one" for one in screen.by_row.values() if one.exceeds_one]
    is_told_z = expected.measure == "z" and not beyond
    has_ones = like.get("has_ones", measure == "z" and (is_most(beyond) or is_told_z))
    if measure == "counts":
        screen.require_counts()
    elif measure in _SCALES:
        if not like:
            screen.require_one_scale(measure, cohort.subjects["site"].tolist(), has_ones)
        screen.drop(
            lambda one: not one.has_tangent(_scale_of(one, measure, has_ones)),
            "not correlations",
            "is far from positive definite, as a thresholded or damaged matrix is",
        )
    names = region_names(header, expected.atlas_names, width or len(expected.atlas_names) or 3)
    gaps = screen.gaps(names, measure in _SCALES, rules.max_region_gaps)
    kept = screen.regions_to_keep(gaps, np.array(like["kept_regions"]) if like else None)
    between_kept = np.isin(np.triu_indices(len(names), 1), kept).all(0)
    edges = allocate((len(screen.ids), int(between_kept.sum())))
    for row in list(screen.by_row):
        one = screen.by_row.pop(row)
        screen.flag_dead(row, kept[gaps.lacks[row, kept]])
        own = np.nan_to_num(one.edges[between_kept], copy=False)
        is_r = measure in _SCALES and _scale_of(one, measure, has_ones) == "r"
        edges[row] = to_fisher_z(own) if is_r else own
    if width:
        screen.findings.append(note("kind of matrix", f"the matrices hold {_HOLDINGS[measure]}"))
    notes = {
        "measure": measure,
        "has_ones": has_ones,
        "header": list(header),
        "names": names,
        "kept_regions": kept.tolist(),
    }
    return CohortMatrices(edges, notes, gaps, screen.findings)
