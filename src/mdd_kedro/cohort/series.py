"""Files of regional time series: .npy, .mat and text."""

import io
import re
import unicodedata
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from mdd_kedro.arrays import Array
from mdd_kedro.cohort import limits
from mdd_kedro.errors import FlawedScan

_ABSENT = re.compile(r"\b(n/a|NA)\b", re.IGNORECASE)
_NUMBER = re.compile(
    r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?|[+-]?(nan|inf)|n/?a", re.IGNORECASE
)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error
_TITLE_LINES = 20


@dataclass(frozen=True)
class SeriesFile:
    values: Array  # [time, columns]
    header: tuple[str, ...] = ()
    from_dpabi: bool = False


def _only_matrix(shapes: dict[str, tuple[int, ...]]) -> str:
    names = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    if "ROISignals" not in names and len(names) != 1:
        raise FlawedScan(
            "unreadable file", f"holds {len(names)} matrices; expected ROISignals, or one"
        )
    name = "ROISignals" if "ROISignals" in names else names[0]
    limits.check_series_shape(shapes[name])
    return name


def _read_mat(path: Path) -> SeriesFile:
    import h5py
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    if h5py.is_hdf5(path):  # MATLAB's v7.3, which stores the transpose
        with h5py.File(path, "r") as file:
            name = _only_matrix(
                {key: getattr(item, "shape", ())[::-1] for key, item in file.items()}
            )
            return SeriesFile(file[name][()].T, from_dpabi=name == "ROISignals")
    try:
        name = _only_matrix({name: shape for name, shape, _ in whosmat(path)})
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


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip(' "') for cell in line.split(separator)]


def _is_data(cells: list[str]) -> bool:
    """Mostly numbers: a first row with one bad cell is a flaw, not a header."""
    return len(cells) > 1 and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _is_numbered_header(rows: Array) -> bool:
    """Region numbers: rising integers, above values that are not all integers."""
    first, rest = np.nan_to_num(rows[0]), np.nan_to_num(rows[1:])
    return bool((first % 1 == 0).all() and (np.diff(first) > 0).all() and (rest % 1 > 0).any())


def _separator(line: str) -> str | None:
    if ";" in line or "\t" in line:
        return ";" if ";" in line else "\t"
    return "," if "," in line and not re.search(r"\d,\d+ +[-\d]", line) else None


def _read_text(path: Path) -> SeriesFile:
    limits.require_at_most("bytes", path.stat().st_size, limits.TEXT_BYTES)
    content = unicodedata.normalize("NFKC", path.read_text("utf-8-sig")).replace("\u2212", "-")
    lines = [line for line in content.splitlines() if line.strip(' \t,;"')]
    limits.require_at_most("time points", len(lines) - _TITLE_LINES, limits.TIME_POINTS)
    separator = _separator(lines[len(lines) // 2]) if lines else None
    start = next(
        (i for i, s in enumerate(lines[:_TITLE_LINES]) if _is_data(_cells(s, separator))), None
    )
    if start is None:
        raise FlawedScan("unreadable file", "has no rows of numbers")
    top = _cells(lines[max(start - 1, 0)], separator)
    numbers_rows = top[0] == "" and len(top) == len(
        _cells(lines[-1], separator)
    )  # as pandas and R write
    body = [
        line.rstrip(" \t,;")
        for line in lines[max(start, numbers_rows) :]
        if not _COMMENT.match(line)
    ]

    widths = [
        len(line.split()) if separator is None else line.count(separator) + 1 for line in body
    ]
    if len(set(widths)) > 1:
        row = next(i for i, width in enumerate(widths) if width != widths[0])
        check = "cut-off file" if row == len(body) - 1 else "unreadable file"
        raise FlawedScan(check, f"{check}: row {row + 1} has {widths[row]} of {widths[0]} values")
    text = "\n".join(body).replace('"', "")
    text = text if separator == "," else text.replace(",", ".")
    text = _ABSENT.sub("nan", text) if "a" in text or "A" in text else text
    values = np.loadtxt(io.StringIO(text), comments=None, delimiter=separator, ndmin=2)[
        :, int(numbers_rows) :
    ]
    header = tuple(cell.lstrip("# ") for cell in top if cell.strip("# ")) if start else ()
    if not start and not numbers_rows and _is_numbered_header(values):
        header, values = tuple(f"{label:.0f}" for label in values[0]), values[1:]
    limits.check_series_shape(values.shape)
    return SeriesFile(
        values, header if len(header) == values.shape[1] else (), path.name.startswith("ROISignals")
    )


_READERS = {".npy": _read_npy, ".mat": _read_mat} | dict.fromkeys(
    (".1d", ".tsv", ".csv", ".txt"), _read_text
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
    return series
