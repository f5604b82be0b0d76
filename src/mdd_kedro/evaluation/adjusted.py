"""The covariate-adjusted AUC: patients against controls of the same site and like age, sex and motion.

Two guards work together, and either is enough. The scores lose what the covariates explain among
people of one diagnosis, as in the location model of Janes and Pepe (2009). Pairs are then formed
within sites and weighted so that patients and controls have the same covariates.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.special import logit

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import members
from mdd_kedro.evaluation.estimates import UNDEFINED, Estimate, concordance, pooled
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.harmonize.covariate_model import covariate_terms, fit_linear

_FEWEST_FOR_A_SCALE = 6
_ROUNDING = 1e-6


def log_odds(probability: Array) -> Array:
    return np.asarray(logit(probability.clip(1e-12, 1 - 1e-12)))


def _standardised(score: Array) -> Array:
    spread = score.std()
    return np.asarray((score - score.mean()) / (np.inf if spread < _ROUNDING else spread))


def comparable_scores(table: pd.DataFrame) -> Array:
    """Log-odds on one scale, since each fold's model has a prior and a confidence of its own."""
    score = log_odds(table["probability"].to_numpy(float))
    if "fold" not in table:
        return _standardised(score)
    label = table["label"].to_numpy()
    folds = members(pd.factorize(table["fold"])[0])
    are_large = np.median([len(rows) for rows in folds]) >= _FEWEST_FOR_A_SCALE
    for rows in folds:
        score[rows] -= log_odds(np.delete(label, rows).mean())
        if are_large:
            score[rows] = _standardised(score[rows])
    return _standardised(score)


class Adjustment:
    """Takes the covariates out of the scores of one set of people, given as rows of ``with_people``."""

    def __init__(self, people: pd.DataFrame, without_scans: Collection[str] = ()) -> None:
        """Under a model ``without_scans``, people with the same covariates tie."""
        self._without_scans = without_scans
        overlap = balance(people).weights
        self._people = people.assign(overlap=overlap)[overlap > 0]
        self._terms = covariate_terms(self._people)

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return one model's comparable rows, with what ``adjusted_auc`` needs of them."""
        is_tied = table["model"].iloc[0] in self._without_scans
        table = table.assign(score=0.0 if is_tied else comparable_scores(table)).reset_index(
            names="origin"
        )
        rows = self._people[["subject_id", "overlap"]].merge(table).set_index("origin")
        score = rows["score"].to_numpy()
        if rows.empty or not np.isfinite(score).all():
            return rows[:0]
        diagnosis = rows["label"].to_numpy() - 0.5
        is_everyone = len(rows) == len(self._people)  # a repeat may lack a fold
        terms = self._terms if is_everyone else covariate_terms(rows)
        terms = terms.with_column(diagnosis)
        if "fold" in rows:  # each fold's model may follow the covariates in its own way
            terms = terms.varying_by(rows["fold"])
        fit = fit_linear(terms, score, rows["weight"].to_numpy())
        people = rows["weight"].sum()
        if people - fit.freedom < 1:
            return rows[:0]
        residual = score - fit.values + fit.coefficients[0] * diagnosis
        return rows.assign(
            residual=residual.round(12),  # equal scores stay tied through the fit's rounding errors
            # The fit has also taken some noise out of the scores, which makes any gap look wider.
            inflation=people / (people - fit.freedom),
        )


def adjusted_auc(rows: pd.DataFrame) -> Estimate:
    """Of all or some of the rows that ``Adjustment.apply`` gives."""
    if rows.empty:
        return UNDEFINED
    label = rows["label"].to_numpy(int)
    residual = rows["residual"].to_numpy()
    overlap = rows["overlap"].to_numpy()
    units = rows["unit"].to_numpy()
    sites = members(pd.factorize(rows["site"])[0])
    by_site = [concordance(label[at], residual[at], overlap[at], units[at]) for at in sites]
    estimate = pooled(by_site, [overlap[at].sum() for at in sites])
    return estimate.inflated(rows["inflation"].iloc[0])
