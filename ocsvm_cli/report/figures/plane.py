"""A table's rows in two dimensions: the boundary, and score maps."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.figure import Figure

from ocsvm_cli.arrays import Floats
from ocsvm_cli.report.figures import style
from ocsvm_cli.report.figures.style import BLACK, BLUE, GRAY, VERMILION, CaptionedFigure
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.summary_text import get_detector_title
from ocsvm_cli.storage.plot_data import Projection, ScoreGrid

COLOR_MAP = "cividis"
MAX_LARGE_RINGS, MAX_SUPPORT_FRACTION = 100, 0.5
CENTRAL_QUANTILES, MAX_AXIS_EXTENSION = (0.01, 0.99), 1.5
"""An axis ends at most this many central ranges beyond that range."""


def create_plane_figures(run: RunView, *, all_figures: bool) -> Iterator[CaptionedFigure]:
    """Yield the figures of a table's rows; a projection's score maps only with `all_figures`."""
    if (projection := run.plots.projection) and not run.is_time_series:
        plane = _Plane(run, projection)
        yield plane.plot_boundary()
        feature_count = len(run.data["features"])
        if projection.scores and feature_count > 1 and (all_figures or feature_count == 2):
            yield plane.plot_score_maps()


class _Plane:
    """The points of `projection`, with the few far ones clipped so that the others stay apart."""

    def __init__(self, run: RunView, projection: Projection) -> None:
        self.run, self.projection = run, projection
        low, high = np.quantile(projection.points, CENTRAL_QUANTILES, axis=0, method="nearest")
        extension = np.where(high > low, MAX_AXIS_EXTENSION * (high - low), np.inf)
        self.points = projection.points.clip(low - extension, high + extension)
        self.title_suffix = self.caption_suffix = ""
        if (count := len(run.data["features"])) > 2:
            self.title_suffix = ", projected"
            self.caption_suffix = (
                f" This is a projection of {count} features: rows that look close here may be far "
                "apart."
            )

    def plot_boundary(self) -> CaptionedFigure:
        run, projection, grid = self.run, self.projection, self.projection.grid
        (x, y), flags = self.points.T, run.flags[projection.row_indices]
        figure = Figure((5.6, 4.8), layout="constrained")
        axes, title = figure.add_subplot(), "The flagged rows"
        axes.scatter(x[~flags], y[~flags], 7, GRAY, lw=0, rasterized=True, label="not flagged")
        caption = _describe_sample(len(x), run.data["n_scored"], "scored rows").capitalize()
        # In a projection, or where most rows are support vectors, their markers only hide flags.
        has_support_vectors = grid is not None and run.summary["fit"]["nu"] <= MAX_SUPPORT_FRACTION
        if has_support_vectors:
            (u, v), title = projection.support_points.T, "The boundary and its support vectors"
            axes.scatter(u, v, 20, marker="s", fc="none", ec=BLUE, lw=0.6, label="support vector")
            sample = _describe_sample(len(u), projection.support_count, "support vectors")
            caption += f", and {sample}"
        if grid and (has_support_vectors or run.summary["threshold"]["rule"] == "boundary"):
            _draw_contour(axes, grid, 0.0, "boundary", BLUE, "-")
        if grid:
            _draw_contour(axes, grid, grid.cutoff, "threshold", VERMILION, "--")
        axes.scatter(x[flags], y[flags], 18, VERMILION, marker="x", lw=1, label="flagged")
        self._annotate_axes(axes, title, BLACK)
        return CaptionedFigure("boundary", figure, f"{caption}.{self.caption_suffix}")

    def plot_score_maps(self) -> CaptionedFigure:
        (x, y), grid = self.points.T, self.projection.grid
        artist: Collection
        baselines = [name for name in self.projection.scores if "ocsvm" not in name][:1]
        figure = Figure((9.6, 4.4) if baselines else style.SINGLE_SIZE, layout="constrained")
        panels = figure.subplots(1, len(baselines) + 1, sharex=True, sharey=True, squeeze=False)[0]
        for axes, name in zip(panels, [*baselines, "ocsvm"], strict=True):
            scores = self.projection.scores[name]
            if grid and (surface := grid.scores.get(name)) is not None:
                # Half of the color range covers the rows' scores; the empty plane would fill it.
                ranks = (_compute_ranks(surface, surface) + _compute_ranks(surface, scores)) / 2
                artist = axes.contourf(grid.x, grid.y, ranks, range(0, 101, 5), cmap=COLOR_MAP)
                axes.scatter(x, y, 5, "white", ec=BLACK, lw=0.2, rasterized=True)
            else:
                order = np.argsort(scores)
                ranks = _compute_ranks(scores[order], scores)
                artist = axes.scatter(x[order], y[order], 11, ranks, cmap=COLOR_MAP, lw=0)
            artist.set_rasterized(True)
            self._annotate_axes(axes, get_detector_title(name), VERMILION)
            axes.grid(False)
            axes.label_outer()
        figure.colorbar(artist, ax=panels, label="rank of the score, % (high is abnormal)")
        caption = "Where each detector finds anomalies: the lighter, the higher the score."
        return CaptionedFigure("score_maps", figure, caption + self.caption_suffix)

    def _annotate_axes(self, axes: Axes, title: str, ring_color: str) -> None:
        """Label `axes`, ring the labelled anomalies, and mark the clipped points."""
        points, labels = self.points, self.run.plots.labels
        style.set_labels(axes, title + self.title_suffix, *self.projection.axis_labels)
        axes.locator_params(nbins=style.MAX_TICK_INTERVALS)
        if labels is not None and (is_anomaly := labels[self.projection.row_indices] == 1).any():
            x, y = points[is_anomaly].T
            size, width = (70, 0.9) if len(x) < MAX_LARGE_RINGS else (34, 0.4)
            axes.scatter(x, y, size, fc="none", ec=ring_color, lw=width, label="labelled anomaly")
        if (is_clipped := (points != self.projection.points).any(axis=1)).any():
            x, y = points[is_clipped].T
            axes.scatter(x, y, 90, "none", marker="D", ec=style.PURPLE, label="farther than shown")
            low, high = points.min(axis=0), points.max(axis=0)
            padding = np.where(high > low, 0.05 * (high - low), 1.0)
            x_limits, y_limits = np.c_[low - padding, high + padding]
            axes.set(xlim=x_limits, ylim=y_limits)


def _compute_ranks(scores: Floats, reference_scores: Floats) -> Floats:
    """Return the percentage of `reference_scores` below each score."""
    ranks = np.searchsorted(np.sort(reference_scores, axis=None), scores)
    return np.asarray(100 * ranks / reference_scores.size)


def _draw_contour(
    axes: Axes, grid: ScoreGrid, score: float, label: str, color: str, line_style: str
) -> None:
    surface = grid.scores["ocsvm"]
    if surface.min() < score < surface.max():
        axes.contour(grid.x, grid.y, surface, [score], colors=color).set(lw=1.3, ls=line_style)
        axes.plot([], [], color=color, linestyle=line_style, label=label)


def _describe_sample(sample_size: int, total: int, noun: str) -> str:
    return f"{'all' if sample_size == total else f'{sample_size:,} of the'} {total:,} {noun}"
