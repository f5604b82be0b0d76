"""One look for all figures, and how they are saved."""

import base64
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

INK, MUTED, ACCENT, WARNING = "#1c2530", "#8a94a0", "#1f5fa8", "#b4410f"

COLOURS = {  # after Okabe and Ito, which stay distinct under colour blindness
    "cross_attention": "#0060a8",
    "concat": "#56b4e9",
    "structural": "#009e73",
    "functional": "#cc79a7",
    "ensemble": "#1c2530",
    "multi_atlas_ensemble": "#5b3a94",
    "covariates": "#7b848f",
    "linear_structural": "#e69f00",
    "linear_functional": "#d55e00",
}

RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,  # editable text, as journals ask
    "text.parse_math": False,  # a site's name is text, whatever signs it holds
}


def canvas(height: float, columns: int = 1, rows: int = 1, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((8.6, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def save(figure: Figure, path: Path, simulated: bool) -> str:
    """Write a PNG and a PDF, and return the PNG as a data URL."""
    if simulated:
        figure.suptitle("SIMULATED DATA", x=0.995, ha="right", size=7, color=WARNING, weight="bold")
    figure.savefig(path.with_suffix(".png"), dpi=200)
    figure.set_layout_engine("none")  # it has just run
    figure.savefig(path.with_suffix(".pdf"))
    return (
        "data:image/png;base64," + base64.b64encode(path.with_suffix(".png").read_bytes()).decode()
    )
