import numpy as np
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.nn import GATConv

from benchmarks import textbook_models as textbook
from benchmarks.weights import classifier_state, vit_state
from mdd_kedro.data.scans.layout import Layout
from mdd_kedro.estimators.graph_networks import CONCAT, CROSS_ATTENTION, FUNCTIONAL, STRUCTURAL
from mdd_kedro.modalities.features.graphs import cosine_similarity, nearest_neighbours
from mdd_kedro.nn import linear_layer
from mdd_kedro.nn.attention import attend
from mdd_kedro.nn.fusion import CrossAttention, GraphClassifier
from mdd_kedro.nn.gat import GATEncoder, Graph
from mdd_kedro.nn.patch_embedding import PatchEmbedding
from mdd_kedro.nn.vit import RegionViT
from mdd_kedro.parameters.models import FusionParams, VitParams
from tests.nn import equations


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def scrambled(network):
    """Initial weights hold zeros and ones, which would hide a mistake."""
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return network.eval()


def numpy_weights(network):
    return {name: value.double().numpy() for name, value in network.state_dict().items()}


def layout(spread):
    rng = np.random.default_rng(0)
    sizes = [40, 7, 300, 1, 120, 64]
    positions = np.concatenate([np.sort(rng.choice(spread, size, replace=False)) for size in sizes])
    return Layout(np.r_[0, np.cumsum(sizes)], positions, 32**3)


def graph(regions, width):
    nodes = torch.randn(3, regions, width)
    return Graph(
        nodes, *map(torch.from_numpy, nearest_neighbours(cosine_similarity(nodes.numpy()), 4))
    )


def batch(ours):
    return Batch.from_data_list([textbook.structural_graph(nodes, 4) for nodes in ours.nodes])


def assert_same_function(ours, reference, to_state, our_inputs, their_inputs):
    reference.eval().load_state_dict(to_state(ours.state_dict(), ours, reference))
    a = ours(*our_inputs)
    b = reference(*their_inputs)
    torch.testing.assert_close(a, b, atol=1e-4, rtol=1e-4)
    a.square().sum().backward()
    b.square().sum().backward()
    gradients = to_state({name: p.grad for name, p in ours.named_parameters()}, ours, reference)
    largest = max(float(gradient.abs().max()) for gradient in gradients.values())
    for name, parameter in reference.named_parameters():
        torch.testing.assert_close(gradients[name], parameter.grad, atol=1e-5 * largest, rtol=1e-3)


@pytest.mark.parametrize("spread", [300, 32**3], ids=["like regions", "unlike regions"])
def test_vit_equals_its_equations_and_the_textbook(spread):
    regions = layout(spread)
    params = VitParams()
    vit = scrambled(RegionViT(regions, params))
    values = torch.randn(3, len(regions.positions))
    patches = regions.patches(values.numpy())
    reference = textbook.ViT(6, params)
    assert_same_function(vit, reference, vit_state, [values], [torch.from_numpy(patches)])
    projection = reference.embed.weight.detach().double().numpy()
    expected = [equations.vit(one, projection, numpy_weights(vit), params) for one in patches]
    np.testing.assert_allclose(vit(values).softmax(1).detach(), expected, atol=1e-4)


@pytest.mark.parametrize(
    "model", (CROSS_ATTENTION, CONCAT, STRUCTURAL, FUNCTIONAL), ids=lambda model: model.name
)
def test_classifier_equals_its_equations_and_the_textbook(model):
    shapes = {"structural": (14, 128), "functional": (19, 19)}
    params = FusionParams()
    graphs = [graph(*shapes[modality]) for modality in model.reads]
    widths = [one.nodes.shape[2] for one in graphs]
    exchange = CrossAttention if model.attends_across else None
    network = scrambled(GraphClassifier(widths, params, 0.3, exchange))
    reference = textbook.Classifier(model.name, widths, params)
    assert_same_function(network, reference, classifier_state, graphs, map(batch, graphs))
    for i, probability in enumerate(network(*graphs).softmax(1).detach()):
        one = [(g.nodes[i].numpy(), g.neighbours[i].tolist()) for g in graphs]
        np.testing.assert_allclose(
            probability,
            equations.classifier(model.name, one, numpy_weights(network), params),
            atol=1e-5,
        )


@pytest.mark.parametrize("edge_weights", [False, True])
def test_the_gats_gpu_path_equals_its_cpu_path(edge_weights):
    encoder = scrambled(GATEncoder(9, 16, 4, edge_weights))
    graphs = graph(15, 9)
    results = []
    for _ in range(2):
        out = encoder(graphs)
        results.append([out, *torch.autograd.grad(out.square().sum(), list(encoder.parameters()))])
        encoder.over_edges = encoder.over_pairs
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_edge_weights_enter_attention_as_in_pyg():
    encoder = scrambled(GATEncoder(9, 16, 4, edge_weights=True))
    graphs = graph(15, 9)
    reference = GATConv(9, 4, 4, bias=False, edge_dim=1, fill_value=0.0)
    reference.load_state_dict(
        {
            "lin.weight": encoder.project.weight,
            "att_dst": encoder.a_target[None],
            "att_src": encoder.a_source[None],
            "lin_edge.weight": torch.ones(16, 1),
            "att_edge": encoder.a_edge[None, :, None].expand(1, 4, 4) / 4,
        }
    )
    data = batch(graphs)
    expected = torch.nn.functional.elu(reference(data.x, data.edge_index, data.edge_attr))
    torch.testing.assert_close(encoder(graphs).flatten(0, 1), expected)


def test_the_patch_embeddings_gpu_path_equals_its_cpu_path():
    embedding = PatchEmbedding(layout(32**3), 8)
    results = []
    values = torch.randn(2, 532, requires_grad=True)
    for out in (embedding(values), embedding.in_one_product(values)):
        results.append([out, *torch.autograd.grad(out.square().sum(), [values, embedding.weight])])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("scale", [1, 30], ids=["ordinary", "scores that would overflow"])
def test_attention_equals_pytorchs(scale):
    q, k, v = (
        (scale * torch.randn(3, n, 32, dtype=torch.double)).requires_grad_()
        for n in (170, 150, 150)
    )
    by_head = (x.unflatten(2, (4, 8)).transpose(1, 2) for x in (q, k, v))
    expected = torch.nn.functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
    results = [
        [out, *torch.autograd.grad(out.sin().sum(), [q, k, v])]
        for out in (attend(q, k, v, 4), expected)
    ]
    torch.testing.assert_close(*results)


def test_both_back_ends_of_a_linear_layer_agree(monkeypatch):
    layer = linear_layer.TokenLinear(9, 5)
    tokens = torch.randn(3, 7, 9, requires_grad=True)
    results = []
    for has_avx512 in (False, True):
        monkeypatch.setattr(linear_layer, "_HAS_AVX512", has_avx512)
        out = layer(tokens)
        results.append(
            [out, *torch.autograd.grad(out.square().sum(), [tokens, *layer.parameters()])]
        )
    torch.testing.assert_close(*results)
