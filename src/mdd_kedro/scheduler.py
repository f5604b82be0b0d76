"""Runs a stage's tasks side by side. The networks are too small for one fit to use many cores well."""

import os
import sys
import threading
import time
from concurrent.futures import as_completed
from typing import Any

import psutil
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor, process_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

from mdd_kedro.errors import StudyError
from mdd_kedro.parameters import Parameters
from mdd_kedro.progress import track
from mdd_kedro.resources import keep_freed_memory
from mdd_kedro.store import Entry, Task, build

_USUAL_FOLDS = 10
_MEMORY_PER_WORKER = 2 << 30


def work(task: Task, entry: Entry, threads: int) -> None:
    """Build one entry with a fixed number of threads, so that rounding is the same wherever it runs."""
    import torch

    keep_freed_memory()
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with threadpool_limits(threads):
            build(task, entry)
    finally:
        torch.set_num_threads(before)


def exit_with(parent: int) -> None:
    """End this worker when the run that started it is gone, even if that was killed outright."""

    def watch() -> None:
        while psutil.pid_exists(parent) and os.getppid() == started_by:
            time.sleep(0.2)
        os._exit(1)

    # loky would take a fold's ordinary growth for a leak, and restart the worker after each task.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    started_by = os.getppid()
    threading.Thread(target=watch, daemon=True).start()


class Scheduler:
    """Starts worker processes when a stage first has several tasks, and keeps them for the run."""

    def __init__(self, params: Parameters) -> None:
        self.params = params
        self.threads = params.threads or max(1, cpu_count() // _USUAL_FOLDS)
        self._pool: Any = None

    @property
    def workers(self) -> int:
        from mdd_kedro.training.runtime import Runtime

        on_gpu = Runtime(self.params.device).device.type == "cuda"
        if self.params.workers or on_gpu:
            return self.params.workers or 1
        room = psutil.virtual_memory().total // _MEMORY_PER_WORKER
        return int(max(1, min(cpu_count() // self.threads, room)))

    def run(self, jobs: list[tuple[Task, Entry]], what: str) -> None:
        for task, entry in jobs:
            if not task.on_worker:
                build(task, entry)
        jobs = [job for job in jobs if job[0].on_worker]
        if not jobs:
            return
        if self.workers == 1 or len(jobs) == 1:
            for task, entry in track(jobs, len(jobs), what):
                work(task, entry, self.threads)
            return
        self._pool = self._pool or ProcessPoolExecutor(
            self.workers, initializer=exit_with, initargs=(os.getpid(),)
        )
        futures = [self._pool.submit(work, task, entry, self.threads) for task, entry in jobs]
        try:
            for future in track(as_completed(futures), len(futures), what):
                future.result()
        except TerminatedWorkerError as error:
            raise StudyError(
                "A worker process was killed, most likely for lack of memory. Run the same command "
                "with fewer workers, such as workers=1; finished folds are kept."
            ) from error

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None
