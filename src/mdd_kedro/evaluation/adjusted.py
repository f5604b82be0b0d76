"""The adjusted AUC and r: how well a model ranks people of the same site and like age, sex and motion.

Two guards work together, and either is enough. The scores lose what the covariates explain among
people of one label, as in the location model of Janes and Pepe (2009). Then classes are paired within
sites, under weights that give them the same covariates; or a score loses what the covariates explain
of it too, which makes r the generalised covariance measure of Shah and Peters (2020).
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import members
from mdd_kedro.data.cohort.question import Question, contrasts
from mdd_kedro.evaluation.estimates import (
    UNDEFINED,
    Estimate,
    concordance,
    correlation,
    macro_average,
    pooled,
)
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.harmonize.covariate_model import covariate_terms, fit_linear
from mdd_kedro.validation.links import fit_link
from mdd_kedro.validation.predictions import TRAINING_MEAN

_FEWEST_FOR_A_SCALE = 6
_ROUNDING = 1e-6


def _standardised(score: Array) -> Array:
    spread = score.std()
    return np.asarray((score - score.mean()) / (np.inf if spread < _ROUNDING else spread))


def comparable_scores(table: pd.DataFrame) -> Array:
    """The scores of one of the ``contrasts`` on one scale.

    Each fold's model has a prior and a confidence of its own.
    """
    question = Question.of(table)
    label = table["label"].to_numpy()
    link = fit_link(question, label)
    score = link.scores_for(table[question.outputs[0]].to_numpy(float))[:, 0]
    if "fold" not in table:
        return _standardised(score)
    folds = members(pd.factorize(table["fold"])[0])
    are_large = np.median([len(rows) for rows in folds]) >= _FEWEST_FOR_A_SCALE
    for rows in folds:
        if question.is_score:
            score[rows] -= link.scores_for(table[TRAINING_MEAN].to_numpy()[rows])[:, 0]
        elif len(folds) > 1:
            score[rows] -= link.scores_for(link.usual(np.delete(label, rows)))[0]
        if are_large:
            score[rows] = _standardised(score[rows])
    return _standardised(score)


class _ContrastAdjustment:
    def __init__(self, people: pd.DataFrame) -> None:
        own = balance(people)
        label = people["label"].to_numpy()
        question = Question.of(people)
        aim = label - 0.5
        if question.is_score:
            aim = fit_link(question, label).code(label)[:, 0] - own.explained
        self._people = people.assign(overlap=own.weights, aim=aim)[own.weights > 0]
        self._terms = covariate_terms(self._people)

    def apply(self, table: pd.DataFrame, is_tied: bool) -> pd.DataFrame:
        table = table.assign(score=0.0 if is_tied else comparable_scores(table))
        rows = self._people[["subject_id", "overlap", "aim"]].merge(
            table.reset_index(names="origin")
        )
        rows = rows.set_index("origin")
        score = rows["score"].to_numpy()
        if rows.empty or not np.isfinite(score).all():
            return rows[:0]
        aim = rows["aim"].to_numpy()
        is_everyone = len(rows) == len(self._people)  # a repeat may lack a fold
        terms = self._terms if is_everyone else covariate_terms(rows)
        terms = terms.with_column(aim)
        if "fold" in rows:  # each fold's model may follow the covariates in its own way
            terms = terms.varying_by(rows["fold"])
        fit = fit_linear(terms, score, rows["weight"].to_numpy())
        people = rows["weight"].sum()
        if people - fit.freedom < 1:
            return rows[:0]
        residual = score - fit.values + fit.coefficients[0] * aim
        return rows.assign(
            residual=residual.round(12),  # equal scores stay tied through the fit's rounding errors
            # The fit has also taken some noise out of the scores, which makes any gap look wider.
            inflation=people / (people - fit.freedom),
        )


class Adjustment:
    """Takes the covariates out of the scores of one set of people, given as rows of ``with_people``."""

    def __init__(self, people: pd.DataFrame, without_scans: Collection[str] = ()) -> None:
        """Under a model ``without_scans``, people with the same covariates tie."""
        self._without_scans = without_scans
        self._parts = list(map(_ContrastAdjustment, contrasts(people)))

    def apply(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Return one model's comparable rows under each of the ``contrasts``, for ``adjusted_metric``."""
        is_tied = table["model"].iloc[0] in self._without_scans
        pairs = zip(self._parts, contrasts(table), strict=True)
        return [part.apply(own, is_tied) for part, own in pairs]


def _of_contrast(rows: pd.DataFrame) -> Estimate:
    if rows.empty:
        return UNDEFINED
    residual = rows["residual"].to_numpy()
    overlap = rows["overlap"].to_numpy()
    units = rows["unit"].to_numpy()
    if Question.of(rows).is_score:
        estimate = correlation(residual, rows["aim"].to_numpy(), overlap, units)
    else:
        label = rows["label"].to_numpy(int)
        sites = members(pd.factorize(rows["site"])[0])
        by_site = [concordance(label[at], residual[at], overlap[at], units[at]) for at in sites]
        estimate = pooled(by_site, [overlap[at].sum() for at in sites])
    return estimate.inflated(rows["inflation"].iloc[0])


def adjusted_metric(parts: list[pd.DataFrame]) -> Estimate:
    """Of all or some of the rows that ``Adjustment.apply`` gives."""
    estimates = list(map(_of_contrast, parts))
    return estimates[0] if len(parts) == 1 else macro_average(estimates)
