"""Symmetric region × region matrices, kept as their upper triangles: the edges."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from mdd_kedro.arrays import Array, Arrays, row_blocks
from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.scans.cohort_matrices import Expected
from mdd_kedro.data.scans.connectivity import count_regions, to_matrices, upper_triangle
from mdd_kedro.modalities.features.graphs import Graphs
from mdd_kedro.modalities.modality import Circumstances, GraphModality, Representation
from mdd_kedro.modalities.preprocessing import Features
from mdd_kedro.modalities.reading import FileModality, Source, Taken

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mdd_kedro.parameters.models import HarmonizationParams


@dataclass(frozen=True)
class MatrixRows(Representation):
    """Edges as a network's nodes take them: on one scale, which leaves their usual pattern in."""

    shared_scale: bool = True

    def spread(self, mean: Array, sd: Array) -> Array:
        return np.asarray(np.sqrt(mean.var() + np.square(sd).mean(keepdims=True)))


def edge_sums(matrices: Array) -> Array:
    """From ``[people, regions, regions]`` to edges, adding up both directions."""
    both_ways = matrices + matrices.transpose(0, 2, 1)
    return np.asarray(both_ways.reshape(len(matrices), -1)[:, upper_triangle(matrices.shape[1])])


@dataclass(frozen=True)
class Matrices(GraphModality, FileModality):
    """Any measure of connection, as it was given. A node holds its row of the matrix."""

    title = "connectivity"
    kind = "matrix"
    scale_label: ClassVar = "Mean over people"
    affected_by: ClassVar = ("series",)
    reads_cohort_table = True  # whose rows may say whose matrix is whose
    representations: ClassVar = {"edges": Representation(shared_scale=True), "rows": MatrixRows()}

    @classmethod
    def expected(cls, source: Source) -> Expected:
        """What is known of the files beforehand."""
        return Expected(source.declared.scale)

    @classmethod
    def read(cls, source: Source) -> dict[str, Taken]:
        """The values decide what they are taken for: correlations, counts, or neither."""
        from mdd_kedro.modalities.connectomes import read_connectomes

        expected = cls.expected(source)
        return {
            atlas: read_connectomes(source, atlas, cls.column(source, atlas), expected)
            for atlas in source.atlases
        }

    @property
    def n_regions(self) -> int:
        return count_regions(self.values.n_features)

    def sketch(self, usable: Array) -> Array:
        edges = self.sampled_values()
        return np.where(edges == 0, np.nan, edges)  # a dead region

    def feature_names(self) -> list[str]:
        """Edges run row by row through the upper triangle. Regions count from 1."""
        return [f"{first + 1}-{second + 1}" for first, second in combinations(self.regions(), 2)]

    def region_columns(self) -> list[Array]:
        first, second = np.triu_indices(self.n_regions, 1)
        return [np.flatnonzero((first == i) | (second == i)) for i in range(self.n_regions)]

    def locate(self, terms: Array) -> Arrays:
        """A connection's part is shared equally by its two regions."""
        return {"connections": terms, "regions": to_matrices(terms).sum(2) / 2}

    def network_input(self, params: HarmonizationParams) -> str:
        return "rows"

    def _on_scale(self, edges: Array, features: Features) -> Array:
        matrices = to_matrices(edges)
        matrices -= features.preprocessor.mean.mean()
        matrices /= features.preprocessor.spread
        return matrices

    def nodes(self, features: Features, rows: Array) -> Array:
        return self._on_scale(features.harmonized(rows), features)

    def mean_nodes(self, features: Features) -> Array:
        return self._on_scale(features.preprocessor.mean[None], features)

    def strength(self, features: Features, rows: Array) -> Array:
        """``[rows, regions, regions]``, by which neighbours are chosen."""
        return to_matrices(features.harmonized(rows))

    def graphs(self, features: Features, k: int) -> Graphs:
        """Algorithm 2: a region's neighbours are those that it is most strongly connected to."""
        strength = partial(self.strength, features)
        return Graphs.connect(partial(self.nodes, features), strength, len(self), k)

    def locate_nodes(self, parts: Array) -> Arrays:
        return self.locate(edge_sums(parts))

    def describe(self, study: Circumstances) -> list[str]:
        return [
            f"The {study.name} matrices, of {self.n_regions} regions, were used as supplied, "
            "without a tangent space."
        ]

    def shown(self, edges: Array) -> Array:
        """The values as the picture has them."""
        return edges

    def draw(self, figure: Figure, atlas: Atlas | None) -> str | None:
        total = sum(self.shown(self.values.take(rows)).sum(0) for rows in row_blocks(len(self)))
        mean = to_matrices(np.asarray(total)[None] / len(self))[0]
        limit = np.quantile(np.abs(mean), 0.99) or 1
        ends = (0.5, len(mean) + 0.5)
        figure.set_figheight(3.2)
        axes = figure.subplots()
        image = axes.imshow(
            mean, "RdBu_r", vmin=-limit, vmax=limit, extent=(*ends, ends[1], ends[0])
        )
        figure.colorbar(image, axes.inset_axes((1.04, 0, 0.04, 1)), label=self.scale_label)
        axes.set(xlabel="Region", ylabel="Region")
        return (
            "The cohort's mean connectivity before harmonisation, with regions in the order read."
        )
