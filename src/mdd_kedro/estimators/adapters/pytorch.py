"""Any ``torch.nn.Module`` that takes a PyG ``Batch`` per modality, in the study's training loop."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mdd_kedro.arrays import Array, Arrays, prefixed, summed, under
from mdd_kedro.data.cohort.question import TASKS, Question
from mdd_kedro.engine.user_code import import_code
from mdd_kedro.estimators.adapters.adapter import Adapter, search_log
from mdd_kedro.estimators.adapters.importing import blaming, build
from mdd_kedro.estimators.shared_steps import Neighbours, graph_modality
from mdd_kedro.estimators.training.gradients import integrate
from mdd_kedro.estimators.training.loop import Progress, Trainer, network_scores
from mdd_kedro.estimators.training.runtime import Inputs, Runtime
from mdd_kedro.estimators.training.tensors import graph_inputs, load_weights, one_batch, weights_of
from mdd_kedro.modalities.features.graphs import Graphs
from mdd_kedro.modalities.modality import GraphModality, Modality
from mdd_kedro.nn.gat import Graph
from mdd_kedro.nn.readout import scores_of
from mdd_kedro.parameters.models import EstimatorParams, TrainingParams
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.links import Link, link_for
from mdd_kedro.validation.model import FittedModel, Study
from mdd_kedro.validation.targets import describe_weights

_OF_TRAINING = "training."


def to_batch(graph: Graph) -> Batch:
    """Edges run both ways and there are no loops, as PyG's layers expect. It holds no label."""
    loops = torch.eye(graph.nodes.shape[1], dtype=torch.bool, device=graph.nodes.device)
    is_edge = graph.adjacency() & ~loops
    # For all at once, since a GPU must be waited for.
    person, source, target = is_edge.nonzero(as_tuple=True)
    counts = is_edge.sum((1, 2)).tolist()
    edges = torch.stack([source, target]).split(counts, 1)
    weights = graph.weight_matrix()[person, source, target].split(counts)
    return Batch.from_data_list(
        [
            Data(x, own, edge_attr=weight[:, None], edge_weight=weight)
            for x, own, weight in zip(graph.nodes, edges, weights, strict=True)
        ]
    )


class Wrapped(nn.Module):
    """The module, between the study's graphs and the last layer that the training loop calibrates."""

    def __init__(self, module: nn.Module, question: Question) -> None:
        super().__init__()
        self.module = module
        scores = len(question.outputs)
        outputs = question.network_outputs
        self.widths = (1, 2) if scores == 1 else (scores,)
        self.calibration = nn.Linear(scores, outputs).requires_grad_(False)
        self.calibration.load_state_dict(
            {"weight": torch.eye(outputs)[:, -scores:], "bias": torch.zeros(outputs)}
        )

    def forward(self, *graphs: Graph) -> Tensor:
        people = len(graphs[0].nodes)
        out = self.module(*map(to_batch, graphs))
        has_rows = people == 1 or (out.ndim in (1, 2) and len(out) == people)
        if not has_rows or out.numel() // people not in self.widths:
            wanted = "one or two logits each"
            if len(self.widths) == 1:
                wanted = f"{self.widths[0]} logits each, which an argument num_outputs is told"
            raise ValueError(
                f"for {people} graphs it returned shape {tuple(out.shape)}, not {wanted}"
            )
        logits: Tensor = self.calibration(scores_of(out.reshape(people, -1)))
        return logits


class _ModuleTrainer(Trainer):
    is_replayable = False  # a Batch has as many edges as its graphs happen to

    def batches(self, order: Tensor, batch_size: int) -> list[Tensor]:
        """Batch normalisation cannot learn from one person, so a last batch of one joins the one before."""
        batches = super().batches(order, batch_size)
        if len(batches) > 1 and len(batches[-1]) == 1 < batch_size:
            return [*batches[:-2], torch.cat(batches[-2:])]
        return batches


@dataclass(frozen=True)
class FittedModule(FittedModel):
    model: TorchModel
    network: Wrapped
    candidate: int
    link: Link
    log: Mapping[str, Any] = field(default_factory=dict)

    def predict(self, people: People) -> Array:
        """The module gets one person at a time, so that it cannot let them affect each other."""
        runtime = Runtime.of(people.params)
        inputs = graph_inputs(self.model.graphs(people), runtime)
        with blaming(self.model.name):
            scores = [
                network_scores(self.network, inputs, row, runtime) for row in people.rows[:, None]
            ]
        return self.link.predict(np.concatenate(scores))

    def explain(self, people: People, output: int = 0) -> Arrays:
        device = Runtime.of(people.params).device
        steps = self.model.inputs
        modalities = [graph_modality(people, step.name) for step in steps]
        graphs = [one_batch(one, device) for one in self.model.graphs(people)]
        means = [
            torch.tensor(modality.mean_nodes(step.harmonization.features(people)), device=device)
            for step, modality in zip(steps, modalities, strict=True)
        ]
        with blaming(self.model.name):
            parts = integrate(self.network, graphs, means, output)
        return summed(
            prefixed(f"{step.name}.", modality.locate_nodes(self.link.unit * part))
            for step, modality, part in zip(steps, modalities, parts, strict=True)
        )

    def to_arrays(self) -> Arrays:
        weights = prefixed("weights.", weights_of(self.network))
        return weights | {"candidate": np.array(self.candidate)} | self.link.to_arrays()


class TorchModel(Adapter):
    """A search trains each candidate, and keeps the one with the least validation loss."""

    affected_by = ("arithmetic",)
    uses_torch = True
    tasks = TASKS
    unused = ("inner_folds",)

    def __init__(self, name: str, declared: EstimatorParams, modalities: Sequence[str]) -> None:
        super().__init__(name, declared, modalities)
        self.inputs = tuple(map(Neighbours, self.reads))
        self.needs = self.inputs
        self.is_shareable = declared.shareable is not False  # weights, as our own networks have

    def refusal(self, modalities: Mapping[str, Modality]) -> str | None:
        for name in self.reads:
            if not isinstance(modalities[name], GraphModality):
                return f"takes graphs, and {name} has no regions; name the others in its reads"
        return None

    def graphs(self, people: People) -> list[Graphs]:
        return [step.graphs(people) for step in self.inputs]

    def _new_module(
        self, settings: dict[str, Any], graphs: list[Graphs], outputs: int
    ) -> nn.Module:
        code = import_code(self.declared.source)
        args = self.declared.args | {
            k: v for k, v in settings.items() if not k.startswith(_OF_TRAINING)
        }
        if isinstance(code, nn.Module):
            if args:
                raise TypeError("args and search need the module's class, not an instance")
            return deepcopy(code)
        regions, widths = zip(*(one.shape for one in graphs), strict=True)
        sizes = {"num_nodes": regions, "in_channels": widths, "num_outputs": [outputs]}
        wanted = inspect.signature(code).parameters
        given = {
            name: own[0] if len(own) == 1 else list(own)
            for name, own in sizes.items()
            if name in wanted
        }
        module: nn.Module = code(**given | build(args))
        return module

    def _new_network(
        self, candidate: int, graphs: list[Graphs], inputs: Inputs, people: People
    ) -> Wrapped:
        runtime = Runtime.of(people.params)
        settings = self.candidates()[candidate]
        module = self._new_module(settings, graphs, people.question.network_outputs)
        network = Wrapped(module, people.question).to(runtime.device)
        with torch.no_grad():  # lazy layers take their sizes from the first batch
            network.eval()(*inputs(torch.arange(min(2, len(graphs[0])), device=runtime.device)))
        return network

    def _training_params(self, settings: dict[str, Any]) -> TrainingParams:
        own = {
            k.removeprefix(_OF_TRAINING): v
            for k, v in settings.items()
            if k.startswith(_OF_TRAINING)
        }
        return TrainingParams.model_validate(self.declared.training.model_dump() | own)

    def fit(self, training: TrainingSet) -> FittedModule:
        runtime = Runtime.of(training.params, training.checkpoint)
        graphs = self.graphs(training)
        inputs = graph_inputs(graphs, runtime)
        candidates = self.candidates()

        def train(candidate: int) -> tuple[Wrapped, Progress]:
            torch.manual_seed(training.split.seed)
            network = self._new_network(candidate, graphs, inputs, training)
            params = self._training_params(candidates[candidate])
            own = runtime.for_part(f"candidate{candidate}")
            trainer = _ModuleTrainer(
                network, inputs, training.targets, training.split, params, own, network.calibration
            )
            return network, trainer.fit(params)

        with blaming(self.name):
            fits = [train(candidate) for candidate in range(len(candidates))]
        losses = [progress.least_loss for _, progress in fits]
        best = int(np.argmin(losses))
        network, progress = fits[best]
        log = progress.curves() | runtime.usage() | search_log(candidates, losses, best)
        return FittedModule(self, network, best, training.targets.link, log)

    def load(self, arrays: Arrays, people: People) -> FittedModule:
        runtime = Runtime.of(people.params)
        graphs = self.graphs(people)
        candidate = int(arrays["candidate"].item())
        with blaming(self.name):
            network = self._new_network(candidate, graphs, graph_inputs(graphs, runtime), people)
            load_weights(network, under("weights.", arrays), runtime)
        return FittedModule(self, network, candidate, link_for(people.question, arrays))

    def describe(self, study: Study) -> list[str]:
        params = self.declared.training
        search = f", which also chose {self.searched()}" if self.declared.search else ""
        return [
            f"{self.introduction(study)} graphs, and was trained with Adam in batches of "
            f"{params.batch_size} for at most {params.epochs} epochs; it was stopped and calibrated on "
            f"about {study.params.cv.validation_share:.0%} of the training subjects{search}.",
            describe_weights(study),
        ]
