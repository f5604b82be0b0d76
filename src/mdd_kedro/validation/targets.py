"""What a fold's models learn from, and how their probabilities become decisions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from mdd_kedro.arrays import Array
from mdd_kedro.errors import listed
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.harmonize.covariate_model import MISSING_DATA, covariate_name
from mdd_kedro.modalities.modality import Circumstances

_BALANCED = ("site", "age", "sex", MISSING_DATA)
_FEWEST_COMPARABLE = 2
_LIGHT = 0.5  # of a class's usual weight


def describe_weights(study: Circumstances, learners: str = "Networks") -> str:
    """The sentence of the methods paragraph."""
    names = dict.fromkeys(["site", "age", "sex", *map(covariate_name, study.params.covariates)])
    names.pop(study.params.target, None)
    source = (
        "Li, Morgan and Zaslavsky 2018, Journal of the American Statistical Association 113:390"
    )
    return (
        f"{learners} learned under overlap weights {study.cite(source)}, which make {study.params.target} "
        f"independent of {listed(list(names))}."
    )


def decide(probability: Array, patient_share: float) -> Array:
    """1 for patient. With calibrated probabilities, this threshold weighs both classes alike."""
    return np.asarray(probability > patient_share + 1e-6, int)  # rounding breaks no tie


@dataclass(frozen=True)
class Targets:
    """Labels, and weights under which the covariates and missing data say nothing about them."""

    labels: Array
    weights: Array  # 1 on average where positive; zero for rows that are not to be learned from
    patient_share: float

    @classmethod
    def of(cls, subjects: pd.DataFrame, covariates: Sequence[str] = ()) -> "Targets":
        """``covariates`` are the study's. The usual ones are balanced whether they are named or not."""
        labels = subjects["label"].to_numpy(int)
        weights = np.zeros(len(subjects))
        overlap = balance(
            subjects, list(dict.fromkeys([*_BALANCED, *map(covariate_name, covariates)]))
        )
        if overlap.comparable >= _FEWEST_COMPARABLE:
            weights = overlap.weights / overlap.weights[overlap.weights > 0].mean()
        return cls(labels, weights, float(labels.mean()))

    def select(self, rows: Array) -> "Targets":
        return Targets(self.labels[rows], self.weights[rows], self.patient_share)

    def thinned(self, rows: Array) -> "Targets":
        """Replace the light ones among ``rows`` by a few of them, who carry their weight.

        A network that has fitted the heavy rows goes on to fit the light ones, whatever their
        weight, and would learn the covariates from them after all.
        """
        weights = self.weights.copy()
        for label in (0, 1):
            own = rows[(self.labels[rows] == label) & (weights[rows] > 0)]
            if len(own):
                floor = _LIGHT * np.average(weights[own], weights=weights[own])
                light = own[weights[own] < floor]
                light = light[np.argsort(weights[light], kind="stable")]
                carried = np.round(np.cumsum(weights[light]) / floor)
                weights[light] = floor * np.diff(carried, prepend=0)
        return Targets(self.labels, weights, self.patient_share)

    @property
    def prior_log_odds(self) -> float:
        return float(logit(self.patient_share))

    def can_compare(self, rows: Array) -> bool:
        return len(set(self.labels[rows][self.weights[rows] > 0])) == 2

    def shares(self, rows: Array) -> Array:
        """The rows' weights, scaled so that patients and controls each make up a half."""
        labels = self.labels[rows]
        weights = self.weights[rows]
        return np.asarray(weights / np.bincount(labels, weights)[labels] / 2)
