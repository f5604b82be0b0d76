"""Refuses columns that give the target away without saying anything about it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.errors import StudyError

_SEPARATING_AUC = 0.99
_SAME_RANKS = 0.995
_FEW_VALUES = 20
_AGREEMENT = 0.95
_SAMPLED = 32  # of each diagnosis
_CHANCE = 1e-4  # that any honest column of a table is refused
_FEWEST_RECORDED = 10
_ALMOST_NONE = 0.05


def _refusal(name: str, why: str, question: Question) -> StudyError:
    return StudyError(f"{name} is the {question.target} under another name: {why}. Drop it.")


def _is_beyond_chance(auc: Array, patients: Array, controls: Array, columns: int) -> Array:
    error = np.sqrt((patients + controls + 1) / (12 * patients * controls))
    return np.asarray(np.abs(auc - 0.5) > -ndtri(_CHANCE / columns / 2) * error)


def _aucs(values: Array, label: Array) -> tuple[Array, Array, Array]:
    """Each column's AUC, and the numbers of patients and of controls who have a value in it."""
    ranks = pd.DataFrame(values).rank().to_numpy()
    patients, controls = (np.isfinite(ranks[label == code]).sum(0).clip(1) for code in (1, 0))
    auc = (np.nansum(ranks[label == 1], 0) / patients - (patients + 1) / 2) / controls
    return np.where(np.isfinite(ranks).any(0), auc, 0.5), patients, controls


def _suspects(values: Array, label: Array) -> Array:
    """The columns that a few people of each diagnosis do not clear. A table may have a million."""
    groups = [np.flatnonzero(label == code) for code in (0, 1)]
    controls, patients = (rows[:: -(-len(rows) // _SAMPLED)] for rows in groups)
    rows = np.r_[controls, patients]
    middles = [np.sort(values[own], axis=0)[len(own) // 2] for own in (controls, patients)]
    distinct = 1 + np.count_nonzero(np.diff(np.sort(values[rows], axis=0), axis=0) > 0, axis=0)
    may_be_codes = (distinct <= _FEW_VALUES) & (middles[0] != middles[1])
    is_far_apart = np.abs(_aucs(values[rows], label[rows])[0] - 0.5) > 0.35
    return np.flatnonzero(may_be_codes | is_far_apart | np.isnan(values[rows]).any(0))


def _require_overlap(
    values: Array, label: Array, names: Sequence[str], columns: int, question: Question
) -> None:
    auc, patients, controls = _aucs(values, label)
    separates = np.abs(auc - 0.5) >= _SEPARATING_AUC - 0.5
    for column in np.flatnonzero(
        separates & _is_beyond_chance(auc, patients, controls, columns)
    ).tolist():
        why = f"its values in {question.ones} and in {question.zeros} hardly overlap"
        raise _refusal(names[column], why, question)


def require_other_codes(
    codes: pd.Series | Array, label: Array, name: str, question: Question
) -> None:
    """Refuse a column of a few values, nearly each of which lies within a class or outside it."""
    if not question.is_score:
        for own_question, own_label in question.against_rest(label):
            _require_other_codes(codes, own_label, name, own_question)


def _require_other_codes(
    codes: pd.Series | Array, label: Array, name: str, question: Question
) -> None:
    numbers, levels = pd.factorize(codes)
    counts = np.column_stack(
        [np.bincount(numbers[(numbers >= 0) & (label == one)], None, len(levels)) for one in (0, 1)]
    )
    if not (counts.sum(0).all() and 1 < len(counts) <= min(_FEW_VALUES, counts.sum() / 8 + 2)):
        return
    is_pure = counts.min(1).sum() == 0 and counts.sum(0).min() >= 2 and len(counts) == 2
    agreement = (counts / counts.sum(0)).max(1).sum() / 2
    if is_pure or (agreement >= _AGREEMENT and counts.sum(0).min() >= _FEWEST_RECORDED):
        why = f"its values tell the {question.target} in {agreement:.0%} of the people"
        raise _refusal(name, why, question)


def _require_both_groups(
    values: Array, label: Array, names: Sequence[str], question: Question
) -> None:
    recorded = np.array([np.isfinite(values[label == code]).mean(0) for code in (0, 1)])
    is_one_sided = recorded.min(0) < _ALMOST_NONE * recorded.max(0)
    is_one_sided &= np.isfinite(values).sum(0) >= _FEWEST_RECORDED
    for column in np.flatnonzero(is_one_sided).tolist():
        group = question.ones if recorded[:, column].argmax() else question.zeros
        raise _refusal(names[column], f"hardly anyone but {group} has a value", question)


def _require_no_row_numbers(values: Array, names: Sequence[str]) -> None:
    """Cohorts are often sorted by diagnosis, so a column that counts the rows would give it away."""
    for column in np.flatnonzero(np.ptp(values, axis=0) == len(values) - 1).tolist():
        if (np.diff(np.sort(values[:, column])) == 1).all():
            raise StudyError(f"{names[column]} only numbers the rows. Drop it.")


def _require_other_than_score(
    values: Array, score: Array, names: Sequence[str], question: Question
) -> None:
    """A few people clear most columns, and everyone judges the rest."""
    known = np.flatnonzero(~np.isnan(score))
    if len(known) < _FEWEST_RECORDED:
        return
    rows = known[np.argsort(score[known])][:: -(-len(known) // (2 * _SAMPLED))]
    steps = np.sign(np.diff(values[rows], axis=0))[np.diff(score[rows]) > 0]
    is_suspect = np.abs(np.nansum(steps, 0)) > np.nansum(np.abs(steps), 0) / 2
    for column in np.flatnonzero(is_suspect).tolist():
        pairs = pd.DataFrame({"value": values[:, column], "score": score}).dropna()
        r = abs(pairs.corr("spearman").to_numpy()[0, 1])
        if len(pairs) >= _FEWEST_RECORDED and r >= _SAME_RANKS:
            raise _refusal(names[column], f"their ranks correlate at {r:.3f}", question)


def require_no_giveaway(
    values: Array, label: Array, names: Sequence[str], question: Question
) -> None:
    """``values`` is ``[people, columns]``, and NaN where there is none. ``label`` is NaN if unknown."""
    _require_no_row_numbers(values, names)
    if question.is_score:
        _require_other_than_score(values, label, names, question)
    else:
        for own_question, own_label in question.against_rest(label):
            _require_other_than_class(values, own_label, names, own_question)


def _require_other_than_class(
    values: Array, label: Array, names: Sequence[str], question: Question
) -> None:
    if not ((label == 0).any() and (label == 1).any()):
        return
    suspects = _suspects(values, label)
    own_names = [names[column] for column in suspects.tolist()]
    values = values[np.ix_(~np.isnan(label), suspects)]
    label = label[~np.isnan(label)]
    _require_both_groups(values, label, own_names, question)
    for column, name in zip(values.T, own_names, strict=True):
        _require_other_codes(column, label, name, question)
    _require_overlap(values, label, own_names, len(names), question)
