"""MLflow runs: a parent per atlas and model, a child per fold."""

import logging
import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset

from mdd_kedro.datasets.mlflow_store import Store

log = logging.getLogger(__name__)

_KEY = "mdd_kedro.fingerprint"
_FILES_KEY = "mdd_kedro.files"


@dataclass(frozen=True)
class Run:
    name: str
    params: dict[str, Any]
    tags: dict[str, str]
    metrics: dict[str, float]
    seconds: float = 0.0
    curves: dict[str, list[float]] = field(default_factory=dict)
    children: list["Run"] = field(default_factory=list)
    artifacts: dict[str, str] = field(default_factory=dict)
    bundle: Path | None = None


@dataclass(frozen=True)
class Attachment:
    """Files for a logged run."""

    run_key: str
    key: str  # a fingerprint of both
    files: dict[Path, str | None]  # each with its folder among the artifacts


Runs = dict[str, Callable[[], Run]]
"""By fingerprint. A run is put together only if it has yet to be logged."""


class _InStore[T](AbstractDataset[T, list[str]]):
    """Loads as the fingerprints of what is known to be logged."""

    tag: str

    def __init__(
        self, filepath: str, experiment: str, metadata: dict[str, Any] | None = None
    ) -> None:
        self._store = Store(Path(filepath), str(experiment))
        self.metadata = metadata

    def load(self) -> list[str]:
        return sorted(self._store.known_values(self.tag))

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._store.default_database, "experiment": self._store.experiment}


class MlflowRuns(_InStore[Runs]):
    """Logs each run once, and replaces one that a crash left open."""

    tag = _KEY

    def save(self, data: Runs) -> None:
        known = self._store.known_values(_KEY)
        if not (pending := [key for key in data if key not in known]):
            return
        what = "the run was" if len(pending) == 1 else f"{len(pending)} runs were"
        with self._store.forgiving(what), self._store.opened() as (client, experiment):
            for key in pending:
                found = _find(client, experiment, key)
                if not any(run.info.status == "FINISHED" for run in found):
                    run = data[key]()
                    _delete_unfinished(client, experiment, run.tags["atlas"])
                    _create(client, experiment, run, {_KEY: key})
            log.info(
                "Logged to MLflow, experiment '%s'. `mlflow ui` shows the runs at %s",
                self._store.experiment,
                self._store.runs_page(experiment),
            )


class MlflowFiles(_InStore[list[Attachment]]):
    tag = _FILES_KEY

    def save(self, data: list[Attachment]) -> None:
        known = self._store.known_values(_FILES_KEY)
        if not (pending := [one for one in data if one.key not in known]):
            return
        what = "the report and its figures were"
        with self._store.forgiving(what), self._store.opened() as (client, experiment):
            for attachment in pending:
                for run in _find(client, experiment, attachment.run_key):
                    if run.data.tags.get(_FILES_KEY) != attachment.key:
                        for file, folder in attachment.files.items():
                            client.log_artifact(run.info.run_id, file, folder)
                        client.set_tag(run.info.run_id, _FILES_KEY, attachment.key)


def _find(client: Any, experiment: str, key: str) -> list[Any]:
    return list(client.search_runs([experiment], f"tags.`{_KEY}` = '{key}'"))


def _delete_unfinished(client: Any, experiment: str, atlas: str) -> None:
    """Another atlas's may be of a run that is still going."""
    for run in client.search_runs([experiment], "attributes.status = 'RUNNING'"):
        if run.data.tags.get("atlas") == atlas and _KEY in run.data.tags:
            _delete(client, run)


def _delete(client: Any, run: Any) -> None:
    parent = f"tags.`mlflow.parentRunId` = '{run.info.run_id}'"
    for child in client.search_runs([run.info.experiment_id], parent):
        _delete(client, child)
    client.delete_run(run.info.run_id)


def _log_bundle(client: Any, run_id: str, folder: Path) -> None:
    """Log it as ``runs:/<run ID>/model``. Whatever is about its training subjects stays behind."""
    from mlflow.pyfunc import save_model

    from mdd_kedro.bundle import storage

    shared = storage.shareable(storage.read(folder))
    if not shared.description["models"]:
        return
    with tempfile.TemporaryDirectory() as scratch:
        model = f"{scratch}/model"
        loader = "mdd_kedro.bundle.mlflow_model"
        storage.write(Path(scratch, "bundle"), shared)
        save_model(
            model,
            loader_module=loader,
            data_path=f"{scratch}/bundle",
            pip_requirements=[],
            model_config={"trust": []},
        )
        client.log_artifacts(run_id, model, "model")


def _create(client: Any, experiment: str, run: Run, tags: dict[str, str]) -> None:
    """The run is dated so that it lasts as long as its work did."""
    from mlflow.entities import Dataset, DatasetInput, Metric, Param

    now = int(time.time() * 1000)
    started = now - round(1000 * run.seconds)
    run_id = client.create_run(experiment, started, run.tags | tags, run.name).info.run_id
    metrics = [
        Metric(name, value, now, 0) for name, value in run.metrics.items() if math.isfinite(value)
    ]
    metrics += [
        Metric(name, v, now, epoch)
        for name, curve in run.curves.items()
        for epoch, v in enumerate(curve, 1)
    ]
    client.log_batch(
        run_id, metrics, [Param(name, str(value)) for name, value in run.params.items()]
    )
    if run.tags["simulated"] == "true":  # the list of runs has a column for this
        client.log_inputs(run_id, [DatasetInput(Dataset("SIMULATED", "data", "code", "{}"))])
    for name, text in run.artifacts.items():
        client.log_text(run_id, text, name)
    if run.bundle:
        _log_bundle(client, run_id, run.bundle)
    for child in run.children:
        _create(client, experiment, child, {"mlflow.parentRunId": run_id})
    client.set_terminated(run_id, end_time=now)
