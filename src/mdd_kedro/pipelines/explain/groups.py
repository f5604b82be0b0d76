"""Nodes that describe how the groups differ, beside what the models found."""

from pathlib import Path

import pandas as pd

from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import Record, Task
from mdd_kedro.explain.differences import describe_modality
from mdd_kedro.pipelines.plan import AtlasData, Plan, Tables

_TABLES = ("features", "components")


def _describe(_: Path, data: AtlasData, modality: str, seed: int) -> Record:
    tables = describe_modality(data.open(), modality, seed)
    return Record(
        meta={name: own.to_dict("list") for name, own in zip(_TABLES, tables, strict=True)}
    )


def compare_groups(plan: Plan, cache: Stage) -> Entries:
    """Test each feature against the target in the whole cohort, given the covariates."""
    seed = plan.params.seed
    return cache.run(
        {
            f"{atlas}/{name}": Task(
                fingerprint(data.key, name, seed), _describe, (data, name, seed)
            )
            for atlas, data in plan.data.items()
            for name in plan.modalities
        }
    )


def tabulate_groups(plan: Plan, described: Entries) -> list[Tables]:
    """Return the tables of features and of components, marked as description."""
    results: list[Tables] = [{}, {}]
    for atlas in plan.data:
        for tables, name in zip(results, _TABLES, strict=True):
            parts = [
                pd.DataFrame(described[f"{atlas}/{one}"].meta[name]) for one in plan.modalities
            ]
            if len(table := pd.concat(parts, ignore_index=True)):
                tables[atlas] = table.assign(use="description, not prediction", data=plan.origin)
    return results
