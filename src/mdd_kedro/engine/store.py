"""Stored results: one folder of plain files per result, named by its fingerprint."""

import json
import os
import re
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from mdd_kedro.arrays import Array
from mdd_kedro.engine.code_fingerprint import Name, code_of
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.resources import measured

FORMAT = 1
CHECKPOINT = "checkpoint.pt"
_MANIFEST = "manifest.json"
_WORKSPACE_MARK = ".mdd_kedro_workspace"
_KEY = re.compile(r"[0-9a-f]{20}")
_MAPPED_FROM = 1 << 20  # bytes


@dataclass
class Record:
    """What a job returns. Files that the job wrote into its workspace are stored with it."""

    arrays: dict[str, Array] = field(default_factory=dict)
    meta: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    """``job(workspace, *args)``, to be run unless a result with the fingerprint ``key`` exists."""

    inputs: str  # a fingerprint of the data and settings that the result depends on
    job: Callable[..., Record]
    args: tuple[Any, ...]
    on_worker: bool = True  # otherwise it runs in the main process and may use every core
    code: tuple[Name, ...] = ()  # what the job runs that it gets as an argument, such as a model
    with_torch: bool = False  # it runs a network, so it goes to a GPU if there is one

    @cached_property
    def key(self) -> str:
        return fingerprint(self.inputs, code_of(self.job, *self.code))


def allocate(workspace: Path, name: str, shape: tuple[int, ...]) -> Array:
    """Return a float32 array of zeros that is written straight into the result's file."""
    path = workspace / f"{name}.npy"
    array = np.lib.format.open_memmap(path, "w+", np.float32, shape)
    if hasattr(os, "posix_fallocate"):  # else a full disk would kill the process with SIGBUS
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return np.asarray(array)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum


@dataclass(frozen=True)
class Entry:
    """A handle on a stored result. It is cheap to pass around: nothing is read until asked for."""

    path: Path

    @property
    def key(self) -> str:
        return self.path.name

    def _manifest(self) -> dict[str, Any]:
        manifest: dict[str, Any] = json.loads((self.path / _MANIFEST).read_text("utf-8"))
        return manifest

    @cached_property
    def meta(self) -> dict[str, Any]:
        return dict(self._manifest()["meta"])

    def __getitem__(self, name: str) -> Array:
        path = self.path / f"{name}.npy"
        return np.asarray(np.load(path, "r" if path.stat().st_size >= _MAPPED_FROM else None))

    def arrays(self, prefix: str = "") -> dict[str, Array]:
        """Return the arrays whose names start with ``prefix``, without it."""
        names = (path.stem for path in sorted(self.path.glob("*.npy")))
        return {name.removeprefix(prefix): self[name] for name in names if name.startswith(prefix)}

    def is_sound(self) -> bool:
        """Whether all files are as written. One that was touched since is read to make sure."""
        try:
            for name, (size, modified, checksum) in self._manifest()["files"].items():
                stat = (self.path / name).stat()
                if stat.st_size != size or (
                    stat.st_mtime_ns != modified and _checksum(self.path / name) != checksum
                ):
                    return False
        except (OSError, ValueError, KeyError):
            return False
        return True


def _seal(path: Path) -> tuple[int, int, int]:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    return path.stat().st_size, path.stat().st_mtime_ns, _checksum(path)


def _files_under(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def own_files(folder: Path) -> list[Path]:
    """The files that the cache provably wrote: a marked workspace's, or those that a manifest lists."""
    if folder.is_symlink() or not _KEY.fullmatch(folder.stem):
        return []
    if (folder / _WORKSPACE_MARK).is_file():
        return _files_under(folder)
    try:
        manifest = Entry(folder)._manifest()
        if manifest["format"] != FORMAT or "peak_memory_mb" not in manifest["meta"]:
            return []
        listed = {folder / name for name in (*manifest["files"], *manifest.get("nested", []))}
    except (OSError, ValueError, KeyError, TypeError):
        return []
    return [file for file in _files_under(folder) if file in listed] + [folder / _MANIFEST]


def remove(folder: Path) -> None:
    """Delete the cache's own files. Anything that someone else put among them stays."""
    for file in own_files(folder):
        file.unlink()
    for parent, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            os.rmdir(parent)


def _take_over(damaged: Path, workspace: Path) -> None:
    """Make way for a rebuilt result. Files that it does not replace move over to it."""
    for file in _files_under(damaged):
        if not (place := workspace / file.relative_to(damaged)).exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            file.rename(place)
    shutil.rmtree(damaged)


def build(task: Task, entry: Entry) -> None:
    """Run the task in a workspace, which becomes the entry in one rename.

    A killed job leaves its workspace behind, and finds its checkpoint there next time.
    """
    workspace = entry.path.with_suffix(".partial")
    entry.path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.path.with_suffix(".lock")):
        if entry.is_sound():
            return
        workspace.mkdir(exist_ok=True)
        for leftover in workspace.iterdir():
            if leftover.is_file() and leftover.suffix != Path(CHECKPOINT).suffix:
                leftover.unlink()
        (workspace / _WORKSPACE_MARK).touch()
        with measured() as usage:
            record = task.job(workspace, *task.args)
        for name, array in record.arrays.items():
            if not (workspace / f"{name}.npy").exists():  # as it does, if it was allocated
                np.save(workspace / f"{name}.npy", array, allow_pickle=False)
        for checkpoint in workspace.glob(f"*{Path(CHECKPOINT).suffix}"):
            checkpoint.unlink()
        files = set(_files_under(workspace)) - {workspace / _WORKSPACE_MARK}
        manifest = {
            "format": FORMAT,
            "files": {file.name: _seal(file) for file in files if file.parent == workspace},
            "nested": [str(f.relative_to(workspace)) for f in files if f.parent != workspace],
            "meta": record.meta | usage,
        }
        (workspace / _MANIFEST).write_text(json.dumps(manifest), "utf-8")
        _seal(workspace / _MANIFEST)
        (workspace / _WORKSPACE_MARK).unlink()
        if entry.path.exists():
            _take_over(entry.path, workspace)
        workspace.rename(entry.path)
