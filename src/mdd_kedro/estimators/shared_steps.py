"""The work that a fold does once for all its networks: harmonisation, the ViT, and graphs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from mdd_kedro.arrays import Allocate, Array, Arrays, row_blocks
from mdd_kedro.modalities.features.graphs import Graphs
from mdd_kedro.modalities.modality import GraphModality
from mdd_kedro.modalities.preprocessing import (
    MOST_VALUES_KEPT,
    Features,
    Preprocessor,
    fit_features,
)
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.model import Fitted, Step, Study

if TYPE_CHECKING:
    from mdd_kedro.estimators.training.embedding import FittedVit


@dataclass(frozen=True)
class FittedHarmonization(Fitted):
    preprocessor: Preprocessor

    def to_arrays(self) -> Arrays:
        return self.preprocessor.to_arrays()

    def transform(self, people: People, allocate: Allocate) -> Arrays:
        """The harmonised features, unless they are so many that they are better made batch by batch."""
        shape = (len(people), len(self.preprocessor.mean))
        if shape[0] * shape[1] > MOST_VALUES_KEPT:
            return {}
        features = self.preprocessor.apply(people.sample)
        harmonized = allocate("harmonized", shape)
        for rows in row_blocks(len(people)):
            harmonized[rows] = features.harmonized(rows)
        return {"harmonized": harmonized}


class Harmonization(Step[FittedHarmonization]):
    """Fitted on the training rows alone, so that validation subjects look as test subjects will."""

    title = "The harmoniser"
    family = "harmonizer"
    stage = "harmonizers"
    affected_by = ("harmonization",)
    stores_values = False

    def __init__(self, modality: str) -> None:
        self.name = modality
        self.reads = (modality,)

    def fit(self, training: TrainingSet) -> FittedHarmonization:
        sample = training.sample.select(training.split.train)
        params = training.params.harmonization
        representation = sample[self.name].network_input(params)
        features = fit_features(sample, self.name, params, representation)
        return FittedHarmonization(features.preprocessor)

    def load(self, arrays: Arrays, people: People) -> FittedHarmonization:
        return FittedHarmonization(Preprocessor.from_arrays(arrays))

    def features(self, people: People) -> Features:
        features = people.fitted(self).preprocessor.apply(people.sample)
        return replace(features, ready=people.values(self).get("harmonized"))


def graph_modality(people: People, name: str) -> GraphModality:
    """A modality of a model whose ``refusal`` has made sure that it has graphs."""
    modality = people.sample[name]
    assert isinstance(modality, GraphModality)
    return modality


class Embedding(Step["FittedVit"]):
    """The ViT of section 4.1. Its values are each person's ``embeddings`` of the regions."""

    family = "vit"
    stage = "vits"
    affected_by = ("vit", "arithmetic")
    uses_torch = True

    def __init__(self, modality: str) -> None:
        self.name = modality
        self.reads = (modality,)
        self.title = "ViT" if modality == "structural" else f"ViT on {modality}"
        self.harmonization = Harmonization(modality)
        self.needs = (self.harmonization,)

    def fit(self, training: TrainingSet) -> FittedVit:
        from mdd_kedro.estimators.training.embedding import train_vit

        return train_vit(self.harmonization.features(training), training)

    def load(self, arrays: Arrays, people: People) -> FittedVit:
        from mdd_kedro.estimators.training.embedding import load_vit

        return load_vit(people.fitted(self.harmonization).preprocessor, arrays, people)

    def describe(self, study: Study) -> list[str]:
        vit = study.params.vit
        return [
            f"A vision transformer {study.cite('Dosovitskiy et al. 2021')} ({vit.layers} layers, "
            f"width {vit.width}, {vit.heads} heads, at most {vit.epochs} epochs) embedded the regions."
        ]


@dataclass(frozen=True)
class _Connector(Fitted):
    """Graphs need no fit of their own: each is made from one person's data."""

    step: Neighbours

    def transform(self, people: People, allocate: Allocate) -> Arrays:
        graphs = self.step.connect(people)
        return {"neighbours": graphs.neighbours, "weights": graphs.weights}


class Neighbours(Step[Fitted]):
    """Each person's k-nearest-neighbour graph: of the ViT's embeddings, or the modality's own."""

    title = "The graphs"
    affected_by = ("graphs",)

    def __init__(self, modality: str, embedding: Embedding | None = None) -> None:
        self.name = modality
        self.reads = (modality,)
        self.stage = "structural_graphs" if embedding else "functional_graphs"
        self.family = "embedded_graphs" if embedding else "graphs"
        self.harmonization = Harmonization(modality)
        self.embedding = embedding
        self.needs = (embedding or self.harmonization,)

    def fit(self, training: TrainingSet) -> Fitted:
        return _Connector(self)

    def load(self, arrays: Arrays, people: People) -> Fitted:
        return _Connector(self)

    def connect(self, people: People) -> Graphs:
        k = people.params.graph.neighbours
        if self.embedding:
            return Graphs.of_embeddings(people.values(self.embedding)["embeddings"], k)
        return graph_modality(people, self.name).graphs(self.harmonization.features(people), k)

    def graphs(self, people: People) -> Graphs:
        """As ``connect``, but with edges that are found only once."""
        edges = people.values(self)
        nodes: Callable[[Array], Array]
        if self.embedding:
            nodes = people.values(self.embedding)["embeddings"].take
        else:
            features = self.harmonization.features(people)
            nodes = partial(graph_modality(people, self.name).nodes, features)
        return Graphs(nodes, edges["neighbours"].read(), edges["weights"].read())
