"""The protocol of a model. ``mdd_kedro.testing.check_model`` checks an implementation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Allocate, Array, Arrays
from mdd_kedro.data.cohort.availability import availability, has
from mdd_kedro.data.cohort.question import BINARY, Question
from mdd_kedro.engine.code_fingerprint import Name, name_of
from mdd_kedro.errors import StudyError
from mdd_kedro.modalities.modality import Circumstances, Modality
from mdd_kedro.validation.splits import Split, can_teach

if TYPE_CHECKING:
    from mdd_kedro.parameters import Parameters
    from mdd_kedro.parameters.use import Stage
    from mdd_kedro.validation.fold import People, TrainingSet


class Fitted:
    """What a step has learned."""

    log: Mapping[str, Any] = {}
    """Plain values for MLflow and the report, such as learning curves and what was ``chosen``."""

    def to_arrays(self) -> Arrays:
        """All that ``Step.load`` needs. A bundle keeps it."""
        return {}

    def transform(self, people: People, allocate: Allocate) -> Arrays:
        """Values for each person that later steps read. A bundle keeps none."""
        return {}


class FittedModel(Fitted, ABC):
    @abstractmethod
    def predict(self, people: People) -> Array:
        """Each person's probability of class 1, probability of each class, or score.

        It must depend on no one else in ``people``.
        """

    def predict_from(self, people: People, modalities: Collection[str]) -> Array:
        """As ``predict``, as if they had no other modalities. Only a model that ``is_ablated`` needs it."""
        raise NotImplementedError

    def kernels(self, people: People) -> list[tuple[str, Arrays]]:
        """For the quick permutation test: each of its ridges' name, and ``Kernel.to_arrays``.

        Of those that share a name, the ridge takes the one that errs least.
        """
        return []

    def explain(self, people: People, output: int = 0) -> Arrays:
        """Split each person's log-odds or score into ``<modality>.regions`` and ``<modality>.connections``.

        Of several classes, ``output`` is the one whose logit is split.
        """
        raise StudyError(f"{type(self).__name__} cannot be explained. Choose other explain.models.")


@dataclass(frozen=True)
class Study(Circumstances):
    """What a model's sentences of the methods paragraph may depend on."""

    models: list[Model]
    modalities: Mapping[str, Modality]
    logs: Mapping[str, list[Mapping[str, Any]]]  # by a step's key, one for each fold
    covariates: list[str]  # those that vary
    question: Question


class Step[F: Fitted](ABC):
    """Something that is fitted in each fold: a model, or work that several models share."""

    name: str
    title: str
    family: str  # with the name, it prefixes the step's arrays in a bundle
    stage: str  # the catalog's dataset that holds its fits
    reads: tuple[str, ...] = ()  # modalities
    needs: tuple[Step[Fitted], ...] = ()  # shared steps, which are fitted first
    affected_by: tuple[Stage, ...] = ()
    uses_torch = False
    takes_gaps = False  # it serves whoever has any of what it reads; otherwise they need it all
    stores_values = True  # otherwise the cache keeps only its fit

    @property
    def key(self) -> str:
        return f"{self.family}.{self.name}"

    def serves(self, subjects: pd.DataFrame) -> Array:
        """A mask of the subjects whom it can learn from or be applied to."""
        own = availability(subjects, self.reads)
        return np.asarray(own.any(1) if self.takes_gaps else own.all(1))

    def can_learn(self, subjects: pd.DataFrame, split: Split) -> bool:
        """Whether enough of the fold's training subjects have what it reads."""
        if self.takes_gaps:
            return any(can_teach(subjects, split, has(subjects, name)) for name in self.reads)
        return can_teach(subjects, split, self.serves(subjects))

    def settings(self, params: Parameters) -> dict[str, Any]:
        """The values that its result depends on, besides those of the steps that it needs."""
        return params.affecting(*self.affected_by)

    def code(self) -> tuple[Name, ...]:
        """Where its code starts. It is refitted when anything that this reaches has changed."""
        return (name_of(type(self)),)

    @abstractmethod
    def fit(self, training: TrainingSet) -> F:
        """Learn from the fold's known people."""

    def load(self, arrays: Arrays, people: People) -> F:
        """Undo ``to_arrays``. ``people`` are there to show the shapes of their modalities."""
        raise StudyError(f"{self.name} cannot be stored, so it cannot be bundled or explained.")

    def describe(self, study: Study) -> list[str]:
        """Its sentences for the methods paragraph. One that several steps give stands once."""
        return []


class Model(Step[FittedModel]):
    """A way to predict the target. It sees its fold's known people, and later unlabelled others."""

    family = "model"
    stage = "estimators"
    affected_by: tuple[Stage, ...] = ("harmonization",)

    tasks: tuple[str, ...] = (BINARY,)  # those that it can learn
    rank = 50  # results list the models in this order, and the first usually gives the headline
    colour: str | None = None
    is_default = True  # it runs when ``models`` names none
    is_linear_baseline = False
    is_always_explained = False  # by default, only the first model is
    has_ridges = False  # it gives ``kernels``
    is_ablated = False  # it shows what each of its modalities adds, by ``predict_from``
    is_shareable = False  # true if its arrays hold no training person's features
    published: Mapping[str, tuple[float, float]] = {}  # the paper's accuracy and SD, by atlas
    stacks: Model | None = None  # set if it reads this model's ``scores`` under every atlas

    @property
    def is_portable(self) -> bool:
        """Whether it reads one atlas's scans and can be loaded, as bundles and ``explain`` need."""
        return bool(self.reads) and self.stacks is None and type(self).load is not Step.load

    def refusal(self, modalities: Mapping[str, Modality]) -> str | None:
        """Why it cannot read these modalities, which include all that it names, if it cannot."""
        return None


Kinds = Mapping[str, type[Modality]]
"""A study's modalities by name, as far as the choice of its models depends on them."""


def lead_model(models: Sequence[Model], subjects: pd.DataFrame, params: Parameters) -> Model:
    """The headline's: ``primary_model``, or the first that serves half the subjects. Scores have no say."""
    for model in models:
        if model.name.lower() == (params.primary_model or "").lower():
            return model
    imaging = [model for model in models if model.reads] or models
    return max(imaging, key=lambda model: min(float(model.serves(subjects).mean()), 0.5))


def with_stacked(models: Iterable[Model]) -> list[Model]:
    """The models, each after the one that it stacks, if it stacks one."""
    every = (one for model in models for one in (model.stacks, model) if one is not None)
    return list({model.name: model for model in every}.values())


def with_needs(steps: Iterable[Step[Fitted]]) -> list[Step[Fitted]]:
    """The steps and all that they need, each once and after its own needs."""

    def walk(step: Step[Fitted]) -> Iterator[Step[Fitted]]:
        for need in step.needs:
            yield from walk(need)
        yield step

    return list({one.key: one for step in steps for one in walk(step)}.values())


def any_torch(steps: Iterable[Step[Fitted]]) -> bool:
    return any(step.uses_torch for step in with_needs(steps))


def all_settings(steps: Iterable[Step[Fitted]], params: Parameters) -> dict[str, dict[str, Any]]:
    """Every value that fitting the steps from the features up depends on, by step."""
    return {step.key: step.settings(params) for step in with_needs(steps)}


def all_code(steps: Iterable[Step[Fitted]]) -> tuple[Name, ...]:
    """Where the code starts of the steps and of all that they need."""
    return tuple(sorted({name for step in with_needs(steps) for name in step.code()}))
