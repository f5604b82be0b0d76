"""Plain statistics of the whole cohort: each feature against the target, given the covariates.

They describe these people. No model reads them, and they say nothing of how well anyone can be predicted.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from mdd_kedro.arrays import Array, row_blocks
from mdd_kedro.data.cohort.people import members, unit_numbers
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.data.scans.connectivity import count_regions
from mdd_kedro.harmonize.covariate_model import covariate_terms
from mdd_kedro.modalities.matrices import Matrices
from mdd_kedro.modalities.preprocessing import fit_features
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters.models import HarmonizationParams
from mdd_kedro.validation.links import fit_link

EDGE_THRESHOLD = 0.001  # the p under which a connection can be part of a component
PERMUTATIONS = 999
_AS_THEY_ARE = HarmonizationParams(site=False, covariates=())
_MOST_FEATURES = 5000  # more are voxels, which are averaged within regions
_FEWEST_DEGREES_OF_FREEDOM = 5
_AT_ONCE = 50


def _basis(columns: Array) -> Array:
    left, singular, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(left[:, singular > 1e-6])


def _without(values: Array, basis: Array) -> Array:
    return np.asarray(values - basis @ (basis.T @ values))


class _Regression:
    """Least squares of many features on the target and the covariates. The target is tested by F."""

    def __init__(self, values: Array, subjects: pd.DataFrame) -> None:
        label = subjects["label"].to_numpy()
        self.covariates = _basis(covariate_terms(subjects).plain)
        self.target = _without(fit_link(Question.of(subjects), label).code(label), self.covariates)
        self.tested = _basis(self.target).shape[1]
        self.freedom = len(subjects) - self.covariates.shape[1] - self.tested
        self.sites = members(pd.factorize(subjects["site"])[0])
        residuals = _without(values - values[0], self.covariates.astype(values.dtype))
        lengths = np.linalg.norm(residuals, axis=0)
        self.varies = lengths > 1e-5 * np.linalg.norm(values, axis=0)
        self.unit = residuals / np.where(self.varies, lengths, np.inf)

    def explained(self, targets: list[Array]) -> Array:
        """``[targets, features]``: the partial R²."""
        bases = [_basis(_without(one, self.covariates)) for one in targets]
        squares = np.square(np.hstack(bases).T.astype(self.unit.dtype) @ self.unit)
        starts = np.cumsum([0, *(one.shape[1] for one in bases[:-1])])
        return np.asarray(np.add.reduceat(squares, starts), float)

    def p(self, explained: Array) -> Array:
        return np.asarray(stats.beta.sf(explained, self.tested / 2, self.freedom / 2))

    def shuffled(self, rng: np.random.Generator) -> Array:
        """What the covariates leave of the target, exchanged within sites."""
        order = np.arange(len(self.target))
        for rows in self.sites:
            order[rows] = rng.permutation(rows)
        return np.asarray(self.target[order])


def _features(sample: Sample, name: str) -> tuple[Array, list[str]]:
    modality = sample[name]
    features = fit_features(sample, name, _AS_THEY_ARE)
    blocks = (features.harmonized(rows) for rows in row_blocks(len(sample)))
    if isinstance(modality, Matrices):
        names = list(modality.regions().values())
        ends = [
            own if names.count(own) == 1 else f"{own} ({i + 1})"
            for i, own in modality.regions().items()
        ]
        return np.vstack(list(blocks)), [" to ".join(pair) for pair in combinations(ends, 2)]
    if features.raw.n_features <= _MOST_FEATURES:
        return np.vstack(list(blocks)), modality.feature_names()
    regions = modality.region_columns()
    means = [np.column_stack([block[:, own].mean(1) for own in regions]) for block in blocks]
    return np.vstack(means), list(modality.regions().values())


def _components(is_in: Array, ends: tuple[Array, ...], regions: int) -> Array:
    """For each edge that ``is_in``, the number of its connected component."""
    first, second = (end[is_in] for end in ends)
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), (regions, regions))
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1][first])


def _network_based(fit: _Regression, explained: Array, seed: int) -> Iterator[tuple[Array, float]]:
    """Each component's edges and its family-wise p, the largest first (Zalesky et al. 2010)."""
    regions = count_regions(len(explained))
    ends = np.triu_indices(regions, 1)
    threshold = stats.beta.isf(EDGE_THRESHOLD, fit.tested / 2, fit.freedom / 2)
    if not (explained > threshold).any():
        return
    rng = np.random.default_rng([seed, 3 << 20])
    largest = [
        np.bincount(_components(own > threshold, ends, regions), minlength=1).max()
        for batch in row_blocks(PERMUTATIONS, _AT_ONCE)
        for own in fit.explained([fit.shuffled(rng) for _ in batch])
    ]
    edges = np.flatnonzero(explained > threshold)
    numbers = np.unique(_components(explained > threshold, ends, regions), return_inverse=True)[1]
    for own in sorted(members(numbers), key=len, reverse=True):
        yield edges[own], (1 + int((np.array(largest) >= len(own)).sum())) / (1 + PERMUTATIONS)


def describe_modality(sample: Sample, name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each feature, and one for each component of connections.

    Related scans are not independent, so each person or family gives its first.
    """
    sample = sample.having(name)
    sample = sample.select(np.unique(unit_numbers(sample.subjects), return_index=True)[1])
    values, names = _features(sample, name)
    fit = _Regression(values, sample.subjects)
    if not fit.tested or fit.freedom < _FEWEST_DEGREES_OF_FREEDOM:
        return pd.DataFrame(), pd.DataFrame()
    (explained,) = fit.explained([fit.target]).clip(max=1 - 1e-12)
    f = explained / (1 - explained) * fit.freedom / fit.tested
    p = fit.p(explained)
    table = pd.DataFrame({"modality": name, "feature": names, "people": len(sample)})
    if fit.target.shape[1] == 1:
        table["t"] = np.sign(fit.target[:, 0] @ fit.unit) * np.sqrt(f)
    else:
        table["f"] = f
    table = table.assign(partial_r2=explained, p=p, component=np.nan)
    table.loc[fit.varies, "p_fdr"] = stats.false_discovery_control(p[fit.varies])
    components: list[dict[str, Any]] = []
    if isinstance(sample[name], Matrices):
        for number, (edges, own_p) in enumerate(_network_based(fit, explained, seed), 1):
            table.loc[edges, "component"] = number
            stronger = int((table["t"][edges] > 0).sum()) if "t" in table else np.nan
            counts = {"connections": len(edges), "stronger": stronger}
            components.append({"modality": name, "component": number, **counts, "p_nbs": own_p})
    return table[fit.varies].sort_values("p", kind="stable"), pd.DataFrame(components)
