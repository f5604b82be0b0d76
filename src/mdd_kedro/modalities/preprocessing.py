"""From a modality to the features that a model reads: extracted, harmonised and standardised."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mdd_kedro.arrays import Array, Arrays, Rows
from mdd_kedro.errors import require_known
from mdd_kedro.harmonize.harmonizer import Covariates, Harmonizer
from mdd_kedro.harmonize.patchy import fit_patchy, with_patchy_sites
from mdd_kedro.modalities.modality import Modality, Representation
from mdd_kedro.modalities.sample import Sample

if TYPE_CHECKING:
    from mdd_kedro.parameters.models import HarmonizationParams

MOST_VALUES_KEPT = 50_000_000
"""Up to so many harmonised values are kept in memory. More are corrected as they are read."""


@dataclass(frozen=True)
class Preprocessor:
    """What was learned from training people about one representation of one modality."""

    modality: str
    representation: str
    reference: Array
    harmonizer: Harmonizer
    mean: Array  # of each feature
    spread: Array  # of each feature, or one for all

    def apply(self, sample: Sample) -> Features:
        modality = sample[self.modality]
        raw = modality.representations[self.representation].extract(modality, self.reference)
        return Features(self, modality, raw, sample.covariates)

    def with_sites(self, sample: Sample) -> Preprocessor:
        """Learn corrections for further sites from their reference scans."""
        features = self.apply(sample)
        extend = with_patchy_sites if features.representation.is_patchy else Harmonizer.with_sites
        return replace(self, harmonizer=extend(self.harmonizer, features.raw, sample.covariates))

    def to_arrays(self) -> Arrays:
        own = {
            name: np.asarray(value) for name, value in vars(self).items() if name != "harmonizer"
        }
        return own | self.harmonizer.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Preprocessor:
        return cls(
            arrays["modality"].item(),
            arrays["representation"].item(),
            arrays["reference"],
            Harmonizer.from_arrays(dict(arrays)),
            arrays["mean"],
            arrays["spread"],
        )


@dataclass(frozen=True)
class Features:
    """Some people's rows under a preprocessor. They are corrected as they are read."""

    preprocessor: Preprocessor
    modality: Modality
    raw: Rows
    covariates: Covariates
    ready: Rows | None = None  # the harmonised features, if they were made beforehand

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def representation(self) -> Representation:
        return self.modality.representations[self.preprocessor.representation]

    def harmonized(self, rows: Array, columns: slice = slice(None)) -> Array:
        """Return ``[rows, features]`` without age, sex and site, in the features' own units."""
        if self.ready is not None:
            return self.ready.select(rows).read(columns)
        harmonizer = self.preprocessor.harmonizer.restricted(columns)
        values = harmonizer.transform(self.raw.select(rows).read(columns), self.covariates[rows])
        if self.representation.is_patchy:  # a gap then tells a model nothing
            np.copyto(values, self.preprocessor.mean[columns], where=np.isnan(values))
        return self.representation.finish(self.modality, values)

    def kept(self) -> Features:
        """The same, harmonised once for all later reads, if they are few enough."""
        if self.ready is not None or len(self) * self.raw.n_features > MOST_VALUES_KEPT:
            return self
        ready = Rows.of(self.harmonized(np.arange(len(self))))
        return replace(self, ready=ready)

    def standardised(self, rows: Array, columns: slice = slice(None)) -> Array:
        """The harmonised features, centred and scaled as the training people's."""
        mean = self.preprocessor.mean
        values = self.harmonized(rows, columns)
        values -= mean[columns]
        values /= np.broadcast_to(self.preprocessor.spread, mean.shape)[columns]
        return values


FeatureSets = dict[tuple[str, str], Features]
"""By modality and representation."""


def fit_features(
    training: Sample, name: str, params: HarmonizationParams, representation: str | None = None
) -> Features:
    """Fit a preprocessor on everyone in ``training``, and return their features under it."""
    modality = training[name]
    representation = representation or modality.vector
    require_known("representation", representation, modality.representations)
    method = modality.representations[representation]
    reference = method.fit_reference(modality)
    raw = method.extract(modality, reference)
    fit = fit_patchy if method.is_patchy else Harmonizer.fit
    harmonizer = fit(raw, training.covariates, params)
    unscaled = Preprocessor(name, representation, reference, harmonizer, np.zeros(1), np.ones(1))
    features = Features(unscaled, modality, raw, training.covariates)
    mean, sd = method.moments(features)
    preprocessor = replace(unscaled, mean=mean, spread=method.spread(mean, sd))
    return replace(features, preprocessor=preprocessor)
