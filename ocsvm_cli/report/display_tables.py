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
)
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
    "days": "scored",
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
    def row_count(self) -> int:
        return len(self.columns[0].texts)

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.texts for column in self.columns), strict=True))


def build_display_table(
    name: str, frame: pl.DataFrame, whole: pl.DataFrame | None = None
) -> DisplayTable:
    """Return `frame` formatted for display: the table `name`, or a selection from its `whole`."""
    columns = []
    for series in frame.iter_columns():
        values, format_value = series.to_list(), _select_formatter(name, series)
        texts = ["" if value is None else format_value(value) for value in values]
        is_numeric = series.dtype.is_numeric() and series.name not in ("flag", "detected")
        heading = _format_heading(name, series.name)
        columns.append(DisplayColumn(series.name, heading, is_numeric, values, texts))
    whole = frame if whole is None else whole
    entities = whole.get_column("entity", default=pl.Series([""])).fill_null("")
    return DisplayTable(
        name,
        get_table_title(name),
        columns,
        whole.height,
        footer_row_count=int(name == "alarms_by_year"),
        entity_row_counts=dict(entities.value_counts().iter_rows()),
    )


def select_row_columns(rows: pl.DataFrame, *, has_dates: bool) -> pl.DataFrame:
    """Return `rows` of scores.csv without redundant columns, and with the reason last."""
    hidden = {"margin", "level", "smoothed_score", "row", "input_row", "reason"}
    if not rows["p_value"].is_not_null().any():
        hidden.add("p_value")
    names = [] if has_dates else ["row"]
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
        return format_date
    elif name == "detector" and not table_name.startswith("benchmark"):  # those have user names
        return get_detector_title
    elif table_name.startswith(("sweep_", "selection_")):  # a sweep may vary a path, or fail on one
        return format_sweep_value
    return lambda value: format_cell(value, name)
