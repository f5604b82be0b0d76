"""The report's charts. Each returns ``None`` when the study has nothing to show in it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mdd_kedro.evaluation.audit import PROTOCOLS
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.evaluation.subgroups import AGAINST_THE_REST, CLINICAL
from mdd_kedro.evaluation.yardstick import TITLES
from mdd_kedro.report.results import Results
from mdd_kedro.report.style import ACCENT, INK, MUTED, WARNING, add_legend, canvas
from mdd_kedro.validation.ablation import ALL_BUT, ALONE

_CURVES_IN_A_ROW = 5


def _rows(axes: Any, labels: list[str], chance: float | None) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    if chance is not None:
        axes.axvline(chance, color=MUTED, linestyle=":", linewidth=1)


def _interval(axes: Any, y: float, mean: float, low: float, high: float, colour: str) -> None:
    axes.plot([low, high], [y, y], color=colour, linewidth=2, solid_capstyle="round")
    axes.plot(mean, y, "o", color=colour, markersize=6)


def _chance(results: Results, metric: str) -> float:
    if metric == "balanced_accuracy":
        return 1 / len(results.legend.question.classes)
    return results.legend.metrics.chance


def overview(results: Results) -> Figure:
    metrics = results.legend.metrics.main
    figure, panels = canvas(0.9 + 0.3 * len(results.names), len(metrics), sharey=True)
    for axes, metric in zip(panels, metrics, strict=True):
        table = results.metric(metric)
        chance = _chance(results, metric)
        for y, model in enumerate(results.names):
            mean, low, high = table[["mean", "ci_low", "ci_high"]].to_numpy()[y]
            _interval(axes, y, mean, low, high, results.legend.colours[model])
            label = "\u2013" if np.isnan(mean) else f"{mean:.2f}"
            axes.annotate(label, (1.04, y), xycoords=("axes fraction", "data"), va="center")
        _rows(axes, [results.legend.titles[model] for model in results.names], chance)
        lowest = min(chance - 0.1, table["ci_low"].fillna(1).min() - 0.02)
        axes.set(title=TITLES[metric], xlim=(max(lowest, -1), 1.005))
    return figure


def folds(results: Results) -> Figure:
    metrics = fold_metrics(results.tables["all_predictions"], results.subjects)
    figure, panels = canvas(0.9 + 0.3 * len(results.names), 2, sharey=True)
    for axes, metric in zip(panels, results.legend.metrics.main[1:], strict=True):
        for y, model in enumerate(results.names):
            values = metrics.loc[metrics["model"] == model, metric]
            axes.scatter(
                values,
                y + np.linspace(-0.2, 0.2, len(values)),
                14,
                results.legend.colours[model],
                alpha=0.7,
                linewidths=0,
            )
            axes.plot(
                [values.mean()] * 2, [y - 0.35, y + 0.35], color=results.legend.colours[model]
            )
        _rows(
            axes,
            [results.legend.titles[model] for model in results.names],
            _chance(results, metric),
        )
        axes.set_title(f"{TITLES[metric]} of every fold")
    return figure


def learning_curves(results: Results) -> Figure | None:
    trained = [step for step in results.steps if "train_loss" in results.logs[step.key][0]]
    if not trained:
        return None
    chance = max(fit["chance_loss"] for step in trained for fit in results.logs[step.key])
    rows = -(-len(trained) // _CURVES_IN_A_ROW)
    figure, panels = canvas(2.5 * rows, -(-len(trained) // rows), rows, sharey=True)
    for unused in panels[len(trained) :]:
        unused.remove()
    for axes, step in zip(panels, trained, strict=False):
        for fit in results.logs[step.key]:
            epochs = np.arange(1, len(fit["train_loss"]) + 1)
            axes.plot(epochs, fit["train_loss"], color=MUTED, linewidth=0.7, alpha=0.6)
            axes.plot(epochs, fit["validation_loss"], color=ACCENT, linewidth=0.7, alpha=0.6)
            kept = [fit["chance_loss"], *fit["validation_loss"]][fit["best_epoch"]]
            axes.plot(fit["best_epoch"], kept, "o", color=ACCENT, markersize=3)
        axes.set(title=step.title, xlabel="Epoch", ylim=(0, 1.6 * chance))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    panels[0].set_ylabel(
        "Half the squared error" if results.legend.question.is_score else "Cross-entropy"
    )
    return figure


def _paired_bars(
    axes: Any,
    table: pd.DataFrame,
    colours: dict[str, str],
    chance: float | None,
    is_share: bool = True,
) -> None:
    height = 0.8 / len(colours)
    for i, (column, colour) in enumerate(colours.items()):
        offset = (i - (len(colours) - 1) / 2) * height
        bars = axes.barh(
            np.arange(len(table)) + offset, table[column], 0.9 * height, color=colour, label=column
        )
        axes.bar_label(bars, fmt="{:.0%}" if is_share else "{:.2f}", padding=3, size=8)
    _rows(axes, list(table.index), chance)
    axes.set(xlim=(0 if is_share else min(0, table.min().min() - 0.1), 1.07))
    if is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(axes.figure)


def site_recognition(results: Results) -> Figure | None:
    if (table := results.tables.get("site_recognition")) is None:
        return None
    names = {
        "before": "Before harmonisation",
        "after": "After harmonisation",
        "largest_site": "Guessing the largest site",
    }
    figure, (axes,) = canvas(0.9 + 0.65 * len(table))
    table = table.set_index(table["modality"]).rename(columns=names)
    _paired_bars(
        axes, table, dict(zip(names.values(), (WARNING, ACCENT, MUTED), strict=True)), None
    )
    axes.set_title("People whose site is recognised")
    return figure


def subgroups(results: Results) -> Figure:
    table = results.tables["subgroups"]
    table = table[table["model"] == results.lead]
    metrics = results.legend.metrics
    columns = [metrics.adjusted + end for end in ("", "_low", "_high")]
    sites = table[table["factor"] == "site"]
    others = table[~table["factor"].isin(["site", "all", AGAINST_THE_REST])]
    figure, panels = canvas(1.0 + 0.22 * max(len(sites), len(others)), 2, sharex=True)
    for axes, part, title in zip(panels, (sites, others), ("site", "subgroup"), strict=True):
        for y, (area, low, high) in enumerate(part[columns].to_numpy()):
            _interval(axes, y, area, low, high, results.legend.colours[results.lead])
        prefix = (part["factor"] + ": ").where(
            part["factor"].isin(["age", "modalities", *CLINICAL]), ""
        )
        counts = part["people"].astype(str)
        if results.legend.question.is_case_control:
            is_clinical = part["factor"].isin(CLINICAL)
            counts = counts.mask(
                is_clinical, part["patients"].astype(int).astype(str) + " patients"
            )
        labels = prefix + part["level"].str[:28] + " (" + counts + ")"
        _rows(axes, list(labels), metrics.chance)
        axes.set(
            title=f"{TITLES[metrics.adjusted]} by {title}", xlim=(2 * metrics.chance - 1, 1.02)
        )
    return figure


def modality_ablation(results: Results) -> Figure | None:
    if (table := results.tables.get("modality_ablation")) is None:
        return None
    metrics = results.legend.metrics
    name = TITLES[metrics.adjusted]
    table = table[
        (table["metric"] == metrics.adjusted) & (table["model"] == table["model"].iloc[0])
    ]
    names = list(table["modality"].dropna().unique())
    figure, panels = canvas(1.2 + 0.3 * len(names), 2, sharey=True)
    contents = (
        (ALONE, ["mean", "ci_low", "ci_high"], metrics.chance, f"{name} with this alone"),
        (ALL_BUT, ["loss", "loss_low", "loss_high"], 0, f"{name} lost without it"),
    )
    for axes, (how, columns, chance, title) in zip(panels, contents, strict=True):
        own = table[table["variant"] == how].set_index("modality").reindex(names)
        for y, (mean, low, high) in enumerate(own[columns].to_numpy()):
            _interval(axes, y, mean, low, high, ACCENT)
        _rows(axes, names, chance)
        axes.set_title(title)
    panels[0].axvline(table["mean"].iloc[0], color=INK, linewidth=1)
    return figure


def training_size(results: Results) -> Figure | None:
    if (table := results.tables.get("learning_curve")) is None:
        return None
    figure, (axes,) = canvas(3.2)
    metrics = results.legend.metrics
    for model, own in table[table["metric"] == metrics.adjusted].groupby("model", sort=False):
        colour = results.legend.colours[str(model)]
        title = results.legend.titles[str(model)]
        axes.fill_between(
            own["n_train"], own["ci_low"], own["ci_high"], color=colour, alpha=0.1, lw=0
        )
        axes.plot(own["n_train"], own["mean"], "o-", color=colour, markersize=4, label=title)
    axes.axhline(metrics.chance, color=MUTED, linestyle=":", linewidth=1)
    axes.set(xlabel="Training subjects in a fold", ylabel=TITLES[metrics.adjusted], xlim=(0, None))
    add_legend(figure)
    return figure


def atlases(results: Results) -> Figure | None:
    if (table := results.tables.get("atlas_comparison")) is None:
        return None
    metrics = results.legend.metrics
    by_atlas = table[table["metric"] == metrics.adjusted].groupby("atlas", sort=False)
    figure, panels = canvas(
        0.9 + 0.3 * len(results.names), by_atlas.ngroups, sharex=True, sharey=True
    )
    for axes, (atlas, part) in zip(panels, by_atlas, strict=True):
        for y, (model, mean, low, high) in enumerate(
            part[["model", "mean", "ci_low", "ci_high"]].to_numpy()
        ):
            _interval(axes, y, mean, low, high, results.legend.colours[model])
        _rows(axes, [results.legend.titles[model] for model in part["model"]], metrics.chance)
        axes.set_title(f"{TITLES[metrics.adjusted]}, {atlas}")
    return figure


def audit(results: Results) -> Figure | None:
    if (table := results.tables.get("audit")) is None:
        return None
    metric = results.legend.metrics.audited[0]
    classes = results.legend.question.classes
    wide = (
        table.pivot_table(metric, "protocol", "labels", sort=False)
        .rename(index=PROTOCOLS)
        .add_suffix(" labels")
    )
    figure, (axes,) = canvas(0.9 + 0.42 * len(wide))
    _paired_bars(
        axes,
        wide,
        {"real labels": MUTED, "shuffled labels": WARNING},
        1 / len(classes) if classes else 0,
        bool(classes),
    )
    axes.set_title(f"INVALID AS RESULTS: {metric}", color=WARNING)
    return figure


CHARTS = (
    overview,
    site_recognition,
    folds,
    learning_curves,
    modality_ablation,
    training_size,
    subgroups,
    atlases,
    audit,
)
