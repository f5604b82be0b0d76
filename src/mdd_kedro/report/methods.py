"""What was really done to this cohort, for the methods paragraph. Each step gives its own sentences."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from mdd_kedro.data.atlases.catalogue import TITLES
from mdd_kedro.harmonize.covariate_model import covariate_name, varying
from mdd_kedro.report.references import References
from mdd_kedro.report.results import Results
from mdd_kedro.validation.model import Study


def _joined(sentences: Iterable[list[str]]) -> str:
    return " ".join(dict.fromkeys(one for own in sentences for one in own))


def _atlas_title(results: Results) -> str | None:
    """``None`` if no modality uses the atlas."""
    modalities = results.sample.modalities.values()
    if results.atlas is None or not any(modality.uses_atlas for modality in modalities):
        return None
    return TITLES.get(results.atlas.name, results.atlas.name)


def context(results: Results, cite: References) -> dict[str, Any]:
    """The sentences are functions, so that their sources are numbered in the order of the text."""
    modalities = results.sample.modalities
    title = _atlas_title(results)
    checkup = results.tables["checkup"]
    named = list(map(covariate_name, results.params.covariates))
    study = Study(
        params=results.params,
        cite=cite,
        atlas=f"the {title} atlas" if title not in (None, "custom") else "",
        dataset=results.dataset,
        simulated=results.simulated,
        noted={
            str(k): n
            for k, n in checkup["check"][checkup["action"] == "noted"].value_counts().items()
        },
        stages=frozenset(step.stage for step in results.steps),
        models=results.models,
        modalities=modalities,
        logs=results.logs,
        question=results.legend.question,
        covariates=varying(results.subjects, list(dict.fromkeys(["site", *named, "motion"]))),
    )
    read = [name for name in modalities if any(name in model.reads for model in results.models)]
    titles = dict.fromkeys(modality.title for modality in modalities.values())
    without_atlas = ", ".join(titles if results.atlas else modalities)
    h = results.params.harmonization
    site = results.subjects["site"]
    return {
        "source": f"{title} atlas" if title else without_atlas,
        "read": read,
        "by_process": [
            name for name in ("age", "sex") if name in study.covariates and h.removes(name)
        ],
        "by_regression": [
            name for name in named if name in study.covariates and name not in ("age", "sex")
        ],
        "noted": study.noted,
        "cite": study.cite,
        "describe_modalities": lambda: _joined(
            results.sample.having(name)[name].describe(replace(study, name=name)) for name in read
        ),
        "describe_models": lambda: _joined(step.describe(study) for step in results.steps),
        "harmonises_signals": "harmonizers" in study.stages
        and any(
            modalities[name].network_input(results.params.harmonization) == "rows_from_signals"
            for name in read
        ),
        "has_training_sites": any(site.iloc[split.known].nunique() > 1 for split in results.splits),
    }
