"""A bundle on disk: numbers in safetensors, all else in JSON, and no pickle anywhere."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from mdd_kedro import __version__
from mdd_kedro.arrays import Array
from mdd_kedro.errors import StudyError
from mdd_kedro.files import timestamp, write_atomically

FORMAT = 2
_MANIFEST, _ARRAYS, _CARD = "bundle.json", "arrays.safetensors", "model_card.md"


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _damaged(folder: Path, why: str) -> StudyError:
    return StudyError(
        f"The bundle {folder} is damaged: {why}. Copy it again, or rerun final_model."
    )


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / _MANIFEST).is_file():
        raise StudyError(
            f"bundle={folder} has no {_MANIFEST}. Give the folder that final_model wrote."
        )
    try:
        manifest = dict(json.loads((folder / _MANIFEST).read_text("utf-8")))
        if manifest["format"] > FORMAT:
            raise StudyError(
                f"The bundle {folder} has format {manifest['format']}, and mdd_kedro {__version__} "
                f"reads formats up to {FORMAT}. Upgrade mdd_kedro."
            )
        if manifest.pop("checksum") != _checksum(manifest):
            raise _damaged(folder, f"{_MANIFEST} has been changed")
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{_MANIFEST} is unreadable") from error
    return manifest


def read(folder: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the description and the arrays, both verified."""
    manifest = read_manifest(folder)
    content = (folder / _ARRAYS).read_bytes() if (folder / _ARRAYS).is_file() else b""
    if hashlib.sha256(content).hexdigest() != manifest["arrays_sha256"]:
        raise _damaged(folder, f"{_ARRAYS} is missing or does not match its checksum")
    texts = {name: np.array(value, str) for name, value in manifest["texts"].items()}
    if manifest["format"] == 1 and "ensemble.kinds" in texts:
        # Each ridge was a member of its own, and the network read plain tangent edges.
        texts["ensemble.members"] = texts["ensemble.kinds"]
        texts["ensemble.node_view"] = np.array("tangent")
    return manifest["description"], safetensors.load(content) | texts


def write(folder: Path, description: dict[str, Any], arrays: dict[str, Array], card: str) -> None:
    """Write the folder in one step. Another bundle in its place is moved to ``history/``."""
    texts = {name: array.tolist() for name, array in arrays.items() if array.dtype.kind == "U"}
    content = safetensors.save(
        {name: np.array(a, order="C") for name, a in arrays.items() if name not in texts}
    )
    manifest = {
        "format": FORMAT,
        "written_by": f"mdd_kedro {__version__}",
        "description": description,
        "texts": texts,
        "arrays_sha256": hashlib.sha256(content).hexdigest(),
    }
    files = {
        _ARRAYS: content,
        _CARD: card.encode(),
        _MANIFEST: json.dumps(manifest | {"checksum": _checksum(manifest)}, indent=1).encode(),
    }
    if all(
        (folder / name).is_file() and (folder / name).read_bytes() == new
        for name, new in files.items()
    ):
        return
    draft = folder.with_name(f".draft-{folder.name}")
    shutil.rmtree(draft, ignore_errors=True)
    for name, new in files.items():
        write_atomically(draft / name, new)
    if folder.exists():
        (folder.parent / "history").mkdir(exist_ok=True)
        folder.rename(folder.parent / "history" / f"{timestamp()}_{folder.name}")
    draft.rename(folder)
