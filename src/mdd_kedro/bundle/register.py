"""Recognises the people whom a bundle learned from. It lies beside the bundle, and is never shared."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.relatives import SESSION, could_be_one_person
from mdd_kedro.data.scans.duplicates import standardised_sketch
from mdd_kedro.modalities.modality import Modality
from mdd_kedro.modalities.sample import Sample

Match = tuple[int, str]
"""A row of a sample, and what it has in common with a training subject."""


def _id_key(subject_id: str) -> str:
    """An ID without its session, BIDS's prefix, letter case, punctuation and leading zeros."""
    parts = re.findall(r"[^\W\d_]+|\d+", SESSION.sub("", subject_id).casefold())
    return " ".join(part.lstrip("0") for part in parts if part not in ("sub", "subject"))


def _hash(salt: str, *parts: object) -> str:
    return hashlib.sha256(repr((salt, *parts)).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Register:
    """``arrays`` has ``id``, ``age``, ``is_male`` and ``sketch.<modality>``, a row per person.
    The sketch of someone who lacks the modality is NaN.

    Bundles of formats 1 and 2 kept only ``hashes`` of exact IDs and scans, with their ``salt``.
    """

    arrays: dict[str, Array]

    @classmethod
    def of(cls, sample: Sample) -> "Register":
        age = sample.subjects["age"].to_numpy(float)  # also where it is the target
        is_male = sample.covariates.age_sex[:, 1]
        ids = np.array([_id_key(subject) for subject in sample.ids.tolist()], str)
        sketches = {
            f"sketch.{name}": np.where(sample.has(name)[:, None], one.sampled_values(), np.nan)
            for name, one in sample.modalities.items()
        }
        return cls({"id": ids, "age": age, "is_male": is_male} | sketches)

    @property
    def is_complete(self) -> bool:
        """Whether a training subject would be recognised under a new ID, in a file saved anew."""
        return "hashes" not in self.arrays

    def with_people(self, sample: Sample) -> "Register":
        added = Register.of(sample).arrays
        for name in (
            name for name in self.arrays if name.startswith("sketch.") and name not in added
        ):
            added[name] = np.full((len(sample), self.arrays[name].shape[1]), np.nan, np.float32)
        joined = {
            name: np.concatenate([self.arrays.get(name, rows[:0]), rows])
            for name, rows in added.items()
        }
        return Register(self.arrays | joined)

    def _alike(self, known: Array, new: "Register", rows: Array) -> Array:
        first, second = (
            pd.DataFrame({"age": one.arrays["age"][at], "sex": one.arrays["is_male"][at]})
            for one, at in ((self, known), (new, rows))
        )
        return could_be_one_person(first, second)

    def _by_id(self, new: "Register") -> Iterator[Match]:
        """Cohorts often reuse IDs such as 001, so sex and age have to agree for most that match."""
        known, given = (pd.DataFrame({"id": one.arrays["id"]}).reset_index() for one in (self, new))
        pairs = known.merge(given, on="id")
        rows = pairs["index_y"].to_numpy()
        agreeing = np.unique(rows[self._alike(pairs["index_x"].to_numpy(), new, rows)])
        if 2 * len(agreeing) >= len(np.unique(rows)):
            yield from ((row, "the same ID, sex and age as") for row in agreeing.tolist())

    def _by_scan(self, new: "Register", modality: str, kind: Modality) -> Iterator[Match]:
        known = self.arrays[f"sketch.{modality}"]
        sketch = np.concatenate([known, new.arrays[f"sketch.{modality}"]])
        start = len(known)
        if kind.has_own_units:
            sketch = standardised_sketch(sketch, np.ones(len(sketch), bool), known)
        copies, lookalikes = kind.find_pairs(sketch, start)
        for first, second, _ in copies:
            if first < start:
                yield second - start, f"the same {modality} scan as"
        for first, second, _ in lookalikes:
            if first < start and self._alike(np.array([first]), new, np.array([second - start])):
                yield (
                    second - start,
                    f"the sex and age of, and a {modality} scan very like that of,",
                )

    def _by_hash(self, sample: Sample) -> Iterator[Match]:
        salt = self.arrays["salt"].item()
        known = set(self.arrays["hashes"].tolist())
        for row, subject in enumerate(sample.ids.tolist()):
            marks: dict[str, tuple[object, ...]] = {
                "ID and site": (subject, str(sample.covariates.site[row]))
            }
            marks |= {f"{name} scan": (one.digest(row),) for name, one in sample.modalities.items()}
            for what, mark in marks.items():
                if _hash(salt, *mark) in known:
                    yield row, f"the same {what} as"

    def matches(self, sample: Sample) -> dict[int, str]:
        """The rows of people who were trained on, each with the first sign of it."""
        found = [] if self.is_complete else list(self._by_hash(sample))
        if "id" in self.arrays:
            new = Register.of(sample)
            for name, modality in sample.modalities.items():
                found += self._by_scan(new, name, modality)
            found += self._by_id(new)
        return {row: f"has {sign} a training subject" for row, sign in reversed(found)}
