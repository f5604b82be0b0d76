"""Array types, and a view of some rows of a matrix that may be larger than memory."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

type Arrays = dict[str, Array]

Allocate = Callable[[str, tuple[int, ...]], Array]
"""Gives a zeroed float32 array for a name and shape: in memory, or mapped to a file."""

TILE_VALUES = 1 << 20
"""Values worked on at a time: 4 MB of float32, which stays in the processor's cache."""


@dataclass(frozen=True)
class Rows:
    """Chosen rows of a subjects × features matrix, read only when asked for."""

    source: Array
    index: Array

    @classmethod
    def of(cls, matrix: "Array | Rows") -> "Rows":
        return matrix if isinstance(matrix, Rows) else cls(matrix, np.arange(len(matrix)))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def n_features(self) -> int:
        return int(self.source.shape[1])

    def select(self, rows: Array) -> "Rows":
        return Rows(self.source, self.index[rows])

    def read(self, columns: slice = slice(None)) -> Array:
        """Return a fresh copy, which the caller may overwrite."""
        return np.asarray(self.source)[self.index, columns]

    def take(self, rows: Array) -> Array:
        """Read some of the rows."""
        return self.select(rows).read()

    def tiles(self) -> Iterator[tuple[slice, Array]]:
        """Yield every row, a few columns at a time."""
        for columns in spans(self.n_features, max(256, TILE_VALUES // len(self))):
            yield columns, self.read(columns)


def in_memory(_: str, shape: tuple[int, ...]) -> Array:
    return np.zeros(shape, np.float32)


def spans(length: int, step: int) -> Iterator[slice]:
    """Cut ``range(length)`` into consecutive slices."""
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def row_blocks(subjects: int, size: int = 64) -> Iterator[Array]:
    """Row numbers, in blocks small enough for whole-brain voxels."""
    return (np.arange(block.start, block.stop) for block in spans(subjects, size))


def evenly_spaced(rows: Array, most: int) -> Array:
    """All the rows, or ``most`` of them from first to last."""
    return np.asarray(rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)])


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


def summed(parts: Iterable[Mapping[str, Array]]) -> Arrays:
    """Add up the arrays that bear the same name."""
    total: Arrays = {}
    for name, array in (item for part in parts for item in part.items()):
        total[name] = total[name] + array if name in total else array.astype(float)
    return total


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Undo ``prefixed``, leaving out all other arrays."""
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def digest(values: Array) -> int:
    """Identify a subject's features, so that a file that was only moved or touched is not new."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(values).data).digest()[:7])
