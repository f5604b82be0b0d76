"""A modality in the cache: every candidate's data under each atlas, and what reading it found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdd_kedro.arrays import Array, Arrays, digest, prefixed, under
from mdd_kedro.data.cohort.gaps import Gaps
from mdd_kedro.data.cohort.records import Cohort, of_modality
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.store import Entry, Record
from mdd_kedro.modalities.kinds import kind_named, name_of_kind
from mdd_kedro.modalities.reading import FileModality, Taken, split_notes


def _of_one_atlas(taken: Taken) -> tuple[Arrays, dict[str, Any]]:
    modality = taken.modality
    assert isinstance(modality, FileModality)
    array_notes, notes = split_notes(modality.notes)
    arrays = modality.to_arrays() | prefixed("notes.", array_notes)
    arrays["digests"] = np.array([modality.digest(row) for row in range(len(modality))])
    if taken.gaps:
        arrays |= prefixed("gaps.", taken.gaps.to_arrays())
    key = fingerprint(notes, list(map(digest, array_notes.values())))
    return arrays, {"kind": name_of_kind(type(modality)), "notes": notes, "key": key}


def to_record(name: str, by_atlas: Mapping[str, Taken], cohort: Cohort) -> Record:
    """What serves several atlases is stored once. The first atlas's sketch speaks for the scans."""
    first = next(iter(by_atlas.values()))
    arrays = {"sketch": first.sketched(cohort)}
    atlases: dict[str, dict[str, Any]] = {}
    for atlas, taken in by_atlas.items():
        if (same := next(one for one in by_atlas if by_atlas[one] is taken)) in atlases:
            atlases[atlas] = atlases[same]
            continue
        own, about = _of_one_atlas(taken)
        arrays |= prefixed(f"{atlas}.", own)
        atlases[atlas] = about | {"prefix": f"{atlas}."}
    findings = dict.fromkeys(one for taken in by_atlas.values() for one in taken.findings)
    filled = first.modality.filled_share().tolist()
    return Record(
        arrays, {"atlases": atlases, "findings": of_modality(name, findings), "filled": filled}
    )


@dataclass(frozen=True)
class StoredModality:
    """Under one atlas."""

    entry: Entry
    atlas: str

    @property
    def _about(self) -> dict[str, Any]:
        return dict(self.entry.meta["atlases"][self.atlas])

    @property
    def kind(self) -> type[FileModality]:
        return kind_named(self._about["kind"])

    @property
    def uses_atlas(self) -> bool:
        return bool(self._about["notes"].get("in_atlas"))

    @property
    def digests(self) -> Array:
        return self.entry[self._about["prefix"] + "digests"]

    def key(self, rows: Array) -> str:
        """A fingerprint of some rows' content, which a file that was only moved keeps."""
        return fingerprint(self.digests[rows], self._about["kind"], self._about["key"])

    @property
    def gaps(self) -> Gaps | None:
        arrays = self.entry.arrays(self._about["prefix"] + "gaps.")
        return Gaps.from_arrays(arrays) if arrays else None

    def open(self) -> FileModality:
        arrays = self.entry.arrays(self._about["prefix"])
        return self.kind.from_arrays(arrays, self._about["notes"] | under("notes.", arrays))
