"""Measures of regions, such as FreeSurfer's thickness and area."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from mdd_kedro.arrays import Array, Rows
from mdd_kedro.data.cohort.regional_tables import (
    RegionalMeasures,
    read_measures,
    read_named_measures,
)
from mdd_kedro.data.scans.duplicates import standardised_sketch
from mdd_kedro.data.scans.extraction import table_layout
from mdd_kedro.modalities.modality import Circumstances, Representation
from mdd_kedro.modalities.reading import Source, Taken
from mdd_kedro.modalities.regional import Regional


@dataclass(frozen=True)
class Measures(Regional):
    """The regions are the tables' own, whatever the study's atlas is."""

    title = "regional measures"
    kind = "measures"
    affected_by = ("tables",)
    has_own_units = True
    representations: ClassVar = {"values": Representation(shared_scale=False)}

    @classmethod
    def of(cls, table: RegionalMeasures) -> Self:
        """A missing value, whose owner lacks the whole modality by the check-up, becomes 0."""
        of_columns = {"regions": table.regions, "measures": table.measures}
        notes = {"names": list(dict.fromkeys(table.regions))} | of_columns
        return cls(Rows.of(np.nan_to_num(table.values)), table_layout(table), notes=notes)

    @classmethod
    def _tables(cls, source: Source) -> list[str]:
        if source.is_declared:
            return list(filter(None, dict.fromkeys(super().files(source))))
        return source.params.structural_tables

    @classmethod
    def files(cls, source: Source) -> list[str]:
        tables = map(Path, cls._tables(source))
        return [str(file) for one in tables for file in (one, *sorted(one.glob("*")))]

    @classmethod
    def absence(cls, source: Source) -> str | None:
        if cls._tables(source):
            return None
        return f"modalities.{source.name}.path" if source.is_declared else "structural_tables"

    @classmethod
    def read(cls, source: Source) -> dict[str, Taken]:
        ids = source.cohort.subjects["subject_id"]
        if like := source.like:
            names = list(zip(like["regions"], like["measures"], strict=True))
            table = read_named_measures(cls._tables(source), ids, names)
            table = replace(table, regions=like["regions"], measures=like["measures"])
        else:
            wanted = source.cohort.wanted.to_numpy()
            most_gaps = source.params.exclude.max_region_gaps
            table = read_measures(cls._tables(source), ids, wanted, most_gaps)
        return dict.fromkeys(source.atlases, Taken(cls.of(table), table.findings, table.gaps))

    def feature_names(self) -> list[str]:
        pairs = zip(self.notes["regions"], self.notes["measures"], strict=True)
        return [f"{region}_{measure}" for region, measure in pairs]

    def sketch(self, usable: Array) -> Array:
        return standardised_sketch(self.values.read(), usable)

    def describe(self, study: Circumstances) -> list[str]:
        return [
            f"The {study.name} features were tabulated regional measures, without totals or measures "
            "of scan quality."
        ]
