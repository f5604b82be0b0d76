import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import logit

from benchmarks.random_weights import verdict
from mdd_kedro.data.cohort.simulate import PLANTED
from mdd_kedro.estimators.graph_networks import CROSS_ATTENTION
from mdd_kedro.estimators.training import gradients
from mdd_kedro.estimators.training.tensors import one_batch
from mdd_kedro.testing.toy import toy_sample
from tests.helpers import SMALL, Study, first_fold, model_named, write_cohort


@pytest.fixture(scope="module")
def fold():
    return first_fold(toy_sample(90))


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("ensemble", 0.2),
        ("gcn", 0.2),
        ("linear_functional", 1e-4),
        ("linear_svm", 1e-4),
    ],
)
def test_attributions_add_up_to_the_log_odds(fold, name, tolerance, monkeypatch):
    monkeypatch.setattr(gradients, "STEPS", 32)
    model = model_named(name, fold.training.sample)
    log_odds = logit(fold.predict(model))
    parts = fold.fit(model).explain(fold.testing)
    total = sum(values.sum(1) for name, values in parts.items() if name.endswith("regions"))
    # What is left is the mean subject's log-odds, which each subject's graphs make vary a little.
    assert (log_odds - total).std() < tolerance * log_odds.std()


def test_a_fusions_attributions_lead_from_the_mean_subject_on_the_same_graphs(fold, monkeypatch):
    monkeypatch.setattr(gradients, "STEPS", 32)
    log_odds = logit(fold.predict(CROSS_ATTENTION))
    fitted = fold.fit(CROSS_ATTENTION)
    parts = fitted.explain(fold.testing)
    total = sum(values.sum(1) for name, values in parts.items() if name.endswith("regions"))
    structure, function = CROSS_ATTENTION.inputs
    edges = function.harmonization.features(fold.testing)
    voxels = torch.zeros(1, fold.testing.sample["structural"].values.n_features)
    means = [
        fold.fit(structure.embedding).network.embed(voxels),
        torch.tensor(edges.modality.mean_nodes(edges)),
    ]
    graphs = [one_batch(step.graphs(fold.testing), "cpu") for step in CROSS_ATTENTION.inputs]
    blank = (
        own._replace(nodes=mean.expand_as(own.nodes))
        for own, mean in zip(graphs, means, strict=True)
    )
    start = fitted.network(*blank).diff()[:, 0].detach().numpy()
    np.testing.assert_allclose(start + total, log_odds, atol=0.05 * log_odds.std())


def test_a_regions_attribution_is_the_sum_over_its_features(fold):
    fitted = fold.fit(CROSS_ATTENTION)
    test = fold.testing
    steps = CROSS_ATTENTION.inputs
    graphs = [one_batch(step.graphs(test), torch.device("cpu")) for step in steps]
    structure, function = (step.harmonization.features(test) for step in steps)
    graphs[0] = graphs[0]._replace(nodes=torch.tensor(structure.standardised(test.rows)))
    baselines = [0 * graphs[0].nodes, torch.tensor(function.modality.mean_nodes(function))]
    vit = fold.fit(steps[0].embedding).network

    def logits(first, second):
        return fitted.network(first._replace(nodes=vit.embed(first.nodes)), second)

    by_feature, _ = gradients.integrate(logits, graphs, baselines, 0)
    expected = by_feature.reshape(len(test), -1, 3).sum(2)
    found = fitted.explain(test)["structural.regions"]
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


def test_planted_regions_lead_and_maps_are_written(simulated, study):
    study.run(
        "explain",
        cohort=simulated,
        models="[cross_attention,linear_structural]",
        explain__models="[linear_structural,cross_attention]",
    )
    regions = study.table("region_importance").query("model == 'linear_structural'")
    assert (regions["rank"].to_numpy()[PLANTED["structural"]] <= 24).mean() >= 0.8
    image = nib.load(study.folder() / "maps/linear_structural_structural.nii.gz")
    best = regions.query("rank == 1").iloc[0]
    voxel = np.round(np.linalg.inv(image.affine) @ [best["x"], best["y"], best["z"], 1]).astype(int)
    assert image.get_fdata()[tuple(voxel[:3])] == pytest.approx(best["importance"])
    attention = study.table("cross_attention_weights")
    assert "importance" not in attention and attention["attention"].sum() == pytest.approx(320)
    assert (study.folder() / "figures/connections_cross_attention_structural.png").exists()


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_report_says_when_a_map_is_unstable(tmp_path, shuffled):
    study = Study(tmp_path / "data", **write_cohort(tmp_path, 120), models="ensemble", cv__folds=5)
    if shuffled:
        table = pd.read_csv(tmp_path / "cohort.csv", dtype=str)
        table.assign(diagnosis=np.random.default_rng(0).permutation(table["diagnosis"])).to_csv(
            tmp_path / "cohort.csv", index=False
        )
    study.run("explain")
    assert list(study.table("modality_importance")["stable"]) == [not shuffled] * 2
    assert ("Do not interpret" in (study.folder() / "report.html").read_text()) == shuffled


def test_the_maps_of_random_weights_are_unstable():
    planted = dict.fromkeys(["structural", "functional"], np.arange(4))
    params = SMALL.model_copy(update={"cv": SMALL.cv.model_copy(update={"folds": 10})})
    assert list(verdict(toy_sample(120), planted, params, 0)["stable"]) == [False, False]
