"""k-nearest-neighbour graphs (Algorithms 1 and 2)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdd_kedro.arrays import Array, Rows, row_blocks


def cosine_similarity(embeddings: Array) -> Array:
    """Eq. 10, for ``[subjects, regions, width]``."""
    unit = embeddings / np.linalg.norm(embeddings, axis=2, keepdims=True).clip(1e-12)
    return np.asarray(unit @ unit.transpose(0, 2, 1).copy())


def nearest_neighbours(similarity: Array, k: int) -> tuple[Array, Array]:
    """Return each region's ``k`` most similar other regions, and those similarities.

    ``similarity`` is ``[subjects, regions, regions]``, the results ``[subjects, regions, k]``.
    The models join each pair in both directions. A similarity of -inf is no connection; a region
    with too few others fills its places with itself, at a weight of zero.
    """
    n_regions = similarity.shape[1]
    k = min(k, n_regions - 1)
    neighbours = np.empty((*similarity.shape[:2], k), np.int16)
    for subject, matrix in enumerate(similarity):
        distance = -matrix
        np.fill_diagonal(distance, np.inf)
        neighbours[subject] = np.argpartition(distance, k - 1, axis=1)[:, :k]
    weights = np.take_along_axis(similarity, neighbours, axis=2)
    is_absent = np.isneginf(weights)
    itself = np.arange(n_regions, dtype=np.int16)[:, None]
    return np.where(is_absent, itself, neighbours), np.where(is_absent, 0, weights)


@dataclass(frozen=True)
class Graphs:
    """A graph of regions for each person."""

    nodes: Callable[[Array], Array]  # from row numbers to [rows, regions, width]
    neighbours: Array  # [people, regions, k]
    weights: Array  # [people, regions, k]

    @classmethod
    def connect(
        cls,
        nodes: Callable[[Array], Array],
        similarity: Callable[[Array], Array],
        people: int,
        k: int,
    ) -> "Graphs":
        """Join each region to the ``k`` that are most similar to it."""
        blocks = [nearest_neighbours(similarity(rows), k) for rows in row_blocks(people)]
        neighbours, weights = map(np.concatenate, zip(*blocks, strict=True))
        return cls(nodes, neighbours, weights)

    @classmethod
    def of_embeddings(cls, embeddings: Array | Rows, k: int) -> "Graphs":
        """Algorithm 1, for ``[people, regions, width]``."""
        nodes = Rows.of(embeddings).take
        return cls.connect(nodes, lambda rows: cosine_similarity(nodes(rows)), len(embeddings), k)

    @classmethod
    def blank(cls, people: int, shape: tuple[int, int]) -> "Graphs":
        """Graphs of zeros, which stand in for those of people who lack a modality."""
        edges = (people, shape[0], 1)
        return cls(
            lambda rows: np.zeros((len(rows), *shape), np.float32),
            np.zeros(edges, np.int16),
            np.zeros(edges, np.float32),
        )

    def spread_over(self, has: Array) -> "Graphs":
        """Graphs for more people: these for those whom the mask marks, and blank ones for the others."""
        if has.all():
            return self
        place = np.maximum(np.cumsum(has) - 1, 0)
        mask = has[:, None, None]
        return Graphs(
            lambda rows: self.nodes(place[rows]) * mask[rows],
            self.neighbours[place] * mask,
            self.weights[place] * mask,
        )

    def __len__(self) -> int:
        return len(self.neighbours)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of regions, and of features in each."""
        _, regions, width = self.nodes(np.arange(1)).shape
        return regions, width
