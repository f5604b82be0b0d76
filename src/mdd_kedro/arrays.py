"""Array types, and a view of some rows of a matrix that may be larger than memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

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

    def tiles(self) -> Iterator[tuple[slice, Array]]:
        """Yield every row, a few columns at a time."""
        for columns in spans(self.n_features, max(256, TILE_VALUES // len(self))):
            yield columns, self.read(columns)


def spans(length: int, step: int) -> Iterator[slice]:
    """Cut ``range(length)`` into consecutive slices."""
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def row_blocks(subjects: int, size: int = 64) -> Iterator[Array]:
    """Row numbers, in blocks small enough for whole-brain voxels."""
    return (np.arange(block.start, block.stop) for block in spans(subjects, size))


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Undo ``prefixed``, leaving out all other arrays."""
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }
