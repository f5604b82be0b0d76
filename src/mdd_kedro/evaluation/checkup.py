"""The check-up: everything that is wrong with a cohort, and who is left to study."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from mdd_kedro.data.cohort import relatives, screening
from mdd_kedro.data.cohort.question import Question, contrasts
from mdd_kedro.data.cohort.records import KEPT_WITHOUT, Cohort, Finding, of_modality
from mdd_kedro.evaluation.design import examine_design
from mdd_kedro.modalities.modality import Comparison
from mdd_kedro.parameters.reading import ExclusionParams


class Examined(NamedTuple):
    """What is known of one modality once it is read."""

    findings: list[Finding]
    comparison: Comparison
    filled: list[float]  # each candidate's share of values that are filled in

    @classmethod
    def from_lists(
        cls, findings: list[Any], comparison: list[Any], filled: list[float]
    ) -> "Examined":
        """As JSON gives it back."""
        return cls([Finding(*fields) for fields in findings], Comparison(*comparison), filled)


def _lookalikes(
    kept: pd.DataFrame, examined: Mapping[str, Examined], rules: ExclusionParams
) -> list[tuple[int, int]]:
    """Positions in ``kept``, whose index holds the candidates' row numbers."""
    found = {(i, j) for own in examined.values() for i, j, _ in own.comparison.lookalikes}
    return relatives.undeclared(kept, sorted(found)) if rules.duplicates else []


def _design_findings(kept: pd.DataFrame) -> list[Finding]:
    if kept["label"].nunique() < 2:
        return []
    design = examine_design(kept)
    if not design.uneven:
        return []
    check = "confounded design" if design.is_confounded else "uneven design"
    outlook = "; every verdict will be 'confounded'" if design.is_inseparable else ""
    return [Finding("", check, "noted", design.describe() + outlook)]


def _uneven_gaps(kept: pd.DataFrame, findings: list[Finding], modality: str) -> list[Finding]:
    if Question.of(kept).is_score:  # the design's finding covers it
        return []
    without = {f.subject_id for f in findings if (f.action, f.modality) == (KEPT_WITHOUT, modality)}
    counts = pd.crosstab(kept["label"], kept["subject_id"].isin(without)).to_numpy()
    if counts.shape != (2, 2) or fisher_exact(counts).pvalue >= 0.05:
        return []
    controls, patients = counts[:, 1] / counts.sum(1)
    question = Question.of(kept)
    reason = (
        f"{patients:.0%} of the {question.ones} and {controls:.0%} of the {question.zeros} lack "
        f"{modality}, which models and verdicts allow for"
    )
    return [Finding("", "uneven missing data", "noted", reason, modality=modality)]


def check_cohort(
    cohort: Cohort, examined: Mapping[str, Examined], rules: ExclusionParams
) -> pd.DataFrame:
    """The rows of ``checkup.csv``: what the readers found, and what shows only across people."""
    ids = cohort.subjects["subject_id"]
    unwanted = set(ids[~cohort.wanted])
    findings = [f for f in cohort.findings if not f.modality or f.modality in examined]
    findings += [finding for own in examined.values() for finding in own.findings]
    findings = [f for f in findings if f.action == "left out" or f.subject_id not in unwanted]
    enough = [list(examined)] if rules.incomplete else [[name] for name in examined]
    findings = screening.keep_with_what_is_left(findings, enough)
    copies = []
    for name, own in examined.items():
        what, duplicates, _, outliers, tells_people_apart = own.comparison
        pairs = [(i, j, r, what) for i, j, r in duplicates if rules.duplicates]
        found = screening.duplicate_findings(cohort.subjects, pairs, findings)
        copies += found if tells_people_apart else of_modality(name, found)
        findings += [
            Finding(ids[row], "outlier", "noted", f"{what}: {why}", modality=name)
            for row, why in outliers
        ]
    findings = screening.keep_with_what_is_left(findings + copies, enough)
    findings = screening.screen(cohort.subjects, findings, rules)
    kept = screening.remaining(cohort.subjects, findings)
    related = _lookalikes(kept, examined, rules)
    findings += screening.lookalike_findings(kept, related) + _design_findings(kept)
    for name, contrast in product(examined, contrasts(kept)):
        findings += _uneven_gaps(contrast, findings, name)
    return screening.to_table(findings)


def choose_subjects(
    cohort: Cohort, checkup: pd.DataFrame, examined: Mapping[str, Examined], rules: ExclusionParams
) -> pd.DataFrame:
    """Those to study, each with its ``row`` among the candidates. Lookalikes form a group."""
    checkup = checkup.fillna("")
    subjects = screening.usable_subjects(cohort.subjects, checkup, rules)
    filled = {name: np.take(own.filled, subjects["row"]) for name, own in examined.items()}
    subjects = screening.with_missing(subjects, checkup, filled)
    for name in examined:
        screening.require_enough(subjects, checkup, name, rules)
    return relatives.join(subjects, _lookalikes(subjects.set_index("row"), examined, rules))
