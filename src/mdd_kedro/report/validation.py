"""The external-validation page, for new people whose labels are known."""

from functools import partial
from typing import Any

import matplotlib as mpl
import pandas as pd

from mdd_kedro.data.cohort.question import count_classes
from mdd_kedro.evaluation.metrics import with_people
from mdd_kedro.evaluation.subgroups import calibration
from mdd_kedro.report import layout, style
from mdd_kedro.report.legend import Legend
from mdd_kedro.report.page import templates
from mdd_kedro.report.prediction_figures import prediction_figures


def validation_page(
    predictions: pd.DataFrame,
    subjects: pd.DataFrame,
    results: pd.DataFrame,
    flags: pd.DataFrame,
    card: dict[str, Any],
    simulated: bool,
    legend: Legend,
) -> str:
    bins = calibration(predictions, subjects)
    lead = predictions["model"].iloc[0]
    draw = partial(prediction_figures, with_people(predictions, subjects), bins, lead, legend)
    with mpl.rc_context(style.RC):
        images = style.pictures(draw, simulated)
    scored = subjects[
        subjects["subject_id"].isin(predictions["subject_id"][predictions["model"] == lead])
    ]
    overall = results["factor"] == "all"
    return layout.finished(
        templates(legend)
        .get_template("validation.html")
        .render(
            simulated=simulated,
            study=card["study"],
            overall=results[overall].to_dict("records"),
            groups=results[~overall].to_dict("records"),
            cross_validated={
                row["model"]: row["mean"]
                for row in card["results"]
                if row["metric"] == legend.metrics.plain
            },
            flags=flags.groupby("flag")["subject_id"].nunique().to_dict(),
            images=images,
            counts=count_classes(scored),
        )
    )
