"""Finds the built-in models, adds the declared ones, and chooses those of a study."""

import logging
from collections.abc import Iterable, Sequence
from importlib import import_module
from pkgutil import iter_modules

import pandas as pd

from mdd_kedro import estimators
from mdd_kedro.data.cohort.question import Question, are_too_few, counted
from mdd_kedro.errors import StudyError, listed, require_known
from mdd_kedro.estimators.adapters.declared import adapt
from mdd_kedro.estimators.shelf import shelf_names
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.model import Kinds, Model
from mdd_kedro.validation.splits import Split

log = logging.getLogger(__name__)


def built_in(modalities: Kinds) -> dict[str, Model]:
    """What the files of this package offer for these modalities, in the order of results."""
    files = (file.name for file in iter_modules(estimators.__path__) if not file.ispkg)
    modules = [import_module(f"{estimators.__name__}.{name}") for name in files]
    offered = (
        one for module in modules if hasattr(module, "models") for one in module.models(modalities)
    )
    return {model.name: model for model in sorted(offered, key=lambda model: model.rank)}


def spelled(names: Iterable[str], known: Iterable[str]) -> list[str]:
    """Each name as it is known, whatever its letter case. An unknown one stays as it is."""
    spellings = {name.lower(): name for name in known}
    return list(dict.fromkeys(spellings.get(name.lower(), name) for name in names))


def require_known_names(params: Parameters, modalities: Kinds) -> None:
    """Refuse a mistyped model before any work is done."""
    ours = built_in(modalities)
    declared = [name.lower() for name in params.estimators]
    for name in declared:
        if name in map(str.lower, ours) or declared.count(name) > 1:
            raise StudyError(f"There is a model named {name} already. Rename estimators.{name}.")
    known = list(dict.fromkeys([*ours, *params.estimators, *shelf_names()]))
    lists = (params.models, params.evaluation.permuted_models, params.explain.models)
    named = [
        name
        for names in (*lists, [params.audit.model, params.primary_model])
        for name in names or ()
        if name
    ]
    for name in spelled(named, known):
        require_known("model", name, known)


def kinds_in(sample: Sample) -> Kinds:
    return {name: type(modality) for name, modality in sample.modalities.items()}


def refusal(model: Model, sample: Sample, atlases: int, splits: Sequence[Split]) -> str | None:
    """Why the model cannot run on a cohort, if it cannot."""
    modalities = sample.modalities
    if (task := Question.of(sample.subjects).task) not in model.tasks:
        return f"is for {listed(model.tasks)} targets, and this one's task is {task}"
    if model.stacks and atlases == 1:
        return "needs several atlases, such as atlas=[aal,ck]"
    if lacking := [name for name in model.reads if name not in modalities]:
        return f"reads {listed(lacking)}, but this cohort has only {listed(list(modalities))} data"
    return model.refusal(modalities) or _too_few(model, sample.subjects, splits)


def _too_few(model: Model, subjects: pd.DataFrame, splits: Sequence[Split]) -> str | None:
    served = model.serves(subjects)
    having = counted(subjects[served], Question.of(subjects))
    who = f"needs {listed(model.reads)}, which {having} have"
    if are_too_few(subjects[served], subjects):
        return f"{who}: too few to learn from"
    if splits and not any(
        served[one.test].any() and model.can_learn(subjects, one) for one in splits
    ):
        return f"{who}: in no fold are there both some to test and enough to learn from"
    return None


def choose_models(
    params: Parameters, sample: Sample, atlases: int = 1, splits: Sequence[Split] = ()
) -> list[Model]:
    """The models that ``params`` name; or else the defaults that can run, and all declared ones."""
    modalities = kinds_in(sample)
    require_known_names(params, modalities)
    ours = built_in(modalities)
    possible = [name for name, one in ours.items() if not refusal(one, sample, atlases, splits)]
    for name, one in ours.items():
        would_run = not params.models and one.is_default and set(one.reads) <= set(modalities)
        if would_run and (reason := _too_few(one, sample.subjects, splits)):
            log.warning("%s is left out. It %s.", name, reason)
    defaults = [*(name for name in possible if ours[name].is_default), *params.estimators]
    names = spelled(params.models or defaults, [*ours, *params.estimators])
    names += [name for name in possible if (base := ours[name].stacks) and base.name in names]
    chosen = [ours[name] for name in ours if name in names]
    chosen += [
        adapt(name, params.estimators[name], list(modalities)) for name in names if name not in ours
    ]
    for model in chosen:
        if reason := refusal(model, sample, atlases, splits):
            raise StudyError(f"{model.name} {reason}. These can run: {', '.join(possible)}.")
    if params.primary_model:
        among([model for model in chosen if model.reads], [params.primary_model], "primary_model")
    return sorted(chosen, key=lambda model: model.rank)


def among(models: Sequence[Model], names: Iterable[str], parameter: str) -> list[Model]:
    """The models that a parameter names, which must all be among the given ones."""
    by_name = {model.name: model for model in models}
    names = spelled(names, by_name)
    if others := [name for name in names if name not in by_name]:
        raise StudyError(
            f"{parameter} has {others[0]}, but can only have {', '.join(by_name)} here."
        )
    return [by_name[name] for name in names]
