"""What the cache takes up on disk, and freeing what the latest settings no longer use."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from mdd_kedro.locks import lock_results

_ENTRY = re.compile(r"[0-9a-f]{20}(\.partial)?")


@dataclass(frozen=True)
class Cached:
    study: str
    stage: str
    path: Path
    in_use: bool

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.path.rglob("*") if file.is_file())


def entries(data_dir: Path, study: str | None = None) -> Iterator[Cached]:
    """Only folders that the cache made are listed: never a report, a bundle or a user's file."""
    for stage in sorted(data_dir.glob("0[1-7]_*/*/*/")):
        folders = [path for path in stage.glob("*/") if _ENTRY.fullmatch(path.name)]
        indexes = list(stage.glob("[!.]*.json"))
        if folders and indexes and study in (None, stage.parent.name):
            used = {
                key for index in indexes for key in json.loads(index.read_text("utf-8")).values()
            }
            yield from (
                Cached(stage.parent.name, stage.name, path, path.stem in used) for path in folders
            )


def free(data_dir: Path, study: str | None, everything: bool) -> int:
    """Delete stale entries, or all; return the bytes freed. Refuses while a study is running."""
    with ExitStack() as locks:
        for folder in data_dir.glob("08_reporting/*/*/"):
            if study in (None, folder.parent.name):
                lock_results(folder, locks)
        freed = 0
        for entry in list(entries(data_dir, study)):
            if everything or not entry.in_use:
                freed += entry.size
                shutil.rmtree(entry.path)
                entry.path.with_suffix(".lock").unlink(missing_ok=True)
    return freed
