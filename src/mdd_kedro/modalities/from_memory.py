"""From arrays and DataFrames to modalities. The shape tells the kind."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, Rows
from mdd_kedro.data.cohort import any_table, limits, measure_names
from mdd_kedro.data.cohort.giveaways import require_no_giveaway
from mdd_kedro.data.cohort.measure_files import Column
from mdd_kedro.data.cohort.records import MISSING, Cohort
from mdd_kedro.data.cohort.regional_tables import choose_measures
from mdd_kedro.data.scans.cohort_matrices import Expected, check_matrices
from mdd_kedro.data.scans.cohort_series import check_series
from mdd_kedro.data.scans.extraction import flawed
from mdd_kedro.data.scans.matrix_values import connections_of
from mdd_kedro.errors import FlawedScan, StudyError, a_few
from mdd_kedro.modalities.connectomes import as_modality
from mdd_kedro.modalities.measures import Measures
from mdd_kedro.modalities.modality import Modality
from mdd_kedro.modalities.reading import Taken
from mdd_kedro.modalities.table import Table
from mdd_kedro.modalities.timeseries import TimeSeries
from mdd_kedro.parameters.reading import ExclusionParams

_LARGEST = 1e15  # its square still fits float32
_SHAPES = "[people, features], [people, regions, regions] or one [time, regions] array per person"


def _array(name: str, given: Any, dtype: type = np.float32) -> Array:
    try:
        with np.errstate(over="ignore"):
            return np.array(given, dtype)
    except (TypeError, ValueError) as error:
        raise StudyError(f"{name} is not an array of numbers. Give {_SHAPES}.") from error


def _numbers(name: str, given: Any, dtype: type = np.float32) -> Array:
    """A copy as numbers, with NaN for whatever is missing, infinite or absurdly large."""
    values = _array(name, given, dtype)
    values[~(np.abs(values) < _LARGEST)] = np.nan
    return values


def _require_no_giveaway(name: str, values: Array, columns: list[str], cohort: Cohort) -> None:
    wanted = cohort.wanted.to_numpy()
    names = [f"Column {column} of {name}" for column in columns]
    label = cohort.subjects["label"].to_numpy(float)
    require_no_giveaway(values[wanted], label[wanted], names, cohort.question)


def _array_table(name: str, values: Array, columns: list[str], cohort: Cohort) -> Taken:
    """Only numbers, perhaps many thousands of columns."""
    _require_no_giveaway(name, values, columns, cohort)
    table = Table(Rows.of(values), notes={"columns": columns, "names": columns})
    return Taken(table, any_table.lacking_everything(values, cohort.subjects["subject_id"]))


def _mixed_table(name: str, given: pd.DataFrame, cohort: Cohort) -> Taken:
    is_text = ~given.dtypes.map(pd.api.types.is_numeric_dtype).astype(bool)
    text = {column: given[column].astype("str").fillna("") for column in given.columns[is_text]}
    table = any_table.tabulate(name, given.assign(**text), cohort, are_named=True)
    return Taken(Table.of(table), table.findings)


def _measures(
    name: str, values: Array, columns: list[str], cohort: Cohort, rules: ExclusionParams
) -> Taken:
    """Columns are read by their names, as those of ``structural_tables`` are."""
    has_row = np.asarray(~np.isnan(values).all(1))
    found = []
    for column, own in zip(columns, values.T, strict=True):
        region, measure = measure_names.split_measure(column) or (column, "measure")
        instead = measure_names.why_no_region(column)
        found.append(Column(column, region, measure, own, has_row, Path(name), instead))
    ids = cohort.subjects["subject_id"]
    table = choose_measures(found, [], ids, cohort.wanted.to_numpy(), rules.max_region_gaps)
    measures = Measures.of(table)
    _require_no_giveaway(name, table.values, measures.feature_names(), cohort)
    return Taken(measures, table.findings, table.gaps)


def _frame(name: str, given: pd.DataFrame, cohort: Cohort, rules: ExclusionParams) -> Taken:
    given = given.rename(columns=str).reset_index(drop=True)
    columns = list(given.columns)
    text = [c for c, kind in given.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
    has_names = len(columns) > 1 and not any(column.isdigit() for column in columns)
    are_measures = name == "structural" and has_names
    if text and (are_measures or given.columns.has_duplicates):
        raise StudyError(
            f"{name} has columns that are not numbers: {a_few(text)}. Drop or code them."
        )
    if text:
        return _mixed_table(name, given, cohort)
    values = _numbers(name, given.to_numpy(float, na_value=np.nan))
    if are_measures:
        return _measures(name, values, columns, cohort, rules)
    return _array_table(name, values, columns, cohort)


def _matrices(name: str, given: list[Any], cohort: Cohort, rules: ExclusionParams) -> Taken:
    ids = cohort.subjects["subject_id"].tolist()
    found = {}
    findings = []
    for row in np.flatnonzero(cohort.wanted).tolist():
        try:
            if given[row] is None:
                raise FlawedScan(MISSING, "has no matrix")
            if not 3 <= (regions := len(given[row])) <= limits.REGIONS:
                raise StudyError(
                    f"{name} has {regions:,} regions; 3 to {limits.REGIONS:,} are possible."
                )
            found[row] = connections_of(_array(name, given[row]))
        except FlawedScan as flaw:
            findings.append(flawed(ids[row], flaw, ""))
    paths = [""] * len(ids)
    checked = check_matrices(
        cohort, found, paths, Expected(), rules, lambda shape: np.zeros(shape, np.float32)
    )
    return as_modality(checked, findings)


def _time_series(name: str, given: list[Any], cohort: Cohort, rules: ExclusionParams) -> Taken:
    if name == "structural":
        raise StudyError(f"{name} has the shape of time series. Give it as [people, features].")
    series = [None if one is None else _numbers(name, one, float) for one in given]
    shapes = [one.shape for one in series if one is not None]
    if any(len(shape) != 2 or not 2 <= shape[1] <= limits.REGIONS for shape in shapes):
        raise StudyError(
            f"Each series of {name} must be [time, regions], with 2 to {limits.REGIONS:,} regions."
        )
    found, findings = check_series(cohort, series, rules)
    return Taken(TimeSeries.taken(found, cohort), findings, found.gaps)


def _is_absent(name: str, one: Any) -> bool:
    """``None``, or nothing but NaN."""
    return one is None or bool(np.isnan(_array(name, one)).all())


def take(name: str, given: Any, rows: Array, cohort: Cohort, rules: ExclusionParams) -> Taken:
    """Check what was given for a modality. ``rows`` says which of its rows each candidate has."""
    if isinstance(given, Modality):
        return Taken(given.select(rows), [])
    if isinstance(given, pd.DataFrame):
        return _frame(name, given.iloc[rows], cohort, rules)
    own = [None if _is_absent(name, given[row]) else given[row] for row in rows]
    shapes = {np.shape(one) for one in own if one is not None}
    if any(len(shape) == 2 and shape[0] != shape[1] for shape in shapes):
        return _time_series(name, own, cohort, rules)
    if len(shapes) > 1:
        raise StudyError(f"The rows of {name} differ in shape: {a_few(sorted(shapes))}.")
    if not shapes:
        raise StudyError(f"{name} holds no number. Give {_SHAPES}.")
    if len(shape := shapes.pop()) > 2:
        raise StudyError(f"{name} has shape {(len(given), *shape)}. Give {_SHAPES}.")
    if len(shape) == 2:
        return _matrices(name, own, cohort, rules)
    values = _numbers(name, [np.full(shape, np.nan) if one is None else one for one in own])
    values = values.reshape(len(values), -1)
    return _array_table(name, values, [str(i + 1) for i in range(values.shape[1])], cohort)
