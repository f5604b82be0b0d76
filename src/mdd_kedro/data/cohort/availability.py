"""Who has which modality.

Subjects have a column ``missing_<modality>`` wherever someone lacks any of it: 1 for a person who
lacks it all, and otherwise the share of that person's values that are filled in.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array

_PREFIX = "missing_"


def missing_column(modality: str) -> str:
    return _PREFIX + modality


def missing_columns(subjects: pd.DataFrame) -> list[str]:
    return [name for name in subjects.columns if name.startswith(_PREFIX)]


def lacked(subjects: pd.DataFrame) -> list[str]:
    """The modalities that someone lacks any of."""
    return [name.removeprefix(_PREFIX) for name in missing_columns(subjects)]


def has(subjects: pd.DataFrame, modality: str) -> Array:
    column = missing_column(modality)
    return subjects[column].to_numpy() < 1 if column in subjects else np.ones(len(subjects), bool)


def availability(subjects: pd.DataFrame, modalities: Sequence[str]) -> Array:
    """``[subjects, modalities]``: who has which."""
    columns = np.array([has(subjects, name) for name in modalities], bool)
    return columns.reshape(len(modalities), len(subjects)).T


def concerning(subjects: pd.DataFrame, modalities: Collection[str]) -> pd.DataFrame:
    """The subjects without the columns on other modalities, or on one that they all have whole."""
    own = set(map(missing_column, modalities))
    others = [c for c in missing_columns(subjects) if c not in own or not subjects[c].any()]
    return subjects.drop(columns=others)
