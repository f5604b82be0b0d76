import logging
from pathlib import Path
from typing import Any

from mdd_kedro.bundle import Bundle, Prediction
from mdd_kedro.bundle.flags import TRAINED_ON
from mdd_kedro.data.cohort.choices import apply_choices
from mdd_kedro.data.cohort.people import unit_numbers
from mdd_kedro.data.cohort.records import Cohort
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.errors import StudyError
from mdd_kedro.evaluation.design import examine_design
from mdd_kedro.evaluation.populations import in_order, populations
from mdd_kedro.evaluation.subgroups import subgroup_results
from mdd_kedro.evaluation.verdicts import with_verdicts
from mdd_kedro.parameters import ExplainParams, Parameters
from mdd_kedro.report.legend import Legend
from mdd_kedro.validation.predictions import TRAINING_MEAN

log = logging.getLogger(__name__)

Records = dict[str, dict[str, Any]]


def open_inputs(
    bundles: list[Path], cohorts: list[Path], parameters: dict[str, Any]
) -> tuple[Bundle, Cohort]:
    """Load the bundle, and read the table of new people."""
    if not (bundles and cohorts):
        raise StudyError("This pipeline needs --params bundle=<folder>,cohort=<table or folder>.")
    params = Parameters.model_validate(parameters)
    bundle = Bundle.load(bundles[0], params.device, params.trust)
    cohort = bundle.read_cohort(cohorts[0], params.inputs, params.modalities)
    apply_choices(cohort, params)
    return bundle, cohort


def score_people(
    bundle: Bundle, cohort: Cohort, parameters: dict[str, Any]
) -> tuple[Prediction, Records]:
    """Score the new people with each model that their data allow."""
    params = Parameters.model_validate(parameters)
    scored = bundle.predict(cohort, params.structural_tables, params.models)
    record = {
        "format": 1,
        "fingerprint": fingerprint(
            scored.predictions, scored.flags, scored.exclusions, scored.sample.subjects
        ),
        "simulated": cohort.simulated or bundle.description["card"]["simulated"],
        "bundle": params.bundle,
        "cohort": params.cohort,
    }
    return scored, {bundle.description["atlas"]: record}


def _validate(bundle: Bundle, scored: Prediction, simulated: bool) -> tuple[Any, Any]:
    """Compare with known labels, leaving out anyone who was trained on, or whose family was."""
    from mdd_kedro.report.validation import validation_page

    subjects = scored.sample.subjects
    seen = subjects["subject_id"].isin(
        scored.flags["subject_id"][scored.flags["flag"] == TRAINED_ON]
    )
    seen = seen.groupby(unit_numbers(subjects)).transform("any")
    subjects = subjects[subjects["label"].notna() & ~seen]
    question = bundle.question
    if not question.is_score:
        subjects = subjects.astype({"label": int})
    known = subjects[["subject_id", "site"]].assign(
        label=question.named(subjects["label"].to_numpy())
    )
    predictions = scored.predictions.merge(known)
    if question.is_score:
        usual = bundle.description["training"]["usual"]
        predictions[TRAINING_MEAN] = [usual[model][0] for model in predictions["model"]]
    predictions = predictions[predictions.groupby("model")["label"].transform("nunique") > 1]
    if predictions.empty:
        return None, None
    parts = [
        with_verdicts(subgroup_results(*one), examine_design(one.subjects))
        for one in populations(predictions, subjects, bundle.description["reads"])
    ]
    results = in_order(parts, bundle.models)
    results = results.assign(
        overlap_checked=scored.overlap_checked, data="simulated" if simulated else "real"
    )
    models = [bundle.model(name) for name in predictions["model"].unique()]
    legend = Legend.of(models, bundle.question)
    card = bundle.description["card"]
    return results, validation_page(
        predictions, subjects, results, scored.flags, card, simulated, legend
    )


def tabulate_scores(
    bundle: Bundle, scored: Prediction, records: Records, params: ExplainParams
) -> list[dict[str, Any]]:
    """Write the scores and flags, and validate them where the labels are known."""
    ((atlas, record),) = records.items()
    model = params.models[0] if params.models else None
    explanation = bundle.explain(scored, params.subject, model) if params.subject else None
    validation, page = _validate(bundle, scored, record["simulated"])
    flags = scored.flags.groupby("flag")["subject_id"].nunique()
    log.info(
        "%sScored %d people; %d could not be scored. Flags: %s.\nResults%s: %s",
        "SIMULATED. " * record["simulated"],
        len(scored.sample),
        len(scored.exclusions),
        ", ".join(f"{flag} ({n})" for flag, n in flags.items()) or "none",
        " and new_validation.html" if page else "",
        Path(record["folder"], "new_predictions.csv"),
    )
    if validation is not None:
        log.info("%s: %s. %s", *validation.iloc[0][["model", "verdict", "reason"]])
    contents = (
        scored.predictions,
        scored.flags,
        scored.exclusions,
        explanation,
        validation,
        page,
    )
    return [{} if content is None else {atlas: content} for content in contents]


def calibrate_sites(bundle: Bundle, reference: Cohort, tables: list[str]) -> dict[str, Bundle]:
    """Extend the bundle to the sites of the reference scans."""
    return {bundle.description["atlas"]: bundle.calibrate(reference, tables)}
