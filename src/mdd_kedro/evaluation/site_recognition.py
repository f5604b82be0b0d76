"""How well a linear classifier tells the site from features, before and after harmonisation."""

from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, row_blocks
from mdd_kedro.data.cohort.availability import has
from mdd_kedro.data.scans.duplicates import sketch_columns, z_scores
from mdd_kedro.estimators.shared_steps import Harmonization
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.splits import Split, can_teach

_FOLDS = 3


def splits_to_examine(splits: list[Split], subjects: pd.DataFrame, modality: str) -> list[Split]:
    """The first few in which the modality is learned from several sites."""
    having = has(subjects, modality)

    def is_telling(split: Split) -> bool:
        own = split.among(having)
        has_sites = subjects["site"].iloc[own.train].nunique() > 1
        return has_sites and len(own.validation) > 0 and can_teach(subjects, split, having)

    return list(islice(filter(is_telling, splits), _FOLDS))


def _hits(features: Array, site: Array, n_train: int) -> int:
    from sklearn.linear_model import RidgeClassifier

    spread = features[:n_train].std(0)
    features = (features - features[:n_train].mean(0)) / np.where(spread > 1e-6, spread, np.inf)
    classifier = RidgeClassifier(alpha=features.shape[1] / 2).fit(
        features[:n_train], site[:n_train]
    )
    return int((classifier.predict(features[n_train:]) == site[n_train:]).sum())


def recognised(fold: Fold, modality: str) -> dict[str, Any]:
    """Count validation subjects whose site is named. They had no part in the harmoniser's fit."""
    step = Harmonization(modality)
    training = fold.training_of(step)
    split = training.split
    sample = training.sample.select(np.r_[split.train, split.validation])
    features = fold.fit(step).preprocessor.apply(sample)
    columns = sketch_columns(sample[modality].values.n_features)
    after = np.vstack([features.harmonized(rows)[:, columns] for rows in row_blocks(len(sample))])
    values = sample[modality].sampled_values()
    before = z_scores(values, values) if np.isnan(values).any() else values
    site = sample.covariates.site
    n_train = len(split.train)
    names, counts = np.unique(site[:n_train], return_counts=True)
    return {
        "modality": modality,
        "n": len(split.validation),
        "before": _hits(before, site, n_train),
        "after": _hits(after, site, n_train),
        "largest_site": int((site[n_train:] == names[counts.argmax()]).sum()),
    }


def tabulate(counts: list[dict[str, Any]]) -> pd.DataFrame:
    """From what ``recognised`` gave in several folds to shares."""
    totals = pd.DataFrame(counts).groupby("modality").sum()
    return totals.drop(columns="n").div(totals["n"], axis=0).assign(n=totals["n"]).reset_index()
