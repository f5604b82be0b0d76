"""Puts figures, tables and the methods paragraph together as ``report.html``."""

import math
import warnings
from pathlib import Path
from typing import Any

import matplotlib as mpl
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from mdd_kedro.data.cohort.people import first_scans
from mdd_kedro.errors import listed
from mdd_kedro.estimators.registry import built_in, kinds_in
from mdd_kedro.evaluation.audit import PROTOCOLS
from mdd_kedro.evaluation.design import examine_design
from mdd_kedro.evaluation.metrics import with_people
from mdd_kedro.evaluation.subgroups import AGAINST_THE_REST
from mdd_kedro.evaluation.verdicts import EVIDENCE
from mdd_kedro.evaluation.yardstick import TITLES
from mdd_kedro.modalities.kinds import PAPERS
from mdd_kedro.modalities.matrices import Matrices
from mdd_kedro.report import characteristics, contents, layout, methods, style
from mdd_kedro.report.brains import explanation_figures
from mdd_kedro.report.figures import CHARTS
from mdd_kedro.report.invocation import invocation
from mdd_kedro.report.legend import Legend
from mdd_kedro.report.prediction_figures import prediction_figures
from mdd_kedro.report.references import References
from mdd_kedro.report.results import Results
from mdd_kedro.validation.splits import has_fixed_folds


def _number(value: float, form: str = ".2f") -> str:
    return "\u2013" if math.isnan(value) else format(value, form).replace("-", "\u2212")


def _value(value: float) -> str:
    """In a target's own units, whatever their size."""
    return _number(value, ",.0f" if abs(value) >= 100 else "#.3g").rstrip(".")


def _percent(value: float, digits: int = 1) -> str:
    return _number(value, f".{digits}%")


def templates(legend: Legend) -> Environment:
    environment = Environment(
        loader=PackageLoader("mdd_kedro.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "percent": _percent,
        "p": lambda p: "< 0.001" if p < 0.001 else _number(p, ".3f"),
        "listed": listed,
        "value": _value,
        "name": legend.titles.__getitem__,
    }
    environment.globals |= {"q": legend.question, "m": legend.metrics, "titles": TITLES}
    environment.globals["numbered"] = layout.Numbers()
    environment.tests["known"] = math.isfinite
    return environment


def _pictures(results: Results, captions: dict[str, str]) -> dict[str, Figure]:
    """What the modalities draw of themselves. ``captions`` gets theirs."""
    figures = {}
    for name in results.sample.modalities:
        modality = results.sample.having(name)[name]
        figure = style.blank()
        if caption := modality.draw(figure, results.atlas):
            file = (name in PAPERS and modality.figure_name) or f"data_{name}"
            figures[file] = figure
            captions[file] = f"Modality {name} ({modality.title}). {caption}"
    return figures


def _context(results: Results) -> dict[str, Any]:
    tables = {
        name: table.to_dict("records")
        for name, table in results.tables.items()
        if name
        not in ("checkup", "all_predictions", "cross_attention_weights", "connection_importance")
    }
    if "group_differences" in tables:
        tables["group_differences"] = contents.leading_differences(results)
    verdicts = {row["model"]: row for row in tables["verdicts"]}
    followed, untested = contents.followed_confounds(results)
    return {
        "r": results,
        "people": len(first_scans(results.subjects)),
        "design": examine_design(results.scored_by(results.lead)),
        "verdicts": verdicts,
        "with_evidence": [model for model, row in verdicts.items() if row["verdict"] == EVIDENCE],
        "followed": followed,
        "untested": untested,
        "p": results.params,
        "tables": tables,
        "sites": contents.site_table(results),
        "sex_shown": contents.sex_shown(results.subjects),
        "modalities": contents.modality_table(results),
        "is_incomplete": not all(
            results.sample.has(name).all() for name in results.sample.modalities
        ),
        "flow": contents.cohort_flow(results),
        "cautions": contents.cautions(results),
        "models": {row["model"]: row for row in contents.model_table(results)},
        "comparisons": contents.lead_comparisons(results),
        "uncorrected": contents.uncorrected_subjects(results),
        "fixed_folds": has_fixed_folds(results.subjects),
        "grouped": "group" in results.subjects,
        "untrained_vits": contents.untrained_vits(results),
        "best": contents.best_other_model(results),
        "fold_sizes": contents.fold_sizes(results),
        "characteristics": characteristics.by_group(results.subjects),
        "matrices": [
            name for name, one in results.sample.modalities.items() if isinstance(one, Matrices)
        ],
        "protocols": PROTOCOLS,
        "against_the_rest": AGAINST_THE_REST,
        "audited": "audit" in tables
        and built_in(kinds_in(results.sample))[tables["audit"][0]["model"]].title,
        "command": invocation(results),
        "versions": contents.versions(),
    }


def render_report(results: Results, folder: Path | None = None) -> str:
    """Return the page. Given a folder, also write there each figure as PNG and PDF, and the references."""
    tested = with_people(results.first_repeat, results.subjects)

    captions: dict[str, str] = {}

    def charts() -> dict[str, Figure]:
        drawn = {chart.__name__: figure for chart in CHARTS if (figure := chart(results))}
        drawn |= prediction_figures(
            tested, results.tables["calibration"], results.lead, results.legend
        )
        return (
            drawn
            | explanation_figures(results.tables, results.legend)
            | _pictures(results, captions)
        )

    with mpl.rc_context(style.RC), warnings.catch_warnings():
        # A site may be named in a script that the font lacks. The tables show it.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        images = style.pictures(charts, results.simulated, folder)
    cite = References()
    page = (
        templates(results.legend)
        .get_template("report.html")
        .render(
            _context(results) | methods.context(results, cite),
            images=images,
            pictures=captions,
            slopes=characteristics.calibration_slopes(tested),
        )
    )
    if folder:
        (folder / "references.bib").write_text(cite.as_bibtex(), "utf-8")
    return layout.finished(page)
