"""Grey-matter maps, which must resemble the template's grey matter."""

from dataclasses import dataclass
from typing import Any

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.modulation import usual_modulation
from mdd_kedro.data.cohort.records import Finding
from mdd_kedro.data.scans.duplicates import find_outliers, find_rescaled
from mdd_kedro.data.scans.extraction import CohortMaps
from mdd_kedro.data.scans.voxels import GreyMatterReader, MapReader
from mdd_kedro.errors import StudyError
from mdd_kedro.modalities.maps import Maps
from mdd_kedro.modalities.modality import Circumstances
from mdd_kedro.modalities.reading import Source

_MAPS = {
    "modulated": "Modulated grey-matter maps, which hold volume,",
    "unmodulated": "Unmodulated grey-matter maps, which hold tissue probability and not volume,",
}


@dataclass(frozen=True)
class GreyMatter(Maps):
    title = "grey matter"
    kind = "grey_matter"
    usual_column = "gm"
    figure_name = "overlay"
    affected_by = ("maps",)

    @classmethod
    def column(cls, source: Source, atlas: str) -> str:
        return super().column(source, atlas) if source.is_declared else "gm"

    @classmethod
    def new_reader(cls, source: Source, template: Array) -> MapReader:
        least = source.params.exclude.min_template_correlation
        return GreyMatterReader(list(source.atlases.values()), template, least)

    @classmethod
    def examine(
        cls, source: Source, maps: CohortMaps, paths: list[str]
    ) -> tuple[list[Finding], dict[str, Any]]:
        modulation = usual_modulation(paths)
        trained = source.like and source.like["modulation"]
        if trained and modulation not in (None, trained):
            raise StudyError(
                f"The bundle was trained on {trained} grey-matter maps, and these are not."
            )
        return [], {"modulation": modulation}

    @classmethod
    def find_outliers(cls, sketch: Array) -> list[tuple[int, str]]:
        return find_outliers(sketch) + find_rescaled(sketch)

    def called(self, study: Circumstances) -> str:
        return _MAPS.get(self.notes.get("modulation") or "", "Grey-matter maps")
