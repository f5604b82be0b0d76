"""What the covariates say about the target, and how to learn and judge without it.

Classes get overlap weights (Li, Morgan and Zaslavsky 2018; Li and Li 2019), under which they are
independent of the covariates: of two classes, each person counts by the chance that someone with the
same covariates has the other. A score loses what the covariates explain (Robinson 1988).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import scan_weights
from mdd_kedro.data.cohort.question import Question, contrasts
from mdd_kedro.harmonize.covariate_model import covariate_terms, fit_linear, fit_logistic

_NEVER = 1e-30


@dataclass(frozen=True)
class Balance:
    weights: Array  # zero at a site where everyone has the same label
    explained: (
        Array  # the part of each score, in SDs, that the covariates explain; zero for classes
    )
    leaning: (
        Array  # [subjects, outputs]: a coded label's log-likelihood rises by its product with this
    )
    comparable: float  # the size of an evenly matched cohort that would hold as much information
    deviance: float
    freedom: float


def _mixed(subjects: pd.DataFrame, covariates: Sequence[str] | None) -> tuple[Array, int]:
    """A mask of those at sites whose labels differ, and the number of the other sites."""
    if covariates is not None and "site" not in covariates:
        return np.ones(len(subjects), bool), 0
    mixed = subjects.groupby("site")["label"].transform("nunique").to_numpy() > 1
    return mixed, subjects["site"][~mixed].nunique()


def _of_two_classes(subjects: pd.DataFrame, covariates: Sequence[str] | None) -> Balance:
    mixed, settled_sites = _mixed(subjects, covariates)
    weights, none, log_odds = np.zeros((3, len(subjects)))
    if not mixed.any():
        return Balance(weights, none, log_odds[:, None], 0, 0, settled_sites)
    label = subjects["label"].to_numpy(int)[mixed]
    once = scan_weights(subjects)[mixed]
    fit = fit_logistic(covariate_terms(subjects[mixed], covariates), label, once)
    log_odds[mixed] = fit.values
    weights[mixed] = once * np.abs(label - expit(fit.values))
    comparable = float(2 * weights.sum())
    freedom = fit.freedom + settled_sites
    return Balance(weights, none, log_odds[:, None], comparable, fit.deviance, freedom)


def _of_several_classes(subjects: pd.DataFrame, covariates: Sequence[str] | None) -> Balance:
    """The classes that a site has are balanced there."""
    parts = [_of_two_classes(one, covariates) for one in contrasts(subjects)]
    is_there = np.column_stack([part.weights > 0 for part in parts])
    chances = expit(np.hstack([part.leaning for part in parts])).clip(_NEVER)
    own = chances[np.arange(len(subjects)), subjects["label"].to_numpy(int)]
    weights = np.zeros(len(subjects))
    rows = is_there.any(1)
    weights[rows] = (scan_weights(subjects) / own)[rows] / (is_there / chances).sum(1)[rows]
    return Balance(
        weights,
        np.zeros(len(subjects)),
        np.log(chances),
        float(2 * weights.sum()),
        sum(part.deviance for part in parts),
        sum(part.freedom for part in parts),
    )


def _of_score(subjects: pd.DataFrame, covariates: Sequence[str] | None) -> Balance:
    label = subjects["label"].to_numpy(float)
    z = (label - label.mean()) / (label.std() or 1)
    once = scan_weights(subjects)
    fit = fit_linear(covariate_terms(subjects, covariates), z, once)
    weights = once * _mixed(subjects, covariates)[0]
    left = max(fit.deviance / once.sum(), 1e-12)
    return Balance(
        weights,
        fit.values,
        fit.values[:, None] / left,
        float(weights @ np.square(z - fit.values)),
        float(once.sum() * np.log(left)),
        fit.freedom,
    )


def balance(subjects: pd.DataFrame, covariates: Sequence[str] | None = None) -> Balance:
    """Under the named covariates, or under all that the subjects have."""
    question = Question.of(subjects)
    if question.is_score:
        return _of_score(subjects, covariates)
    return (_of_two_classes if question.is_binary else _of_several_classes)(subjects, covariates)
