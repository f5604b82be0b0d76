from dataclasses import replace

import numpy as np
from mlflow import MlflowClient

from mdd_kedro.evaluation.metrics import auc
from mdd_kedro.training.baselines import fit_linear
from mdd_kedro.training.ensemble import fit_ensemble
from mdd_kedro.training.protocol import run_fold
from mdd_kedro.training.runtime import Runtime
from mdd_kedro.training.splits import make_splits
from mdd_kedro.training.views import View
from tests.helpers import SMALL, Study, toy_sample, write_cohort


def test_the_stack_gives_a_modality_of_noise_next_to_no_weight():
    sample = toy_sample(300, structural=0, functional=0.2)
    split = make_splits(sample.subjects, SMALL.cv, 0)[0]
    shares = fit_ensemble(sample, split, SMALL, Runtime("cpu")).choices()
    assert shares["share.structural"] < 0.1 < shares["share.fisher_z"]


def test_shuffled_labels_give_chance():
    sample = toy_sample(300)
    sample = replace(
        sample,
        subjects=sample.subjects.assign(label=np.random.default_rng(0).permutation(sample.labels)),
    )
    splits = make_splits(sample.subjects, SMALL.cv, 0)
    aucs = [
        auc(sample.labels[split.test], run_fold(sample, split, ["ensemble"], SMALL)["ensemble"])
        for split in splits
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
    sample.structure.source[:, :6] += 0.7 * sign[:, None]
    split, aucs = make_splits(sample.subjects, SMALL.cv, 0)[0], []
    viewed = View.fit("structural", sample, split.known, SMALL.harmonization)
    for by_age in (False, True):
        model = fit_linear(viewed, sample.labels[split.known], SMALL.harmonization, by_age).model
        aucs.append(auc(sample.labels[split.test], model.score(sample, split.test)))
    assert aucs[0] < 0.7 and aucs[1] > 0.85
