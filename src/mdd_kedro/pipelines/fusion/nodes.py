"""Nodes that fit the models, and collect their predictions."""

import pandas as pd

from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.pipelines.fitting import PREDICTED, Fits, fit_stacks, fit_stage
from mdd_kedro.pipelines.plan import Plan, Tables
from mdd_kedro.validation.predictions import fold_predictions, published


def train_networks(plan: Plan, cache: Stage, **shared: Entries) -> Entries:
    """Train the paper's graph networks in each fold."""
    return fit_stage("networks", plan, cache, **shared)


def fit_baselines(plan: Plan, cache: Stage) -> Entries:
    """Fit the ridges and the model of the covariates in each fold."""
    return fit_stage("baselines", plan, cache)


def fit_ensembles(plan: Plan, cache: Stage) -> Entries:
    """Fit each fold's ensemble."""
    return fit_stage("ensembles", plan, cache)


def stack_atlases(plan: Plan, cache: Stage, ensembles: Entries) -> Entries:
    """Stack the members of all atlases' ensembles in each fold."""
    return fit_stacks(plan, cache, Fits({"ensembles": ensembles}))


def fit_estimators(plan: Plan, cache: Stage, **shared: Entries) -> Entries:
    """Fit the user's models, and those of the shelf, in each fold."""
    return fit_stage("estimators", plan, cache, **shared)


def gather_fits(**stages: Entries) -> Fits:
    """Put the fits of all stages together."""
    return Fits(stages)


def collect_predictions(plan: Plan, fits: Fits) -> tuple[Tables, Tables]:
    """Gather each fold's test predictions: those of the first repeat, and those of all."""
    every = {}
    for atlas in plan.data:
        tables = [
            fold_predictions(plan.subjects, one.split, model, fits.entry(one, model)[PREDICTED])
            for model in plan.models
            for one in plan.partitions_of(atlas, model)
        ]
        every[atlas] = pd.concat(tables, ignore_index=True)
    return {atlas: published(table) for atlas, table in every.items()}, every
