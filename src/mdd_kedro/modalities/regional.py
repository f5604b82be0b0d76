"""What maps and regional measures share: features that lie region after region."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from mdd_kedro.arrays import Array, Arrays, Rows, prefixed, under
from mdd_kedro.data.scans.layout import Layout
from mdd_kedro.modalities.modality import GraphModality
from mdd_kedro.modalities.preprocessing import Features
from mdd_kedro.modalities.reading import FileModality


@dataclass(frozen=True)
class Regional(GraphModality, FileModality):
    """Each region's features form a patch, which the paper's ViT takes as a token."""

    layout: Layout

    def to_arrays(self) -> Arrays:
        return super().to_arrays() | prefixed("layout.", self.layout.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays, notes: Mapping[str, Any]) -> Self:
        layout = Layout.from_arrays(under("layout.", arrays))
        return cls(Rows.of(arrays["values"]), layout, notes=notes)

    def node_slots(self) -> tuple[Array, int]:
        """The place in its region's node that each feature is averaged into, and a node's width."""
        return self.layout.positions, self.layout.patch_size

    @cached_property
    def _to_nodes(self) -> sparse.csr_array:
        slots, width = self.node_slots()
        cell = self.layout.regions * width + slots
        entries = (1 / np.bincount(cell)[cell], (np.arange(len(cell)), cell))
        return sparse.csr_array(entries, (len(cell), self.layout.n_regions * width), np.float32)

    def nodes(self, features: Features, rows: Array) -> Array:
        nodes = features.standardised(rows) @ self._to_nodes
        return np.asarray(nodes).reshape(len(rows), self.layout.n_regions, -1)

    def mean_nodes(self, features: Features) -> Array:
        return np.zeros((1, self.layout.n_regions, self.node_slots()[1]), np.float32)

    def region_columns(self) -> list[Array]:
        return np.split(np.arange(self.values.n_features), self.layout.offsets[1:-1])

    def locate(self, terms: Array) -> Arrays:
        return {"regions": np.add.reduceat(terms, self.layout.offsets[:-1], axis=1)}
