"""Nodes that split the cohort and fit each fold's harmonisers."""

import logging
from typing import Any

import pandas as pd

from mdd_kedro.data.atlases import catalogue
from mdd_kedro.data.cohort.records import Cohort
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.estimators.registry import choose_models
from mdd_kedro.parameters import CvParams, Parameters
from mdd_kedro.pipelines.fitting import fit_stage
from mdd_kedro.pipelines.plan import AtlasData, Plan, Tables
from mdd_kedro.pipelines.stored_modalities import StoredModality
from mdd_kedro.validation import splits

log = logging.getLogger(__name__)


def split_cohort(subjects: pd.DataFrame, cv: CvParams, seed: int) -> pd.DataFrame:
    """Give each subject a role in each fold."""
    return splits.to_table(splits.make_splits(subjects, cv, seed), subjects)


def plan_study(
    cohort: Cohort,
    subjects: pd.DataFrame,
    split_table: pd.DataFrame,
    modalities: Entries,
    atlases: Entries,
    checkup: Tables,
    _: object,
    parameters: dict[str, Any],
) -> Plan:
    """Choose the models that the cohort allows, and tie them to its data and folds."""
    params = Parameters.model_validate(parameters)
    data = {}
    for atlas in catalogue.parse(params.atlas):
        stored = {name: StoredModality(entry, atlas) for name, entry in modalities.items()}
        data[atlas] = AtlasData(atlas, subjects, stored)
    folds = splits.from_table(split_table, subjects)
    models = choose_models(params, next(iter(data.values())).open(), len(data), folds)
    if params.cv.scheme == "leave_site_out":
        log.info("Each test site is new to its fold's models, so its scans get no site correction.")
    for gaps in (gaps for own in data.values() for gaps in own.gaps):
        gaps.require_agreement(subjects["row"].to_numpy()[split.test] for split in folds)
    findings = next(iter(checkup.values()))
    return Plan(params, data, folds, models, cohort.kind, cohort.simulated, atlases, findings)


def fit_harmonizers(plan: Plan, cache: Stage) -> Entries:
    """Learn in each fold how to remove age, sex and site from each modality."""
    return fit_stage("harmonizers", plan, cache)
