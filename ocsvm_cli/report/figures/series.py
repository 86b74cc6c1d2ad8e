"""Figures of a time series: its signals, its score, its flags by year and by entity."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter

from ocsvm_cli.arrays import Floats
from ocsvm_cli.report.figures import style
from ocsvm_cli.report.figures.scores import set_score_scale
from ocsvm_cli.report.figures.style import BLACK, BLUE, VERMILION, WIDE_SIZE, CaptionedFigure
from ocsvm_cli.report.run_view import RunView, Times
from ocsvm_cli.report.summary_text import get_detector_title
from ocsvm_cli.report.timeline import is_log_scaled, select_extreme_rows
lazy from ocsvm_cli.tables.panels import MARKET

MAX_LINE_POINTS, MAX_MARKERS, MAX_LARGE_MARKERS = 3000, 1500, 150
"""A wide figure has about 1,500 pixel columns; more points are not visible."""
PIECE_POINTS = 250
MAX_SIGNAL_PANELS, PANEL_HEIGHT = 4, 1.3
BANDS = [("episodes", "episode", style.ORANGE, 0.001), ("events", "known event", style.GREEN, 0.0)]
"""The table, label and color of each kind, and the fraction of the axis that one must cover."""
MAX_MAP_ENTITIES, MAX_MAP_PERIODS = 40, 250
MAP_COLORS, UNFLAGGED_COLOR = ("#ffe0a3", VERMILION, "#3d0c02"), "#edf0f3"
MAP_COLOR_QUANTILES = 0.25, 0.995
"""Of the flagged cells. A scale up to the highest score would leave all others pale."""


def create_series_figures(run: RunView) -> Iterator[CaptionedFigure]:
    """Yield the figures of a time series. With entities, the lines show the top-ranked one."""
    entity, rows = next(iter(run.entity_slices.items()))
    if run.plots.signals:
        yield _plot_signals(run, entity, rows)
    if not np.isnan(run.scores[rows]).all():
        yield _plot_score(run, entity, rows)
    if "alarms_by_year" in run.tables:
        yield _plot_alarms_by_year(run)
    if run.has_entities:
        yield _plot_entity_map(run)


def draw_series(axes: Axes, run: RunView, name: str | None, rows: slice) -> None:
    """Draw `rows` of the signal `name`, or for None of the score, with a marker on each flag."""
    times, values = run.times[rows], (run.plots.signals[name] if name else run.plot_scores)[rows]
    values = np.where(np.isfinite(values), values, np.nan)
    _draw_line(axes, times, values, color=BLUE, linewidth=0.7)
    flagged = np.flatnonzero(run.get_signal_flags(name)[rows])
    flagged = flagged[select_extreme_rows([run.scores[rows][flagged]], MAX_MARKERS)]
    size = 4.5 if len(flagged) <= MAX_LARGE_MARKERS else 2.8
    axes.plot(times[flagged], values[flagged], "o", c=VERMILION, ms=size, mew=0, label="flagged")
    _set_time_ticks(axes, run)


def _draw_line(axes: Axes, times: Times, values: Floats, **line_style: Any) -> None:
    indices = select_extreme_rows([values], MAX_LINE_POINTS)
    is_missing = np.isnan(np.r_[np.nan, values[indices], np.nan])
    is_isolated = is_missing[:-2] & is_missing[2:]  # as in a sparse sensor; no line shows it
    # A noisy line is drawn much faster in pieces. `agg.path.chunksize` would drop some points.
    for start in range(0, len(indices), PIECE_POINTS):
        piece = slice(start, start + PIECE_POINTS + 1)
        x, y = times[indices[piece]], values[indices[piece]]
        axes.plot(x, y, ".-", ms=2, markevery=is_isolated[piece], **line_style)


def _set_time_ticks(axes: Axes, run: RunView) -> None:
    """Label the x axis with dates or times, in the unit that suits its range; or with rows."""
    if run.has_dates:
        locator = AutoDateLocator()
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_formatter("row {x:,.0f}")
        axes.locator_params("x", integer=True, nbins=7)


def _draw_bands(axes: Axes, run: RunView, entity: str) -> None:
    """Shade the episodes and events. The flags alone mark an episode that is too narrow."""
    left, right = axes.set_xlim(axes.get_xlim())  # fixed, since an event may lie outside the rows
    for table_name, label, color, min_width in BANDS:
        spans = np.array([span[:2] for span in run.list_spans(table_name, entity)], run.times.dtype)
        starts, ends = np.reshape(axes.convert_xunits(spans), (-1, 2)).T
        bands = np.c_[starts, ends - starts][ends - starts >= min_width * (right - left)].tolist()
        if bands:
            shading = axes.broken_barh(bands, (0, 1), transform=axes.get_xaxis_transform())
            shading.set(color=color, alpha=0.25, linewidth=0.8, label=label)


def _plot_signals(run: RunView, entity: str, rows: slice) -> CaptionedFigure:
    price_name = run.plots.price_name
    names = [price_name] if price_name else list(run.plots.signals)[:MAX_SIGNAL_PANELS]
    size = WIDE_SIZE[0], max(WIDE_SIZE[1], 1 + PANEL_HEIGHT * len(names))
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        draw_series(axes, run, name, rows)
        _draw_bands(axes, run, entity)
        style.set_labels(axes, f"{entity}: {name}" if entity else name)
        if price_name and is_log_scaled(prices := run.plots.signals[name][rows]):
            axes.set_yscale("log")
            is_narrow = np.nanmax(prices) < 1e3 * np.nanmin(prices)
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
            style.set_plain_ticks(axes.yaxis)
    caption = "A panel marks the flags whose reason names it."
    return CaptionedFigure("price" if price_name else "signals", figure, caption)


def _plot_score(run: RunView, entity: str, rows: slice) -> CaptionedFigure:
    title = f"{entity}: the score over time" if entity else "The score over time"
    figure, axes = style.create_figure(title, "", "score", WIDE_SIZE)
    draw_series(axes, run, None, rows)
    _draw_bands(axes, run, entity)
    if len(smoothed := run.smoothed_scores[rows]):
        _draw_line(axes, run.times[rows], smoothed, color=BLACK, lw=0.5, label="smoothed score")
    set_score_scale(axes, "y", run.plot_scores[rows])
    return CaptionedFigure("score_over_time", figure, "A higher score is more abnormal.")


def _plot_alarms_by_year(run: RunView) -> CaptionedFigure:
    table = run.tables["alarms_by_year"][:-1]  # the last row is the total
    years = table["year"].cast(int).to_numpy()
    figure, axes = style.create_figure("Flags by year", "", f"{run.row_noun}s flagged")
    edges = np.c_[years - 0.4, years + 0.4].ravel()
    heights = np.c_[table["ocsvm_rate"], np.zeros(len(years))].ravel()[:-1]
    # One artist for all years: `Axes.bar` creates and draws one for each.
    axes.stairs(heights, edges, fill=True, color=BLUE, label=get_detector_title("ocsvm"))
    for index, rates in enumerate(table.select("^.*_rate$").drop("ocsvm_rate"), start=1):
        title = get_detector_title(rates.name.removesuffix("_rate"))
        axes.plot(years, rates, ms=4, label=title, **style.get_series_style(index, line=False))
    if (rate := table["target"][0]) is not None:
        axes.axhline(rate, color=BLACK, linestyle="--", linewidth=1, label="expected by chance")
    axes.locator_params("x", nbins=6, integer=True, min_n_ticks=1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = "A year with real anomalies exceeds the line. The first and last may be incomplete."
    return CaptionedFigure("alarms_by_year", figure, caption)


def _plot_entity_map(run: RunView) -> CaptionedFigure:
    """Return the heat map of each entity's highest flagged score in each period."""
    slices, scores = run.entity_slices, np.where(run.flags, run.plot_scores, 0.0)
    ranked = sorted(slices, key=lambda name: (name != MARKET, -scores[slices[name]].max()))
    entities = sorted(ranked[:MAX_MAP_ENTITIES], key=lambda name: (name != MARKET, name))
    is_scored = ~np.isnan(run.scores)
    times = np.unique(run.times[is_scored])
    starts = times[:: -(-len(times) // MAX_MAP_PERIODS)]
    cells = np.full((len(entities), len(starts)), np.nan)
    for row, name in zip(cells, entities, strict=True):
        indices = slices[name].start + np.flatnonzero(is_scored[slices[name]])
        periods = starts.searchsorted(run.times[indices], "right") - 1
        np.fmax.at(row, periods, scores[indices].clip(0))
    size = WIDE_SIZE[0], max(2.4, 1 + 0.2 * len(entities))
    figure, axes = style.create_figure("Flags by entity", size=size)
    low, high = np.quantile(cells[cells > 0] if (cells > 0).any() else 1.0, MAP_COLOR_QUANTILES)
    norm = LogNorm(low, high := max(high, 2 * low))
    colors = LinearSegmentedColormap.from_list("", MAP_COLORS, under=UNFLAGGED_COLOR)
    edges = np.append(starts, times[-1] + np.diff(times[-2:]).sum())
    shown = np.where(cells == 0, low / 2, cells.clip(low))
    rows = np.arange(len(entities) + 1) - 0.5
    mesh = axes.pcolormesh(edges, rows, shown, cmap=colors, norm=norm, rasterized=True)
    axes.hlines(rows, edges[0], edges[-1], "white", linewidth=1)
    axes.set_yticks(range(len(entities)), map(style.format_label, entities))
    axes.set_ylim(rows[-1], rows[0])
    axes.grid(False)
    _set_time_ticks(axes, run)
    bar = figure.colorbar(mesh, label="highest flagged score", pad=0.01, aspect=30)
    ticks = [float(f"{tick:.2g}") for tick in np.geomspace(1.1 * low, high / 1.1, 4)]
    style.set_plain_ticks(bar.ax.yaxis, ticks)
    caption = "A darker cell is more abnormal. Grey has no flag, and white has no score."
    if len(entities) < len(slices):
        caption += f" The {len(entities)} entities with the highest scores are shown."
    return CaptionedFigure("entities", figure, caption, entities)
