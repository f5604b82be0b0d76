"""Support vector machines whose kernel is one matrix product.

With thousands of features, that is far faster than libsvm's own loop over pairs. Kernels use the
mean over features and not the sum, so that one range of ``C`` suits any number of features.
"""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.svm import SVC, SVR

from mdd_kedro.arrays import Array


class LinearSVM(BaseEstimator):  # type: ignore[misc]
    """It keeps one weight per feature, and no support vector."""

    machine = SVC

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        svm = self.machine(C=self.C, kernel="precomputed").fit(
            X @ X.T / X.shape[1], y, sample_weight
        )
        self.coef_ = svm.dual_coef_[0] @ X[svm.support_] / X.shape[1]
        self.intercept_ = float(svm.intercept_[0])
        return self

    def decision_function(self, X: Array) -> Array:
        return np.asarray(X @ self.coef_ + self.intercept_)


def _squared_norms(x: Array) -> Array:
    return np.asarray(np.vecdot(x, x), float)


class RbfSVM(BaseEstimator):  # type: ignore[misc]
    """k(x, x') = exp(-gamma · mean((x - x')²))"""

    machine = SVC

    def __init__(self, C: float = 1.0, gamma: float = 1.0) -> None:
        self.C = C
        self.gamma = gamma

    def _kernel(self, a: Array, b: Array, b_norms: Array) -> Array:
        distances = _squared_norms(a)[:, None] + b_norms - 2 * (a @ b.T)
        return np.asarray(np.exp(-self.gamma / a.shape[1] * distances))

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        norms = _squared_norms(X)
        svm = self.machine(C=self.C, kernel="precomputed").fit(
            self._kernel(X, X, norms), y, sample_weight
        )
        self.support_vectors_ = X[svm.support_]
        self.squared_norms_ = norms[svm.support_]
        self.dual_coef_ = svm.dual_coef_[0]
        self.intercept_ = float(svm.intercept_[0])
        return self

    def decision_function(self, X: Array) -> Array:
        kernel = self._kernel(X, self.support_vectors_, self.squared_norms_)
        return np.asarray(kernel @ self.dual_coef_ + self.intercept_)


class LinearSVR(LinearSVM):
    machine = SVR


class RbfSVR(RbfSVM):
    machine = SVR
