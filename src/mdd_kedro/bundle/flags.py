"""Reasons to doubt a prediction, and what a bundle remembers of its training in order to see them."""

import hashlib
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, row_blocks
from mdd_kedro.features.extraction import digest
from mdd_kedro.training.sample import Harmonized, Sample

if TYPE_CHECKING:
    from mdd_kedro.training.predictor import Predictor

TRAINED_ON = "trained on"
_UNLIKE_Z = 5


def _hash(salt: str, *parts: object) -> str:
    return hashlib.sha256(repr((salt, *parts)).encode()).hexdigest()[:12]


def _identities(sample: Sample, salt: str) -> dict[str, list[str]]:
    identities = {
        "ID and site": [
            _hash(salt, *pair)
            for pair in zip(sample.ids.tolist(), sample.covariates.site.tolist(), strict=True)
        ]
    }
    if sample.structure is not None:
        rows = (
            row
            for block in row_blocks(len(sample))
            for row in sample.structure.select(block).read()
        )
        identities["structural scan"] = [_hash(salt, digest(row)) for row in rows]
    if sample.series is not None:
        identities["functional scan"] = [
            _hash(salt, digest(sample.series[i])) for i in range(len(sample))
        ]
    return identities


def _distances(values: Harmonized) -> Array:
    """Log root-mean-square distance of harmonised features from the training mean."""
    parts = []
    for rows in row_blocks(len(values.sample)):
        if values.modality == "structural":
            deviations = values.standardised(rows)
        else:
            deviations = values.nodes(rows) - values.mean_nodes()
        parts.append(np.square(deviations).reshape(len(rows), -1).mean(1))
    return np.asarray(np.log(np.concatenate(parts).clip(1e-12)) / 2)


def describe_training(predictor: "Predictor", sample: Sample, salt: str) -> dict[str, Any]:
    """Hashes are sorted together, so that none can be tied to another or to a diagnosis."""
    usual = {}
    for modality in sample.modalities:
        distance = _distances(predictor.harmonized(sample, modality))
        spread = max(1.4826 * float(np.median(np.abs(distance - np.median(distance)))), 0.06)
        usual[modality] = [float(np.median(distance)), spread]
    subjects = sample.subjects
    return {
        "salt": salt,
        "hashes": sorted(one for hashes in _identities(sample, salt).values() for one in hashes),
        "ages": [float(np.floor(subjects["age"].min())), float(np.ceil(subjects["age"].max()))],
        "sexes": sorted(set(subjects["sex"])),
        "sites": sorted(set(subjects["site"])),
        "usual_distance": usual,
    }


def find_flags(predictor: "Predictor", sample: Sample, training: dict[str, Any]) -> pd.DataFrame:
    ids, (youngest, oldest), known = sample.ids.tolist(), training["ages"], set(training["hashes"])
    flags = []
    for subject, site, age in sample.subjects[["subject_id", "site", "age"]].to_numpy():
        if site not in training["sites"]:
            flags.append(
                (
                    subject,
                    "unseen site",
                    f"site {site} is new to the bundle, so it got no site correction",
                )
            )
        if not youngest <= age <= oldest:
            flags.append(
                (subject, "age out of range", f"age {age:g}; trained on {youngest:g} to {oldest:g}")
            )
    for modality in sample.modalities:
        median, spread = training["usual_distance"][modality]
        for subject, distance in zip(
            ids, _distances(predictor.harmonized(sample, modality)), strict=True
        ):
            if abs(distance - median) > _UNLIKE_Z * spread:
                ratio = np.exp(distance - median)
                detail = (
                    f"{modality} features lie {ratio:.1f} times as far from the mean as is usual"
                )
                flags.append((subject, "unlike the training scans", detail))
    for what, hashes in _identities(sample, training["salt"]).items():
        flags += [
            (s, TRAINED_ON, f"same {what} as a training subject")
            for s, one in zip(ids, hashes, strict=True)
            if one in known
        ]
    return pd.DataFrame(flags, columns=["subject_id", "flag", "detail"], dtype=str).sort_values(
        "subject_id", kind="stable"
    )
