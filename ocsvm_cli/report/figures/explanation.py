"""The figure of `ocsvm explain`."""

from collections.abc import Iterator
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ocsvm_cli.report import explanation_text
from ocsvm_cli.report.figures import style
from ocsvm_cli.report.figures.series import draw_series
from ocsvm_cli.report.figures.style import BLACK, BLUE, GRAY, VERMILION, CaptionedFigure
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.storage.schema.explanation import Explanation, FeatureExplanation, Subsequence

MAX_FEATURES = 12
CONTEXT_ROWS = 60
"""The time panel shows this many rows on each side."""
FEATURE_HEIGHT, TIME_PANEL_HEIGHT, FRAME_HEIGHT = 0.55, 2.2, 1.5
NAME_LINE_LENGTH = 28


def create_explanation_figure(
    run: RunView, explanation: Explanation, row_index: int
) -> Iterator[CaptionedFigure]:
    """Yield the figure of the row at `row_index` of scores.csv, if there is anything to draw."""
    features, subsequence = explanation.features[:MAX_FEATURES], explanation.subsequence
    heights = [TIME_PANEL_HEIGHT] * (run.is_time_series + bool(subsequence))
    heights += [FEATURE_HEIGHT * len(features) + 0.2] * bool(features)
    if not heights:
        return
    figure = Figure((style.WIDE_SIZE[0], sum(heights) + FRAME_HEIGHT), layout="constrained")
    grid = figure.add_gridspec(len(heights), 2, width_ratios=[3, 1], height_ratios=heights)
    title = style.format_label(explanation_text.describe_outcome(explanation))
    figure.suptitle(title, weight="bold", size=13)
    if run.is_time_series:
        _draw_context(figure.add_subplot(grid[0, :]), run, explanation, row_index)
    if subsequence:
        _draw_subsequence(figure.add_subplot(grid[1, :]), subsequence)
    if features:
        title = f"Values against {explanation_text.describe_comparison_rows(run)}"
        _draw_values(figure.add_subplot(grid[-1, 0], title=title), features)
        _draw_contributions(figure.add_subplot(grid[-1, 1], title="Contribution"), features)
    yield CaptionedFigure(f"explain_row_{explanation.record['row']}", figure, "")


def _draw_context(axes: Axes, run: RunView, explanation: Explanation, row_index: int) -> None:
    """Draw the signal behind the top feature, or else the first one, around the row."""
    signals = run.plots.signals
    columns = [column for feature in explanation.features for column in feature.columns]
    name = next((name for name in [*columns, *signals] if name in signals), None)
    entity_rows = run.entity_slices[str(explanation.record.get("entity") or "")]
    start = max(row_index - CONTEXT_ROWS, entity_rows.start)
    draw_series(axes, run, name, slice(start, min(row_index + CONTEXT_ROWS, entity_rows.stop)))
    axes.lines[-1].set_label("")  # the title names the flags, so the legend omits them
    axes.axvline(run.times[row_index], color=BLACK, linewidth=0.8, linestyle="--", zorder=1)
    style.set_labels(axes, f"{name or 'score'}, with flags")


def _draw_subsequence(axes: Axes, subsequence: Subsequence) -> None:
    offsets = np.arange(1 - len(subsequence.values), 1)
    label = f"nearest normal, {subsequence.rows_earlier:,} rows earlier"
    axes.plot(offsets, subsequence.nearest_normal, color=BLUE, linewidth=1, label=label)
    axes.plot(offsets, subsequence.values, color=VERMILION, linewidth=1.5, label="up to this row")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    style.set_labels(axes, f"{subsequence.column}, last {len(offsets)} rows")


def _draw_values(axes: Axes, features: list[FeatureExplanation]) -> None:
    for position, feature in enumerate(features):
        if isinstance(value := feature.value, float) and feature.training_quantiles:
            _draw_range(axes, position, feature, value)
        else:
            axes.text(0, position, style.format_label(feature.description), va="center")
    names = [fill(style.format_label(feature.quantity), NAME_LINE_LENGTH) for feature in features]
    axes.set_yticks(range(len(features)), names)
    axes.set(xlim=(-0.07, 1.07), ylim=(len(features) - 0.4, -0.6), xticks=[])
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.tick_params(length=0)
    axes.grid(False)


def _draw_range(axes: Axes, y: int, feature: FeatureExplanation, value: float) -> None:
    """Draw one feature on a linear scale of its own, which spans the width of `axes`."""
    reference = feature.nearest_normal if isinstance(feature.nearest_normal, float) else np.nan
    numbers = np.array([value, reference, *(feature.training_quantiles or [])])
    x = (numbers - np.nanmin(numbers)) / (np.nanmax(numbers) - np.nanmin(numbers) or 1)
    for ends, width, label in (([2, 6], 2, "middle 98%"), ([3, 5], 8, "middle 50%")):
        axes.plot(x[ends], [y, y], color=GRAY, lw=width, solid_capstyle="butt", label=label)
    marks = [(0, "o", VERMILION, "this row", -0.2), (1, "D", BLUE, "nearest normal", 0.36)]
    for index, marker, color, label, offset in reversed(marks):
        if np.isfinite(x[index]):
            axes.plot(x[index], y, marker, color=color, markersize=7, label=label)
            text = explanation_text.format_value(float(numbers[index]), feature)
            axes.text(x[index], y + offset, text, ha="center", color=color, size=9)


def _draw_contributions(axes: Axes, features: list[FeatureExplanation]) -> None:
    fractions = [feature.contribution for feature in features]
    bars = axes.barh(range(len(features)), fractions, 0.5, color=VERMILION)
    axes.bar_label(bars, fmt="{:.0%}", padding=3)
    axes.set(xlim=(0, 1.25), ylim=(len(features) - 0.4, -0.6), xticks=[], yticks=[])
    axes.spines["bottom"].set_visible(False)
