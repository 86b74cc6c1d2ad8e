"""Which rows of which tables the terminal shows."""

import polars as pl

from ocsvm_cli.report.display_tables import (
    DisplayTable,
    build_display_table,
    select_display_columns,
)
from ocsvm_cli.report.findings import sort_episodes
from ocsvm_cli.report.run_view import RunView

MAX_TABLE_ROWS, MAX_TOP_ROWS, MAX_EPISODES, MAX_YEARS = 50, 10, 5, 5
PAGE_ONLY_TABLES = ("fits", "trace", "repeats", "entities")
TUTORIAL_TABLES = ("nu_property", "margins")
"""Shown for the tutorials' solvers only."""
FINDING_TABLES = ("events", "alerts", "episodes", "latest", "top_anomalies")
"""Printed last, in this order, so that they stay on the screen."""


def build_terminal_tables(run: RunView, *, only_sweeps: bool) -> list[DisplayTable]:
    """Return the tables to print, in order."""
    skipped = {*PAGE_ONLY_TABLES, *FINDING_TABLES}
    if run.summary["fit"]["solver"] == "exact":
        skipped.update(TUTORIAL_TABLES)
    if "alarms_by_year" in run.tables and not run.spans_years:
        skipped.add("alarms_by_year")
    names = [name for name in run.tables if name not in skipped]
    if only_sweeps:
        names = [name for name in names if name.startswith(("sweep_", "selection_"))]
    else:
        names += [name for name in FINDING_TABLES if len(run.tables.get(name, ()))]
    totals = {name: table.height for name, table in run.tables.items()}
    totals["top_anomalies"] = run.data["n_flagged"]
    return [
        build_display_table(name, _select_rows(run, name), total_row_count=totals[name])
        for name in names
    ]


def _select_rows(run: RunView, name: str) -> pl.DataFrame:
    table = select_display_columns(name, run.tables[name], run.summary)
    if name.startswith("selection_"):
        return table.filter("chosen").drop("chosen")
    if name == "alarms_by_year":
        return table.tail(MAX_YEARS + 1)  # the last row is the total
    if name == "alerts":
        return table.head(MAX_EPISODES)
    if name == "episodes":
        return sort_episodes(run).head(MAX_EPISODES)
    return table.head(MAX_TOP_ROWS if name in ("latest", "top_anomalies") else MAX_TABLE_ROWS)
