"""The one training loop: Adam on cross-entropy, stopped early on the validation subjects."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mdd_kedro.arrays import Array, spans
from mdd_kedro.errors import StudyError
from mdd_kedro.files import is_sound_zip, replacing
from mdd_kedro.training.runtime import Runtime
from mdd_kedro.training.splits import Split

if TYPE_CHECKING:
    from mdd_kedro.parameters import Optimiser, Schedule

Inputs = Callable[[Tensor], Sequence[Any]]
"""From row numbers on the device to the arguments of a network."""

CHECKPOINT_SECONDS = 30
_SCORING_BATCH = 16


@dataclass
class Progress:
    """Learning curves so far, and the best epoch's weights. Epoch 0 is the untrained network."""

    train_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    best_epoch: int = 0
    best_loss: float = math.inf
    best_shrinkage: float = 1.0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def consider(self, network: nn.Module, loss: float, shrinkage: float = 1.0) -> None:
        if loss < self.best_loss:
            self.best_epoch, self.best_loss, self.best_shrinkage = (
                len(self.train_loss),
                loss,
                shrinkage,
            )
            self.best_weights = {k: v.detach().clone() for k, v in network.state_dict().items()}

    def curves(self) -> dict[str, Any]:
        names = ("train_loss", "validation_loss", "best_epoch")
        return {name: getattr(self, name) for name in names}


@torch.no_grad()
def evaluate(
    function: Callable[..., Tensor], inputs: Inputs, rows: Array, runtime: Runtime
) -> Tensor:
    """Apply a network in evaluation mode, or one of its methods, to ``rows``."""
    index = torch.tensor(rows, device=runtime.device)
    with runtime.autocast():
        outputs = [function(*inputs(index[part])) for part in spans(len(rows), _SCORING_BATCH)]
    return torch.cat(outputs).float()


def probabilities(network: nn.Module, inputs: Inputs, rows: Array, runtime: Runtime) -> Array:
    """Eq. 21: each row's probability of being a patient."""
    return evaluate(network.eval(), inputs, rows, runtime).double().softmax(1)[:, 1].cpu().numpy()


class Trainer:
    """Fits one network on a split's training rows. It never reads a test row.

    A network grows overconfident well before it stops ranking better. Given its ``last_layer``,
    each epoch is judged after shrinking the logits by the factor that suits the validation rows
    best, and the kept epoch's factor is multiplied into that layer. No decision changes by that.
    """

    def __init__(
        self,
        network: nn.Module,
        inputs: Inputs,
        labels: Array,
        split: Split,
        optimiser: Optimiser,
        runtime: Runtime,
        last_layer: nn.Module | None = None,
    ) -> None:
        self.last_layer, self.min_steps = last_layer, optimiser.min_steps
        self.network = network.to(runtime.device)
        self.inputs, self.split, self.runtime = inputs, split, runtime
        self.labels = torch.tensor(labels, device=runtime.device)
        self.progress = Progress()
        self.optimizer = torch.optim.Adam(
            network.parameters(),
            lr=optimiser.learning_rate,
            weight_decay=optimiser.weight_decay,
            fused=True,
        )

    def step(self, rows: Tensor) -> Tensor:
        """Learn from one batch. The loss stays on the device, so the host does not wait for it."""
        with self.runtime.autocast():
            loss = F.cross_entropy(self.network(*self.inputs(rows)), self.labels[rows])
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def validate(self) -> tuple[float, float]:
        """Return the validation loss, and the factor on the logits that it was measured with."""
        rows = self.split.validation
        logits = evaluate(self.network.eval(), self.inputs, rows, self.runtime).cpu()
        factors = torch.ones(1) if self.last_layer is None else torch.logspace(0, -1.5, 31)
        labels = self.labels.cpu()[torch.tensor(rows), None].expand(-1, len(factors))
        losses = F.cross_entropy(logits[..., None] * factors, labels, reduction="none").mean(0)
        return float(losses.min()), float(factors[losses.argmin()])

    def epoch(self, batch_size: int) -> None:
        # Seeding each epoch afresh makes a resumed fit equal to an unbroken one.
        rng = np.random.default_rng([self.split.seed, len(self.progress.train_loss)])
        order = torch.tensor(rng.permutation(self.split.train), device=self.runtime.device)
        torch.manual_seed(int(rng.integers(2**31)))
        self.network.train()
        total = sum(
            self.step(order[part]) * len(order[part]) for part in spans(len(order), batch_size)
        )
        train_loss, (validation_loss, shrinkage) = float(total) / len(order), self.validate()
        if not math.isfinite(train_loss + validation_loss):
            raise StudyError(
                f"Fold {self.split.fold}: the loss of {type(self.network).__name__} became NaN in "
                f"epoch {len(self.progress.train_loss) + 1}. The likely cause is a learning_rate "
                "that is too high; otherwise look for extreme values in checkup.csv."
            )
        self.progress.train_loss.append(train_loss)
        self.progress.validation_loss.append(validation_loss)
        self.progress.consider(self.network, validation_loss, shrinkage)

    def is_finished(self, schedule: Schedule, best_epoch: int) -> bool:
        epochs = len(self.progress.train_loss)
        steps = epochs * math.ceil(len(self.split.train) / schedule.batch_size)
        stalled = epochs - best_epoch >= schedule.patience and steps >= self.min_steps
        return stalled or epochs >= schedule.epochs

    def fit(self, schedule: Schedule) -> Progress:
        """Train until the validation loss stalls, then restore the best epoch's weights."""
        self._resume()
        saved = time.monotonic()
        while not self.is_finished(schedule, self.progress.best_epoch):
            self.epoch(schedule.batch_size)
            if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                self._save()
                saved = time.monotonic()
        self.network.load_state_dict(self.progress.best_weights)
        for parameter in self.last_layer.parameters() if self.last_layer else ():
            parameter.detach().mul_(self.progress.best_shrinkage)
        self.network.eval()
        return self.progress

    def _save(self) -> None:
        if self.runtime.checkpoint:
            state = (self.network.state_dict(), self.optimizer.state_dict(), asdict(self.progress))
            with replacing(self.runtime.checkpoint) as draft, draft.open("wb") as file:
                torch.save(state, file)

    def _resume(self) -> None:
        path = self.runtime.checkpoint
        if path and is_sound_zip(path):
            weights, optimizer, progress = torch.load(path, self.runtime.device, weights_only=True)
            self.network.load_state_dict(weights)
            self.optimizer.load_state_dict(optimizer)
            self.progress = Progress(**progress)
