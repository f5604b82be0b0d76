"""Leaves out whom the user does not want."""

import re
from pathlib import Path

from mdd_kedro.data.cohort.columns import is_phenotype
from mdd_kedro.data.cohort.records import Cohort, Finding, findings_for
from mdd_kedro.data.cohort.selection import apply_selection
from mdd_kedro.data.cohort.tables import read_text
from mdd_kedro.data.cohort.target import apply_target
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.reading import ExclusionParams


def _listed(path: Path) -> list[list[str]]:
    """The cells of each line of a text file, or the variable ``SubID`` of the consortium's .mat list."""
    if not path.is_file():
        raise StudyError(f"exclude.keep={path} does not exist. Check the path.")
    if path.suffix.lower() != ".mat":
        rows = (re.split(r"[\t,;]", line) for line in read_text(path).splitlines())
        return [
            cells for row in rows if (cells := list(filter(None, (c.strip(' "') for c in row))))
        ]
    from scipy.io import loadmat

    return [[str(name).strip()] for name in loadmat(path, simplify_cells=True).get("SubID", [])]


def _bare(subject: str) -> str:
    return subject.removeprefix("sub-")


def _is_header(row: list[str], ids: set[str]) -> bool:
    return any(map(is_phenotype, row)) and ids.isdisjoint(map(_bare, row))


def _keep_list_findings(cohort: Cohort, path: Path) -> list[Finding]:
    """A person's ID keeps all that person's scans."""
    ids = cohort.subjects["subject_id"]
    names = cohort.subjects.filter(["subject_id", "person"]).map(_bare, "ignore")
    known = set(names.to_numpy().ravel())
    rows = [row for row in _listed(path) if not _is_header(row, known)]
    listed = names.isin({_bare(cell) for row in rows for cell in row}).any(axis=1)
    if not listed.any():
        raise StudyError(f"exclude.keep={path} names none of the cohort's IDs, such as {ids[0]}.")
    hits = [[i for i, cell in enumerate(row) if _bare(cell) in known] for row in rows]
    if len(rows) > 1 and len(columns := {i for own in hits for i in own}) == 1:
        column = columns.pop()  # a table, whose other columns are no IDs
        rows = [row[column : column + 1] for row in rows]
    absent = dict.fromkeys(cell for row in rows for cell in row if _bare(cell) not in known)
    return findings_for(
        ids[~listed], "not in the keep list", "left out", "is not in exclude.keep"
    ) + findings_for(
        absent, "not in the cohort", "noted", "is in exclude.keep, but not in the cohort"
    )


def _apply_exclusions(cohort: Cohort, rules: ExclusionParams) -> None:
    subjects = cohort.subjects
    ids = subjects["subject_id"]
    if rules.keep:
        cohort.findings += _keep_list_findings(cohort, Path(rules.keep))
    if unknown := set(rules.sites) - set(subjects["site"]):
        known = a_few(subjects["site"].dropna().unique(), 30)
        raise StudyError(f"exclude.sites names {a_few(unknown)}, but the sites are {known}.")
    at_site = ids[subjects["site"].isin(rules.sites)]
    cohort.findings += findings_for(
        at_site, "site left out", "left out", "is at a site in exclude.sites"
    )
    for subject, age in zip(ids, subjects["age"], strict=True):
        if age < (rules.min_age or 0) or age > (rules.max_age or age):
            cohort.findings.append(
                Finding(subject, "age limit", "left out", f"age {age:g} is outside the limits")
            )
    if rules.max_mean_fd is not None:
        if "mean_fd" not in subjects:
            raise StudyError(
                "exclude.max_mean_fd is set, but the cohort has no mean_fd. Add the column."
            )
        for subject, fd in zip(ids, subjects["mean_fd"], strict=True):
            if fd >= rules.max_mean_fd:
                cohort.findings.append(
                    Finding(subject, "high motion", "left out", f"mean FD is {fd:.2f} mm")
                )


def apply_choices(cohort: Cohort, params: Parameters) -> None:
    """Record whom ``select`` and ``exclude`` leave out, and label the others by the ``target``."""
    apply_selection(cohort, params.select)
    _apply_exclusions(cohort, params.exclude)
    if not params.is_case_control:
        apply_target(cohort, params)
