"""The study's harmonisation as a scikit-learn transformer."""

import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.columns import identify
from mdd_kedro.errors import StudyError, a_few, listed
from mdd_kedro.harmonize import harmonizer
from mdd_kedro.parameters.models import HarmonizationParams
from mdd_kedro.parameters.reading import ColumnParams

_COVARIATES = ("age", "sex", "site")


def _columns(table: pd.DataFrame) -> dict[str, str]:
    """The table's columns for age, sex and site, found as in a cohort table."""
    found = identify(table.iloc[:0].rename(columns=str), ColumnParams(), Path("covariates"))
    return {meaning: found[meaning] for meaning in _COVARIATES if meaning in found}


def _read(given: pd.DataFrame, needed: list[str]) -> harmonizer.Covariates:
    """The needed covariates. The others are the same for everyone."""
    if absent := [name for name in needed if name not in given]:
        raise ValueError(
            f"Harmonizer needs {listed(absent)}. Pass covariates=<DataFrame>, or make them columns of X."
        )
    constant = {"subject_id": "", "age": 1, "sex": "f", "site": "all"}
    subjects = pd.DataFrame(constant | {name: given[name] for name in needed}, given.index)
    if subjects["site"].isna().any():
        raise ValueError("Every row needs a site.")
    site = subjects["site"].astype(str).str.strip().str.casefold().str.removesuffix(".0")
    try:
        return harmonizer.Covariates.of(subjects.assign(site=site))
    except StudyError as error:
        raise ValueError(str(error)) from None


class Harmonizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Removes age and sex by a Gaussian process, and then site by ComBat. Features keep their units.

    Each row is corrected on its own, and diagnosis is never looked at. A site that ``fit`` has not
    seen gets no site correction.

    The covariates are a DataFrame with the columns ``age``, ``sex`` and ``site``. Pass it to ``fit``
    and ``transform``; or, as a ``Pipeline`` needs, make them columns of ``X``. They are then left
    out of the output.

    Args:
        age_sex: Remove age and sex.
        site: Remove site. Without a ``site`` column there is nothing to remove, and it warns.
        cautious: Correct a site only beyond the noise of sampling. False gives plain ComBat.
    """

    __metadata_request__fit: ClassVar = {"covariates": True}
    __metadata_request__transform: ClassVar = {"covariates": True}

    def __init__(self, age_sex: bool = True, site: bool = True, cautious: bool = True) -> None:
        self.age_sex = age_sex
        self.site = site
        self.cautious = cautious

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _split(self, X: Any, covariates: Any, reset: bool) -> tuple[Array, pd.DataFrame]:
        """The features as numbers, and the columns ``age``, ``sex`` and ``site`` as far as given."""
        if covariates is None and isinstance(X, pd.DataFrame):
            covariates = X
            own = _columns(X).values()
            X = X.drop(columns=[name for name in X if str(name) in own])
        values = validate_data(self, X, reset=reset, dtype=[np.float64, np.float32], order="C")
        if not isinstance(covariates, pd.DataFrame):
            return values, pd.DataFrame(index=range(len(values)))
        if len(covariates) != len(values):
            raise ValueError(f"X has {len(values)} rows, and covariates has {len(covariates)}.")
        table = covariates.rename(columns=str).reset_index(drop=True)
        columns = {meaning: table[name] for meaning, name in _columns(table).items()}
        return values, pd.DataFrame(columns, table.index)

    def fit(self, X: Any, y: Any = None, covariates: pd.DataFrame | None = None) -> Self:
        """Learn from the training rows. ``y`` is ignored."""
        values, given = self._split(X, covariates, reset=True)
        by_site = self.site and ("site" in given or not self.age_sex)
        if self.site and not by_site and len(given.columns):
            warnings.warn("There is no site column, so no site is removed.", stacklevel=2)
        params = HarmonizationParams(age_sex=self.age_sex, site=self.site, cautious=self.cautious)
        self.covariates_ = ["age", "sex"] * self.age_sex + ["site"] * by_site
        self.harmonizer_ = harmonizer.Harmonizer.fit(values, _read(given, self.covariates_), params)
        return self

    def transform(self, X: Any, covariates: pd.DataFrame | None = None) -> Array:
        check_is_fitted(self)
        values, given = self._split(X, covariates, reset=False)
        known = _read(given, self.covariates_)
        sites = self.harmonizer_.combat.sites
        if len(sites) and len(unseen := np.setdiff1d(known.site, sites)):
            warnings.warn(f"No site correction was fitted for {a_few(unseen)}.", stacklevel=2)
        return self.harmonizer_.transform(values, known)

    def fit_transform(self, X: Any, y: Any = None, covariates: pd.DataFrame | None = None) -> Array:
        return self.fit(X, y, covariates).transform(X, covariates)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of ``X``'s columns, without the covariates."""
        check_is_fitted(self)
        if input_features is not None and len(input_features) != self.n_features_in_:
            among = _columns(pd.DataFrame(columns=input_features)).values()
            input_features = [name for name in input_features if name not in among]
        return np.asarray(OneToOneFeatureMixin.get_feature_names_out(self, input_features))
