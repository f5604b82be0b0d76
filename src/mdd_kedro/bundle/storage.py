"""A bundle on disk: numbers in safetensors, all else in JSON, and no pickle anywhere."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import numpy as safetensors

from mdd_kedro import __version__
from mdd_kedro.arrays import Array
from mdd_kedro.bundle.card import render_card
from mdd_kedro.bundle.migrations import migrate
from mdd_kedro.engine.files import (
    is_sound_zip,
    remove_drafts,
    replacing,
    timestamp,
    write_atomically,
)
from mdd_kedro.errors import StudyError
from mdd_kedro.validation.model import Model

FORMAT = 6
_MANIFEST = "bundle.json"
_ARRAYS = "arrays.safetensors"
_CARD = "model_card.md"


class Stored(NamedTuple):
    description: dict[str, Any]
    arrays: dict[str, Array]
    register: dict[str, Array]  # recognises the training subjects; empty if it is not at hand


def shareable(stored: Stored) -> Stored:
    """The bundle without its register, and without the models that may hold training people's data."""
    private = stored.description["private_models"]
    prefixes = tuple(f"{Model.family}.{name}." for name in private)
    arrays = {name: array for name, array in stored.arrays.items() if not name.startswith(prefixes)}
    models = [name for name in stored.description["models"] if name not in private]
    return Stored(stored.description | {"models": models, "private_models": []}, arrays, {})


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


def register_file(folder: Path) -> Path:
    """Beside the bundle, so that copying the bundle's folder shares nothing about any person."""
    folder = folder.absolute()
    return folder.with_name(f"{folder.name}.private.npz")


def _read_register(folder: Path, checksum: str) -> dict[str, Array]:
    """Empty unless the file is there, is sound, and was written for these very arrays."""
    if not is_sound_zip(register_file(folder)):
        return {}
    with np.load(register_file(folder)) as stored:
        register = dict(stored)
    return register if str(register.pop("bundle", "")) == checksum else {}


def read(folder: Path) -> Stored:
    """Return the verified content, in the present format."""
    manifest = read_manifest(folder)
    content = (folder / _ARRAYS).read_bytes() if (folder / _ARRAYS).is_file() else b""
    if hashlib.sha256(content).hexdigest() != manifest["arrays_sha256"]:
        raise _damaged(folder, f"{_ARRAYS} is missing or does not match its checksum")
    texts = {name: np.array(value, str) for name, value in manifest["texts"].items()}
    arrays = safetensors.load(content) | texts
    inside = migrate(manifest["format"], manifest["description"], arrays)
    register = inside or _read_register(folder, manifest["arrays_sha256"])
    return Stored(manifest["description"], arrays, register)


def _set_aside(folder: Path) -> None:
    """Move an earlier bundle to ``history/``, with its register. Any other folder is left alone."""
    if not (folder / _MANIFEST).is_file():
        if any(folder.iterdir()):
            raise StudyError(f"{folder} holds other files. Save the bundle in a folder of its own.")
        folder.rmdir()
        return
    earlier = folder.parent / "history" / f"{timestamp()}_{folder.name}"
    earlier.parent.mkdir(exist_ok=True)
    folder.rename(earlier)
    if register_file(folder).exists():
        register_file(folder).rename(register_file(earlier))


def _write_folder(folder: Path, files: dict[str, bytes]) -> None:
    if all(
        (folder / name).is_file() and (folder / name).read_bytes() == new
        for name, new in files.items()
    ):
        return
    draft = folder.with_name(f".draft-{folder.name}")
    try:
        for name, new in files.items():
            write_atomically(draft / name, new)
        remove_drafts(draft)
        if folder.exists():
            _set_aside(folder)
        draft.rename(folder)
    finally:
        for name in files:
            (draft / name).unlink(missing_ok=True)
        with suppress(OSError):
            draft.rmdir()


def write(folder: Path, stored: Stored) -> None:
    """Write the folder in one step, and the register beside it."""
    arrays = stored.arrays
    texts = {name: array.tolist() for name, array in arrays.items() if array.dtype.kind == "U"}
    content = safetensors.save(
        {name: np.array(a, order="C") for name, a in arrays.items() if name not in texts}
    )
    checksum = hashlib.sha256(content).hexdigest()
    manifest = {
        "format": FORMAT,
        "written_by": f"mdd_kedro {__version__}",
        "description": stored.description,
        "texts": texts,
        "arrays_sha256": checksum,
    }
    files = {
        _ARRAYS: content,
        _CARD: render_card(stored.description).encode(),
        _MANIFEST: json.dumps(manifest | {"checksum": _checksum(manifest)}, indent=1).encode(),
    }
    _write_folder(folder.absolute(), files)
    if stored.register:
        with replacing(register_file(folder)) as draft:
            draft.touch(0o600)
            np.savez(draft, allow_pickle=False, bundle=np.array(checksum), **stored.register)
