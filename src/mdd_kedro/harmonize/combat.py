"""Parametric ComBat (Eq. 1; Johnson et al. 2007), estimated from per-site sums."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mdd_kedro.arrays import Array

Tiles = Iterable[tuple[slice, Array]]

MIN_SITE_SIZE = 2
"""Training subjects that a site needs for a variance. A smaller site is left uncorrected."""


@dataclass(frozen=True)
class SiteMoments:
    """All that ComBat needs to know of the data."""

    sites: Array  # [sites] names
    counts: Array  # [sites]
    means: Array  # [sites, features]
    squares: Array  # [sites, features] summed squared deviations from the site's mean
    slopes: Array  # [covariates, features]
    overall: Array  # [subjects] each one's summed z-scores within the site

    @classmethod
    def of(cls, tiles: Tiles, site: Array, covariates: Array | None = None) -> "SiteMoments":
        """Sum over column tiles, which are overwritten. ``covariates`` are effects to preserve."""
        sites, codes, counts = np.unique(site.astype(str), return_inverse=True, return_counts=True)
        members = codes == np.arange(len(sites))[:, None]
        covariates = np.empty((len(site), 0)) if covariates is None else covariates
        to_slopes = np.linalg.pinv(np.hstack([members.T, covariates]))[len(sites) :]
        means = []
        squares = []
        slopes = []
        overall = np.zeros(len(site))
        for _, tile in tiles:
            origin = tile[0].copy()  # makes a constant feature exactly zero
            tile -= origin
            slopes.append(to_slopes.astype(tile.dtype) @ tile)
            if covariates.size:
                tile -= covariates @ slopes[-1]
            indicator = members.astype(tile.dtype)
            mean = indicator @ tile / counts[:, None].astype(tile.dtype)
            tile -= mean[codes]
            sd = np.sqrt(np.einsum("ij,ij->j", tile, tile) / len(site))
            overall += tile @ (1 / np.where(sd > 0, sd, np.inf))
            squares.append(indicator @ np.square(tile, out=tile))
            means.append(mean + origin)
        return cls(sites, counts, np.hstack(means), np.hstack(squares), np.hstack(slopes), overall)

    @property
    def mean(self) -> Array:
        return np.asarray(self.counts / self.counts.sum() @ self.means, self.means.dtype)

    @property
    def sd(self) -> Array:
        """The pooled within-site standard deviation; zero where it is only rounding."""
        sd = np.sqrt(self.squares.sum(0) / int(self.counts.sum()))
        return np.asarray(np.where(sd > 10 * np.finfo(sd.dtype).eps * np.abs(self.mean), sd, 0))


def _beyond_noise(
    gamma_hat: Array, delta_hat: Array, n: int, moments: SiteMoments
) -> tuple[Array, Array]:
    """As ``_shrink``, with priors from which the noise of sampling has been taken.

    ComBat takes all the spread of a site's means for real, so it removes half of a difference that
    is pure chance, and thereby adds it to everyone whom it corrects afterwards.
    """
    total = int(moments.counts.sum())
    of_one = 1 / n - 1 / total  # of the site's mean about everyone's, per unit of variance
    size = max(float(delta_hat.mean()), 1e-6)
    centre = float(gamma_hat.mean())
    freedom = max(total - len(moments.sites), 1)
    centre_noise = of_one * float(np.square(moments.overall / len(gamma_hat)).sum()) / freedom
    spread = float(gamma_hat.var(ddof=len(gamma_hat) > 1))
    common = centre * _real_share(centre**2, centre_noise)
    gamma = common + (gamma_hat - centre) * _real_share(spread, of_one * size)
    delta_noise = 2 * float(np.square(delta_hat).mean()) / (n + 1)
    delta = size + (delta_hat - size) * _real_share(float(delta_hat.var()), delta_noise)
    return gamma, delta


def _real_share(observed: float, noise: float) -> float:
    """The share of an observed variance that noise does not explain."""
    return 1 - noise / observed if observed > noise else 0.0


def _shrink(gamma_hat: Array, delta_hat: Array, n: int) -> tuple[Array, Array]:
    """Empirical-Bayes location and variance of one site, for standardised features."""
    if len(gamma_hat) < 2:
        return gamma_hat, np.where(delta_hat > 0, delta_hat, 1)
    gamma_bar = gamma_hat.mean()
    tau2 = gamma_hat.var(ddof=1)
    m = max(delta_hat.mean(), 1e-6)
    s2 = max(delta_hat.var(ddof=1), 1e-12)
    a = 2 + m**2 / s2
    b = m + m**3 / s2
    delta = np.maximum(delta_hat, 1e-12)
    for _ in range(200):
        gamma = (n * tau2 * gamma_hat + delta * gamma_bar) / (n * tau2 + delta)
        squares = (n - 1) * delta_hat + n * (gamma_hat - gamma) ** 2
        previous = delta
        delta = (squares / 2 + b) / (n / 2 + a - 1)
        if np.abs(previous / delta - 1).max() < 1e-6:
            break
    return gamma, delta


@dataclass(frozen=True)
class ComBat:
    """y* = (y - shift[site]) · scale[site] + mean, around any preserved covariate effects."""

    sites: Array
    mean: Array  # [features]
    sd: Array  # [features]
    shift: Array  # [sites, features]
    scale: Array  # [sites, features]
    slopes: Array  # [covariates, features]

    @classmethod
    def identity(cls, moments: SiteMoments) -> "ComBat":
        """Return the model that corrects no site."""
        none = moments.means[:0]
        return cls(moments.sites[:0], moments.mean, moments.sd, none, none, moments.slopes)

    @classmethod
    def fit(cls, moments: SiteMoments, cautious: bool = False) -> "ComBat":
        """A ``cautious`` one corrects only what exceeds the noise of sampling."""
        combat = cls.identity(moments)
        return combat.with_sites(moments, cautious) if len(moments.sites) > 1 else combat

    def with_sites(self, moments: SiteMoments, cautious: bool = False) -> "ComBat":
        """Add corrections that bring the sites of ``moments`` to this model's mean and spread."""
        chosen = np.flatnonzero(moments.counts >= MIN_SITE_SIZE)
        varying = self.sd > 0
        mean = self.mean[varying].astype(float)
        sd = self.sd[varying].astype(float)
        shift = moments.means[chosen]
        scale = np.ones_like(shift)
        for row, site in enumerate(chosen):
            n = int(moments.counts[site])
            gamma_hat = (moments.means[site, varying] - mean) / sd
            delta_hat = moments.squares[site, varying] / sd**2 / (n - 1)
            if cautious and varying.any():
                gamma, delta = _beyond_noise(gamma_hat, delta_hat, n, moments)
            else:
                gamma, delta = _shrink(gamma_hat, delta_hat, n)
            shift[row, varying] = mean + gamma * sd
            scale[row, varying] = delta**-0.5
        return replace(
            self,
            sites=np.concatenate([self.sites, moments.sites[chosen]]),
            shift=np.vstack([self.shift, shift]),
            scale=np.vstack([self.scale, scale]),
        )

    def adjust(self, values: Array, site: Array, covariates: Array | None = None) -> Array:
        """Correct ``values`` in place and return them. Rows of an unknown site stay as they are."""
        if covariates is not None:
            values -= covariates @ self.slopes
        position = {name: i for i, name in enumerate(self.sites.tolist())}
        for row, name in zip(values, site.astype(str).tolist(), strict=True):
            if name in position:
                row -= self.shift[position[name]]
                row *= self.scale[position[name]]
                row += self.mean
        if covariates is not None:
            values += covariates @ self.slopes
        return values
