from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from mdd_kedro.errors import LeakageError, StudyError
from mdd_kedro.estimators import shared_steps
from mdd_kedro.estimators.graph_networks import CONCAT, CROSS_ATTENTION, FUNCTIONAL, STRUCTURAL
from mdd_kedro.estimators.shared_steps import Harmonization
from mdd_kedro.estimators.training import linear_scores, loop, runtime
from mdd_kedro.evaluation.metrics import auc
from mdd_kedro.harmonize.harmonizer import Covariates
from mdd_kedro.modalities.preprocessing import fit_features
from mdd_kedro.testing.toy import toy_sample
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.model import FittedModel, Model
from mdd_kedro.validation.splits import make_splits
from tests.helpers import MODELS, SMALL, changed, model_named, with_labels


@pytest.fixture(scope="module")
def fold():
    sample = toy_sample(180, structural=1.5, functional=2)
    return sample, make_splits(sample.subjects, SMALL.cv, 0)[0]


@pytest.fixture(scope="module")
def expected(fold):
    shared = Fold(*fold, SMALL)
    return {name: shared.predict(model_named(name, fold[0])) for name in MODELS}


def test_every_imaging_model_finds_a_strong_effect(fold, expected):
    sample, split = fold
    aucs = {model: auc(sample.labels[split.test], p) for model, p in expected.items()}
    assert aucs.pop("covariates") < 0.7
    assert min(aucs.values()) > 0.85, aucs


class Spy(Model, FittedModel):
    name = title = "spy"
    answer = 0.5

    def fit(self, training):
        self.fitted_on = training.sample.subjects
        return self

    def predict(self, people):
        self.asked_about = people.sample.subjects
        return np.full(len(people), self.answer)


def test_a_model_gets_the_known_people_and_then_the_others_without_their_diagnoses(fold):
    sample, split = fold
    medication = np.where(sample.labels, "medicated", None)
    spy = Spy()
    Fold(
        replace(sample, subjects=sample.subjects.assign(medication=medication)), split, SMALL
    ).predict(spy)
    assert list(spy.fitted_on["subject_id"]) == list(sample.ids[split.known])
    assert list(spy.asked_about["subject_id"]) == list(sample.ids[split.test])
    assert set(spy.asked_about) == {"subject_id", "site", "age", "sex", "mean_fd"}


@pytest.mark.parametrize("answer", [np.nan, -0.1, 2])
def test_what_is_no_probability_is_refused(fold, answer):
    spy = Spy()
    spy.answer = answer
    with pytest.raises(StudyError, match="spy did not give each person one probability"):
        Fold(*fold, SMALL).predict(spy)


def test_inputs_too_large_to_keep_give_the_same_predictions(fold, expected, monkeypatch):
    monkeypatch.setattr(runtime, "RESIDENT_ON_CPU", 0)
    monkeypatch.setattr(shared_steps, "MOST_VALUES_KEPT", 0)
    streamed = Fold(*fold, SMALL).predict(CROSS_ATTENTION)
    np.testing.assert_allclose(streamed, expected["cross_attention"], atol=1e-3)


def test_bfloat16_stays_close_to_float32(fold, expected):
    halved = Fold(*fold, changed(precision="bfloat16")).predict(CROSS_ATTENTION)
    assert 0 < np.abs(halved - expected["cross_attention"]).mean() < 0.05


def test_combat_on_time_series_is_another_working_method(fold, expected):
    sample, split = fold
    probability = Fold(*fold, changed(harmonization__functional="timeseries")).predict(FUNCTIONAL)
    assert auc(sample.labels[split.test], probability) > 0.85
    assert not np.allclose(probability, expected["functional"])


def test_a_large_cohorts_ridge_is_averaged_from_parts(fold, expected, monkeypatch):
    monkeypatch.setattr(linear_scores, "MAX_DUAL_SUBJECTS", 70)
    parts = Fold(*fold, SMALL).predict(model_named("linear_structural", fold[0]))
    assert 0.97 < np.corrcoef(parts, expected["linear_structural"])[0, 1] < 1


@pytest.mark.parametrize(
    "name",
    [
        "functional",
        "ensemble",
        "covariates",
        "linear_structural",
        "linear_functional",
        "linear_svm",
    ],
)
def test_scoring_a_training_subject_raises(fold, name):
    sample, split = fold
    overlapping = replace(split, test=np.r_[split.test, split.validation[0]])
    with pytest.raises(LeakageError, match=sample.ids[split.validation[0]]):
        Fold(sample, overlapping, SMALL).predict(model_named(name, sample))


@pytest.mark.parametrize("model", [STRUCTURAL, FUNCTIONAL], ids=lambda model: model.name)
def test_a_harmoniser_fitted_on_everyone_is_caught_downstream(fold, model):
    sample, split = fold
    step = Harmonization(model.reads[0])
    leaky = Fold(sample, replace(split, train=np.arange(len(sample))), SMALL)
    honest = Fold(sample, split, SMALL)
    honest.restore(step, leaky.fit(step).to_arrays(), {}, leaky.trained_on[step.key])
    with pytest.raises(LeakageError, match="The harmoniser"):
        honest.predict(model)


def test_the_kept_network_is_the_best_epochs(fold):
    sample, split = fold
    noise = with_labels(sample, np.random.default_rng(1).permutation(sample.labels))
    own = Fold(
        noise, split, changed(fusion__epochs=200, fusion__patience=3, fusion__concat__min_steps=0)
    )
    log = own.fit(CONCAT).log
    losses = log["validation_loss"]
    best = log["best_epoch"]
    gaining = 1  # the last epoch that gained more than 0.3% of chance
    for epoch, loss in enumerate(losses, 1):
        if loss < losses[gaining - 1] - 0.003 * np.log(2):
            gaining = epoch
    assert len(losses) == gaining + 3 and losses[best - 1] == min(losses)
    rows = own.training.split.validation
    targets = own.training.targets
    even = expit(logit(own.training.predict(CONCAT)[rows]) - targets.prior)
    each = -np.log(np.where(targets.labels[rows], even, 1 - even))
    assert targets.shares(rows) @ each == pytest.approx(min(losses), abs=1e-5)


def test_a_resumed_fit_equals_an_unbroken_one(fold, expected, tmp_path, monkeypatch):
    checkpoint = tmp_path / "checkpoint"
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    Fold(*fold, changed(fusion__epochs=2), checkpoint).fit(FUNCTIONAL)
    epochs = []
    epoch = loop.Trainer.epoch
    monkeypatch.setattr(loop.Trainer, "epoch", lambda *args: epochs.append(epoch(*args)))
    resumed = Fold(*fold, SMALL, checkpoint).predict(FUNCTIONAL)
    assert len(epochs) == SMALL.fusion.epochs - 2
    np.testing.assert_array_equal(resumed, expected["functional"])


def test_a_nan_loss_names_the_fold_and_the_cause(fold):
    with pytest.raises(StudyError, match=r"Fold 1: .*NaN.*learning_rate"):
        Fold(*fold, changed(vit__learning_rate=1e30)).predict(STRUCTURAL)


@pytest.mark.parametrize(
    "call",
    [
        lambda sample: model_named("crossattention", sample),
        lambda sample: fit_features(sample, "structure", SMALL.harmonization),
        lambda sample: fit_features(sample, "functional", SMALL.harmonization, "Tangent"),
    ],
)
def test_an_unknown_name_is_refused(fold, call):
    with pytest.raises(StudyError, match=r"There is no .* Choose from"):
        call(fold[0])


def test_sex_is_read_in_any_usual_spelling_or_refused(fold):
    subjects = fold[0].subjects
    is_male = subjects["sex"] == "male"
    for male, female in (("M", "F"), ("Male", "Female"), (1, 2), (1.0, 0.0)):
        spelled = Covariates.of(subjects.assign(sex=np.where(is_male, male, female)))
        np.testing.assert_array_equal(spelled.age_sex[:, 1], is_male)
    with pytest.raises(StudyError, match="sex holds 'H'"):
        Covariates.of(subjects.assign(sex="H"))
