"""Scoring, explaining and site calibration with a loaded bundle."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, row_blocks
from mdd_kedro.bundle import storage
from mdd_kedro.bundle.card import render_card
from mdd_kedro.bundle.flags import find_flags
from mdd_kedro.bundle.intake import Intake
from mdd_kedro.cohort.discover import read_cohort
from mdd_kedro.cohort.records import Cohort
from mdd_kedro.cohort.request import Request
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.explain.regions import describe_regions
from mdd_kedro.model_kinds import MODALITIES
from mdd_kedro.parameters import InputParams, Parameters
from mdd_kedro.training.sample import Sample

Source: TypeAlias = str | Path | pd.DataFrame | Cohort
Paths: TypeAlias = str | Path | Sequence[str | Path]

MIN_REFERENCE_SCANS = 10


@dataclass(frozen=True)
class Prediction:
    probabilities: pd.DataFrame  # subject_id, model, probability
    flags: pd.DataFrame  # subject_id, flag, detail
    exclusions: pd.DataFrame  # subject_id, reason
    sample: Sample


class Bundle:
    """``cohort`` is always what a study's is, or a DataFrame with a cohort table's columns."""

    def __init__(
        self, description: dict[str, Any], arrays: dict[str, Array], device: str = "cpu"
    ) -> None:
        from mdd_kedro.training.predictor import Predictor

        self.description, self.arrays = description, arrays
        self.models: list[str] = description["models"]
        params = Parameters.model_validate(description["parameters"] | {"device": device})
        self._intake = Intake(description, arrays, params)
        self._predictor = Predictor(arrays, self.models, self._intake.layout, params)

    @classmethod
    def load(cls, folder: str | Path, device: str = "cpu") -> "Bundle":
        return cls(*storage.read(Path(folder)), device)

    def save(self, folder: str | Path) -> None:
        storage.write(Path(folder), self.description, self.arrays, render_card(self.description))

    def read_cohort(self, cohort: Source, inputs: InputParams | None = None) -> Cohort:
        """Read phenotypes and paths. No diagnosis is needed. ``inputs`` is as for a study."""
        if isinstance(cohort, Cohort):
            return cohort
        path, frame = (
            (Path.cwd(), cohort)
            if isinstance(cohort, pd.DataFrame)
            else (Path(cohort).absolute(), None)
        )
        return read_cohort(
            Request(
                path,
                (self.description["atlas"],),
                inputs or InputParams(),
                labelled=False,
                frame=frame,
            )
        )

    def _needs(self, model: str) -> Sequence[str]:
        return self.description["modalities"] if model == "ensemble" else MODALITIES[model]

    def _read(
        self, source: Source, tables: Paths, models: Sequence[str]
    ) -> tuple[Sample, pd.DataFrame]:
        if unknown := [model for model in models if model not in self.models]:
            raise StudyError(
                f"The bundle has no model {unknown[0]}. It has {', '.join(self.models)}."
            )
        cohort = self.read_cohort(source)
        paths = [str(path) for path in ([tables] if isinstance(tables, str | Path) else tables)]
        modalities = {modality for model in models for modality in self._needs(model)}
        for modality in sorted(modalities):
            if remedy := self._intake.absent(modality, cohort, paths):
                others = [model for model in self.models if modality not in self._needs(model)]
                instead = f", or set models=[{','.join(others)}]" if others else ""
                raise StudyError(
                    f"The bundle needs {modality} data, which this cohort lacks. Give {remedy}{instead}."
                )
        trained, given = self.description["training"]["sexes"], set(cohort.subjects["sex"].dropna())
        if len({sex.startswith("code") for sex in {*trained, *given}}) > 1 or {
            "code 0",
            "code 2",
        } <= {*trained, *given}:
            raise StudyError(
                f"The bundle knows sex as {a_few(trained)}, but this cohort has {a_few(sorted(given))}. "
                "Use the same coding, or translate with inputs.male and inputs.female."
            )
        spelling, site = (
            {name.casefold(): name for name in self.description["training"]["sites"]},
            cohort.subjects["site"],
        )
        cohort.subjects["site"] = site.str.casefold().map(spelling).fillna(site)
        return self._intake.read(cohort, modalities, paths)

    def predict(
        self, cohort: Source, structural_tables: Paths = (), models: Sequence[str] | None = None
    ) -> Prediction:
        """Score everyone whose data is sound. A person's probability depends on no one else here."""
        models = list(models or self.models)
        sample, exclusions = self._read(cohort, structural_tables, models)
        parts = [
            self._predictor.probabilities(sample.select(rows), models)
            for rows in row_blocks(len(sample), 256)
        ]
        tables = (
            pd.DataFrame(
                {
                    "subject_id": sample.ids,
                    "model": model,
                    "probability": np.concatenate([p[model] for p in parts]),
                }
            )
            for model in models
        )
        flags = find_flags(self._predictor, sample, self.description["training"])
        return Prediction(pd.concat(tables, ignore_index=True), flags, exclusions, sample)

    def explain(
        self, prediction: Prediction, subject_id: str, model: str | None = None
    ) -> pd.DataFrame:
        """Return what each region added to one person's log-odds, largest in size first."""
        from mdd_kedro.explain.attribution import attribute

        rows, scored = (
            np.flatnonzero(prediction.sample.ids == subject_id),
            list(prediction.probabilities["model"].unique()),
        )
        model = model or scored[0]
        if not len(rows) or model not in scored:
            raise StudyError(
                f"Subject {subject_id} was not scored by {model}. Check the ID, the model and the exclusions."
            )
        intake, parts = (
            self._intake,
            attribute(self._predictor, model, prediction.sample.select(rows)),
        )
        regions = describe_regions(
            intake.atlas, len(intake.atlas.names), intake.table_regions, "template" in self.arrays
        )
        table = pd.concat(
            nodes.assign(
                subject_id=subject_id,
                model=model,
                modality=modality,
                log_odds=parts[f"{modality}.regions"][0],
            )
            for modality, nodes in regions.items()
            if f"{modality}.regions" in parts
        )
        return table.sort_values("log_odds", key=lambda values: -values.abs(), ignore_index=True)

    def calibrate(self, reference: Source, structural_tables: Paths = ()) -> "Bundle":
        """Return a new bundle that also corrects the reference scans' sites. Labels are not read."""
        sample, _ = self._read(reference, structural_tables, self.models)
        description, site = deepcopy(self.description), sample.subjects["site"]
        new = ~site.isin(description["training"]["sites"])
        counts = site[new].value_counts().sort_index()
        if counts.empty:
            raise StudyError(
                f"The bundle already knows {a_few(site.unique())}. Give the new site a name of its own."
            )
        if counts.min() < MIN_REFERENCE_SCANS:
            raise StudyError(
                f"Site {counts.idxmin()} has {counts.min()} usable scans; {MIN_REFERENCE_SCANS} are needed."
            )
        description["training"]["sites"] += list(counts.index)
        description["card"]["calibrated_sites"] += list(counts.index)
        return Bundle(
            description,
            self._predictor.with_sites(sample.select(np.flatnonzero(new))),
            self._predictor.params.device,
        )
