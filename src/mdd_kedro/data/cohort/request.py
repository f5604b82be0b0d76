"""What the user asked a reader for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from mdd_kedro.data.cohort.columns import header_test
from mdd_kedro.data.cohort.patterns import fields_of
from mdd_kedro.data.cohort.records import Finding
from mdd_kedro.data.cohort.sheets import join_sheets
from mdd_kedro.data.cohort.tables import read_tables
from mdd_kedro.parameters.reading import InputParams, ModalityParams


@dataclass(frozen=True)
class Request:
    path: Path
    atlases: tuple[str, ...]
    inputs: InputParams
    labelled: bool = True
    by_diagnosis: bool = True  # and not by another target
    unknown: str = ""  # age or sex, if a bundle is to predict it
    frame: pd.DataFrame | None = None  # a table in memory, whose paths start from ``path``
    has_tables: bool = False  # regional measures take the place of grey-matter maps
    modalities: Mapping[str, ModalityParams] = field(default_factory=dict)
    other_columns: tuple[str, ...] = ()  # those of ``target``, ``select`` and ``covariates``

    @property
    def named_columns(self) -> set[str]:
        """The cohort table's columns that the parameters name, in any spelling."""
        used = set(self.other_columns)
        for name, declared in self.modalities.items():
            used |= {name, *declared.columns, *fields_of(declared.path or "")}
        return used

    def table(self, path: Path) -> tuple[pd.DataFrame, list[Finding]]:
        """The table as text, and what its file holds besides."""
        if self.frame is not None:
            text = self.frame.map(str, na_action="ignore").astype(str).fillna("")
            return text.reset_index(drop=True), []
        expected = "a subject ID column. Name that column with inputs.columns.subject_id=<column>"
        sheets, findings = read_tables(path, header_test(self.inputs.columns), expected)
        table, of_sheets = join_sheets(sheets, self.inputs, path)
        return table, findings + of_sheets

    def matching(self, files: list[Path]) -> list[Path]:
        """Keep the files whose path within the dataset holds every text in ``inputs.match``."""
        inside = ((file, str(file).removeprefix(str(self.path))) for file in sorted(files))
        return [file for file, name in inside if all(text in name for text in self.inputs.match)]


def spellings(atlas: str) -> list[str]:
    """The names under which files and columns may refer to an atlas."""
    return {"ck": ["ck", "cc200"], "dose": ["dose", "dosenbach160"]}.get(atlas, [atlas])


def search(folder: Path, pattern: str, depth: int) -> list[Path]:
    """Find ``pattern`` at the shallowest level that has it, at most ``depth`` folders down."""
    for level in range(depth + 1):
        if found := sorted(folder.glob("*/" * level + pattern)):
            return found
    return []
