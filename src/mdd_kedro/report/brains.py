"""Figures of what drove a model: glass brains, connectomes and cross-attention."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mdd_kedro.report.legend import Legend
from mdd_kedro.report.style import ACCENT, INK, add_legend, canvas

_CONNECTIONS_DRAWN = 40


def _title(model: str, modality: str, what: str, stable: bool) -> str:
    return f"{model}: {modality} {what}" + ("" if stable else " (UNSTABLE across folds)")


def _glass_brain(regions: pd.DataFrame, title: str) -> Figure:
    from nilearn.plotting import plot_markers

    figure, (axes,) = canvas(2.8)
    regions = regions.sort_values("importance")
    value = regions["importance"].clip(lower=0).to_numpy()
    largest = max(value.max(), 1e-12)
    coordinates = regions[["x", "y", "z"]].to_numpy()
    plot_markers(
        value,
        coordinates,
        3 + 70 * value / largest,
        "YlOrRd",
        0,
        largest,
        axes=axes,
        display_mode="ortho",
    )
    figure.text(0.01, 0.97, title, va="top", size=10, wrap=True)
    return figure


def _connectome(connections: pd.DataFrame, title: str) -> Figure:
    from nilearn.plotting import plot_connectome

    top = connections.nsmallest(_CONNECTIONS_DRAWN, "rank")
    ends = np.vstack([top[[f"{axis}_{i}" for axis in "xyz"]].to_numpy(float) for i in (1, 2)])
    points, node = np.unique(ends, axis=0, return_inverse=True)
    matrix = np.zeros((len(points), len(points)))
    is_signed = "pattern" in top and top["pattern"].notna().all()
    signs = np.sign(top["pattern"]) if is_signed else 1
    matrix[node[: len(top)], node[len(top) :]] = signs * top["importance"].clip(lower=0)
    largest = max(np.abs(matrix).max(), 1e-12)
    figure, (axes,) = canvas(2.8)
    look = {
        "edge_cmap": "coolwarm" if is_signed else "YlOrRd",
        "edge_vmin": -largest if is_signed else 0,
        "edge_vmax": largest,
        "edge_kwargs": {"linewidth": 1.4},
    }
    plot_connectome(matrix + matrix.T, points, INK, 8, axes=axes, colorbar=True, **look)
    figure.text(0.01, 0.97, title, va="top", size=10, wrap=True)
    return figure


def _attention(table: pd.DataFrame) -> Figure:
    count = table["queries"].nunique()
    figure, panels = canvas(3.6 * -(-count // 2), 2, -(-count // 2))
    for unused in panels[count:]:
        unused.remove()
    for axes, (queries, part) in zip(panels, table.groupby("queries"), strict=False):
        keys = ", ".join(part["keys"].unique())
        matrix = (
            part["attention"].to_numpy().reshape(round(part["attention"].sum()), -1)
        )  # rows sum to 1
        figure.colorbar(axes.imshow(matrix, cmap="Blues", aspect="auto"), label="Attention weight")
        axes.set(
            title="Attention, not importance",
            xlabel=f"{keys} node attended to",
            ylabel=f"{queries} node attending",
        )
    return figure


def _networks(table: pd.DataFrame, title: str) -> Figure:
    figure, (axes,) = canvas(1.0 + 0.22 * len(table))
    places = np.arange(len(table))
    axes.barh(places, table["share"], color=ACCENT, label="Share of importance")
    axes.plot(
        table["share_of_regions"], places, "|", color=INK, markersize=11, label="Share of regions"
    )
    axes.set_yticks(places, table["network"])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.set_title(title)
    add_legend(figure)
    return figure


def _network_figures(tables: dict[str, pd.DataFrame], legend: Legend) -> dict[str, Figure]:
    """Importance by network is drawn only for a stable map."""
    figures = {}
    if "network_importance" in tables:
        stable = tables["modality_importance"].query("stable")[["model", "modality"]]
        for (model, modality), own in (
            tables["network_importance"].merge(stable).groupby(["model", "modality"])
        ):
            figures[f"networks_{model}_{modality}"] = _networks(
                own, f"{legend.titles[str(model)]}, {modality}"
            )
    return figures


def _brain_figures(tables: dict[str, pd.DataFrame], legend: Legend) -> dict[str, Figure]:
    figures = {}
    if "modality_importance" in tables:
        for model, modality, stable in tables["modality_importance"][
            ["model", "modality", "stable"]
        ].to_numpy():
            for what, draw, column in (
                ("region", _glass_brain, "x"),
                ("connection", _connectome, "x_1"),
            ):
                table = tables[f"{what}_importance"]
                own = table[(table["model"] == model) & (table["modality"] == modality)]
                if len(own) and own[column].notna().all():
                    figures[f"{what}s_{model}_{modality}"] = draw(
                        own, _title(legend.titles[model], modality, f"{what}s", stable)
                    )
    return figures


def explanation_figures(tables: dict[str, pd.DataFrame], legend: Legend) -> dict[str, Figure]:
    figures = _network_figures(tables, legend) | _brain_figures(tables, legend)
    if "cross_attention_weights" in tables:
        figures["attention"] = _attention(tables["cross_attention_weights"])
    return figures
