"""Workers as SLURM jobs, watched so that a run never waits for one that cannot come."""

import getpass
import logging
import subprocess
import time
from typing import Any

from distributed import SchedulerPlugin

from mdd_kedro.errors import StudyError

log = logging.getLogger(__name__)

POLL_SECONDS = 10
_SECONDS_TO_CONNECT = 600
_TRIES_PER_WORKER = 3
_MOST_SILENT_POLLS = 30
_NEVER_STARTS = (
    "PartitionTimeLimit",
    "PartitionNodeLimit",
    "PartitionConfig",
    "BadConstraints",
)
_OVER_A_LIMIT = ("PerJob", "PerNode")  # as in QOSMaxWallDurationPerJobLimit
_KEPT = "Finished folds are kept."


def _call(*command: str, text: str | None = None) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise StudyError(
            f"There is no {command[0]} here. Start the run on a node of the cluster."
        ) from None


class _FirstContact(SchedulerPlugin):
    has_happened = False

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self.has_happened = True


class Jobs:
    """Keeps ``wanted`` jobs in the queue. dask-jobqueue writes their script, but misses their end."""

    def __init__(self, cluster: Any, wanted: int, host: str) -> None:
        self._script = cluster.job_script().replace("dummy-name", "$SLURM_JOB_ID")
        self._wanted = wanted
        self._host = host
        self._contact = _FirstContact()
        cluster.scheduler.add_plugin(self._contact)
        self._ids: set[str] = set()
        self._ended_without_result = 0
        self._silent_polls = 0
        self._first_start: float | None = None
        self._told = "None"  # SLURM has not looked at the job yet

    def submit(self) -> None:
        """A refusal matters only if it leaves no job at all."""
        while len(self._ids) < self._wanted:
            answer = _call("sbatch", "--parsable", text=self._script)
            if answer.returncode:
                if self._ids:
                    return
                why = " ".join(answer.stderr.split())
                raise StudyError(f"SLURM refused the job: {why}. Change cluster.slurm. {_KEPT}")
            self._ids.add(answer.stdout.strip().partition(";")[0])

    def note_result(self) -> None:
        self._ended_without_result = 0

    def check(self) -> None:
        """Replace the jobs that have ended, or raise the reason why no result can come."""
        answer = _call("squeue", "--noheader", f"--user={getpass.getuser()}", "--format=%i|%T|%r")
        self._silent_polls = self._silent_polls + 1 if answer.returncode else 0
        if self._silent_polls > _MOST_SILENT_POLLS:
            raise StudyError(f"SLURM does not answer: {answer.stderr.strip()}. {_KEPT}")
        if answer.returncode:
            return
        rows = (line.split("|", 2) for line in answer.stdout.splitlines())
        states = {job: rest for job, *rest in rows if job in self._ids and rest[0] != "COMPLETING"}
        waiting = [reason for state, reason in states.values() if state == "PENDING"]
        self._require_start(waiting, are_all=len(waiting) == len(self._ids))
        ended = self._ids - set(states)
        self._require_contact(ended, is_running=len(waiting) < len(states))
        if ended:
            self._replace(ended)

    def _require_start(self, reasons: list[str], are_all: bool) -> None:
        for reason in reasons:
            if reason.startswith(_NEVER_STARTS) or any(word in reason for word in _OVER_A_LIMIT):
                raise StudyError(
                    f"SLURM will never start the job: {reason}. Change cluster.slurm. {_KEPT}"
                )
        if are_all and reasons and reasons[0] != self._told:
            self._told = reasons[0]
            log.info("Waiting in SLURM's queue. Its reason: %s", self._told)

    def _require_contact(self, ended: set[str], is_running: bool) -> None:
        if self._contact.has_happened:
            return
        if is_running and self._first_start is None:
            self._first_start = time.monotonic()
        waited = time.monotonic() - (self._first_start or time.monotonic())
        if ended or waited > _SECONDS_TO_CONNECT:
            raise StudyError(
                f"SLURM job {min(ended or self._ids)} never reached this machine at {self._host}. Set "
                "cluster.host to an address of it that the nodes can reach. If it is one, the job's "
                f"log says what failed. {_KEPT}"
            )

    def _replace(self, ended: set[str]) -> None:
        self._ids -= ended
        self._ended_without_result += len(ended)
        if self._ended_without_result > _TRIES_PER_WORKER * self._wanted:
            raise StudyError(
                "SLURM's jobs keep ending before a task is done. Raise cluster.slurm.walltime or "
                f"cluster.slurm.memory; their logs say which. {_KEPT}"
            )
        log.info("SLURM job %s has ended. A new one takes over its work.", ", ".join(sorted(ended)))
        self.submit()

    def cancel(self) -> None:
        if self._ids:
            _call("scancel", *self._ids)
