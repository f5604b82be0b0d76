"""Where and how precisely a network runs, and how its inputs get there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch
from torch import Tensor

from mdd_kedro.arrays import Array, spans
from mdd_kedro.engine.devices import find_device

if TYPE_CHECKING:
    from mdd_kedro.parameters import Parameters

RESIDENT_ON_CPU = 400 << 20
"""Bytes up to which one input stays in memory. A larger one is made batch by batch."""


@dataclass(frozen=True)
class Runtime:
    requested_device: str = "auto"
    precision: str = "float32"
    checkpoint: Path | None = None  # a file from which an interrupted fit goes on
    cuda_graphs: bool = False

    @classmethod
    def of(cls, params: "Parameters", checkpoint: Path | None = None) -> "Runtime":
        return cls(params.device, params.precision, checkpoint, params.cuda_graphs)

    @cached_property
    def device(self) -> torch.device:
        return find_device(self.requested_device)

    def for_part(self, name: str) -> "Runtime":
        """The runtime of one among several fits, with a checkpoint of its own."""
        return replace(self, checkpoint=self.checkpoint and self.checkpoint.with_stem(name))

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.precision == "bfloat16")

    def usage(self) -> dict[str, str | float]:
        """The device, and for a GPU its peak memory since the last call."""
        if self.device.type != "cuda":
            return {"device": "cpu"}
        peak = torch.cuda.max_memory_allocated(self.device) / 2**20
        torch.cuda.reset_peak_memory_stats(self.device)
        return {"device": torch.cuda.get_device_name(self.device), "peak_gpu_memory_mb": peak}

    def room(self) -> float:
        if self.device.type == "cuda":
            return 0.4 * torch.cuda.mem_get_info(self.device)[0]
        return RESIDENT_ON_CPU


class Feed:
    """Per-subject values as tensors: resident on the device if they fit, else read per batch."""

    def __init__(self, read: Callable[[Array], Array], subjects: int, runtime: Runtime) -> None:
        self._read = read
        self._device = runtime.device
        first = self._fetch(np.arange(1))
        self._resident = None
        if first.nbytes * subjects <= runtime.room():
            self._resident = first.new_empty(subjects, *first.shape[1:])
            for rows in spans(subjects, 64):
                self._resident[rows] = self._fetch(np.arange(rows.start, rows.stop))

    @classmethod
    def of(cls, array: Array, runtime: Runtime) -> "Feed":
        return cls(np.asarray(array).__getitem__, len(array), runtime)

    def _fetch(self, rows: Array) -> Tensor:
        return torch.from_numpy(self._read(rows)).to(self._device)

    @property
    def is_resident(self) -> bool:
        return self._resident is not None

    def __call__(self, rows: Tensor) -> Tensor:
        if self._resident is None:
            return self._fetch(rows.cpu().numpy())
        return self._resident.index_select(0, rows)


class Source(Protocol):
    """One argument of a network, by row numbers."""

    @property
    def is_resident(self) -> bool: ...

    def __call__(self, rows: Tensor) -> Any: ...


@dataclass(frozen=True)
class Inputs:
    """From row numbers on the device to the arguments of a network."""

    sources: Sequence[Source]

    @property
    def is_resident(self) -> bool:
        return all(source.is_resident for source in self.sources)

    def __call__(self, rows: Tensor) -> list[Any]:
        return [source(rows) for source in self.sources]
