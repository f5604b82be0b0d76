"""The text after ``--params``."""

import json
import os
import re
from collections.abc import Callable
from typing import Any

import click

from mdd_kedro.errors import StudyError
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.dotted import nest

_PATHS = Parameters().where(lambda use: use.path)
_SINGLE_PATHS = {name for name, default in _PATHS.items() if not isinstance(default, list)}
_MODALITY_PATH = re.compile(r"modalities\.\w+\.path")
_UNTYPED = re.compile(r"estimators\.\w+\.(args|search)\.")

_ASSIGNMENT = re.compile(r"\s*([A-Za-z_][\w.]*)\s*[=:](?![\\])(.*)", re.DOTALL)
_QUOTED = r""""[^"]*"|'[^']*'"""
_PIECE = re.compile(
    rf"""(?:\s*[A-Za-z_][\w.]*\s*[=:])?\s*(?:{_QUOTED}|\[(?:{_QUOTED}|[^\]])*\])\s*(?=,|$)|[^,]+"""
)
"""Up to the next comma that is not inside a quoted value or a list."""

DRY_RUN = "dry_run"
"""Not a parameter of the study: by this name, the command hands its flag to the loader and the hooks."""


def _rejoined(pieces: list[str]) -> list[str]:
    """A shell removes quotes, so pieces that together name an existing path are one value."""
    for end in range(len(pieces), 1, -1):
        if os.path.exists(os.path.expanduser(joined := ",".join(pieces[:end]).strip())):
            return [joined, *_rejoined(pieces[end:])]
    return pieces[:1] + _rejoined(pieces[1:]) if pieces else []


def _literal(text: str) -> Any:
    """A number or a truth value if the text is one: an estimator's arguments have no declared type."""
    try:
        return json.loads(text.lower())
    except ValueError:
        return text


def _value(text: str, convert: Callable[[str], Any]) -> Any:
    """Values stay text until their parameter's type converts them, so ``study=007`` keeps its zeros."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        items = _rejoined(_PIECE.findall(text[1:-1]))
        return [_value(item, convert) for item in items if item.strip()]
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return None if text in ("null", "None") else convert(text)


def _assignments(text: str) -> dict[str, Any]:
    pieces: dict[str, list[str]] = {}
    current = None
    for piece in filter(str.strip, _PIECE.findall(text)):
        if match := _ASSIGNMENT.fullmatch(piece):
            current = pieces[match[1]] = [match[2]]
        elif current is not None:
            current.append(piece)
        else:
            raise click.BadParameter(f"'{piece}' is not of the form name=value.")
    flat = {}
    for name, own in pieces.items():
        is_one_path = name in _SINGLE_PATHS or _MODALITY_PATH.fullmatch(name)
        items = [",".join(own)] if is_one_path else _rejoined(own)
        values = [_value(item, _literal if _UNTYPED.match(name) else str) for item in items]
        flat[name] = values if len(values) > 1 else values[0]
    return flat


def parse_params(text: str) -> dict[str, Any]:
    """Read ``a=1,b.c:2,d=[x,y]``. The brackets are optional: ``d=x,y`` is the same list."""
    try:
        return nest(_assignments(text))
    except StudyError as error:
        raise click.BadParameter(str(error)) from None
