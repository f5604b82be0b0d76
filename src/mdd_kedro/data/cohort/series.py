"""Files of regional time series: .npy, .mat and text."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort import conn, limits
from mdd_kedro.data.cohort.records import SeriesFile
from mdd_kedro.data.cohort.series_text import read_text_series
from mdd_kedro.data.late_imports import IMPORTING
from mdd_kedro.errors import FlawedScan, a_few

TEXT_SUFFIXES = (".1d", ".tsv", ".csv", ".txt")
_IMPOSSIBLE = 1e-6


def _only_matrix(shapes: dict[str, tuple[int, ...]]) -> str:
    names = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    if "ROISignals" not in names and len(names) != 1:
        raise FlawedScan(
            "unreadable file",
            f"holds {a_few(shapes) or 'nothing'}; expected ROISignals, one matrix, or CONN's data and names",
        )
    name = "ROISignals" if "ROISignals" in names else names[0]
    limits.check_series_shape(shapes[name])
    return name


def _read_mat(path: Path) -> SeriesFile:
    with IMPORTING:
        import h5py
        from scipy.io import loadmat, whosmat
        from scipy.io.matlab import MatReadError

    if h5py.is_hdf5(path):  # MATLAB's v7.3, which stores the transpose
        with h5py.File(path, "r") as file:
            if "names" in file and getattr(file.get("data"), "dtype", None) == h5py.ref_dtype:
                return conn.from_cells(conn.cells_of_hdf5(file), path)
            name = _only_matrix(
                {key: getattr(item, "shape", ())[::-1] for key, item in file.items()}
            )
            return SeriesFile(file[name][()].T, from_dpabi=name == "ROISignals")
    try:
        variables = whosmat(path)
        if {"data", "names"} <= {name for name, _, kind in variables if kind == "cell"}:
            limits.require_at_most("bytes", path.stat().st_size, limits.TEXT_BYTES)
            content = loadmat(path, variable_names=conn.VARIABLES)
            cells = {
                name: list(content[name].ravel()) for name in conn.VARIABLES if name in content
            }
            return conn.from_cells(cells, path)
        name = _only_matrix({name: shape for name, shape, _ in variables})
        return SeriesFile(
            loadmat(path, variable_names=[name])[name], from_dpabi=name == "ROISignals"
        )
    except (MatReadError, TypeError, IndexError) as error:
        raise ValueError(error) from error


def _read_npy(path: Path) -> SeriesFile:
    with path.open("rb") as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (
            npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        )(file)
    limits.check_series_shape(shape)
    limits.require_at_most("bytes per value", dtype.itemsize, 16)
    return SeriesFile(np.load(path))


_READERS = {".npy": _read_npy, ".mat": _read_mat} | dict.fromkeys(TEXT_SUFFIXES, read_text_series)


def _starts_with_labels(values: Array) -> bool:
    """Whether the first row holds the regions' label numbers: whole numbers, unlike the rows below."""
    first = values[0]
    if len(values) < 3 or not (first == np.round(first)).all() or len(set(first.tolist())) < 2:
        return False
    rest = np.nan_to_num(values[1:].astype(float))
    rest = rest[:, rest.any(0)]
    whole = float((rest % 1 == 0).mean()) if rest.size else 1.0
    if whole < 1 and ((np.diff(first) > 0).all() or whole ** len(first) < _IMPOSSIBLE):
        return True
    is_far = np.abs(first - np.nanmean(values[1:], 0)) > 10 * np.nanstd(values[1:], 0)
    return bool(len(set(first.tolist())) == len(first) and is_far.mean() > 0.8)


def _is_connectivity(values: Array) -> bool:
    """Square, and symmetric or filled on one side only."""
    if len(values) != values.shape[1]:
        return False
    finite = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    upper = np.triu(finite, 1)
    lower = np.tril(finite, -1).T
    return np.allclose(upper, lower, atol=1e-3 * np.abs(upper).max()) or not (
        upper.any() and lower.any()
    )


def read_series(path: Path) -> SeriesFile:
    """Read time × regions, or raise ``FlawedScan``."""
    if path.suffix.lower() not in _READERS:
        raise FlawedScan("unreadable file", "is not .mat, .npy, .1D, .tsv, .csv, .txt or NIfTI")
    try:
        series = _READERS[path.suffix.lower()](path)
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise FlawedScan("unreadable file", f"is unreadable or cut off ({error})") from error
    if series.values.dtype.kind not in "fiu":
        raise FlawedScan("unreadable file", f"holds {series.values.dtype} values, not real numbers")
    if min(series.values.shape) < 2:
        raise FlawedScan("wrong shape", f"has shape {series.values.shape}; expected time × regions")
    if not series.header and _starts_with_labels(series.values):
        labels = tuple(f"{label:.0f}" for label in series.values[0])
        series = replace(series, values=series.values[1:], header=labels)
    if _is_connectivity(series.values):
        reason = "is a connectivity matrix, not a time series. Give it as connectivity instead"
        raise FlawedScan("wrong shape", reason)
    return series
