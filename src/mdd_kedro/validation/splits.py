"""Who trains, who stops the training, and who is tested, in each fold."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import members, unit_numbers
from mdd_kedro.data.cohort.question import Question, counted, smallest_class
from mdd_kedro.errors import LeakageError, StudyError, a_few

if TYPE_CHECKING:
    from mdd_kedro.parameters import CvParams

ROLES = ("train", "validation", "test")
_FEWEST_TO_LEARN_FROM = 3
_FEWEST_FOR_A_CORRELATION = 3
_QUANTILES = 4


@dataclass(frozen=True)
class Split:
    """Row numbers into the cohort. ``seed`` starts everything random in this fold."""

    fold: str
    repeat: int
    seed: int
    train: Array
    validation: Array
    test: Array

    @property
    def known(self) -> Array:
        """The subjects whose labels the fold may use."""
        return np.union1d(self.train, self.validation)

    def among(self, mask: Array) -> Split:
        """The same split, with only the rows that the mask marks."""
        rows = {role: getattr(self, role)[mask[getattr(self, role)]] for role in ROLES}
        return replace(self, **rows)

    def among_known(self) -> Split:
        """The same split, with rows numbered among the known subjects and no test rows."""
        known = self.known
        train = np.searchsorted(known, self.train)
        validation = np.searchsorted(known, self.validation)
        return replace(self, train=train, validation=validation, test=np.empty(0, int))


def can_teach(subjects: pd.DataFrame, split: Split, having: Array) -> bool:
    """Whether those of the training rows who have something include a few of each class."""
    if having[split.train].all():
        return True
    scans = subjects.iloc[split.among(having).train].drop(columns="person", errors="ignore")
    return smallest_class(scans) >= _FEWEST_TO_LEARN_FROM


def levels(subjects: pd.DataFrame) -> Array:
    """What folds are balanced on: each row's class, or the quartile of its score within its site."""
    if not Question.of(subjects).is_score:
        return subjects["label"].to_numpy(int)
    sites = subjects.groupby("site")["label"]
    return (_QUANTILES * (sites.rank() - 0.5) / sites.transform("size")).to_numpy().astype(int)


def deal(subjects: pd.DataFrame, parts: int, rng: np.random.Generator) -> Array:
    """Give each subject a part, evening out first site × level, then level, then size."""
    label = levels(subjects)
    units = members(unit_numbers(subjects))
    stratum = (label.max() + 1) * pd.factorize(subjects["site"], sort=True)[0] + label
    shuffled = [units[i] for i in rng.permutation(len(units))]
    by_stratum = np.zeros((stratum.max() + 1, parts))
    by_label = np.zeros((label.max() + 1, parts))
    part = np.empty(len(subjects), int)
    for rows in sorted(shuffled, key=lambda rows: (-len(rows), label[rows[0]], stratum[rows[0]])):
        load = (by_label.sum(0), by_label[label[rows]].sum(0), by_stratum[stratum[rows]].sum(0))
        part[rows] = emptiest = np.lexsort((rng.random(parts), *load))[0]
        np.add.at(by_stratum[:, emptiest], stratum[rows], 1)
        np.add.at(by_label[:, emptiest], label[rows], 1)
    return part


def _contrast(level: Array, site: Array) -> int:
    """The number of levels, and one more if some site has several."""
    return len(set(level)) + (len(set(zip(site, level, strict=True))) > len(set(site)))


def validation_rows(subjects: pd.DataFrame, share: float, rng: np.random.Generator) -> Array:
    """Mark about ``share`` of the rows, so that both sides can compare levels if that is possible."""
    label = levels(subjects)
    site = subjects["site"].to_numpy()
    is_score = Question.of(subjects).is_score
    most_parts = (
        len(label) // _FEWEST_FOR_A_CORRELATION
        if is_score
        else pd.Series(label).value_counts().min()
    )
    part = deal(subjects, max(2, min(round(1 / share), most_parts)), rng)

    def contrast(chosen: Array) -> int:
        return min(_contrast(label[side], site[side]) for side in (chosen, ~chosen))

    candidates: list[Array] = [part == number for number in np.unique(part)]
    return max(candidates, key=contrast)


def hold_out(
    subjects: pd.DataFrame, fold: str, repeat: int, seed: int, test: Array, share: float
) -> Split:
    """Set a validation share aside from the subjects outside ``test``, looking only at them."""
    rng = np.random.default_rng([seed, repeat, zlib.crc32(fold.encode())])
    rest = np.setdiff1d(np.arange(len(subjects)), test)
    labels = subjects["label"].to_numpy()[rest]
    chosen = validation_rows(subjects.iloc[rest], share, rng)
    if min(len(set(labels[chosen])), len(set(labels[~chosen]))) < 2:
        raise StudyError(
            f"Fold {fold} leaves {counted(subjects.iloc[rest])} to learn from, too few for both "
            "training and validation. Add subjects or change cv.scheme."
        )
    return Split(fold, repeat, int(rng.integers(2**31)), rest[~chosen], rest[chosen], test)


def inner_splits(known: pd.DataFrame, outer: Split, folds: int, share: float) -> list[Split]:
    """Cross-validation among a fold's known subjects, with a validation ``share`` in each part."""
    rng = np.random.default_rng(outer.seed)
    part = deal(known, folds, rng)
    splits = []
    for i in np.unique(part).tolist():
        rest = np.flatnonzero(part != i)
        stops = validation_rows(known.iloc[rest], share, rng)
        test = np.flatnonzero(part == i)
        splits.append(
            Split(outer.fold, outer.repeat, outer.seed + i, rest[~stops], rest[stops], test)
        )
    return splits


def _require_enough_for(folds: int, subjects: pd.DataFrame) -> None:
    """Every fold should test each class, or enough people for a correlation. A group counts once."""
    question = Question.of(subjects)
    units = pd.Series(unit_numbers(subjects))
    if question.is_score:
        if (most := units.nunique() // _FEWEST_FOR_A_CORRELATION) < folds:
            raise StudyError(
                f"cv.folds={folds} needs {_FEWEST_FOR_A_CORRELATION} people in each fold, counting "
                f"a group once; {units.nunique()} allow {most} folds. Lower cv.folds."
            )
        return
    by_class = units.groupby(subjects["label"].to_numpy()).nunique()
    if by_class.min() < folds:
        smallest = question.members(by_class.index[int(by_class.argmin())])
        raise StudyError(
            f"cv.folds={folds} needs that many {smallest}, counting "
            f"a group once; there are {by_class.min()}. Lower cv.folds."
        )


def _test_folds(subjects: pd.DataFrame, cv: CvParams, rng: np.random.Generator) -> Array:
    if cv.scheme == "leave_site_out":
        if subjects["site"].nunique() < 2:
            raise StudyError(
                "cv.scheme=leave_site_out needs two sites or more; this cohort has one."
            )
        return np.asarray(pd.factorize(subjects["site"], sort=True)[0] + 1)
    if has_fixed_folds(subjects):
        if subjects["fold"].nunique() < 2:
            raise StudyError("The cohort's fold column holds one value. Give two or more, or none.")
        return subjects["fold"].to_numpy(str)
    _require_enough_for(cv.folds, subjects)
    return deal(subjects, cv.folds, rng) + 1


def has_fixed_folds(subjects: pd.DataFrame) -> bool:
    return "fold" in subjects and bool(subjects["fold"].notna().all())


def make_splits(subjects: pd.DataFrame, cv: CvParams, seed: int) -> list[Split]:
    """Split the cohort. Folds of later repeats go on counting where the first repeat ends."""
    if cv.repeats > 1 and (cv.scheme == "leave_site_out" or has_fixed_folds(subjects)):
        raise StudyError("Sites or a fold column fix the test folds, so set cv.repeats=1.")
    splits = []
    unit = unit_numbers(subjects)
    for repeat in range(1, cv.repeats + 1):
        folds = _test_folds(subjects, cv, np.random.default_rng([seed, repeat]))
        if repeat > 1:
            folds = folds + (repeat - 1) * cv.folds
        straddles = pd.Series(folds).groupby(unit).transform("nunique").to_numpy() > 1
        if straddles.any():
            raise LeakageError(
                f"{a_few(subjects['subject_id'][straddles])} are in groups that span more than one "
                "test fold; checkup.csv says what groups them. Give each group's members one fold "
                "(or, to leave sites out, one site)."
            )
        for fold in sorted(set(folds.astype(str).tolist()), key=lambda name: (len(name), name)):
            test = np.flatnonzero(folds.astype(str) == fold)
            splits.append(hold_out(subjects, fold, repeat, seed, test, cv.validation_share))
    return splits


def to_table(splits: list[Split], subjects: pd.DataFrame) -> pd.DataFrame:
    """One row per fold and subject, with the subject's role in it."""
    ids = subjects["subject_id"].to_numpy()
    parts = [
        pd.DataFrame({"subject_id": ids[getattr(split, role)]}).assign(
            repeat=split.repeat, fold=split.fold, role=role, seed=split.seed
        )
        for split in splits
        for role in ROLES
    ]
    return pd.concat(parts, ignore_index=True)


def from_table(table: pd.DataFrame, subjects: pd.DataFrame) -> list[Split]:
    table = table.assign(row=pd.Index(subjects["subject_id"]).get_indexer(table["subject_id"]))
    splits = []
    for fold, part in table.groupby("fold", sort=False):
        rows = (part["row"][part["role"] == role].to_numpy() for role in ROLES)
        splits.append(
            Split(str(fold), int(part["repeat"].iloc[0]), int(part["seed"].iloc[0]), *rows)
        )
    return splits
