"""The one training loop: Adam on cross-entropy or squared error, stopped on the validation subjects."""

from __future__ import annotations

import io
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mdd_kedro.arrays import Array
from mdd_kedro.engine.files import is_sound_zip, write_atomically
from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.training.replay import Replay, is_recording
from mdd_kedro.estimators.training.runtime import Inputs, Runtime
from mdd_kedro.nn.readout import scores_of
from mdd_kedro.validation.splits import Split
from mdd_kedro.validation.targets import Targets

if TYPE_CHECKING:
    from mdd_kedro.parameters.models import Adam, Schedule

CHECKPOINT_SECONDS = 30
_SCORING_BATCH = 16
_LEAST_GAIN = 0.003  # of the loss of chance. Training that gains less has stalled
_LEARNED = 0.1  # of the loss of chance
_SHRINKAGES = np.logspace(0, -1.5, 31)


@dataclass
class Progress:
    """Learning curves so far, and the best epoch's weights. Epoch 0 is the untrained network."""

    train_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    chance_loss: float = math.nan  # on the validation rows
    steps: int = 0
    gaining_epoch: int = 0  # the last one that lowered the loss by more than a trifle
    gaining_loss: float = math.inf
    best_epoch: int = 0
    best_loss: float = math.inf
    best_centre: list[float] = field(default_factory=list)
    best_shrinkage: float = 0.0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def consider(
        self, network: nn.Module, loss: float, centre: Sequence[float] = (), shrinkage: float = 1.0
    ) -> None:
        if loss < self.gaining_loss - _LEAST_GAIN * self.chance_loss:
            self.gaining_epoch = len(self.train_loss)
            self.gaining_loss = loss
        if loss < self.best_loss:
            self.best_epoch = len(self.train_loss)
            self.best_loss = loss
            self.best_centre = list(centre)
            self.best_shrinkage = shrinkage
            self.best_weights = {k: v.detach().clone() for k, v in network.state_dict().items()}

    @property
    def least_loss(self) -> float:
        return min(self.validation_loss, default=self.chance_loss)

    def curves(self) -> dict[str, Any]:
        names = ("train_loss", "validation_loss", "best_epoch", "chance_loss")
        return {name: getattr(self, name) for name in names}


@torch.no_grad()
def evaluate(
    function: Callable[..., Tensor],
    inputs: Callable[[Tensor], Sequence[Any]],
    rows: Array | Tensor,
    runtime: Runtime,
) -> Tensor:
    """Apply a network in evaluation mode, or one of its methods, to ``rows``."""
    index = rows if isinstance(rows, Tensor) else torch.tensor(rows, device=runtime.device)
    with runtime.autocast():
        outputs = [function(*inputs(part)) for part in index.split(_SCORING_BATCH)]
    return torch.cat(outputs).float()


def _as_scores(outputs: Tensor) -> Array:
    return scores_of(outputs.double()).cpu().numpy()


def network_scores(network: nn.Module, inputs: Inputs, rows: Array, runtime: Runtime) -> Array:
    """What a ``Link`` turns into predictions, as in Eq. 21."""
    return _as_scores(evaluate(network.eval(), inputs, rows, runtime))


class Trainer:
    """Fits one network on a split's training rows. It never reads a test row.

    A network grows overconfident well before it stops ranking better. Given its ``last_layer``,
    each epoch is judged after centring its scores between the validation rows' classes, and
    shrinking them by the factor that suits those rows best. The kept epoch's centre and factor go
    into that layer, with the classes' shares. No ranking changes by that.
    """

    is_replayable = True  # the network launches the same kernels for every batch of a size

    def __init__(
        self,
        network: nn.Module,
        inputs: Inputs,
        targets: Targets,
        split: Split,
        optimiser: Adam,
        runtime: Runtime,
        last_layer: nn.Module | None = None,
    ) -> None:
        self.network = network.to(runtime.device)
        self.inputs = inputs
        self.targets = targets.thinned(split.train)
        self.split = split
        self.min_steps = optimiser.min_steps
        self.runtime = runtime
        self.last_layer = last_layer
        aims = targets.aims[:, 0].astype(np.float32) if targets.is_score else targets.labels
        self.aims = torch.tensor(aims, device=runtime.device)
        self.weights = torch.tensor(
            self.targets.weights, dtype=torch.float32, device=runtime.device
        )
        self.progress = Progress(chance_loss=targets.chance_loss(split.validation))
        self.optimizer = torch.optim.Adam(
            network.parameters(),
            lr=optimiser.learning_rate,
            weight_decay=optimiser.weight_decay,
            fused=True,
        )
        can_replay = runtime.device.type == "cuda" and self.is_replayable and inputs.is_resident
        self._replay = Replay() if runtime.cuda_graphs and can_replay else None

    @cached_property
    def judged(self) -> nn.Module:
        """The network that validation scores, and whose best weights are kept."""
        return self.network

    def _run(self, function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        return self._replay(function, rows) if self._replay else function(rows)

    def step(self, rows: Tensor) -> Tensor:
        """Learn from one batch. The loss stays on the device, so the host does not wait for it."""
        self.progress.steps += 1
        return self._run(self._learn, rows)

    def _losses(self, outputs: Tensor, aims: Tensor) -> Tensor:
        if self.targets.is_score:
            return (outputs[:, 0] - aims).square() / 2
        return F.cross_entropy(outputs, aims, reduction="none")

    def _learn(self, rows: Tensor) -> Tensor:
        with self.runtime.autocast():
            losses = self._losses(self.network(*self.inputs(rows)), self.aims[rows])
        loss = (losses * self.weights[rows]).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.param_groups[0]["capturable"] = is_recording(rows.device)
        self.optimizer.step()
        return loss.detach()

    def _outputs(self, rows: Tensor) -> Tensor:
        return evaluate(self.judged.eval(), self.inputs, rows, self.runtime)

    @property
    def train_rows(self) -> Array:
        return self.split.train[self.targets.weights[self.split.train] > 0]

    def validate(self) -> tuple[float, list[float], float]:
        """Return the validation loss, and the centre and factor that it was measured with."""
        rows = self.split.validation
        scores = _as_scores(
            self._run(self._outputs, torch.tensor(rows, device=self.runtime.device))
        )
        if not np.isfinite(scores).all():
            return math.nan, [], 1.0
        if self.last_layer is None:
            return float(self.targets.loss(scores, rows)), [], 1.0
        centre = self.targets.shares(rows) @ scores
        losses = self.targets.loss(np.multiply.outer(_SHRINKAGES, scores - centre), rows)
        return float(losses.min()), centre.tolist(), float(_SHRINKAGES[losses.argmin()])

    def batches(self, order: Tensor, batch_size: int) -> list[Tensor]:
        return list(order.split(batch_size))

    def epoch(self, batch_size: int) -> None:
        # Seeding each epoch afresh makes a resumed fit equal to an unbroken one.
        rng = np.random.default_rng([self.split.seed, len(self.progress.train_loss)])
        order = torch.tensor(rng.permutation(self.train_rows), device=self.runtime.device)
        torch.manual_seed(int(rng.integers(2**31)))
        self.network.train()
        total = sum(self.step(rows) * len(rows) for rows in self.batches(order, batch_size))
        train_loss = float(total / self.weights[order].sum())
        validation_loss, centre, shrinkage = self.validate()
        if not math.isfinite(train_loss + validation_loss):
            raise StudyError(
                f"Fold {self.split.fold}: the loss of {type(self.network).__name__} became NaN in "
                f"epoch {len(self.progress.train_loss) + 1}. The likely cause is a learning_rate "
                "that is too high; otherwise look for extreme values in checkup.csv."
            )
        self.progress.train_loss.append(train_loss)
        self.progress.validation_loss.append(validation_loss)
        self.progress.consider(self.judged, validation_loss, centre, shrinkage)

    def is_finished(self, schedule: Schedule, gaining_epoch: int) -> bool:
        epochs = len(self.progress.train_loss)
        is_stalled = epochs - gaining_epoch >= schedule.patience
        # The steps are there to get past a flat start, which a small training loss shows to be over.
        loss = min(self.progress.train_loss, default=math.inf)
        has_started = (
            self.progress.steps >= self.min_steps or loss < _LEARNED * self.progress.chance_loss
        )
        return (is_stalled and has_started) or epochs >= schedule.epochs

    def fit(self, schedule: Schedule) -> Progress:
        """Train until the validation loss stalls, then restore the best epoch's weights.

        Where no two people of different labels can be compared, there is nothing to learn but the
        covariates. The network then stays untrained, and its last layer scores everyone alike.
        """
        if all(map(self.targets.can_compare, (self.split.train, self.split.validation))):
            self._train(schedule)
        if self.last_layer is not None:
            self._calibrate(*self.last_layer.parameters())
        self.network.eval()
        return self.progress

    def _train(self, schedule: Schedule) -> None:
        self._resume()
        saved = time.monotonic()
        while not self.is_finished(schedule, self.progress.gaining_epoch):
            self.epoch(schedule.batch_size)
            if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                self._save()
                saved = time.monotonic()
        self.optimizer.zero_grad()  # or the gradients would hold on to a recording's memory
        self.network.load_state_dict(self.progress.best_weights)

    @torch.no_grad()
    def _calibrate(self, weight: Tensor, bias: Tensor) -> None:
        own = bias[-len(self.targets.prior) :]  # of two logits, the second carries the log-odds
        own -= bias.new_tensor(self.progress.best_centre or 0.0)
        weight *= self.progress.best_shrinkage
        bias *= self.progress.best_shrinkage
        own += bias.new_tensor(self.targets.prior)

    def _save(self) -> None:
        if self.runtime.checkpoint:
            parts = (self.network, self.judged, self.optimizer)
            state = (*(part.state_dict() for part in parts), asdict(self.progress))
            buffer = io.BytesIO()  # on a file, torch.save hides why a write failed
            torch.save(state, buffer)
            write_atomically(self.runtime.checkpoint, buffer.getvalue())

    def _resume(self) -> None:
        path = self.runtime.checkpoint
        if path and is_sound_zip(path):
            state = torch.load(path, self.runtime.device, weights_only=True)
            weights, judged, optimizer, progress = state
            self.network.load_state_dict(weights)
            self.judged.load_state_dict(judged)
            self.optimizer.load_state_dict(optimizer)
            self.progress = Progress(**progress)
