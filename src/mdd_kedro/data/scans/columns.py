"""Which columns of a file of time series are the atlas's regions."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort import dpabi, limits
from mdd_kedro.data.cohort.records import Note, SeriesFile
from mdd_kedro.data.cohort.tables import plain
from mdd_kedro.errors import FlawedScan, a_few

_ABIDE_DOSENBACH = tuple(map(str, [*range(1, 161), 223]))  # 223 is the overlap of two spheres
_NOT_A_REGION = re.compile(
    r"time(s|sec|ms|point|stamp)?|seconds|onset|volume|frame|scan|index|unnamed0"
    r"|globalsignal|whitematter|csf|framewisedisplacement|(std)?dvars|(trans|rot)[xyz]"
)


def _are_names(header: tuple[str, ...]) -> bool:
    """Columns that are merely counted, as pandas and R do by default, say nothing of their regions."""
    numbers = [name.removeprefix("V") for name in header]
    return all(numbers != [str(i + start) for i in range(len(header))] for start in (0, 1))


@lru_cache(64)
def _positions(header: tuple[str, ...], wanted: tuple[str, ...]) -> list[int]:
    """Where each wanted region stands in the header; -1 if it is absent or its name is not unique."""
    keys, wanted_keys = (pd.Index([plain(name) for name in names]) for names in (header, wanted))
    if keys.equals(wanted_keys):
        return list(range(len(wanted)))
    repeated = keys.duplicated(keep=False)
    unique = {key: i for i, key in enumerate(keys) if not repeated[i]}
    return [unique.get(key, -1) for key in wanted_keys]


@lru_cache(64)
def _named_as_no_region(header: tuple[str, ...]) -> list[int]:
    return [i for i, name in enumerate(header) if _NOT_A_REGION.fullmatch(plain(name))]


def _clocks(values: Array) -> list[int]:
    """The outer columns that rise in even steps, as time does and no signal."""
    outer = [0, values.shape[1] - 1]
    steps = np.diff(values[:, outer].astype(float), axis=0)
    if len(steps) < 3:
        return []
    is_even = steps.min(0) > np.maximum(0, 0.8 * steps.max(0))
    return [column for column, even in zip(outer, is_even, strict=True) if even]


def _select(file: SeriesFile, columns: slice | list[int], why: str | None = None) -> SeriesFile:
    """Keep the columns. With ``why``, the others are noted as unused for that reason."""
    names = np.array(file.header or range(1, file.values.shape[1] + 1), str) if why else None
    header = tuple(np.array(file.header)[columns].tolist()) if file.header else ()
    notes = file.notes
    if names is not None and len(others := np.delete(names, columns)):
        notes += (Note("unused columns", f"{why}: column {a_few(others, 8)}"),)
    return replace(file, values=file.values[:, columns], header=header, notes=notes)


def _without_strangers(file: SeriesFile) -> SeriesFile:
    strangers = {*_clocks(file.values), *_named_as_no_region(file.header)}
    if not strangers:
        return file
    kept = [i for i in range(file.values.shape[1]) if i not in strangers]
    return _select(file, kept, "time or a confound, not a region")


def _by_position(file: SeriesFile, atlas: Atlas, path: Path) -> SeriesFile:
    expected = len(atlas.names)
    time, width = file.values.shape
    if width == expected:
        return file
    if file.from_dpabi and expected and atlas.name in dpabi.COLUMNS and width > expected + 1:
        columns = dpabi.atlas_columns(atlas.name, width, path)
        taken = f"DPABI's columns {columns.start + 1} to {columns.stop} are atlas {atlas.name}"
        return replace(_select(file, columns), notes=(Note("columns chosen", taken),))
    if atlas.name == "dose" and file.header == _ABIDE_DOSENBACH:
        return _select(file, slice(160), "the overlap of two spheres")
    file = _without_strangers(file)
    width = file.values.shape[1]
    if expected and width != expected:
        hint = (
            "Is it regions × time? Transpose it"
            if time == expected
            else "Check atlas; custom takes any"
        )
        reason = f"has {width} regions, but atlas={atlas.name} has {expected}. {hint}"
        raise FlawedScan("wrong region count", reason)
    limits.require_at_most("regions", width, limits.REGIONS)
    return file


def follows_atlas(file: SeriesFile, atlas: Atlas, path: Path) -> bool:
    """Whether a file of any parcellation has the atlas's regions: by their names, or else by their number."""
    try:
        header = regions_in(file, atlas, (), path).header
    except FlawedScan:
        return False
    is_unnamed = all(name.isdigit() for name in header)
    return bool(atlas.names) and (is_unnamed or header == tuple(atlas.names))


def regions_in(file: SeriesFile, atlas: Atlas, required: tuple[str, ...], path: Path) -> SeriesFile:
    """The atlas's regions, by name where the header has the ``required`` names or the atlas's own."""
    wanted = required or tuple(atlas.names)
    if file.header and wanted and -1 not in (positions := _positions(file.header, wanted)):
        return replace(_select(file, positions, "not among the regions"), header=wanted)
    file = _by_position(file, atlas, path)
    if not _are_names(file.header):
        return replace(file, header=())
    if required:
        positions = _positions(file.header, required)
        absent = [name for name, at in zip(required, positions, strict=True) if at < 0]
        reason = f"has no column {a_few(absent, 3)}, which the bundle was trained on"
        raise FlawedScan("wrong regions", reason)
    return file
