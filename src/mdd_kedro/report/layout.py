"""What a page needs to be found around in, printed, and read on a phone. Users' text in it is escaped."""

import re
from collections import Counter

CONTENTS = "<nav></nav>"
_FITS_A_PHONE = 2  # columns
_FIT_WITHOUT_WRAPPING = 8


class Numbers:
    """Numbers the figures and the tables as they come."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def __call__(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind} {self._counts[kind]}"


def _text(html: str) -> str:
    return " ".join(re.sub(r"<small>.*?</small>|<[^>]*>", "", html, flags=re.DOTALL).split())


def _with_labelled_cells(table: re.Match[str]) -> str:
    """On a phone a wide table's rows stand as lists, in which each cell names its column."""
    headings = [_text(one) for one in re.findall(r"<th\b[^>]*>(.*?)</th>", table[0], re.DOTALL)]
    if len(headings) <= _FITS_A_PHONE:
        return table[0]

    def labelled(row: re.Match[str]) -> str:
        names = iter(headings)
        return re.sub(r"<td\b", lambda _: f'<td data-label="{next(names)}"', row[0])

    html = re.sub(r"<tr\b.*?</tr>", labelled, table[0], flags=re.DOTALL)
    classes = "wide" + " crowded" * (len(headings) > _FIT_WITHOUT_WRAPPING)
    return html.replace("<table>", f'<table class="{classes}">', 1)


def finished(page: str) -> str:
    """The page with its list of contents in place of ``CONTENTS``, and with tables that can fold."""
    sections = re.findall(r'<h2 id="([^"]+)">(.*?)</h2>', page, re.DOTALL)
    links = "".join(f'<a href="#{name}">{_text(title)}</a>\n' for name, title in sections)
    page = page.replace(CONTENTS, f'<nav aria-label="Contents">\n{links}</nav>')
    return re.sub(r"<table>.*?</table>", _with_labelled_cells, page, flags=re.DOTALL)
