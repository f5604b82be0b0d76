"""Nodes that read the cohort, the atlases and the scans."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mdd_kedro.data.atlases import catalogue
from mdd_kedro.data.atlases.atlas import Atlas, load_atlas
from mdd_kedro.data.atlases.files import locate
from mdd_kedro.data.cohort.choices import apply_choices
from mdd_kedro.data.cohort.covariates import add_covariates
from mdd_kedro.data.cohort.discover import read_cohort
from mdd_kedro.data.cohort.records import Cohort
from mdd_kedro.data.cohort.request import Request
from mdd_kedro.engine.code_fingerprint import name_of
from mdd_kedro.engine.fingerprint import files, fingerprint
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import Record, Task, allocate
from mdd_kedro.errors import StudyError
from mdd_kedro.modalities.kinds import PAPERS, kinds_of
from mdd_kedro.modalities.reading import FileModality, Source
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.reading import ModalityParams, SimulationParams
from mdd_kedro.pipelines.stored_modalities import to_record


def _simulate(workspace: Path, params: SimulationParams, kinds: dict[str, str]) -> Record:
    from mdd_kedro.data.cohort.simulate import simulate

    simulate(workspace / "REST-meta-MDD", params, kinds)
    return Record()


def simulate_cohort(cache: Stage, given: list[Path], parameters: dict[str, Any]) -> Entries:
    """Make up a cohort, if none was given, with any declared modality that names no data."""
    params = Parameters.model_validate(parameters)
    kinds = {
        name: str(own.kind).lower()
        for name, own in params.modalities.items()
        if not (own.path or own.columns)
    }
    key = fingerprint(params.simulation, kinds)
    task = Task(key, _simulate, (params.simulation, kinds), on_worker=False)
    return cache.run({} if given else {"cohort": task})


def _source(name: str, cohort: Cohort, atlases: Mapping[str, Atlas], params: Parameters) -> Source:
    return Source(name, params.modalities.get(name, ModalityParams()), cohort, atlases, params)


def _unloaded(params: Parameters) -> dict[str, Atlas]:
    """The atlases by name alone, which is enough to find files."""
    return {name: Atlas(name, []) for name in catalogue.parse(params.atlas)}


def read_candidates(given: list[Path], simulated: Entries, parameters: dict[str, Any]) -> Cohort:
    """Read the phenotypes, and find everyone's files."""
    params = Parameters.model_validate(parameters)
    path = given[0] if given else simulated["cohort"].path / "REST-meta-MDD"
    atlases = _unloaded(params)
    has_tables = bool(params.structural_tables)
    cohort = read_cohort(
        Request(
            path,
            tuple(atlases),
            params.inputs,
            has_tables=has_tables,
            modalities=params.modalities,
            by_diagnosis=params.is_case_control,
            other_columns=(params.target, *params.select, *params.covariates),
        )
    )
    apply_choices(cohort, params)
    add_covariates(cohort, params.covariates)
    if not (kinds := kinds_of(cohort, params)):
        raise StudyError(
            f"{path} names no scans. Add a gm, timeseries or connectivity column, or give a "
            "pattern such as inputs.gm=mri/mwp1{subject_id}.nii."
        )
    for name, kind in kinds.items():
        for atlas in atlases.values():
            source = _source(name, cohort, {atlas.name: atlas}, params)
            if (remedy := kind.absence(source)) and source.is_declared:
                raise StudyError(f"{path} does not say where {name} is. Give {remedy}.")
            if remedy:
                raise StudyError(
                    f"{path} has no {kind.title} for atlas={atlas.name}. Add a column "
                    f"{kind.column(source, atlas.name)}."
                )
    return cohort


def _load_atlas(_: Path, *args: Any) -> Record:
    return Record(load_atlas(*args).to_arrays())


def load_atlases(cache: Stage, cohort: Cohort, parameters: dict[str, Any]) -> Entries:
    """Load each atlas's regions. Volumes are fetched only if some scan is an image."""
    params = Parameters.model_validate(parameters)
    kinds = kinds_of(cohort, params)
    tasks = {}
    for name, own_volume in catalogue.parse(params.atlas).items():
        has_images = any(
            kind.needs_volumes(_source(modality, cohort, _unloaded(params), params), name)
            for modality, kind in kinds.items()
        )
        n_regions = 0 if name in cohort.foreign_atlases else catalogue.N_REGIONS.get(name, 0)
        if not (own_volume or n_regions or name == "custom" or name in cohort.named_atlases):
            raise catalogue.unknown_atlas(name)
        if has_images and not (own_volume or n_regions):
            raise StudyError(
                f"Images need regions, and atlas={name} has none. Give the path of its label volume."
            )
        volumes = [Path(own_volume)] if own_volume else []
        if has_images and name in catalogue.FILES:
            volumes = locate(name, params.atlas_dir)
        names_file = Path(params.atlas_names) if params.atlas_names and own_volume else None
        key = fingerprint(name, n_regions, files([*volumes, names_file or ""]))
        tasks[name] = Task(
            key, _load_atlas, (name, volumes, names_file, n_regions), on_worker=False
        )
    return cache.run(tasks)


def _read(workspace: Path, kind: type[FileModality], source: Source, atlases: Entries) -> Record:
    source = replace(
        source,
        atlases={name: Atlas.from_arrays(entry.arrays()) for name, entry in atlases.items()},
        allocate=lambda atlas, shape: allocate(workspace, f"{atlas}.values", shape),
    )
    return to_record(source.name, kind.read(source), source.cohort)


def _read_modalities(
    is_wanted: Callable[[str], bool],
    cache: Stage,
    cohort: Cohort,
    atlases: Entries,
    parameters: dict[str, Any],
) -> Entries:
    """One pass over a modality's files serves every atlas."""
    params = Parameters.model_validate(parameters)
    people = (cohort.subjects["subject_id"], cohort.wanted, cohort.time_points)
    regions = {atlas: entry.key for atlas, entry in atlases.items()}
    tasks = {}
    for name, kind in kinds_of(cohort, params).items():
        if is_wanted(name):
            source = _source(name, cohort, _unloaded(params), params)
            settings = (name, source.declared, params.affecting(*kind.affected_by))
            table = (cohort.table, cohort.subjects[["label", "site"]]) * kind.reads_cohort_table
            key = fingerprint(settings, people, table, regions, files(kind.files(source)))
            arguments = (kind, source, atlases)
            tasks[name] = Task(key, _read, arguments, on_worker=False, code=(name_of(kind),))
    return cache.run(tasks)


def extract_structure(
    cache: Stage, cohort: Cohort, atlases: Entries, parameters: dict[str, Any]
) -> Entries:
    """Read the grey-matter maps, or the tables of regional measures."""
    return _read_modalities(lambda name: name == "structural", cache, cohort, atlases, parameters)


def extract_function(
    cache: Stage, cohort: Cohort, atlases: Entries, parameters: dict[str, Any]
) -> Entries:
    """Read each region's time series and correlate them, or read the matrices of connectivity."""
    return _read_modalities(lambda name: name == "functional", cache, cohort, atlases, parameters)


def extract_others(
    cache: Stage, cohort: Cohort, atlases: Entries, parameters: dict[str, Any]
) -> Entries:
    """Read the matrices, maps, series and tables that are declared under ``modalities``."""
    return _read_modalities(lambda name: name not in PAPERS, cache, cohort, atlases, parameters)


def gather_modalities(structure: Entries, function: Entries, others: Entries) -> Entries:
    """Put all modalities together."""
    return structure | function | others
