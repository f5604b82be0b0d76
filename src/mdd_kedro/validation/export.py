"""A fold's harmonised features, for use in other tools."""

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Arrays, row_blocks
from mdd_kedro.errors import require_known
from mdd_kedro.modalities.preprocessing import fit_features
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.splits import ROLES, Split, can_teach


def find_split(splits: list[Split], fold: object) -> Split:
    by_name = {split.fold: split for split in splits}
    require_known("fold", str(fold), by_name)
    return by_name[str(fold)]


def export_fold(sample: Sample, split: Split, params: Parameters) -> tuple[pd.DataFrame, Arrays]:
    """Return everyone's role and training weight, and each modality as ``[people, features]``.

    Harmonisation is fitted on the fold's known subjects, as it is for the linear models. Whoever
    lacks a modality has NaN there.
    """
    training = Fold(sample, split, params).training
    roles = np.empty(len(sample), object)
    for role in ROLES:
        roles[getattr(split, role)] = role
    weights = np.zeros(len(sample))
    weights[split.known] = training.targets.thinned(training.rows).weights
    people = sample.subjects[["subject_id", "label"]].assign(role=roles, weight=weights)
    people["label"] = training.question.named(sample.labels)
    modalities = {}
    for name in sample.modalities:
        shape = (len(sample), sample[name].values.n_features)
        modalities[name] = np.full(shape, np.nan, np.float32)
        if can_teach(sample.subjects, split, sample.has(name)):
            fitted = fit_features(training.sample.having(name), name, params.harmonization)
            features = fitted.preprocessor.apply(sample.having(name))
            places = np.flatnonzero(sample.has(name))
            for rows in row_blocks(len(places)):
                modalities[name][places[rows]] = features.harmonized(rows)
    return people, modalities
