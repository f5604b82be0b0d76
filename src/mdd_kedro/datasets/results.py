"""The files in ``08_reporting/<study>/<atlas>/``. Each dataset maps atlas names to contents."""

import base64
import io
import json
import logging
import shutil
from pathlib import Path
from typing import Any, NewType

import pandas as pd
from kedro.io import AbstractDataset, DatasetError

from mdd_kedro.datasets.table import TableDataset
from mdd_kedro.engine.files import replacing, timestamp, write_atomically

log = logging.getLogger(__name__)

HISTORY = "history"
_PREVIEW_ROWS = 400
_PREVIEW_PIXELS = (1500, 1000)  # Kedro-Viz stretches any figure to this shape

# Kedro-Viz tells what a preview is by the name of its return type.
TablePreview = NewType("TablePreview", dict[str, Any])
ImagePreview = NewType("ImagePreview", str)


def _preview(table: pd.DataFrame) -> TablePreview:
    """A short table whole; of a long one, the first rows of each model."""
    if len(table) > _PREVIEW_ROWS:
        groups = table.groupby("model" if "model" in table else lambda _: 0, sort=False)
        table = groups.head(_PREVIEW_ROWS // groups.ngroups)
    return TablePreview(json.loads(table.to_json(orient="split", double_precision=3)))


class _PerAtlas(AbstractDataset[dict[str, Any], dict[str, Any]]):
    """Loads the atlases that have the file: of ``atlases``, or of the whole study if that is null."""

    def __init__(
        self,
        path: str,
        name: str,
        atlases: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self._path = Path(path)
        self._name = name
        self._atlases = atlases
        self.metadata = metadata

    def _files(self) -> dict[str, Path]:
        atlases = self._atlases or sorted(folder.name for folder in self._path.glob("*/"))
        return {a: file for a in atlases if (file := self._path / a / self._name).exists()}

    def _read(self, path: Path) -> Any:
        return path

    def _write(self, path: Path, content: Any) -> None:
        raise NotImplementedError

    def load(self) -> dict[str, Any]:
        return {atlas: self._read(path) for atlas, path in self._files().items()}

    def save(self, data: dict[str, Any]) -> None:
        for atlas, content in data.items():
            self._write(self._path / atlas / self._name, content)

    def _exists(self) -> bool:
        return bool(self._files())

    def _describe(self) -> dict[str, Any]:
        atlas = "+".join(self._atlases or ["*"])
        return {"filepath": self._path / atlas / self._name}


class AtlasTables(_PerAtlas):
    def _read(self, path: Path) -> pd.DataFrame:
        return TableDataset(str(path)).load()

    def _write(self, path: Path, content: pd.DataFrame) -> None:
        TableDataset(str(path)).save(content)

    def preview(self) -> TablePreview:
        return _preview(next(iter(self.load().values()), pd.DataFrame()))


class AtlasFile(_PerAtlas):
    """Saves text or a copy of a file, and loads as its path."""

    def _write(self, path: Path, content: Path | str) -> None:
        write_atomically(path, content if isinstance(content, str) else content.read_bytes())


class AtlasFigure(AtlasFile):
    def preview(self) -> ImagePreview:
        from PIL import Image, ImageOps

        png = io.BytesIO()
        if path := next(iter(self._files().values()), None):
            with Image.open(path) as figure:
                ImageOps.pad(figure, _PREVIEW_PIXELS, color="white").save(png, "PNG")
        return ImagePreview(base64.b64encode(png.getvalue()).decode())


class AtlasFolder(_PerAtlas):
    """Saves copies of files into a folder, and loads as its path."""

    def _write(self, path: Path, content: list[Path]) -> None:
        for file in content:
            with replacing(path / file.name) as draft:
                shutil.copyfile(file, draft)


class RunRecords(_PerAtlas):
    """``run.json``, which says what made the folder's results.

    Saving a record with another fingerprint first moves the earlier results into ``history/``, so
    results of different settings never mix and none is lost. ``new_run.json`` does the same for
    the files of ``predict``, whose names all start with ``new_``.
    """

    @property
    def _prefix(self) -> str:
        return self._name.removesuffix("run.json")

    def _owns(self, name: str) -> bool:
        return name != HISTORY and name[0] != "." and name.startswith("new_") == bool(self._prefix)

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            record = dict(json.loads(path.read_text("utf-8")))
        except (OSError, ValueError):
            record = {}
        return record | {"folder": str(path.parent)}

    def _write(self, path: Path, content: dict[str, Any]) -> None:
        earlier = self._read(path)
        folder = path.parent
        if earlier.get("fingerprint") != content["fingerprint"]:
            self._archive(
                folder,
                f"{earlier.get('started', timestamp())}_{earlier.get('fingerprint', '')[:8]}",
            )
            write_atomically(path, json.dumps(content | {"started": timestamp()}, indent=2))
        if content["simulated"]:
            write_atomically(
                folder / f"{self._prefix}SIMULATED.txt", "These results come from simulated data.\n"
            )

    def _archive(self, folder: Path, name: str) -> None:
        """The record moves last: after a crash half-way, the next run finishes the same move."""
        items = [p for p in folder.glob("*") if self._owns(p.name)]
        target = folder / HISTORY / name
        for item in sorted(items, key=lambda item: item.name == self._name):
            target.mkdir(parents=True, exist_ok=True)
            shutil.move(item, target / item.name)
        if items:
            log.info("The settings or data have changed. Earlier results are now in %s", target)


Earlier = dict[str, dict[str, Any]]
"""By a file's name without its ending, and then by atlas."""


class EarlierResults(AbstractDataset[None, Earlier]):
    """What earlier runs left among the results of any of the study's atlases."""

    def __init__(self, path: str, names: list[str], metadata: dict[str, Any] | None = None) -> None:
        self._path = path
        self._names = names
        self.metadata = metadata

    def load(self) -> Earlier:
        tables = {name: AtlasTables(self._path, f"{name}.csv").load() for name in self._names}
        return tables | {"run": RunRecords(self._path, "run.json").load()}

    def save(self, data: None) -> None:
        raise DatasetError("Earlier results are read-only.")

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._path}


class StudyTables(AbstractDataset[dict[str, pd.DataFrame], dict[str, pd.DataFrame]]):
    """The tables that span a study's atlases, by name."""

    def __init__(self, path: str, metadata: dict[str, Any] | None = None) -> None:
        self._path = Path(path)
        self.metadata = metadata

    def load(self) -> dict[str, pd.DataFrame]:
        return {
            path.stem: TableDataset(str(path)).load()
            for path in sorted(self._path.glob("[!.]*.csv"))
        }

    def save(self, data: dict[str, pd.DataFrame]) -> None:
        for earlier in self._path.glob("table[4-7]_*.csv"):
            if earlier.stem not in data:  # the metrics that it was made from are in a history
                earlier.unlink()
        for name, table in data.items():
            TableDataset(str(self._path / f"{name}.csv")).save(table)

    def preview(self) -> TablePreview:
        return _preview(self.load().get("table6_all_models", pd.DataFrame()))

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._path}
