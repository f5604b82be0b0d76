"""Nodes that make the report and print the results."""

import logging
from dataclasses import replace
from pathlib import Path

from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import Entry, Record, Task
from mdd_kedro.evaluation.tables import overview
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.pipelines.fitting import Fits
from mdd_kedro.pipelines.plan import Plan, Tables
from mdd_kedro.report.results import Results
from mdd_kedro.validation.model import all_code, lead_model, with_needs, with_stacked

log = logging.getLogger(__name__)

Files = dict[str, Path]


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
    plan: Plan, cache: Stage, atlases: Entries, fits: Fits, **tables: Tables
) -> Entries:
    """Draw the figures, and write each atlas's page."""
    steps = with_needs(with_stacked(plan.models))
    settings = plan.params.where(lambda use: use.reported)
    tasks = {}
    for atlas, data in plan.data.items():
        own = {name: by_atlas[atlas] for name, by_atlas in tables.items() if atlas in by_atlas}
        entries = {
            step.key: [fits.entry(one, step) for one in plan.partitions_of(atlas, step)]
            for step in steps
        }
        fit_keys = [entry.key for of_step in entries.values() for entry in of_step]
        key = fingerprint(own, data.key, atlas, fit_keys, settings)
        arguments = (replace(plan, data={atlas: data}), atlases[atlas], entries, own)
        tasks[atlas] = Task(key, _render, arguments, code=all_code(steps))
    return cache.run(tasks)


def publish_reports(rendered: Entries) -> tuple[Files, dict[str, list[Path]], Files, Files]:
    def named(name: str) -> Files:
        files = {atlas: entry.path / name for atlas, entry in rendered.items()}
        return {atlas: file for atlas, file in files.items() if file.exists()}  # a score has no ROC

    figures = {
        atlas: [*entry.path.glob("*.png"), *entry.path.glob("*.pdf")]
        for atlas, entry in rendered.items()
    }
    return named("report.html"), figures, named("overview.png"), named("roc.png")


def show_results(
    plan: Plan, summaries: Tables, verdicts: Tables, predictions: Tables, reports: Files, _: object
) -> None:
    for atlas, summary in summaries.items():
        judged = verdicts[atlas].set_index("model")["reason"]
        of_lead = judged.filter([lead_model(plan.models, plan.subjects).name])
        lead = [f"{model}: {why}\n" for model, why in of_lead.items()]
        log.info(
            "\n%sStudy %s, %s: means over %d folds\n%s\n\n%sReport: %s\nTables and figures: %s",
            "SIMULATED DATA. " * plan.simulated,
            plan.params.study,
            f"atlas {atlas}" if plan.data[atlas].uses_atlas else "no atlas",
            len(plan.splits),
            overview(summary, verdicts[atlas], predictions[atlas], yardstick(plan.subjects)),
            "".join(lead),
            reports[atlas],
            reports[atlas].parent,
        )
