"""Sets a new site's predictions right when its reference scans are not the training cohort's mix.

ComBat moves the reference scans' mean to the training mean. If they are all controls, that moves
everyone towards ``patient``. Knowing their labels, one offset for each of a model's scores undoes it.
"""

import logging
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.evaluation.adjusted import comparable_scores
from mdd_kedro.evaluation.metrics import with_people
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.validation.links import Logistic, link_for

log = logging.getLogger(__name__)

MIN_REFERENCE_SCANS = 10


def of_new_sites(sample: Sample, known: list[str]) -> Sample:
    site = sample.subjects["site"]
    new = ~site.isin(known)
    counts = site[new].value_counts()
    if counts.empty:
        raise StudyError(
            f"The bundle already knows {a_few(site.unique())}. Give the new site a name of its own."
        )
    if counts.min() < MIN_REFERENCE_SCANS:
        raise StudyError(
            f"Site {counts.idxmin()} has {counts.min()} usable scans; {MIN_REFERENCE_SCANS} are needed."
        )
    return sample.select(np.flatnonzero(new))


def enough_at_site(reference: Sample, modality: str) -> Sample:
    """Those who have the modality, at sites where enough do."""
    site = reference.subjects["site"]
    counts = pd.Series(reference.has(modality)).groupby(site).sum()
    for name, count in counts[counts < MIN_REFERENCE_SCANS].items():
        log.warning(
            "Only %d people of site %s have %s, so it stays uncorrected.", count, name, modality
        )
    is_enough = site.map(counts) >= MIN_REFERENCE_SCANS
    return reference.select(np.flatnonzero(is_enough & reference.has(modality)))


def _spread(scores: Array, groups: Array) -> float:
    """The pooled SD within groups."""
    deviations = scores - pd.Series(scores).groupby(groups).transform("mean").to_numpy()
    return float(np.sqrt(np.square(deviations).sum() / max(len(scores) - len(set(groups)), 1)))


def separation(predictions: pd.DataFrame, subjects: pd.DataFrame) -> list[Any]:
    """How one model's cross-validated scores follow the label.

    Of two classes, it is how many SDs the one scores above the other. Otherwise it is
    ``[outputs, outputs]``: how far the scores rise with the coded label, within sites.
    """
    table = with_people(predictions, subjects)
    question = Question.of(subjects)
    label = table["label"].to_numpy()
    if question.is_binary:
        scores = comparable_scores(table)
        gap = scores[label == 1].mean() - scores[label == 0].mean()
        return [max(float(gap), 0) / max(_spread(scores, label), 1e-6)]
    link = link_for(question)
    coded = pd.DataFrame(link.code(label))
    coded -= coded.groupby(table["site"]).transform("mean")
    slopes = np.linalg.lstsq(coded, link.scores_for(table[question.outputs].to_numpy()), 1e-8)[0]
    return list(slopes.tolist())


def _binary_offset(probability: Array, label: Array, distance: float, share: float) -> float:
    """The log-odds to add, so that the threshold lies midway between the two classes."""
    scores = Logistic().scores_for(probability)[:, 0]
    expected = np.where(np.isnan(label), share, label)
    gap = distance * _spread(scores, expected)
    midpoint = scores.mean() - (expected.mean() - 0.5) * gap
    return float(Logistic().scores_for(np.array(share)).item() - midpoint)


def site_offsets(
    question: Question, predicted: Array, label: Array, separation: list[Any], usual: list[float]
) -> list[float]:
    """``label`` is NaN where it is unknown; such a scan counts as the training cohort's mix."""
    if question.is_binary:
        return [_binary_offset(predicted, label, *separation, *usual)]
    link = link_for(question)
    known = label[~np.isnan(label)]
    coded = link.code(known if question.is_score else known.astype(int))
    mix = (coded - usual).sum(0) / len(label)
    expected = link.scores_for(np.array(usual))[0] + mix @ separation
    return list((expected - link.scores_for(predicted).mean(0)).tolist())


def shifted(question: Question, predicted: Array, offsets: Array) -> Array:
    """``offsets`` are ``[people, outputs]``."""
    link = link_for(question)
    rows = offsets.any(1)
    moved = predicted.copy()
    moved[rows] = link.predict(link.scores_for(predicted[rows]) + offsets[rows])
    return moved
