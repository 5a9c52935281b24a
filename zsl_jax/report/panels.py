"""A plot as the page holds it: an SVG image with its caption."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zsl_jax.report.style import plot_style

SMALL, LARGE = (3.8, 2.9), (5.0, 4.0)
# In inches. Fixed margins take half the time of a layout engine, and line the panels up.
_LEFT, _RIGHT, _BOTTOM, _TOP = 0.68, 0.16, 0.5, 0.32
_NO_LAYOUT: dict[Any, bool] = {"figure.constrained_layout.use": False}


class Panel(NamedTuple):
    title: str
    caption: str
    source: str


def panel(
    title: str, caption: str, draw: Callable[[Axes], None], size: tuple[float, float] = SMALL
) -> Panel:
    (width, height), svg = size, io.BytesIO()
    with plot_style(), rc_context(_NO_LAYOUT), warnings.catch_warnings():
        # The browser draws the text, and has the fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=size)
        figure.subplots_adjust(
            _LEFT / width, _BOTTOM / height, 1 - _RIGHT / width, 1 - _TOP / height
        )
        draw(figure.add_subplot())
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Panel(title, caption, source)


def legend_above(axes: Axes) -> None:
    """In one row, where it can hide no data."""
    spacing = {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 1.0, "borderpad": 0}
    axes.legend(loc="lower left", bbox_to_anchor=(-0.02, 1), ncols=5, fontsize=9, **spacing)
