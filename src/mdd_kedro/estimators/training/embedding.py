"""Trains the ViT, and embeds regions with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from mdd_kedro.arrays import Allocate, Arrays, prefixed, row_blocks, under
from mdd_kedro.estimators.training.linear_scores import held_out_scores
from mdd_kedro.estimators.training.loop import Trainer, evaluate
from mdd_kedro.estimators.training.runtime import Feed, Inputs, Runtime
from mdd_kedro.estimators.training.tensors import load_weights, weights_of
from mdd_kedro.estimators.training.vit_start import loss_to_beat, start_patch_embedding
from mdd_kedro.modalities.preprocessing import Features, Preprocessor
from mdd_kedro.modalities.regional import Regional
from mdd_kedro.nn.vit import RegionViT
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.model import Fitted


@dataclass(frozen=True)
class FittedVit(Fitted):
    network: RegionViT
    preprocessor: Preprocessor
    log: Mapping[str, Any] = field(default_factory=dict)

    def to_arrays(self) -> Arrays:
        return prefixed("weights.", weights_of(self.network))

    def transform(self, people: People, allocate: Allocate) -> Arrays:
        features = self.preprocessor.apply(people.sample)
        runtime = Runtime.of(people.params)
        _, tokens, width = self.network.position.shape
        embeddings = allocate("embeddings", (len(people), tokens - 1, width))

        def inputs(rows: Tensor) -> list[Tensor]:
            return [torch.from_numpy(features.standardised(rows.cpu().numpy())).to(runtime.device)]

        for rows in row_blocks(len(people)):
            embeddings[rows] = evaluate(self.network.embed, inputs, rows, runtime).cpu().numpy()
        return {"embeddings": embeddings}


def _new_vit(preprocessor: Preprocessor, people: People) -> RegionViT:
    modality = people.sample[preprocessor.modality]
    assert isinstance(modality, Regional)
    return RegionViT(modality.layout, people.params.vit, people.question.network_outputs)


def train_vit(features: Features, training: TrainingSet) -> FittedVit:
    """If no epoch beats its rival on the validation subjects, the ViT stays untrained.

    Training writes the training labels into the embeddings, and a GAT then learns only to read them.
    """
    params = training.params.vit
    runtime = Runtime.of(training.params, training.checkpoint)
    torch.manual_seed(training.split.seed)
    network = _new_vit(features.preprocessor, training).to(runtime.device)
    values = Feed(features.standardised, len(training), runtime)
    split = training.split
    start_patch_embedding(network.patches, values, split.train)
    trainer = Trainer(network, Inputs([values]), training.targets, split, params, runtime)
    mark = trainer.progress.chance_loss
    if params.rival == "ridge":
        mark = loss_to_beat(held_out_scores(features, training), training.targets, split.validation)
    trainer.progress.consider(network, mark)
    curves = trainer.fit(params).curves()
    return FittedVit(network, features.preprocessor, curves | runtime.usage())


def load_vit(preprocessor: Preprocessor, arrays: Arrays, people: People) -> FittedVit:
    network = _new_vit(preprocessor, people)
    load_weights(network, under("weights.", arrays), Runtime.of(people.params))
    return FittedVit(network, preprocessor)
