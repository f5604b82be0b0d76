"""What a fold's models learn from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.errors import listed
from mdd_kedro.harmonize.balance import balance
from mdd_kedro.harmonize.covariate_model import MISSING_DATA, covariate_name
from mdd_kedro.validation.links import Identity, Link, Logistic, fit_link

if TYPE_CHECKING:
    from mdd_kedro.validation.model import Study

_BALANCED = ("site", "age", "sex", MISSING_DATA)
_FEWEST_COMPARABLE = 2
_LIGHT = 0.5  # of a class's usual weight


def describe_weights(study: Study, learners: str = "Networks") -> str:
    """The sentence of the methods paragraph."""
    question = study.question
    names = dict.fromkeys(["site", "age", "sex", *map(covariate_name, study.params.covariates)])
    names.pop(covariate_name(question.target), None)
    if question.is_score:
        source = study.cite("Robinson 1988")
        return f"{learners} learned what {listed(list(names))} left of {question.target} {source}."
    source = study.cite("Li, Morgan and Zaslavsky 2018" if question.is_binary else "Li and Li 2019")
    return (
        f"{learners} learned under overlap weights {source}, which make {question.target} "
        f"independent of {listed(list(names))}."
    )


@dataclass(frozen=True)
class Targets:
    """Labels, with aims and weights under which the covariates and missing data say nothing about them."""

    labels: Array
    aims: Array  # [rows, outputs]: the coded labels; for a score, what the covariates leave of it
    weights: Array  # 1 on average where positive; zero for rows that are not to be learned from
    link: Link
    prior: Array  # [outputs]: the scores of someone of whom nothing is known

    @classmethod
    def plain(cls, labels: Array, link: Link | None = None) -> Targets:
        """With no regard to covariates. By default, of two classes."""
        link = link or Logistic()
        prior = link.scores_for(link.usual(labels))[0]
        return cls(labels, link.code(labels), np.ones(len(labels)), link, prior)

    @classmethod
    def of(cls, subjects: pd.DataFrame, covariates: Sequence[str] = ()) -> Targets:
        """``covariates`` are the study's. The usual ones are balanced whether they are named or not."""
        question = Question.of(subjects)
        labels = subjects["label"].to_numpy(float if question.is_score else int)
        plain = cls.plain(labels, fit_link(question, labels))
        weights = np.zeros(len(subjects))
        overlap = balance(
            subjects, list(dict.fromkeys([*_BALANCED, *map(covariate_name, covariates)]))
        )
        if overlap.comparable >= _FEWEST_COMPARABLE:
            weights = overlap.weights / overlap.weights[overlap.weights > 0].mean()
        return replace(plain, aims=plain.aims - overlap.explained[:, None], weights=weights)

    @property
    def is_score(self) -> bool:
        return isinstance(self.link, Identity)

    @property
    def classes(self) -> Array:
        """Each row's. The rows of a score are all of one."""
        return np.zeros(len(self.labels), int) if self.is_score else self.labels

    def unbalanced(self) -> Targets:
        """The labels as they are, which is what predictions are calibrated to."""
        return replace(self, aims=self.link.code(self.labels), weights=np.ones(len(self.labels)))

    def select(self, rows: Array) -> Targets:
        return replace(
            self, labels=self.labels[rows], aims=self.aims[rows], weights=self.weights[rows]
        )

    def thinned(self, rows: Array) -> Targets:
        """Replace the light ones among ``rows`` by a few of them, who carry their weight.

        A network that has fitted the heavy rows goes on to fit the light ones, whatever their
        weight, and would learn the covariates from them after all.
        """
        weights = self.weights.copy()
        for label in np.unique(self.classes):
            own = rows[(self.classes[rows] == label) & (weights[rows] > 0)]
            if len(own):
                floor = _LIGHT * np.average(weights[own], weights=weights[own])
                light = own[weights[own] < floor]
                light = light[np.argsort(weights[light], kind="stable")]
                carried = np.round(np.cumsum(weights[light]) / floor)
                weights[light] = floor * np.diff(carried, prepend=0)
        return replace(self, weights=weights)

    def can_compare(self, rows: Array) -> bool:
        return len(set(self.labels[rows][self.weights[rows] > 0])) > 1

    def shares(self, rows: Array) -> Array:
        """The rows' weights, scaled so that they add up to 1 and each class has an equal part."""
        classes = self.classes[rows]
        weights = self.weights[rows]
        totals = np.bincount(classes, weights)
        return np.asarray(
            weights / np.where(totals > 0, totals, 1)[classes] / np.count_nonzero(totals)
        )

    def loss(self, scores: Array, rows: Array) -> Array:
        """The mean over the rows, by their ``shares``. The scores may have further axes in front."""
        return np.asarray(self.link.loss(scores, self.aims[rows]) @ self.shares(rows))

    def chance_loss(self, rows: Array) -> float:
        """That of a model which scores everyone alike."""
        own = self if self.can_compare(rows) else self.unbalanced()
        return float(own.loss(np.zeros_like(own.aims[rows]), rows))
