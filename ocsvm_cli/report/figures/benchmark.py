"""A benchmark's figures: the critical-difference diagram, and the detectors on each data set."""

import math
import re
from collections.abc import Iterator
from itertools import batched

import polars as pl
from matplotlib.figure import Figure

from ocsvm_cli.formatting import format_percent
from ocsvm_cli.report.benchmark_text import list_significant_leads, select_protocol_rows
from ocsvm_cli.report.figures import style
from ocsvm_cli.report.figures.style import WIDE_SIZE, CaptionedFigure
from ocsvm_cli.storage.results_table import METRIC_TITLES, group_by_protocol
from ocsvm_cli.storage.run_directory import BenchmarkResults
from ocsvm_cli.storage.schema import benchmark as names

DATASETS_PER_PANEL, PANELS_PER_FIGURE = 10, 3
MAX_NAME_LENGTH = 28
LINE_HEIGHT, MARKER_HEIGHT = 0.26, 0.085
"""In inches: of a line of text, and of one detector's marker in a data set's band."""


def create_benchmark_figures(results: BenchmarkResults) -> Iterator[CaptionedFigure]:
    """Yield the figures of each protocol."""
    details = results.summary["benchmark"]
    metric, level = details["metric"], format_percent(details["significance"])
    for protocol, summary in group_by_protocol(results.tables[names.SUMMARY_TABLE]).items():
        suffix = "" if protocol is None else "_" + re.sub(r"[^\w-]", "_", protocol)[:60]
        prefix = "" if protocol is None else f"{protocol}: "
        for test in select_protocol_rows(results, names.FRIEDMAN_TABLE, protocol):
            title = f"{prefix}Mean rank on {test['n_datasets']} data sets"
            figure = _plot_mean_ranks(title, summary, list_significant_leads(results, protocol))
            caption = (
                f"{METRIC_TITLES[metric]} decides the ranks, and 1 is best. Detectors that no bar "
                f"joins differ significantly at {level}, by Friedman's test and Wilcoxon's with "
                f"Holm's correction. Nemenyi's critical difference, which compares the mean ranks "
                f"alone, is {test['critical_difference']:.2f}."
            )
            yield CaptionedFigure(f"critical_difference{suffix}", figure, caption)
        title = f"{prefix}{METRIC_TITLES[metric]} on each data set"
        caption = "A marker for each detector that has not failed on the data set."
        caption += " Lines are 95% intervals over the seeds." * (len(details["seeds"]) > 1)
        batches = batched(details["datasets"], DATASETS_PER_PANEL * PANELS_PER_FIGURE, strict=False)
        for number, datasets in enumerate(batches, start=1):
            name = f"datasets{suffix}" + (f"_{number}" if number > 1 else "")
            figure = _plot_datasets(title, summary, datasets, details["detectors"], metric)
            yield CaptionedFigure(name, figure, caption)


def find_cliques(detectors: list[str], leads: set[tuple[str, str]]) -> list[tuple[int, int]]:
    """Return the first and last index of each bar. Every pair that is not in `leads` shares one."""
    cliques: list[tuple[int, int]] = []
    for first, name in enumerate(detectors):
        last = max(
            index
            for index, other in enumerate(detectors)
            if leads.isdisjoint({(name, other), (other, name)})
        )
        if last > first and (not cliques or last > cliques[-1][1]):
            cliques.append((first, last))
    return cliques


def _plot_mean_ranks(title: str, summary: pl.DataFrame, leads: set[tuple[str, str]]) -> Figure:
    """The rank axis is at y = 0, and y grows downward by one for each line of text."""
    means = summary.filter(dataset=names.MEAN_ROW).drop_nulls("mean_rank")
    detectors, ranks = means.sort("mean_rank", maintain_order=True)["detector", "mean_rank"]
    cliques, count = find_cliques(detectors.to_list(), leads), len(detectors)
    left_count, first_label_y = math.ceil(count / 2), 1.0 + 0.4 * len(cliques)
    height, padding = first_label_y + left_count - 0.4, 0.03 * (count - 1)
    figure, axes = style.create_figure("", size=(WIDE_SIZE[0], 0.7 + LINE_HEIGHT * height))
    figure.suptitle(style.format_label(title), weight="bold", size=11)
    axes.set(xlim=(1, count), ylim=(height, 0), yticks=[])
    axes.set_xticks(range(1, count + 1, 1 + count // 25))
    axes.xaxis.tick_top()
    axes.spines[:].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.grid(False)
    for index, (name, rank) in enumerate(zip(detectors, ranks, strict=True)):
        x, line, alignment = (1 - padding, index, "right")
        if index >= left_count:
            x, line, alignment = (count + padding, count - 1 - index, "left")
        y = first_label_y + line
        axes.plot([rank, rank, x], [0, y, y], color=style.GRAY, linewidth=1, clip_on=False)
        axes.text(x, y, f" {_truncate_name(name)} ({rank:.2f}) ", ha=alignment, va="center")
    for index, (first, last) in enumerate(cliques):
        y = 0.5 + 0.4 * index
        axes.plot([ranks[first], ranks[last]], [y, y], color=style.BLUE, lw=4, clip_on=False)
    return figure


def _plot_datasets(
    title: str, summary: pl.DataFrame, datasets: tuple[str, ...], detectors: list[str], metric: str
) -> Figure:
    panel_count = math.ceil(len(datasets) / DATASETS_PER_PANEL)
    band_count = math.ceil(len(datasets) / panel_count)
    band_height = max(MARKER_HEIGHT * (len(detectors) + 1), 0.35)
    height = 1.0 + LINE_HEIGHT * math.ceil(len(detectors) / 4) + band_height * band_count
    figure = Figure((WIDE_SIZE[0], height), layout="constrained")
    panels = figure.subplots(1, panel_count, sharex=True, squeeze=False)[0]
    labels = [f" {_truncate_name(name)}" for name in detectors]  # Matplotlib hides a leading _
    for axes, batch in zip(panels, batched(datasets, band_count, strict=False), strict=True):
        rows = summary.filter(pl.col("dataset").is_in(batch))
        series = [100 * style.select_estimates(rows.filter(detector=n), metric) for n in detectors]
        style.draw_dot_plot(axes, [*map(_truncate_name, batch)], series, labels)
        axes.set(ylim=(band_count - 0.5, -0.5), xlabel=f"{METRIC_TITLES[metric]} in percent")
    panels[0].set_title(style.format_label(title))
    return figure


def _truncate_name(name: str) -> str:
    label = style.format_label(name)
    half = MAX_NAME_LENGTH // 2
    return label if len(label) <= MAX_NAME_LENGTH else f"{label[: half - 1]}…{label[-half:]}"
