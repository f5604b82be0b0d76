"""Gaussian-process regression of every feature on age and sex, with one shared kernel.

k(x, x') = amplitude · exp(-½ ((age - age')² / age_scale² + (sex - sex')² / sex_scale²)) + noise · δ

The kernel is smooth in age, so interpolating it between a few Chebyshev nodes reproduces it to
rounding. The n × n problem then becomes one of at most 64 × 64, and one pass over the data gives
the marginal likelihood of all features together, for any hyperparameters.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev
from scipy.optimize import minimize

from mdd_kedro.arrays import Array, Rows

_BOTH = np.array([True, True])
_NODES = 32
_SHORTEST_AGE_SCALE = 0.1  # of the age range: the finest detail that the nodes resolve


def _covariance(a: Array, b: Array, kernel: Array) -> Array:
    amplitude, age_scale, sex_scale, _ = kernel
    in_age = np.subtract.outer(a[:, 0], b[:, 0]) / age_scale
    in_sex = np.subtract.outer(a[:, 1], b[:, 1]) / sex_scale
    return np.asarray(amplitude * np.exp(-0.5 * (in_age**2 + in_sex**2)))


def _interpolation(covariates: Array) -> tuple[Array, Array]:
    """Return the nodes, and the matrix that interpolates from them to the subjects."""
    age, sex = covariates.T
    middle = (age.max() + age.min()) / 2
    half = _age_range(covariates) / 2
    points = chebyshev.chebpts1(_NODES)
    to_coefficients = np.linalg.inv(chebyshev.chebvander(points, _NODES - 1))
    in_age = chebyshev.chebvander((age - middle) / half, _NODES - 1) @ to_coefficients
    sexes = np.unique(sex)
    nodes = np.array([(middle + half * point, level) for level in sexes for point in points])
    return nodes, np.hstack([in_age * (sex == level)[:, None] for level in sexes])


def _age_range(covariates: Array) -> float:
    return max(float(np.ptp(covariates[:, 0])), 1.0)


def _most_likely_kernel(nodes: Array, loadings: Array, moment: Array, covariates: Array) -> Array:
    """Maximise the mean log marginal likelihood of the standardised features.

    ``moment`` is their mean outer product in the basis that ``loadings`` maps the nodes to.
    """
    n = len(covariates)
    span = _age_range(covariates)

    in_age, in_sex = (np.subtract.outer(own, own) ** 2 for own in nodes.T)
    unexplained = n - np.trace(moment)  # the variance outside that basis
    freedom = n - len(moment)

    def cost(log_kernel: Array) -> tuple[float, Array]:
        """Twice the negative log likelihood, and its gradient."""
        kernel = np.exp(log_kernel)
        _, age_scale, sex_scale, noise = kernel
        covariance = _covariance(nodes, nodes, kernel)
        inner = loadings @ covariance @ loadings.T + noise * np.eye(len(moment))
        inverse = np.linalg.inv(inner)
        fit = (inverse * moment).sum() + unexplained / noise - n
        by_inner = inverse - inverse @ moment @ inverse
        by_node = loadings.T @ by_inner @ loadings * covariance
        gradient = [
            by_node.sum(),
            (by_node * in_age).sum() / age_scale**2,
            (by_node * in_sex).sum() / sex_scale**2,
            noise * np.trace(by_inner) - unexplained / noise + freedom,
        ]
        return float(fit + np.linalg.slogdet(inner)[1] + freedom * np.log(noise)), np.array(
            gradient
        )

    # Where age and sex explain little, the likelihood is nearly flat. A search that stopped early
    # there would end wherever rounding had taken it, so it starts close by and goes to the very end.
    bounds = [(1e-5, 1e2), (_SHORTEST_AGE_SCALE * span, 10 * span), (0.1, 100), (1e-3, 2)]
    starts = np.log([(share, span / 4, 2, 1 - share / 2) for share in (1e-3, 1e-2, 0.1, 1)])
    start = min(starts, key=lambda one: cost(one)[0])
    options = {"ftol": 1e-14, "gtol": 1e-7}
    best = minimize(
        cost, start, jac=True, method="L-BFGS-B", bounds=np.log(bounds), options=options
    )
    return np.asarray(np.exp(best.x))


@dataclass(frozen=True)
class GaussianProcess:
    """The expected effect of age and sex on each feature, relative to the feature's mean."""

    kernel: Array  # amplitude, age_scale, sex_scale, noise
    nodes: Array  # [nodes, 2]
    projection: Array  # [nodes, rank]
    weights: Array  # [rank, features]

    @classmethod
    def fit(cls, values: Rows, covariates: Array, wanted: Array = _BOTH) -> "GaussianProcess":
        """Fit to ``[subjects, features]`` values, given each subject's age and sex (0 or 1).

        One of the two that is not ``wanted`` gets an infinite length scale, and so no effect.
        """
        covariates = covariates * wanted
        nodes, interpolate = _interpolation(covariates)
        basis, singular, right = np.linalg.svd(interpolate, full_matrices=False)
        used = singular > 1e-9 * singular[0]
        basis = basis[:, used].astype(values.source.dtype)
        loadings = (singular * right.T).T[used]

        scores = np.empty((len(loadings), values.n_features), basis.dtype)
        moment = np.zeros((len(loadings), len(loadings)))
        n_varying = 0
        for columns, tile in values.tiles():
            tile -= tile[0].copy()  # makes a constant feature exactly zero
            tile -= tile.mean(0)
            scores[:, columns] = basis.T @ tile
            variance = np.einsum("ij,ij->j", tile, tile) / len(tile)
            standard = scores[:, columns][:, variance > 0] / np.sqrt(variance[variance > 0])
            moment += standard @ standard.T
            n_varying += standard.shape[1]

        kernel = _most_likely_kernel(nodes, loadings, moment / max(n_varying, 1), covariates)
        kernel[1:3][~wanted] = np.inf
        signal, axes = np.linalg.eigh(loadings @ _covariance(nodes, nodes, kernel) @ loadings.T)
        matters = signal > 1e-9 * kernel[3]
        signal = signal[matters]
        axes = axes[:, matters]
        weights = axes.T.astype(scores.dtype) @ scores
        return cls(kernel, nodes, loadings.T @ axes / (signal + kernel[3]), weights)

    @classmethod
    def identity(cls, n_features: int) -> "GaussianProcess":
        """Return the model that expects no effect."""
        weights = np.zeros((0, n_features), np.float32)
        return cls(np.ones(4), np.zeros((0, 2)), np.zeros((0, 0)), weights)

    def design(self, covariates: Array) -> Array:
        """Return the matrix whose product with ``weights`` is the effect."""
        design = _covariance(covariates, self.nodes, self.kernel) @ self.projection
        return np.asarray(design, self.weights.dtype)

    def effect(self, covariates: Array) -> Array:
        return np.asarray(self.design(covariates) @ self.weights)
