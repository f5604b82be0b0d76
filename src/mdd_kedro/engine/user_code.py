"""The user's own code, by its dotted name."""

import sys
from collections.abc import Collection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mdd_kedro.errors import StudyError


def import_code(source: Any) -> Any:
    """What a dotted name stands for. The working directory is searched after all installed code."""
    if not isinstance(source, str):
        return source
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return resolve_name(source)
    except (ImportError, AttributeError, ValueError) as error:
        raise StudyError(
            f"The class {source} cannot be imported: {error}. Name it as <module>.<class>, with "
            "the module installed or in the working directory."
        ) from error


def is_trusted(name: str, trust: Collection[str]) -> bool:
    """A dotted name can lead out of a module, as ``mine.os.system`` does, so its end counts too."""
    if name in trust:
        return True
    modules = tuple(f"{one}." for one in trust)
    if not name.startswith(modules):
        return False
    return f"{getattr(import_code(name), '__module__', '')}.".startswith(modules)
