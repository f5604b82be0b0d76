"""Weights under which diagnosis is independent of the covariates.

These are overlap weights (Li, Morgan and Zaslavsky 2018): each person counts by the chance that
someone with the same covariates has the other diagnosis.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import scan_weights
from mdd_kedro.harmonize.covariate_model import covariate_terms, fit_logistic


@dataclass(frozen=True)
class Balance:
    weights: Array  # zero at a site with one diagnosis
    log_odds: Array  # of being a patient, from the covariates alone; zero at such a site
    deviance: float
    freedom: float

    @property
    def comparable(self) -> float:
        """The size of a cohort of matched pairs that would hold as much information."""
        return float(2 * self.weights.sum())


def balance(subjects: pd.DataFrame, covariates: Sequence[str] | None = None) -> Balance:
    """Under the named covariates, or under all that the subjects have."""
    mixed = np.ones(len(subjects), bool)
    settled_sites = 0
    if covariates is None or "site" in covariates:
        mixed = subjects.groupby("site")["label"].transform("nunique").to_numpy() > 1
        settled_sites = subjects["site"][~mixed].nunique()
    weights = np.zeros(len(subjects))
    log_odds = np.zeros(len(subjects))
    if not mixed.any():
        return Balance(weights, log_odds, 0, settled_sites)
    label = subjects["label"].to_numpy(int)[mixed]
    once = scan_weights(subjects)[mixed]
    fit = fit_logistic(covariate_terms(subjects[mixed], covariates), label, once)
    log_odds[mixed] = fit.values
    weights[mixed] = once * np.abs(label - expit(fit.values))
    return Balance(weights, log_odds, fit.deviance, fit.freedom + settled_sites)
