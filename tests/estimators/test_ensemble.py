from dataclasses import replace

import numpy as np
import pytest
from mlflow import MlflowClient
from scipy.special import expit
from sklearn.linear_model import Ridge

from benchmarks import designs
from benchmarks.ablation import cumulative_aucs
from mdd_kedro.arrays import Rows
from mdd_kedro.estimators.ensemble import Ensemble
from mdd_kedro.estimators.training.calibration import calibrated
from mdd_kedro.estimators.training.linear_scores import fit_linear
from mdd_kedro.estimators.training.stack import fit_stack
from mdd_kedro.evaluation.metrics import auc
from mdd_kedro.modalities.preprocessing import fit_features
from mdd_kedro.modalities.table import Table
from mdd_kedro.parameters.models import EnsembleParams
from mdd_kedro.testing.toy import toy_sample
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.splits import make_splits
from mdd_kedro.validation.targets import Targets
from tests.helpers import SMALL, Study, first_fold, with_labels, write_cohort

ENSEMBLE = Ensemble(["structural", "functional"])


def structural_ridges_auc(sample, by_age):
    fold = first_fold(sample)
    known = fold.training.sample
    features = fit_features(known, "structural", SMALL.harmonization)
    (ridge,) = fit_linear([(features, 1)], known, SMALL.harmonization, by_age).parts
    scores = ridge.score(ridge.preprocessor.apply(fold.testing.sample))
    return auc(sample.labels[fold.split.test], scores[:, 0])


def test_the_stack_gives_a_modality_of_noise_next_to_no_weight():
    shares = first_fold(toy_sample(300, structural=0, functional=0.2)).fit(ENSEMBLE).log["chosen"]
    assert shares["share.structural"] < 0.1 < shares["share.connectivity"]


def test_shuffled_labels_give_chance():
    sample = toy_sample(300)
    sample = with_labels(sample, np.random.default_rng(0).permutation(sample.labels))
    aucs = [
        auc(sample.labels[split.test], Fold(sample, split, SMALL).predict(ENSEMBLE))
        for split in make_splits(sample.subjects, SMALL.cv, 0)
    ]
    assert abs(np.mean(aucs) - 0.5) < 0.1


def test_tuning_keeps_to_its_budget_and_each_trial_is_a_run(tmp_path):
    study = Study(
        tmp_path / "data",
        **write_cohort(tmp_path),
        study="tuned",
        models="ensemble",
        tracking__enabled=True,
    )
    study.run(ensemble__trials=2, cv__folds=2)
    client = MlflowClient()
    trials = [
        run
        for run in client.search_runs([client.get_experiment_by_name("tuned").experiment_id])
        if "trial" in run.data.tags
    ]
    assert sorted(run.data.tags["trial"] for run in trials) == list("001122")
    assert len({run.data.metrics["inner_loss"] for run in trials}) == 6


def test_atlases_with_a_column_each_get_one_ensemble_across_them(tmp_path):
    write_cohort(tmp_path / "other", seed=1, regions=8)
    columns = {
        f"timeseries_{name}": [f"{folder}/{i:04d}.npy" for i in range(36)]
        for name, folder in (("one", "series"), ("two", "other/series"))
    }
    study = Study(
        tmp_path / "data",
        cohort=write_cohort(tmp_path, **columns)["cohort"],
        atlas="[one,two]",
        models="ensemble",
    )
    study.run()
    one, two = (
        study.table("predictions", atlas).set_index("model")["probability"]
        for atlas in ("one", "two")
    )
    assert one["multi_atlas_ensemble"].equals(two["multi_atlas_ensemble"]) and not one[
        "ensemble"
    ].equals(two["ensemble"])


def test_weights_that_vary_with_age_find_an_effect_that_reverses_with_it():
    sample = toy_sample(300, structural=0)
    sign = np.where(sample.subjects["age"] > 38, 1, -1) * (2 * sample.labels - 1)
    sample["structural"].values.source[:, :6] += 0.7 * sign[:, None]
    assert structural_ridges_auc(sample, by_age=False) < 0.7
    assert structural_ridges_auc(sample, by_age=True) > 0.85


def test_a_ridge_on_several_views_is_one_ridge_on_their_scaled_columns():
    sample = toy_sample(80)
    rows = np.arange(80)
    params = SMALL.harmonization.model_copy(update={"site": False, "age_sex": False})
    shares = {"robust_tangent": 1.0, "fisher_z": 0.3}
    views = [
        (fit_features(sample, "functional", params, kind), share) for kind, share in shares.items()
    ]
    fit = fit_linear(views, sample, params)
    columns = np.hstack([share**0.5 * viewed.standardised(rows) for viewed, share in views])
    expected = Ridge(fit.penalty).fit(columns, sample.labels / sample.labels.std())
    decision = sum(part.score(v) for part, (v, _) in zip(fit.parts, views, strict=True))
    np.testing.assert_allclose(decision[:, 0], columns @ expected.coef_, atol=1e-4)


@pytest.mark.parametrize("by_age", [False, True])
def test_a_ridge_does_not_learn_that_patients_are_middle_aged(by_age):
    aucs = []
    for seed in range(12):
        sample = toy_sample(600, seed)
        rng = np.random.default_rng(seed)
        age = sample.subjects["age"].to_numpy()
        z = (age - age.mean()) / age.std()
        ageing = np.column_stack([0.2 * z, 0.1 * z**2]) @ rng.normal(size=(2, 5000))
        sample = with_labels(sample, (z**2 + rng.normal(size=600) < 1).astype(int))
        values = Table(Rows.of((ageing + rng.normal(size=ageing.shape)).astype(np.float32)))
        aucs.append(
            structural_ridges_auc(replace(sample, modalities={"structural": values}), by_age)
        )
    assert abs(np.mean(aucs) - 0.5) < 0.03


def test_the_stack_drops_noise_and_recovers_true_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2000, 6))
    truth = expit(1.5 * scores[:, 0] + 0.5 * scores[:, 1] - 0.4)
    stack = fit_stack(scores[..., None], Targets.plain((rng.random(2000) < truth).astype(int)))
    assert np.median(stack[2:6]) < 0.02
    assert np.abs(expit(calibrated(scores[..., None], stack)[:, 0]) - truth).mean() < 0.025


def test_the_ablation_ends_at_the_studys_ensemble(tmp_path):
    study = Study(tmp_path / "data", **write_cohort(tmp_path), models="ensemble")
    study.run()
    steps = cumulative_aucs(study.data_dir, "custom", "s")
    assert len(steps) == 7
    assert steps.iloc[-1] == pytest.approx(study.fold_aucs().mean())


def test_the_stack_sees_its_network_score_chance_on_noise():
    aucs = []
    params = SMALL.model_copy(update={"ensemble": EnsembleParams(epochs=12, patience=12)})
    for seed in range(12):
        sample = toy_sample(90, seed, structural=0, functional=0)
        fold = first_fold(sample, params, seed)
        fold.fit(ENSEMBLE)
        held_out = fold.training.values(ENSEMBLE)["scores"].read()
        aucs.append(auc(fold.training.sample.labels, held_out[:, -1, 0]))
    assert np.mean(aucs) < 0.53


def test_the_stack_gives_no_weight_to_a_member_that_only_follows_age():
    subjects = designs.cohort("older patients", 0).subjects
    rng = np.random.default_rng(0)
    real = subjects["label"] + 0.5 * rng.normal(size=120)
    scores = np.column_stack([subjects["age"] / subjects["age"].std(), real])
    stack = fit_stack(scores[..., None], Targets.of(subjects))
    assert stack[0] < 0.05 * stack[1]
