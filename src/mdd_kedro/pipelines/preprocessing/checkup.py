"""Nodes that report everything wrong with the cohort, and choose the subjects to study."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd

from mdd_kedro import __version__
from mdd_kedro.data.atlases import catalogue
from mdd_kedro.data.cohort import screening
from mdd_kedro.data.cohort.people import first_scans
from mdd_kedro.data.cohort.question import counted
from mdd_kedro.data.cohort.records import Cohort, without_paths
from mdd_kedro.engine.code_fingerprint import code_of, name_of
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import Record, Task
from mdd_kedro.estimators.adapters.declared import adapt
from mdd_kedro.estimators.registry import built_in, spelled
from mdd_kedro.evaluation.checkup import Examined, check_cohort, choose_subjects
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.reading import ExclusionParams
from mdd_kedro.pipelines import evaluation, functional, fusion, structural
from mdd_kedro.pipelines.plan import Tables
from mdd_kedro.pipelines.preprocessing.planning import fit_harmonizers, split_cohort
from mdd_kedro.pipelines.stored_modalities import StoredModality
from mdd_kedro.validation.model import Kinds, all_code

log = logging.getLogger(__name__)


def _compare(_: Path, stored: StoredModality) -> Record:
    entry = stored.entry
    comparison = stored.kind.compare(entry["sketch"])
    return Record(meta={"examined": (entry.meta["findings"], comparison, entry.meta["filled"])})


def compare_scans(cache: Stage, modalities: Entries) -> Entries:
    """Look for duplicates and outliers in each modality."""
    tasks = {}
    for name, entry in modalities.items():
        stored = StoredModality(entry, next(iter(entry.meta["atlases"])))
        code = (name_of(stored.kind),)
        tasks[name] = Task(entry.key, _compare, (stored,), on_worker=False, code=code)
    return cache.run(tasks)


def _examined(comparisons: Entries) -> dict[str, Examined]:
    return {name: Examined.from_lists(*own.meta["examined"]) for name, own in comparisons.items()}


def screen_cohort(cohort: Cohort, comparisons: Entries, rules: ExclusionParams) -> pd.DataFrame:
    """Gather everything that is wrong with the cohort."""
    return check_cohort(cohort, _examined(comparisons), rules)


def _code_version(params: Parameters, modalities: Kinds) -> str:
    """A fingerprint of the code from the splits to the report, with that of any declared model."""
    wanted = spelled(params.models or params.estimators, params.estimators)
    declared = [
        adapt(name, own, list(modalities))
        for name, own in params.estimators.items()
        if name in wanted
    ]
    of_models = all_code([*built_in(modalities).values(), *declared])
    of_kinds = map(name_of, modalities.values())
    later = (part.create_pipeline for part in (structural, functional, fusion, evaluation))
    return code_of(split_cohort, fit_harmonizers, *later, *of_models, *of_kinds)


def describe_run(
    cohort: Cohort,
    findings: pd.DataFrame,
    modalities: Entries,
    parameters: dict[str, Any],
) -> dict[str, dict[str, Any]]:
    """Identify what each atlas's results come from: settings, data and code."""
    params = Parameters.model_validate(parameters)
    settings = params.where(lambda use: use.stages)
    phenotypes = without_paths(cohort.subjects)
    atlases = list(catalogue.parse(params.atlas))
    source = (params.cohort, params.structural_tables, phenotypes)
    records = {}
    for atlas in atlases:
        stored = {name: StoredModality(entry, atlas) for name, entry in modalities.items()}
        version = _code_version(params, {name: own.kind for name, own in stored.items()})
        scans = [own.digests for own in stored.values()]
        records[atlas] = {
            "format": 1,
            "fingerprint": fingerprint(
                settings, atlases, phenotypes, findings.drop(columns="file"), scans, version
            ),
            "settings": fingerprint(settings, source, version)[:8],
            "simulated": cohort.simulated,
            "uses_atlas": any(own.uses_atlas for own in stored.values()),
            "version": __version__,
            "parameters": params.model_dump(),
        }
    return records


def list_findings(
    findings: pd.DataFrame, records: dict[str, dict[str, Any]]
) -> tuple[Tables, Tables]:
    """Write down what the check-up found, and who is excluded for it."""
    if len(findings):
        where = Path(next(iter(records.values()))["folder"], "checkup.csv")
        log.info(
            "The check-up found (details in %s):\n  %s",
            where,
            "\n  ".join(screening.summary(findings)),
        )
    return dict.fromkeys(records, findings), dict.fromkeys(records, screening.exclusions(findings))


def select_subjects(
    cohort: Cohort, checkup: Tables, comparisons: Entries, rules: ExclusionParams
) -> pd.DataFrame:
    """Choose those whom the check-up leaves."""
    findings = next(iter(checkup.values()))
    subjects = choose_subjects(cohort, findings, _examined(comparisons), rules)
    sites = subjects["site"].nunique()
    log.info(
        "%s: %s at %s%s",
        "Simulated cohort" if cohort.simulated else "Cohort",
        counted(subjects),
        f"{sites} sites" if sites > 1 else "one site",
        f", with {len(subjects)} scans" if len(subjects) > len(first_scans(subjects)) else "",
    )
    return subjects
