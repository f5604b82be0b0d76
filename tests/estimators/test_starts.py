"""The paper's networks start where they can learn what a ridge finds."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from mdd_kedro.estimators.graph_networks import CONCAT, CROSS_ATTENTION
from mdd_kedro.estimators.shared_steps import Embedding
from mdd_kedro.estimators.training.graph_start import (
    modality_trust,
    node_scaling,
    started_classifier,
)
from mdd_kedro.estimators.training.tensors import one_batch
from mdd_kedro.testing.toy import toy_sample
from mdd_kedro.validation.fold import Fold
from tests.helpers import changed, first_fold, with_labels, with_measures


def ready(sample, **settings):
    fold = first_fold(sample, changed(**settings))
    for step in CROSS_ATTENTION.inputs:
        fold.fit(step)
    return fold


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_modality_of_noise_is_scaled_down(task):
    fold = ready(toy_sample(150, structural=1, functional=0, task=task), vit__epochs=1)
    structure, function = modality_trust(CROSS_ATTENTION, fold.training)
    assert structure == 1 and 0.1 <= function < 0.3


def test_where_no_ridge_shows_anything_all_modalities_count_alike():
    fold = ready(toy_sample(150, structural=0, functional=0), vit__epochs=1)
    assert list(modality_trust(CROSS_ATTENTION, fold.training)) == [1, 1]


def test_the_input_gain_changes_no_output_before_training():
    outputs = []
    for gain in (1, 10):
        fold = ready(toy_sample(), vit__epochs=1, fusion__concat__input_gain=gain)
        graphs = [one_batch(step.graphs(fold.testing), "cpu") for step in CONCAT.inputs]
        outputs.append(started_classifier(CONCAT, fold.training).eval()(*graphs))
    assert outputs[0].std(0).min() > 0
    torch.testing.assert_close(*outputs)


def test_the_patch_embedding_starts_as_the_training_patches_components_whitened_halfway():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 12, 3)) @ rng.normal(size=(3, 3))
    fold = first_fold(
        with_measures(toy_sample(), values.reshape(60, -1)),
        changed(vit__epochs=1, vit__learning_rate=1e-9),
    )
    step = Embedding("structural")
    weight = fold.fit(step).network.patches.weight.detach().numpy()[:, 2::-1]
    patches = (
        step.harmonization.features(fold.everyone).standardised(fold.split.train).reshape(-1, 3)
    )
    _, singular, axes = np.linalg.svd(patches, full_matrices=False)
    lengths = np.linalg.norm(weight, axis=0)
    np.testing.assert_allclose(np.abs(axes @ weight / lengths), np.eye(3), atol=1e-3)
    assert lengths[1] / lengths[0] == pytest.approx((singular[0] / singular[1]) ** 0.5, rel=0.05)


def test_the_validation_people_have_no_part_in_the_scaling_and_planted_features_stand_out():
    sample = toy_sample(150, structural=0, functional=1)
    step = CROSS_ATTENTION.inputs[1]
    fold = ready(sample, vit__epochs=1)
    factor, shift = node_scaling(step.graphs(fold.training), fold.training, 1)
    assert factor[:4, :4].mean() > 3 * factor[4:].mean()
    labels = sample.labels.copy()
    labels[fold.split.validation] = 1 - labels[fold.split.validation]
    other = Fold(with_labels(sample, labels), fold.split, fold.steps.params)
    other.fit(step)
    np.testing.assert_array_equal(
        node_scaling(step.graphs(other.training), other.training, 1), [factor, shift]
    )


@pytest.mark.parametrize("model", [CROSS_ATTENTION, CONCAT], ids=lambda model: model.name)
@pytest.mark.parametrize("effects", [(1.2, 0), (0, 0.6)], ids=["structure", "function"])
def test_a_fusion_finds_an_effect_in_one_modality_beside_noise_in_the_other(model, effects):
    sample = toy_sample(180, 1, *effects, regions=40)
    fold = first_fold(sample, changed(fusion__epochs=20, fusion__width=64, graph__neighbours=10))
    assert roc_auc_score(sample.labels[fold.split.test], fold.predict(model)) > 0.88


def test_a_network_trains_where_the_covariates_leave_little_of_a_score():
    sample = toy_sample(90, task="regression")
    by_site = 10.0 * (np.arange(90) % 3) + 0.3 * sample.labels
    fold = first_fold(with_labels(sample, by_site), seed=1)
    log = fold.fit(CONCAT).log
    assert log["chance_loss"] < 0.02 and len(log["validation_loss"]) > 1


def test_the_least_number_of_steps_holds_only_until_the_training_subjects_are_learned():
    def log(learning_rate):
        settings = {
            "fusion__concat__min_steps": 400,
            "fusion__concat__learning_rate": learning_rate,
        }
        params = changed(fusion__epochs=120, fusion__patience=2, **settings)
        return first_fold(toy_sample(90, structural=2), params).fit(CONCAT).log

    assert len(log(1e-9)["train_loss"]) == 100  # of four batches each
    learned = log(1e-2)
    assert (
        len(learned["train_loss"]) < 100
        and min(learned["train_loss"]) < 0.1 * learned["chance_loss"]
    )
