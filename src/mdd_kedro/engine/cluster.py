"""Dask clusters: on this machine, at an address, or through SLURM."""

import ipaddress
import logging
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import urlsplit

import dask
from distributed import Client, Future, Nanny, Scheduler, Security, SpecCluster

from mdd_kedro.engine import slurm
from mdd_kedro.errors import StudyError
from mdd_kedro.parameters import ClusterParams

log = logging.getLogger(__name__)

_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


class _Tls(Security):
    """Dask hangs up without TLS's goodbye, and OpenSSL's protest at that meets a broken pipe.

    Python can leave that error in the thread's queue, where it breaks every other connection
    (CPython's issue 148594).
    Dask's messages carry their length, so one that was cut short is still noticed.
    """

    @staticmethod
    def _lenient(arguments: dict[str, Any]) -> dict[str, Any]:
        arguments["ssl_context"].options |= ssl.OP_IGNORE_UNEXPECTED_EOF
        return arguments

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return self._lenient(Security.get_connection_args(self, role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return self._lenient(Security.get_listen_args(self, role))


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _existing(params: ClusterParams) -> Client:
    address = str(params.address)
    url = urlsplit(address if "://" in address else f"tcp://{address}")
    files = (params.tls_ca, params.tls_cert, params.tls_key)
    if url.scheme != "tls" and not _is_loopback(url.hostname):
        raise StudyError(
            f"cluster.address={address} would send patient data unencrypted. Use a tls:// address."
        )
    if url.scheme == "tls" and not all(file and Path(file).is_file() for file in files):
        raise StudyError(
            "A tls:// address needs the files cluster.tls_ca, cluster.tls_cert and cluster.tls_key."
        )
    keys = dict(zip(("tls_ca_file", "tls_client_cert", "tls_client_key"), files, strict=True))
    try:
        return Client(
            address,
            security=_Tls(require_encryption=True, **keys) if url.scheme == "tls" else None,
            timeout=20,
        )
    except OSError as error:
        raise StudyError(
            f"No Dask scheduler answers at cluster.address={address}. Start it, or check the address."
        ) from error


def local_workers(
    workers: int, gpus: list[str], options: dict[str, Any]
) -> dict[int, dict[str, Any]]:
    """One single-task process each. GPUs are dealt out in turn."""
    own = {
        "nthreads": 1,
        "memory_limit": 0,
        "silence_logs": logging.CRITICAL,  # a worker that is told twice to stop reports its own death
        "config": {"logging": {"distributed": "error"}},
    }
    envs = [{"CUDA_VISIBLE_DEVICES": gpus[i % len(gpus)]} if gpus else {} for i in range(workers)]
    return {
        i: {"cls": Nanny, "options": options | own | {"env": env}} for i, env in enumerate(envs)
    }


def _local(workers: int, gpus: list[str]) -> SpecCluster:
    """Even on loopback there is TLS with throwaway keys, or other users of the machine could connect."""
    security = _Tls.temporary()
    options = {"host": "127.0.0.1", "protocol": "tls://", "security": security} | _NO_DASHBOARD
    scheduler = {"cls": Scheduler, "options": options | {"port": 0}}
    return SpecCluster(
        local_workers(workers, gpus, options),
        scheduler,
        security=security,
        silence_logs=logging.ERROR,
    )


def slurm_cluster(params: ClusterParams, keys_folder: str) -> Any:
    """Workers read their throwaway TLS keys from ``keys_folder``, on shared storage."""
    from dask_jobqueue.slurm import SLURMCluster

    scheduler = {"host": params.host} | _NO_DASHBOARD
    job: dict[str, Any] = {"processes": 1, **(params.slurm or {})}
    listening = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    listening += ["--host", params.host] if _is_loopback(params.host) else []
    job["worker_extra_args"] = [*job.get("worker_extra_args", []), *listening]
    try:
        # --params gives these as text.
        job |= {name: int(job[name]) for name in ("cores", "processes") if name in job}
        return SLURMCluster(
            **job,
            security=_Tls.temporary(),
            shared_temp_directory=keys_folder,
            scheduler_options=scheduler,
        )
    except (TypeError, ValueError) as error:
        raise StudyError(f"cluster.slurm is not accepted by dask-jobqueue: {error}") from error


@dataclass(frozen=True)
class Connection:
    client: Client
    jobs: slurm.Jobs | None = None

    def finished[T](self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Each call's number and result, as they come."""
        numbers = {self.client.submit(call, pure=False): i for i, call in enumerate(calls)}
        done: SimpleQueue[Future[T]] = SimpleQueue()
        for future in numbers:
            future.add_done_callback(done.put)
        checked = time.monotonic()
        while numbers:
            try:
                future = done.get(timeout=slurm.POLL_SECONDS)
            except Empty:
                pass
            else:
                if self.jobs:
                    self.jobs.note_result()
                yield numbers.pop(future), future.result()
            if self.jobs and numbers and time.monotonic() - checked >= slurm.POLL_SECONDS:
                self.jobs.check()
                checked = time.monotonic()


def connect(
    params: ClusterParams, workers: int, gpus: list[str], shared: Path, resources: ExitStack
) -> Connection:
    """``resources`` closes it, and any cluster that was started for it."""
    logging.getLogger("distributed").setLevel(logging.ERROR)
    resources.enter_context(dask.config.set({"distributed.scheduler.worker-ttl": None}))
    jobs = None
    if params.address:
        client = _existing(params)
        if not client.nthreads():
            log.info("Waiting for a worker to join the scheduler at %s.", params.address)
    elif params.slurm is not None:
        cluster = resources.enter_context(slurm_cluster(params, str(shared)))
        jobs = slurm.Jobs(cluster, workers, params.host)
        resources.callback(jobs.cancel)
        jobs.submit()
        client = Client(cluster)
    else:
        client = Client(resources.enter_context(_local(workers, gpus)))
    resources.callback(client.close)
    return Connection(client, jobs)
