"""Which rows of which tables the page shows, and in which section."""

from collections import Counter, defaultdict

import polars as pl

from ocsvm_cli.report.display_tables import (
    DisplayTable,
    build_display_table,
    select_display_columns,
    select_row_columns,
)
from ocsvm_cli.report.findings import sort_episodes
from ocsvm_cli.report.run_view import RunView

SECTIONS = {
    "alerts": "alerts",
    "top_anomalies": "anomalies",
    "episodes": "episodes",
    "events": "events",
    "latest": "entities",
    "entities": "entities",
    "alarms_by_year": "overview",
    "metrics": "metrics",
    "metrics_by_kind": "metrics",
    "repeats_summary": "metrics",
    "solvers": "metrics",
}
"""Tables of sweeps go to the section "sweeps", and all others to "diagnostics"."""
MAX_TABLE_ROWS, MAX_ENTITY_TABLE_ROWS, MAX_TRACE_ROWS = 200, 1000, 20
MAX_ROWS_PER_ENTITY = 10


def build_page_tables(run: RunView) -> dict[str, list[DisplayTable]]:
    """Return the page's tables by section; a section without tables maps to an empty list."""
    tables: defaultdict[str, list[DisplayTable]] = defaultdict(list)
    for name in sorted(run.tables, key=lambda name: name == "entities"):
        rows, source = _select_rows(run, name)
        is_sweep = name.startswith(("sweep_", "selection_"))
        section = SECTIONS.get(name, "sweeps" if is_sweep else "diagnostics")
        if name == "alarms_by_year" and not run.spans_years:
            continue
        table = build_display_table(name, rows, total_row_count=source.height)
        if "entity" in source.columns:
            table.entity_row_counts.update(Counter(source["entity"].fill_null("")))
        tables[section].append(table)
    return tables


def _select_rows(run: RunView, name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows of table `name` to show, and the rows that they were selected from."""
    table = select_display_columns(name, run.tables[name], run.summary)
    if name == "top_anomalies" and run.data["n_flagged"] > table["flag"].sum():
        ranked = run.frame.filter(flag=1)
        if "kind" in table.columns:  # only the stored rows have one
            ranked = ranked.join(
                run.tables[name]["row", "kind"], "row", "left", maintain_order="left"
            )
        ranked = ranked.sort(pl.col("score").round(9), descending=True, maintain_order=True)
        rows = select_row_columns(_select_top_rows(run, ranked), is_time_series=run.is_time_series)
        return rows, ranked
    if name == "episodes":
        return _select_top_rows(run, sort_episodes(run)), table
    if name == "trace":
        step = -(-table.height // MAX_TRACE_ROWS)
        return pl.concat([table[:-1:step], table[-1:]]), table
    limit = MAX_ENTITY_TABLE_ROWS if SECTIONS.get(name) == "entities" else MAX_TABLE_ROWS
    return table.head(limit), table


def _select_top_rows(run: RunView, ranked: pl.DataFrame) -> pl.DataFrame:
    """Return the first rows of `ranked`, and the first of each entity, for the entity filter."""
    if not run.has_entities:
        return ranked.head(MAX_TABLE_ROWS)
    rank = pl.int_range(pl.len())
    per_entity = min(MAX_ROWS_PER_ENTITY, MAX_ENTITY_TABLE_ROWS // len(run.entity_slices))
    return ranked.filter((rank < MAX_TABLE_ROWS) | (rank.over("entity") < per_entity))
