"""Finds the kinds that read files, and says which of them a cohort has."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from mdd_kedro import modalities
from mdd_kedro.data.atlases import catalogue
from mdd_kedro.data.cohort.records import Cohort, matrix_column, series_column
from mdd_kedro.engine.user_code import import_code
from mdd_kedro.errors import StudyError
from mdd_kedro.modalities.reading import FileModality
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.reading import ModalityParams

Kinds = dict[str, type[FileModality]]
PAPERS = ("structural", "functional")


@cache
def built_in_kinds() -> Kinds:
    """Every class in a file of this package that sets ``kind``."""
    files = (file.name for file in iter_modules(modalities.__path__) if not file.ispkg)
    found = (vars(import_module(f"{modalities.__name__}.{name}")).values() for name in files)
    classes = (one for own in found for one in own if isinstance(one, type))
    return {
        one.kind: one for one in classes if issubclass(one, FileModality) and "kind" in vars(one)
    }


def kind_named(kind: str) -> type[FileModality]:
    """One of ours, or the user's class with that dotted name."""
    if kind.lower() in built_in_kinds():
        return built_in_kinds()[kind.lower()]
    found = import_code(kind) if "." in kind else None
    if not (isinstance(found, type) and issubclass(found, FileModality)):
        raise StudyError(
            f"There is no kind of modality {kind!r}. Choose from {', '.join(sorted(built_in_kinds()))}, "
            "or name a subclass of FileModality as <module>.<class>."
        )
    return found


def name_of_kind(kind: type[FileModality]) -> str:
    """Undo ``kind_named``."""
    is_ours = kind in built_in_kinds().values()
    return kind.kind if is_ours else f"{kind.__module__}.{kind.__qualname__}"


def declared_kinds(declarations: Mapping[str, ModalityParams]) -> Kinds:
    kinds = {}
    for name, declared in declarations.items():
        if declared.kind is None:
            raise StudyError(
                f"modalities.{name} needs a kind, such as matrix, map, timeseries or table."
            )
        if [other.lower() for other in (*declarations, *set(PAPERS) - {name})].count(
            name.lower()
        ) > 1:
            raise StudyError(f"There is a modality named {name.lower()} already. Rename {name}.")
        kinds[name] = kind_named(declared.kind)
    return kinds


def kinds_of(cohort: Cohort, params: Parameters) -> Kinds:
    """The study's modalities: the paper's two as far as the cohort has them, and then the declared."""
    usual = {}
    if params.structural_tables or "gm" in cohort.subjects:
        usual["structural"] = kind_named("measures" if params.structural_tables else "grey_matter")
    for kind, column_of in (("timeseries", series_column), ("connectivity", matrix_column)):
        if any(column_of(atlas) in cohort.subjects for atlas in catalogue.parse(params.atlas)):
            usual["functional"] = kind_named(kind)
    if twice := [name for name in usual if name in params.modalities]:
        raise StudyError(
            f"The cohort's own scans are the modality {twice[0]}. Give modalities.{twice[0]} another name."
        )
    kinds = usual | declared_kinds(params.modalities)
    return {name: kinds[name] for name in in_study_order(kinds)}


def in_study_order(names: Mapping[str, object]) -> list[str]:
    return [name for name in dict.fromkeys([*PAPERS, *names]) if name in names]
