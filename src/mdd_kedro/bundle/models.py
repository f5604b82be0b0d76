"""A bundle's fitted models. Each is opened when it is first used, so none imports code unasked."""

from collections.abc import Collection, Mapping
from typing import Any

from mdd_kedro.arrays import Arrays, prefixed, under
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.adapters.declared import restore
from mdd_kedro.estimators.adapters.scikit_learn import SKOPS
from mdd_kedro.estimators.registry import built_in
from mdd_kedro.estimators.shared_steps import Harmonization
from mdd_kedro.estimators.shelf import shelf_code
from mdd_kedro.modalities.preprocessing import Preprocessor
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import FittedSteps
from mdd_kedro.validation.model import Fitted, Kinds, Model, Step, with_needs


class BundledModels:
    """``arrays`` are named ``<step's key>.*``."""

    def __init__(
        self,
        description: Mapping[str, Any],
        arrays: Arrays,
        params: Parameters,
        trust: Collection[str],
        kinds: Kinds,
    ) -> None:
        self.steps = FittedSteps(params, Question.from_json(description["training"]["question"]))
        self._description = description
        self._arrays = arrays
        self._kinds = kinds
        self._trust = [*trust, *shelf_code()]
        self._opened: dict[str, Model] = {}
        for modality in description["modalities"]:
            self._provide(Harmonization(modality))

    def _provide(self, step: Step[Fitted]) -> None:
        for one in with_needs([step]):
            self.steps.stored[one.key] = under(f"{one.key}.", self._arrays)

    def _open(self, name: str) -> Model:
        if declared := self.steps.params.estimators.get(name):
            is_skops = f"{Model.family}.{name}.{SKOPS}" in self._arrays
            return restore(name, declared, self._description["reads"][name], is_skops, self._trust)
        ours = built_in(self._kinds)
        if name not in ours:
            raise StudyError(
                f"The bundle's model {name} is not in this copy of mdd_kedro. Upgrade it."
            )
        return ours[name]

    def __getitem__(self, name: str) -> Model:
        if name not in self._opened:
            self._opened[name] = self._open(name)
            self._provide(self._opened[name])
        return self._opened[name]


def with_sites(arrays: Arrays, references: Mapping[str, Sample]) -> Arrays:
    """A bundle's arrays, with each harmoniser extended to the sites of its modality's reference scans."""
    extended = dict(arrays)
    for prefix in [
        n.removesuffix("representation") for n in arrays if n.endswith(".representation")
    ]:
        preprocessor = Preprocessor.from_arrays(under(prefix, arrays))
        if reference := references.get(preprocessor.modality):
            extended |= prefixed(prefix, preprocessor.with_sites(reference).to_arrays())
    return extended
