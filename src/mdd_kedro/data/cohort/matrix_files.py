"""Files of region × region matrices: .npy, .mat and text, of one person or of everyone."""

import math
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort import limits
from mdd_kedro.data.cohort.matrix_text import read_text_matrix
from mdd_kedro.data.cohort.records import Note
from mdd_kedro.data.cohort.series import TEXT_SUFFIXES
from mdd_kedro.data.late_imports import IMPORTING
from mdd_kedro.errors import FlawedScan, a_few

Shapes = Mapping[str, tuple[int, ...]]

_FEWEST_REGIONS = 3
_QSIRECON_MEASURES = ("sift_radius2_count_connectivity", "radius2_count_connectivity", "count_end")
"""Streamlines weighted by SIFT2, plain streamlines, and DSI Studio's; the best first."""


@dataclass(frozen=True)
class MatrixFile:
    values: Array  # [matrices, regions, regions]
    names: tuple[str, ...] = ()
    scale: str | None = None  # r or z, if the tool that wrote it is known to write that
    from_dpabi: bool = False
    notes: tuple[Note, ...] = ()


def _require_size(shape: tuple[int, ...]) -> None:
    limits.require_at_most("values", math.prod(shape), limits.VALUES_4D)


def _as_stack(values: Array, people_last: bool = False) -> Array:
    """MATLAB stacks matrices along the last axis, and NumPy along the first."""
    if values.ndim != 3:
        return values[None]
    first, second, third = values.shape
    is_last = first == second and (people_last or second != third)
    return np.moveaxis(values, 2, 0) if is_last else values


def _is_square(shape: tuple[int, ...]) -> bool:
    return (
        len(shape) in (2, 3) and shape[1] >= _FEWEST_REGIONS and shape[1] in (shape[0], *shape[2:])
    )


def _choose_variable(shapes: Shapes, wanted: str | None) -> str:
    names = [name for name, shape in shapes.items() if _is_square(shape)]
    if wanted:
        own = [name for name in names if wanted.casefold() in name.casefold()]
        names = [name for name in own if len(name) == len(wanted)] or own
    for measure in _QSIRECON_MEASURES if len(names) > 1 else ():
        if own := [name for name in names if measure in name and "invnodevol" not in name]:
            names = own
            break
    if len(names) != 1:
        listing = a_few(names or shapes, 8) or "nothing"
        reason = f"holds {listing}; expected one matrix. Choose it with modalities.<name>.variable"
        raise FlawedScan("unreadable file", reason)
    return names[0]


@contextmanager
def _open_mat(path: Path) -> Iterator[tuple[Shapes, Callable[[str], Any]]]:
    """The variables' shapes, and a function that loads one: numbers, or a list of texts."""
    with IMPORTING:
        import h5py
        from scipy.io import loadmat, whosmat
        from scipy.io.matlab import MatReadError

    if h5py.is_hdf5(path):  # MATLAB's v7.3 stores arrays transposed, and a cell as references
        with h5py.File(path, "r") as file:

            def from_hdf5(name: str) -> Any:
                if file[name].dtype != h5py.ref_dtype:
                    return file[name][()].T
                return ["".join(map(chr, file[one][()].ravel())) for one in file[name][()].ravel()]

            yield {key: getattr(item, "shape", ())[::-1] for key, item in file.items()}, from_hdf5
        return

    def load(name: str) -> Any:
        value = loadmat(path, variable_names=[name])[name]
        if sparse.issparse(value):
            return value.toarray()
        if value.dtype.kind in "OU":
            return ["".join(map(str, np.ravel(text))).strip() for text in value.ravel()]
        return value

    try:
        yield {name: shape for name, shape, _ in whosmat(path)}, load
    except (MatReadError, TypeError, IndexError) as error:
        raise ValueError(error) from error


def _read_conn(shapes: Shapes, load: Callable[[str], Any]) -> MatrixFile:
    """``Z`` is sources × targets × subjects. Targets may include more, such as the tissues."""
    _require_size(shapes["Z"])
    sources = load("names")
    targets = load("names2")
    if not set(sources) <= set(targets):
        raise FlawedScan("wrong shape", "is CONN's, but not all its sources are among its targets")
    z = np.atleast_3d(load("Z"))[:, [targets.index(name) for name in sources]]
    return MatrixFile(np.moveaxis(z, 2, 0), tuple(sources), "z")


def _read_mat(path: Path, wanted: str | None) -> MatrixFile:
    with _open_mat(path) as (shapes, load):
        if {"Z", "names", "names2"} <= set(shapes):
            return _read_conn(shapes, load)
        name = _choose_variable(shapes, wanted)
        _require_size(shapes[name])
        values = _as_stack(np.asarray(load(name)), people_last=True)
        lists = [one for one in shapes if one.endswith("region_labels")]
        lists = [one for one in lists if name.startswith(one.removesuffix("region_labels"))]
        names = load(max(lists, key=len)) if lists else ()
    is_named = isinstance(names, list) and len(names) == values.shape[1]
    has_rivals = sum(map(_is_square, shapes.values())) > 1
    notes = (Note("matrix chosen", f"the variable {name} is used"),) * has_rivals
    return MatrixFile(values, tuple(names) if is_named else (), notes=notes)


def _read(path: Path, variable: str | None) -> MatrixFile:
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return _read_mat(path, variable)
    if suffix == ".npy":
        values = np.load(path, "r")
        _require_size(values.shape)
        return MatrixFile(_as_stack(values))
    if suffix not in TEXT_SUFFIXES:
        raise FlawedScan("unreadable file", "is not .mat, .npy, .1D, .tsv, .csv or .txt")
    values, names = read_text_matrix(path)
    return MatrixFile(values[None], tuple(names))


def _scale_by_name(name: str) -> str | None:
    if name.startswith("ROICorrelation"):
        return "z" if "FisherZ" in name else "r"
    return "r" if re.search(r"pearsoncorrelation_(rel|con)mat", name) else None


def read_matrices(path: Path, variable: str | None = None) -> MatrixFile:
    """Read one matrix or a stack of them, or raise ``FlawedScan``."""
    try:
        file = _read(path, variable)
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise FlawedScan("unreadable file", f"is unreadable or cut off ({error})") from error
    if file.values.dtype.kind not in "fiub":
        raise FlawedScan("unreadable file", f"holds {file.values.dtype} values, not real numbers")
    shape = file.values.shape[1:]
    if len(shape) != 2 or not _is_square(shape):
        reason = (
            f"has shape {shape}; expected regions × regions. It may be cut off, or a time series"
        )
        raise FlawedScan("wrong shape", reason)
    scale = file.scale or _scale_by_name(path.name)
    return replace(file, scale=scale, from_dpabi=path.name.startswith("ROICorrelation"))
