"""Nodes that make the report and print the results."""

import logging
from dataclasses import replace
from pathlib import Path

from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.datasets.results import Earlier
from mdd_kedro.datasets.tracking import Attachment
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import Entry, Record, Task
from mdd_kedro.evaluation.tables import overview
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.pipelines.fitting import Fits
from mdd_kedro.pipelines.fusion.tracking import run_key
from mdd_kedro.pipelines.plan import Plan, Tables
from mdd_kedro.report.results import Results
from mdd_kedro.validation.model import all_code, lead_model, with_needs, with_stacked

log = logging.getLogger(__name__)

Files = dict[str, Path]

_ATTACHED = ("report.html", "summary.csv", "verdicts.csv")

OF_OTHER_PIPELINES = (
    "audit",
    "learning_curve",
    "region_importance",
    "connection_importance",
    "modality_importance",
    "network_importance",
    "cross_attention_weights",
    "group_differences",
    "network_components",
)
"""The tables that the report shows if they are there."""


def _render(
    workspace: Path, plan: Plan, atlas: Entry, fits: dict[str, list[Entry]], tables: Tables
) -> Record:
    from mdd_kedro.report.page import render_report

    (data,) = plan.data.values()
    results = Results(
        params=plan.params,
        atlas=Atlas.from_arrays(atlas.arrays()),
        dataset=plan.kind,
        simulated=plan.simulated,
        sample=data.open(),
        splits=plan.splits,
        models=plan.models,
        logs={key: [entry.meta for entry in entries] for key, entries in fits.items()},
        tables=tables,
    )
    (workspace / "report.html").write_text(render_report(results, workspace), "utf-8")
    return Record()


def render_reports(
    plan: Plan, cache: Stage, fits: Fits, earlier_results: Earlier, **tables: Tables
) -> Entries:
    """Draw the figures, and write each atlas's page."""
    steps = with_needs(with_stacked(plan.models))
    settings = plan.params.where(lambda use: use.reported)
    tables = {
        name: own for name, own in earlier_results.items() if name in OF_OTHER_PIPELINES
    } | tables
    tasks = {}
    for atlas, data in plan.data.items():
        own = {name: by_atlas[atlas] for name, by_atlas in tables.items() if atlas in by_atlas}
        own["checkup"] = plan.checkup
        entries = {
            step.key: [fits.entry(one, step) for one in plan.partitions_of(atlas, step)]
            for step in steps
        }
        fit_keys = [entry.key for of_step in entries.values() for entry in of_step]
        key = fingerprint(own, data.key, atlas, fit_keys, settings)
        arguments = (replace(plan, data={atlas: data}), plan.atlases[atlas], entries, own)
        tasks[atlas] = Task(key, _render, arguments, code=all_code(steps))
    return cache.run(tasks)


def publish_reports(rendered: Entries) -> tuple[Files, Files, dict[str, list[Path]], Files, Files]:
    """Copy the page, its references and its figures to the results."""

    def named(name: str) -> Files:
        files = {atlas: entry.path / name for atlas, entry in rendered.items()}
        return {atlas: file for atlas, file in files.items() if file.exists()}  # a score has no ROC

    figures = {
        atlas: [*entry.path.glob("*.png"), *entry.path.glob("*.pdf")]
        for atlas, entry in rendered.items()
    }
    return (
        named("report.html"),
        named("references.bib"),
        figures,
        named("overview.png"),
        named("roc.png"),
    )


def attach_results(
    plan: Plan, fits: Fits, rendered: Entries, references: Files, _: object
) -> list[Attachment]:
    """Give each model's MLflow run the report, its figures, the summary and the verdicts."""
    attachments = []
    for atlas, published in references.items() if plan.params.tracking.enabled else ():
        files: dict[Path, str | None] = {published.with_name(name): None for name in _ATTACHED}
        files |= dict.fromkeys(sorted(rendered[atlas].path.glob("*.png")), "figures")
        for model in plan.models:
            key = run_key(plan, fits, atlas, model)
            attachments.append(Attachment(key, fingerprint(key, rendered[atlas].key), files))
    return attachments


def show_results(
    plan: Plan,
    summaries: Tables,
    verdicts: Tables,
    predictions: Tables,
    references: Files,
    *_: object,
) -> None:
    """Print the main figures, and say where the report is."""
    for atlas, summary in summaries.items():
        judged = verdicts[atlas].set_index("model")["reason"]
        of_lead = judged.filter([lead_model(plan.models, plan.subjects, plan.params).name])
        lead = [f"{model}: {why}\n" for model, why in of_lead.items()]
        log.info(
            "\n%sStudy %s, %s: means over %d folds\n%s\n\n%sReport: %s\nTables and figures: %s",
            "SIMULATED DATA. " * plan.simulated,
            plan.params.study,
            f"atlas {atlas}" if plan.data[atlas].uses_atlas else "no atlas",
            len(plan.splits),
            overview(summary, verdicts[atlas], predictions[atlas], yardstick(plan.subjects)),
            "".join(lead),
            references[atlas].with_name("report.html"),
            references[atlas].parent,
        )
