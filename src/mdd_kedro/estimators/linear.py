"""``linear_<modality>``: ridge regression, tuned and calibrated by leave-one-out predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mdd_kedro.arrays import Array, Arrays
from mdd_kedro.data.cohort.question import TASKS
from mdd_kedro.estimators.training.calibration import calibrated, fit_calibration
from mdd_kedro.estimators.training.linear_scores import Kernel, LinearScore, fit_linear
from mdd_kedro.modalities.preprocessing import fit_features
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.links import Link, fit_link, link_for
from mdd_kedro.validation.model import FittedModel, Kinds, Model, Study
from mdd_kedro.validation.targets import Targets

_COLOURS = {"structural": "#e69f00", "functional": "#d55e00"}


@dataclass(frozen=True)
class FittedRidge(FittedModel):
    """prediction = link(slope · score + intercept)"""

    linear: LinearScore
    calibration: Array
    link: Link
    log: Mapping[str, Any] = field(default_factory=dict)
    choices: Sequence[Kernel] = ()

    def kernels(self, people: People) -> list[tuple[str, Arrays]]:
        name = f"linear_{self.linear.preprocessor.modality}"
        return [(name, kernel.to_arrays(people)) for kernel in self.choices]

    def predict(self, people: People) -> Array:
        score = self.linear.score(people.features(self.linear.preprocessor))
        return self.link.predict(calibrated(score[:, None], self.calibration))

    def explain(self, people: People, output: int = 0) -> Arrays:
        features = people.features(self.linear.preprocessor)
        return self.linear.explain(features, self.link.unit * self.calibration[0], output)

    def to_arrays(self) -> Arrays:
        return self.linear.to_arrays() | {"calibration": self.calibration} | self.link.to_arrays()


class Ridge(Model):
    """Where a modality offers several representations, it takes the one that errs least."""

    stage = "baselines"
    tasks = TASKS
    rank = 70
    is_shareable = True
    is_linear_baseline = True
    has_ridges = True

    def __init__(self, modality: str) -> None:
        self.name = f"linear_{modality}"
        self.title = f"Linear, {modality}"
        self.reads = (modality,)
        self.colour = _COLOURS.get(modality)

    def fit(self, training: TrainingSet) -> FittedRidge:
        sample = training.sample
        params = training.params.harmonization
        (name,) = self.reads
        candidates = (
            fit_features(sample, name, params, one).kept() for one in sample[name].linear_choices
        )
        fits = [fit_linear([(features, 1)], sample, params) for features in candidates]
        best = min(fits, key=lambda fit: fit.error)
        (linear,) = best.parts
        targets = Targets.plain(sample.labels, fit_link(training.question, sample.labels))
        calibration = fit_calibration(best.held_out[:, None], targets)
        chosen = {"features": linear.preprocessor.representation, "penalty": best.penalty}
        kernels = [fit.kernel for fit in fits if fit.kernel]
        return FittedRidge(linear, calibration, targets.link, {"chosen": chosen}, kernels)

    def load(self, arrays: Arrays, people: People) -> FittedRidge:
        link = link_for(people.question, arrays)
        return FittedRidge(LinearScore.from_arrays(arrays), arrays["calibration"], link)

    def describe(self, study: Study) -> list[str]:
        sentences = [
            "Linear models were ridge regressions, with the penalty and calibration chosen by "
            "leave-one-out error within the fold."
        ]
        if "tangent" in study.modalities[self.reads[0]].linear_choices:
            chosen = [log["chosen"]["features"] for log in study.logs[self.key]]
            (name,) = self.reads
            whose = "" if name == "functional" else f" for {name}"
            sentences.append(
                "The same error chose between Fisher-z and tangent-space "
                f"{study.cite('Varoquaux et al. 2010')} connectivity{whose} "
                f"(tangent in {chosen.count('tangent')} of {len(chosen)} folds)."
            )
        return sentences


def models(modalities: Kinds) -> list[Model]:
    return [Ridge(name) for name in dict.fromkeys(["structural", "functional", *modalities])]
