"""Checks what ``cross_validate`` is given, with the pipelines' own readers and check-up."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.config.validation import validate
from mdd_kedro.data.cohort import limits, table_reader
from mdd_kedro.data.cohort.choices import apply_choices
from mdd_kedro.data.cohort.columns import identify, is_phenotype
from mdd_kedro.data.cohort.covariates import add_covariates
from mdd_kedro.data.cohort.gaps import Gaps
from mdd_kedro.data.cohort.records import Cohort, of_modality, without_paths
from mdd_kedro.data.cohort.request import Request
from mdd_kedro.errors import StudyError
from mdd_kedro.evaluation.checkup import Examined, check_cohort, choose_subjects
from mdd_kedro.modalities.from_memory import take
from mdd_kedro.modalities.kinds import in_study_order
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.base import NAME
from mdd_kedro.parameters.dotted import nest
from mdd_kedro.parameters.reading import ColumnParams

_PEOPLE = Path("people")


def read_parameters(settings: Mapping[str, Any], estimators: Mapping[str, Any]) -> Parameters:
    """An estimator is a declaration as in YAML, or else stands for its own ``class``."""
    declared = {
        name: own if isinstance(own, dict) else {"class": own} for name, own in estimators.items()
    }
    params = validate(nest(dict(settings)) | {"estimators": declared})
    defaults = Parameters().where(lambda use: not use.in_python)
    for name, value in params.where(lambda use: not use.in_python).items():
        if value != defaults[name]:
            raise StudyError(f"{name} is for the pipelines. It would do nothing in cross_validate.")
    return params


def _with_id_column(table: pd.DataFrame, id_name: str | None) -> pd.DataFrame:
    """An index that is named like a column of the cohort table counts as one."""
    name = table.index.name
    is_column = isinstance(name, str) and (name == id_name or is_phenotype(name))
    if is_column and name not in table:
        table = table.copy().reset_index()  # without the copy, pandas warns about a wide table
    return table.rename(columns=str)


def _id_column(table: pd.DataFrame, named: ColumnParams) -> str | None:
    return identify(table.iloc[:0], named, _PEOPLE).get("subject_id")


def _read_people(people: pd.DataFrame, params: Parameters) -> tuple[Cohort, Array]:
    """The candidates in order of ID, as the pipelines have them, and their rows in ``people``."""
    request = Request(
        Path.cwd(),
        (),
        params.inputs,
        frame=people,
        by_diagnosis=params.is_case_control,
        other_columns=(params.target, *params.select, *params.covariates),
    )
    cohort = table_reader.read(request, _PEOPLE, request.path)
    subjects = without_paths(cohort.subjects).sort_values("subject_id")
    cohort = replace(
        cohort, subjects=subjects.reset_index(drop=True), time_points=params.inputs.time_points
    )
    apply_choices(cohort, params)
    add_covariates(cohort, params.covariates)
    return cohort, subjects.index.to_numpy()


def _by_id(name: str, table: pd.DataFrame, ids: "pd.Series[str]") -> pd.DataFrame:
    """A row for each of the people, which is empty if the table has none."""
    table = table.set_axis(table.index.astype(str))
    if table.index.has_duplicates or not ids.isin(table.index).any():
        raise StudyError(f"The IDs in {name} must be those of people, each at most once.")
    return table.reindex(ids.tolist())


def _lined_up(
    name: str, table: pd.DataFrame, ids: "pd.Series[str]", index: pd.Index
) -> pd.DataFrame:
    """The table's rows in the people's order: by ID if it has IDs, and otherwise as they stand."""
    with_index = _with_id_column(table, str(ids.name))
    column = ids.name if ids.name in with_index else _id_column(with_index, ColumnParams())
    if column:
        return _by_id(name, with_index.set_index(column), ids)
    labels = table.index.astype(str)
    if table.index.equals(index) or list(labels) == list(ids):
        return table
    has_ids = labels.isin(ids).mean() > 0.5 and not table.index.equals(pd.RangeIndex(len(table)))
    if has_ids and not pd.api.types.is_integer_dtype(table.index):
        return _by_id(name, table, ids)
    if has_ids or (len(table) == len(index) and table.index.isin(index).all()):
        raise StudyError(
            f"{name} seems to have its rows in another order than people, so it is unclear which "
            "is whose. Give both the same index, or give it a subject_id column."
        )
    return table


@dataclass(frozen=True)
class Checked:
    sample: Sample  # those to study
    checkup: pd.DataFrame
    gaps: list[Gaps]


def _rows_of(
    name: str, given: Any, people: pd.DataFrame, index: pd.Index, params: Parameters
) -> Any:
    if not NAME.fullmatch(name):
        raise StudyError(f"The modality {name!r} needs a name of letters, digits, _ and -.")
    if isinstance(given, pd.Series) and given.map(np.ndim).any():
        given = given.tolist()
    elif isinstance(given, pd.Series | pd.DataFrame):
        ids = people[_id_column(people, params.inputs.columns) or ""].astype(str)
        given = _lined_up(name, pd.DataFrame(given), ids, index)
    if (
        isinstance(given, str | Path | Mapping)
        or not hasattr(given, "__len__")
        or hasattr(given, "nnz")
    ):
        raise StudyError(
            f"{name} must be a dense array, a list or a DataFrame, not a {type(given).__name__}."
        )
    if len(given) != len(people):
        raise StudyError(f"{name} has {len(given)} rows, and people has {len(people)}.")
    return given


def check_inputs(
    people: pd.DataFrame, modalities: Mapping[str, Any], params: Parameters
) -> Checked:
    if not (isinstance(people, pd.DataFrame) and isinstance(modalities, Mapping) and modalities):
        raise StudyError(
            "Give people as a DataFrame, and modalities as a dictionary such as {'functional': edges}."
        )
    if not 0 < len(people) <= limits.SUBJECTS:
        raise StudyError(f"people has {len(people):,} rows; 1 to {limits.SUBJECTS:,} are possible.")
    table = _with_id_column(people, params.inputs.columns.subject_id)
    cohort, rows = _read_people(table, params)
    taken = {}
    for name in in_study_order(modalities):
        given = _rows_of(str(name), modalities[name], table, people.index, params)
        taken[name] = take(name, given, rows, cohort, params.exclude)
    examined = {
        name: Examined(
            of_modality(name, own.findings),
            own.modality.compare(own.sketched(cohort)),
            own.modality.filled_share().tolist(),
        )
        for name, own in taken.items()
    }
    checkup = check_cohort(cohort, examined, params.exclude)
    subjects = choose_subjects(cohort, checkup, examined, params.exclude)
    chosen = {name: own.modality.select(subjects["row"].to_numpy()) for name, own in taken.items()}
    return Checked(
        Sample(subjects, chosen), checkup, [own.gaps for own in taken.values() if own.gaps]
    )
