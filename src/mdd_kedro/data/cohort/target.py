"""``target``: a column of classes or of scores takes the place of the diagnosis."""

from pathlib import Path

import numpy as np
import pandas as pd

from mdd_kedro.data.cohort.any_table import categories
from mdd_kedro.data.cohort.columns import find_column
from mdd_kedro.data.cohort.measure_files import require_no_thousands
from mdd_kedro.data.cohort.people import OWN_COVARIATE
from mdd_kedro.data.cohort.phenotypes import OF_DIAGNOSIS, class_code
from mdd_kedro.data.cohort.question import MULTICLASS, Question
from mdd_kedro.data.cohort.records import Cohort, Finding
from mdd_kedro.data.cohort.tables import to_numbers
from mdd_kedro.data.cohort.task import choose_question
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.parameters import Parameters

_MEASURED = ("age", "mean_fd")
_NINES = (99, 999, 9999, 99999)
_NEARLY_ALL = 0.9
_SAME_THING = 0.995  # a rank correlation


def _cells(cohort: Cohort, target: str) -> "pd.Series[str] | None":
    """The column by subject, with NaN where it has no value."""
    subjects = cohort.subjects
    if target == "sex":
        return subjects["sex"].str.removeprefix("code ")
    if target in _MEASURED and target in subjects:
        return subjects[target].astype("str")
    if (column := find_column(cohort.table, target, Path("The cohort table"))) is None:
        return None
    cells = cohort.by_subject(cohort.table[column])
    return cells.where(categories(cells).notna())


def _scores(cells: "pd.Series[str]", target: str) -> "pd.Series[float]":
    """A row of nines that lies far above all else is a code for a missing value."""
    text = cells.fillna("").rename(target)
    require_no_thousands(text.to_frame(), f"The target {target}")
    scores = to_numbers(text)
    others = scores[~scores.isin(_NINES)]
    return scores.mask(scores.isin(_NINES) & (scores > 2 * others.max() - others.min()))


def _labels(cells: "pd.Series[str]", question: Question) -> "pd.Series[float]":
    if question.is_score:
        return _scores(cells, question.target)
    numbers = {class_code(name): number for number, name in enumerate(question.classes)}
    return cells.map(class_code, "ignore").map(numbers).astype(float)


def _tells_diagnosis(question: Question, label: pd.Series, diagnosis: pd.Series) -> bool:
    """Whether the target is the diagnosis itself, or the controls are one of its classes."""
    if question.task == MULTICLASS:
        is_control = diagnosis == 0
        in_their_class = label == label[is_control].mode()[0]
        return bool(
            (is_control & in_their_class).sum() >= _NEARLY_ALL * (is_control | in_their_class).sum()
        )
    return question.is_binary and (diagnosis == label).nunique() == 1


def _relabel(cohort: Cohort, cells: "pd.Series[str]", question: Question) -> None:
    """Where a study mixes patients and controls, a model could pass by finding the illness."""
    label = _labels(cells, question)
    diagnosis = cohort.subjects["label"]
    studied = cohort.wanted & label.notna() & diagnosis.notna()
    is_mixed = diagnosis[studied].nunique() > 1
    if is_mixed and not _tells_diagnosis(question, label[studied], diagnosis[studied]):
        names = diagnosis.map({1: "is patient", 0: "is control"}).fillna("is other")
        cohort.subjects[OWN_COVARIATE + "diagnosis"] = names
    cohort.subjects = cohort.subjects.assign(label=label, **question.columns)


def _unlabelled(subject: str, cell: str | float, question: Question) -> Finding:
    target = question.target
    if pd.isna(cell):
        return Finding(subject, "no target", "left out", f"has no value for {target}")
    if question.is_score:
        reason = f"has '{cell}' for {target}, which is no number or marks a missing one"
        return Finding(subject, "no target", "left out", reason)
    reason = f"has '{cell}' for {target}, a class with too few people to learn and to test"
    return Finding(subject, "rare class", "left out", reason)


def _require_other_than_phenotypes(cohort: Cohort) -> None:
    """Under another name, age would be removed from the scans and shown to the models."""
    subjects = cohort.subjects[cohort.wanted]
    target = cohort.question.target
    for name in (name for name in _MEASURED if name != target and name in subjects):
        ranks = subjects[["label", name]].dropna().rank()
        if ranks.nunique().min() > 2 and abs(np.corrcoef(ranks.T)[0, 1]) > _SAME_THING:
            raise StudyError(f"target={target} is {name} under another name. Write target={name}.")


def apply_target(cohort: Cohort, params: Parameters) -> None:
    """Label the people by the column. Those who get no label are left out."""
    if (cells := _cells(cohort, params.target)) is None:
        raise StudyError(
            f"target={params.target}: the cohort table has no such column. "
            f"It has {a_few(cohort.table.columns, 20)}."
        )
    cohort.findings = [one for one in cohort.findings if one.check not in OF_DIAGNOSIS]
    question = choose_question(cells[cohort.wanted].dropna(), params)
    _relabel(cohort, cells, question)
    lacks = cohort.wanted & cohort.subjects["label"].isna()
    lacking = zip(cohort.subjects["subject_id"][lacks], cells[lacks], strict=True)
    cohort.findings += [_unlabelled(subject, cell, question) for subject, cell in lacking]
    _require_other_than_phenotypes(cohort)


def apply_known_target(cohort: Cohort, question: Question) -> None:
    """Label new people as a bundle's were. Those without a score, or one of its classes, stay unlabelled."""
    cells = _cells(cohort, question.target)
    unknown = pd.Series(index=cohort.subjects.index, dtype="str")
    _relabel(cohort, unknown if cells is None else cells, question)
