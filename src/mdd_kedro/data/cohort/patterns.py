"""From a pattern such as ``dti/{subject_id}.csv``, or a column of paths, to each subject's file."""

import glob
import os
import re
from pathlib import Path

import pandas as pd

from mdd_kedro.data.cohort import dpabi
from mdd_kedro.data.cohort.tables import is_missing
from mdd_kedro.errors import StudyError, a_few

_FIELD = re.compile(r"\{([^{}]*)\}")


def fields_of(pattern: str) -> set[str]:
    return set(_FIELD.findall(pattern))


def _resolve(text: str, folder: Path) -> str:
    return "" if is_missing(text) else str(folder / Path(text.replace("\\", "/")).expanduser())


def _expand(pattern: str, fields: dict[str, str], folder: Path) -> str:
    """Put a subject's fields into a pattern. A ``*`` must then match one file at most."""
    if any(not fields[name] for name in fields_of(pattern)):
        return ""
    path = _resolve(_FIELD.sub(lambda field: fields[field[1]], pattern), folder)
    if "*" not in pattern:
        return path
    matches = glob.glob("*".join(map(glob.escape, path.split("*"))))
    matches = [
        one for one in matches if not Path(one).name.startswith(dpabi.BY_PRODUCTS)
    ] or matches
    if len(matches) > 1:
        raise StudyError(
            f"The pattern {pattern} matches {a_few(sorted(matches), 2)}. Narrow it to one file."
        )
    return matches[0] if matches else path


def _fill(pattern: str, fields: dict[str, str], folder: Path) -> str:
    """The subject's file. If there is none, the ID is tried with or without BIDS's prefix."""
    if unknown := fields_of(pattern) - set(fields):
        raise StudyError(
            f"The pattern {pattern} uses {a_few(unknown)}, but the table has no such column."
        )
    path = _expand(pattern, fields, folder)
    if os.path.exists(path) or "*" in pattern:
        return path
    subject = fields["subject_id"]
    other = subject.removeprefix("sub-") if subject.startswith("sub-") else f"sub-{subject}"
    other_path = _expand(pattern, fields | {"subject_id": other}, folder)
    return other_path if os.path.exists(other_path) else path


def paths_of(
    table: pd.DataFrame,
    ids: "pd.Series[str]",
    source: tuple[str | None, str | None],
    atlas: str,
    folder: Path,
) -> list[str] | None:
    """Each row's file, from a ``source`` that is a pattern or else a column. ``None`` if no row has one."""
    pattern, column = source
    if pattern is None and column is None:
        return None
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.to_numpy().tolist()]
    paths = []
    for subject, row in zip(ids, rows, strict=True):
        text = pattern or row[column or ""]
        templated = pattern is not None or "{subject_id}" in text
        fields = row | {"subject_id": subject, "atlas": atlas}
        paths.append(_fill(text, fields, folder) if templated else _resolve(text, folder))
    return paths if any(paths) else None
