"""How a graph classifier's inputs are scaled. It is taken from the fold's known people alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np
import torch

from mdd_kedro.arrays import Array, evenly_spaced
from mdd_kedro.data.cohort.people import unit_numbers
from mdd_kedro.estimators.training.linear_scores import held_out_scores, nuisance_terms
from mdd_kedro.estimators.training.ridge import fit_ridge
from mdd_kedro.modalities.features.graphs import Graphs
from mdd_kedro.modalities.preprocessing import Features
from mdd_kedro.nn.fusion import GraphClassifier, NodeScaling
from mdd_kedro.nn.gat import GATEncoder
from mdd_kedro.validation.fold import TrainingSet

if TYPE_CHECKING:
    from mdd_kedro.estimators.graph_networks import GraphNetwork

_BETWEEN_REGIONS = 1.5  # the SD of node features, as a GAT with Xavier's weights would see them
_BETWEEN_PEOPLE = 0.9
_LEAST_TRUST = 0.1
_CLEAR_Z = 2
_MOST_PEOPLE = 1500  # whose nodes are in memory at once
_TINY = 1e-9


def _ridge_correlation(features: Features, training: TrainingSet) -> float:
    """How closely a ridge's scores follow what the networks are to learn."""
    targets = training.targets
    scores, aims = (
        np.sqrt(targets.weights)[:, None] * (own - np.average(own, 0, targets.weights))
        for own in (held_out_scores(features, training), targets.aims)
    )
    return float((scores * aims).sum() / (np.linalg.norm(scores) * np.linalg.norm(aims) + _TINY))


def modality_trust(model: GraphNetwork, training: TrainingSet) -> Array:
    """For each modality, its ridge's correlation as a share of the best one's.

    A fusion would memorise a modality of noise. Where no ridge shows anything, all get 1.
    """
    weights = training.targets.weights
    if len(model.inputs) == 1 or not weights.any():
        return np.ones(len(model.inputs))
    features = (step.harmonization.features(training) for step in model.inputs)
    correlations = np.array([_ridge_correlation(own, training) for own in features])
    effective_people = weights.sum() ** 2 / np.square(weights).sum()
    if correlations.max() * np.sqrt(effective_people) < _CLEAR_Z:
        return np.ones(len(model.inputs))
    return np.asarray((correlations / correlations.max()).clip(_LEAST_TRUST))


def _relevance(deviations: Array, training: TrainingSet, rows: Array) -> Array:
    """The square of each node feature's weight in a ridge, or 1 for all where it has learned nothing."""
    flat = deviations.reshape(len(rows), -1)
    sample = training.sample.select(rows)
    ridge = fit_ridge(
        (flat @ flat.T).astype(float),
        training.targets.link.code(sample.labels),
        nuisance_terms(sample.covariates, training.params.harmonization),
        unit_numbers(sample.subjects),
    )
    squares = np.square((ridge.dual.T.astype(np.float32) @ flat).astype(float)).sum(0)
    relevance = squares / squares.mean() if squares.any() else np.ones_like(squares)
    return np.asarray(relevance).reshape(deviations.shape[1:])


def node_scaling(graphs: Graphs, training: TrainingSet, trust: float) -> tuple[Array, Array]:
    """A factor and a shift for each ``[region, feature]``. The validation people have no part in them.

    A GAT shares its weights among the regions and then averages them. So each region must be plain to
    recognise in everyone, and the features that matter must stand out from the thousands that do not.
    """
    rows = evenly_spaced(training.split.train, _MOST_PEOPLE)
    deviations = graphs.nodes(rows)
    mean = deviations.mean(0, dtype=float)
    deviations = deviations - mean.astype(np.float32)
    relevance = _relevance(deviations, training, rows)
    sd = np.sqrt((deviations.var(0) * relevance**2).mean())
    factor = relevance * (trust * _BETWEEN_PEOPLE / sd if sd > 1e-6 else 0)
    regions = mean - mean.mean(0)
    return factor, _BETWEEN_REGIONS * regions / max(regions.std(), _TINY) - factor * mean


def started_classifier(model: GraphNetwork, training: TrainingSet) -> GraphClassifier:
    """Inputs are ``input_gain`` times as large and W as much smaller, so that W learns that much faster."""
    graphs = [step.graphs(training) for step in model.inputs]
    trust = modality_trust(model, training)
    gain = model.optimiser(training.params).input_gain
    torch.manual_seed(training.split.seed)  # only now: loading a ViT draws numbers
    network = model.new_network(training)
    for i, own in enumerate(graphs):
        factor, shift = node_scaling(own, training, trust[i])
        scaling = cast(NodeScaling, network.scalings[i])
        scaling.factor = torch.tensor(gain * factor, dtype=torch.float32)
        scaling.shift = torch.tensor(gain * shift, dtype=torch.float32)
        cast(GATEncoder, network.encoders[i]).project.weight.data /= gain
    return network
