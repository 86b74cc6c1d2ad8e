"""The shared style of all figures: the Okabe-Ito palette, repeated by line style and marker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator
from matplotlib.typing import LineStyleType, RcKeyType

from ocsvm_cli.report.fonts import DEFAULT_FONT

BLUE, VERMILION, GREEN, ORANGE, PURPLE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7"
SKY_BLUE, BLACK, GRAY = "#56B4E9", "#1a1a1a", "#8c939b"
COLORS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE, BLACK)
LINE_STYLES: tuple[LineStyleType, ...] = (
    "-",
    "--",
    "-.",
    ":",
    (0, (5, 1)),
    (0, (3, 1, 1, 1, 1, 1)),
    (0, (1, 3)),
)
MARKERS = "osD^vPX"
SINGLE_SIZE, WIDE_SIZE = (5.6, 4.2), (9.6, 3.8)
"""Figure sizes in inches: half of the page's width, and all of it."""
MAX_LABEL_LENGTH = 60


@dataclass(frozen=True)
class CaptionedFigure:
    """A figure that is saved as `figures/NAME.png`, and shown in the page."""

    name: str
    figure: Figure
    caption: str
    entities: Sequence[str] = ()
    """The entities of the equal rows that fill the first axes, from the top."""

    @property
    def is_wide(self) -> bool:
        return self.figure.get_figwidth() > SINGLE_SIZE[0]


def build_rc_params() -> dict[RcKeyType, object]:
    """Return the Matplotlib settings under which all figures are created and saved."""
    return {
        "font.family": ["sans-serif"],
        "font.sans-serif": [DEFAULT_FONT, "Verdana"],  # an SVG viewer may lack the first
        "font.size": 10,
        "text.parse_math": False,  # a column may be named $a_b$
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
        "legend.fontsize": 10,
        "lines.markersize": 5,
        "savefig.dpi": 160,
        "pdf.fonttype": 42,  # TrueType, which journals require
        "svg.fonttype": "none",
        "svg.hashsalt": "ocsvm",
    }


def create_figure(
    title: str, x_label: str, y_label: str, size: tuple[float, float] = SINGLE_SIZE
) -> tuple[Figure, Axes]:
    """Return a figure of `size` inches and its one labelled axes."""
    figure = Figure(size, layout="constrained")
    axes = figure.add_subplot()
    set_labels(axes, title, x_label, y_label)
    return figure, axes


def set_labels(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    """Set the title and the axis labels, each through `format_label`."""
    axes.set_title(format_label(title))
    axes.set(xlabel=format_label(x_label), ylabel=format_label(y_label))


def format_label(value: object, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Return `value` as printable text of at most `max_length` characters."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def get_series_style(index: int, *, marked: bool = False) -> dict[str, Any]:
    """Return the `Axes.plot` keywords of the series `index`, with a marker if `marked`."""
    index %= len(COLORS)
    marker = MARKERS[index] if marked else ""
    return {"color": COLORS[index], "linestyle": LINE_STYLES[index], "marker": marker}


def add_legend(figure: Figure, column_count: int = 3) -> None:
    """Add the legend of the first axes below the figure, where it covers no data."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=column_count)


def set_plain_ticks(axis: Axis, ticks: Sequence[float] | None = None) -> None:
    """Label a logarithmic axis with plain numbers, since its default labels need mathtext."""
    if ticks is not None:
        axis.set_ticks(ticks)
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())
