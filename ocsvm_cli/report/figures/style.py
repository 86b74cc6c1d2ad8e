"""What all figures share: the Okabe-Ito palette, the labels, the legend and the tick formats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ocsvm_cli.arrays import Floats
from ocsvm_cli.report.figures.fonts import DEFAULT_FONT

BLUE, VERMILION, GREEN, ORANGE, PURPLE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7"
SKY_BLUE, BLACK, GRAY = "#56B4E9", "#1a1a1a", "#8c939b"
COLORS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE, BLACK)
LINE_STYLES = ("-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 3)))
MARKERS = "osD^vPX"
SINGLE_SIZE, WIDE_SIZE = (5.6, 4.2), (9.6, 3.8)
"""Figure sizes in inches: half of the page's width, and all of it."""
MAX_LABEL_LENGTH = 60
MAX_TICK_INTERVALS = 6
"""Ticks take most of a figure's drawing time."""
RC_PARAMS: dict[str, Any] = {
    "font.sans-serif": [DEFAULT_FONT, "Verdana"],  # an SVG viewer may lack the first
    "text.parse_math": False,  # a column may be named $a_b$
    "text.hinting": "no_hinting",  # at this resolution it only takes time
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # an automatic position measures every tick label at each draw
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "axes.formatter.limits": (-7, 13),  # an exponent or offset would overprint the title
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "grid.color": "#e8eaed",
    "legend.frameon": False,
    "lines.markersize": 5,
    "savefig.dpi": 160,
    "pdf.fonttype": 42,  # TrueType, which journals require
    "svg.fonttype": "none",
    "svg.hashsalt": "ocsvm",
}
"""The changes to Matplotlib's defaults, under which all figures are created and saved."""


@dataclass
class CaptionedFigure:
    """A figure that is saved as `figures/NAME.png`, and shown in the page."""

    name: str
    figure: Figure
    caption: str
    entities: Sequence[str] = ()
    """The entities of the equal rows that fill the first axes, from the top."""
    png: bytes = b""
    """Set by `save_figures`."""

    @property
    def is_wide(self) -> bool:
        return self.figure.get_figwidth() > SINGLE_SIZE[0]


def create_figure(
    title: str, x_label: str = "", y_label: str = "", size: tuple[float, float] = SINGLE_SIZE
) -> tuple[Figure, Axes]:
    """Return a figure of `size` inches and its one labelled axes."""
    figure = Figure(size, layout="constrained")
    axes = figure.add_subplot()
    set_labels(axes, title, x_label, y_label)
    return figure, axes


def set_labels(axes: Axes, title: str, x_label: str = "", y_label: str = "") -> None:
    """Set the title and the axis labels, each through `format_label`."""
    axes.set(title=format_label(title), xlabel=format_label(x_label), ylabel=format_label(y_label))


def format_label(value: object) -> str:
    """Return `value` as printable text of at most `MAX_LABEL_LENGTH` characters."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    return text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"


def get_series_style(index: int, *, line: bool = True, marker: bool = True) -> dict[str, Any]:
    """Return the `Axes.plot` keywords of the series `index`, which differ in more than color."""
    cycle, color_index = divmod(index, len(COLORS))
    return {
        "color": COLORS[color_index],
        "linestyle": LINE_STYLES[color_index] if line else "",
        "marker": MARKERS[(index + cycle) % len(MARKERS)] if marker else "",
        "markerfacecolor": "white" if cycle % 2 else COLORS[color_index],
    }


def add_legend(figure: Figure) -> None:
    """List the labelled artists below the figure, clear of the data, in as few rows as fit."""
    entries = {
        label: handle
        for axes in figure.axes
        if not axes.get_legend()
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    handles, labels = entries.values(), entries.keys()
    for row_count in range(1, len(entries) + 1):
        column_count = math.ceil(len(entries) / row_count)
        legend = figure.legend(handles, labels, loc="outside lower center", ncols=column_count)
        if column_count == 1 or legend.get_window_extent().width <= figure.bbox.width:
            break
        legend.remove()


def set_plain_ticks(axis: Axis, ticks: Sequence[float] | None = None) -> None:
    """Label a logarithmic axis with plain numbers, since its default labels need mathtext."""
    if ticks is not None:
        axis.set_ticks(ticks)
    axis.set(major_formatter=lambda value, _: f"{value:g}", minor_locator=NullLocator())


def select_estimates(table: pl.DataFrame, metric: str) -> Floats:
    """Return the values of `metric` as a row, then its interval's bounds if `table` has them."""
    return table.select(f"^{metric}(_low|_high)?$").cast(pl.Float64).to_numpy().T


def draw_dot_plot(
    axes: Axes, categories: list[str], series: list[Floats], labels: list[str]
) -> None:
    """Draw a band for each category, with a marker and any interval for each of `series`."""
    centers = np.arange(len(categories))
    for index, (label, (values, *bounds)) in enumerate(zip(labels, series, strict=True)):
        y = centers - 0.5 + (index + 1) / (len(series) + 1)
        marker_style = get_series_style(index, line=False)
        axes.plot(values, y, label=label, **marker_style)
        if bounds:
            axes.hlines(y, *bounds, color=marker_style["color"], linewidth=1)
    for center in centers[::2]:
        axes.axhspan(center - 0.5, center + 0.5, color=GRAY, alpha=0.1, linewidth=0)
    axes.set_yticks(centers, categories, fontsize=9)
    axes.set_ylim(len(categories) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
