"""The quick permutation test of ridges.

With the folds fixed, harmonisation and the kernel do not depend on the labels. So all shuffles are
fitted at once, as columns, each with a penalty and a representation of its own choice.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, Arrays
from mdd_kedro.data.cohort.people import scan_weights, unit_numbers
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.estimators.training.ridge import RidgeSolver
from mdd_kedro.evaluation.shuffles import draw_labels
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.validation.splits import Split


def labellings(subjects: pd.DataFrame, splits: Sequence[Split], count: int, seed: int) -> Array:
    """``[rows, 1 + count]``: the real labels, and then shuffles within site and test fold.

    Each fold so keeps its balance, and the folds are as likely under a shuffle as under the real labels.
    """
    fold = np.zeros(len(subjects), int)
    for number, split in enumerate(one for one in splits if one.repeat == 1):
        fold[split.test] = number
    cells = subjects.assign(site=pd.factorize(subjects["site"])[0] * len(splits) + fold)
    rng = np.random.default_rng([seed, 4 << 20])
    shuffles = draw_labels(cells, rng, count, balance(subjects).leaning)
    return np.vstack([subjects["label"].to_numpy(), shuffles]).T.astype(float)


def _aucs(labels: Array, scores: Array, weights: Array) -> Array:
    """Of each column. A ridge's scores tie only where it has learned nothing, and then all do."""
    order = scores.argsort(0)
    patients = np.take_along_axis(labels, order, 0) * weights[order]
    controls = weights[order] - patients
    pairs = patients.sum(0) * controls.sum(0)
    won = np.where(np.ptp(scores, 0) > 0, (patients * controls.cumsum(0)).sum(0), pairs / 2)
    return np.asarray(won / np.where(pairs > 0, pairs, np.nan))


def _correlations(labels: Array, scores: Array, weights: Array) -> Array:
    shares = weights / weights.sum()
    x, y = (own - shares @ own for own in (scores, labels))
    spread = np.sqrt((shares @ x**2) * (shares @ y**2))
    r = shares @ (x * y) / np.where(spread > 0, spread, np.inf)
    return np.asarray(np.where(np.ptp(labels, 0) > 0, r, np.nan))


def fold_results(
    kernels: Sequence[tuple[str, Arrays]], subjects: pd.DataFrame, labels: Array
) -> dict[str, Array]:
    """Each ridge's AUC, or r, on one fold's test people under each column of ``labels``."""
    rows_of = pd.Index(subjects["subject_id"]).get_indexer
    choices = defaultdict(list)
    for name, kernel in kernels:
        choices[name].append(kernel)
    results = {}
    for name, own in choices.items():
        known = rows_of(own[0]["known"])
        rows = rows_of(own[0]["tested"])
        tested = subjects.iloc[rows]
        scores = []
        errors = []
        for kernel in own:
            solver = RidgeSolver(
                kernel["gram"].astype(float), kernel["nuisance"], unit_numbers(subjects)[known]
            )
            dual, error = solver.fit_each(labels[known])
            scores.append(kernel["across"] @ dual)
            errors.append(error)
        chosen = np.choose(np.argmin(errors, 0), scores)
        if not Question.of(subjects).is_score:
            results[name] = _aucs(labels[rows], chosen, scan_weights(tested))
        elif len(set(unit_numbers(tested))) >= 3:
            results[name] = _correlations(labels[rows], chosen, scan_weights(tested))
    return results


def mean_results(folds: Sequence[dict[str, Array]]) -> dict[str, Array]:
    """Over the folds in which each is defined."""
    names = dict.fromkeys(name for fold in folds for name in fold)
    return {
        name: pd.DataFrame([fold[name] for fold in folds if name in fold]).mean().to_numpy()
        for name in names
    }
