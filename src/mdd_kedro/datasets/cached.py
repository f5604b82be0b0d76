"""The cache in the catalog: a stage's results, by partition."""

from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset

from mdd_kedro.engine.scheduler import Scheduler
from mdd_kedro.engine.stage import Entries, Stage, read_index, write_index
from mdd_kedro.errors import StudyError


class CachedPartitions(AbstractDataset[Entries, Entries]):
    """Handles on a stage's results, which the node that returns them has made or found.

    ``<selection>.json`` says which result each partition has under the latest settings for that
    selection of atlases. Results of earlier settings stay, so going back to them costs nothing.
    """

    def __init__(
        self, path: str, selection: str, title: str, metadata: dict[str, Any] | None = None
    ) -> None:
        self._index = Path(path, f"{selection}.json")
        self._title = title
        self.metadata = metadata

    def stage(self, scheduler: Scheduler) -> Stage:
        """Where and how this dataset's node runs its tasks."""
        return Stage(self._index, self._title, scheduler)

    def save(self, data: Entries) -> None:
        write_index(self._index, data)

    def load(self) -> Entries:
        if not self._index.exists():
            raise StudyError(
                f"{self._index} does not exist. Run the whole pipeline once, with these parameters."
            )
        return read_index(self._index)

    def _exists(self) -> bool:
        return self._index.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._index.parent, "index": self._index.name}
