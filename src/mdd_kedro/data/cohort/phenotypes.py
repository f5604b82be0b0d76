"""From a table of text to diagnosis, age, sex and site."""

import logging
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from mdd_kedro.data.cohort.columns import identify
from mdd_kedro.data.cohort.records import Cohort, Finding, findings_for
from mdd_kedro.data.cohort.relatives import find_relatives
from mdd_kedro.data.cohort.tables import is_missing, plain, to_numbers
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.parameters.reading import InputParams

log = logging.getLogger(__name__)

_USUAL_CODES = {
    "patient": "patient patients case cases mdd depr depressed depression majordepression "
    "majordepressivedisorder",
    "control": "control controls hc nc ctl ctrl healthy healthycontrol healthycontrols "
    "normalcontrol neverdepressed neverdepressedcontrol",
    "male": "m male man",
    "female": "f female woman w",
}
_OLDEST = 120
OF_DIAGNOSIS = ("other diagnosis", "missing diagnosis")
"""The checks that matter only where the diagnosis is the target."""


def code_of(cell: str) -> str:
    """1, 1.0 and 1,0 are one code, and -1 is another. Yes and true are one, as in YAML."""
    try:
        return f"{float(cell.replace(',', '.')):g}"
    except ValueError:
        return {"true": "yes", "false": "no"}.get(plain(cell), plain(cell))


def class_code(cell: str) -> str:
    """Signs are kept, since they may be all that tells two classes apart, as in 'MDD+' and 'MDD-'."""
    return code_of(cell) + "".join(sign for sign in cell if sign in "+<>\u2264\u2265")


def _decode(
    cells: "pd.Series[str]", meanings: tuple[str, str], inputs: InputParams
) -> "pd.Series[str]":
    """Translate codes. Codes given for a meaning replace its usual ones."""
    codes = {c: m for m in meanings if not getattr(inputs, m) for c in _USUAL_CODES[m].split()}
    given = [(code_of(code), meaning) for meaning in meanings for code in getattr(inputs, meaning)]
    if len(dict(given)) < len(set(given)):
        raise StudyError(
            f"inputs.{meanings[0]} and inputs.{meanings[1]} share a code. Separate them."
        )
    return cells.map(code_of).map(codes | dict(given)).astype("str")


def _ask(
    column: str, unknown: "pd.Series[str]", meanings: tuple[str, str], path: Path
) -> StudyError:
    return StudyError(
        f"{path}: what do {a_few(map(repr, sorted(set(unknown))))} mean in column '{column}'? Say so "
        f"with --params inputs.{meanings[0]}=<code>,inputs.{meanings[1]}=<code>."
    )


def _labels(
    cells: "pd.Series[str]", inputs: InputParams, path: Path, needed: bool, is_target: bool
) -> "pd.Series[float]":
    meanings = ("patient", "control")
    decoded = _decode(cells, meanings, inputs)
    unknown = cells[decoded.isna() & ~cells.map(is_missing)]
    if is_target and len(unknown) and decoded.nunique() < 2:
        question = _ask(str(cells.name), unknown, meanings, path)
        if needed:
            raise question
        log.warning("%s Until then, these diagnoses count as unknown.", question)
    return decoded.map({"patient": 1.0, "control": 0.0}).astype(float)


def _sexes(cells: "pd.Series[str]", inputs: InputParams, path: Path) -> "pd.Series[str]":
    """Two numeric codes need no translation: the models treat both sexes alike."""
    meanings = ("male", "female")
    decoded = _decode(cells, meanings, inputs)
    given = cells[~cells.map(is_missing)]
    if decoded.notna().any() or given.empty:
        return decoded
    codes = given.map(code_of)
    if set(codes) <= {"0", "1"} or set(codes) <= {"1", "2"}:
        return ("code " + codes).reindex(cells.index)
    raise _ask(str(cells.name), given, meanings, path)


def _names(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Spell names that differ only in case or spacing as their first occurrence does."""
    first = cells.groupby(cells.str.casefold().str.split().str.join(" ")).transform("first")
    return first.where(~cells.str.casefold().isin(["", "n/a", "#n/a", "nan", "-9999"]))


def _group_names(cells: "pd.Series[str]") -> "pd.Series[str]":
    """People who all have 'none' or 'unknown' there have nothing in common."""
    return _names(cells).mask(cells.map(is_missing).astype(bool))


def _ages(cells: "pd.Series[str]") -> "pd.Series[float]":
    years = to_numbers(cells)
    return years.where((years > 0) & (years <= _OLDEST))


def _folds(cells: "pd.Series[str]") -> "pd.Series[str]":
    return cells.str.replace(r"[.,]0+$", "", regex=True).where(~cells.map(is_missing))


def _repeats(table: pd.DataFrame, ids: "pd.Series[str]") -> list[Finding]:
    counts = ids.value_counts(sort=False)
    conflicting = set(ids[table.drop_duplicates().index].pipe(lambda rest: rest[rest.duplicated()]))
    return [
        Finding(str(subject), "repeated ID", "flawed", f"the ID stands in {n} rows that differ")
        if subject in conflicting
        else Finding(str(subject), "repeated ID", "noted", f"{n} identical rows; one is used")
        for subject, n in counts[counts > 1].items()
    ]


def _unusable(subject: str, meaning: str, cell: str, path: Path) -> Finding:
    if meaning == "diagnosis" and not is_missing(cell):
        reason = (
            f"has the diagnosis '{cell}', which is neither patient nor control; "
            "list it in inputs.patient or inputs.control to study it"
        )
        return Finding(subject, "other diagnosis", "left out", reason, str(path))
    reason = f"no usable {meaning}" + (f" ('{cell}')" if cell else "")
    check = "missing diagnosis" if meaning == "diagnosis" else "missing covariate"
    return Finding(subject, check, "flawed", reason, str(path))


def parse_phenotypes(
    table: pd.DataFrame,
    inputs: InputParams,
    path: Path,
    labelled: bool,
    by_diagnosis: bool = True,
    unknown: str = "",
) -> Cohort:
    """Return one row per ID, indexed like ``table``. Only a ``labelled`` study ``by_diagnosis`` needs one."""
    columns = identify(table, inputs.columns, path)
    required = ["subject_id", *["diagnosis"] * (labelled and by_diagnosis), "age", "sex"]
    required = [meaning for meaning in required if meaning != unknown]
    if absent := [meaning for meaning in required if meaning not in columns]:
        raise StudyError(
            f"{path} has no column for {', '.join(absent)}; it has {a_few(table.columns, 12)}. "
            f"Name it with --params inputs.columns.{absent[0]}=<column>."
        )
    ids = table[columns["subject_id"]]
    nameless = ids == ""
    ids = ids.where(~nameless, [f"(row {i + 1})" for i in range(len(ids))])
    findings = findings_for(ids[nameless], "missing covariate", "flawed", "the row has no ID")
    findings += _repeats(table, ids)
    table = table[~ids.duplicated()]
    ids = ids[~ids.duplicated()]

    parsers: dict[str, Callable[[pd.Series[str]], pd.Series]] = {
        "diagnosis": lambda cells: _labels(cells, inputs, path, labelled, by_diagnosis),
        "age": _ages,
        "sex": lambda cells: _sexes(cells, inputs, path),
        "site": _names,
        "fold": _folds,
        "mean_fd": lambda cells: to_numbers(cells).where(lambda fd: fd >= 0),
        "episode": _names,
        "medication": _names,
    }
    subjects = pd.DataFrame({"subject_id": ids, "diagnosis": float("nan"), "site": "all"})
    subjects = subjects.assign(age=float("nan"), sex=pd.Series(dtype="str"))
    for meaning in (meaning for meaning in parsers if meaning in columns):
        cells = table[columns[meaning]]
        values = parsers[meaning](cells)
        if meaning in ("fold", "site") and values.isna().all():
            continue
        subjects[meaning] = values
        if meaning in required or meaning == "site" or (meaning == "fold" and labelled):
            for subject, cell in zip(ids[values.isna()], cells[values.isna()], strict=True):
                findings.append(_unusable(subject, meaning, cell, path))
    grouping: dict[str, pd.Series[str]] = {
        meaning: _group_names(table[columns[meaning]])
        for meaning in ("person", "family", "group")
        if meaning in columns
    }
    named = set(inputs.columns.model_dump(exclude_none=True))
    subjects, notes = find_relatives(
        subjects.rename(columns={"diagnosis": "label"}), grouping, named
    )
    return Cohort(subjects, findings + notes)
