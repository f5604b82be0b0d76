"""Tractography: counts or weights of streamlines, most of them zero and a few very large."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mdd_kedro.arrays import Array, Rows, row_blocks
from mdd_kedro.data.scans.cohort_matrices import Expected
from mdd_kedro.data.scans.connectivity import to_matrices
from mdd_kedro.data.scans.duplicates import find_outliers, find_rescaled
from mdd_kedro.modalities.matrices import Matrices, MatrixRows
from mdd_kedro.modalities.modality import Circumstances, Modality, Representation
from mdd_kedro.modalities.preprocessing import Features
from mdd_kedro.modalities.reading import Source

_RAREST = 0.1  # share of the training people in whom a connection must exist
_WEAK = 0.05  # the quantile of the weights that counts as one streamline


def _unit(edges: Array) -> float:
    present = edges[edges > 0]
    return float(np.quantile(present, _WEAK)) if len(present) else 1.0


@dataclass(frozen=True)
class LogCounts(Representation):
    """log(1 + weight / unit). The unit makes that the same for counts, SIFT weights and densities."""

    shared_scale: bool = False

    is_patchy = True

    def fit_reference(self, training: Modality) -> Array:
        """Each edge's unit. That of a rare one is infinite, which makes it zero for everyone."""
        blocks = (training.values.take(rows) for rows in row_blocks(len(training)))
        found = [((block > 0).sum(0), _unit(block)) for block in blocks]
        is_common = sum(count for count, _ in found) >= max(2, _RAREST * len(training))
        unit = np.median([unit for _, unit in found])
        return np.where(is_common, unit, np.inf).astype(np.float32)

    def extract(self, modality: Modality, reference: Array) -> Rows:
        values = modality.values.read()
        values /= reference
        return Rows.of(np.log1p(values, out=values))


@dataclass(frozen=True)
class LogCountRows(MatrixRows, LogCounts):
    shared_scale: bool = True


@dataclass(frozen=True)
class Streamlines(Matrices):
    title = "tractography"
    kind = "streamlines"
    scale_label: ClassVar = "Mean of log(1 + weight)"
    representations: ClassVar = {"log_counts": LogCounts(), "rows": LogCountRows()}

    @classmethod
    def expected(cls, source: Source) -> Expected:
        return Expected("counts")

    def shown(self, edges: Array) -> Array:
        return np.asarray(np.log1p(edges / np.array([[_unit(own)] for own in edges], np.float32)))

    def sampled_values(self) -> Array:
        """On the scale of counts, a few long tracts would make any two people alike."""
        return self.shown(super().sampled_values())

    def sketch(self, usable: Array) -> Array:
        return self.sampled_values()

    @classmethod
    def find_outliers(cls, sketch: Array) -> list[tuple[int, str]]:
        return find_outliers(sketch) + find_rescaled(sketch)

    def strength(self, features: Features, rows: Array) -> Array:
        """Harmonisation moves zeros too, but only a connection that the person has joins two regions."""
        exists = to_matrices(features.raw.take(rows) > 0)
        return np.where(exists, super().strength(features, rows), np.float32(-np.inf))

    def describe(self, study: Circumstances) -> list[str]:
        graphs = ", and graphs joined only regions with streamlines between them"
        return [
            f"The {study.name} matrices held streamline weights between {self.n_regions} regions. "
            f"They were log-transformed, connections in under {_RAREST:.0%} of a fold's training "
            f"subjects were left out{graphs * bool(study.stages & {'networks', 'ensembles'})}."
        ]
