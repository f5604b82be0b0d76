"""Any scikit-learn estimator, on the harmonised features of the modalities that it reads.

Inner folds give each known subject a score from a fit without that subject, which choose among the
searched settings and calibrate the scores. Harmonisation is fitted anew in each inner fold: rows
that were centred together would give each other away. Of several classes, each gets an estimator of
its own, against the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit

from mdd_kedro.arrays import Array, Arrays, prefixed, row_blocks, spans, under
from mdd_kedro.data.cohort.question import BINARY, MULTICLASS, TASKS, Question
from mdd_kedro.engine.user_code import import_code
from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.adapters.adapter import Adapter, search_log
from mdd_kedro.estimators.adapters.importing import blaming, build, require_trusted
from mdd_kedro.estimators.shelf.trees import lasting
from mdd_kedro.estimators.training.calibration import calibrated, fit_calibration
from mdd_kedro.modalities.preprocessing import Features, Preprocessor, fit_features
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.links import Link, link_for
from mdd_kedro.validation.model import FittedModel, Study
from mdd_kedro.validation.splits import inner_splits
from mdd_kedro.validation.targets import Targets, describe_weights

SKOPS = "skops"
"""The name of the array that holds the estimators, in skops's format."""

_SUREST = 1e-4  # a probability is kept this far from 0 and 1
_REGIONS_AT_ONCE = 32
_OF_ANOTHER_VERSION = ". If another version of scikit-learn fitted it, install that one."


def side_by_side(features: Sequence[Features], rows: Array) -> Array:
    """``[rows, features]`` of all modalities, standardised."""
    blocks = (rows[part] for part in spans(len(rows), 256))
    return np.vstack([np.hstack([one.standardised(block) for one in features]) for block in blocks])


def _score(estimator: Any, x: Array) -> Array:
    """Higher for class 1. Without an estimator, everyone scores alike."""
    if estimator is None:
        return np.zeros(len(x))
    if hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(x)
    elif hasattr(estimator, "predict_proba"):
        scores = logit(np.clip(estimator.predict_proba(x)[:, 1], _SUREST, 1 - _SUREST))
    else:
        scores = estimator.predict(x)
    if not np.isfinite(scores := np.asarray(scores, float).reshape(len(x))).all():
        raise ValueError("it gave a score that is NaN or infinite")
    return scores


def _scores(estimators: list[Any], x: Array) -> Array:
    """Each gets a copy, which it may overwrite."""
    return np.column_stack([_score(estimator, x.copy()) for estimator in estimators])


def _weights_argument(estimator: Any) -> str | None:
    """The name under which ``fit`` takes weights, if it does."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = _weights_argument(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _fitted(new_estimator: Callable[[], Any], x: Array, targets: Targets) -> list[Any]:
    """One for each output, fitted on a copy of ``x``; or ``None`` where there is nothing to tell apart."""
    from sklearn import config_context

    estimators: list[Any] = []
    for aim in targets.aims.T:
        estimator = new_estimator() if np.ptp(aim) > 0 else None
        if estimator is not None:
            argument = _weights_argument(estimator)
            y = aim.copy() if targets.is_score else aim.astype(int)
            with config_context(enable_metadata_routing=False):
                estimator.fit(x.copy(), y, **({argument: targets.weights} if argument else {}))
        estimators.append(lasting(estimator))
    return estimators


def _loss(scores: Array, targets: Targets) -> float:
    """One less the weighted AUC, averaged over classes; or the squared error of a calibrated score."""
    from sklearn.metrics import roc_auc_score

    rows = np.arange(len(scores))
    if not targets.can_compare(rows):
        return 0.5
    if targets.is_score:
        fitted = calibrated(scores[:, None], fit_calibration(scores[:, None], targets))
        return float(targets.loss(fitted, rows))
    aucs = [
        roc_auc_score(aim, score, sample_weight=targets.weights)
        for aim, score in zip(targets.aims.T, scores.T, strict=True)
        if aim @ targets.weights > 0
    ]
    return 1 - float(np.mean(aucs))


@dataclass(frozen=True)
class FittedEstimator(FittedModel):
    name: str
    preprocessors: list[Preprocessor]
    estimators: list[Any]
    calibration: Array
    link: Link
    log: Mapping[str, Any] = field(default_factory=dict)

    def _features(self, people: People) -> list[Features]:
        return [preprocessor.apply(people.sample) for preprocessor in self.preprocessors]

    def predict(self, people: People) -> Array:
        """The estimator gets one person at a time, so that it cannot let them affect each other."""
        features = self._features(people)
        rows = (row for block in row_blocks(len(people)) for row in side_by_side(features, block))
        with blaming(self.name):
            scores = np.concatenate([_scores(self.estimators, row[None]) for row in rows])
        return self.link.predict(calibrated(scores[:, None], self.calibration))

    def _without(self, row: Array, regions: list[Array], output: int) -> Array:
        """One person's scores with each region in turn at the training mean."""
        scores = []
        for part in spans(len(regions), _REGIONS_AT_ONCE):
            copies = np.tile(row, (len(regions[part]), 1))
            for copy, columns in zip(copies, regions[part], strict=True):
                copy[columns] = 0
            scores.append(_score(self.estimators[output], copies))
        return np.concatenate(scores)

    def explain(self, people: People, output: int = 0) -> Arrays:
        """A region's part is what the score loses when it is set to the training mean."""
        features = self._features(people)
        x = side_by_side(features, people.rows)
        parts = {}
        start = 0
        with blaming(self.name):
            whole = _score(self.estimators[output], x.copy())
            for one in features:
                regions = [start + columns for columns in one.modality.region_columns()]
                lost = whole[:, None] - np.array([self._without(row, regions, output) for row in x])
                shared_by = sum(map(len, regions)) / one.raw.n_features  # an edge has two regions
                parts[f"{one.preprocessor.modality}.regions"] = (
                    self.link.unit * self.calibration[0] * lost / shared_by
                )
                start += one.raw.n_features
        return parts

    def to_arrays(self) -> Arrays:
        from skops import io

        with blaming(self.name):
            content = io.dumps(self.estimators if len(self.estimators) > 1 else self.estimators[0])
        arrays = {SKOPS: np.frombuffer(content, np.uint8), "calibration": self.calibration}
        arrays |= self.link.to_arrays()
        for i, preprocessor in enumerate(self.preprocessors):
            arrays |= prefixed(f"input{i}.", preprocessor.to_arrays())
        return arrays


class ScikitLearnModel(Adapter):
    unused = ("training",)
    tasks: tuple[str, ...] = TASKS

    def new_estimator(self, settings: dict[str, Any], seed: int, question: Question) -> Any:
        from sklearn.base import clone

        code = import_code(self.source_for(question))
        is_instance = hasattr(code, "fit") and not isinstance(code, type)
        args = build(self.declared.args)
        estimator = clone(code, safe=False) if is_instance else code(**args)
        if changes := (args if is_instance else {}) | build(settings):
            estimator.set_params(**changes)
        own = estimator.get_params() if hasattr(estimator, "get_params") else {}
        for name, value in own.items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: seed})
        return estimator

    def check_declaration(self) -> None:
        """Raise now, and not in the first fold, if the estimator cannot be made. Note what it can learn."""
        from sklearn.base import is_classifier

        with blaming(self.name):
            estimator, *_ = (
                self.new_estimator(settings, 0, Question()) for settings in self.candidates()
            )
        outputs = ("decision_function", "predict_proba", "predict")
        if not (hasattr(estimator, "fit") and any(hasattr(estimator, name) for name in outputs)):
            raise StudyError(
                f"estimators.{self.name} is a {type(estimator).__name__}. It must be a torch.nn.Module, "
                "or a scikit-learn estimator with fit and predict."
            )
        is_tagged = hasattr(estimator, "__sklearn_tags__")
        if is_tagged and is_classifier(estimator) and not self.declared.regressor:
            self.tasks = (BINARY, MULTICLASS)

    def _prepare(
        self, training: TrainingSet, rows: Array
    ) -> tuple[list[Preprocessor], Array, Targets]:
        """Harmonise some known subjects. Return the features and targets of those who carry weight."""
        sample = training.sample.select(rows)
        features = [
            fit_features(sample, name, training.params.harmonization) for name in self.reads
        ]
        targets = training.targets.thinned(rows).select(rows)
        used = np.flatnonzero(targets.weights > 0) if targets.weights.any() else np.arange(1)
        return (
            [one.preprocessor for one in features],
            side_by_side(features, used),
            targets.select(used),
        )

    def _held_out_scores(self, training: TrainingSet) -> Array:
        """``[candidates, known subjects, outputs]``."""
        candidates = self.candidates()
        scores = np.empty((len(candidates), len(training), len(training.question.outputs)))
        share = training.params.cv.validation_share
        for split in inner_splits(
            training.sample.subjects, training.split, self.declared.inner_folds, share
        ):
            preprocessors, x, targets = self._prepare(training, split.known)
            held_out = _apply(preprocessors, training.sample.select(split.test))
            for own, settings in zip(scores, candidates, strict=True):
                new = partial(self.new_estimator, settings, split.seed, training.question)
                own[split.test] = _scores(_fitted(new, x, targets), held_out)
        return scores

    def fit(self, training: TrainingSet) -> FittedEstimator:
        candidates = self.candidates()
        with blaming(self.name):
            held_out = self._held_out_scores(training)
            losses = [_loss(scores, training.targets) for scores in held_out]
            best = int(np.argmin(losses))
            preprocessors, x, targets = self._prepare(training, training.rows)
            new = partial(
                self.new_estimator, candidates[best], training.split.seed, training.question
            )
            estimators = _fitted(new, x, targets)
        calibration = fit_calibration(held_out[best][:, None], training.targets.unbalanced())
        log = search_log(candidates, losses, best)
        return FittedEstimator(self.name, preprocessors, estimators, calibration, targets.link, log)

    def load(self, arrays: Arrays, people: People) -> FittedEstimator:
        from skops import io

        content = arrays[SKOPS].tobytes()
        types = io.get_untrusted_types(data=content)
        if self.trust is not None:
            require_trusted(self.name, types, self.trust)
        with blaming(self.name, _OF_ANOTHER_VERSION):
            for name in types:
                import_code(name)
            stored = io.loads(content, trusted=types)
        inputs = (under(f"input{i}.", arrays) for i in range(len(self.reads)))
        preprocessors = [Preprocessor.from_arrays(own) for own in inputs]
        estimators = stored if isinstance(stored, list) else [stored]
        link = link_for(people.question, arrays)
        return FittedEstimator(self.name, preprocessors, estimators, arrays["calibration"], link)

    def describe(self, study: Study) -> list[str]:
        search = f"chose {self.searched()}, and " if self.declared.search else ""
        each = ", for each class against the rest" * (study.question.task == MULTICLASS)
        sentences = [
            f"{self.introduction(study)} features{each}; inner {self.declared.inner_folds}-fold "
            f"cross-validation {search}calibrated its scores."
        ]
        if study.question.is_score:
            sentences.append(describe_weights(study, "Models from scikit-learn"))
        elif _weights_argument(self.new_estimator({}, 0, study.question)):
            sentences.append(describe_weights(study, "Models from scikit-learn that take weights"))
        return sentences


def _apply(preprocessors: Sequence[Preprocessor], sample: Sample) -> Array:
    features = [preprocessor.apply(sample) for preprocessor in preprocessors]
    return side_by_side(features, np.arange(len(sample)))
