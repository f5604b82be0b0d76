"""Nodes that report everything wrong with the cohort, and choose the subjects to study."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro import __version__
from mdd_kedro.arrays import Array
from mdd_kedro.atlases import catalogue
from mdd_kedro.cohort import screening
from mdd_kedro.cohort.records import Cohort, Finding
from mdd_kedro.features.duplicates import (
    find_duplicates,
    find_extremes,
    find_outliers,
    sketch_columns,
)
from mdd_kedro.fingerprint import code, fingerprint
from mdd_kedro.parameters import NO_EFFECT_ON_RESULTS, ExclusionParams, Parameters
from mdd_kedro.pipelines.handles import Entries, Tables
from mdd_kedro.store import Entry, Record, Task

log = logging.getLogger(__name__)


def _comparison(sketch: Array, what: str, has_pattern: bool) -> Record:
    outliers = find_outliers(sketch) if has_pattern else find_extremes(sketch)
    return Record(meta={"what": what, "duplicates": find_duplicates(sketch), "outliers": outliers})


def _compare_structure(_: Path, entry: Entry) -> Record:
    return _comparison(entry["sketch"], entry.meta["source"], entry.meta["source"] == "grey matter")


def _compare_connectivity(_: Path, entry: Entry) -> Record:
    edges = entry["edges"]
    sketch = edges.take(sketch_columns(edges.shape[1]), axis=1)
    return _comparison(
        np.where(sketch == 0, np.nan, sketch), "connectivity", True
    )  # 0: a dead region


def compare_scans(structure: Entries, connectivity: Entries) -> dict[str, Task]:
    """Look for duplicates and outliers. The first atlas's connectivity speaks for the scan."""
    stored = [(_compare_structure, entry) for entry in structure.values()]
    stored += [(_compare_connectivity, entry) for entry in list(connectivity.values())[:1]]
    version = code("features/duplicates.py", "pipelines/preprocessing/checkup.py")
    return {
        job.__name__: Task(fingerprint(entry.key, version), job, (entry,), on_worker=False)
        for job, entry in stored
    }


def screen_cohort(
    cohort: Cohort,
    structure: Entries,
    series: Entries,
    comparisons: Entries,
    rules: ExclusionParams,
) -> pd.DataFrame:
    findings, ids = list(cohort.findings), cohort.subjects["subject_id"]
    for entry in (*structure.values(), *series.values()):
        findings += [Finding(*fields) for fields in entry.meta["findings"]]
    unwanted = set(ids[~cohort.wanted])
    findings = [f for f in findings if f.action == "left out" or f.subject_id not in unwanted]
    pairs = []
    for meta in (entry.meta for entry in comparisons.values()):
        pairs += [(i, j, r, meta["what"]) for i, j, r in meta["duplicates"] if rules.duplicates]
        findings += [
            Finding(ids[row], "outlier", "noted", f"{meta['what']}: {why}")
            for row, why in meta["outliers"]
        ]
    return screening.screen(cohort.subjects, findings, pairs, rules)


def describe_run(
    cohort: Cohort,
    findings: pd.DataFrame,
    structure: Entries,
    series: Entries,
    parameters: dict[str, Any],
) -> dict[str, dict[str, Any]]:
    """Identify what each atlas's results come from: settings, data and code."""
    params, records = Parameters.model_validate(parameters), {}
    settings = params.model_dump(exclude=NO_EFFECT_ON_RESULTS)
    phenotypes = cohort.subjects.drop(
        columns=cohort.subjects.filter(regex="^(gm|confounds|timeseries_.*)$").columns
    )
    atlases = list(catalogue.parse(params.atlas))
    for atlas in atlases:
        scans = [entry[f"{atlas}.digests"] for entry in (*structure.values(), *series.values())]
        version = code("features", "harmonize", "models", "training", "evaluation")
        records[atlas] = {
            "format": 1,
            "fingerprint": fingerprint(
                settings, atlases, phenotypes, findings.drop(columns="file"), scans, version
            ),
            "settings": fingerprint(settings)[:8],
            "simulated": cohort.simulated,
            "version": __version__,
            "parameters": params.model_dump(),
        }
    return records


def list_findings(
    findings: pd.DataFrame, records: dict[str, dict[str, Any]]
) -> tuple[Tables, Tables]:
    if len(findings):
        where = Path(next(iter(records.values()))["folder"], "checkup.csv")
        log.info(
            "The check-up found (details in %s):\n  %s",
            where,
            "\n  ".join(screening.summary(findings)),
        )
    return dict.fromkeys(records, findings), dict.fromkeys(records, screening.exclusions(findings))


def select_subjects(cohort: Cohort, checkup: Tables, rules: ExclusionParams) -> pd.DataFrame:
    subjects = screening.usable_subjects(
        cohort.subjects, next(iter(checkup.values())).fillna(""), rules
    )
    patients, sites = subjects["label"].sum(), subjects["site"].nunique()
    kind = "Simulated cohort" if cohort.simulated else "Cohort"
    log.info(
        "%s: %d patients and %d controls at %s",
        kind,
        patients,
        len(subjects) - patients,
        f"{sites} sites" if sites > 1 else "one site",
    )
    return subjects
