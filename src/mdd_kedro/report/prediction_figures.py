"""Charts of predictions against labels, for a study and for new people. Rows are ``with_people``'s."""

from textwrap import fill, shorten
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix, roc_curve

from mdd_kedro.data.cohort.question import contrasts
from mdd_kedro.report.legend import Legend
from mdd_kedro.report.style import INK, MUTED, add_legend, canvas


def _diagonal(axes: Any, at: float = 0.5) -> None:
    axes.axline((at, at), slope=1, color=MUTED, linestyle=":", linewidth=1)


def _look(model: str, lead: str, legend: Legend) -> dict[str, Any]:
    return {"color": legend.colours[model], "linewidth": 2.2 if model == lead else 1.1}


def _roc(table: pd.DataFrame, bins: pd.DataFrame, lead: str, legend: Legend) -> Figure:
    """A curve for each model; or, of several classes, for each class under the first model."""
    question = legend.question
    if question.is_binary:
        lines = [
            (
                legend.titles[str(model)],
                part,
                bins[bins["model"] == model],
                _look(str(model), lead, legend),
            )
            for model, part in table.groupby("model", sort=False)
        ]
        observed = f"Share who are {question.ones}"
    else:
        parts = contrasts(table[table["model"] == lead])
        of_lead = bins[bins["model"] == lead]
        lines = [
            (
                f"{question.target}: {name}",
                part,
                of_lead[of_lead["class"] == name],
                {"color": f"C{i}"},
            )
            for i, (name, part) in enumerate(zip(question.classes, parts, strict=True))
            if part["label"].any()
        ]
        observed = "Share who are of the class"
    figure, (curves, calibration) = canvas(3.7, 2)
    for title, part, own, look in lines:
        curves.plot(*roc_curve(part["label"], part["probability"])[:2], label=title, **look)
        calibration.plot(own["predicted"], own["observed"], marker="o", markersize=3, **look)
    for axes in (curves, calibration):
        _diagonal(axes)
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    whose = "" if question.is_binary else f", {legend.titles[lead]}"
    curves.set(title=f"ROC{whose}", xlabel="1 - specificity", ylabel="Sensitivity")
    calibration.set(title="Calibration", xlabel="Predicted probability", ylabel=fill(observed, 45))
    add_legend(figure)
    return figure


def _confusion(table: pd.DataFrame, lead: str, legend: Legend) -> Figure:
    question = legend.question
    own = table[table["model"] == lead]
    counts = confusion_matrix(own["label"], own["decision"], labels=question.shown_labels)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    names = [shorten(question.classes[i], 30, placeholder="…") for i in question.shown_labels]
    figure, (axes,) = canvas(1.4 + 0.42 * len(names))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect=0.45)
    for (row, column), count in np.ndenumerate(counts):
        share = shares[row, column]
        text = f"{count} ({share:.0%})" if len(names) < 9 else str(count)
        axes.text(
            column, row, text, ha="center", va="center", color="white" if share > 0.6 else INK
        )
    axes.set_xticks(range(len(names)), [fill(name, 12) for name in names])
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set(
        title=legend.titles[lead], xlabel="Decision", ylabel=fill(f"True {question.target}", 18)
    )
    return figure


def _predicted_against_observed(
    table: pd.DataFrame, bins: pd.DataFrame, lead: str, legend: Legend
) -> Figure:
    target = legend.question.target
    own = table[table["model"] == lead]
    figure, (people, calibration) = canvas(3.7, 2)
    people.scatter(
        own["label"],
        own["prediction"],
        12,
        legend.colours[lead],
        alpha=0.45,
        linewidths=0,
        rasterized=True,
    )
    people.set(title=legend.titles[lead], xlabel=f"Observed {target}", ylabel=f"Predicted {target}")
    ends = own[["label", "prediction"]].to_numpy()
    margin = 0.04 * np.ptp(ends)
    limits = (ends.min() - margin, ends.max() + margin)
    people.set(xlim=limits, ylim=limits)
    for model in map(str, table["model"].unique()):
        part = bins[bins["model"] == model]
        look = _look(model, lead, legend) | {"marker": "o", "markersize": 3}
        calibration.plot(part["predicted"], part["observed"], label=legend.titles[model], **look)
    calibration.set(title="Calibration", xlabel=f"Predicted {target}", ylabel="Mean observed")
    for axes in (people, calibration):
        _diagonal(axes, own["label"].mean())
    add_legend(figure)
    return figure


def prediction_figures(
    table: pd.DataFrame, bins: pd.DataFrame, lead: str, legend: Legend
) -> dict[str, Figure]:
    """By their names. ``bins`` are the rows of ``calibration.csv``."""
    if legend.question.is_score:
        return {"predicted": _predicted_against_observed(table, bins, lead, legend)}
    return {"roc": _roc(table, bins, lead, legend), "confusion": _confusion(table, lead, legend)}
