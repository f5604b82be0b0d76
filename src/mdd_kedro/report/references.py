"""The sources that a report cites, as a list and as BibTeX."""

import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml


class _Source(NamedTuple):
    authors: str  # as in "Holm S. and others"
    title: str
    journal: str
    year: int
    volume: int | None = None
    pages: str | None = None


@cache
def _known() -> dict[str, _Source]:
    entries = yaml.safe_load(Path(__file__).with_suffix(".yml").read_text("utf-8"))
    return {name: _Source(*fields) for name, fields in entries.items()}


def _in_words(name: str) -> str:
    if (source := _known().get(name)) is None:
        return name.rstrip(".") + "."
    authors = source.authors.replace(" and others", " et al.").replace(" and ", ", ")
    place = ":".join(str(part) for part in (source.volume, source.pages) if part)
    return f"{authors} ({source.year}). {source.title}. {source.journal} {place}".strip() + "."


def _bibtex_fields(name: str) -> dict[str, object]:
    if (source := _known().get(name)) is None:
        return {"note": re.sub(r"([&%$#_])", r"\\\1", re.sub(r"[{}\\]", "", name))}
    return source._asdict() | {
        "authors": re.sub(r"(?<=[^\W_]) (?=[A-Z]\.)", ", ", source.authors),
        "title": f"{{{source.title}}}",
        "pages": source.pages and str(source.pages).replace("-", "--"),
    }


def _as_bibtex(name: str) -> str:
    key = re.sub(
        r"[^a-z0-9]", "", unicodedata.normalize("NFKD", name.replace(" et al.", "")).lower()
    )
    fields = _bibtex_fields(name)
    kind = "article" if "journal" in fields else "misc"
    lines = [
        f"  {field.replace('authors', 'author')} = {{{value}}}"
        for field, value in fields.items()
        if value
    ]
    return f"@{kind}{{{key[:40]},\n" + ",\n".join(lines) + "\n}\n"


class References:
    """Numbers each source as it is first cited. One that ``references.yml`` lacks stays as it was given."""

    def __init__(self) -> None:
        self._cited: list[str] = []

    def __call__(self, source: str) -> str:
        if source not in self._cited:
            self._cited.append(source)
        return f"[{self._cited.index(source) + 1}]"

    def in_words(self) -> list[str]:
        return list(map(_in_words, self._cited))

    def as_bibtex(self) -> str:
        return "\n".join(map(_as_bibtex, self._cited))
