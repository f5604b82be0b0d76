"""Removes the study's further covariates, such as motion or head size, by least squares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mdd_kedro.arrays import Array, Arrays, Rows, prefixed, under

_SUBJECTS_FOR_BENDS = 40  # for each covariate; fewer cannot spare two more degrees of freedom


@dataclass(frozen=True)
class Basis:
    """A column for each category of a covariate, or a line that bends at its tertiles."""

    marks: Arrays  # by covariate: its categories, or where each piece of the line starts

    @classmethod
    def fit(cls, covariates: Mapping[str, Array]) -> "Basis":
        marks = {}
        for name, values in covariates.items():
            if values.dtype.kind == "U":
                marks[name] = np.unique(values)
            elif len(values) >= _SUBJECTS_FOR_BENDS * len(covariates):
                marks[name] = np.unique([-np.inf, *np.quantile(values, [1 / 3, 2 / 3])])
            else:
                marks[name] = np.array([-np.inf])
        return cls(marks)

    def design(self, covariates: Mapping[str, Array]) -> Array:
        """A category that training has not seen gives NaN."""
        columns = []
        for name, marks in self.marks.items():
            values = covariates[name][:, None]
            if marks.dtype.kind == "U":
                is_own = values == marks
                columns.append(np.where(is_own.any(1, keepdims=True), is_own, np.nan))
            else:
                columns.append(np.maximum(values, marks))
        return np.hstack(columns)


@dataclass(frozen=True)
class Regression:
    basis: Basis
    mean: Array  # of the basis's columns
    slopes: Array  # [columns, features]

    @classmethod
    def fit(cls, values: Rows, covariates: Mapping[str, Array], others: Array) -> "Regression":
        """The slopes are those beside the design ``others``, so that they take no part of site or age."""
        basis = Basis.fit(covariates)
        design = basis.design(covariates)
        centred = design - design.mean(0)
        scale = centred.std(0).clip(1e-12)
        own = centred / scale
        own -= others @ np.linalg.lstsq(others, own)[0]
        left, singular, right = np.linalg.svd(own, full_matrices=False)
        used = singular > 1e-3 * len(own) ** 0.5  # the others explain the rest
        to_slopes = (right[used].T / singular[used]) @ left[:, used].T / scale[:, None]
        slopes = [to_slopes.astype(tile.dtype) @ (tile - tile[0]) for _, tile in values.tiles()]
        return cls(basis, design.mean(0), np.hstack(slopes))

    def design(self, covariates: Mapping[str, Array]) -> Array:
        """The matrix whose product with ``slopes`` is the effect. An unseen category has none."""
        return np.asarray(
            np.nan_to_num(self.basis.design(covariates) - self.mean), self.slopes.dtype
        )

    def restricted(self, columns: slice) -> "Regression":
        return replace(self, slopes=self.slopes[:, columns])

    def to_arrays(self) -> Arrays:
        marks = {str(i): own for i, own in enumerate(self.basis.marks.values())}
        own = {"names": np.array(list(self.basis.marks)), "mean": self.mean, "slopes": self.slopes}
        return own | prefixed("marks.", marks)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Regression":
        marks = under("marks.", arrays)
        by_name = {name: marks[str(i)] for i, name in enumerate(arrays["names"].tolist())}
        return cls(Basis(by_name), arrays["mean"], arrays["slopes"])


@dataclass(frozen=True)
class Regressed(Rows):
    """Rows from which an effect is taken as they are read."""

    design: Array
    slopes: Array

    def read(self, columns: slice = slice(None)) -> Array:
        return np.asarray(super().read(columns) - self.design @ self.slopes[:, columns])
