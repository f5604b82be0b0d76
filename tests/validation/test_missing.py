"""People who lack a modality."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from benchmarks import designs
from mdd_kedro import StudyError, cross_validate
from mdd_kedro.estimators.training.stack import Stack
from mdd_kedro.evaluation.metrics import auc
from mdd_kedro.nn.gat import Graph
from mdd_kedro.nn.regional import RegionalNetwork
from mdd_kedro.testing.toy import toy_counts, toy_sample
from mdd_kedro.validation.model import lead_model
from mdd_kedro.validation.targets import Targets
from tests.helpers import MODELS, SMALL, as_arguments, first_fold, model_named, with_measures

QUICK = SMALL.model_dump(include={"cv", "vit", "fusion", "ensemble", "graph"}) | {"workers": 1}


def with_gaps(sample):
    """Every fifth person lacks the series, and every fifth other one the measures."""
    place = np.arange(len(sample)) % 5
    gaps = {"missing_functional": 1.0 * (place == 0), "missing_structural": 1.0 * (place == 1)}
    return replace(sample, subjects=sample.subjects.assign(**gaps))


@pytest.mark.parametrize("name", [*MODELS, "linear_svm", "gcn"])
def test_a_model_scores_those_who_have_what_it_reads_and_never_looks_at_the_rest(name):
    sample = with_gaps(toy_sample(75))
    model = model_named(name, sample)
    fold = first_fold(sample)
    probability = fold.predict(model)
    lacks = np.array([~sample.has(one) for one in model.reads], bool).reshape(-1, 75).any(0)
    np.testing.assert_array_equal(
        np.isnan(probability), lacks[fold.split.test] & (name != "ensemble")
    )

    values = sample["structural"].values.read()
    values[~sample.has("structural")] = 1e6
    other = with_gaps(with_measures(toy_sample(75), values))
    for row in np.flatnonzero(~sample.has("functional")):
        other["functional"].series[row][:] = other["functional"].values.source[row] = np.nan
    np.testing.assert_array_equal(first_fold(other).predict(model), probability)


@pytest.mark.parametrize("name", ["ensemble", "cross_attention", "linear_functional"])
def test_what_a_test_subject_lacks_changes_no_one_elses_prediction(name):
    sample = with_gaps(toy_sample(75))
    model = model_named(name, sample)
    fold = first_fold(sample)
    subjects = sample.subjects.copy()
    changed = fold.split.test[:12]
    subjects.loc[changed, ["missing_functional", "missing_structural"]] = [1.0, 0.0]
    again = first_fold(replace(sample, subjects=subjects)).predict(model)
    np.testing.assert_allclose(again[12:], fold.predict(model)[12:], atol=1e-5)


def test_lacking_a_modality_at_test_is_the_same_as_its_ablation():
    sample = toy_sample(75)
    model = model_named("ensemble", sample)
    fold = first_fold(sample)
    whole = fold.predict(model)
    subjects = fold.testing.sample.subjects.assign(missing_structural=1.0)
    without = fold.steps.present(replace(fold.testing.sample, subjects=subjects)).predict(model)
    np.testing.assert_allclose(without, fold.ablate(model)[1], atol=1e-5)
    assert np.abs(without - whole).max() > 0.05


def test_the_networks_terms_add_up_to_its_log_odds_for_any_set_of_graphs():
    torch.manual_seed(0)
    shapes = [(5, 3), (5, 4), (7, 2)]
    network = RegionalNetwork(shapes, [[True, True, False]] * 2 + [[False] * 3], 8).eval()
    torch.nn.init.normal_(network.head.weight)
    graphs = [
        Graph(torch.randn(4, n, width), torch.randint(n, (4, n, 2)), torch.ones(4, n, 2))
        for n, width in shapes
    ]
    has = torch.tensor([[1.0, 1, 1], [1, 0, 1], [0, 1, 0], [0, 0, 0]])
    terms = network.terms(*graphs)[..., 0] * (has[:, :, None] * has[:, None]).flatten(1)
    expected = network(has, *graphs).diff()[:, 0]
    torch.testing.assert_close(
        terms.sum(1) + network.head.bias.diff(), expected, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("modalities", [2, 8])
def test_a_redundant_member_gets_its_full_weight_once_the_other_is_lacking(modalities):
    rng = np.random.default_rng(0)
    label = np.arange(2000) % 2
    terms = rng.normal(size=(2000, modalities)) + 3
    terms[:, 0] += 1.5 * label
    terms[:, 1] = terms[:, 0] + 0.5 * rng.normal(size=2000)
    each = np.eye(modalities, dtype=bool)
    everything = np.ones(terms.shape, bool)
    stack = Stack.fit(
        terms[..., None], np.arange(modalities), each, everything, Targets.plain(label)
    )
    assert stack.weights[-1, 1] < 0.2
    log_odds = stack.stacked(terms[..., None], everything & ~each[0])[:, 0]
    np.testing.assert_allclose(log_odds, 1.5 / 1.25 * (terms[:, 1] - 3.75), atol=0.6)


def test_the_ensemble_does_not_learn_that_patients_miss_scans():
    aucs = []
    for seed in range(10):
        sample = designs.cohort("patients miss scans", seed)
        fold = first_fold(sample, seed=seed)
        aucs.append(
            auc(sample.labels[fold.split.test], fold.predict(model_named("ensemble", sample)))
        )
    lacking = ~(sample.has("functional") & sample.has("structural"))
    assert auc(sample.labels, 1.0 * lacking) > 0.7
    assert abs(np.mean(aucs) - 0.5) < 0.07


@pytest.fixture(scope="module")
def arrays():
    """The effect is in the series alone. A third lack the tractography, and a fifth the series."""
    sample = toy_sample(120, structural=0, functional=1)
    people, modalities = as_arguments(sample)
    modalities["functional"][::5] = [None] * 24
    modalities["dti"] = toy_counts(np.zeros(120), np.random.default_rng(0))
    modalities["dti"][np.random.default_rng(0).random(120) < 1 / 3] = np.nan
    return people, modalities


@pytest.fixture(scope="module")
def result(arrays):
    return cross_validate(
        *arrays, ["ensemble", "linear_functional", "linear_dti", "concat"], **QUICK
    )


def scored(result, model):
    return result.predictions[result.predictions["model"] == model].set_index("subject_id")


def test_everyone_stays_and_models_are_compared_on_the_people_they_share(result):
    assert result.exclusions.empty and len(scored(result, "ensemble")) == 120
    first, second = (scored(result, name) for name in ("linear_functional", "linear_dti"))
    shared = first.index.intersection(second.index)
    assert set(scored(result, "concat").index) == set(shared) and len(shared) < len(second) < len(
        first
    )

    def mean_auc(rows):
        return np.mean(
            [roc_auc_score(f["label"], f["probability"]) for _, f in rows.groupby("fold")]
        )

    row = result.comparisons.query("metric == 'auc' and first == 'linear_functional'").iloc[0]
    expected = mean_auc(first.loc[shared]) - max(mean_auc(second.loc[shared]), 0.5)
    assert (row["n_subjects"], row["difference"]) == (len(shared), pytest.approx(expected))


def test_the_ablation_finds_the_one_modality_that_adds(result, tmp_path):
    table = result.modality_ablation.query("metric == 'adjusted_auc'").set_index("modality")
    alone, without = (table[table["variant"] == how] for how in ("alone", "all but"))
    assert list(alone.index[alone["verdict"] == "evidence"]) == ["functional"]
    assert list(without.index[without["p_holm"] < 0.05]) == ["functional"]
    assert alone["n_subjects"]["functional"] == 96
    page = " ".join(result.report(tmp_path / "report.html").read_text().split())
    assert "What each modality adds" in page and "Not everyone had every modality" in page


def test_the_export_has_nan_for_those_who_lack_a_modality(result):
    assert result.features(1)["functional"].isna().all(axis=1).tolist() == [True, *[False] * 4] * 24


def test_complete_cases_can_be_asked_for(arrays, result):
    rules = {"incomplete": True}
    complete = cross_validate(*arrays, ["linear_dti"], exclude=rules, **QUICK)
    assert set(complete.subjects["subject_id"]) == set(scored(result, "concat").index)


def test_a_modality_that_only_patients_have_is_refused(arrays):
    people, modalities = arrays
    dti = np.where(
        (people["diagnosis"] == "patient").to_numpy()[:, None, None], modalities["dti"], np.nan
    )
    with pytest.raises(StudyError, match=r"patients and 0 controls have dti"):
        cross_validate(people, modalities | {"dti": dti})


def test_a_modality_of_one_site_cannot_be_tested_at_another(arrays, tmp_path):
    people, modalities = arrays
    dti = np.where((people["site"] == "site0").to_numpy()[:, None, None], modalities["dti"], np.nan)
    given = {"functional": modalities["functional"], "dti": dti}
    settings = QUICK | {"cv": {"scheme": "leave_site_out"}}
    result = cross_validate(people, given, **settings)
    assert set(result.predictions["model"]) == {
        "functional",
        "ensemble",
        "covariates",
        "linear_functional",
    }
    assert result.report(tmp_path / "report.html").exists()
    with pytest.raises(StudyError, match="in no fold"):
        cross_validate(people, given, ["linear_dti"], **settings)


def test_a_modality_may_bear_the_name_of_a_member(arrays):
    people, modalities = arrays
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 5)))
    given = {"functional": modalities["functional"], "connectivity": table, "network": -table}
    assert (
        cross_validate(people, given, ["ensemble"], **QUICK).verdicts["verdict"].item()
        == "evidence"
    )


def test_a_copied_row_of_a_table_costs_only_that_table(arrays):
    people, modalities = arrays
    table = np.random.default_rng(0).normal(size=(120, 8))
    table[[4, 9]] = table[1]
    given = {"structural": modalities["structural"], "scores": table}
    result = cross_validate(people, given, ["linear_structural", "linear_scores"], **QUICK)
    assert result.exclusions.empty and len(scored(result, "linear_structural")) == 120
    assert len(scored(result, "linear_scores")) == 117  # the first two differ in diagnosis


def test_the_headline_is_not_about_a_minority(result):
    models = {model.name: model for model in result.models}
    assert lead_model(result.models, result.subjects, SMALL) is models["concat"]
    fewer = result.subjects.assign(missing_dti=1.0 * (np.arange(120) % 3 > 0))
    assert lead_model(result.models, fewer, SMALL) is models["ensemble"]
