"""Directions, networks and plain statistics."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

from benchmarks import designs
from mdd_kedro.explain import differences
from mdd_kedro.explain.differences import describe_modality
from mdd_kedro.explain.networks import network_names
from mdd_kedro.explain.patterns import fold_patterns
from mdd_kedro.testing.toy import toy_sample
from tests.helpers import first_fold, model_named, with_measures


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_each_feature_is_tested_as_statsmodels_tests_it(task):
    sample = toy_sample(90, structural=0.5, task=task)
    sample = replace(sample, subjects=sample.subjects.drop(columns="mean_fd"))
    table = describe_modality(sample, "structural", 0)[0].set_index("feature")
    term = "C(label)" if task == "multiclass" else "label"
    for name, values in zip(
        sample["structural"].feature_names()[::7],
        sample["structural"].values.read().T[::7],
        strict=True,
    ):
        fit = ols(f"value ~ {term} + site + age + sex", sample.subjects.assign(value=values)).fit()
        assert table["p"][name] == pytest.approx(anova_lm(fit, typ=2)["PR(>F)"][term], rel=1e-3)
        if task != "multiclass":
            assert table["t"][name] == pytest.approx(fit.tvalues["label"], abs=1e-3)
    np.testing.assert_allclose(table["p_fdr"], multipletests(table["p"], method="fdr_bh")[1])


def test_the_network_based_statistic_finds_the_planted_component():
    features, components = describe_modality(toy_sample(120), "functional", 0)
    assert components.iloc[0][["connections", "stronger", "p_nbs"]].tolist() == [6, 6, 0.001]
    assert "Region_1 to Region_4" in set(features["feature"][features["component"] == 1])


@pytest.mark.parametrize("design", ["uneven sites", "restless patients", "families"])
def test_without_an_effect_few_cohorts_have_a_finding(design, monkeypatch):
    monkeypatch.setattr(differences, "PERMUTATIONS", 99)
    found = [
        describe_modality(designs.cohort(design, seed), "functional", seed) for seed in range(20)
    ]
    assert sum(features["p_fdr"].min() < 0.05 for features, _ in found) <= 3
    assert sum(len(own) and own["p_nbs"].min() <= 0.05 for _, own in found) <= 3


def test_a_feature_that_only_cancels_noise_has_a_weight_but_no_pattern():
    sample = toy_sample(900, structural=0)
    values = 0.1 * sample["structural"].values.read()
    noise = np.random.default_rng(3).normal(size=(900, 1))
    values[:, :3] += noise - sample.labels[:, None]
    values[:, 3:6] += noise
    sample = with_measures(sample, values)
    fold = first_fold(sample)
    model = model_named("linear_structural", sample)
    (pattern,) = fold_patterns(fold, model)["structural.region_pattern"]
    weights = fold.fit(model).linear.weights.ravel()
    assert weights[3:6].mean() > -0.8 * weights[:3].mean() > 0
    assert pattern[0] < -0.3 and abs(pattern[1]) < 0.15


def test_regions_get_the_networks_that_they_are_known_for():
    places = pd.DataFrame(
        [(-3, -50, 28), (-8, -85, 5), (-38, -24, 60), (0, 0, 150)], columns=list("xyz")
    )
    assert list(network_names("aal", places)) == [
        "default mode",
        "visual",
        "somatomotor dorsal",
        "unassigned",
    ]
