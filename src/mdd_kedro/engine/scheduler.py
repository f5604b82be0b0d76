"""Runs calls side by side: the networks are too small for one fit to use many cores well."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor, process_executor
from threadpoolctl import threadpool_limits

from mdd_kedro.engine.progress import track
from mdd_kedro.engine.resources import collect_garbage_rarely, keep_freed_memory, memory_limit
from mdd_kedro.errors import StudyError, require_extra

if TYPE_CHECKING:
    from mdd_kedro.parameters import Parameters

log = logging.getLogger(__name__)

_USUAL_FOLDS = 10
_SECONDS_WORTH_WORKERS = 5  # they take a few to start
_MEMORY_PER_WORKER = 2 << 30
_GPU_MEMORY_PER_WORKER = 6 << 30
_MOST_WORKERS_PER_GPU = 4  # they take turns on it, so more gain nothing
_ONE_AT_A_TIME = threading.Lock()  # PyTorch's seed belongs to the process
_KILLED = (
    "A worker was killed, most likely for lack of memory. Run the same command with fewer "
    "workers, such as workers=1; finished folds are kept."
)
_JOB_KILLED = (
    "A task's SLURM job was killed several times. Raise cluster.slurm.memory or "
    "cluster.slurm.walltime and run the same command; finished folds are kept."
)
_GPU_IS_FULL = (
    "The GPU ran out of memory. Run the same command with workers=1, a smaller batch_size or "
    "device=cpu; finished folds are kept."
)


def _work[T](call: Callable[[], T], threads: int, with_torch: bool) -> T:
    """Make one call with a fixed number of threads, so that it rounds alike wherever it runs."""
    keep_freed_memory()
    with _ONE_AT_A_TIME, ExitStack() as limits:
        if with_torch:
            import torch

            limits.callback(torch.set_num_threads, torch.get_num_threads())
        limits.enter_context(threadpool_limits(threads))
        if not with_torch:
            return call()
        torch.set_num_threads(threads)
        try:
            return call()
        except torch.OutOfMemoryError:
            raise StudyError(_GPU_IS_FULL) from None


def _start_worker(parent: int) -> None:
    """End this worker when the run that started it is gone, even if that was killed outright."""

    def watch() -> None:
        while os.getppid() == parent or (sys.platform == "win32" and psutil.pid_exists(parent)):
            time.sleep(0.2)
        os._exit(1)

    collect_garbage_rarely()
    # loky would take a fold's ordinary growth for a leak, and restart the worker after each task.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    threading.Thread(target=watch, daemon=True).start()


def _is_remote(params: Parameters) -> bool:
    return bool(params.cluster.address) or params.cluster.slurm is not None


@dataclass
class _Pool:
    """Starts workers when they are first needed, and keeps them until ``resources`` close."""

    params: Parameters
    workers: int
    threads: int
    gpus: list[str]  # to deal out among the workers
    shared_folder: Path | None
    resources: ExitStack
    is_worthwhile: bool = field(default=False, init=False)  # its workers pay for their start
    _client: Any = field(default=None, init=False)

    def _here[T](self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        return enumerate(call() for call in calls)

    def _in_processes[T](self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        if self._client is None:
            self._client = ProcessPoolExecutor(
                self.workers,
                initializer=_start_worker,
                initargs=(os.getpid(),),
                env={"OMP_NUM_THREADS": str(self.threads)},
            )
            self.resources.callback(self._client.shutdown, kill_workers=True)
        try:
            numbers = {self._client.submit(call): i for i, call in enumerate(calls)}
            for future in as_completed(numbers):
                yield numbers[future], future.result()
        except process_executor.TerminatedWorkerError as error:
            raise StudyError(_KILLED) from error

    def _on_dask[T](self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        purpose = "Running on a cluster, on several GPUs or with workers above 1"
        require_extra("cluster", purpose, "distributed", "dask_jobqueue", "cryptography")
        import distributed

        from mdd_kedro.engine.cluster import connect

        if self._client is None:
            assert self.shared_folder is not None
            self._client = connect(
                self.params.cluster, self.workers, self.gpus, self.shared_folder, self.resources
            )
        try:
            yield from self._client.finished(calls)
        except distributed.KilledWorker as error:
            raise StudyError(
                _KILLED if self.params.cluster.slurm is None else _JOB_KILLED
            ) from error

    def here_if_quick[T](self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """As ``finished``, but workers are not started while the calls show that they would not pay."""
        done = 0
        while done < len(calls) and not (
            self.is_worthwhile or self._client or self.params.workers or _is_remote(self.params)
        ):
            started = time.perf_counter()
            result = calls[done]()
            seconds = time.perf_counter() - started
            yield done, result
            done += 1
            # The first may be slow only because it imports a library.
            if seconds * (len(calls) - done if done > 1 else 1) > _SECONDS_WORTH_WORKERS:
                break
        if done < len(calls):
            yield from ((done + i, result) for i, result in self.finished(calls[done:]))

    def finished[T](self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Each call's number and result, as they come."""
        is_remote = _is_remote(self.params)
        if not is_remote and (len(calls) == 1 or self.workers == 1):
            return self._here(calls)
        wants_dask = is_remote or self.params.workers or len(self.gpus) > 1
        if wants_dask and self.shared_folder:
            return self._on_dask(calls)
        return self._in_processes(calls)


@dataclass
class Scheduler:
    """Runs calls on workers: those that run networks on a few per GPU, and the others on every core.

    By default workers are plain processes, which open no port. ``workers``, several GPUs or a
    ``cluster`` setting bring in Dask, if there is a ``shared_folder`` for its keys.
    """

    params: Parameters
    shared_folder: Path | None = None
    _resources: ExitStack = field(default_factory=ExitStack, init=False)

    @property
    def threads(self) -> int:
        return self.params.threads or max(1, int(cpu_count()) // _USUAL_FOLDS)

    @cached_property
    def workers(self) -> int:
        if self.params.workers or _is_remote(self.params):
            return self.params.workers or _USUAL_FOLDS
        room = memory_limit() // _MEMORY_PER_WORKER
        return int(max(1, min(cpu_count() // self.threads, room)))

    def _new_pool(self, workers: int, gpus: list[str]) -> _Pool:
        return _Pool(self.params, workers, self.threads, gpus, self.shared_folder, self._resources)

    @cached_property
    def _usual_pool(self) -> _Pool:
        return self._new_pool(self.workers, [])

    @cached_property
    def _network_pool(self) -> _Pool:
        if _is_remote(self.params):
            return self._usual_pool
        from mdd_kedro.engine import devices

        requested = self.params.device
        log.info("Networks run on %s.", devices.describe_device(requested))
        if devices.find_device(requested).type == "cpu":
            return self._usual_pool
        gpus = devices.visible_gpus(requested) if self.shared_folder else []
        room = devices.free_gpu_memory(requested) // _GPU_MEMORY_PER_WORKER
        fitting = max(1, min(room, _MOST_WORKERS_PER_GPU)) * max(1, len(gpus))
        return self._new_pool(self.params.workers or min(fitting, self.workers), gpus)

    def expect(self, seconds: float) -> None:
        """Learn how much work is to come, so that the first calls need not be timed to tell."""
        self._usual_pool.is_worthwhile = seconds > _SECONDS_WORTH_WORKERS

    def run[T](
        self, calls: Sequence[Callable[[], T]], what: str, with_torch: bool = False
    ) -> list[T]:
        """Make the calls, and return their results in order. Without networks, PyTorch is not loaded."""
        if not calls:
            return []
        pool = self._network_pool if with_torch else self._usual_pool
        limited = [partial(_work, call, self.threads, with_torch) for call in calls]
        finished: Iterator[tuple[int, T]] = (
            pool.finished(limited) if with_torch else pool.here_if_quick(limited)
        )
        results = dict(track(finished, len(calls), what, pool.workers))
        return [results[number] for number in range(len(calls))]

    def close(self) -> None:
        """End the workers, for good."""
        self._resources.close()
