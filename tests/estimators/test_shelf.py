"""The shelf's own classes against their equations, or against scikit-learn's."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.svm import SVC
from torch.nn import functional as F
from torch_geometric.data import Batch, Data

from mdd_kedro.config.params_text import parse_params
from mdd_kedro.config.validation import validate
from mdd_kedro.estimators.registry import choose_models
from mdd_kedro.estimators.shelf import shelf_names
from mdd_kedro.estimators.shelf.bnt import BrainNetworkTransformer
from mdd_kedro.estimators.shelf.brainnetcnn import BrainNetCNN
from mdd_kedro.estimators.shelf.gcn import GCN
from mdd_kedro.estimators.shelf.svm import LinearSVM, RbfSVM
from mdd_kedro.estimators.shelf.trees import Trees, lasting
from mdd_kedro.testing.toy import toy_sample

REGIONS = 8


@pytest.fixture
def matrices():
    torch.manual_seed(0)
    return torch.randn(3, REGIONS, REGIONS)


def ring():
    forward = torch.stack([torch.arange(REGIONS), torch.arange(REGIONS).roll(1)])
    return torch.cat([forward, forward.flip(0)], 1)


def batch_of(matrices):
    return Batch.from_data_list([Data(x, ring()) for x in matrices])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (LinearSVM(C=20), SVC(kernel="linear", C=20 / 40)),
        (RbfSVM(C=3, gamma=2), SVC(C=3, gamma=2 / 40)),
    ],
)
def test_an_svm_equals_libsvms(ours, theirs):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 40))
    y = (x[:, 0] + rng.normal(size=120) > 0).astype(int)
    weights = rng.uniform(0.5, 2, 80)
    first, second = (
        svm.fit(x[:80], y[:80], weights).decision_function(x[80:]) for svm in (ours, theirs)
    )
    np.testing.assert_allclose(first, second, atol=5e-3)


def test_the_gcn_equals_its_equation(matrices):
    network = GCN(REGIONS).eval()
    smoothing = torch.eye(REGIONS).index_put(tuple(ring()), torch.tensor(1.0)) / 3
    h = matrices
    for layer in network.layers:
        h = (smoothing @ layer.lin(h) + layer.bias).relu()
    torch.testing.assert_close(network(batch_of(matrices)), network.head(h.mean(1)))


def test_brainnetcnn_equals_its_convolutions(matrices):
    network = BrainNetCNN(REGIONS, REGIONS, 4, 5, 6).eval()
    image = matrices[:, None]
    rows = F.conv2d(image, network.rows.weight[:, None, None, :], network.rows.bias)
    columns = F.conv2d(image, network.columns.weight[:, None, :, None])
    edges = F.leaky_relu(rows + columns, 1 / 3)
    along_rows = network.edge_to_node.weight.view(5, REGIONS, 4).mT[:, :, None, :]
    nodes = F.leaky_relu(F.conv2d(edges, along_rows, network.edge_to_node.bias), 1 / 3)
    over_nodes = network.node_to_graph.weight.view(6, REGIONS, 5).mT[..., None]
    graph = F.leaky_relu(F.conv2d(nodes, over_nodes, network.node_to_graph.bias), 1 / 3)
    torch.testing.assert_close(network(batch_of(matrices)), network.head(graph.flatten(1)))


def test_the_transformer_equals_pytorchs_and_its_centres_start_orthonormal(matrices):
    network = BrainNetworkTransformer(REGIONS, layers=1, mlp_width=16, clusters=3).eval()
    reference = torch.nn.TransformerEncoderLayer(REGIONS, 4, 16, batch_first=True).eval()
    names = {
        "project.": "self_attn.in_proj_",
        "out.": "self_attn.out_proj.",
        "expand.": "linear1.",
        "contract.": "linear2.",
    }
    state = network.layers[0].state_dict()
    for ours, theirs in names.items():
        state |= {theirs + kind: state.pop(ours + kind) for kind in ("weight", "bias")}
    reference.load_state_dict(state)
    z = reference(matrices)
    clusters = torch.einsum(
        "brk,brd->bkd", torch.einsum("brd,kd->brk", z, network.centres).softmax(2), z
    )
    torch.testing.assert_close(network(batch_of(matrices)), network.head(clusters.flatten(1)))
    torch.testing.assert_close(network.centres @ network.centres.T, torch.eye(3))


def test_the_shelf_is_off_by_default_and_each_has_a_citation():
    sample = toy_sample()
    assert not {model.name for model in choose_models(validate({}), sample)} & set(shelf_names())
    declared = validate({"models": shelf_names()}).estimators
    assert len(declared) == 7 and all(one.citation for one in declared.values())


def test_a_change_keeps_the_rest_of_the_declaration():
    changed = validate({"estimators": {"rbf_svm": {"args": {"C": 2}, "reads": "functional"}}})
    own = changed.estimators["rbf_svm"]
    assert (own.args, list(own.search), own.reads, own.title) == (
        {"C": 2},
        ["gamma"],
        ["functional"],
        "RBF SVM",
    )


def test_a_setting_of_the_training_can_be_searched_from_the_command_line():
    params = validate(parse_params("estimators.gcn.search.training.learning_rate=[0.1,1e-3]"))
    assert params.estimators["gcn"].search == {"training.learning_rate": [0.1, 0.001]}


@pytest.mark.parametrize("kind", [GradientBoostingClassifier, GradientBoostingRegressor])
def test_trees_as_plain_arrays_score_as_scikit_learns_do(kind):
    x = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32)
    y = (x[:100, 0] * x[:100, 1] > 0.2).astype(int)
    fitted = kind(n_estimators=20, max_depth=4, min_samples_leaf=9).fit(x[:100], y)
    expected = getattr(fitted, "decision_function", fitted.predict)(x)
    assert isinstance(lasting(fitted), Trees)
    np.testing.assert_allclose(lasting(fitted).decision_function(x), expected, atol=1e-12)
