"""Both steps of section 3.2 as one fitted object: age and sex first, then site.

Any further covariates go before both.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mdd_kedro.arrays import TILE_VALUES, Array, Rows, prefixed, spans, under
from mdd_kedro.data.cohort.people import own_covariates
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.harmonize.combat import ComBat, SiteMoments, Tiles
from mdd_kedro.harmonize.gaussian_process import GaussianProcess
from mdd_kedro.harmonize.regression import Regressed, Regression

if TYPE_CHECKING:
    from mdd_kedro.parameters.models import HarmonizationParams


_SEXES = {"m": 1, "male": 1, "f": 0, "female": 0, "1": 1, "0": 0, "2": 0}
_SUBJECTS_FOR_AGE_CURVE = 50  # fewer cannot spare its five degrees of freedom


def _age_and_sex(params: HarmonizationParams) -> Array:
    return np.array([params.removes("age"), params.removes("sex")])


def _is_male(sex: pd.Series[str]) -> Array:
    """Numeric codes stay untranslated: code 1 counts as male, and both sexes are treated alike."""
    codes = sex.astype(str).str.strip().str.lower().str.removeprefix("code ").str.removesuffix(".0")
    is_male = codes.map(_SEXES)
    if is_male.isna().any() or {"0", "2"} <= set(codes):
        raise StudyError(
            f"sex holds {a_few(map(repr, sex.unique().tolist()))}. "
            "Use M and F, male and female, 0 and 1, or 1 and 2."
        )
    return is_male.to_numpy(float)


@dataclass(frozen=True)
class Covariates:
    """What harmonisation may know of each subject. Diagnosis is left out on purpose."""

    subject_id: Array
    age_sex: Array  # [subjects, 2]
    site: Array
    others: Mapping[str, Array] = field(default_factory=dict)  # motion, and the study's own

    @classmethod
    def of(cls, subjects: pd.DataFrame) -> Covariates:
        """Read the columns ``subject_id``, ``age``, ``sex`` and ``site``."""
        age_sex = np.column_stack(
            [pd.to_numeric(subjects["age"], "coerce"), _is_male(subjects["sex"])]
        )
        if not (np.isfinite(age_sex) & (age_sex[:, :1] > 0)).all():
            raise StudyError("Every subject needs an age in years, above 0.")
        subject_id, site = (
            np.array(subjects[name].tolist(), str) for name in ("subject_id", "site")
        )
        columns = own_covariates(subjects) | {name: name for name in subjects.filter(["mean_fd"])}
        others = {str(name): np.array(subjects[own].tolist()) for name, own in columns.items()}
        return cls(subject_id, age_sex.astype(float), site, others)

    def __getitem__(self, rows: Array | slice) -> Covariates:
        others = {name: values[rows] for name, values in self.others.items()}
        return Covariates(self.subject_id[rows], self.age_sex[rows], self.site[rows], others)

    def further(self, params: HarmonizationParams) -> dict[str, Array]:
        """Those besides site, age and sex that are to be removed."""
        return {name: values for name, values in self.others.items() if params.removes(name)}

    def age_bumps(self, log_age: Array) -> Array:
        """Five bumps that tile the age range, given the mean and SD of log age."""
        z = (np.log(self.age_sex[:, :1]) - log_age[0]) / log_age[1]
        return np.asarray(0.9 * np.exp(-((z - np.arange(-2, 3)) ** 2)))

    def log_age(self) -> Array:
        ages = np.log(self.age_sex[:, 0])
        return np.array([ages.mean(), max(ages.std(), 0.01)])

    def design(self, params: HarmonizationParams) -> Array:
        """Design matrix of site, age and sex, as far as they are removed."""
        columns = [np.ones((len(self.site), 1))]
        if params.site:
            columns.append(self.site[:, None] == np.unique(self.site))
        columns.append((self.age_sex - self.age_sex.mean(0))[:, _age_and_sex(params)])
        if params.removes("age") and len(self.site) >= _SUBJECTS_FOR_AGE_CURVE:
            columns.append(self.age_bumps(self.log_age()))
        return np.hstack(columns)


def _regressed(values: Rows, covariates: Covariates, regression: Regression | None) -> Rows:
    if regression is None:
        return values
    return Regressed(
        values.source, values.index, regression.design(covariates.others), regression.slopes
    )


def _residual_tiles(
    values: Rows, covariates: Covariates, confounds: GaussianProcess
) -> Iterator[tuple[slice, Array]]:
    design = confounds.design(covariates.age_sex)
    for columns, tile in values.tiles():
        tile -= design @ confounds.weights[:, columns]
        yield columns, tile


@dataclass(frozen=True)
class Harmonizer:
    """Removes the covariates and site from each row on its own, and keeps the features' units."""

    confounds: GaussianProcess
    combat: ComBat
    trained_on: Array
    regression: Regression | None = field(default=None, kw_only=True)

    @classmethod
    def fit(
        cls, values: Array | Rows, covariates: Covariates, params: HarmonizationParams
    ) -> Harmonizer:
        values = Rows.of(values)
        regression = None
        if further := covariates.further(params):
            regression = Regression.fit(values, further, covariates.design(params))
        values = _regressed(values, covariates, regression)
        if (removed := _age_and_sex(params)).any():
            confounds = GaussianProcess.fit(values, covariates.age_sex, removed)
        else:
            confounds = GaussianProcess.identity(values.n_features)
        residuals = _residual_tiles(values, covariates, confounds)
        if params.site and params.engine == "neuroharmonize":
            from mdd_kedro.harmonize.neuroharmonize_engine import fit_combat

            combat = fit_combat(np.hstack([tile for _, tile in residuals]), covariates.site)
        else:
            moments = SiteMoments.of(residuals, covariates.site)
            combat = (
                ComBat.fit(moments, params.cautious) if params.site else ComBat.identity(moments)
            )
        return cls(confounds, combat, covariates.subject_id, regression=regression)

    def with_sites(self, values: Array | Rows, covariates: Covariates) -> Harmonizer:
        """Learn corrections for further sites from their reference scans."""
        moments = SiteMoments.of(self.residuals(Rows.of(values), covariates), covariates.site)
        return replace(self, combat=self.combat.with_sites(moments))

    def residuals(self, values: Rows, covariates: Covariates) -> Tiles:
        """The values without every covariate but site."""
        return _residual_tiles(
            _regressed(values, covariates, self.regression), covariates, self.confounds
        )

    def effect(self, covariates: Covariates) -> Array:
        """What every covariate but site adds to each feature."""
        effect = self.confounds.effect(covariates.age_sex)
        if self.regression:
            effect += self.regression.design(covariates.others) @ self.regression.slopes
        return effect

    def restricted(self, columns: slice) -> Harmonizer:
        """Return the harmoniser of some of the features."""
        by_feature = ("mean", "sd", "shift", "scale", "slopes")
        combat = replace(
            self.combat, **{n: getattr(self.combat, n)[..., columns] for n in by_feature}
        )
        confounds = replace(self.confounds, weights=self.confounds.weights[:, columns])
        regression = self.regression and self.regression.restricted(columns)
        return replace(self, confounds=confounds, combat=combat, regression=regression)

    def transform(self, values: Array | Rows, covariates: Covariates) -> Array:
        out = _regressed(Rows.of(values), covariates, self.regression).read()
        design = self.confounds.design(covariates.age_sex)
        for rows in spans(len(out), max(16, TILE_VALUES // out.shape[1])):
            out[rows] -= design[rows] @ self.confounds.weights
            self.combat.adjust(out[rows], covariates.site[rows])
        return out

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"trained_on": self.trained_on}
        for prefix, part in (("confounds", self.confounds), ("combat", self.combat)):
            arrays |= {f"{prefix}.{name}": array for name, array in vars(part).items()}
        return arrays | (
            prefixed("regression.", self.regression.to_arrays()) if self.regression else {}
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Harmonizer:
        confounds = GaussianProcess(
            *(arrays[f"confounds.{f.name}"] for f in fields(GaussianProcess))
        )
        combat = ComBat(*(arrays[f"combat.{f.name}"] for f in fields(ComBat)))
        own = under("regression.", arrays)
        regression = Regression.from_arrays(own) if own else None
        return cls(confounds, combat, arrays["trained_on"], regression=regression)
