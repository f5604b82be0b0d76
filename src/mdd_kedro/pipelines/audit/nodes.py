import logging
from pathlib import Path
from typing import Any

import pandas as pd

from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.engine.store import Record, Task
from mdd_kedro.errors import StudyError
from mdd_kedro.estimators.graph_networks import GraphNetwork
from mdd_kedro.estimators.registry import among, built_in, kinds_in, refusal
from mdd_kedro.evaluation import audit
from mdd_kedro.evaluation.yardstick import TITLES, yardstick
from mdd_kedro.parameters import Parameters
from mdd_kedro.pipelines.plan import AtlasData, Plan, Tables

log = logging.getLogger(__name__)


def _model(plan: Plan) -> GraphNetwork:
    """The one that ``audit.model`` names, or else the study's first network."""
    sample = next(iter(plan.data.values())).open()
    possible = {
        name: one
        for name, one in built_in(kinds_in(sample)).items()
        if isinstance(one, GraphNetwork) and not refusal(one, sample, 1, plan.splits)
    }
    if not possible:
        raise StudyError("The audit trains a graph network, and no modality here has regions.")
    if plan.params.audit.model:
        (named,) = among(list(possible.values()), [plan.params.audit.model], "audit.model")
        return possible[named.name]
    in_study = [model.name for model in plan.models if model.name in possible]
    return possible[(in_study or list(possible))[0]]


def _run(
    _: Path,
    data: AtlasData,
    model: GraphNetwork,
    params: Parameters,
    labels: str,
    fit: tuple[str, int],
) -> Record:
    from mdd_kedro.evaluation.shortcuts import Audit

    rows = Audit(data.open(), model, params, labels == "shuffled").run(*fit)
    return Record(meta={"rows": [row | {"labels": labels} for row in rows]})


def run_shortcuts(plan: Plan, cache: Stage) -> Entries:
    """Fit one network under each protocol, with real and with shuffled labels."""
    model = _model(plan)
    folds = plan.params.audit.folds
    tasks = {}
    for atlas, data in plan.data.items():
        refit = plan.refit_key(atlas, [model])
        for labels in ("real", "shuffled"):
            for fit in audit.fits(model, folds):
                key = fingerprint(refit, folds, labels, fit)
                arguments = (data, model, plan.params, labels, fit)
                tasks[f"{atlas}/{labels}/{fit[0]}/{fit[1]}"] = Task(
                    key, _run, arguments, with_torch=True
                )
    log.info(
        "Cost: the audit trains %s from scratch %d times, about %.0f times the work of "
        "cross-validating that model. Ctrl-C stops it and keeps what is finished.",
        model.name,
        len(tasks),
        len(tasks) / len(plan.partitions(model)),
    )
    return cache.run(tasks)


def tabulate_audit(plan: Plan, fits: Entries) -> Tables:
    """Set side by side what each protocol would have reported."""
    tables = {}
    for atlas in plan.data:
        rows = [
            row
            for name, entry in fits.items()
            if name.startswith(f"{atlas}/")
            for row in entry.meta["rows"]
        ]
        tables[atlas] = audit.tabulate(pd.DataFrame(rows), yardstick(plan.subjects)).assign(
            model=_model(plan).name, data=plan.origin
        )
    return tables


def show_audit(plan: Plan, tables: Tables, records: dict[str, dict[str, Any]]) -> bool:
    """Print the audit, and say whether there is a report that lacks it."""
    metric = yardstick(plan.subjects).audited[0]
    form = "{:.1%}" if metric == "accuracy" else "{:.2f}"
    for atlas, table in tables.items():
        wide = table.pivot_table(metric, "protocol", "labels", sort=False).rename(
            index=audit.PROTOCOLS
        )
        log.info(
            "\nINVALID AS RESULTS. %s that each protocol would report (%s data, %s):\n%s\nSaved in %s",
            TITLES[metric],
            table["data"][0],
            atlas,
            wide.rename_axis(index=None).to_string(float_format=form.format),
            Path(records[atlas]["folder"], "audit.csv"),
        )
    return all(Path(record["folder"], "report.html").exists() for record in records.values())
