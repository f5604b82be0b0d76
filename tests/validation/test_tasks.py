"""Scores and several classes, for every model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, roc_auc_score
from sklearn.svm import SVC

from mdd_kedro import FittedModel, Model, StudyError, cross_validate
from mdd_kedro.data.cohort.question import TASKS, Question
from mdd_kedro.estimators.shelf import shelf_names
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.testing import check_model
from mdd_kedro.testing.toy import toy_sample
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.splits import make_splits
from tests.helpers import MODELS, SMALL, as_arguments, changed, model_named, with_measures

NEW_TASKS = ["multiclass", "regression"]
SIZES = SMALL.model_dump(include={"vit", "fusion", "ensemble"})
SIZES["fusion"]["epochs"] = 20


@pytest.mark.parametrize("task", NEW_TASKS)
@pytest.mark.parametrize("name", [*MODELS, *shelf_names()])
def test_every_model_keeps_the_protocol(name, task):
    brief = {name: {"training": {"epochs": 12}}} if name in ("gcn", "bnt", "brainnetcnn") else {}
    check_model(name, task=task, **SIZES, estimators=brief)


@pytest.mark.parametrize("task", TASKS)
def test_changing_some_test_subjects_moves_no_one_else(task):
    sample = toy_sample(90, task=task)
    params = changed(vit__epochs=2, fusion__epochs=2, ensemble__epochs=2)
    split = make_splits(sample.subjects, params.cv, 0)[0]
    altered = split.test[::2]
    values = sample["structural"].values.read()
    values[altered] += 5
    subjects = sample.subjects.copy()
    subjects.loc[split.test, "label"] = subjects["label"].to_numpy()[split.test][::-1]
    subjects.loc[altered, "age"] = 90
    other = replace(with_measures(sample, values), subjects=subjects)
    folds = [Fold(one, split, params) for one in (sample, other)]
    for name in [*MODELS, "linear_svm", "gcn"]:
        model = model_named(
            name, sample, changed(params, models=name, estimators__gcn__training__epochs=2)
        )
        before, after = (fold.predict(model) for fold in folds)
        np.testing.assert_allclose(after[1::2], before[1::2], atol=1e-6, err_msg=name)
        if "structural" in model.reads:
            assert (after[::2] != before[::2]).any(), name


class Reader(Model, FittedModel):
    """Predicts whatever it is shown of the target."""

    tasks = ("regression",)

    def fit(self, training):
        return self

    def predict(self, people):
        target = people.question.target
        return people.sample.subjects[target].to_numpy() + people.sample.covariates.age_sex[
            :, 0
        ] * (target == "age")


@pytest.mark.parametrize("target", ["age", "mean_fd"])
def test_no_model_is_shown_a_phenotype_that_is_the_target(target):
    people, given = as_arguments(toy_sample(150, structural=0, functional=0))
    models = ["reader", "ensemble", "covariates"]
    settings = SMALL.model_dump(include={"cv", "ensemble", "graph"})
    result = cross_validate(
        people, given, models, {"reader": Reader}, target=target, workers=1, **settings
    )
    assert result.predictions.query("model == 'reader'")["prediction"].nunique() == 1
    assert result.summary.query("metric == 'r'")["mean"].max() < 0.25


def test_a_model_of_two_classes_is_not_taken_for_one_of_a_score():
    class OfTwoClasses(Reader):
        tasks = Model.tasks

    people, given = as_arguments(toy_sample(60, task="regression"))
    for mine in (OfTwoClasses, SVC()):
        with pytest.raises(
            StudyError, match=r"mine is for binary.* targets, and this one's task is regression"
        ):
            cross_validate(people, given, ["mine"], {"mine": mine}, target="HAMD")


def test_folds_are_balanced_on_a_scores_quartiles_within_each_site():
    subjects = toy_sample(240, task="regression").subjects
    subjects["label"] += np.arange(240) * 1e-6 + 30 * (subjects["site"] == "site1")
    quartile = subjects.groupby("site")["label"].transform(lambda own: pd.qcut(own, 4, False))
    for split in make_splits(subjects, changed(cv__folds=10).cv, 0):
        assert (pd.crosstab(subjects["site"][split.test], quartile[split.test]) == 2).all(axis=None)


def test_weights_give_several_classes_the_same_covariates():
    subjects = toy_sample(1500, task="multiclass").subjects
    subjects["age"] = np.random.default_rng(5).normal(35 + 5 * subjects["label"], 7).clip(10)
    weights = balance(subjects).weights
    ages = [
        np.average(subjects["age"], weights=weights * (subjects["label"] == i)) for i in range(3)
    ]
    assert np.ptp(ages) < 1


def linear_study(sample):
    people, given = as_arguments(sample)
    target = Question.of(sample.subjects).target
    return cross_validate(people, given, ["linear_structural"], target=target, cv={"folds": 4})


def test_a_scores_metrics_are_the_usual_ones_with_r2_against_the_training_mean():
    result = linear_study(toy_sample(100, task="regression"))
    table = result.predictions
    assert list(table) == ["subject_id", "site", "fold", "model", "label", "prediction"]
    assert list(result.metrics) == ["model", "fold", "r", "r2", "mae"]
    for row in result.metrics.itertuples():
        own = table[table["fold"] == row.fold]
        baseline = table["label"][table["fold"] != row.fold].mean()
        squares = [np.square(own["label"] - guess).sum() for guess in (own["prediction"], baseline)]
        assert row.r == pytest.approx(own["label"].corr(own["prediction"]))
        assert row.r2 == pytest.approx(1 - squares[0] / squares[1])
        assert row.mae == pytest.approx(mean_absolute_error(own["label"], own["prediction"]))
    summary = result.summary.set_index("metric")
    assert ((summary["ci_low"] < summary["mean"]) & (summary["mean"] < summary["ci_high"])).all()
    assert summary["mean"]["r2"] > 0.5


def test_the_metrics_of_several_classes_are_scikit_learns():
    result = linear_study(toy_sample(120, structural=0.4, task="multiclass"))
    probabilities = [f"probability_{name}" for name in "abc"]
    assert list(result.predictions)[4:] == ["label", "decision", *probabilities]
    for row in result.metrics.itertuples():
        own = result.predictions[result.predictions["fold"] == row.fold]
        assert row.auc == pytest.approx(
            roc_auc_score(own["label"], own[probabilities], multi_class="ovr")
        )
        assert row.balanced_accuracy == pytest.approx(
            balanced_accuracy_score(own["label"], own["decision"])
        )


def test_a_scores_units_do_not_matter():
    sample = toy_sample(90, task="regression")
    huge = replace(sample, subjects=sample.subjects.assign(label=1e6 + 1e4 * sample.labels))
    split = make_splits(sample.subjects, SMALL.cv, 0)[0]
    for name in ("linear_functional", "functional", "ensemble"):
        usual, scaled = (
            Fold(one, split, SMALL).predict(model_named(name, one)) for one in (sample, huge)
        )
        np.testing.assert_allclose((scaled - 1e6) / 1e4, usual, atol=0.01)


@pytest.mark.parametrize("name", ["linear_functional", "functional", "ensemble"])
@pytest.mark.parametrize("task", NEW_TASKS)
def test_attributions_add_up_to_the_prediction(task, name):
    sample = toy_sample(120, functional=2, task=task)
    complete = changed(graph__neighbours=11)  # attributions hold the graphs fixed
    fold = Fold(sample, make_splits(sample.subjects, SMALL.cv, 0)[0], complete)
    model = model_named(name, sample)
    score = fold.predict(model)
    output = 0
    if task == "multiclass":
        output = 2
        score = np.log(score[:, output]) - np.log(score).mean(1)
    explained = [
        fold.fit(model).explain(fold.testing, i) for i in range(len(fold.testing.question.outputs))
    ]
    totals = np.array(
        [
            sum(own.sum(1) for key, own in parts.items() if key.endswith(".regions"))
            for parts in explained
        ]
    )
    total = totals[output] - (totals.mean(0) if task == "multiclass" else 0)
    assert (score - total).std() < 0.1 * score.std()
