"""Figures of sweeps: metrics against one parameter, and heat maps over two."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Floats
from ocsvm_cli.report.figures import style
from ocsvm_cli.report.figures.style import BLACK, SINGLE_SIZE, WIDE_SIZE, CaptionedFigure
from ocsvm_cli.report.summary_text import capitalize_first, strip_group_prefix
from ocsvm_cli.storage.run_directory import Results

SYMBOLS = {"nu": "ν", "gamma": "γ", "model.nu": "ν", "model.gamma": "γ"}
METRIC_LABELS = {"auc": "AUC", "n_flagged": "rows flagged"}
MULTIPLIER_LABELS = {"n_support": "non-zero", "n_bound": "at the upper bound"}
THRESHOLD_PARAMS = ("nu", "rate", "rule", "fdr", "adaptive")
"""Parameters that change the flags more than the ranking."""
MAX_TICKS, MAX_ANNOTATED_CELLS, MAX_CATEGORIES = 12, 10, 60
MAX_TICK_CHARACTERS = 48
"""Tick labels that are longer than this in total are rotated."""
CATEGORY_HEIGHT = 0.24
"""In inches."""


def create_sweep_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield the figures of each sweep, and the ν property of the config's own fit."""
    for sweep_name, sweep in results.summary["sweeps"].items():
        name, (param, *other_params) = f"sweep_{sweep_name}", sweep["params"]
        if not (table := results.tables[name].filter(status="ok")).height:
            continue
        metric = "n_flagged" if table["auc"].has_nulls() else "auc"
        if other_params:
            yield _plot_grid(name, table, sweep["params"], metric)
            continue
        key, metrics = param.rpartition(".")[2], [metric]
        if key in THRESHOLD_PARAMS and metric == "auc":
            metrics = ["precision", "recall"]
        if not table[param].dtype.is_numeric() or key == "seed":
            yield _plot_categories(name, table, param, metrics)
            continue
        yield _plot_curves(name, table.sort(param), param, metrics)
        if key == "nu":
            yield _plot_nu_property(f"{name}_property", table.sort(param), param)
    if "nu_property" in results.tables and not results.summary["data"]["dated"]:
        yield _plot_multiplier_counts(results.tables["nu_property"])


def _format_param(param: str) -> str:
    return SYMBOLS.get(param, strip_group_prefix(param))


def _format_tick(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else style.format_label(value)


def _select_series(table: pl.DataFrame, metrics: list[str]) -> tuple[str, dict[str, Floats], str]:
    """Return the axis label, the estimates by legend label, and the caption of `metrics`."""
    axis_label = " and ".join(METRIC_LABELS.get(metric, metric) for metric in metrics)
    series = {name if metrics[1:] else "": style.select_estimates(table, name) for name in metrics}
    caption = "A fit for each value, over all scored rows."
    if f"{metrics[0]}_low" in table.columns:
        caption += " Markers are means over seeds, shown with their 95% intervals."
    return axis_label, series, caption


def _plot_curves(name: str, table: pl.DataFrame, param: str, metrics: list[str]) -> CaptionedFigure:
    x, x_label = table[param].to_numpy(), _format_param(param)
    y_label, series, caption = _select_series(table, metrics)
    title = capitalize_first(f"{y_label} against {x_label}")
    figure, axes = style.create_figure(title, x_label, y_label)
    if x.min() > 0 and x.max() >= 8 * x.min():
        axes.set_xscale("log")
        # Each value gets a tick only where the labels have room.
        is_spaced = np.diff(np.log(x)).min() >= np.log(x.max() / x.min()) / MAX_TICKS
        style.set_plain_ticks(axes.xaxis, x.tolist() if len(x) <= 8 and is_spaced else None)
    elif table[param].dtype.is_integer():
        axes.locator_params("x", integer=True)
    for index, (label, (values, *bounds)) in enumerate(series.items()):
        axes.plot(x, values, label=label, **style.get_series_style(index))
        if bounds:
            axes.fill_between(x, *bounds, color=style.COLORS[index], alpha=0.15, linewidth=0)
    if len(metrics) > 1:
        axes.set_ylim(-0.03, 1.03)
    return CaptionedFigure(name, figure, caption)


def _plot_categories(
    name: str, table: pl.DataFrame, param: str, metrics: list[str]
) -> CaptionedFigure:
    """Draw unordered values one below the other, with no line between them."""
    labels = [_format_tick(value) for value in table[param].head(MAX_CATEGORIES)]
    x_label, series, caption = _select_series(table.head(MAX_CATEGORIES), metrics)
    if omitted_count := table.height - len(labels):
        caption += f" The table has {omitted_count:,} more values."
    width = (WIDE_SIZE if max(map(len, labels)) > 24 else SINGLE_SIZE)[0]
    size = width, max(2.6, 1.3 + CATEGORY_HEIGHT * len(labels) * len(metrics) ** 0.5)
    title = capitalize_first(f"{x_label} by {_format_param(param)}")
    figure, axes = style.create_figure(title, x_label, size=size)
    style.draw_dot_plot(axes, labels, [*series.values()], [*series])
    axes.locator_params("x", nbins=5)
    return CaptionedFigure(name, figure, caption)


def _plot_nu_property(name: str, table: pl.DataFrame, param: str) -> CaptionedFigure:
    figure, axes = style.create_figure("The ν property", "ν", "fraction of training rows")
    axes.plot(table[param], table[param], color=BLACK, linewidth=0.8, label="ν")
    for index, (column, label) in enumerate(MULTIPLIER_LABELS.items()):
        fractions = table[column] / table["n_rows"]
        axes.plot(table[param], fractions, label=label, **style.get_series_style(index))
    caption = (
        "At most a fraction ν of the multipliers is at the upper bound, and at least ν is non-zero."
    )
    return CaptionedFigure(name, figure, caption)


def _plot_multiplier_counts(nu_property: pl.DataFrame) -> CaptionedFigure:
    counts = nu_property.select("n_bound", "nu_times_n", "n_support").row(0)
    figure, axes = style.create_figure("The ν property of this fit", "", "multipliers")
    colors = [style.BLUE, style.GRAY, style.BLUE]
    bars = axes.bar(["at the upper bound", "νn", "non-zero"], counts, 0.6, color=colors)
    axes.bar_label(bars, fmt="{:,.6g}", padding=2)
    axes.grid(False, axis="x")
    caption = "νn lies between the counts of multipliers at the upper bound and above zero."
    return CaptionedFigure("nu_property", figure, caption)


def _plot_grid(name: str, table: pl.DataFrame, params: list[str], metric: str) -> CaptionedFigure:
    y_param, x_param, *averaged_params = params
    y_values, x_values = (table[p].unique(maintain_order=True).to_list() for p in params[:2])
    cells = np.full((len(y_values), len(x_values)), np.nan)
    for y, x, value in table.group_by(y_param, x_param).agg(pl.mean(metric)).iter_rows():
        cells[y_values.index(y), x_values.index(x)] = value
    x_label, y_label = _format_param(x_param), _format_param(y_param)
    x_ticks, y_ticks = ([_format_tick(value) for value in each] for each in (x_values, y_values))
    size = (WIDE_SIZE[0], 6) if max(map(len, x_ticks + y_ticks)) > 20 else SINGLE_SIZE
    title = capitalize_first(f"{METRIC_LABELS[metric]} by {y_label} and {x_label}")
    figure, axes = style.create_figure(title, x_label, y_label, size)
    image = axes.imshow(cells, cmap="cividis", aspect="auto", origin="lower")
    figure.colorbar(image)
    axes.grid(False)
    if max(cells.shape) <= MAX_ANNOTATED_CELLS:
        for y, x in np.argwhere(~np.isnan(cells)):
            text = format(cells[y, x], ".3f" if metric == "auc" else ",.0f")
            color = "white" if np.less(image.norm(cells[y, x]), 0.55) else BLACK
            axes.text(x, y, text, ha="center", va="center", fontsize=8, color=color)
    for axis, ticks in ((axes.xaxis, x_ticks), (axes.yaxis, y_ticks)):
        step = 1 + (len(ticks) - 1) // MAX_TICKS
        axis.set_ticks(range(0, len(ticks), step), ticks[::step])
    if min(len(x_ticks), MAX_TICKS) * (max(map(len, x_ticks)) + 1) > MAX_TICK_CHARACTERS:
        axes.tick_params("x", labelrotation=40, labelrotation_mode="xtick")
    averaged = f", averaged over {', '.join(averaged_params)}" * bool(averaged_params)
    return CaptionedFigure(name, figure, f"A cell for each pair of values{averaged}.")
