"""The direction of each effect: how each feature covaries with a model's score (Haufe et al. 2014).

A weight's sign can mislead, since a model also weighs features to cancel noise. For a linear model
this pattern is the one that its weights undo; for any other it describes the score all the same.
"""

import numpy as np

from mdd_kedro.arrays import Arrays, row_blocks
from mdd_kedro.modalities.matrices import Matrices
from mdd_kedro.modalities.preprocessing import fit_features
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.links import link_for
from mdd_kedro.validation.model import Model


def fold_patterns(fold: Fold, model: Model) -> Arrays:
    """By ``<modality>.region_pattern`` and ``.connection_pattern``, ``[outputs, places]``.

    Each is the change in standardised features with one SD of the score, among the test subjects.
    """
    predicted = fold.predict(model)
    link = link_for(fold.steps.question)
    patterns = {}
    for name in model.reads:
        rows = np.flatnonzero(
            fold.testing.sample.has(name) & model.serves(fold.testing.sample.subjects)
        )
        training = fold.training.sample.having(name)
        if min(len(rows), len(training)) < 3:
            continue
        scores = link.scores_for(predicted[rows])
        if scores.shape[1] > 1:
            scores -= scores.mean(1, keepdims=True)
        scores = (scores - scores.mean(0)) / scores.std(0).clip(1e-9)
        preprocessor = fit_features(training, name, fold.steps.params.harmonization).preprocessor
        features = preprocessor.apply(fold.testing.sample.select(rows))
        blocks = (scores[part].T @ features.standardised(part) for part in row_blocks(len(rows)))
        pattern = np.sum(list(blocks), 0) / len(rows)
        regions = features.modality.region_columns()
        patterns[f"{name}.region_pattern"] = np.column_stack(
            [pattern[:, own].mean(1) for own in regions]
        )
        if isinstance(features.modality, Matrices):
            patterns[f"{name}.connection_pattern"] = pattern
    return patterns
