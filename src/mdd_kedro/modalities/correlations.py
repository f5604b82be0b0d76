"""Correlations between regions, given as r or as Fisher z."""

from dataclasses import dataclass
from typing import ClassVar

from mdd_kedro.arrays import Array, Rows
from mdd_kedro.data.cohort.records import matrix_column
from mdd_kedro.data.scans.cohort_matrices import Expected
from mdd_kedro.data.scans.connectivity import Series
from mdd_kedro.modalities.features.tangent import fit_whitening, tangent_edges
from mdd_kedro.modalities.matrices import Matrices, MatrixRows
from mdd_kedro.modalities.modality import Circumstances, Modality, Representation
from mdd_kedro.modalities.reading import Source


@dataclass(frozen=True)
class Tangent(Representation):
    """Edges in the tangent space at the training people's mean correlation matrix."""

    shared_scale: bool = True

    def source(self, modality: Modality) -> Series | Rows:
        return modality.values

    def fit_reference(self, training: Modality) -> Array:
        return fit_whitening(self.source(training))

    def extract(self, modality: Modality, reference: Array) -> Rows:
        return Rows.of(tangent_edges(self.source(modality), reference))


@dataclass(frozen=True)
class Correlations(Matrices):
    """Pearson correlations, kept as Fisher z."""

    kind = "connectivity"
    usual_column = "connectivity"
    representations: ClassVar = {
        "fisher_z": Representation(shared_scale=True),
        "rows": MatrixRows(),
        "tangent": Tangent(),
    }

    @classmethod
    def column(cls, source: Source, atlas: str) -> str:
        return super().column(source, atlas) if source.is_declared else matrix_column(atlas)

    @classmethod
    def expected(cls, source: Source) -> Expected:
        usual = None if source.is_declared else source.params.inputs.connectivity_scale
        return Expected(source.declared.scale or usual, are_correlations=True)

    @property
    def linear_choices(self) -> tuple[str, ...]:
        return ("fisher_z", "tangent")

    def correlated(self, study: Circumstances) -> str:
        """The sentence of the methods paragraph on what the edges are."""
        whose = "Connectivity" if study.name == "functional" else f"The {study.name} connectivity"
        is_of_atlas = study.atlas and self.uses_atlas
        of_atlas = f" of {study.atlas}" if is_of_atlas else ""
        transformed = ", Fisher-transformed for the graph networks" * ("networks" in study.stages)
        return (
            f"{whose} was based on the Pearson correlations between {self.n_regions} regions"
            f"{of_atlas}{transformed}."
        )

    def describe(self, study: Circumstances) -> list[str]:
        given = "Fisher z" if self.notes.get("measure") == "z" else "r"
        sentences = [f"{self.correlated(study)} They were supplied as matrices of {given}."]
        if "ensembles" in study.stages:
            sentences.append(
                f"Without the time series of {study.name}, the ensemble had neither their amplitude "
                "and autocorrelation, nor the connectivity of filtered signals."
            )
        return sentences
