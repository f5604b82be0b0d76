"""Rows are scans. These functions say which rows are one person, and which people belong together."""

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array

OWN_COVARIATE = "covariate_"
"""How the subjects' columns start that hold the study's own covariates."""


def own_covariates(subjects: pd.DataFrame) -> dict[str, str]:
    """The columns of the study's own covariates, by their names."""
    columns = (name for name in subjects.columns if name.startswith(OWN_COVARIATE))
    return {column.removeprefix(OWN_COVARIATE): column for column in columns}


def _numbers(subjects: pd.DataFrame, column: str) -> Array:
    """One number per value of the column. A row without a value gets a number of its own."""
    codes = pd.factorize(subjects[column])[0] if column in subjects else -1
    own = -1 - np.arange(len(subjects))
    return np.asarray(pd.factorize(np.where(codes >= 0, codes, own))[0])


def person_numbers(subjects: pd.DataFrame) -> Array:
    return _numbers(subjects, "person")


def unit_numbers(subjects: pd.DataFrame) -> Array:
    """Number what is independent of all else: a ``group``, a ``person``, or the row alone."""
    return _numbers(subjects, "group" if "group" in subjects else "person")


def members(numbers: Array) -> list[Array]:
    """The rows that bear each number, for numbers that count from zero."""
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])


def scan_weights(subjects: pd.DataFrame) -> Array:
    """Weights under which each person counts once, however often scanned."""
    person = person_numbers(subjects)
    return np.asarray(1 / np.bincount(person)[person])


def first_scans(subjects: pd.DataFrame) -> pd.DataFrame:
    """One row per person."""
    return subjects.iloc[np.unique(person_numbers(subjects), return_index=True)[1]]
