"""A stage: tasks of one kind, whose results lie side by side in one folder of the cache."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mdd_kedro.engine.files import write_atomically
from mdd_kedro.engine.scheduler import Scheduler
from mdd_kedro.engine.store import Entry, Task, build
from mdd_kedro.errors import StudyError

log = logging.getLogger(__name__)

Entries = dict[str, Entry]


def write_index(index: Path, entries: Entries) -> None:
    """Note which result each partition has under the latest settings. Earlier results stay."""
    write_atomically(index, json.dumps({name: entry.key for name, entry in entries.items()}))


def read_index(index: Path) -> Entries:
    keys = json.loads(index.read_text("utf-8"))
    return {name: Entry(index.parent / key) for name, key in keys.items()}


def _build_on_worker(task: Task, entry: Entry) -> None:
    if not entry.path.parent.is_dir():
        raise StudyError(
            f"A worker cannot see {entry.path.parent}. Put data_dir on shared storage."
        )
    build(task, entry)


@dataclass(frozen=True)
class Stage:
    index: Path  # in the stage's folder
    title: str
    scheduler: Scheduler

    def entry(self, task: Task) -> Entry:
        """Where its result lies, or will."""
        return Entry(self.index.parent / task.key)

    def run(self, tasks: Mapping[str, Task]) -> Entries:
        """Run the tasks that have no sound result yet, and return handles on all results."""
        entries = {name: self.entry(task) for name, task in tasks.items()}
        distinct = {task.key: (task, entries[name]) for name, task in tasks.items()}
        pending = [(task, entry) for task, entry in distinct.values() if not entry.is_sound()]
        for _, entry in pending:
            if entry.path.exists():
                log.warning("%s is damaged and will be rebuilt.", entry.path)
        if reused := len(distinct) - len(pending):
            log.info("%s: %d up to date", self.title, reused)
        write_index(self.index, entries)  # first, so that a crash leaves nothing that looks stale
        for task, entry in pending:
            if not task.on_worker:
                build(task, entry)
        for with_torch in (False, True):
            calls = [
                partial(_build_on_worker, task, entry)
                for task, entry in pending
                if task.on_worker and task.with_torch == with_torch
            ]
            self.scheduler.run(calls, self.title, with_torch)
        return entries
