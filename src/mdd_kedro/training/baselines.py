"""The linear baselines of a fold. They need no early stopping, so they learn from all known rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from mdd_kedro.arrays import TILE_VALUES, Array, Rows, spans
from mdd_kedro.features.tangent import fit_whitening, tangent_edges
from mdd_kedro.guard import require_unseen
from mdd_kedro.harmonize.harmonizer import Covariates, Harmonizer
from mdd_kedro.models.ridge import fit_calibration, fit_ridge
from mdd_kedro.training.sample import Sample, structural_spread

if TYPE_CHECKING:
    from mdd_kedro.parameters import HarmonizationParams

MAX_DUAL_SUBJECTS = 2500
"""The ridge solve is cubic in subjects. A larger cohort is cut into parts whose weights are averaged."""


@dataclass(frozen=True)
class LinearModel:
    """score = (harmonised features - mean) · weights; probability = σ(slope · score + intercept)."""

    features: str  # structural, fisher_z or tangent
    harmonizer: Harmonizer
    whitening: Array  # empty unless the features are tangent
    weights: Array
    calibration: Array

    def values(self, sample: Sample, rows: Array) -> Rows:
        if self.features != "tangent":
            return sample.values(_modality(self.features)).select(rows)
        assert sample.series is not None
        return Rows.of(tangent_edges(sample.series.select(rows), self.whitening))

    def decision(self, sample: Sample, rows: Array) -> Array:
        scores = []
        for part in spans(len(rows), 64):
            values = self.harmonizer.transform(
                self.values(sample, rows[part]), sample.covariates[rows[part]]
            )
            scores.append((values - self.harmonizer.combat.mean) @ self.weights.astype(float))
        return np.concatenate(scores)

    def probability(self, sample: Sample, rows: Array) -> Array:
        return np.asarray(
            expit(self.decision(sample, rows) * self.calibration[0] + self.calibration[1])
        )

    def score(self, sample: Sample, test: Array) -> Array:
        """Return the probabilities of test subjects; raise if one of them was trained on."""
        require_unseen("The linear model", self.harmonizer.trained_on, sample.ids[test])
        return self.probability(sample, test)

    def to_arrays(self) -> dict[str, Array]:
        own = {
            name: np.asarray(value) for name, value in vars(self).items() if name != "harmonizer"
        }
        return own | self.harmonizer.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> LinearModel:
        rest = (arrays[name] for name in ("whitening", "weights", "calibration"))
        return cls(str(arrays["features"].item()), Harmonizer.from_arrays(arrays), *rest)


@dataclass(frozen=True)
class LinearFit:
    model: LinearModel
    held_out: Array  # leave-one-out scores of the rows it was fitted on
    error: float
    penalty: float

    def choices(self) -> dict[str, Any]:
        return {"features": self.model.features, "penalty": self.penalty}


def _modality(features: str) -> str:
    return "structural" if features == "structural" else "functional"


def _nuisance(covariates: Covariates, params: HarmonizationParams) -> Array:
    """The directions that harmonisation has taken out of the training features."""
    columns = [np.ones((len(covariates.site), 1))]
    if params.site:
        columns.append(covariates.site[:, None] == np.unique(covariates.site))
    if params.age_sex:
        columns.append(covariates.age_sex - covariates.age_sex.mean(0))
    return np.hstack(columns)


def fit_linear(
    features: str, sample: Sample, rows: Array, params: HarmonizationParams
) -> LinearFit:
    """Harmonise one kind of feature on ``rows`` and fit a calibrated ridge to it."""
    covariates, labels, whitening = sample.covariates[rows], sample.labels[rows], np.empty(0)
    if features == "tangent":
        assert sample.series is not None
        whitening = fit_whitening(sample.series.select(rows))
        values = Rows.of(tangent_edges(sample.series.select(rows), whitening))
    else:
        values = sample.values(_modality(features)).select(rows)
    harmonizer = Harmonizer.fit(values, covariates, params)
    spread = np.ones(values.n_features, np.float32)
    if features == "structural":
        spread *= structural_spread(sample, harmonizer)

    def tile(part: Array, columns: slice) -> Array:
        block = harmonizer.restricted(columns).transform(
            values.select(part).read(columns), covariates[part]
        )
        block -= harmonizer.combat.mean[columns]
        block /= spread[columns]
        return block

    weights, held_out, fits = np.zeros(values.n_features, np.float32), np.empty(len(rows)), []
    n_parts = -(-len(rows) // MAX_DUAL_SUBJECTS)
    for part in (np.arange(start, len(rows), n_parts) for start in range(n_parts)):
        blocks = list(spans(values.n_features, 16 * TILE_VALUES // len(part)))
        gram = np.zeros((len(part), len(part)))
        for block in (tile(part, columns) for columns in blocks):
            gram += block @ block.T
        fits.append(fit_ridge(gram, labels[part], _nuisance(covariates[part], params)))
        held_out[part], dual = fits[-1].held_out, fits[-1].dual.astype(np.float32) / n_parts
        for columns in blocks:
            weights[columns] += dual @ tile(part, columns) / spread[columns]

    model = LinearModel(
        features, harmonizer, whitening, weights, fit_calibration(held_out[:, None], labels)
    )
    error, penalty = np.mean([(fit.error, fit.penalty) for fit in fits], axis=0)
    return LinearFit(model, held_out, float(error), float(penalty))


def fit_baseline(model: str, sample: Sample, rows: Array, params: HarmonizationParams) -> LinearFit:
    """Fit ``linear_structural``, or ``linear_functional`` on whichever features err less."""
    kinds = ["structural"] if model == "linear_structural" else ["fisher_z", "tangent"]
    return min(
        (fit_linear(kind, sample, rows, params) for kind in kinds), key=lambda fit: fit.error
    )
