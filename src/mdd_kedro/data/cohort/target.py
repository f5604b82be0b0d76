"""``target``: a column of two classes takes the place of the diagnosis."""

from pathlib import Path

import pandas as pd

from mdd_kedro.data.cohort.any_table import categories
from mdd_kedro.data.cohort.columns import find_column
from mdd_kedro.data.cohort.people import OWN_COVARIATE
from mdd_kedro.data.cohort.phenotypes import OF_DIAGNOSIS, class_code
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.data.cohort.records import Cohort, findings_for
from mdd_kedro.errors import StudyError, a_few

_YES = ("1", "yes", "y")
_NO = ("0", "no", "n")


def _cells(cohort: Cohort, target: str) -> "pd.Series[str] | None":
    """The column by subject, with NaN where it has no value."""
    subjects = cohort.subjects
    if target == "sex":
        return subjects["sex"].str.removeprefix("code ")
    if (column := find_column(cohort.table, target, Path("The cohort table"))) is None:
        return None
    cells = cohort.by_subject(cohort.table[column])
    return cells.where(categories(cells).notna())


def _question(cells: "pd.Series[str]", target: str, positive: str | None) -> Question:
    names = cells.groupby(cells.map(class_code), sort=False).first()
    holds = (
        f"target={target} holds {a_few(sorted(names), 8) or 'no value'} among the people to study"
    )
    if len(names) < 2:
        raise StudyError(f"{holds}. It needs two classes.")
    if len(names) > 2:
        raise StudyError(
            f"{holds}. Only two classes can be studied: choose them with "
            f"select.{target}=[<one>,<other>], or add a column that divides the people in two."
        )
    if positive is not None:
        is_positive = names.index == class_code(positive)
    else:
        is_positive = names.index.isin(_YES) & names.index.isin(_NO).any()
    if not is_positive.any():
        raise StudyError(f"{holds}. Say which counts as 1, as in positive={names.iloc[0]}.")
    return Question(target, names[is_positive].item(), names[~is_positive].item())


def _keep_diagnosis_as_confound(cohort: Cohort, label: "pd.Series[float]") -> None:
    """Where a study mixes patients and controls, a model could pass by finding the illness."""
    diagnosis = cohort.subjects["label"]
    studied = cohort.wanted & label.notna() & diagnosis.notna()
    agrees = (diagnosis == label)[studied]
    if diagnosis[studied].nunique() > 1 and agrees.nunique() > 1:  # else it is the target itself
        names = diagnosis.map({1: "is patient", 0: "is control"}).fillna("is other")
        cohort.subjects[OWN_COVARIATE + "diagnosis"] = names


def _relabel(cohort: Cohort, cells: "pd.Series[str]", question: Question) -> None:
    codes = {class_code(question.positive): 1.0, class_code(question.negative): 0.0}
    label = cells.map(class_code, "ignore").map(codes).astype(float)
    _keep_diagnosis_as_confound(cohort, label)
    cohort.subjects["label"] = label
    question.record_in(cohort.subjects)


def apply_target(cohort: Cohort, target: str, positive: str | None) -> None:
    """Label the people by the column. Those without a value are left out."""
    if (cells := _cells(cohort, target)) is None:
        raise StudyError(
            f"target={target}: the cohort table has no such column. "
            f"It has {a_few(cohort.table.columns, 20)}."
        )
    cohort.findings = [one for one in cohort.findings if one.check not in OF_DIAGNOSIS]
    _relabel(cohort, cells, _question(cells[cohort.wanted].dropna(), target, positive))
    lacking = cohort.subjects["subject_id"][cohort.wanted & cells.isna()]
    cohort.findings += findings_for(lacking, "no target", "left out", f"has no value for {target}")


def apply_known_target(cohort: Cohort, question: Question) -> None:
    """Label new people as a bundle's were. Those without one of its classes stay unlabelled."""
    cells = _cells(cohort, question.target)
    unknown = pd.Series(index=cohort.subjects.index, dtype="str")
    _relabel(cohort, unknown if cells is None else cells, question)
