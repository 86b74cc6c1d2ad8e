"""Which rows and columns of a run's tables the page and the terminal show."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from ocsvm_cli.report.display_tables import DisplayTable, build_display_table, select_row_columns
from ocsvm_cli.report.run_view import RunView
from ocsvm_cli.report.summary_text import strip_group_prefix
lazy from ocsvm_cli.report.figures.style import CaptionedFigure

SECTIONS = {
    "timeline": "price|signals|score_over_time",
    "entities": "latest|entities",
    "overview": "boundary|score_maps|scores|alarms_by_year",
    "metrics": "metrics.*|repeats_summary|solvers|roc|precision_recall",
    "sweeps": "(sweep|selection)_.*",
    **{name: name for name in ("alerts", "top_anomalies", "episodes", "events")},
    "diagnostics": ".*",
}
"""By section of the page: a pattern of the names of its tables and figures. The first applies."""
MAX_PAGE_ROWS, MAX_ENTITY_ROWS, MAX_ROWS_PER_ENTITY, MAX_TRACE_ROWS = 200, 1000, 10, 20
MAX_TERMINAL_ROWS, MAX_YEARS = 50, 5
FINDING_ROW_LIMITS = {"events": 50, "alerts": 5, "episodes": 5, "latest": 10, "top_anomalies": 10}
"""The terminal prints these tables last, in this order, so that they stay on the screen."""
PAGE_ONLY_TABLES = ("fits", "trace", "repeats", "entities")
TUTORIAL_TABLES = ("nu_property", "margins")
"""Printed for the tutorials' solvers only."""
SWEEP_PREFIXES = ("sweep_", "selection_")
SWEEP_COLUMNS = (
    *("chosen", "validation_auc", "test_auc", "test_precision", "test_recall", "auc", "auc_low"),
    *("auc_high", "precision", "recall", "n_flagged", "status", "error"),
)
SOLVER_COLUMNS = ("n_outside", "objective", "converged")
"""A sweep shows these only under the boundary rule, or if a fit has not converged."""


def group_by_section[T: (DisplayTable, CaptionedFigure)](items: Iterable[T]) -> dict[str, list[T]]:
    """Return `items` by section of the page, with a list for every section."""
    groups: dict[str, list[T]] = {section: [] for section in SECTIONS}
    for item in items:
        section = next(key for key in SECTIONS if re.fullmatch(SECTIONS[key], item.name))
        groups[section].append(item)
    return groups


def build_page_tables(run: RunView) -> Iterator[DisplayTable]:
    """Yield the page's tables, cut to its limits."""
    for name in sorted(run.tables, key=lambda name: name == "entities"):
        table, rank = _arrange_table(run, name), pl.int_range(pl.len())
        if name == "trace":
            step = -(-table.height // MAX_TRACE_ROWS)
            rows = pl.concat([table[:-1:step], table[-1:]])
        elif "entity" in table.columns and run.has_entities:  # some rows for each, for the picker
            quota = min(MAX_ROWS_PER_ENTITY, MAX_ENTITY_ROWS // len(run.entity_slices) or 1)
            rows = table.filter((rank < MAX_PAGE_ROWS) | (rank.over("entity") < quota))
            rows = rows.head(MAX_PAGE_ROWS + MAX_ENTITY_ROWS)
        else:
            rows = table.head(MAX_PAGE_ROWS)
        yield build_display_table(name, rows, table)


def build_terminal_tables(run: RunView, *, only_sweeps: bool) -> Iterator[DisplayTable]:
    """Yield the tables to print, in order."""
    skipped = {*PAGE_ONLY_TABLES, *FINDING_ROW_LIMITS}
    if run.summary["fit"]["solver"] == "exact":
        skipped.update(TUTORIAL_TABLES)
    for name in [*(name for name in run.tables if name not in skipped), *FINDING_ROW_LIMITS]:
        if len(run.tables.get(name, ())) and (name.startswith(SWEEP_PREFIXES) or not only_sweeps):
            table = _arrange_table(run, name)
            rows = table.head(FINDING_ROW_LIMITS.get(name, MAX_TERMINAL_ROWS))
            if name.startswith("selection_"):
                rows = table.filter("chosen").drop("chosen")
            elif name == "alarms_by_year":
                rows = table.tail(MAX_YEARS + 1)  # the last row is the total
            yield build_display_table(name, rows, table)


def _arrange_table(run: RunView, name: str) -> pl.DataFrame:
    """Return the table `name`, most important rows first, without the columns for programs."""
    table = run.tables[name]
    match name:
        case "top_anomalies":
            return select_row_columns(_add_flagged_rows(run, table), has_dates=run.has_dates)
        case "latest":
            return select_row_columns(table, has_dates=run.has_dates)
        case "episodes":
            return table.sort("score", descending=True, maintain_order=True)
        case "alerts":  # the open ones, then the latest
            rows = table.drop("score", "columns").reverse()
            return rows.sort(pl.col("status") != "open", maintain_order=True)
        case "events":  # an event without scored rows is neither detected nor missed
            return table.with_columns(pl.when(pl.col("scored_rows") > 0).then("detected"))
        case "metrics" | "metrics_by_kind":
            unused = {"hits_in_top_k", "kind" if name == "metrics" else ""}
            if not table.get_column("n_unscored_anomalies", default=pl.Series([0])).sum():
                unused.add("n_unscored_anomalies")
            return table.drop(unused, strict=False)
    return _select_sweep_columns(run, name) if name.startswith(SWEEP_PREFIXES) else table


def _add_flagged_rows(run: RunView, top: pl.DataFrame) -> pl.DataFrame:
    """Return all flagged rows and the first of the stored `top` rows, by falling score."""
    is_top = pl.col("row").is_in(top["row"].head(FINDING_ROW_LIMITS["top_anomalies"]).to_list())
    rows = run.frame.filter(is_top | (pl.col("flag") == 1)).drop("alert", strict=False)
    if "kind" in top.columns:  # only the stored rows have one
        rows = rows.join(top["row", "kind"], "row", "left", maintain_order="left")
    return rows.sort(pl.col("score").round(9), descending=True, maintain_order=True)


def _select_sweep_columns(run: RunView, name: str) -> pl.DataFrame:
    table, params = run.tables[name], run.summary["sweeps"][name.partition("_")[2]]["params"]
    is_converged = table.get_column("converged", default=pl.Series([True])).all()
    is_calibrated = run.summary["threshold"]["rule"] == "calibrated"
    shown = SWEEP_COLUMNS if is_calibrated and is_converged else SWEEP_COLUMNS + SOLVER_COLUMNS
    filled = [column for column in shown if column in table.columns and table[column].count()]
    columns = [table[column] for column in dict.fromkeys([*params, *filled])]
    return table.select(columns).rename(strip_group_prefix)
