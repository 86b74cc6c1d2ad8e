"""Figures of one fit: its score distribution, its ranking curves, and its solver's trace."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from ocsvm_cli.arrays import Floats
from ocsvm_cli.report.figures import style
from ocsvm_cli.report.figures.style import BLACK, BLUE, GRAY, VERMILION, CaptionedFigure
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.summary_text import get_detector_title
from ocsvm_cli.report.timeline import compute_linear_width

BIN_COUNT = 50
MAX_LINEAR_ASINH_RANGE = 5
"""Scores that span more than this, as asinh(score / linear width), get an asinh axis."""
MAX_MARKED_STEPS = 30


def create_score_figures(run: RunView) -> Iterator[CaptionedFigure]:
    """Yield the figures that the run has data for."""
    if run.data["n_scored"] and not run.is_time_series:
        yield _plot_distribution(run)
    if "ocsvm" in run.plots.curves:
        yield from _plot_ranking_curves(run)
    if run.summary["fit"]["solver"] != "exact" and "trace" in run.tables:
        yield _plot_trace(run)


def set_score_scale(axes: Axes, axis_name: Literal["x", "y"], scores: Floats) -> Floats:
    """Give an axis an asinh scale if `scores` have a long tail; return bin edges even on it."""
    scores = scores[np.isfinite(scores)]
    if not len(scores):
        return np.linspace(0, 1, BIN_COUNT + 1)
    width = compute_linear_width(scores)
    low, high = np.arcsinh(np.array([scores.min(), scores.max()]) / width)
    if high - low <= MAX_LINEAR_ASINH_RANGE:
        return np.histogram_bin_edges(scores.round(12), BIN_COUNT)
    getattr(axes, f"set_{axis_name}scale")("asinh", linear_width=width)
    padding = 0.04 * (high - low)
    getattr(axes, f"set_{axis_name}lim")(width * np.sinh([low - padding, high + padding]))
    decades = 10.0 ** np.arange(np.ceil(np.log10(width)), np.log10(np.abs(scores).max()) + 1)
    decades = decades[:: 1 + len(decades) // 8]
    ticks = [t for t in (*-decades[::-1], 0, *decades) if scores.min() <= t <= scores.max()]
    style.set_plain_ticks(getattr(axes, f"{axis_name}axis"), ticks)
    return np.asarray(width * np.sinh(np.linspace(low - 1e-9, high + 1e-9, BIN_COUNT + 1)))


def _plot_distribution(run: RunView) -> CaptionedFigure:
    scores, labels = run.plot_scores, run.plots.labels
    figure, axes = style.create_figure("Scores", "score (higher is more abnormal)", "rows")
    axes.locator_params(nbins=style.MAX_TICK_INTERVALS)
    edges = set_score_scale(axes, "x", scores)
    classes, names = run.flags.astype(float), ("not flagged", "flagged")
    if labels is not None:
        classes, names = labels, ("normal", "labelled anomaly")
    is_finite, scores = np.isfinite(scores), scores.clip(edges[0], edges[-1])
    counts = [np.histogram(scores[is_finite & (classes == value)], edges)[0] for value in (0, 1)]
    axes.stairs(counts[0], edges, fill=True, color=GRAY, alpha=0.7, label=names[0])
    axes.stairs(counts[1], edges, color=VERMILION, hatch="////", label=names[1])
    if (is_finite & run.flags).any():
        axes.axvline(scores[run.flags].min(), color=BLACK, linestyle="--", label="lowest flagged")
    axes.set_yscale("log")
    axes.set_ylim(0.6, max(1.5 * np.max(counts), 10))
    style.set_plain_ticks(axes.yaxis)
    return CaptionedFigure("scores", figure, "The number of rows at each score.")


def _plot_ranking_curves(run: RunView) -> Iterator[CaptionedFigure]:
    roc_figure, roc = style.create_figure("ROC curves", "false-alarm rate", "recall")
    figure, axes = style.create_figure("Precision against recall", "recall", "precision")
    roc.plot([0, 1], [0, 1], color=GRAY, linewidth=0.7)
    axes.set_ylim(-0.03, 1.03)
    for index, name in enumerate(n for n in run.summary["metrics"] if n in run.plots.curves):
        (hits, false_alarms), metrics = run.plots.curves[name].T, run.summary["metrics"][name]
        recall, precision = hits / hits[-1], hits[1:] / (hits + false_alarms)[1:]
        title, line = get_detector_title(name), style.get_series_style(index, marker=False)
        label = f"{title} ({metrics['auc']:.3f})"
        roc.plot(false_alarms / false_alarms[-1], recall, label=label, **line)
        label = f"{title} ({metrics['average_precision']:.3f})"
        axes.step(recall, np.r_[precision[0], precision], label=label, **line)
    caption = "Each detector at every threshold, with its AUC in brackets."
    yield CaptionedFigure("roc", roc_figure, caption)
    yield CaptionedFigure("precision_recall", figure, "The average precision is in brackets.")


def _plot_trace(run: RunView) -> CaptionedFigure:
    trace, solver = run.tables["trace"], run.summary["fit"]["solver"]
    figure, axes = style.create_figure(f"The {solver} solver's trace", "step", "objective")
    marker = "o" if trace.height < MAX_MARKED_STEPS else ""
    axes.plot(trace["step"], trace["objective"], color=BLUE, marker=marker, label=solver)
    if "solvers" in run.tables:
        optimum = run.tables["solvers"]["objective"][-1]
        axes.axhline(optimum, color=VERMILION, linestyle="--", label="optimum")
    axes.locator_params("x", integer=True)
    return CaptionedFigure("trace", figure, "The objective, ½ αᵀKα, at each step.")
