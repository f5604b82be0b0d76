"""Scoring, explaining and site calibration with a loaded bundle."""

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array, row_blocks
from mdd_kedro.bundle import new_sites, storage
from mdd_kedro.bundle.flags import OVERLAP_UNCHECKED, find_flags
from mdd_kedro.bundle.intake import Intake, Read
from mdd_kedro.bundle.models import BundledModels, with_sites
from mdd_kedro.bundle.reading import as_in_training
from mdd_kedro.bundle.register import Register
from mdd_kedro.bundle.storage import Stored
from mdd_kedro.data.cohort.covariates import add_covariates
from mdd_kedro.data.cohort.discover import dataset_kind, read_cohort
from mdd_kedro.data.cohort.question import MULTICLASS, Question
from mdd_kedro.data.cohort.records import KEPT_WITHOUT, MISSING, Cohort, Finding
from mdd_kedro.data.cohort.request import Request
from mdd_kedro.data.cohort.target import apply_known_target
from mdd_kedro.errors import StudyError, a_few, listed
from mdd_kedro.estimators.registry import spelled
from mdd_kedro.explain.regions import describe_regions
from mdd_kedro.modalities.grey_matter import GreyMatter
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.reading import InputParams, ModalityParams
from mdd_kedro.validation.model import Model
from mdd_kedro.validation.predictions import prediction_columns

log = logging.getLogger(__name__)

type Source = str | Path | pd.DataFrame | Cohort
type Paths = str | Path | Sequence[str | Path]
type Places = Mapping[str, str | Path | ModalityParams]
"""Where the new people's data of each declared modality are, if not where the training's were."""


@dataclass(frozen=True)
class Prediction:
    predictions: pd.DataFrame  # subject_id, model, and the columns of the task
    flags: pd.DataFrame  # subject_id, flag, detail
    exclusions: pd.DataFrame  # subject_id, reason
    overlap_checked: bool  # whether a training subject would have been flagged
    sample: Sample

    @property
    def probabilities(self) -> pd.DataFrame:
        return self.predictions.drop(columns="decision", errors="ignore")


class Bundle:
    """``cohort`` is always what a study's is, or a DataFrame with a cohort table's columns."""

    def __init__(self, stored: Stored, device: str = "cpu", trust: Sequence[str] = ()) -> None:
        self.description = stored.description
        self.arrays = stored.arrays
        self.models: list[str] = self.description["models"]
        self.question = Question.from_json(self.description["training"]["question"])
        self._register = Register(stored.register) if stored.register else None
        params = Parameters.model_validate(self.description["parameters"] | {"device": device})
        self._covariates = params.covariates
        self._device = device
        self._trust = [trust] if isinstance(trust, str) else list(trust)
        self._intake = Intake(self.description, self.arrays, params, self._trust)
        self._models = BundledModels(
            self.description, self.arrays, params, self._trust, self._intake.kinds
        )

    @classmethod
    def load(cls, folder: str | Path, device: str = "cpu", trust: Sequence[str] = ()) -> "Bundle":
        """``trust`` names the modules or classes, other than ours, that its models may import."""
        return cls(storage.read(Path(folder)), device, trust)

    def model(self, name: str) -> Model:
        return self._models[name]

    def save(self, folder: str | Path) -> None:
        register = self._register.arrays if self._register else {}
        storage.write(Path(folder), Stored(self.description, self.arrays, register))

    def read_cohort(
        self, cohort: Source, inputs: InputParams | None = None, modalities: Places | None = None
    ) -> Cohort:
        """Read phenotypes and paths. No diagnosis is needed. ``inputs`` is as for a study."""
        if isinstance(cohort, Cohort):
            return cohort
        frame = cohort if isinstance(cohort, pd.DataFrame) else None
        path = Path.cwd() if isinstance(cohort, pd.DataFrame) else Path(cohort).absolute()
        atlases = (self.description["atlas"],)
        given = {
            name: own if isinstance(own, ModalityParams) else ModalityParams(path=str(own))
            for name, own in (modalities or {}).items()
        }
        request = Request(
            path,
            atlases,
            inputs or InputParams(),
            labelled=False,
            by_diagnosis=self.question.is_case_control,
            unknown=self.question.target,
            frame=frame,
            has_tables=self._intake.kinds.get("structural") is not GreyMatter,
            modalities=self._intake.declarations(given),
        )
        inputs = as_in_training(request.inputs, self.description["reading"], dataset_kind(request))
        return read_cohort(replace(request, inputs=inputs))

    def _needs(self, model: str) -> list[list[str]]:
        """The sets of modalities, any of which is enough for the model."""
        reads = list(self.description["reads"][model])
        return [[name] for name in reads] if model in self.description["take_gaps"] else [reads]

    def _possible(
        self, models: Sequence[str], absent: Mapping[str, str], are_named: bool
    ) -> list[str]:
        """The models that can do without the ``absent`` modalities, each of which has its remedy."""
        able = [one for one in self.models if any(map(set(absent).isdisjoint, self._needs(one)))]
        possible = [model for model in models if model in able]
        for modality, remedy in absent.items():
            lacks = f"The bundle needs {modality} data, which this cohort lacks. Give {remedy}"
            is_needed = any(
                modality in self.description["reads"][m] for m in models if m not in able
            )
            if not possible or (are_named and is_needed):
                raise StudyError(lacks + f", or set models=[{','.join(able)}]" * bool(able) + ".")
            log.warning("%s. Until then, %s can score from the rest.", lacks, listed(possible))
        return possible

    def _read(
        self, cohort: Cohort, tables: Paths, models: Sequence[str] | None
    ) -> tuple[Read, list[str]]:
        """Return what was read, and the models that it allows: by default, as many as possible."""
        wanted = spelled(
            [models] if isinstance(models, str) else models or self.models, self.models
        )
        if unknown := [model for model in wanted if model not in self.models]:
            raise StudyError(
                f"The bundle has no model {unknown[0]}. It has {', '.join(self.models)}."
            )
        cohort = self._as_in_training(cohort)
        paths = [str(path) for path in ([tables] if isinstance(tables, str | Path) else tables)]
        sources = [
            self._intake.source(name, cohort, paths)
            for name in self.description["modalities"]
            if any(name in self.description["reads"][model] for model in wanted)
        ]
        remedies = {one.name: self._intake.kinds[one.name].absence(one) for one in sources}
        absent = {name: remedy for name, remedy in remedies.items() if remedy}
        possible = self._possible(wanted, absent, bool(models))
        needs = [
            own for model in possible for own in self._needs(model) if not set(own) & set(absent)
        ]
        read = self._intake.read([one for one in sources if one.name not in absent], needs)
        read.doubts.extend(
            Finding(subject, MISSING, KEPT_WITHOUT, f"give {remedy}", modality=name)
            for name, remedy in absent.items()
            for subject in read.sample.ids.tolist()
        )
        return read, possible

    def _as_in_training(self, given: Cohort) -> Cohort:
        """A copy with the bundle's labels and covariates."""
        cohort = replace(given, subjects=given.subjects.copy(), findings=list(given.findings))
        self._align_covariates(cohort)
        if not self.question.is_case_control:
            apply_known_target(cohort, self.question)
        add_covariates(cohort, self._covariates, self.description["training"]["categorical"])
        return cohort

    def _align_covariates(self, cohort: Cohort) -> None:
        """Spell sites as the training did, and refuse another coding of sex."""
        trained = self.description["training"]["sexes"]
        given = set(cohort.subjects["sex"].dropna())
        if len({sex.startswith("code") for sex in {*trained, *given}}) > 1 or {
            "code 0",
            "code 2",
        } <= {*trained, *given}:
            raise StudyError(
                f"The bundle knows sex as {a_few(trained)}, but this cohort has {a_few(sorted(given))}. "
                "Use the same coding, or translate with inputs.male and inputs.female."
            )
        spelling = {name.casefold(): name for name in self.description["training"]["sites"]}
        site = cohort.subjects["site"]
        cohort.subjects["site"] = site.str.casefold().map(spelling).fillna(site)

    def _predicted(self, sample: Sample, models: list[str]) -> dict[str, Array]:
        parts = []
        for rows in row_blocks(len(sample), 256):
            people = self._models.steps.present(sample.select(rows))
            parts.append({name: people.predict(self.model(name)) for name in models})
        offsets = [
            self.description["site_offsets"].get(site, {}) for site in sample.covariates.site
        ]
        none = [0.0] * len(self.question.outputs)
        return {
            model: new_sites.shifted(
                self.question,
                np.concatenate([part[model] for part in parts]),
                np.array([offset.get(model, none) for offset in offsets]),
            )
            for model in models
        }

    def predict(
        self,
        cohort: Source,
        structural_tables: Paths = (),
        models: Sequence[str] | None = None,
        modalities: Places | None = None,
    ) -> Prediction:
        """Score everyone from their sound data. A person's prediction depends on no one else here."""
        cohort = self.read_cohort(cohort, modalities=modalities)
        (sample, exclusions, doubts), models = self._read(cohort, structural_tables, models)
        training = self.description["training"]
        tables = [
            pd.DataFrame({"subject_id": sample.ids}).assign(
                model=model,
                **prediction_columns(self.question, predicted, np.array(training["usual"][model])),
            )
            for model, predicted in self._predicted(sample, models).items()
        ]
        trained_on = self._register.matches(sample) if self._register else {}
        checked = self._register is not None and self._register.is_complete
        if not checked:
            log.warning(OVERLAP_UNCHECKED)
        flags = find_flags(self._models.steps.present(sample), training, trained_on, doubts)
        predictions = pd.concat(tables).dropna(subset=self.question.outputs, ignore_index=True)
        return Prediction(predictions, flags, exclusions, checked, sample)

    def explain(
        self, prediction: Prediction, subject_id: str, model: str | None = None
    ) -> pd.DataFrame:
        """Return what each region added to one person's log-odds or score, largest in size first.

        Of several classes, it is the logit of the one that was decided on.
        """
        rows = np.flatnonzero(prediction.sample.ids == subject_id)
        table = prediction.predictions
        scored = list(table["model"][table["subject_id"] == subject_id])
        model = model or (scored or list(table["model"]))[0]
        if not len(rows) or model not in scored:
            raise StudyError(
                f"Subject {subject_id} was not scored by {model}. Check the ID, the model and the exclusions."
            )
        person = self._models.steps.present(prediction.sample.select(rows))
        who = {"subject_id": subject_id, "model": model}
        output = 0
        if self.question.task == MULTICLASS:
            who["class"] = table["decision"][
                (table["subject_id"] == subject_id) & (table["model"] == model)
            ].item()
            output = self.question.classes.index(who["class"])
        parts = person.fitted(self.model(model)).explain(person, output)
        column = "contribution" if self.question.is_score else "log_odds"
        regions = describe_regions(self._intake.atlas, person.sample.modalities)
        table = pd.concat(
            nodes.assign(**who, modality=modality, **{column: parts[f"{modality}.regions"][0]})
            for modality, nodes in regions.items()
            if f"{modality}.regions" in parts
        )
        return table.sort_values(column, key=lambda values: -values.abs(), ignore_index=True)

    def _offsets(self, reference: Sample, models: list[str]) -> dict[str, list[float]]:
        """Each model's offsets at the one site of ``reference``."""
        training = self.description["training"]
        label = reference.subjects["label"].to_numpy(float)
        if np.isnan(label).all():
            log.warning(
                "The reference scans of site %s have no labels, so they are taken to be like the "
                "%s of training. If that is not so, add a %s column.",
                reference.covariates.site[0],
                self.question.counted(self.description["card"]["counts"]),
                self.question.target,
            )
            return {}
        offsets = {}
        for model, predicted in self._predicted(reference, models).items():
            is_scored = ~np.isnan(predicted.reshape(len(label), -1)).any(1)
            if is_scored.sum() >= new_sites.MIN_REFERENCE_SCANS:
                of_model = (training["separation"][model], training["usual"][model])
                offsets[model] = new_sites.site_offsets(
                    self.question, predicted[is_scored], label[is_scored], *of_model
                )
        return offsets

    def calibrate(
        self, reference: Source, structural_tables: Paths = (), modalities: Places | None = None
    ) -> "Bundle":
        """Return a new bundle that also corrects the reference scans' sites."""
        cohort = self.read_cohort(reference, modalities=modalities)
        read, models = self._read(cohort, structural_tables, None)
        sample = new_sites.of_new_sites(read.sample, self.description["training"]["sites"])
        sites = sorted(set(sample.subjects["site"]))
        description = deepcopy(self.description)
        description["training"]["sites"] += sites
        description["card"]["calibrated_sites"] += sites
        register = self._register.arrays if self._register else {}
        diagnosed = np.flatnonzero(sample.subjects["label"].notna())
        if self._register and len(diagnosed):  # the bundle learns from their diagnoses too
            register = self._register.with_people(sample.select(diagnosed)).arrays
        references = {
            name: new_sites.enough_at_site(sample, name) for name in self.description["modalities"]
        }
        stored = Stored(description, with_sites(self.arrays, references), register)
        calibrated = Bundle(stored, self._device, self._trust)
        for site in sites:
            own = sample.select(np.flatnonzero(sample.covariates.site == site))
            description["site_offsets"][site] = calibrated._offsets(own, models)
        return calibrated
