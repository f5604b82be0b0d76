"""Time series in a text file, with or without a header."""

import re
from pathlib import Path

from mdd_kedro.data.cohort import limits
from mdd_kedro.data.cohort.number_text import (
    COMMENT,
    NUMBER,
    cells_of,
    common_width,
    is_data,
    parse_numbers,
    read_lines,
    separator_of,
)
from mdd_kedro.data.cohort.records import Note, SeriesFile
from mdd_kedro.errors import FlawedScan

_LETTER = re.compile(r"[^\W\d_eE]")
_TITLE_LINES = 20


def _text_columns(body: list[str], separator: str | None) -> list[int]:
    """The columns that hold words from the first rows to the last, such as remarks."""
    words = None
    for line in (body[-1], *body[1:4]):
        if words is None and not _LETTER.search(line):
            return []
        cells = cells_of(line, separator)
        own = {i for i, cell in enumerate(cells) if cell and not NUMBER.fullmatch(cell)}
        words = own if words is None else words & own
    return sorted(words or ())


def _header_row(lines: list[str], separator: str | None) -> list[str]:
    """Of the lines above the numbers, the one with the most names. Titles and units have fewer."""
    rows = [cells_of(line, separator) for line in reversed(lines)]
    return max(rows, key=lambda cells: len(set(filter(None, cells))))


def read_text_series(path: Path, fewest_columns: int = 2) -> SeriesFile:
    lines = read_lines(path)
    limits.require_at_most("time points", len(lines) - _TITLE_LINES, limits.TIME_POINTS)
    separator = separator_of(lines[len(lines) // 2]) if lines else None
    rows = (cells_of(line, separator) for line in lines[:_TITLE_LINES])
    starts = (i for i, cells in enumerate(rows) if len(cells) >= fewest_columns and is_data(cells))
    if (start := next(starts, None)) is None:
        raise FlawedScan("unreadable file", "has no rows of numbers")
    top = _header_row(lines[: max(start, 1)], separator)
    last = cells_of(lines[-1], separator)
    has_index = top[0] == "" and last[0] != "" and len(top) == len(last)  # as pandas and R write
    body = [line for line in lines[max(start, has_index) :] if not COMMENT.match(line)]
    names = [cell.lstrip("# ") for cell in top if cell.strip("# ")] if start or has_index else []
    names = [""] * has_index + names
    if separator is None or len(names) != len(last):  # otherwise an empty last cell is a gap
        body = [line.rstrip(" \t,;") for line in body]
    width = common_width(body, separator)
    remarks = _text_columns(body, separator)
    if 0 in remarks:
        raise FlawedScan(
            "wrong shape",
            "has a name at the start of each row, as regions × time or a connectivity matrix has; "
            "expected time × regions",
        )
    columns = [i for i in range(has_index, width) if i not in remarks]
    limits.check_series_shape((len(body), len(columns)))
    values = parse_numbers(body, separator, columns if len(columns) < width else None)
    header = tuple(names[i] for i in columns) if len(names) == width else ()
    notes = tuple(Note("unused columns", f"column {i + 1} holds text") for i in remarks)
    return SeriesFile(values, header, path.name.startswith("ROISignals"), notes)
