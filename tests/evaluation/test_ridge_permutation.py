"""The quick permutation test against refitting on the same shuffles."""

import numpy as np
import pytest

from mdd_kedro import cross_validate
from mdd_kedro.evaluation import ridge_permutation
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.testing.toy import toy_sample
from mdd_kedro.validation.fold import Fold, predict_folds
from mdd_kedro.validation.splits import make_splits
from tests.helpers import SMALL, as_arguments, first_fold, model_named, with_labels


def with_two_sessions(sample):
    """Rows 0 and 6, 1 and 7 and so on are one person's, up to row 11. Each pair has one site and label."""
    person = np.r_[np.tile(np.arange(6), 2), np.arange(12, len(sample))].astype(str)
    return type(sample)(sample.subjects.assign(person=person, group=person), sample.modalities)


@pytest.mark.parametrize("name", ["linear_structural", "linear_functional"])
@pytest.mark.parametrize("kind", ["binary", "regression", "sessions"])
def test_it_agrees_with_refitting_on_the_same_shuffles(name, kind):
    sample = toy_sample(72, task="regression" if kind == "regression" else "binary")
    sample = with_two_sessions(sample) if kind == "sessions" else sample
    model = model_named(name, sample)
    splits = make_splits(sample.subjects, SMALL.cv, 0)
    labels = ridge_permutation.labellings(sample.subjects, splits, 4, 0)
    folds = []
    for fold in (Fold(sample, split, SMALL) for split in splits):
        fold.fit(model)
        folds.append(ridge_permutation.fold_results(fold.kernels(model), sample.subjects, labels))
    refitted = []
    for column in labels.T:
        own = with_labels(sample, column.astype(sample.labels.dtype))
        metrics = fold_metrics(predict_folds(own, splits, [model], SMALL), own.subjects)
        refitted.append(metrics[yardstick(own.subjects).plain].mean())
    assert len(set(refitted)) == 5
    np.testing.assert_allclose(ridge_permutation.mean_results(folds)[name], refitted, atol=1e-5)


def test_an_ensembles_ridges_score_as_they_do_in_it():
    sample = toy_sample(72, task="regression")
    fold = first_fold(sample)
    model = model_named("ensemble", sample)
    members = fold.fit(model).log["members"]
    labels = sample.labels[:, None]
    results = ridge_permutation.fold_results(fold.kernels(model), sample.subjects, labels)
    scores = fold.testing.values(model)["scores"].read()[..., 0]
    expected = {
        f"ensemble.{name}": np.corrcoef(own, sample.labels[fold.split.test])[0, 1]
        for name, own in zip(members[:-1], scores.T, strict=False)
    }
    assert {name: own.item() for name, own in results.items()} == pytest.approx(expected, abs=1e-4)


def test_each_site_and_test_fold_keeps_its_labels():
    subjects = toy_sample(90).subjects
    splits = make_splits(subjects, SMALL.cv, 0)
    labels = ridge_permutation.labellings(subjects, splits, 50, 0)
    assert 0.4 < (labels[:, 1:] != labels[:, :1]).mean() < 0.6
    for split in splits:
        for rows in subjects.iloc[split.test].groupby("site").groups.values():
            assert len(set(labels[rows].sum(0))) == 1


def test_a_matched_pair_keeps_a_patient_and_a_control():
    subjects = toy_sample(60).subjects
    subjects = subjects.assign(group=np.arange(60) // 6 * 3 + np.arange(60) % 3)
    labels = ridge_permutation.labellings(subjects, make_splits(subjects, SMALL.cv, 0), 20, 0)
    assert (labels[:, 1:] != labels[:, :1]).any()
    assert all(
        (labels[rows].sum(0) == 1).all() for rows in subjects.groupby("group").groups.values()
    )


def test_ridges_get_it_by_default_and_other_models_only_on_request():
    people, given = as_arguments(toy_sample(60))
    models = ["linear_structural", "covariates"]

    def tested(**evaluation):
        return cross_validate(
            people, given, models, cv={"folds": 3}, evaluation=evaluation
        ).permutation_test

    (row,) = tested().itertuples()
    assert (row.model, row.permutations, row.p) == ("linear_structural", 999, 0.001)
    methods = tested(permutations=2).set_index("model")["method"].to_dict()
    assert methods == {"covariates": "split anew", "linear_structural": "same folds"}
    assert tested(permutations=0) is None
