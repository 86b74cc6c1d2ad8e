"""A table's rows in two dimensions: the boundary, and score maps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.figure import Figure

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.report import style
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.style import BLACK, BLUE, GRAY, VERMILION, CaptionedFigure
from ocsvm_cli.report.summary_text import get_detector_title
from ocsvm_cli.storage.plot_data import Projection, ScoreGrid

COLOR_MAP = "cividis"
MAX_LARGE_RINGS, MAX_SUPPORT_FRACTION = 100, 0.5
CENTRAL_QUANTILES, MAX_AXIS_EXTENSION = (0.01, 0.99), 1.5
"""An axis ends at most this many central ranges beyond that range."""


def create_plane_figures(run: RunView, *, all_figures: bool) -> Iterator[CaptionedFigure]:
    """Yield the figures of a table's rows; a projection's score maps only with `all_figures`."""
    if (projection := run.plots.projection) and not run.is_time_series:
        points = _clip_points(projection.points)
        is_clipped = (points != projection.points).any(axis=1)
        projection = replace(projection, points=points)
        yield _plot_boundary(run, projection, is_clipped)
        feature_count = len(run.data["features"])
        if projection.scores and feature_count > 1 and (all_figures or feature_count == 2):
            yield _plot_score_maps(run, projection, is_clipped)


def _clip_points(points: Floats) -> Floats:
    """Move the few far points inward, so that they do not shrink all others to one spot."""
    low, high = np.quantile(points, CENTRAL_QUANTILES, axis=0, method="nearest")
    extension = np.where(high > low, MAX_AXIS_EXTENSION * (high - low), np.inf)
    return np.asarray(points.clip(low - extension, high + extension))


def _mark_clipped_points(axes: Axes, points: Floats, is_clipped: Bools) -> None:
    """Mark the clipped points, and end the axes just beyond them."""
    if is_clipped.any():
        x, y = points[is_clipped].T
        axes.scatter(x, y, 90, marker="D", fc="none", ec=style.PURPLE, label="farther than shown")
        low, high = points.min(axis=0), points.max(axis=0)
        padding = np.where(high > low, 0.05 * (high - low), 1.0)
        x_limits, y_limits = np.c_[low - padding, high + padding]
        axes.set(xlim=x_limits, ylim=y_limits)


def _plot_boundary(run: RunView, projection: Projection, is_clipped: Bools) -> CaptionedFigure:
    points, grid, flags = projection.points, projection.grid, run.flags[projection.row_indices]
    # In a projection, or where most rows are support vectors, their markers only hide the flags.
    has_support_vectors = grid is not None and run.summary["fit"]["nu"] <= MAX_SUPPORT_FRACTION
    title = "The boundary and its support vectors" if has_support_vectors else "The flagged rows"
    x_label, y_label = projection.axis_labels
    figure, axes = style.create_figure(_format_title(title, run), x_label, y_label, (5.6, 4.8))
    x, y = points.T
    axes.scatter(x[~flags], y[~flags], 7, GRAY, lw=0, rasterized=True, label="not flagged")
    caption = _describe_sample(len(points), run.data["n_scored"], "scored rows").capitalize()
    if has_support_vectors:
        support = projection.support_points
        u, v = support.T
        axes.scatter(u, v, 20, marker="s", fc="none", ec=BLUE, lw=0.6, label="support vector")
        sample = _describe_sample(len(support), projection.support_count, "support vectors")
        caption += f", and {sample}"
    if grid and (has_support_vectors or run.summary["threshold"]["rule"] == "boundary"):
        _draw_contour(axes, grid, 0.0, BLUE, "solid", "boundary")
    if grid:
        _draw_contour(axes, grid, grid.cutoff, VERMILION, "dashed", "threshold")
    axes.scatter(x[flags], y[flags], 18, VERMILION, marker="x", lw=1, label="flagged")
    _mark_labelled_anomalies(axes, run, projection, BLACK)
    _mark_clipped_points(axes, points, is_clipped)
    style.add_legend(figure)
    return CaptionedFigure("boundary", figure, f"{caption}.{_describe_projection(run)}")


def _plot_score_maps(run: RunView, projection: Projection, is_clipped: Bools) -> CaptionedFigure:
    (x, y), grid = projection.points.T, projection.grid
    artist: Collection
    baselines = [name for name in projection.scores if "ocsvm" not in name][:1]
    figure = Figure((9.6, 4.4) if baselines else style.SINGLE_SIZE, layout="constrained")
    panels = figure.subplots(1, len(baselines) + 1, sharex=True, sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, [*baselines, "ocsvm"], strict=True):
        title, scores = _format_title(get_detector_title(name), run), projection.scores[name]
        style.set_labels(axes, title, *projection.axis_labels)
        axes.grid(False)
        if grid and (surface := grid.scores.get(name)) is not None:
            # Half of the color range covers the rows' own scores; the empty plane would fill it.
            ranks = (_compute_ranks(surface, surface) + _compute_ranks(surface, scores)) / 2
            artist = axes.contourf(grid.x, grid.y, ranks, range(0, 101, 5), cmap=COLOR_MAP)
            artist.set_rasterized(True)
            axes.scatter(x, y, 5, "white", ec=BLACK, lw=0.2, rasterized=True)
        else:
            order = np.argsort(scores)
            ranks = _compute_ranks(scores, scores)[order]
            artist = axes.scatter(
                x[order], y[order], 11, ranks, cmap=COLOR_MAP, lw=0, rasterized=True
            )
        _mark_labelled_anomalies(axes, run, projection, VERMILION)
        _mark_clipped_points(axes, projection.points, is_clipped)
        axes.label_outer()
    figure.colorbar(artist, ax=panels, label="rank of the score, % (high is abnormal)")
    style.add_legend(figure)
    caption = "Where each detector finds anomalies: the lighter, the higher the score."
    return CaptionedFigure("score_maps", figure, caption + _describe_projection(run))


def _compute_ranks(scores: Floats, reference_scores: Floats) -> Floats:
    """Return the percentage of `reference_scores` below each score."""
    ranks = np.searchsorted(np.sort(reference_scores, axis=None), scores)
    return np.asarray(100 * ranks / reference_scores.size)


def _mark_labelled_anomalies(axes: Axes, run: RunView, projection: Projection, color: str) -> None:
    if run.plots.labels is None:
        return
    points = projection.points[run.plots.labels[projection.row_indices] == 1]
    if len(points):
        size, width = (70, 0.9) if len(points) < MAX_LARGE_RINGS else (34, 0.4)
        x, y = points.T
        axes.scatter(x, y, size, fc="none", ec=color, lw=width, label="labelled anomaly")


def _draw_contour(
    axes: Axes,
    grid: ScoreGrid,
    score: float,
    color: str,
    line_style: Literal["solid", "dashed"],
    label: str,
) -> None:
    surface = grid.scores["ocsvm"]
    if surface.min() < score < surface.max():
        axes.contour(
            grid.x, grid.y, surface, [score], colors=color, linestyles=line_style, linewidths=1.3
        )
        axes.plot([], [], color=color, linestyle=line_style, label=label)


def _describe_sample(sample_size: int, total: int, noun: str) -> str:
    return f"{'all' if sample_size == total else f'{sample_size:,} of the'} {total:,} {noun}"


def _format_title(title: str, run: RunView) -> str:
    return f"{title}, projected" if len(run.data["features"]) > 2 else title


def _describe_projection(run: RunView) -> str:
    if (count := len(run.data["features"])) <= 2:
        return ""
    return f" This is a projection of {count} features: rows that look close here may be far apart."
