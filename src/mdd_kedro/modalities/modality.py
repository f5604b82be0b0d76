"""The protocol of a kind of modality. ``mdd_kedro.testing.check_modality`` checks an implementation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from mdd_kedro.arrays import Array, Arrays, Rows, digest, row_blocks
from mdd_kedro.data.scans import duplicates
from mdd_kedro.modalities.features.graphs import Graphs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mdd_kedro.data.atlases.atlas import Atlas
    from mdd_kedro.modalities.preprocessing import Features
    from mdd_kedro.parameters import Parameters
    from mdd_kedro.parameters.models import HarmonizationParams


@dataclass(frozen=True)
class Representation:
    """A way to turn a modality into one row of features per person. This one takes its values."""

    shared_scale: bool  # features of one unit share a scale, which keeps near-empty ones quiet

    is_patchy: ClassVar[bool] = False  # features may be NaN, or the same for a whole site

    def fit_reference(self, training: Modality) -> Array:
        """Whatever ``extract`` has to learn from the training people."""
        return np.empty(0)

    def extract(self, modality: Modality, reference: Array) -> Rows:
        """The rows to harmonise."""
        return modality.values

    def finish(self, modality: Modality, harmonized: Array) -> Array:
        """The features, from harmonised rows."""
        return harmonized

    def moments(self, training: Features) -> tuple[Array, Array]:
        """Each feature's mean and SD among the training people."""
        combat = training.preprocessor.harmonizer.combat
        return combat.mean, combat.sd

    def spread(self, mean: Array, sd: Array) -> Array:
        """What to divide centred features by. A constant feature then becomes 0."""
        if self.shared_scale:
            sd = np.sqrt(np.square(sd).mean(keepdims=True))
        return np.where(sd > 0, sd, np.inf)

    def locate(self, modality: Modality, terms: Array) -> Arrays:
        """As ``Modality.locate``, for these features."""
        return modality.locate(terms)


class Comparison(NamedTuple):
    """Who in a cohort is too like someone else, or too unlike everyone, by row number."""

    what: str
    duplicates: list[duplicates.Pair]
    lookalikes: list[duplicates.Pair]
    outliers: list[tuple[int, str]]
    tells_people_apart: bool  # so that a copy is the same person again, and not only a copied row


@dataclass(frozen=True)
class Circumstances:
    """What a sentence of the methods paragraph may depend on."""

    params: Parameters
    cite: Callable[[str], str]  # from a reference to its number in brackets
    atlas: str  # such as "the AAL atlas", or empty
    dataset: str
    simulated: bool
    noted: Mapping[str, int]  # the check-up's notes, and how many there are of each
    stages: frozenset[str]  # in which the study's models were fitted
    name: str = field(default="", kw_only=True)  # of the modality that is being described


@dataclass(frozen=True)
class Modality(ABC):
    """One kind of measurement of some people. Row i is person i; of one who lacks it, it means nothing.

    ``notes`` say how it was read, and hold nothing about any one person: a bundle keeps them. They
    may have the ``names`` of all regions, the ``kept_regions`` among those, counted from zero, and
    ``in_atlas`` if they are the study's atlas's.
    """

    values: Rows
    notes: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    title: ClassVar[str]
    figure_name: ClassVar[str | None] = None  # of its picture's files, if not data_<modality>
    has_own_units: ClassVar[bool] = False  # each feature has, so that sketches are z-scores
    has_lookalikes: ClassVar[bool] = True  # two scans of one person are more alike than strangers'
    compared: ClassVar[str | None] = None  # what its sketch holds, if the title does not say
    representations: ClassVar[Mapping[str, Representation]]
    """The first is the modality as a plain vector."""

    def __len__(self) -> int:
        return len(self.values)

    def select(self, rows: Array) -> Self:
        return replace(self, values=self.values.select(rows))

    # Checking

    def digest(self, row: int) -> int:
        """A number that identifies one person's data."""
        return digest(self.values.take(np.array([row])))

    def sampled_values(self) -> Array:
        """A fixed sample of each person's values."""
        columns = duplicates.sketch_columns(self.values.n_features)
        blocks = (self.values.take(rows)[:, columns] for rows in row_blocks(len(self)))
        return np.concatenate(list(blocks))

    def sketch(self, usable: Array) -> Array:
        """A few numbers per person, in which copies of a scan correlate. ``usable`` is a mask."""
        if self.has_own_units:
            return duplicates.standardised_sketch(self.sampled_values(), usable)
        return self.sampled_values()

    def filled_share(self) -> Array:
        """The share of each person's values that are missing, and will be filled in."""
        return np.zeros(len(self))

    @classmethod
    def find_outliers(cls, sketch: Array) -> list[tuple[int, str]]:
        return (duplicates.find_extremes if cls.has_own_units else duplicates.find_outliers)(sketch)

    @classmethod
    def compare(cls, sketch: Array) -> Comparison:
        copies, lookalikes = cls.find_pairs(sketch)
        outliers = cls.find_outliers(sketch)
        return Comparison(
            cls.compared or cls.title, copies, lookalikes, outliers, cls.has_lookalikes
        )

    @classmethod
    def find_pairs(
        cls, sketch: Array, start: int = 0
    ) -> tuple[list[duplicates.Pair], list[duplicates.Pair]]:
        """Copies and lookalikes, with the later row at or after ``start``."""
        if not cls.has_lookalikes:
            return duplicates.find_duplicates(sketch, start, exact=True), []
        return duplicates.find_duplicates(sketch, start), duplicates.find_lookalikes(sketch, start)

    # Presenting it as a vector

    @property
    def vector(self) -> str:
        """The name of its plain representation."""
        return next(iter(self.representations))

    @property
    def linear_choices(self) -> tuple[str, ...]:
        """The representations among which its ridge chooses."""
        return (self.vector,)

    def feature_names(self) -> list[str]:
        """A name for each place in the plain vector."""
        return list(self.notes.get("columns") or map(str, range(1, self.values.n_features + 1)))

    @abstractmethod
    def region_columns(self) -> list[Array]:
        """For each region, the places in the plain vector that concern it."""

    def regions(self) -> dict[int, str]:
        """Each region's name by its number, from zero, among all that the files have."""
        numbers = self.notes.get("kept_regions") or range(len(self.region_columns()))
        names = self.notes.get("names")
        return {i: names[i] if names else f"Region_{i + 1}" for i in numbers}

    @property
    def uses_atlas(self) -> bool:
        return bool(self.notes.get("in_atlas"))

    def locate(self, terms: Array) -> Arrays:
        """Sum ``[people, features]`` parts of a score into ``regions``, and maybe ``connections``."""
        return {"regions": np.column_stack([terms[:, own].sum(1) for own in self.region_columns()])}

    def network_input(self, params: HarmonizationParams) -> str:
        """The representation that a fold harmonises once for all its networks."""
        return self.vector

    # Saying what it is

    @abstractmethod
    def describe(self, study: Circumstances) -> list[str]:
        """Its sentences for the methods paragraph."""

    def draw(self, figure: Figure, atlas: Atlas | None) -> str | None:
        """Draw the cohort's data, if a picture can show a mistake, and return the caption."""
        return None


class GraphModality(Modality):
    """A kind that can also present each person as a graph of regions."""

    @abstractmethod
    def nodes(self, features: Features, rows: Array) -> Array:
        """Return ``[rows, regions, width]``, from the features of ``network_input``."""

    @abstractmethod
    def mean_nodes(self, features: Features) -> Array:
        """The nodes of the average training person, as ``[1, regions, width]``."""

    def graphs(self, features: Features, k: int) -> Graphs:
        """Graphs in which no label has a part. Regions with like nodes are neighbours."""
        nodes = [self.nodes(features, rows) for rows in row_blocks(len(self))]
        return Graphs.of_embeddings(np.concatenate(nodes), k)

    def locate_nodes(self, parts: Array) -> Arrays:
        """As ``locate``, for parts of a score that are shaped like the nodes."""
        return {"regions": parts.sum(2)}
