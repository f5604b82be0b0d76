"""Training that judges, and keeps, a running average of the weights."""

from copy import deepcopy
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from mdd_kedro.estimators.training.loop import Trainer

_AVERAGED_STEPS = 60


class AveragingTrainer(Trainer):
    """Batches of 16 jolt the weights. Their average ranks better, and its loss falls smoothly."""

    @cached_property
    def judged(self) -> nn.Module:
        return deepcopy(self.network).requires_grad_(False)

    @cached_property
    def _averaged_and_own(self) -> tuple[list[Tensor], list[Tensor]]:
        return list(self.judged.parameters()), list(self.network.parameters())

    def step(self, rows: Tensor) -> Tensor:
        loss = super().step(rows)
        # Early steps count for more, so that the start is soon forgotten.
        share = max(1 / _AVERAGED_STEPS, 2 / (self.progress.steps + 1))
        with torch.no_grad():
            get_ema_multi_avg_fn(1 - share)(*self._averaged_and_own, self.progress.steps)
        return loss
