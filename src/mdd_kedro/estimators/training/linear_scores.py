"""Fits the ridge to harmonised features. It needs no early stopping, so it learns from every row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mdd_kedro.arrays import TILE_VALUES, Array, Arrays, prefixed, row_blocks, spans
from mdd_kedro.data.cohort.people import members, unit_numbers
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.estimators.training.ridge import fit_ridge
from mdd_kedro.harmonize.harmonizer import Covariates
from mdd_kedro.harmonize.regression import Basis
from mdd_kedro.modalities.preprocessing import Features, Preprocessor
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.validation.links import link_for

if TYPE_CHECKING:
    from mdd_kedro.parameters.models import HarmonizationParams
    from mdd_kedro.validation.fold import People, TrainingSet

MAX_DUAL_SUBJECTS = 2500
"""The solve is cubic in subjects. A larger cohort is cut into parts whose weights are averaged."""


def _age_basis(covariates: Covariates, log_age: Array) -> Array:
    """A constant and, given the mean and SD of log age, bumps that tile the age range."""
    constant = np.ones((len(covariates.site), 1))
    return np.hstack([constant, covariates.age_bumps(log_age)]) if len(log_age) else constant


@dataclass(frozen=True)
class LinearScore:
    """score = standardised features · weights

    With ``log_age``, the weights change smoothly with the subject's age.
    """

    preprocessor: Preprocessor
    weights: Array  # [outputs, age basis, features]
    log_age: Array

    def terms(self, features: Features, rows: Array) -> Array:
        """``[outputs, rows, features]``: what each feature adds to each score."""
        basis = _age_basis(features.covariates[rows], self.log_age).astype(np.float32)
        return np.asarray(features.standardised(rows) * (basis @ self.weights))

    def score(self, features: Features) -> Array:
        blocks = row_blocks(len(features))
        return np.concatenate([self.terms(features, rows).sum(2, dtype=float).T for rows in blocks])

    def explain(self, features: Features, factor: float, output: int) -> Arrays:
        """Each region's and connection's part of ``factor`` times the score. It is exact."""
        terms = factor * self.terms(features, np.arange(len(features)))[output]
        located = features.representation.locate(features.modality, terms)
        return prefixed(f"{self.preprocessor.modality}.", located)

    def to_arrays(self) -> Arrays:
        return self.preprocessor.to_arrays() | {"weights": self.weights, "log_age": self.log_age}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> LinearScore:
        return cls(Preprocessor.from_arrays(arrays), arrays["weights"], arrays["log_age"])


@dataclass(frozen=True)
class Kernel:
    """How alike a ridge's people are. With this, it can be fitted to other labels at little cost."""

    inputs: Sequence[tuple[Features, float]]
    sample: Sample
    log_age: Array
    gram: Array
    nuisance: Array

    def to_arrays(self, people: People) -> Arrays:
        """With ``across``: the same between those of the ``people`` who have its modality, and its own."""
        tested = people.sample.having(self.inputs[0][0].preprocessor.modality)
        known = np.arange(len(self.sample))
        across = np.zeros((len(tested), len(known)))
        for features, share in self.inputs:
            theirs = people.features(features.preprocessor)
            for columns, block in _blocks(features, known):
                across += share * theirs.standardised(np.arange(len(tested)), columns) @ block.T
        own_ages, their_ages = (
            _age_basis(one.covariates, self.log_age) for one in (self.sample, tested)
        )
        return {
            "gram": self.gram.astype(np.float32),
            "across": (across * (their_ages @ own_ages.T)).astype(np.float32),
            "nuisance": self.nuisance,
            "known": self.sample.ids,
            "tested": tested.ids,
        }


@dataclass(frozen=True)
class LinearFit:
    parts: list[LinearScore]  # one for each set of features; their scores add up
    held_out: Array  # leave-one-out scores of the rows it was fitted on
    error: float
    penalty: float
    kernel: Kernel | None  # a cohort that is cut into parts has none


def nuisance_terms(covariates: Covariates, params: HarmonizationParams) -> Array:
    """Design matrix of site and the covariates. Harmonisation has taken these out of the training rows."""
    design = covariates.design(params)
    if not (further := covariates.further(params)):
        return design
    own = Basis.fit(further).design(further)
    return np.hstack([design, (own - own.mean(0)) / own.std(0).clip(1e-12)])


def _blocks(features: Features, rows: Array) -> Iterator[tuple[slice, Array]]:
    """A block of columns at a time, so that whole-brain voxels fit in memory."""
    for columns in spans(features.raw.n_features, 16 * TILE_VALUES // len(rows)):
        yield columns, features.standardised(rows, columns)


def _gram(inputs: Sequence[tuple[Features, float]], rows: Array) -> Array:
    gram = np.zeros((len(rows), len(rows)))
    for features, share in inputs:
        for _, block in _blocks(features, rows):
            gram += share * (block @ block.T)
    return gram


def fit_linear(
    inputs: Sequence[tuple[Features, float]],
    sample: Sample,
    params: HarmonizationParams,
    by_age: bool = False,
) -> LinearFit:
    """Fit one ridge to several sets of the sample's features, each with its share of the kernel."""
    covariates = sample.covariates
    units = unit_numbers(sample.subjects)
    log_age = covariates.log_age() if by_age else np.empty(0)
    basis = _age_basis(covariates, log_age)
    coded = link_for(Question.of(sample.subjects)).code(sample.labels)
    shape = (coded.shape[1], basis.shape[1])
    weights = [np.zeros((*shape, one.raw.n_features), np.float32) for one, _ in inputs]
    held_out = np.empty(coded.shape)
    n_parts = -(-len(sample) // MAX_DUAL_SUBJECTS)
    fits = []
    for part in members(units % n_parts):
        gram = _gram(inputs, part) * (basis[part] @ basis[part].T)
        nuisance = nuisance_terms(covariates[part], params)
        fit = fit_ridge(gram, coded[part], nuisance, units[part])
        fits.append(fit)
        held_out[part] = fit.held_out
        dual = (basis[part].T * fit.dual.T[:, None] / n_parts).astype(np.float32)
        for (features, share), own in zip(inputs, weights, strict=True):
            for columns, block in _blocks(features, part):
                own[..., columns] += share * dual @ block
    parts = [
        LinearScore(features.preprocessor, own, log_age)
        for (features, _), own in zip(inputs, weights, strict=True)
    ]
    error = float(np.mean([fit.error for fit in fits]))
    penalty = float(np.mean([fit.penalty for fit in fits]))
    kernel = Kernel(inputs, sample, log_age, gram, nuisance) if n_parts == 1 else None
    return LinearFit(parts, held_out, error, penalty, kernel)


def held_out_scores(features: Features, training: TrainingSet) -> Array:
    """Each known person's score, from a ridge that was fitted without them."""
    return fit_linear([(features, 1.0)], training.sample, training.params.harmonization).held_out
