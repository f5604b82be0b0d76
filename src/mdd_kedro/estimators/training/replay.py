"""CUDA graphs. A batch of small graphs takes longer to launch, kernel by kernel, than to compute."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    rows: Tensor  # the graph reads this memory,
    result: Tensor  # and writes this


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process, since cuBLAS keeps a workspace for every stream that it meets."""
    return torch.cuda.Stream(device)


def is_recording(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


class Replay:
    """Calls functions of row numbers on a GPU, with the same results as calling them directly.

    The first call with a number of rows runs as usual, so that libraries can set themselves up. The
    second is recorded, and from then on all its kernels are launched at once. So a function must
    launch the same kernels every time, and never wait for the GPU.
    """

    def __init__(self) -> None:
        self._has_run: set[tuple[str, int]] = set()
        self._recordings: dict[tuple[str, int], _Recording] = {}

    def __call__(self, function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        key = (function.__name__, len(rows))
        with torch.cuda.device(rows.device):
            if key not in self._has_run:
                self._has_run.add(key)
                return _on_recording_stream(lambda: function(rows), rows.device)
            if key not in self._recordings:
                self._recordings[key] = _record(function, rows.clone())
            recording = self._recordings[key]
            recording.rows.copy_(rows)
            recording.graph.replay()
            return recording.result.clone()


def _on_recording_stream(call: Callable[[], Tensor], device: torch.device) -> Tensor:
    stream = _recording_stream(device)
    stream.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(stream):
            return call()
    finally:
        torch.cuda.current_stream().wait_stream(stream)


def _record(function: Callable[[Tensor], Tensor], rows: Tensor) -> _Recording:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=_recording_stream(rows.device)):
        result = function(rows)
    return _Recording(graph, rows, result)
