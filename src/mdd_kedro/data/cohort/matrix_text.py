"""A region × region matrix in a text file: whole or one triangle, with or without names."""

from pathlib import Path

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort import limits
from mdd_kedro.data.cohort.number_text import (
    COMMENT,
    NUMBER,
    cells_of,
    common_width,
    parse_numbers,
    read_lines,
    separator_of,
)
from mdd_kedro.errors import FlawedScan

Named = tuple[Array, list[str]]
"""A matrix, and the names of its regions if the file has any."""

_TITLE_LINES = 20
_FEWEST_LABELS = 4


def _is_text(cell: str) -> bool:
    return bool(cell) and not NUMBER.fullmatch(cell)


def _is_row(cells: list[str]) -> bool:
    """Mostly numbers, perhaps after a name. A row with one bad cell is a flaw, not a header."""
    filled = [cell for cell in cells[:50] if cell]
    return 2 * sum(map(_is_text, filled[1:])) < len(filled) and not all(map(_is_text, filled))


def _is_header_of_numbers(cells: list[str]) -> bool:
    """As in 'Node,1,2,3', or the title 'Subject 12'."""
    numbers = [cell for cell in cells[1:] if cell]
    is_whole = all(map(str.isdigit, numbers))
    return _is_text(cells[0]) and is_whole and bool((np.diff(list(map(int, numbers))) > 0).all())


def _require_no_thousands(values: Array) -> None:
    """Among whole counts, 1.461 is over a thousand."""
    sizes = values[values > 0]
    marked = sizes[sizes % 1 > 0]
    is_like_thousands = len(marked) and marked.min() > 1 and np.allclose(marked, marked.round(3))
    if is_like_thousands and len(marked) < 0.7 * len(sizes) and 100 <= sizes.max() < 1000:
        reason = f"seems to separate thousands, as in {marked[0]:.3f}. Save it without"
        raise FlawedScan("unreadable file", reason)


def _without_names(lines: list[str], separator: str | None) -> tuple[list[str], list[str]]:
    parts = [line.split(separator, 1) for line in lines]
    return [part[1] if part[1:] else "" for part in parts], [part[0].strip(' "') for part in parts]


def _triangle(body: list[str], separator: str | None) -> Array | None:
    """The matrix of rows that each hold one value more, or one fewer, than the row before."""

    def filled(line: str) -> list[str]:
        return list(filter(None, cells_of(line, separator)))

    body = [line for line in body if line.strip(' \t,;"')]
    if len(body) < 2 or {len(filled(body[0])), len(filled(body[-1]))} != {1, len(body)}:
        return None
    rows = list(map(filled, body))
    sizes = list(range(1, len(rows) + 1))
    is_lower = len(rows[0]) == 1
    if list(map(len, rows)) != (sizes if is_lower else sizes[::-1]):
        return None
    values = parse_numbers([";".join(cell for row in rows for cell in row)], ";", None)[0]
    triangle = np.zeros((len(rows), len(rows)))
    triangle[(np.tril_indices if is_lower else np.triu_indices)(len(rows))] = values
    edge = triangle.diagonal()
    if len(np.unique(edge[~np.isnan(edge)].round(3))) <= 1:  # so it is the diagonal
        return triangle
    return np.pad(triangle, ((1, 0), (0, 1)) if is_lower else ((0, 1), (1, 0)))


def _are_labels(values: Array) -> bool:
    is_whole = np.isfinite(values).all() and (values == np.round(values)).all()
    return bool(len(values) >= _FEWEST_LABELS and is_whole and (np.diff(values) > 0).all())


def _as_names(labels: Array) -> list[str]:
    return [f"{label:.0f}" for label in labels]


def _without_labels(values: Array) -> Named:
    """Take off a first row, a first column or both, where they only number the regions."""
    rows, columns = values.shape
    if rows == columns and _are_labels(values[0, 1:]) and _are_labels(values[1:, 0]):
        return values[1:, 1:], _as_names(values[0, 1:])
    if rows == columns + 1 and _are_labels(values[0]):
        return values[1:], _as_names(values[0])
    if columns == rows + 1 and _are_labels(values[:, 0]):
        return values[:, 1:], _as_names(values[:, 0])
    return values, []


def _without_padding(values: Array) -> Array:
    """Drop blank columns at either side. Between others, one is a region whose row was blank too."""
    is_used = np.asarray(~np.isnan(values).all(0))
    if values.shape[1] <= len(values) or not is_used.any():
        return values
    first, last = np.flatnonzero(is_used)[[0, -1]]
    if is_used.sum() != len(values):
        return values[:, : max(last + 1, len(values))]
    square = np.full((last + 1 - first,) * 2, np.nan)
    square[is_used[first : last + 1]] = values[:, first : last + 1]
    return square


def _by_row_names(values: Array, names: list[str], header: list[str]) -> Array:
    """Put the columns in the rows' order, if the header has the same names in another."""
    if header == names or sorted(header) != sorted(set(names)):
        return values
    return values[:, [header.index(name) for name in names]]


def read_text_matrix(path: Path) -> Named:
    lines = [line for line in read_lines(path) if not COMMENT.match(line.lstrip())]
    limits.require_at_most("rows", len(lines) - _TITLE_LINES, limits.COLUMNS)
    separator = separator_of(lines[len(lines) // 2]) if lines else None
    rows = [cells_of(line, separator) for line in lines[:_TITLE_LINES]]
    if (start := next((i for i, cells in enumerate(rows) if _is_row(cells)), None)) is None:
        raise FlawedScan("unreadable file", "has no rows of numbers")
    last = cells_of(lines[-1], separator)
    has_names = _is_text(last[0]) and _is_text(cells_of(lines[len(lines) // 2], separator)[0])
    if not has_names and _is_header_of_numbers(rows[start]):
        start += 1
    body, names = _without_names(lines[start:], separator) if has_names else (lines[start:], [])
    values = _triangle(body, separator)
    if values is None:
        width = min(len(last), len(rows[-1]))
        titles = next((i for i, cells in enumerate(rows[start:]) if len(cells) >= width), 0)
        start += titles
        body = body[titles:]
        limits.require_at_most("columns", common_width(body, separator), limits.COLUMNS)
        values, labels = _without_labels(_without_padding(parse_numbers(body, separator, None)))
        names = names[-len(values) :] or labels
    _require_no_thousands(np.nan_to_num(values, posinf=0))
    above = ([cell for cell in cells if cell] for cells in rows[:start])
    header = next((cells for cells in above if len(cells) - len(values) in (0, 1)), [])
    header = header[-len(values) :]
    if has_names and len(names) == len(values) == values.shape[1]:
        return _by_row_names(values, names, header), names
    return values, header or (names if len(names) == len(values) else [])
