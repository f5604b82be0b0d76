"""Compares the files of one modality with each other. The commonest form is taken for the right one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.gaps import Gaps
from mdd_kedro.data.cohort.records import Finding, Note, note
from mdd_kedro.errors import a_few

_FEW_FILES = 5


class _Read(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def notes(self) -> tuple[Note, ...]: ...


def commonest(values: list[Any], default: Any) -> Any:
    return Counter(values).most_common(1)[0][0] if values else default


class Screen[T: _Read]:
    """``by_row`` holds what was read of each candidate, as long as it is like the others'."""

    def __init__(self, by_row: dict[int, T], ids: list[str], paths: list[str]) -> None:
        self.by_row = dict(sorted(by_row.items()))
        self.ids = ids
        self.paths = paths
        self.findings: list[Finding] = []

    def flag(self, row: int, check: str, reason: str) -> None:
        self.findings.append(Finding(self.ids[row], check, "flawed", reason, self.paths[row]))

    def require_alike(
        self, feature: Callable[[T], Hashable], check: str, reason: Callable[[Any, Any], str]
    ) -> Any:
        """Keep those in whom the feature has its commonest value, and return that."""
        features = {row: feature(one) for row, one in self.by_row.items()}
        usual = commonest(list(features.values()), None)
        for row, own in features.items():
            if own != usual:
                self.flag(row, check, reason(own, usual))
                del self.by_row[row]
        return usual

    def require_same_names(self) -> tuple[str, ...]:
        named = {row: one.names for row, one in self.by_row.items() if one.names}
        usual: tuple[str, ...] = commonest(list(named.values()), ())
        for row, own in named.items():
            if own != usual and set(own) & set(usual):
                if sorted(own) == sorted(usual):
                    self.flag(
                        row,
                        "wrong region order",
                        "lists its regions in another order than most files",
                    )
                else:
                    others = a_few([name for name in own if name not in usual], 3)
                    self.flag(row, "wrong regions", f"has regions that most files lack: {others}")
        return usual

    def add_notes(self) -> None:
        """A note that many files share stands once."""
        rows: dict[Note, list[int]] = defaultdict(list)
        for row, one in self.by_row.items():
            for own_note in one.notes:
                rows[own_note].append(row)
        for (check, reason), own in rows.items():
            if len(own) > max(_FEW_FILES, len(self.by_row) / 2):
                self.findings.append(note(check, f"in {len(own)} files, {reason}"))
            else:
                self.findings += [
                    Finding(self.ids[r], check, "noted", reason, self.paths[r]) for r in own
                ]

    def regions_to_keep(self, gaps: Gaps, fixed: Array | None) -> Array:
        """The ``fixed`` ones of a bundle, or else all but those that most people lack."""
        if fixed is not None:
            return fixed
        dropped = gaps.to_drop()
        self.findings += [
            note("region dropped", gaps.describe(i)) for i in np.flatnonzero(dropped).tolist()
        ]
        return np.flatnonzero(~dropped)

    def flag_dead(self, row: int, dead: Array) -> None:
        if len(dead):
            reason = f"has {len(dead)} dead regions (numbers {a_few(dead + 1)})"
            self.flag(row, "dead regions", reason)


def region_names(header: tuple[str, ...], of_atlas: Sequence[str], count: int) -> list[str]:
    return list(header or of_atlas) or [f"Region_{i + 1}" for i in range(count)]
