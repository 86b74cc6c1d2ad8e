"""The migration of a run directory of format 1, applied in memory as it is read."""

import json
from typing import Any

import polars as pl

from ocsvm_cli.storage.path_names import format_path_values, is_path_key

type Document = dict[str, Any]


def migrate_format1_tables(summary: Document, tables: dict[str, pl.DataFrame]) -> None:
    """Shorten the swept paths in `tables`, which format 1 stored as they were typed."""
    for name, table in tables.items():
        sweep = summary["sweeps"].get(name.partition("_")[2], {"params": []})
        for axis in filter(is_path_key, sweep["params"]):
            values = [json.loads(text) if text.startswith("[") else text for text in table[axis]]
            table.replace_column(
                table.get_column_index(axis), pl.Series(axis, format_path_values(values))
            )


def migrate_format1_plots(summary: Document, plots: Document) -> None:
    """Add what only the report reads: the kind of data, and the price as a signal."""
    is_dated = summary["data"]["dated"]
    summary["data"] |= {"kind": "prices", "time_unit": "day"} if is_dated else {"kind": "table"}
    plots |= {"reason_columns": [], "reason_counts": []}
    if "price" in plots:
        plots |= {"signal_names": [plots["price_name"]], "signals": [plots["price"]]}
