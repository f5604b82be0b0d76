"""Reasons to doubt a prediction, and what a bundle remembers of its training in order to see them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, row_blocks
from mdd_kedro.data.cohort.people import own_covariates
from mdd_kedro.data.cohort.records import KEPT_WITHOUT, Finding
from mdd_kedro.estimators.shared_steps import Harmonization
from mdd_kedro.validation.fold import People
from mdd_kedro.validation.links import link_for
from mdd_kedro.validation.model import Model

TRAINED_ON = "trained on"
LACKS_MODALITY = "lacks a modality"
OVERLAP_UNCHECKED = (
    "Overlap with the training subjects could not be checked, as their full register is not beside "
    "the bundle. Anyone who was trained on makes the results look too good."
)
_UNLIKE_Z = 5


def _distances(people: People, modality: str) -> Array:
    """Log root-mean-square distance of harmonised features from the training mean."""
    features = Harmonization(modality).features(people)
    squares = [np.square(features.standardised(rows)).mean(1) for rows in row_blocks(len(people))]
    return np.asarray(np.log(np.concatenate(squares).clip(1e-12)) / 2)


def describe_training(
    training: People, subjects: pd.DataFrame, models: list[Model]
) -> dict[str, Any]:
    """Figures about the training cohort as a whole. None is about one person."""
    sample = training.sample
    usual = {}
    for modality in sample.modalities:
        distance = _distances(training.served_by(Harmonization(modality)), modality)
        spread = 1.4826 * float(np.median(np.abs(distance - np.median(distance))))
        by_chance = (2 * sample[modality].values.n_features) ** -0.5  # of independent features
        usual[modality] = [float(np.median(distance)), max(spread, by_chance, 0.06)]
    link = link_for(training.question)
    return {
        "question": {
            "target": training.question.target,
            "classes": list(training.question.classes),
        },
        "usual": {
            model.name: link.usual(sample.labels[model.serves(subjects)]).tolist()
            for model in models
        },
        "having": {name: int(sample.has(name).sum()) for name in sample.modalities},
        "categorical": [
            name
            for name, column in own_covariates(subjects).items()
            if not pd.api.types.is_numeric_dtype(subjects[column])
        ],
        "ages": [float(np.floor(subjects["age"].min())), float(np.ceil(subjects["age"].max()))],
        "sexes": sorted(set(subjects["sex"])),
        "sites": sorted(set(subjects["site"])),
        "usual_distance": usual,
    }


def _as_flag(doubt: Finding) -> tuple[str, str, str]:
    if doubt.action != KEPT_WITHOUT:
        return doubt.subject_id, doubt.check, doubt.reason
    why = f"{Path(doubt.file).name} {doubt.reason}".strip()
    return (
        doubt.subject_id,
        LACKS_MODALITY,
        f"scored without {doubt.modality} ({doubt.check}: {why})",
    )


def find_flags(
    people: People,
    training: dict[str, Any],
    trained_on: dict[int, str],
    doubts: list[Finding],
) -> pd.DataFrame:
    sample = people.sample
    ids = sample.ids.tolist()
    youngest, oldest = training["ages"]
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
        if people.question.target != "age" and not youngest <= age <= oldest:
            flags.append(
                (subject, "age out of range", f"age {age:g}; trained on {youngest:g} to {oldest:g}")
            )
    for modality in (name for name in sample.modalities if sample.has(name).any()):
        median, spread = training["usual_distance"][modality]
        having = people.served_by(Harmonization(modality))
        is_filled = having.sample[modality].filled_share() > 0  # which draws it towards the mean
        for subject, distance, may_be_near in zip(
            having.sample.ids.tolist(), _distances(having, modality), is_filled, strict=True
        ):
            if abs(distance - median) > _UNLIKE_Z * spread and not (
                may_be_near and distance < median
            ):
                ratio = np.exp(distance - median)
                detail = (
                    f"{modality} features lie {ratio:.1f} times as far from the mean as is usual"
                )
                flags.append((subject, "unlike the training scans", detail))
    flags += [(ids[row], TRAINED_ON, sign) for row, sign in trained_on.items()]
    flags += map(_as_flag, doubts)
    return pd.DataFrame(flags, columns=["subject_id", "flag", "detail"], dtype=str).sort_values(
        "subject_id", kind="stable"
    )
