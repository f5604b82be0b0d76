"""Reads new people's data exactly as the bundle's training data were read."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, Arrays, prefixed, under
from mdd_kedro.bundle.reading import require_same_series
from mdd_kedro.bundle.region_order import UsualConnectivity
from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort import screening
from mdd_kedro.data.cohort.availability import missing_column
from mdd_kedro.data.cohort.records import (
    KEPT_WITHOUT,
    MISSING,
    Cohort,
    Finding,
    findings_for,
    of_modality,
)
from mdd_kedro.engine.user_code import is_trusted
from mdd_kedro.errors import StudyError, require_known
from mdd_kedro.modalities.correlations import Correlations
from mdd_kedro.modalities.kinds import kind_named, name_of_kind
from mdd_kedro.modalities.reading import FileModality, Source, split_notes
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.reading import ModalityParams

log = logging.getLogger(__name__)

_ORDER = "wrong region order"
_FEWEST_TO_BE_SURE = 5
_DOUBTS = (_ORDER, "unreadable value")


def _without_folders(path: str | None) -> str | None:
    """A path that leads out of the cohort's folder means nothing elsewhere, and may name people."""
    is_outside = path and (PureWindowsPath(path).anchor or path.startswith(("~", "..")))
    return None if is_outside else path


def describe_sources(
    sample: Sample, declarations: Mapping[str, ModalityParams]
) -> tuple[dict[str, Any], Arrays]:
    """What a bundle keeps of how each modality was read: for its description, and for its arrays."""
    sources = {}
    arrays: Arrays = {}
    for name, modality in sample.modalities.items():
        assert isinstance(modality, FileModality)
        declared = declarations.get(name, ModalityParams())
        own, notes = split_notes(modality.notes)
        arrays |= prefixed(f"source.{name}.", own)
        sources[name] = {
            "kind": name_of_kind(type(modality)),
            "declared": declared.model_dump() | {"path": _without_folders(declared.path)},
            "notes": notes,
        }
    return sources, arrays


def _require_some_sound(sample: Sample, name: str, findings: list[Finding]) -> None:
    """If all of several files are flawed, a setting is wrong. Scoring from the rest would hide that."""
    flaws = [
        f for f in findings if f.modality == name and f.action != "noted" and f.check != MISSING
    ]
    if (
        len({flaw.subject_id for flaw in flaws}) >= _FEWEST_TO_BE_SURE
        and not sample.has(name).any()
    ):
        first = flaws[0]
        raise StudyError(
            f"No one's {name} data can be used by this bundle. For example, "
            f"{first.file or first.subject_id}: {first.reason}. To score without it, leave it out."
        )


class Read(NamedTuple):
    sample: Sample  # those who can be scored
    exclusions: pd.DataFrame
    doubts: list[Finding]


class Intake:
    def __init__(
        self,
        description: dict[str, Any],
        arrays: Mapping[str, Array],
        params: Parameters,
        trust: Collection[str],
    ) -> None:
        self.atlas = Atlas.from_arrays(under("atlas.", arrays))
        self._params = params
        self._description = description
        self._sources = description["sources"]
        self._arrays = arrays
        self._kept: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, source in self._sources.items():
            if "." in source["kind"] and not is_trusted(source["kind"], trust):
                raise StudyError(
                    f"The bundle reads {name} with code that you have not said you trust. If you do, "
                    f"name it or its module, as in trust=[{source['kind']}]."
                )
        self.kinds = {name: kind_named(self._sources[name]["kind"]) for name in self._sources}

    def declarations(self, given: Mapping[str, ModalityParams]) -> dict[str, ModalityParams]:
        """The training's, with any ``path`` or ``variable`` that is given for the new people."""
        declared = {
            name: ModalityParams.model_validate(source["declared"])
            for name, source in self._sources.items()
            if source["declared"].get("kind")
        }
        for name, own in given.items():
            require_known("modality of the bundle's that takes a path", name, declared)
            changes = own.model_dump(include={"path", "variable"}, exclude_none=True)
            declared[name] = declared[name].model_copy(update=changes)
        return declared

    def source(self, name: str, cohort: Cohort, tables: list[str]) -> Source:
        return Source(
            name,
            cohort.modalities.get(
                name, ModalityParams.model_validate(self._sources[name]["declared"])
            ),
            cohort,
            {self.atlas.name: self.atlas},
            self._params.model_copy(update={"structural_tables": tables}),
            like=self._sources[name]["notes"] | under(f"source.{name}.", self._arrays),
            kept=self._kept[name],
        )

    def _order_findings(self, sample: Sample, name: str) -> list[Finding]:
        """Judge each site's files together. A few people's scans can only raise a doubt."""
        harmonized = under(f"harmonizer.{name}.", self._arrays)
        mean = harmonized["mean"]
        variance = float(harmonized["spread"].item() ** 2 - mean.var())
        people = self._description["training"]["having"][name]
        usual = UsualConnectivity(mean, variance, people, list(sample[name].regions().values()))
        findings = []
        for site in np.unique(sample.covariates.site):
            rows = np.flatnonzero((sample.covariates.site == site) & sample.has(name))
            if len(rows) and (fault := usual.fault(sample[name].values.take(rows))):
                action = "flawed" if len(rows) >= _FEWEST_TO_BE_SURE else "noted"
                reason = f"by the mean connectivity of site {site}, {fault}"
                findings += findings_for(sample.ids[rows].tolist(), _ORDER, action, reason)
        return of_modality(name, findings)

    def _usable(self, everyone: Sample, findings: list[Finding]) -> Sample:
        """Those who have anything, with a ``missing_`` column for each modality that someone lacks."""
        if not len(remaining := screening.remaining(everyone.subjects, findings)):
            first = min(findings, key=lambda finding: finding.action != "flawed")
            raise StudyError(
                f"No one can be scored with this bundle (atlas {self.atlas.name}). "
                f"For example, {first.file or first.subject_id}: {first.reason}."
            )
        sample = everyone.select(remaining.index.to_numpy())
        filled = {name: modality.filled_share() for name, modality in sample.modalities.items()}
        subjects = screening.with_missing(sample.subjects, screening.to_table(findings), filled)
        unread = {missing_column(name): 1.0 for name in self.kinds if name not in filled}
        return Sample(subjects.assign(**unread), sample.modalities)

    def read(self, sources: list[Source], needs: Collection[Collection[str]]) -> Read:
        """A person can be scored who has all modalities of one of the sets in ``needs``."""
        cohort = sources[0].cohort
        modalities = {}
        names = [source.name for source in sources]
        findings = [one for one in cohort.findings if one.modality in ("", *names)]
        for source in sources:
            if not source.is_declared and issubclass(self.kinds[source.name], Correlations):
                require_same_series(cohort, self.atlas.name, self._description["reading"])
            taken = self.kinds[source.name].read(source)[self.atlas.name]
            modalities[source.name] = taken.modality
            findings += of_modality(source.name, taken.findings)
        everyone = Sample(cohort.subjects, modalities)
        sound = self._usable(everyone, screening.keep_with_what_is_left(findings, needs))
        for name in (name for name in names if isinstance(modalities[name], Correlations)):
            findings += self._order_findings(sound, name)
        findings = screening.keep_with_what_is_left(findings, needs)
        sample = self._usable(everyone, findings)
        for name in names:
            _require_some_sound(sample, name, findings)
        scored = set(sample.ids.tolist())
        doubts = [
            finding
            for finding in findings
            if finding.subject_id in scored
            and (finding.action == KEPT_WITHOUT or finding.check in _DOUBTS)
        ]
        if flawed := {
            f.subject_id for f in doubts if f.action == KEPT_WITHOUT and f.check != MISSING
        }:
            log.warning(
                "Scored without a flawed modality: %d of the people; the flags say why.",
                len(flawed),
            )
        return Read(sample, screening.exclusions(screening.to_table(findings)), doubts)
