"""The edges of graphs as flat lists, which is how a CPU goes through them fastest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdd_kedro.arrays import Array


class Edges(NamedTuple):
    """Undirected edges and loops, sorted by target. In a batch, nodes are numbered through."""

    source: Array
    reverse: Array  # each edge's opposite edge
    degrees: Array  # of each node

    @classmethod
    def of_graph(cls, neighbours: Array) -> "Edges":
        """From one person's ``[regions, k]``."""
        regions = len(neighbours)
        adjacency = np.eye(regions, dtype=bool)
        adjacency[np.arange(regions)[:, None], neighbours] = True
        adjacency |= adjacency.T
        source = (np.flatnonzero(adjacency) % regions).astype(np.int16)
        reverse = source.argsort(kind="stable").astype(np.int32)
        return cls(source, reverse, np.bincount(source).astype(np.int16))

    @classmethod
    def joined(cls, graphs: Sequence["Edges"]) -> "Edges":
        sizes = [len(one.source) for one in graphs]
        first_nodes = np.arange(len(graphs)) * len(graphs[0].degrees)
        first_edges = np.cumsum([0, *sizes[:-1]])
        source, reverse, degrees = (
            np.concatenate(part, dtype=int) for part in zip(*graphs, strict=True)
        )
        return cls(source + first_nodes.repeat(sizes), reverse + first_edges.repeat(sizes), degrees)

    @property
    def starts(self) -> Array:
        """Where each node's edges start."""
        return np.asarray(self.degrees.cumsum() - self.degrees)

    @property
    def target(self) -> Array:
        return np.arange(len(self.degrees)).repeat(self.degrees)
