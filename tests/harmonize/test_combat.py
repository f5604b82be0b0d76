import numpy as np
import pandas as pd
import pytest
from neuroHarmonize import harmonizationApply, harmonizationLearn

from benchmarks.small_sites import share_that_differ
from mdd_kedro.arrays import Rows
from mdd_kedro.harmonize import neuroharmonize_engine
from mdd_kedro.harmonize.combat import ComBat, SiteMoments


def fit(values, site, covariates=None):
    return ComBat.fit(SiteMoments.of(Rows.of(values).tiles(), site, covariates))


@pytest.fixture
def sites():
    rng = np.random.default_rng(0)
    code = np.repeat([0, 1, 2], [30, 12, 20])
    values = (
        5
        + rng.normal(size=(62, 40)) * rng.uniform(0.5, 2, (3, 40))[code]
        + rng.normal(size=(3, 40))[code]
    )
    return values, np.array(["a", "b", "c"])[code]


@pytest.mark.parametrize("kind", ["unadjusted", "adjusted"])
def test_matches_the_r_implementation(real_data, kind):
    values = pd.read_csv(real_data / "combat/testdata.csv").to_numpy().T.copy()
    expected = (
        pd.read_csv(real_data / f"combat/testdata_combat_parametric_{kind}_r.csv").to_numpy().T
    )
    site = np.repeat(["1", "2"], 5)
    covariate = np.tile([[1.0], [0.0]], (5, 1)) if kind == "adjusted" else None
    adjusted = fit(values, site, covariate).adjust(values.copy(), site, covariate)
    np.testing.assert_allclose(adjusted, expected, atol=1e-4)


def assert_matches_neuroharmonize(values, site, held):
    covariates = pd.DataFrame({"SITE": site}, dtype=object)
    model, _ = harmonizationLearn(values[~held], covariates[~held])
    # The library applies a model only to data in which every site occurs.
    expected = harmonizationApply(values, covariates, model)[held]
    ours = fit(values[~held], site[~held]).adjust(values[held], site[held])
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_matches_neuroharmonize_on_held_out_rows(sites):
    assert_matches_neuroharmonize(*sites, held=np.arange(62) % 5 == 0)


def test_matches_neuroharmonize_on_real_thickness(real_data):
    table = pd.read_csv(real_data / "combat/fcon1000.csv").copy()
    held = (table.groupby("site").cumcount() % 5 == 4).to_numpy()
    assert_matches_neuroharmonize(
        table.filter(like="_thickness").to_numpy(), table["site"].to_numpy(str), held
    )


@pytest.mark.parametrize("engine", [fit, neuroharmonize_engine.fit_combat])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_features_pass_through_and_disturb_no_other(sites, engine, dtype):
    values = sites[0].astype(dtype)
    site = sites[1]
    padded = np.column_stack([values, np.zeros(62), np.full(62, 0.37)]).astype(dtype)
    adjusted = engine(padded, site).adjust(padded.copy(), site)
    np.testing.assert_allclose(
        adjusted[:, :40], fit(values, site).adjust(values.copy(), site), atol=2e-4
    )
    np.testing.assert_allclose(adjusted[:, 40:], padded[:, 40:], atol=1e-6)


def test_an_unseen_site_or_a_site_of_one_is_left_alone(sites):
    values, site = sites
    site = np.r_[["z"], site[1:]]
    adjusted = fit(values, site).adjust(values[:3].copy(), np.array(["z", "new", "a"]))
    np.testing.assert_array_equal(adjusted[:2], values[:2])
    assert np.abs(adjusted[2] - values[2]).mean() > 0.1


def test_a_small_site_gets_no_correction_that_is_only_noise_and_loses_none_that_is_real():
    assert share_that_differ(10, 0, "cautious") < 0.07 < 0.25 < share_that_differ(10, 0, "plain")
    for site_sd in (0.2, 1):
        assert (
            share_that_differ(10, site_sd, "cautious")
            <= share_that_differ(10, site_sd, "plain") + 0.02
        )


@pytest.mark.parametrize("features", [1, 3, 300])
def test_a_cautious_fit_removes_a_clear_shift_and_stretch_even_of_features_that_move_together(
    features,
):
    rng = np.random.default_rng(0)
    site = np.repeat(list("ab"), 400)
    values = rng.normal(size=(800, 1)) + 0.3 * rng.normal(size=(800, features))
    values[400:] = 2 * values[400:] + 3
    combat = ComBat.fit(SiteMoments.of([(slice(None), values.copy())], site), cautious=True)
    first, second = np.split(combat.adjust(values, site), 2)
    np.testing.assert_allclose(first.mean(0), second.mean(0), atol=0.2)  # of a shift of 3
    np.testing.assert_allclose(first.std(0), second.std(0), rtol=0.1)
