"""From each subject's attributions to a fold's importance, and from folds to tables."""

from collections.abc import Mapping
from itertools import product, starmap

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mdd_kedro.arrays import Array, Arrays, row_blocks, summed
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.evaluation.inference import corrected_interval
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.model import Model
from mdd_kedro.validation.targets import Targets

TOP_SHARE = 0.15
_LISTED_CONNECTIONS = 1000
_STABLE_CORRELATION = 0.2
_AGREEING_FOLDS = 0.8

Regions = Mapping[str, pd.DataFrame]
"""For each modality, its nodes' ``region`` names, MNI ``x``, ``y``, ``z`` and ``network``."""


def _contrasts(targets: Targets) -> dict[int, Array]:
    """By output, the weights that give the slope of an attribution on that output's aim."""
    shares = targets.shares(np.arange(len(targets.labels)))
    deviations = targets.aims - shares @ targets.aims
    variances = shares @ deviations**2
    scales = np.sqrt(variances) if targets.is_score else variances
    outputs = np.flatnonzero(variances > 1e-12).tolist()  # a fold may lack a class
    return {i: shares * deviations[:, i] / scales[i] / len(outputs) for i in outputs}


def fold_importance(fold: Fold, model: Model, targets: Targets) -> Arrays:
    """Importance is the mean attribution in a class less that in the rest; attention is a mean.

    On test subjects, what a model has merely memorised averages out of this difference. Under the
    weights of their ``targets``, so does what site, age and sex add. For a score, it is how far the
    attribution rises with one SD of what those leave of the score.
    """
    fold.require_unseen(model)
    test = fold.testing.served_by(model)
    targets = targets.select(np.flatnonzero(model.serves(fold.testing.sample.subjects)))
    if not targets.can_compare(test.rows):
        return {}
    contrasts = _contrasts(targets)
    even = np.full(len(test), 1 / len(test) / len(contrasts))

    def weighted(rows: Array, output: int) -> Arrays:
        people = fold.steps.present(test.sample.select(rows))
        return {
            name: np.tensordot(
                (even if name.startswith("attention.") else contrasts[output])[rows], parts, 1
            )
            for name, parts in people.fitted(model).explain(people, output).items()
        }

    return summed(starmap(weighted, product(row_blocks(len(test), 16), contrasts)))


def _over_folds(folds: Array) -> dict[str, Array]:
    ranks = rankdata(-folds, axis=1)
    return {
        "importance": folds.mean(0),
        "sd": folds.std(0),
        "rank": rankdata(-folds.mean(0), "ordinal"),
        "folds_in_top": (ranks <= max(1, TOP_SHARE * folds.shape[1])).mean(0),
    }


def _agreement(folds: Array) -> float:
    """The mean correlation between two folds' maps."""
    varying = folds[folds.std(1) > 0]
    return (
        float(np.corrcoef(varying)[np.triu_indices(len(varying), 1)].mean())
        if len(varying) > 1
        else np.nan
    )


def _direction(patterns: Array | None, question: Question) -> dict[str, Array]:
    """From ``[folds, outputs, places]``. ``higher`` is in class 1, or with a higher score."""
    if patterns is None:
        return {}
    mean = patterns.mean(0)
    if len(mean) > 1:
        return {f"pattern_{name}": own for name, own in zip(question.classes, mean, strict=True)}
    agreeing = (np.sign(patterns[:, 0]) == np.sign(mean)).mean(0)
    direction = np.where(
        agreeing < _AGREEING_FOLDS, "unclear", np.where(mean[0] > 0, "higher", "lower")
    )
    return {"pattern": mean[0], "direction": direction}


def region_table(folds: Mapping[str, Array], regions: Regions, question: Question) -> pd.DataFrame:
    """``folds`` stacks each fold's ``fold_importance`` of one model."""
    tables = [
        nodes.assign(
            modality=modality,
            node=nodes.index + 1,
            **_over_folds(folds[f"{modality}.regions"]),
            **_direction(folds.get(f"{modality}.region_pattern"), question),
        )
        for modality, nodes in regions.items()
        if f"{modality}.regions" in folds
    ]
    return pd.concat(tables, ignore_index=True)


def connection_table(
    folds: Mapping[str, Array], regions: Regions, question: Question
) -> pd.DataFrame:
    tables = [pd.DataFrame(columns=["modality", "rank"])]
    for modality, nodes in regions.items():
        if f"{modality}.connections" in folds:
            ends = [
                nodes.iloc[end].reset_index(drop=True).add_suffix(f"_{i}")
                for i, end in enumerate(np.triu_indices(len(nodes), 1), 1)
            ]
            table = pd.concat(ends, axis=1).assign(
                modality=modality,
                **_over_folds(folds[f"{modality}.connections"]),
                **_direction(folds.get(f"{modality}.connection_pattern"), question),
            )
            tables.append(table.nsmallest(_LISTED_CONNECTIONS, "rank"))
    return pd.concat(tables[1:] or tables, ignore_index=True)


def modality_table(folds: Mapping[str, Array], regions: Regions, ratio: float) -> pd.DataFrame:
    """A map is stable if its modality separates the groups and the folds agree on where."""
    rows = []
    for modality in (modality for modality in regions if f"{modality}.regions" in folds):
        maps = folds[f"{modality}.regions"]
        connections = folds.get(f"{modality}.connections")
        low, high = corrected_interval(maps.sum(1), ratio)
        rows.append(
            {
                "modality": modality,
                "separation": maps.sum(1).mean(),
                "ci_low": low,
                "ci_high": high,
                "region_agreement": _agreement(maps),
                "connection_agreement": np.nan if connections is None else _agreement(connections),
                "stable": low > 0 and _agreement(maps) >= _STABLE_CORRELATION,
            }
        )
    table = pd.DataFrame(rows)
    return table.assign(
        share=table["separation"].clip(lower=0) / table["separation"].clip(lower=0).sum()
    )


def attention_table(folds: Mapping[str, Array], regions: Regions) -> pd.DataFrame:
    """Where each modality's nodes look in the others. That is not what the prediction depends on."""
    names = [name for name in regions if f"attention.{name}" in folds]
    tables = []
    for queries in reversed(names):
        weights = folds[f"attention.{queries}"]
        keys = pd.concat(regions[name].assign(keys=name) for name in names if name != queries)
        pairs = pd.MultiIndex.from_product(
            [regions[queries]["region"], keys["region"]], names=["query_region", "key_region"]
        )
        values = {"attention": weights.mean(0).ravel(), "sd": weights.std(0).ravel()}
        owners = np.tile(keys["keys"], len(regions[queries]))
        tables.append(pairs.to_frame(index=False).assign(queries=queries, **values, keys=owners))
    return pd.concat(tables, ignore_index=True)
