"""``linear_<modality>``: ridge regression, tuned and calibrated by leave-one-out predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit

from mdd_kedro.arrays import Array, Arrays
from mdd_kedro.estimators.training.linear_scores import LinearScore, fit_linear
from mdd_kedro.estimators.training.ridge import fit_calibration
from mdd_kedro.modalities.preprocessing import fit_features
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.model import FittedModel, Kinds, Model, Study

_COLOURS = {"structural": "#e69f00", "functional": "#d55e00"}


@dataclass(frozen=True)
class FittedRidge(FittedModel):
    """probability = σ(slope · score + intercept)"""

    linear: LinearScore
    calibration: Array
    log: Mapping[str, Any] = field(default_factory=dict)

    def predict(self, people: People) -> Array:
        slope, intercept = self.calibration
        score = self.linear.score(self.linear.preprocessor.apply(people.sample))
        return np.asarray(expit(slope * score + intercept))

    def explain(self, people: People) -> Arrays:
        features = self.linear.preprocessor.apply(people.sample)
        return self.linear.explain(features, self.calibration[0])

    def to_arrays(self) -> Arrays:
        return self.linear.to_arrays() | {"calibration": self.calibration}


class Ridge(Model):
    """Where a modality offers several representations, it takes the one that errs least."""

    stage = "baselines"
    rank = 70
    is_shareable = True
    is_linear_baseline = True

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
            fit_features(sample, name, params, one) for one in sample[name].linear_choices
        )
        fits = (fit_linear([(features, 1)], sample, params) for features in candidates)
        best = min(fits, key=lambda fit: fit.error)
        (linear,) = best.parts
        calibration = fit_calibration(best.held_out[:, None], sample.labels)
        chosen = {"features": linear.preprocessor.representation, "penalty": best.penalty}
        return FittedRidge(linear, calibration, {"chosen": chosen})

    def load(self, arrays: Arrays, people: People) -> FittedRidge:
        return FittedRidge(LinearScore.from_arrays(arrays), arrays["calibration"])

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
                f"{study.cite('Varoquaux et al. 2010, MICCAI')} connectivity{whose} "
                f"(tangent in {chosen.count('tangent')} of {len(chosen)} folds)."
            )
        return sentences


def models(modalities: Kinds) -> list[Model]:
    return [Ridge(name) for name in dict.fromkeys(["structural", "functional", *modalities])]
