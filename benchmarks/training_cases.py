"""Benchmarks of training. They need only torch, PyG, NumPy, SciPy and pandas.

A case takes a side and a setting, prepares its inputs, and returns the function to time.
"""

from itertools import product
from types import SimpleNamespace

import numpy as np
import torch
from torch_geometric.data import Batch

from benchmarks import textbook_models as textbook
from mdd_kedro.data.scans.layout import Layout
from mdd_kedro.estimators.training.loop import Trainer
from mdd_kedro.estimators.training.runtime import Feed, Inputs, Runtime
from mdd_kedro.estimators.training.tensors import graph_inputs
from mdd_kedro.modalities.features.graphs import Graphs
from mdd_kedro.nn.fusion import CrossAttention, GraphClassifier
from mdd_kedro.nn.vit import RegionViT
from mdd_kedro.validation.targets import Targets

BATCH = 16
ADAM = SimpleNamespace(learning_rate=5e-4, weight_decay=3e-5, dropout=0.3, min_steps=100)
VIT = SimpleNamespace(width=128, layers=6, heads=8, mlp_width=512, dropout=0.0)
FUSION = SimpleNamespace(
    width=64, gat_heads=8, attention_heads=8, mlp_width=64, edge_weights=False, cross_attention=ADAM
)
LABELS = np.arange(BATCH) % 2
SPLIT = SimpleNamespace(train=np.arange(BATCH), validation=np.arange(BATCH))


def spheres():
    """A stand-in for ``dose`` that needs no atlas library: 160 balls of 5 mm radius."""
    cube = np.array(list(product(range(32), repeat=3)))
    centres = 15 + np.random.default_rng(0).random((160, 3))
    regions = [
        np.flatnonzero(np.linalg.norm(cube - centre, axis=1) <= 5 / 1.5) for centre in centres
    ]
    return Layout(np.cumsum([0, *map(len, regions)]), np.concatenate(regions), 32**3)


def _normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _our_step(network, inputs, runtime):
    trainer = Trainer(network, inputs, Targets.plain(LABELS), SPLIT, ADAM, runtime)
    rows = torch.arange(BATCH, device=runtime.device)
    return lambda: trainer.step(rows)


def _textbook_step(network, inputs, runtime):
    optimizer = textbook.adam(network.to(runtime.device), ADAM)
    labels = torch.from_numpy(LABELS).to(runtime.device)
    return lambda: textbook.step(network, optimizer, inputs(), labels)


def patch_embedding(side, setting):
    layout = setting.layout
    values = _normal(BATCH, len(setting.layout.positions))
    if side == "ours":
        embed = RegionViT(layout, VIT).patches
    else:
        embed = textbook.ViT(layout.n_regions, VIT).embed
        values = layout.patches(values)
    embed = embed.to(setting.device)
    values = torch.from_numpy(values).to(setting.device)
    return lambda: torch.autograd.grad(embed(values).square().sum(), embed.weight)


def vit_step(side, setting):
    layout = setting.layout
    runtime = Runtime(setting.device, cuda_graphs=True)
    values = _normal(BATCH, len(layout.positions))
    if side == "ours":
        return _our_step(RegionViT(layout, VIT), Inputs([Feed.of(values, runtime)]), runtime)
    patches = torch.from_numpy(layout.patches(values)).to(runtime.device)
    return _textbook_step(textbook.ViT(layout.n_regions, VIT), lambda: [patches], runtime)


def fusion_step(side, setting):
    """Each side's step includes putting its batch together."""
    regions = setting.layout.n_regions
    runtime = Runtime(setting.device, cuda_graphs=True)
    widths = [VIT.width, regions]
    nodes = [_normal(BATCH, regions, width) for width in widths]
    if side == "ours":
        graphs = [Graphs.of_embeddings(x, 10) for x in nodes]
        return _our_step(
            GraphClassifier(widths, FUSION, ADAM.dropout, CrossAttention),
            graph_inputs(graphs, runtime),
            runtime,
        )
    data = [[textbook.structural_graph(one) for one in torch.from_numpy(x)] for x in nodes]
    network = textbook.Classifier("cross_attention", widths, FUSION)
    return _textbook_step(
        network, lambda: [Batch.from_data_list(d).to(runtime.device) for d in data], runtime
    )
