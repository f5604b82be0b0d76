"""Where the paper's networks start from. It is taken from the fold's known people alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np
import torch

from mdd_kedro.arrays import Array, row_blocks
from mdd_kedro.estimators.training.linear_scores import fit_linear
from mdd_kedro.modalities.features.graphs import Graphs
from mdd_kedro.modalities.preprocessing import Features
from mdd_kedro.nn.fusion import GraphClassifier, NodeScaling
from mdd_kedro.nn.gat import GATEncoder
from mdd_kedro.nn.vit import TOKEN_SD, RegionViT
from mdd_kedro.validation.fold import TrainingSet

if TYPE_CHECKING:
    from mdd_kedro.estimators.graph_networks import GraphNetwork

_BETWEEN_REGIONS = 1.5  # the SD of node features, as a GAT with Xavier's weights would see them
_BETWEEN_PEOPLE = 0.375
_LEAST_TRUST = 0.1
_CLEAR_Z = 2
_MOST_PATCH_ROWS = 256
_RIDGE_SCALES = np.logspace(-1, 1.5, 26)
_TINY = 1e-9


def start_patch_embedding(vit: RegionViT, features: Features, rows: Array) -> None:
    """Make each column of E a random mixture of these people's patches.

    That weighs the patches' principal components by their SD, where random voxels would drown them.
    """
    embed = vit.patches
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_PATCH_ROWS), dtype=int)]
    mixtures = torch.zeros_like(embed.weight)
    for block in row_blocks(len(rows), 16):
        tokens = embed(torch.from_numpy(features.standardised(rows[block])))
        mixtures += torch.autograd.grad(tokens, embed.weight, torch.randn_like(tokens))[0]
    with torch.no_grad():
        embed.weight.copy_(mixtures)
        some = features.standardised(rows[:: -(-len(rows) // 32)])
        embed.weight.mul_(TOKEN_SD / embed(torch.from_numpy(some)).std().clamp(min=_TINY))


def _ridge_scores(features: Features, training: TrainingSet) -> Array:
    """Each known person's, from the fit without them."""
    return fit_linear([(features, 1.0)], training.sample, training.params.harmonization).held_out


def ridge_loss(features: Features, training: TrainingSet) -> float:
    """On the validation people, once the scores are centred and scaled to suit all known people."""
    targets = training.targets
    validation = training.split.validation
    if not targets.can_compare(validation):
        return targets.chance_loss(validation)
    scores = _ridge_scores(features, training)
    scaled = np.multiply.outer(_RIDGE_SCALES, scores - targets.shares(training.rows) @ scores)
    best = scaled[targets.loss(scaled, training.rows).argmin()]
    return float(targets.loss(best[validation], validation))


def _ridge_correlation(features: Features, training: TrainingSet) -> float:
    """How closely a ridge's scores follow what the networks are to learn."""
    targets = training.targets
    scores, aims = (
        np.sqrt(targets.weights)[:, None] * (own - np.average(own, 0, targets.weights))
        for own in (_ridge_scores(features, training), targets.aims)
    )
    return float((scores * aims).sum() / (np.linalg.norm(scores) * np.linalg.norm(aims) + _TINY))


def modality_trust(model: GraphNetwork, training: TrainingSet) -> Array:
    """For each modality, its ridge's correlation as a share of the best one's.

    A fusion would memorise a modality of noise. Where no ridge shows anything, the effect may lie
    in how the modalities go together, and all get 1.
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


def _node_moments(graphs: Graphs, rows: Array) -> tuple[Array, float]:
    """The average person's nodes, and the SD of people around them."""
    blocks = [rows[block] for block in row_blocks(len(rows))]
    mean = np.sum([graphs.nodes(own).sum(0, dtype=float) for own in blocks], 0) / len(rows)
    squares = sum(np.square(graphs.nodes(own) - mean).sum() for own in blocks)
    return mean, float(np.sqrt(squares / (len(rows) * mean.size)))


def _scale_nodes(
    scaling: NodeScaling, graphs: Graphs, rows: Array, trust: float, gain: float
) -> None:
    """Let regions differ more than people do.

    A GAT shares its weights among the regions and then averages them. It can weigh one region
    unlike another only if each is plain to recognise in everyone.
    """
    mean, sd = _node_moments(graphs, rows)
    regions = mean - mean.mean(0)
    factor = trust * _BETWEEN_PEOPLE / sd if sd > 1e-6 else 0.0
    shift = _BETWEEN_REGIONS * regions / max(regions.std(), _TINY) - factor * mean
    scaling.factor = torch.tensor(gain * factor, dtype=torch.float32)
    scaling.shift = torch.tensor(gain * shift, dtype=torch.float32)


def started_classifier(model: GraphNetwork, training: TrainingSet) -> GraphClassifier:
    """Inputs are ``input_gain`` times as large and W as much smaller, so that W learns that much faster."""
    graphs = [step.graphs(training) for step in model.inputs]
    trust = modality_trust(model, training)
    gain = model.optimiser(training.params).input_gain
    torch.manual_seed(training.split.seed)  # only now: loading a ViT draws numbers
    network = model.new_network(training)
    for i, own in enumerate(graphs):
        _scale_nodes(
            cast(NodeScaling, network.scalings[i]), own, training.split.train, trust[i], gain
        )
        cast(GATEncoder, network.encoders[i]).project.weight.data /= gain
    return network
