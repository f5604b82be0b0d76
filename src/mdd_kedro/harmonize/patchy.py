"""Harmonisation of features that have gaps, or are the same for everyone at a site."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, Rows
from mdd_kedro.harmonize.harmonizer import Covariates, Harmonizer

if TYPE_CHECKING:
    from mdd_kedro.parameters.models import HarmonizationParams

_LARGEST_STRETCH = 2
_ROUNDS = 4
_FEWEST_VALUES = 5  # a feature with fewer has no scale to speak of, and is taken for a constant


def _with_limited_stretch(harmonizer: Harmonizer) -> Harmonizer:
    """ComBat stretches a feature that hardly varies at a site, and with it the rare exception there."""
    scale = harmonizer.combat.scale.clip(1 / _LARGEST_STRETCH, _LARGEST_STRETCH)
    return replace(harmonizer, combat=replace(harmonizer.combat, scale=scale))


def _with_site_means(values: Array, site: Array) -> Array:
    """Fill gaps with the mean of the person's site, or else of everyone."""
    table = pd.DataFrame(values)
    filled = table.fillna(table.groupby(site).transform("mean")).fillna(table.mean()).fillna(0)
    return np.array(filled, values.dtype)


def fit_patchy(rows: Rows, covariates: Covariates, params: HarmonizationParams) -> Harmonizer:
    """A gap is filled with what the covariates and site predict, which is refitted a few times."""
    values = rows.read()
    is_gap = np.isnan(values)
    if not is_gap.any():
        return _with_limited_stretch(Harmonizer.fit(values, covariates, params))
    values[:, (~is_gap).sum(0) < _FEWEST_VALUES] = 0
    filled = _with_site_means(values, covariates.site)
    for _ in range(_ROUNDS):
        effect = Harmonizer.fit(filled, covariates, params).effect(covariates)
        filled = np.where(
            is_gap, effect + _with_site_means(values - effect, covariates.site), values
        )
    return _with_limited_stretch(Harmonizer.fit(filled, covariates, params))


def with_patchy_sites(harmonizer: Harmonizer, rows: Rows, covariates: Covariates) -> Harmonizer:
    """As ``Harmonizer.with_sites``."""
    effect = harmonizer.effect(covariates)
    residuals = rows.read() - effect
    unseen = np.isnan(residuals).all(0)
    residuals[:, unseen] = harmonizer.combat.mean[unseen]
    filled = effect + _with_site_means(residuals, covariates.site)
    return _with_limited_stretch(harmonizer.with_sites(filled, covariates))
