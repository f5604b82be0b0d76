"""One look for all figures, and how they are saved."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

INK = "#1c2530"
MUTED = "#8a94a0"
ACCENT = "#1f5fa8"
WARNING = "#b4410f"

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


_PAGE_INCHES = 8.6
_PHONE_INCHES = 3.9
_PRINT_DPI = 300
_SCREEN_DPI = 200
_is_narrow = ContextVar("is_narrow", default=False)


@contextmanager
def narrow() -> Iterator[None]:
    """Within this, charts are drawn for a phone: their panels stand above one another."""
    token = _is_narrow.set(True)
    try:
        yield
    finally:
        _is_narrow.reset(token)


def blank(height: float = 3) -> Figure:
    return Figure(
        (_PHONE_INCHES if _is_narrow.get() else _PAGE_INCHES, height), layout="constrained"
    )


def canvas(height: float, columns: int = 1, rows: int = 1, **options: Any) -> tuple[Figure, Any]:
    if _is_narrow.get():
        figure = blank(height * columns * 0.9 + 0.4)
        return figure, figure.subplots(rows * columns, squeeze=False).ravel()
    figure = blank(height)
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def add_legend(figure: Figure) -> None:
    if _is_narrow.get():
        figure.legend(loc="outside lower center", ncols=2)
    else:
        figure.legend(loc="outside right center")


def _raster(figure: Figure, dpi: int) -> Image.Image:
    figure.set_dpi(dpi)
    drawn = FigureCanvasAgg(figure)
    drawn.draw()
    return Image.fromarray(np.asarray(drawn.buffer_rgba())).convert("RGB")


def _data_url(image: Image.Image, path: Path | None) -> str:
    """Given a path, the image is for print. It is saved there, and halved for the page."""
    if path:
        image.save(path.with_name(f"{path.name}.png"), dpi=(_PRINT_DPI,) * 2, compress_level=3)
        image = image.reduce(2)
    png = io.BytesIO()
    image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(png, "png")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _embed(figure: Figure, simulated: bool, path: Path | None, encoder: Executor) -> Future[str]:
    """The figure as a data URL. Given a path, also write a PNG for print and a PDF."""
    if simulated:
        figure.suptitle("SIMULATED DATA", x=0.995, ha="right", size=7, color=WARNING, weight="bold")
    url = encoder.submit(_data_url, _raster(figure, _PRINT_DPI if path else _SCREEN_DPI), path)
    if path:
        with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)  # it has just run
        figure.savefig(path.with_name(f"{path.name}.pdf"), dpi=_PRINT_DPI)
    return url


class Picture(NamedTuple):
    """A figure as data URLs."""

    wide: str
    narrow: str


def pictures(
    draw: Callable[[], Mapping[str, Figure]], simulated: bool, folder: Path | None = None
) -> dict[str, Picture]:
    """Draw the charts twice, for a page and for a phone. Given a folder, save the first there."""
    with ThreadPoolExecutor(1) as encoder:  # images are compressed while the next is drawn
        with narrow():
            for_phone = {
                name: _embed(figure, simulated, None, encoder) for name, figure in draw().items()
            }
        for_page = {
            name: _embed(figure, simulated, folder and folder / name, encoder)
            for name, figure in draw().items()
        }
    return {name: Picture(url.result(), for_phone[name].result()) for name, url in for_page.items()}
