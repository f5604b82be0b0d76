"""CSV files that are written atomically and whose text stays text."""

from pathlib import Path
from typing import Any

import pandas as pd
from kedro_datasets.pandas import CSVDataset

from mdd_kedro.engine.files import write_atomically

_TEXT = [
    "subject_id",
    "site",
    "fold",
    "group",
    "person",
    "target",
    "classes",
    "class",
    "label",
    "decision",
    "level",
    "modality",
    "reason",
    "file",
    "atlas",
    "settings",
    "feature",
    "region",
    "region_1",
    "region_2",
    "query_region",
    "key_region",
]


def _on_text(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    text = table[[name for name in table if isinstance(table[name].dtype, pd.StringDtype)]]
    return table.assign(
        **{str(name): text[name].str.replace(pattern, replacement, regex=True) for name in text}
    )


def _numbers(cells: "pd.Series[str]") -> pd.Series:
    """To the last digit, which ``pd.to_numeric`` is not."""
    return cells.astype(int if cells.str.isdigit().all() else float)


class TableDataset(CSVDataset):  # type: ignore[misc]
    """IDs keep their zeros. A cell that a spreadsheet would run as a formula gets a leading quote."""

    def __init__(self, filepath: str, metadata: dict[str, Any] | None = None) -> None:
        load_args = {
            "dtype": dict.fromkeys(_TEXT, "str"),
            "keep_default_na": False,
            "na_values": [""],
            "float_precision": "round_trip",
        }
        super().__init__(filepath=filepath, load_args=load_args, metadata=metadata)

    def load(self) -> pd.DataFrame:
        table = _on_text(super().load(), r"^'('*[=+\-@\t\r])", r"\1")
        if table.columns.str.startswith("probability_").any():  # its classes go by their names
            return table
        numbers = table.filter(["label", "decision"])
        return table.assign(**{str(name): _numbers(numbers[name]) for name in numbers})

    def save(self, data: pd.DataFrame) -> None:
        text = _on_text(data, r"^('*[=+\-@\t\r])", r"'\1").to_csv(index=False)
        write_atomically(Path(self._filepath), text)
