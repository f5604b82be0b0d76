"""Reading a whole cohort's maps, or other files. A flawed one gives a finding and an empty row."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdd_kedro.arrays import Allocate, Array, in_memory
from mdd_kedro.data.cohort.records import MISSING, Cohort, Finding
from mdd_kedro.data.cohort.regional_tables import RegionalMeasures
from mdd_kedro.data.scans.duplicates import sketch_columns
from mdd_kedro.data.scans.layout import Layout
from mdd_kedro.data.scans.screen import commonest
from mdd_kedro.data.scans.voxels import PREVIEW, MapReader
from mdd_kedro.engine.progress import map_subjects
from mdd_kedro.errors import FlawedScan


def existing(path: str, what: str) -> Path:
    if not path:
        raise FlawedScan(MISSING, f"has no {what}")
    if not Path(path).is_file():
        raise FlawedScan(MISSING, "does not exist")
    return Path(path)


def flawed(subject: str, flaw: FlawedScan, path: str) -> Finding:
    return Finding(subject, flaw.check, "flawed", flaw.reason, path)


def read_rows(
    cohort: Cohort, paths: list[str], read_file: Callable[[Path], Array], width: int | None
) -> tuple[Array, list[Finding]]:
    """One row of values per candidate. Each file must hold ``width`` of them, or as many as most do."""
    ids = cohort.subjects["subject_id"].tolist()
    wanted = np.flatnonzero(cohort.wanted).tolist()
    found = {}

    def read(number: int) -> list[Finding]:
        row = wanted[number]
        try:
            own = np.ravel(read_file(existing(paths[row], "file"))).astype(np.float32)
            if not np.isfinite(own).all():
                raise FlawedScan("non-finite values", "has NaN or infinite values")
        except FlawedScan as flaw:
            return [flawed(ids[row], flaw, paths[row])]
        except (OSError, ValueError, EOFError) as error:
            unreadable = FlawedScan("unreadable file", f"is unreadable ({error})")
            return [flawed(ids[row], unreadable, paths[row])]
        found[row] = own
        return []

    findings = [f for own in map_subjects(read, len(wanted), "Reading files") for f in own]
    width = width or commonest([len(own) for _, own in sorted(found.items())], 1)
    values = np.zeros((len(ids), width), np.float32)
    for row, own in sorted(found.items()):
        if len(own) == width:
            values[row] = own
        else:
            flaw = FlawedScan("wrong shape", f"has {len(own)} values; the others have {width}")
            findings.append(flawed(ids[row], flaw, paths[row]))
    return values, findings


@dataclass(frozen=True)
class CohortMaps:
    values: dict[str, Array]  # per atlas, [subjects, features]
    sketch: Array  # [subjects, some voxels], for comparing subjects
    mean: Array  # on the preview grid
    findings: list[Finding]


def read_maps(
    cohort: Cohort,
    paths: list[str],
    names: list[str],
    reader: MapReader,
    allocate: Allocate = in_memory,
    rescale: bool = False,
) -> CohortMaps:
    """``names`` are the reader's atlases. With ``rescale``, each map is divided by its mean in the brain."""
    ids = cohort.subjects["subject_id"].tolist()
    wanted = cohort.wanted.tolist()
    values = {
        n: allocate(n, (len(ids), len(x.positions)))
        for n, x in zip(names, reader.layouts, strict=True)
    }
    sampled = sketch_columns(len(reader.brain))
    sketch = np.zeros((len(ids), len(sampled)), np.float32)
    total = np.zeros(len(reader.brain))
    lock = threading.Lock()

    def read(row: int) -> list[Finding]:
        if not wanted[row]:
            return []
        try:
            preview, features = reader.read(existing(paths[row], reader.what))
        except FlawedScan as flaw:
            return [flawed(ids[row], flaw, paths[row])]
        unit = np.abs(preview[preview != 0]).mean() if rescale else 1
        preview = preview / unit
        for name, one in zip(names, features, strict=True):
            values[name][row] = one / unit
        sketch[row] = preview[sampled]
        with lock:
            np.add(total, preview, out=total)
        return []

    findings = [
        f for found in map_subjects(read, len(ids), f"Reading {reader.what}s") for f in found
    ]
    mean = np.zeros(PREVIEW.size, np.float32)
    mean[reader.brain] = total / max(1, sum(wanted) - len(findings))
    return CohortMaps(values, sketch, mean.reshape(PREVIEW.shape, order="F"), findings)


def table_layout(table: RegionalMeasures) -> Layout:
    """Each region's measures form its patch; one that a region lacks stays zero."""
    kinds, positions = np.unique(table.measures, return_inverse=True)
    counts = list(Counter(table.regions).values())
    return Layout(np.r_[0, np.cumsum(counts)], positions, len(kinds))
