"""The paper's models: a GAT on each modality alone, and the two fusions (sections 4.3, 4.4)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from mdd_kedro.arrays import Arrays
from mdd_kedro.data.cohort.question import TASKS
from mdd_kedro.errors import listed
from mdd_kedro.estimators.shared_steps import Embedding, Neighbours
from mdd_kedro.modalities.modality import GraphModality, Modality
from mdd_kedro.modalities.regional import Regional
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.model import FittedModel, Kinds, Model, Study
from mdd_kedro.validation.targets import describe_weights

if TYPE_CHECKING:
    from mdd_kedro.nn.fusion import GraphClassifier
    from mdd_kedro.parameters import Parameters
    from mdd_kedro.parameters.models import GraphOptimiser

_PAPER = "Alotaibi and Alhothali 2026"
_STRUCTURE = Neighbours("structural", Embedding("structural"))
_FUNCTION = Neighbours("functional")


@dataclass(eq=False, kw_only=True)
class GraphNetwork(Model):
    name: str
    title: str
    rank: int
    colour: str | None = None
    inputs: tuple[Neighbours, ...]
    optimiser_name: str  # its group of parameters under ``fusion``
    published: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # Tables 4 and 6
    attends_across: bool = False

    stage = "networks"
    tasks = TASKS
    affected_by = ("fusion", "arithmetic")
    uses_torch = True
    is_shareable = True

    def __post_init__(self) -> None:
        self.reads = tuple(graphs.name for graphs in self.inputs)
        self.needs = self.inputs

    def optimiser(self, params: Parameters) -> GraphOptimiser:
        own: GraphOptimiser = getattr(params.fusion, self.optimiser_name)
        return own

    def settings(self, params: Parameters) -> dict[str, Any]:
        own = {f"fusion.{name}": value for name, value in self.optimiser(params)}
        return super().settings(params) | own

    def refusal(self, modalities: Mapping[str, Modality]) -> str | None:
        for graphs in self.inputs:
            if isinstance(modalities[graphs.name], GraphModality):
                continue
            if graphs.embedding:
                return f"needs {graphs.name} as maps, or as a DataFrame whose columns name regions"
            return f"needs {graphs.name} as time series, or as [people, regions, regions]"
        return None

    def new_network(self, people: People) -> GraphClassifier:
        from mdd_kedro.nn.fusion import CrossAttention, GraphClassifier

        widths = [step.graphs(people).shape[1] for step in self.inputs]
        dropout = self.optimiser(people.params).dropout
        exchange = CrossAttention if self.attends_across else None
        outputs = people.question.network_outputs
        return GraphClassifier(widths, people.params.fusion, dropout, exchange, outputs)

    def fit(self, training: TrainingSet) -> FittedModel:
        from mdd_kedro.estimators.training.classifier import train_classifier

        return train_classifier(self, training)

    def load(self, arrays: Arrays, people: People) -> FittedModel:
        from mdd_kedro.estimators.training.classifier import load_classifier

        return load_classifier(self, arrays, people)

    def describe(self, study: Study) -> list[str]:
        params = study.params
        titles = ", ".join(one.title for one in study.models if isinstance(one, GraphNetwork))
        return [
            f"Graph attention networks {study.cite('Veličković et al. 2018')} encoded "
            f"{params.graph.neighbours}-nearest-neighbour graphs for {titles} {study.cite(_PAPER)}, "
            f"trained with Adam in batches of {params.fusion.batch_size} for at most "
            f"{params.fusion.epochs} epochs and stopped early on about "
            f"{params.cv.validation_share:.0%} of the training subjects.",
            "Each node feature's deviation from its training mean was scaled by the square of its "
            "weight in a ridge on the training subjects, and the networks' weights were averaged over steps.",
            *self._fusion(study),
            describe_weights(study),
        ]

    def _fusion(self, study: Study) -> list[str]:
        """How the modalities were joined and, if they are not the paper's, which."""
        if len(self.reads) == 1:
            return []
        how = f"{self.title} joined the means of each modality's nodes for a two-layer perceptron."
        if self.attends_across:
            how = (
                f"In {self.title.lower()}, each modality's nodes attended to all the others' with "
                f"{study.params.fusion.attention_heads} heads, before they were averaged, joined and "
                "passed to a two-layer perceptron."
            )
        scaled = (
            "In a fusion, each modality was scaled by how well a ridge predicted from it within the "
            "fold, relative to the best, unless no ridge was clearly above chance."
        )
        if list(study.modalities) == list(CROSS_ATTENTION.reads):
            return [how, scaled]
        others = [name for name in study.modalities if name not in self.reads]
        without = f"; {listed(others)} had no regions to form a graph" * bool(others)
        return [f"The fusion networks joined {listed(self.reads)}{without}.", how, scaled]


CROSS_ATTENTION = GraphNetwork(
    name="cross_attention",
    title="Dual cross-attention",
    rank=10,
    colour="#0060a8",
    inputs=(_STRUCTURE, _FUNCTION),
    optimiser_name="cross_attention",
    published={
        "aal": (75.54, 0.31),
        "ho": (78.34, 0.28),
        "dose": (83.44, 0.58),
        "ck": (77.58, 0.79),
    },
    attends_across=True,
)
CONCAT = GraphNetwork(
    name="concat",
    title="Concatenation",
    rank=11,
    colour="#56b4e9",
    inputs=(_STRUCTURE, _FUNCTION),
    optimiser_name="concat",
    published={
        "aal": (75.74, 0.19),
        "ho": (78.53, 0.29),
        "dose": (81.98, 0.58),
        "ck": (76.82, 1.07),
    },
)
STRUCTURAL = GraphNetwork(
    name="structural",
    title="Structural GAT",
    rank=12,
    colour="#009e73",
    inputs=(_STRUCTURE,),
    optimiser_name="single_modality",
    published={
        "aal": (74.52, 0.90),
        "ho": (77.77, 0.66),
        "dose": (75.99, 1.18),
        "ck": (72.80, 1.28),
    },
)
FUNCTIONAL = GraphNetwork(
    name="functional",
    title="Functional GAT",
    rank=13,
    colour="#cc79a7",
    inputs=(_FUNCTION,),
    optimiser_name="single_modality",
    published={
        "aal": (65.29, 2.32),
        "ho": (64.39, 1.08),
        "dose": (64.97, 2.85),
        "ck": (64.78, 2.13),
    },
)


def _reading(papers: GraphNetwork, inputs: Sequence[Neighbours]) -> GraphNetwork:
    """The paper's network on these inputs. Its published figures hold only for its own."""
    if [step.key for step in inputs] == [step.key for step in papers.inputs]:
        return papers
    title = "Cross-attention" if papers.attends_across and len(inputs) > 2 else papers.title
    return replace(papers, inputs=tuple(inputs), title=title, published={})


def models(modalities: Kinds) -> list[Model]:
    """Maps and measures go through a ViT first. The fusions take every modality that has regions."""
    graphs = {
        name: Neighbours(name, Embedding(name) if issubclass(kind, Regional) else None)
        for name, kind in modalities.items()
        if issubclass(kind, GraphModality)
    }
    networks: list[Model] = [
        _reading(fusion, list(graphs.values())) if len(graphs) > 1 else fusion
        for fusion in (CROSS_ATTENTION, CONCAT)
    ]
    for papers in (STRUCTURAL, FUNCTIONAL):
        own = graphs.pop(papers.name, None)
        networks.append(_reading(papers, [own]) if own else papers)
    return networks + [
        GraphNetwork(
            name=f"gat_{name}",
            title=f"GAT on {name}",
            rank=14,
            inputs=(step,),
            optimiser_name="single_modality",
        )
        for name, step in graphs.items()
    ]
