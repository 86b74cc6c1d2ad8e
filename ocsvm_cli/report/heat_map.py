"""The heat map of a run's entities against time."""

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from ocsvm_cli.report import style
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.time_figures import set_time_ticks
from ocsvm_cli.tables.panels import MARKET

MAX_ENTITIES, MAX_PERIODS = 40, 250
COLORS = "#ffe0a3", style.VERMILION, "#3d0c02"
COLOR_QUANTILES = 0.25, 0.995
"""Of the flagged cells. A scale up to the highest score would leave all others pale."""
UNFLAGGED_COLOR = "#edf0f3"


def plot_heat_map(run: RunView) -> style.CaptionedFigure:
    """Return the figure of each entity's highest flagged score in each period."""
    slices, scores = run.entity_slices, np.where(run.flags, run.plot_scores, 0.0)
    ranked = sorted(slices, key=lambda name: (name != MARKET, -scores[slices[name]].max()))
    entities = sorted(ranked[:MAX_ENTITIES], key=lambda name: (name != MARKET, name))
    is_scored = ~np.isnan(run.scores)
    times = np.unique(run.times[is_scored])
    starts = times[:: -(-len(times) // MAX_PERIODS)]
    cells = np.full((len(entities), len(starts)), np.nan)
    for row, name in zip(cells, entities, strict=True):
        indices = slices[name].start + np.flatnonzero(is_scored[slices[name]])
        periods = starts.searchsorted(run.times[indices], "right") - 1
        np.fmax.at(row, periods, scores[indices].clip(0))
    size = style.WIDE_SIZE[0], max(2.4, 1 + 0.2 * len(entities))
    figure, axes = style.create_figure("Flags by entity", "", "", size)
    low, high = np.quantile(cells[cells > 0], COLOR_QUANTILES) if (cells > 0).any() else (1.0, 1.0)
    norm = LogNorm(low, high := max(high, 2 * low))
    colors = LinearSegmentedColormap.from_list("", COLORS).with_extremes(under=UNFLAGGED_COLOR)
    edges = np.append(starts, times[-1] + np.diff(times[-2:]).sum())
    shown = np.where(cells == 0, low / 2, cells.clip(low))
    rows = np.arange(len(entities) + 1) - 0.5
    mesh = axes.pcolormesh(edges, rows, shown, cmap=colors, norm=norm, rasterized=True)
    axes.hlines(rows, edges[0], edges[-1], "white", linewidth=1)
    axes.set_yticks(range(len(entities)), [style.format_label(name) for name in entities])
    axes.set_ylim(rows[-1], rows[0])
    axes.grid(False)
    set_time_ticks(axes, run)
    bar = figure.colorbar(mesh, label="highest flagged score", pad=0.01, aspect=30)
    style.set_plain_ticks(
        bar.ax.yaxis, [float(f"{x:.2g}") for x in np.geomspace(1.1 * low, high / 1.1, 4)]
    )
    caption = "A darker cell is more abnormal. Grey has no flag, and white has no score."
    if len(entities) < len(slices):
        caption += f" The {len(entities)} entities with the highest scores are shown."
    return style.CaptionedFigure("entities", figure, caption, entities)
