"""How a model's scores stand for a target. All else about a model is the same for every task.

Scores are ``[people, outputs]``: one log-odds, a logit for each of several classes, or one value in
SDs of a score. Each link is its distribution's canonical one, so the gradient of ``loss`` is always
``mean`` less the coded label.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from mdd_kedro.arrays import Array, Arrays
from mdd_kedro.data.cohort.question import Question

_RAREST = 1e-6  # the share of a class that training has not seen
_ROUNDING = 1e-6


class Link(ABC):
    unit = 1.0  # of a score, in the units of an explanation

    @abstractmethod
    def code(self, labels: Array) -> Array:
        """``[people, outputs]``: what ``mean`` should give."""

    @abstractmethod
    def mean(self, scores: Array) -> Array: ...

    @abstractmethod
    def loss(self, scores: Array, coded: Array) -> Array:
        """Each person's negative log-likelihood. The scores may have further axes in front."""

    @abstractmethod
    def scores_for(self, predictions: Array) -> Array:
        """Undo ``predict``."""

    @abstractmethod
    def predict(self, scores: Array) -> Array:
        """What ``FittedModel.predict`` returns."""

    def usual(self, labels: Array) -> Array:
        """``[outputs]``: the prediction for someone of whom nothing is known."""
        return np.asarray(self.code(labels).mean(0))

    def to_arrays(self) -> Arrays:
        return {}


class Logistic(Link):
    def code(self, labels: Array) -> Array:
        return labels[:, None].astype(float)

    def mean(self, scores: Array) -> Array:
        return np.asarray(expit(scores))

    def loss(self, scores: Array, coded: Array) -> Array:
        return np.asarray(np.logaddexp(0, scores) - coded * scores)[..., 0]

    def scores_for(self, predictions: Array) -> Array:
        return np.asarray(logit(predictions.clip(1e-12, 1 - 1e-12))).reshape(-1, 1)

    def predict(self, scores: Array) -> Array:
        return self.mean(scores)[:, 0]


@dataclass(frozen=True)
class Softmax(Link):
    classes: int

    def code(self, labels: Array) -> Array:
        return np.asarray(np.eye(self.classes)[labels])

    def mean(self, scores: Array) -> Array:
        return np.asarray(softmax(scores, -1))

    def loss(self, scores: Array, coded: Array) -> Array:
        return np.asarray(logsumexp(scores, -1) - (coded * scores).sum(-1))

    def scores_for(self, predictions: Array) -> Array:
        return np.asarray(np.log(predictions.clip(_RAREST))).reshape(-1, self.classes)

    def predict(self, scores: Array) -> Array:
        return self.mean(scores)


@dataclass(frozen=True)
class Identity(Link):
    centre: float = 0.0
    unit: float = 1.0

    def code(self, labels: Array) -> Array:
        return np.asarray((labels.reshape(-1, 1) - self.centre) / self.unit)

    def mean(self, scores: Array) -> Array:
        return scores

    def loss(self, scores: Array, coded: Array) -> Array:
        return np.asarray(np.square(scores - coded)[..., 0] / 2)

    def scores_for(self, predictions: Array) -> Array:
        return self.code(predictions)

    def predict(self, scores: Array) -> Array:
        return np.asarray(self.centre + self.unit * scores[:, 0])

    def usual(self, labels: Array) -> Array:
        return np.array([labels.mean()])

    def to_arrays(self) -> Arrays:
        return {"units": np.array([self.centre, self.unit])}


def link_for(question: Question, stored: Arrays | None = None) -> Link:
    """A score keeps its own units, unless a model has ``stored`` others."""
    if question.is_score:
        return Identity(*stored["units"].tolist()) if stored else Identity()
    return Logistic() if question.is_binary else Softmax(len(question.classes))


def fit_link(question: Question, labels: Array) -> Link:
    if question.is_score:
        return Identity(float(labels.mean()), float(labels.std()) or 1.0)
    return link_for(question)


def decide(probability: Array, usual: Array) -> Array:
    """The class whose probability is highest for its share in training. That weighs all classes alike."""
    if probability.ndim == 1:
        return np.asarray(probability > usual[0] + _ROUNDING, int)  # rounding breaks no tie
    rises = np.nan_to_num(probability) / np.where(usual > 0, usual, np.inf)
    return np.asarray((rises >= rises.max(1, keepdims=True) - 10 * _ROUNDING).argmax(1))
