"""Performance against the number of training subjects."""

import numpy as np
import pytest

from benchmarks import designs
from mdd_kedro.evaluation.learning_curve import predict_from_fewer, subset
from mdd_kedro.testing.toy import toy_sample
from mdd_kedro.validation.splits import make_splits
from tests.helpers import SMALL, Study, model_named, with_measures, write_sample


@pytest.mark.parametrize("design", ["uneven sites", "families", "few patients"])
def test_subsets_are_nested_stratified_and_keep_groups_whole(design):
    subjects = designs.cohort(design, 0).subjects
    split = make_splits(subjects, SMALL.cv, 0)[0]
    known = subjects.iloc[split.known]
    quarter, half, whole = (subset(subjects, split, share) for share in (0.25, 0.5, 1))
    assert set(quarter) < set(half) < set(whole) == set(split.known)
    sizes = known.groupby(["site", "label"]).size()
    assert (subjects.iloc[half].groupby(["site", "label"]).size() - sizes / 2).abs().max() <= 2
    if "group" in subjects:
        assert set(subjects["group"].iloc[half].value_counts()) == {2}


def test_those_outside_the_subset_have_no_part():
    sample = toy_sample(90)
    split = make_splits(sample.subjects, SMALL.cv, 0)[0]
    others = np.setdiff1d(split.known, subset(sample.subjects, split, 0.5))
    values = sample["structural"].values.read()
    values[others] = 100
    models = [model_named("linear_structural", sample)]
    first, second = (
        predict_from_fewer(own, split, 0.5, models, SMALL)
        for own in (sample, with_measures(sample, values))
    )
    assert first.equals(second) and list(first["subject_id"]) == list(sample.ids[split.test])


def test_the_curve_rises_to_the_studys_own_result(tmp_path):
    params = write_sample(tmp_path, toy_sample(240, structural=0.4))
    study = Study(tmp_path / "data", **params, models="[linear_structural,covariates]")
    output = study.run("learning_curve", learning_curve__shares="[0.02,0.15,0.5]")
    curve = study.table("learning_curve").query("metric == 'auc'")
    assert "share 0.02 leaves too few" in output and list(curve["n_train"]) == [24, 80, 160]
    assert curve["mean"].is_monotonic_increasing and curve["gain"].iloc[0] > 0.05
    assert curve["mean"].iloc[-1] == pytest.approx(study.fold_aucs()["linear_structural"].mean())
    assert "How many people are needed?" in study.page()
    assert "larger learning_curve.shares" in study.fail(
        "learning_curve", learning_curve__shares=0.02
    )
