"""The study's own covariates, such as head size or education, from the cohort table.

Each is a column ``covariate_<name>`` of the subjects: numbers, or the names of categories.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from mdd_kedro.data.cohort import any_table
from mdd_kedro.data.cohort.giveaways import require_no_giveaway, require_other_codes
from mdd_kedro.data.cohort.measure_files import require_no_thousands
from mdd_kedro.data.cohort.people import OWN_COVARIATE
from mdd_kedro.data.cohort.records import Cohort, findings_for
from mdd_kedro.data.cohort.tables import to_numbers
from mdd_kedro.errors import StudyError

_PHENOTYPES = ("age", "sex", "mean_fd")
_MOST_LEVELS = 20


def _cells(cohort: Cohort, name: str) -> "pd.Series[str]":
    table = any_table.named_columns(
        cohort.table, [name], f"For covariates={name}, the cohort table"
    )
    return cohort.by_subject(table[name]).fillna("")


def _values(cells: "pd.Series[str]", is_category: bool) -> pd.Series:
    if is_category:
        return "is " + any_table.categories(cells)  # so that a stored table keeps it as text
    require_no_thousands(cells.to_frame(), f"The covariate {cells.name}")
    return to_numbers(cells)


def _require_usable(values: pd.Series, name: str, is_category: bool, cohort: Cohort) -> None:
    own = values[cohort.wanted]
    label = cohort.subjects["label"][cohort.wanted].to_numpy(float)
    what = f"The covariate {name}"
    if is_category and own.nunique() > min(_MOST_LEVELS, len(own) / 3):
        raise StudyError(f"{what} holds {own.nunique()} different texts, too many for categories.")
    if own.isna().all():
        raise StudyError(f"{what} is empty. Fill it in, or leave it out.")
    if is_category:
        require_other_codes(own, label, what, cohort.question)
    numbers = np.where(own.isna(), np.nan, 0) if is_category else own.to_numpy(float)
    require_no_giveaway(numbers[:, None], label, [what], cohort.question)


def add_covariates(
    cohort: Cohort, names: Sequence[str], categorical: Collection[str] | None = None
) -> None:
    """Add the columns. Someone without a value is flawed. A bundle says which are ``categorical``."""
    subjects = cohort.subjects
    if "mean_fd" in names and "mean_fd" not in subjects:
        raise StudyError(
            "mean_fd is among the covariates, but the cohort has none. Add the column."
        )
    for name in (name for name in names if name not in _PHENOTYPES):
        cells = _cells(cohort, name)
        is_category = (
            bool(any_table.levels_of(cells)) if categorical is None else name in categorical
        )
        subjects[OWN_COVARIATE + name] = values = _values(cells, is_category)
        if categorical is None:
            _require_usable(values, name, is_category, cohort)
    for name in (name for name in names if name not in ("age", "sex")):
        lacking = subjects["subject_id"][
            subjects[name if name in _PHENOTYPES else OWN_COVARIATE + name].isna()
        ]
        cohort.findings += findings_for(lacking, "missing covariate", "flawed", f"no usable {name}")
