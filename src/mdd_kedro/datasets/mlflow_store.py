"""The MLflow store of a study: where it is, what it holds already, and how to write to it."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from mdd_kedro.engine.files import replacing

log = logging.getLogger(__name__)

_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",  # it is used only where the user's URI names one
}
# Without this, MLflow's viewer opens an experiment on its traces.
_RUNS_PAGE = "#/experiments/{}/runs?workflowType=machine_learning"
_LOCAL_VIEWER = "http://127.0.0.1:5000"
_TAGGED_RUNS = """
    SELECT tags.value FROM tags JOIN runs USING (run_uuid) JOIN experiments USING (experiment_id)
    WHERE tags.key = ? AND experiments.name = ? AND runs.status = 'FINISHED'
    AND runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage = 'active'
"""


@dataclass(frozen=True)
class Store:
    default_database: Path
    experiment: str

    @property
    def uri(self) -> str:
        return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{self.default_database}"

    @property
    def _database(self) -> Path | None:
        is_sqlite = self.uri.startswith("sqlite:///")
        return Path(self.uri.removeprefix("sqlite:///")) if is_sqlite else None

    def runs_page(self, experiment_id: str) -> str:
        """Where a browser shows the runs. A local store needs ``mlflow ui`` for that."""
        address = urlsplit(self.uri)
        is_served = address.scheme in ("http", "https")
        host = address.netloc.rpartition("@")[2]  # without a password
        server = f"{address.scheme}://{host}{address.path}" if is_served else _LOCAL_VIEWER
        return f"{server.rstrip('/')}/{_RUNS_PAGE.format(experiment_id)}"

    def known_values(self, tag: str) -> set[str]:
        """The tag's values among the finished runs, as far as that shows without loading MLflow.

        That takes seconds, which an up-to-date run is spared.
        """
        if not (self._database and self._database.is_file()):
            return set()
        try:
            with closing(sqlite3.connect(self._database)) as connection:
                return {
                    value for (value,) in connection.execute(_TAGGED_RUNS, (tag, self.experiment))
                }
        except sqlite3.Error:
            return set()

    @contextmanager
    def forgiving(self, what: str) -> Iterator[None]:
        """A study never fails for MLflow's sake. It says ``what`` was not logged."""
        for name, value in _SETTINGS.items():
            os.environ.setdefault(name, value)
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        try:
            yield
        except (MlflowException, SQLAlchemyError, OSError, ImportError) as error:
            log.warning(
                "MLflow is unavailable (%.200s), so %s not logged. The same command tries again.",
                error,
                what,
            )

    @contextmanager
    def opened(self) -> Iterator[tuple[Any, str]]:
        """A client, and the experiment's ID. A deleted experiment is restored."""
        from mlflow import MlflowClient

        with ExitStack() as held:
            artifacts = None
            if database := self._database:
                held.enter_context(FileLock(f"{database}.lock"))  # two that create it would collide
                artifacts = (database.resolve().parent / "mlartifacts").as_uri()
                if not database.exists():
                    _create_database(database, artifacts)
            client = MlflowClient(self.uri)
            found = client.get_experiment_by_name(self.experiment)
            if found is None:
                yield client, client.create_experiment(self.experiment, artifacts)
                return
            if found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)
            yield client, found.experiment_id


def _create_database(database: Path, artifacts: str) -> None:
    """MLflow makes its tables in many steps, and never opens a store that was left half-way."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with replacing(database) as draft:
        SqlAlchemyStore(f"sqlite:///{draft}", artifacts).engine.dispose()
