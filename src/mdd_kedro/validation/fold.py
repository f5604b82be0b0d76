"""The fold: the one place where models meet data.

A model is handed the fold's known people. Only once it is fitted does it see the test people, and
then without their labels. The pipelines, ``cross_validate``, the audit, the permutation test and
bundles all come through here.

A step meets only the people whom it serves: those who have the modalities that it reads.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Allocate, Array, Arrays, Rows, in_memory
from mdd_kedro.data.cohort.availability import availability, concerning, missing_columns
from mdd_kedro.data.cohort.question import BINARY, MULTICLASS, REGRESSION, Question, hide_target
from mdd_kedro.errors import StudyError
from mdd_kedro.harmonize.covariate_model import further_columns
from mdd_kedro.modalities.preprocessing import Features, Preprocessor
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.validation.ablation import variants
from mdd_kedro.validation.guard import require_unseen
from mdd_kedro.validation.model import Fitted, Model, Step, with_needs
from mdd_kedro.validation.predictions import fold_predictions
from mdd_kedro.validation.splits import Split
from mdd_kedro.validation.targets import Targets

if TYPE_CHECKING:
    from mdd_kedro.parameters import Parameters

_SHOWN_AT_TEST = ["subject_id", "site", "age", "sex", "mean_fd"]  # medication would give it away
_WANTED = {
    BINARY: "one probability from 0 to 1",
    MULTICLASS: "a probability for each class, which add up to 1",
    REGRESSION: "one finite number",
}


class FittedSteps:
    """What one fold has learned. Stored steps are loaded when they are first used."""

    def __init__(
        self, params: Parameters, question: Question, stored: Mapping[str, Arrays] | None = None
    ) -> None:
        self.params = params
        self.question = question
        self.stored = dict(stored or {})
        self.loaded: dict[str, Fitted] = {}

    def __contains__(self, step: Step[Fitted]) -> bool:
        return step.key in self.loaded or step.key in self.stored

    def present(self, sample: Sample) -> People:
        """The people as a model may see them when it predicts: without their labels."""
        shown = sample.subjects.filter([*_SHOWN_AT_TEST, *further_columns(sample.subjects)])
        return People(replace(sample, subjects=hide_target(shown)), self)


class People:
    """Some people's data, with what a fold has learned."""

    def __init__(self, sample: Sample, steps: FittedSteps) -> None:
        self.sample = sample
        self.params = steps.params
        self._steps = steps
        self._values: dict[str, dict[str, Rows]] = {}
        self._served: dict[bytes, People] = {}
        self._features: dict[int, Features] = {}

    def __len__(self) -> int:
        return len(self.sample)

    @property
    def rows(self) -> Array:
        return np.arange(len(self))

    @property
    def question(self) -> Question:
        return self._steps.question

    def select(self, rows: Array) -> People:
        return _Part(self.sample.select(rows), self, rows)

    def served_by(self, step: Step[Fitted]) -> People:
        mask = step.serves(self.sample.subjects)
        if mask.all():
            return self
        if mask.tobytes() not in self._served:
            self._served[mask.tobytes()] = self.select(np.flatnonzero(mask))
        return self._served[mask.tobytes()]

    def features(self, preprocessor: Preprocessor) -> Features:
        """Those of the people who have its modality. They are extracted once, however often asked for."""
        if id(preprocessor) not in self._features:  # the features keep it, and so its id, alive
            having = self.sample.having(preprocessor.modality)
            self._features[id(preprocessor)] = preprocessor.apply(having)
        return self._features[id(preprocessor)]

    def fitted[F: Fitted](self, step: Step[F]) -> F:
        steps = self._steps
        if step not in steps:
            raise StudyError(f"{step.key} is used before it is fitted. List it among the needs.")
        if step.key not in steps.loaded:
            steps.loaded[step.key] = step.load(steps.stored[step.key], self.served_by(step))
        return cast(F, steps.loaded[step.key])

    def values(self, step: Step[Fitted], allocate: Allocate = in_memory) -> dict[str, Rows]:
        """What a fitted step makes of each person. It is computed once for all models."""
        if step.key not in self._values:
            self.set_values(step, self.fitted(step).transform(self.served_by(step), allocate))
        return self._values[step.key]

    def set_values(self, step: Step[Fitted], values: Arrays) -> None:
        """``values`` have a row for each person whom the step serves. The others' mean nothing."""
        place = np.maximum(np.cumsum(step.serves(self.sample.subjects)) - 1, 0)
        self._values[step.key] = {name: Rows(array, place) for name, array in values.items()}

    def unscored(self) -> Array:
        """NaN, in the shape of their predictions."""
        outputs = len(self.question.outputs)
        return np.full(len(self) if outputs == 1 else (len(self), outputs), np.nan)

    def predict(self, model: Model) -> Array:
        """Each person's prediction, or NaN for one whom the model does not serve."""
        predicted = self.unscored()
        if len(served := self.served_by(model)):
            own = np.asarray(served.fitted(model).predict(served), float)
            _require_predictions(own, served, model)
            predicted[model.serves(self.sample.subjects)] = own
        return predicted


def _require_predictions(predicted: Array, people: People, model: Model) -> None:
    if predicted.shape == people.unscored().shape and np.isfinite(predicted).all():
        are_shares = ((predicted >= 0) & (predicted <= 1)).all()
        add_up = predicted.ndim == 1 or np.allclose(predicted.sum(1), 1, atol=1e-4)
        if people.question.is_score or (are_shares and add_up):
            return
    raise StudyError(f"{model.name} did not give each person {_WANTED[people.question.task]}.")


class _Part(People):
    """Some of a fold's people. A shared step is applied to the whole fold once, and they get their rows."""

    def __init__(self, sample: Sample, everyone: People, rows: Array) -> None:
        super().__init__(sample, everyone._steps)
        self._everyone = everyone
        self._rows = rows

    def values(self, step: Step[Fitted], allocate: Allocate = in_memory) -> dict[str, Rows]:
        if isinstance(step, Model):
            return super().values(step, allocate)
        whole = self._everyone.values(step, allocate)
        return {name: values.select(self._rows) for name, values in whole.items()}


class TrainingSet(_Part):
    """A fold's known people, with their labels. ``split`` has no test rows."""

    def __init__(
        self, sample: Sample, everyone: People, split: Split, checkpoint: Path | None
    ) -> None:
        super().__init__(sample.select(split.known), everyone, split.known)
        self.split = split.among_known()
        self.checkpoint = checkpoint  # a file from which an interrupted fit can go on

    @cached_property
    def targets(self) -> Targets:
        return Targets.of(self.sample.subjects, self.params.covariates)


class Fold:
    def __init__(
        self, sample: Sample, split: Split, params: Parameters, checkpoint: Path | None = None
    ) -> None:
        self.split = split
        sample = replace(sample, subjects=hide_target(sample.subjects))
        self.steps = FittedSteps(params, Question.of(sample.subjects))
        self.everyone = self.steps.present(sample)
        self.training = TrainingSet(sample, self.everyone, split, checkpoint)
        self.testing = self.everyone.select(split.test)
        self.trained_on: dict[str, Array] = {}
        self._sample = sample
        self._training_sets: dict[tuple[object, ...], TrainingSet] = {}

    def can_fit(self, step: Step[Fitted]) -> bool:
        return step.can_learn(self._sample.subjects, self.split)

    def training_of(self, step: Step[Fitted]) -> TrainingSet:
        """The known people whom the step serves. It is not told what else they lack."""
        subjects = self._sample.subjects
        if not missing_columns(subjects):
            return self.training
        if (key := (step.reads, step.takes_gaps)) not in self._training_sets:
            sample = replace(self._sample, subjects=concerning(subjects, step.reads))
            split = self.split.among(step.serves(subjects))
            own = TrainingSet(sample, self.everyone, split, self.training.checkpoint)
            self._training_sets[key] = own
        return self._training_sets[key]

    def restore(
        self, step: Step[Fitted], arrays: Arrays, values: Arrays, trained_on: Array
    ) -> None:
        """Take over a stored fit, with its ``values`` for everyone if they were stored too."""
        self.steps.stored[step.key] = arrays
        self.trained_on[step.key] = trained_on
        if values:
            self.everyone.set_values(step, values)

    def fit[F: Fitted](self, step: Step[F]) -> F:
        """Fit the step and those that it needs, as far as they are not fitted yet."""
        for one in with_needs([step]):
            if one not in self.steps:
                training = self.training_of(one)
                self.steps.loaded[one.key] = one.fit(training)
                self.trained_on[one.key] = training.sample.ids
        return self.training.fitted(step)

    def require_unseen(self, model: Model) -> None:
        """Raise ``LeakageError`` if a test subject had a part in the model, or in what it needs."""
        for step in with_needs([model]):
            require_unseen(step.title, self.trained_on[step.key], self.testing.sample.ids)

    def predict(self, model: Model) -> Array:
        """Fit the model if need be, and return the test subjects' predictions; NaN where it has none."""
        if not self.can_fit(model):
            return self.testing.unscored()
        self.fit(model)
        self.require_unseen(model)
        return self.testing.predict(model)

    def kernels(self, model: Model) -> list[tuple[str, Arrays]]:
        """Those of a fitted model's ridges, where the quick permutation test can use them."""
        served = self.testing.served_by(model)
        is_of_use = self.split.repeat == 1 and self.steps.question.task != MULTICLASS
        if not (is_of_use and len(served) and model in self.steps):
            return []
        return served.fitted(model).kernels(served)

    def ablate(self, model: Model) -> Array:
        """The predictions of each variant, once the model has made its own. NaN where nothing is left."""
        subjects = self.testing.sample.subjects
        served = self.testing.served_by(model)
        predicted = np.array([self.testing.unscored() for _ in variants(model)])
        for own, variant in zip(predicted, variants(model), strict=True):
            if len(served) and model in self.steps:
                own[model.serves(subjects)] = served.fitted(model).predict_from(
                    served, variant.reads
                )
                own[~availability(subjects, variant.reads).any(1)] = np.nan
        return predicted


def predict_folds(
    sample: Sample, splits: Sequence[Split], models: Sequence[Model], params: Parameters
) -> pd.DataFrame:
    """Run the folds one by one, and return the rows of ``predictions_all_repeats.csv``."""
    tables = []
    for split in splits:
        fold = Fold(sample, split, params)
        for model in models:
            tables.append(fold_predictions(sample.subjects, split, model, fold.predict(model)))
    return pd.concat(tables, ignore_index=True)
