"""The networks on a GPU against the CPU. These need only PyTorch, PyG and the scientific stack."""

from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmarks.training_cases import ADAM, FUSION, VIT, spheres
from mdd_kedro.estimators.training import loop
from mdd_kedro.estimators.training.loop import Trainer
from mdd_kedro.estimators.training.runtime import Feed, Inputs, Runtime
from mdd_kedro.estimators.training.tensors import graph_inputs
from mdd_kedro.modalities.features.graphs import Graphs
from mdd_kedro.nn.fusion import CrossAttention, GraphClassifier
from mdd_kedro.nn.regional import RegionalNetwork
from mdd_kedro.nn.vit import RegionViT
from mdd_kedro.validation.targets import Targets

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

PEOPLE = 60
LABELS = np.arange(PEOPLE) % 2
SPLIT = SimpleNamespace(train=np.arange(40), validation=np.arange(40, PEOPLE), seed=0, fold="1")
SHAPES = [(160, 128), (200, 200)]
GPU = Runtime("cuda")
REPLAYING = Runtime("cuda", cuda_graphs=True)


def noise(*shape):
    values = np.random.default_rng(1).standard_normal((PEOPLE, *shape), np.float32)
    return (values.T + 0.3 * LABELS).T.astype(np.float32, order="C")


def graphs(runtime):
    return graph_inputs([Graphs.of_embeddings(noise(*shape), 10) for shape in SHAPES], runtime)


def vit(runtime):
    layout = spheres()
    return RegionViT(layout, VIT), Inputs([Feed.of(noise(len(layout.positions)), runtime)])


def cross_attention(runtime):
    return GraphClassifier([128, 200], FUSION, 0.3, CrossAttention), graphs(runtime)


def concat_with_edge_weights(runtime):
    params = SimpleNamespace(**vars(FUSION) | {"edge_weights": True})
    return GraphClassifier([128, 200], params, 0.3), graphs(runtime)


def regional(runtime):
    network = RegionalNetwork(SHAPES, [[True, False], [False, True]], 16, 0.3)
    has = Feed.of(np.ones((PEOPLE, 2), np.float32), runtime)
    return network, Inputs([has, *graphs(runtime).sources])


@pytest.fixture(params=[vit, cross_attention, concat_with_edge_weights, regional])
def make(request):
    return request.param


def trainer_of(make, runtime=GPU):
    torch.manual_seed(0)
    return Trainer(*make(runtime), Targets.plain(LABELS), SPLIT, ADAM, runtime)


def trained(make, runtime=GPU, epochs=4):
    trainer = trainer_of(make, runtime)
    progress = trainer.fit(SimpleNamespace(epochs=epochs, patience=epochs, batch_size=16))
    return progress.train_loss + progress.validation_loss


def test_outputs_and_gradients_are_the_cpus(make):
    torch.manual_seed(0)
    network, _ = make(Runtime("cpu"))
    # Some weights start at zero, which would hide the others' gradients.
    for weight in network.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    results = []
    for runtime in (Runtime("cpu"), GPU):
        own = deepcopy(network).to(runtime.device).eval()
        logits = own(*make(runtime)[1](torch.arange(16, device=runtime.device)))
        gradients = torch.autograd.grad(logits.square().sum(), list(own.parameters()))
        results.append(
            [logits.detach().cpu(), torch.cat([one.flatten() for one in gradients]).cpu()]
        )
    for on_cpu, on_gpu in zip(*results, strict=True):
        assert (on_gpu - on_cpu).norm() / on_cpu.norm() < 1e-4


def test_replayed_steps_equal_direct_ones_to_the_last_bit(make, monkeypatch):
    replays = []
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    replayed = trained(make, REPLAYING)
    # All but the first of each kind: a batch, the last batch, and the validation rows.
    assert len(replays) == 4 * (3 + 1) - 3
    assert trained(make) == replayed


def test_inputs_that_do_not_fit_on_the_gpu_give_the_same(make, monkeypatch):
    resident = trained(make)
    monkeypatch.setattr(Runtime, "room", lambda _: 0)
    assert trained(make) == resident


def test_a_resumed_fit_equals_an_unbroken_one(make, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    runtime = Runtime("cuda", checkpoint=tmp_path / "checkpoint")
    trained(make, runtime, epochs=2)
    assert trained(make, runtime) == trained(make)


def test_bfloat16_learns_about_as_float32_does(make):
    rough = trained(make, Runtime("cuda", "bfloat16"))
    exact = trained(make)
    assert rough != exact
    np.testing.assert_allclose(rough, exact, atol=0.05)


@pytest.mark.parametrize("runtime", [GPU, REPLAYING])
def test_a_finished_fit_gives_its_memory_back(make, runtime):
    trained(make, runtime)
    before = torch.cuda.memory_allocated()
    trained(make, runtime)
    assert torch.cuda.memory_allocated() <= before
