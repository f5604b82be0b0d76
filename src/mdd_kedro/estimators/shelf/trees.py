"""Boosted trees as plain arrays. scikit-learn cannot open its own trees in a later version."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit

from mdd_kedro.arrays import Array

_LEAF = -1


@dataclass
class Trees:
    """The arrays are ``[trees, nodes]``, and a tree's first node is its root."""

    left: Array
    right: Array
    feature: Array
    threshold: Array
    value: Array
    start: float

    @classmethod
    def of(cls, trees: Sequence[Sequence[Array]], start: float) -> "Trees":
        """From each tree's five arrays."""
        size = max(len(tree[0]) for tree in trees)
        left, right, feature, threshold, value = (
            np.array([np.pad(one, (0, size - len(one))) for one in arrays])
            for arrays in zip(*trees, strict=True)
        )
        return cls(left, right, feature.clip(0), threshold, value, start)

    def decision_function(self, X: Array) -> Array:
        tree = np.arange(len(self.left))
        node = np.zeros((len(X), len(tree)), int)
        for _ in range(self.left.shape[1]):
            if (is_leaf := self.left[tree, node] == _LEAF).all():
                break
            x = np.take_along_axis(X, self.feature[tree, node], 1).astype(np.float32)
            goes_left = x <= self.threshold[tree, node]
            child = np.where(goes_left, self.left[tree, node], self.right[tree, node])
            node = np.where(is_leaf, node, child)
        return np.asarray(self.start + self.value[tree, node].sum(1))


def lasting(estimator: Any) -> Any:
    """Fitted gradient boosting as ``Trees``, and any other estimator as it is."""
    from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

    kinds = (GradientBoostingClassifier, GradientBoostingRegressor)
    if type(estimator) not in kinds or estimator.init is not None:
        return estimator
    rate = estimator.learning_rate
    arrays = [
        (
            tree.children_left,
            tree.children_right,
            tree.feature,
            tree.threshold,
            rate * tree.value.ravel(),
        )
        for tree in (one.tree_ for one in estimator.estimators_.ravel())
    ]
    trees = Trees.of(arrays, 0.0)
    anyone = np.zeros((1, estimator.n_features_in_))
    score = getattr(estimator, "decision_function", estimator.predict)(anyone)
    return replace(trees, start=float((score - trees.decision_function(anyone)).item()))


def stored_trees(content: bytes) -> Trees | None:
    """Read a ``GradientBoostingClassifier`` of any version from skops's archive, if that is what it holds."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    stored = json.loads(archive.read("schema.json"))
    if stored["__class__"] != "GradientBoostingClassifier":
        return None

    def attributes(node: dict[str, Any]) -> dict[str, Any]:
        return dict(node["content"]["content"])

    def array(node: dict[str, Any]) -> Array:
        return np.asarray(np.load(io.BytesIO(archive.read(node["file"]))))

    own = attributes(stored)
    if own["init"]["content"] != "null":
        return None
    rate = json.loads(own["learning_rate"]["content"])
    trees = []
    for row in own["estimators_"]["content"]:
        tree = attributes(attributes(row["content"][0])["tree_"])
        nodes = array(tree["nodes"])
        splits = [nodes[name] for name in ("left_child", "right_child", "feature", "threshold")]
        trees.append([*splits, rate * array(tree["values"]).ravel()])
    log_odds = float(logit(array(attributes(own["init_"])["class_prior_"])[1]))
    is_exponential = json.loads(own["loss"]["content"]) == "exponential"
    return Trees.of(trees, log_odds / 2 if is_exponential else log_odds)
