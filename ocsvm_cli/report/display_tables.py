"""Stored tables as text for people: the columns, their headings and each cell's format."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from ocsvm_cli.report.glossary import Glossary
from ocsvm_cli.report.summary_text import (
    format_date,
    format_sweep_value,
    get_detector_title,
    get_table_title,
    strip_group_prefix,
)
from ocsvm_cli.storage.schema.summary import RunSummary
from ocsvm_cli.storage.table_output import format_cell

HEADINGS = {
    "p_value": "p-value",
    "input_row": "row in file",
    "flag": "flagged",
    "flagged_days": "flags",
    "auc": "AUC",
    "auc_low": "AUC low",
    "auc_high": "AUC high",
    "validation_auc": "validation AUC",
    "test_auc": "test AUC",
    "vus_pr": "VUS-PR",
    "smoothed_vus_pr": "smoothed VUS-PR",
    "test_precision": "test precision",
    "test_recall": "test recall",
    "nemenyi_p_value": "Nemenyi p",
    "wilcoxon_p_value": "Wilcoxon p",
    "holm_p_value": "Holm-adjusted p",
    "n_outside": "outside",
    "k": "anomalies",
    "target": "expected",
    "n_flagged": "flagged",
    "false_alarm_rate": "false-alarm rate",
    "n_unscored_anomalies": "unscored anomalies",
}
"""Other headings are the column's name with spaces for underscores."""
USER_COLUMN_TABLES = ("top_anomalies", "latest", "sweep", "selection")
"""Tables whose other column names are the user's own, or config keys, and stay unchanged."""
NUMBER_FORMATS = {
    r"(\w+_)?p_value": "{:.2g}",
    r"average_precision|(\w+_)?(auc|vus_pr)(_low|_high)?": "{:.4f}",
    r"(\w+_)?(rate|precision|recall)|target|precision_at_k": "{:.1%}",
    "mean_rank": "{:.2f}",
    "rank_difference": "{:+.2f}",
    "(fit|score)_seconds": "{:.3f}",
}
"""By a pattern of the column's name; the first match applies."""
SWEEP_COLUMNS = (
    *("chosen", "validation_auc", "test_auc", "test_precision", "test_recall", "auc", "auc_low"),
    *("auc_high", "precision", "recall", "n_flagged", "status", "error"),
)
SOLVER_COLUMNS = ("n_outside", "objective", "converged")
"""A sweep shows these only in a study of the plain problem, or if a fit has not converged."""
DATE_COLUMNS = ("date", "start", "end", "peak")


@dataclass(frozen=True)
class DisplayColumn:
    """A column: its stored `name`, its `heading`, and its values as stored and as text."""

    name: str
    heading: str
    is_numeric: bool
    values: list[object]
    texts: list[str]
    bold_rows: frozenset[int] = frozenset()


@dataclass(frozen=True)
class DisplayTable:
    """Some or all rows of a table. `total_row_count` counts the rows before any were cut."""

    name: str
    title: str
    columns: list[DisplayColumn]
    row_count: int
    total_row_count: int
    footer_row_count: int = 0
    """The number of last rows, such as totals, that sorting leaves in place."""
    terms: tuple[str, ...] = ()
    """The glossary's terms that the table shows, if they are not its columns' names."""
    entity_row_counts: dict[str, int] = field(default_factory=dict)
    """Each entity's part of `total_row_count`."""

    def define_terms(self, glossary: Glossary) -> list[str]:
        return glossary.define_terms([*self.terms] or [column.name for column in self.columns])

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.texts for column in self.columns), strict=True))


def build_display_table(
    name: str, frame: pl.DataFrame, *, total_row_count: int | None = None
) -> DisplayTable:
    """Return `frame`, which holds rows of the table `name`, formatted for display."""
    columns = []
    for series in frame.iter_columns():
        values, format_value = series.to_list(), _select_formatter(name, series)
        texts = ["" if value is None else format_value(value) for value in values]
        is_numeric = series.dtype.is_numeric() and series.name not in ("flag", "detected")
        heading = _format_heading(name, series.name)
        columns.append(DisplayColumn(series.name, heading, is_numeric, values, texts))
    total_row_count = max(total_row_count or 0, frame.height)
    title, footer_row_count = get_table_title(name), int(name == "alarms_by_year")
    return DisplayTable(name, title, columns, frame.height, total_row_count, footer_row_count)


def select_display_columns(name: str, table: pl.DataFrame, summary: RunSummary) -> pl.DataFrame:
    """Return `table` without the columns that only a program would read, or that are constant."""
    kind, _, sweep = name.partition("_")
    if kind in ("sweep", "selection"):
        is_plain = summary["threshold"]["rule"] == "boundary"
        shows_solver = (
            is_plain or not table.get_column("converged", default=pl.Series([True])).all()
        )
        shown = (*SWEEP_COLUMNS, *SOLVER_COLUMNS) if shows_solver else SWEEP_COLUMNS
        filled = [c for c in shown if c in table.columns and table[c].is_not_null().any()]
        names = dict.fromkeys([*summary["sweeps"][sweep]["params"], *filled])
        return table.select(table[name] for name in names).rename(strip_group_prefix)
    if name in ("metrics", "metrics_by_kind"):
        unused = {"hits_in_top_k", "kind" if name == "metrics" else ""}
        if not table.get_column("n_unscored_anomalies", default=pl.Series([0])).sum():
            unused.add("n_unscored_anomalies")
        return table.drop(unused, strict=False)
    if name == "alerts":  # the open ones first, then the latest
        rows = table.drop("score", "columns").reverse()
        return rows.sort(pl.col("status") != "open", maintain_order=True)
    if name == "events":  # an event without scored rows is neither detected nor missed
        return table.with_columns(pl.when(pl.col("scored_rows") > 0).then("detected"))
    if name == "alarms_by_year":
        return table.rename({"days": "scored"})
    if name in ("top_anomalies", "latest"):
        return select_row_columns(table, is_time_series=summary["data"]["dated"])
    return table


def select_row_columns(rows: pl.DataFrame, *, is_time_series: bool) -> pl.DataFrame:
    """Return `rows` of scores.csv without redundant columns, and with the reason last."""
    hidden = {"margin", "level", "row", "input_row", "reason"}
    if not rows["p_value"].is_not_null().any():
        hidden.add("p_value")
    names = [] if is_time_series else ["row"]
    if names and "input_row" in rows.columns and (rows["input_row"] != rows["row"]).any():
        names.append("input_row")  # after a split, only this leads back to the file
    names += [name for name in rows.columns if name not in hidden]
    return rows.select(rows[name] for name in [*names, "reason"] if name in rows.columns)


def _format_heading(table_name: str, name: str) -> str:
    if name in HEADINGS:
        return HEADINGS[name]
    if table_name == "alarms_by_year" and name.endswith(("_alarms", "_rate")):
        detector, _, quantity = name.replace("_alarms", "_flags").rpartition("_")
        return quantity if detector == "ocsvm" else f"{get_detector_title(detector)} {quantity}"
    return name if table_name.startswith(USER_COLUMN_TABLES) else name.replace("_", " ")


def _select_formatter(table_name: str, series: pl.Series) -> Callable[..., str]:
    name = series.name
    if series.dtype.is_numeric():
        if name in ("flag", "detected"):
            return lambda value: "yes" if value else "no"
        for pattern, template in NUMBER_FORMATS.items():
            if re.fullmatch(pattern, name):
                return template.format
    elif name in DATE_COLUMNS:
        return lambda value: format_date(str(value))
    elif name == "detector" and not table_name.startswith("benchmark"):  # those have user names
        return get_detector_title
    elif table_name.startswith(("sweep_", "selection_")):  # a sweep may vary a path, or fail on one
        return format_sweep_value
    return lambda value: format_cell(value, name)
