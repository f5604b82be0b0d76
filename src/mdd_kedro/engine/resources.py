"""This process's time and memory."""

import atexit
import ctypes
import gc
import os
import platform
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil


@contextmanager
def measured() -> Iterator[dict[str, float]]:
    """Time a block and watch the process's resident memory; fills in the yielded dictionary."""
    process = psutil.Process()
    finished = threading.Event()
    started = time.perf_counter()
    usage = {"peak_memory_mb": process.memory_info().rss / 2**20}

    def watch() -> None:
        while not finished.wait(0.05):
            usage["peak_memory_mb"] = max(
                usage["peak_memory_mb"], process.memory_info().rss / 2**20
            )

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield usage
    finally:
        finished.set()
        watcher.join()
        usage["seconds"] = time.perf_counter() - started


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Of this process's control group and of those above it, under version 1 or 2."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text("utf-8").splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        top, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield int((root / "sys/fs/cgroup" / top / folder / name).read_text("utf-8"))


def memory_limit(root: Path = Path("/")) -> int:
    """The bytes that this run may use: the machine's, a container's or a SLURM job's."""
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(
        os.environ.get("SLURM_CPUS_ON_NODE", 0)
    )
    of_job = (int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or per_cpu) << 20
    return min(filter(None, [psutil.virtual_memory().total, of_job, *_cgroup_limits(root)]))


def _skip_last_collection() -> None:
    if "torch" not in sys.modules:  # Triton, which it loads, would report its objects as leaks
        gc.freeze()


@cache
def collect_garbage_rarely() -> None:
    """The libraries' objects live to the end. Going through them takes seconds, above all at exit."""
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1
        mmap_threshold = -3
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
