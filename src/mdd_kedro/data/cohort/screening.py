"""From all findings to the study's subjects."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import compress
from textwrap import shorten

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.availability import concerning, has, missing_column
from mdd_kedro.data.cohort.people import first_scans
from mdd_kedro.data.cohort.question import Question, are_too_few, counted, smallest_class
from mdd_kedro.data.cohort.records import (
    EXCLUDING,
    KEPT_WITHOUT,
    MISSING,
    Finding,
    findings_for,
    without_paths,
)
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.parameters.reading import ExclusionParams

_HIGH_MOTION = 0.5  # mm of mean framewise displacement
_FEW_FOR_COMBAT = 10

Duplicate = tuple[int, int, float, str]
"""Two rows of the candidates, their correlation, and what was compared."""


def _excluded(findings: list[Finding]) -> set[str]:
    return {finding.subject_id for finding in findings if finding.action in EXCLUDING}


def keep_with_what_is_left(
    findings: list[Finding], enough: Collection[Collection[str]]
) -> list[Finding]:
    """A flaw in a modality does not exclude someone who still has one of the sets that are ``enough``."""
    is_flaw = [finding.action in ("flawed", KEPT_WITHOUT) for finding in findings]
    lacking = defaultdict(set)
    for flaw in compress(findings, is_flaw):
        lacking[flaw.subject_id].add(flaw.modality)
    actions = {
        subject: KEPT_WITHOUT if "" not in own and any(map(own.isdisjoint, enough)) else "flawed"
        for subject, own in lacking.items()
    }
    return [
        finding._replace(action=actions[finding.subject_id]) if own else finding
        for finding, own in zip(findings, is_flaw, strict=True)
    ]


def with_missing(
    subjects: pd.DataFrame, checkup: pd.DataFrame, filled: Mapping[str, Array]
) -> pd.DataFrame:
    """Add the ``missing_`` columns. ``filled`` has each subject's share of gaps, by modality."""
    without = checkup[checkup["action"] == KEPT_WITHOUT]
    columns = {}
    for name, share in filled.items():
        lacks = subjects["subject_id"].isin(without["subject_id"][without["modality"] == name])
        columns[missing_column(name)] = np.where(lacks, 1, share).round(4)
    return concerning(subjects.assign(**columns), filled)


def duplicate_findings(
    subjects: pd.DataFrame, pairs: list[Duplicate], so_far: list[Finding]
) -> list[Finding]:
    """Keep one copy of a scan, or none if the copies disagree on the target."""
    out = _excluded(so_far)
    findings = []
    for i, j, r, what in pairs:
        first = subjects.iloc[i]
        second = subjects.iloc[j]
        disagree = abs(first["label"] - second["label"]) > 0
        declared = "group" in subjects and first["group"] == second["group"]
        for own, other in ((first, second), (second, first)):
            reason = f"duplicate of {other['subject_id']} ({what} correlates at {r:.3f})"
            if disagree:
                question = Question.of(subjects)
                reason += f", with {'the opposite' if question.is_binary else 'another'} {question.target}"
                action = "flawed"
            elif own is second and not declared and first["subject_id"] not in out:
                action = "flawed"
            else:
                action = "noted"
            findings.append(Finding(own["subject_id"], "duplicate scan", action, reason))
    return findings


def _sites(kept: pd.DataFrame, rules: ExclusionParams) -> list[Finding]:
    findings = []
    for site, members in kept.groupby("site"):
        people = len(first_scans(members))
        size = f"site {site} has {people} usable subjects"
        if people < rules.min_site_size:
            reason = f"{size}, under exclude.min_site_size={rules.min_site_size}"
            findings += findings_for(members["subject_id"], "small site", "left out", reason)
            continue
        if people < _FEW_FOR_COMBAT and kept["site"].nunique() > 1:
            findings.append(
                Finding("", "small site", "noted", f"{size}, too few for ComBat to be reliable")
            )
        if members["label"].nunique() == 1:
            target = Question.of(kept).target
            reason = (
                f"site {site} has one {target} only, so ComBat removes {target} along with site"
            )
            findings.append(Finding("", f"site with one {target}", "noted", reason))
    return findings


def _motion(kept: pd.DataFrame) -> list[Finding]:
    if "mean_fd" not in kept or kept["mean_fd"].isna().all():
        return []
    ids = kept["subject_id"]
    fd = kept["mean_fd"]
    return findings_for(ids[fd.isna()], "unknown motion", "noted", "has no readable mean FD") + [
        Finding(subject, "high motion", "noted", f"mean FD is {value:.2f} mm")
        for subject, value in zip(ids, fd, strict=True)
        if value > _HIGH_MOTION
    ]


def remaining(subjects: pd.DataFrame, findings: list[Finding]) -> pd.DataFrame:
    return subjects[~subjects["subject_id"].isin(_excluded(findings))]


def screen(
    subjects: pd.DataFrame, findings: list[Finding], rules: ExclusionParams
) -> list[Finding]:
    """Add the findings on the sites and the motion of those who are left."""
    kept = remaining(subjects, findings)
    return findings + _sites(kept, rules) + _motion(kept)


def lookalike_findings(subjects: pd.DataFrame, pairs: list[tuple[int, int]]) -> list[Finding]:
    ids = subjects["subject_id"].tolist()
    reason = (
        "resembles {} as a second scan or a twin would, in sex and age too; "
        "they share a fold unless exclude.duplicates=false"
    )
    return [
        Finding(ids[j], "probably one person", "noted", reason.format(ids[i])) for i, j in pairs
    ]


def to_table(findings: list[Finding]) -> pd.DataFrame:
    table = pd.DataFrame(findings, columns=list(Finding._fields), dtype=str)
    return table.drop_duplicates(ignore_index=True)


def exclusions(checkup: pd.DataFrame) -> pd.DataFrame:
    """One row per excluded subject, with all its reasons."""
    rows = checkup[checkup["action"].isin(EXCLUDING)]
    name = rows["file"].str.replace(r"^.*[/\\]", "", regex=True)
    reason = rows["reason"].where(name == "", name + ": " + rows["reason"])
    return reason.groupby(rows["subject_id"]).agg("; ".join).rename("reason").reset_index()


def summary(checkup: pd.DataFrame) -> list[str]:
    """One line per kind of finding, with examples."""
    lines = []
    actions = checkup["action"].mask(
        checkup["action"] == KEPT_WITHOUT, f"{KEPT_WITHOUT} " + checkup["modality"]
    )
    for (action, check), rows in checkup.groupby([actions, "check"]):
        named = rows["subject_id"][rows["subject_id"] != ""].unique()
        reasons = rows["reason"].map(lambda reason: shorten(reason, 200, placeholder=" ..."))
        examples = a_few(named, 4) if len(named) else a_few(reasons, 2)
        lines.append(f"{action}, {check}: {len(named) or len(rows)} ({examples})")
    return lines


def _commonest_flaw(flaws: pd.DataFrame) -> str:
    usual = flaws[flaws["check"] == flaws["check"].mode()[0]].iloc[0]
    return (
        f"Most often: {usual['check']}, as in {usual['file'] or usual['subject_id']}: "
        f"{usual['reason']}. checkup.csv lists them all."
    )


def _too_many(how_many: str, flaws: pd.DataFrame) -> StudyError:
    return StudyError(
        f"{how_many}, so a setting is the likely cause. {_commonest_flaw(flaws)} To go on without "
        "them, raise exclude.max_flawed_share."
    )


def require_enough(
    subjects: pd.DataFrame, checkup: pd.DataFrame, modality: str, rules: ExclusionParams
) -> None:
    """Raise if too many of a modality's files are flawed, or if too few people have it at all."""
    having = subjects[has(subjects, modality)]
    if len(having) == len(subjects):
        return
    lacks = checkup[(checkup["action"] == KEPT_WITHOUT) & (checkup["modality"] == modality)]
    flaws = lacks[lacks["check"] != MISSING]
    flawed = flaws["subject_id"].nunique()
    if flawed > rules.max_flawed_share * (flawed + len(having)):
        raise _too_many(
            f"{flawed} of {flawed + len(having)} subjects are flawed in {modality}", flaws
        )
    if are_too_few(having, subjects):
        raise StudyError(
            f"Only {counted(having, Question.of(subjects))} have {modality}, too few to "
            f"learn from. {_commonest_flaw(lacks)} Correct its files, or leave it out."
        )


def usable_subjects(
    subjects: pd.DataFrame, checkup: pd.DataFrame, rules: ExclusionParams
) -> pd.DataFrame:
    """Return the subjects to study, with their ``row`` among the candidates, or say why there are none."""
    ids = subjects["subject_id"]
    flaws = checkup[checkup["action"] == "flawed"]
    considered = ids[~ids.isin(checkup["subject_id"][checkup["action"] == "left out"])]
    flaws = flaws[flaws["subject_id"].isin(considered)]
    by_choice = checkup[(checkup["action"] == "left out") & (checkup["check"] != "small site")]
    wanted = int((~ids.isin(by_choice["subject_id"])).sum())
    if (flawed := flaws["subject_id"].nunique()) > rules.max_flawed_share * wanted:
        raise _too_many(f"{flawed} of {wanted} subjects are flawed", flaws)
    kept = subjects[ids.isin(considered) & ~ids.isin(flaws["subject_id"])]
    question = Question.of(subjects)
    if kept["label"].nunique() < 2 or not smallest_class(kept):
        needed = "both" if question.is_binary else "more"
        raise StudyError(
            f"{counted(kept, question)} are left after exclusions, and a study needs {needed}. "
            "checkup.csv has the reasons; for a small cohort, lower exclude.min_site_size."
        )
    kept = without_paths(kept).astype({"label": float if question.is_score else int})
    return kept.rename_axis("row").reset_index()
