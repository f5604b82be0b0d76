"""Labels shuffled among like people."""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import members, person_numbers, unit_numbers
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.validation.links import fit_link

_ROUNDS = 50


def _exchangeable(people: pd.DataFrame) -> list[Array]:
    """Sets of blocks that may swap their labels, each as ``[blocks, rows of a block]``.

    Groups swap whole, with groups of the same size and sites. Within a group, such as a matched
    pair, the members at one site also swap with each other.
    """
    site = people["site"].to_numpy()
    alike: dict[tuple[object, ...], list[Array]] = defaultdict(list)
    for unit, rows in enumerate(members(unit_numbers(people))):
        alike["whole", *site[rows]].append(rows)
        for row in rows:
            alike["within", unit, site[row]].append(np.array([row]))
    return [np.array(blocks) for blocks in alike.values() if len(blocks) > 1]


def draw_labels(
    subjects: pd.DataFrame, rng: np.random.Generator, count: int, leaning: Array | None = None
) -> Array:
    """``[count, rows]``. Each site keeps its labels, and a person's scans all get the same one.

    Given each row's ``Balance.leaning``, the shuffled labels follow the covariates as the real ones
    do. That is the conditional permutation test of Berrett et al. (2020), with its sampler.
    """
    person = person_numbers(subjects)
    first = np.unique(person, return_index=True)[1]
    labels = subjects["label"].to_numpy()
    coded = fit_link(Question.of(subjects), labels).code(labels[first])
    lean = np.zeros_like(coded) if leaning is None else leaning[first]
    source = np.tile(np.arange(len(first))[:, None], count)  # whose label each person has
    for blocks in _exchangeable(subjects.iloc[first]) * _ROUNDS:
        # All draws get the same pairs, and each decides for itself which of them swap.
        half = len(blocks) // 2
        order = rng.permutation(blocks)
        a = order[:half]
        b = order[half : 2 * half]
        of_a = source[a]
        of_b = source[b]
        change = coded.take(of_b, axis=0) - coded.take(of_a, axis=0)
        gain = np.einsum("brdc,brc->bd", change, lean[a] - lean[b])
        swapped = (rng.random(gain.shape) < expit(gain))[:, None]
        shift = swapped * (of_b - of_a)
        source[a] = of_a + shift
        source[b] = of_b - shift
    return np.asarray(labels[first][source[person].T])


def shuffle_labels(
    subjects: pd.DataFrame, rng: np.random.Generator, leaning: Array | None = None
) -> pd.DataFrame:
    return subjects.assign(label=draw_labels(subjects, rng, 1, leaning)[0])
