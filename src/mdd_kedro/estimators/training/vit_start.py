"""Where the ViT starts from, and what its training has to beat."""

import numpy as np
import torch
from torch import Tensor

from mdd_kedro.arrays import Array, evenly_spaced
from mdd_kedro.estimators.training.calibration import calibrated, fit_calibration
from mdd_kedro.estimators.training.runtime import Feed
from mdd_kedro.nn.patch_embedding import PatchEmbedding
from mdd_kedro.nn.vit import TOKEN_SD
from mdd_kedro.validation.targets import Targets

_MOST_PEOPLE = 128
_AT_ONCE = 16
_ITERATIONS = 2
_FLOOR = 0.01  # of the mean variance: a smaller component is not raised further
_TINY = 1e-12


def start_patch_embedding(embed: PatchEmbedding, values: Feed, rows: Array) -> None:
    """Make E's columns the principal components of these people's patches, whitened halfway.

    An effect then lies in a few of a token's values, where random weights would smear it over all.
    """
    weight = embed.weight
    components = min(weight.shape)
    batches = torch.tensor(evenly_spaced(rows, _MOST_PEOPLE), device=weight.device).split(_AT_ONCE)

    def use(columns: Tensor) -> None:
        weight.data.zero_()
        weight.data[:, :components] = columns

    def times_covariance(columns: Tensor) -> Tensor:
        """XᵀX · columns, without ever forming the patches X."""
        use(columns)
        halves = (embed(values(batch)).square().sum() / 2 for batch in batches)
        total = torch.zeros_like(weight)
        for half in halves:
            total += torch.autograd.grad(half, weight)[0]
        return total[:, :components]

    basis = torch.randn(len(weight), components).to(weight.device)
    for _ in range(_ITERATIONS):
        basis = torch.linalg.qr(times_covariance(basis)).Q
    squares, axes = torch.linalg.eigh(basis.T @ times_covariance(basis))
    variances = squares.clamp(min=0) / (sum(map(len, batches)) * len(embed.regions))
    scales = (variances + _FLOOR * variances.mean() + _TINY) ** -0.25
    token_sd = ((variances * scales**2).sum() / weight.shape[1]).sqrt()
    use(basis @ axes * scales * TOKEN_SD / token_sd.clamp(min=_TINY))


def loss_to_beat(ridge_scores: Array, targets: Targets, validation: Array) -> float:
    """The validation loss of chance or of a ridge, less about one standard error."""
    chance = targets.chance_loss(validation)
    loss = chance
    if targets.can_compare(validation):
        scores = ridge_scores[:, None]
        fitted = calibrated(scores, fit_calibration(scores, targets))
        loss = min(chance, float(targets.loss(fitted[validation], validation)))
    return loss - chance / float(2 * np.sqrt(max(len(validation), 1)))
