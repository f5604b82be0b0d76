"""Rows of numbers in a text file, as tools and spreadsheets write them."""

import io
import re
import unicodedata
from functools import partial
from pathlib import Path

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort import limits
from mdd_kedro.errors import FlawedScan

_ABSENT = re.compile(r"\b(n/a|NA)\b", re.IGNORECASE)
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?|[+-]?(nan|inf)|n/?a", re.IGNORECASE)
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error
_CELLS_TO_JUDGE = 200


def read_lines(path: Path) -> list[str]:
    """The lines that hold more than separators."""
    limits.require_at_most("bytes", path.stat().st_size, limits.TEXT_BYTES)
    content = unicodedata.normalize("NFKC", path.read_text("utf-8-sig")).replace("\u2212", "-")
    return [line for line in content.splitlines() if line.strip(' \t,;"')]


def cells_of(line: str, separator: str | None) -> list[str]:
    return [cell.strip(' "') for cell in line.split(separator)]


def is_data(cells: list[str]) -> bool:
    """Mostly numbers: a first row with one bad cell is a flaw, not a header."""
    filled = [cell for cell in cells[:_CELLS_TO_JUDGE] if cell]
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in filled) > max(
        len(filled), len(cells) > 1
    )


def separator_of(line: str) -> str | None:
    if ";" in line or "\t" in line:
        return ";" if ";" in line else "\t"
    return "," if "," in line and not re.search(r"\d,\d+ +[-\d]", line) else None


def common_width(body: list[str], separator: str | None) -> int:
    widths = [
        len(line.split()) if separator is None else line.count(separator) + 1 for line in body
    ]
    if len(set(widths)) > 1:
        row = next(i for i, width in enumerate(widths) if width != widths[0])
        check = "cut-off file" if row == len(body) - 1 else "unreadable file"
        raise FlawedScan(check, f"{check}: row {row + 1} has {widths[row]} of {widths[0]} values")
    if not widths:
        raise FlawedScan("unreadable file", "has no rows of numbers")
    return widths[0]


def parse_numbers(body: list[str], separator: str | None, columns: list[int] | None) -> Array:
    """An empty cell is how pandas and spreadsheets write NaN."""
    text = "\n".join(body).replace('"', "")
    text = text if separator == "," else text.replace(",", ".")
    text = _ABSENT.sub("nan", text) if "a" in text or "A" in text else text
    parse = partial(np.loadtxt, comments=None, delimiter=separator, usecols=columns, ndmin=2)
    try:
        return parse(io.StringIO(text))
    except ValueError:
        if separator is None:
            raise
    return parse(io.StringIO(re.sub(f"(?m)(?<![^{separator}\\n]) *(?={separator}|$)", "nan", text)))
