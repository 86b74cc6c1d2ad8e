"""Figures of a time series: its signals, its score, and its alarms by year."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from ocsvm_cli.report import style
from ocsvm_cli.report.run_view import RunView, Span
from ocsvm_cli.report.score_figures import set_score_scale
from ocsvm_cli.report.style import BLACK, BLUE, ORANGE, VERMILION, WIDE_SIZE, CaptionedFigure
from ocsvm_cli.report.summary_text import get_detector_title
from ocsvm_cli.report.thinning import select_extreme_rows
from ocsvm_cli.report.timeline import is_log_scaled

MAX_LINE_POINTS, MAX_MARKERS, MAX_LARGE_MARKERS = 3000, 1500, 150
"""A wide figure has about 1,500 pixel columns; more points are not visible."""
MAX_SIGNAL_PANELS = 4
MIN_EPISODE_WIDTH = 0.001
"""As a fraction of the time axis. Narrower episodes are marked by their flags alone."""
PANEL_HEIGHT = 1.3


def create_time_figures(run: RunView) -> Iterator[CaptionedFigure]:
    """Yield the figures of a time series. With entities, the lines show the top-ranked one."""
    if not (run.is_time_series and run.data["n_scored"]):
        return
    entity, rows = next(iter(run.entity_slices.items()))
    if run.plots.signals:
        yield _plot_signals(run, entity)
    if not np.isnan(run.scores[rows]).all():
        yield _plot_score(run, entity)
    if "alarms_by_year" in run.tables:
        yield _plot_alarms_by_year(run)


def draw_series(axes: Axes, run: RunView, name: str | None, rows: slice) -> None:
    """Draw `rows` of the signal `name`, or for None of the score, with a marker on each flag."""
    times, values = run.times[rows], (run.plots.signals[name] if name else run.plot_scores)[rows]
    values = np.where(np.isfinite(values), values, np.nan)
    line = select_extreme_rows([values], MAX_LINE_POINTS)
    is_missing = np.isnan(np.r_[np.nan, values[line], np.nan])
    is_isolated = is_missing[:-2] & is_missing[2:]  # as in a sparse sensor; no line shows it
    axes.plot(times[line], values[line], ".-", c=BLUE, lw=0.7, ms=2, markevery=is_isolated)
    flagged = np.flatnonzero(run.get_signal_flags(name)[rows])
    flagged = flagged[select_extreme_rows([run.scores[rows][flagged]], MAX_MARKERS)]
    size = 4.5 if len(flagged) <= MAX_LARGE_MARKERS else 2.8
    axes.plot(times[flagged], values[flagged], "o", c=VERMILION, ms=size, mew=0, label="flagged")
    set_time_ticks(axes, run)


def set_time_ticks(axes: Axes, run: RunView) -> None:
    """Label the x axis with dates or times, in the unit that suits its range; or with rows."""
    if run.has_dates:
        locator = AutoDateLocator()
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_formatter("row {x:,.0f}")
        axes.locator_params("x", integer=True, nbins=7)


def _draw_spans(
    axes: Axes, run: RunView, spans: list[Span], color: str, label: str, min_width: float = 0.0
) -> None:
    """Shade each of `spans` that covers `min_width` of the x axis or more."""
    times = np.array([span[:2] for span in spans], np.int64).astype(run.times.dtype)
    starts, ends = np.reshape(axes.convert_xunits(times), (-1, 2)).T
    limits = axes.get_xlim()
    is_visible = ends - starts >= min_width * (limits[1] - limits[0])
    if not is_visible.any():
        return
    axes.broken_barh(
        list(zip(starts[is_visible], (ends - starts)[is_visible], strict=True)),
        (0, 1),
        transform=axes.get_xaxis_transform(),
        color=color,
        alpha=0.25,
        linewidth=0.8,
        label=label,
    )
    axes.set_xlim(limits)


def _draw_annotated_series(axes: Axes, run: RunView, name: str | None, entity: str) -> None:
    draw_series(axes, run, name, run.entity_slices[entity])
    _draw_spans(axes, run, run.list_spans("episodes", entity), ORANGE, "episode", MIN_EPISODE_WIDTH)
    _draw_spans(axes, run, run.list_spans("events", entity), style.GREEN, "known event")


def _plot_signals(run: RunView, entity: str) -> CaptionedFigure:
    price_name, rows = run.plots.price_name, run.entity_slices[entity]
    names = [price_name] if price_name else list(run.plots.signals)[:MAX_SIGNAL_PANELS]
    size = WIDE_SIZE[0], max(WIDE_SIZE[1], 1 + PANEL_HEIGHT * len(names))
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        _draw_annotated_series(axes, run, name, entity)
        title = f"{entity}: {name}" if entity else name
        style.set_labels(axes, title, "", "")
        if price_name and is_log_scaled(prices := run.plots.signals[name][rows]):
            axes.set_yscale("log")
            is_narrow = np.nanmax(prices) < 1e3 * np.nanmin(prices)
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
            style.set_plain_ticks(axes.yaxis)
    style.add_legend(figure)
    name = "price" if price_name else "signals"
    return CaptionedFigure(name, figure, "A panel marks the flags whose reason names it.")


def _plot_score(run: RunView, entity: str) -> CaptionedFigure:
    title = f"{entity}: the score over time" if entity else "The score over time"
    figure, axes = style.create_figure(title, "", "score", WIDE_SIZE)
    _draw_annotated_series(axes, run, None, entity)
    if len(smoothed := run.smoothed_scores[run.entity_slices[entity]]):
        line = select_extreme_rows([smoothed], MAX_LINE_POINTS)
        times = run.times[run.entity_slices[entity]]
        axes.plot(times[line], smoothed[line], color=BLACK, linewidth=0.5, label="smoothed score")
    set_score_scale(axes, "y", run.plot_scores[run.entity_slices[entity]])
    style.add_legend(figure)
    return CaptionedFigure("score_over_time", figure, "A higher score is more abnormal.")


def _plot_alarms_by_year(run: RunView) -> CaptionedFigure:
    table = run.tables["alarms_by_year"].with_columns(pl.col("year").cast(pl.String))
    table = table.filter(pl.col("year") != "all")
    years = table["year"].cast(pl.Int32).to_numpy()
    figure, axes = style.create_figure("Flags by year", "", f"{run.row_noun}s flagged")
    bars = [(year - 0.4, year + 0.4) for year in years]
    heights = np.c_[table["ocsvm_rate"], np.zeros(len(years))].ravel()[:-1]
    # One artist for all years: `Axes.bar` creates and draws one for each.
    axes.stairs(heights, np.ravel(bars), fill=True, color=BLUE, label=get_detector_title("ocsvm"))
    baselines = [c for c in table.columns if c.endswith("_rate") and c != "ocsvm_rate"]
    for index, column in enumerate(baselines, start=1):
        line = style.get_series_style(index, marked=True)
        title = get_detector_title(column.removesuffix("_rate"))
        axes.plot(years, table[column], line["marker"], color=line["color"], ms=4, label=title)
    if (rate := table["target"][0]) is not None:
        axes.axhline(rate, color=BLACK, linestyle="--", linewidth=1, label="expected by chance")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    style.add_legend(figure)
    caption = "A year with real anomalies exceeds the line. The first and last may be incomplete."
    return CaptionedFigure("alarms_by_year", figure, caption)
