"""Any 3D image in MNI space, such as ALFF, ReHo or FA, read voxel by voxel within an atlas's regions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mdd_kedro.arrays import Array, Arrays, Rows, digest
from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.atlases.catalogue import TITLES
from mdd_kedro.data.cohort.derived_maps import has_arbitrary_units
from mdd_kedro.data.cohort.images import grey_matter_template
from mdd_kedro.data.cohort.records import Finding
from mdd_kedro.data.scans.extraction import CohortMaps, flawed, read_maps
from mdd_kedro.data.scans.layout import PATCH_SIDE
from mdd_kedro.data.scans.map_habits import unusual_maps, usual_habits
from mdd_kedro.data.scans.voxels import PREVIEW, MapReader
from mdd_kedro.modalities.features.overlay import draw_overlay
from mdd_kedro.modalities.modality import Circumstances, Representation
from mdd_kedro.modalities.reading import Source, Taken
from mdd_kedro.modalities.regional import Regional

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Maps(Regional):
    mean: Array | None = field(default=None, kw_only=True)  # of the cohort, on the preview grid

    title = "maps"
    kind = "map"
    representations: ClassVar = {"values": Representation(shared_scale=True)}

    @classmethod
    def needs_volumes(cls, source: Source, atlas: str) -> bool:
        return True

    @classmethod
    def new_reader(cls, source: Source, template: Array) -> MapReader:
        return MapReader(list(source.atlases.values()), template)

    @classmethod
    def rescales(cls, source: Source, paths: list[str]) -> bool:
        if source.like:
            return bool(source.like.get("rescaled"))
        if source.declared.rescale is not None:
            return source.declared.rescale
        return any(map(has_arbitrary_units, paths))

    @classmethod
    def examine(
        cls, source: Source, maps: CohortMaps, paths: list[str]
    ) -> tuple[list[Finding], dict[str, Any]]:
        """What shows only across the maps, and the notes on it."""
        usual = source.like["usual"] if source.like else usual_habits(maps.sketch)
        ids = source.cohort.subjects["subject_id"].tolist()
        unusual = unusual_maps(maps.sketch, usual)
        return [flawed(ids[row], flaw, paths[row]) for row, flaw in unusual], {"usual": usual}

    @classmethod
    def read(cls, source: Source) -> dict[str, Taken]:
        names = list(source.atlases)
        paths = cls.paths(source, names[0])
        template = source.like["template"] if source.like else grey_matter_template(PREVIEW)
        if "reader" not in source.kept:
            source.kept["reader"] = cls.new_reader(source, template)
        reader = source.kept["reader"]
        rescaled = cls.rescales(source, paths)
        maps = read_maps(source.cohort, paths, names, reader, source.allocate, rescaled)
        findings, notes = cls.examine(source, maps, paths)
        notes |= {"template": template, "rescaled": rescaled, "in_atlas": True}
        taken = {}
        for (name, atlas), layout in zip(source.atlases.items(), reader.layouts, strict=True):
            of_atlas = {"names": atlas.names, "voxels": digest(layout.positions)}
            own = cls(Rows.of(maps.values[name]), layout, notes=notes | of_atlas, mean=maps.mean)
            taken[name] = Taken(own, maps.findings + findings, sketch=maps.sketch)
        return taken

    def to_arrays(self) -> Arrays:
        return super().to_arrays() | ({} if self.mean is None else {"mean": self.mean})

    @classmethod
    def from_arrays(cls, arrays: Arrays, notes: Mapping[str, Any]) -> Self:
        return replace(super().from_arrays(arrays, notes), mean=arrays.get("mean"))

    def feature_names(self) -> list[str]:
        """The region's number, from 1, and the voxel's place in its 32³ patch."""
        places = zip(self.layout.regions + 1, self.layout.positions, strict=True)
        return [f"{region}:{position}" for region, position in places]

    def node_slots(self) -> tuple[Array, int]:
        """A node holds the mean of each octant of its patch."""
        place = np.array(np.unravel_index(self.layout.positions, (PATCH_SIDE,) * 3))
        return np.array([4, 2, 1]) @ (place >= PATCH_SIDE // 2), 8

    def called(self, study: Circumstances) -> str:
        """The start of its methods sentence."""
        rescaled = ", each divided by its mean," if self.notes.get("rescaled") else ""
        return f"The {study.name} maps{rescaled}"

    def describe(self, study: Circumstances) -> list[str]:
        if "vits" in study.stages:
            patches = ", as one 32³ patch per region"
        else:
            patches = "; a region wider than 32 voxels was shrunk to that by averaging"
        return [
            f"{self.called(study)} were resampled to 1.5 mm and read within the regions of "
            f"{study.atlas}{patches}."
        ]

    def draw(self, figure: Figure, atlas: Atlas | None) -> str | None:
        if atlas is None or self.mean is None:
            return None
        draw_overlay(figure, self.mean, atlas)
        return (
            f"The {TITLES.get(atlas.name, atlas.name)} regions on this cohort's mean map. "
            "Regions on the left are blue to green, those on the right orange to red."
        )
