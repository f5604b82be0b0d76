"""From the ``class`` of a declaration to code, and which code a bundle may import."""

import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mdd_kedro.engine.code_fingerprint import Name
from mdd_kedro.engine.user_code import import_code, is_trusted
from mdd_kedro.errors import StudyError, a_few


def _is_declaration(value: Any) -> bool:
    return isinstance(value, dict) and "class" in value


def build(value: Any) -> Any:
    """An argument with each ``{class, args}`` in it replaced by that object."""
    if _is_declaration(value):
        return import_code(value["class"])(**build(value.get("args", {})))
    if isinstance(value, dict):
        return {name: build(item) for name, item in value.items()}
    return [build(item) for item in value] if isinstance(value, list) else value


def named_classes(value: Any) -> Iterator[str]:
    """Every ``class`` and ``regressor`` that a declaration names, at any depth."""
    if _is_declaration(value):
        yield from (own for key in ("class", "regressor") if isinstance(own := value.get(key), str))
    if isinstance(value, dict):
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from named_classes(item)


def code_names(declaration: dict[str, Any]) -> tuple[Name, ...]:
    """Where the code of a declaration starts, for its fingerprint."""
    objects = map(import_code, named_classes(declaration))
    return tuple(
        (one.__module__, getattr(one, "__qualname__", "*").partition(".")[0]) for one in objects
    )


def require_trusted(model: str, names: Iterable[str], trust: Collection[str]) -> None:
    """Raise unless each name is trusted itself, or is defined in a trusted module."""
    if untrusted := [name for name in names if not is_trusted(name, trust)]:
        raise StudyError(
            f"The bundle's model {model} would run code that you have not said you trust: "
            f"{a_few(untrusted)}. If you do, name it or its module, as in trust=[{untrusted[0]}]. "
            "Otherwise leave the model out with models=[...]."
        )


@contextmanager
def blaming(model: str, advice: str = "") -> Iterator[None]:
    """Say whose code an error comes from, and where."""
    try:
        yield
    except (StudyError, OSError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [
            one
            for one in frames
            if not {"site-packages", "mdd_kedro"} & set(Path(one.filename).parts)
        ]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        raise StudyError(
            f"estimators.{model} failed{place}: {type(error).__name__}: {error}{advice}"
        ) from error
