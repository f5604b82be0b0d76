"""Regression on site, age, sex, motion and any other covariates, only as flexible as the data ask for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort import question
from mdd_kedro.data.cohort.availability import missing_columns
from mdd_kedro.data.cohort.people import own_covariates

MISSING_DATA = "missing data"
_COLUMNS = {"site": "site", "age": "age", "sex": "sex", "motion": "mean_fd"}

_NEARLY_FREE = 0.01
_PENALTIES = (3.0, 0.3, 0.03)
_MOST_LEVELS = 100
_SMALLEST_MOTION = 0.01  # mm; keeps the logarithm finite


@dataclass(frozen=True)
class Terms:
    plain: Array  # [subjects, columns], always in the model
    slopes: list[Array]  # the columns of sex, age and motion among them
    optional: list[Array]  # curves and interactions, each of which has to earn its place

    def with_column(self, column: Array) -> "Terms":
        """Add a plain term, whose coefficient comes first."""
        return replace(self, plain=np.column_stack([column, self.plain]))

    def varying_by(self, levels: "pd.Series[str]") -> "Terms":
        """Let each slope differ between the levels, if the data ask for it."""
        if not 1 < levels.nunique() <= _MOST_LEVELS:
            return self
        blocks = [_indicators(levels) * slope for slope in self.slopes]
        return replace(self, optional=self.optional + blocks)


@dataclass(frozen=True)
class Fit:
    design: Array
    coefficients: Array
    deviance: float
    freedom: float  # the effective number of coefficients
    cost: float  # twice the negative log evidence, up to a constant

    @property
    def values(self) -> Array:
        return np.asarray(self.design @ self.coefficients)


def covariate_name(column: str) -> str:
    """What one of the parameter ``covariates`` is called here, and in the results."""
    return "motion" if column == "mean_fd" else column


def further_columns(subjects: pd.DataFrame) -> list[str]:
    """The columns that only some studies have: covariates, and the names of the question."""
    names = [name for name in question.COLUMNS if name in subjects]
    return [*own_covariates(subjects).values(), *missing_columns(subjects), *names]


def columns_of(subjects: pd.DataFrame, name: str) -> list[str]:
    """The subjects' columns that hold a covariate, and are not the same for everyone."""
    if name == covariate_name(question.Question.of(subjects).target):
        return []
    own = (own_covariates(subjects) | _COLUMNS).get(name, "")
    columns = missing_columns(subjects) if name == MISSING_DATA else [own]
    return [one for one in columns if one in subjects and subjects[one].nunique() > 1]


def varying(subjects: pd.DataFrame, names: Sequence[str] | None = None) -> list[str]:
    """The covariates, of all or of those named, that are given and are not the same for everyone."""
    if names is None:
        names = list(dict.fromkeys([*_COLUMNS, *own_covariates(subjects), MISSING_DATA]))
    return [name for name in names if columns_of(subjects, name)]


def missing_terms(subjects: pd.DataFrame) -> Array:
    """Columns for who lacks each modality, and for how much of it the others lack."""
    share = subjects[columns_of(subjects, MISSING_DATA)].to_numpy(float)
    terms = np.hstack([share == 1, share * (share < 1)])
    return terms[:, terms.any(0)]


def _indicators(values: "pd.Series[str]") -> Array:
    codes, levels = pd.factorize(values, sort=True)
    return np.asarray(codes[:, None] == np.arange(len(levels)), float)


def _standardised(values: Array) -> Array:
    """A column of z-scores. A missing value counts as the mean."""
    return np.asarray(np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values))[:, None])


def covariate_terms(subjects: pd.DataFrame, names: Sequence[str] | None = None) -> Terms:
    names = varying(subjects, names)
    sites = _indicators(subjects["site"]) if "site" in names else np.ones((len(subjects), 1))
    slopes = [_indicators(subjects["sex"])[:, :1] - 0.5] if "sex" in names else []
    categories = [missing_terms(subjects)] if MISSING_DATA in names else []
    optional = []
    for name in (name for name in ("age", "motion") if name in names):
        values = subjects[_COLUMNS[name]].to_numpy(float)
        z = _standardised(values)
        log_z = _standardised(np.log(values + _SMALLEST_MOTION))
        straight, bent = (z, log_z) if name == "age" else (log_z, z)  # motion has a long tail
        slopes.append(straight)
        bumps = np.exp(-((log_z - np.arange(-2, 2.5, 2 / 3)) ** 2))
        optional.append(np.hstack([bent, log_z**2 / 2, bumps]))
        if np.isnan(values).any():
            categories.append(np.isnan(values)[:, None])
    for column in (column for own, column in own_covariates(subjects).items() if own in names):
        if not pd.api.types.is_numeric_dtype(subjects[column]):
            categories.append(_indicators(subjects[column])[:, 1:])
        else:
            z = _standardised(subjects[column].to_numpy(float))
            ranked = _standardised(subjects[column].rank().to_numpy())
            slopes.append(z)
            optional.append(
                np.hstack([ranked, np.exp(-((ranked - np.arange(-2, 2.5, 2 / 3)) ** 2))])
            )
    products = [a * b for i, a in enumerate(slopes) for b in slopes[:i]]
    if products:
        optional.append(np.hstack(products))
    terms = Terms(np.hstack([sites, *slopes, *categories]), slopes, optional)
    return terms.varying_by(subjects["site"]) if "site" in names else terms


def _complexity(information: Array, penalty: Array) -> tuple[float, float]:
    """The effective number of coefficients, and the Occam factor of Laplace's approximation."""
    hessian = information + np.diag(penalty)
    freedom = np.trace(np.linalg.solve(hessian, information))
    return float(freedom), float(np.linalg.slogdet(hessian)[1] - np.log(penalty).sum())


def _logistic(design: Array, penalty: Array, label: Array, weight: Array) -> Fit:
    """Newton's method, with each step halved until it lowers the penalised deviance."""

    def deviance(coefficients: Array) -> float:
        logit = design @ coefficients
        return float(2 * weight @ (np.logaddexp(0, logit) - label * logit))

    def objective(coefficients: Array) -> float:
        return deviance(coefficients) + float(penalty @ coefficients**2)

    coefficients = np.zeros(design.shape[1])
    for _ in range(100):
        probability = expit(design @ coefficients)
        information = (design.T * (weight * probability * (1 - probability))) @ design
        gradient = design.T @ (weight * (label - probability)) - penalty * coefficients
        step = np.linalg.solve(information + np.diag(penalty), gradient)
        if gradient @ step < 1e-8:
            break
        before = objective(coefficients)
        while objective(coefficients + step) > before:
            step /= 2
        coefficients += step
    freedom, occam = _complexity(information, penalty)
    return Fit(
        design, coefficients, deviance(coefficients), freedom, objective(coefficients) + occam
    )


def _linear(design: Array, penalty: Array, target: Array, weight: Array) -> Fit:
    information = (design.T * weight) @ design
    coefficients = np.linalg.solve(information + np.diag(penalty), design.T @ (weight * target))
    squares = float(weight @ (target - design @ coefficients) ** 2)
    freedom, occam = _complexity(information, penalty)
    misfit = weight.sum() * np.log(squares + penalty @ coefficients**2 + 1e-12)
    return Fit(design, coefficients, squares, freedom, float(misfit + occam))


def _best_fit(terms: Terms, fit: Callable[[Array, Array], Fit]) -> Fit:
    """Try each optional block in turn, and keep it under the penalty that the evidence favours."""
    penalty = np.full(terms.plain.shape[1], _NEARLY_FREE)
    best = fit(terms.plain, penalty)
    for block in terms.optional:
        design = np.hstack([best.design, block])
        so_far = penalty
        for strength in _PENALTIES:
            extended = np.r_[so_far, np.full(block.shape[1], strength)]
            trial = fit(design, extended)
            if trial.cost < best.cost:
                best = trial
                penalty = extended
    return best


def fit_logistic(terms: Terms, label: Array, weight: Array) -> Fit:
    return _best_fit(terms, lambda design, penalty: _logistic(design, penalty, label, weight))


def fit_linear(terms: Terms, target: Array, weight: Array) -> Fit:
    return _best_fit(terms, lambda design, penalty: _linear(design, penalty, target, weight))
