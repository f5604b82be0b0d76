"""The sets of modalities with which a model is tried: each alone, and all but each."""

from collections.abc import Sequence
from typing import NamedTuple

from mdd_kedro.validation.model import Model

ALONE = "alone"
ALL_BUT = "all but"


class Variant(NamedTuple):
    how: str
    modality: str
    reads: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.modality} {ALONE}" if self.how == ALONE else f"{ALL_BUT} {self.modality}"


def variants(model: Model) -> list[Variant]:
    """None for a model that is not ablated, or that has a single modality."""
    names: Sequence[str] = model.reads if model.is_ablated and len(model.reads) > 1 else ()
    alone = [Variant(ALONE, name, (name,)) for name in names]
    return alone + [
        Variant(ALL_BUT, name, tuple(other for other in names if other != name)) for name in names
    ]
