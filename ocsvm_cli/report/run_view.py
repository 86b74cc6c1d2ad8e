"""A run's stored results, with the typed views of them that figures and text need."""

from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.report.summary_text import format_date
from ocsvm_cli.storage.plot_data import PlotData
from ocsvm_cli.storage.run_directory import Results
from ocsvm_cli.storage.schema.summary import DataSummary

type Times = NDArray[Any]
"""Milliseconds on the file's own clock, without the UTC offset; or integer row positions."""

MAX_PLOTTED_SCORE = 1e30
"""A row with an infinite value has this score."""
DATE_LENGTH = len("2000-01-01")
UTC_OFFSET = r"(Z|[+-]\d\d:?\d\d)$"


class Span(NamedTuple):
    """A row of a table, with its start and end as integers in the unit of `Times`."""

    start: int
    end: int
    row: dict[str, Any]


class RunView:
    """Read-only access to `results`. `frame` is scores.csv, and arrays are aligned with it."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.summary = results.summary
        self.tables = _split_metrics(results.tables)
        self.frame = results.scores
        self._spans: dict[str, defaultdict[str | None, list[Span]]] = {}
        if "alarms_by_year" in self.tables and np.ptp(self.times) <= np.timedelta64(365, "D"):
            del self.tables["alarms_by_year"]  # it would say nothing

    @property
    def data(self) -> DataSummary:
        return self.summary["data"]

    @cached_property
    def plots(self) -> PlotData:
        return PlotData.read_arrays(self.results.plots)

    @cached_property
    def scores(self) -> Floats:
        """NaN where a row is not scored."""
        return self.frame["score"].cast(pl.Float64).to_numpy()

    @cached_property
    def plot_scores(self) -> Floats:
        """`scores`, with the placeholder for an infinite value clipped to near the others."""
        is_placeholder = self.scores >= MAX_PLOTTED_SCORE
        ceiling = 3 * np.nanmax(self.scores, where=~is_placeholder, initial=1.0)
        return np.where(is_placeholder, ceiling, self.scores)

    @cached_property
    def smoothed_scores(self) -> Floats:
        """Empty if the run has none, or if they equal `scores`."""
        smoothed = self.frame.get_column("smoothed_score", default=self.frame["score"])
        values = smoothed.cast(pl.Float64).to_numpy()
        return values[:0] if np.array_equal(values, self.scores, equal_nan=True) else values

    @cached_property
    def flags(self) -> Bools:
        return (self.frame["flag"].cast(pl.Int8) == 1).fill_null(False).to_numpy()

    @property
    def is_time_series(self) -> bool:
        return self.has_dates or self.data["kind"] != "table"

    @property
    def has_dates(self) -> bool:
        return self.data["dated"] and "date" in self.frame.columns

    @property
    def has_entities(self) -> bool:
        return "n_entities" in self.data and "entity" in self.frame.columns

    @property
    def row_noun(self) -> str:
        """The singular noun for a row: "day" in a daily series, else "row"."""
        is_daily = self.is_time_series and self.data.get("time_unit") == "day"
        return "day" if is_daily else "row"

    @cached_property
    def entity_slices(self) -> dict[str, slice]:
        """The rows of each entity of a time series, highest latest score first.

        A run without entities has one, named "".
        """
        if not self.has_entities:
            return {"": slice(0, self.frame.height)}
        spans = (
            self.frame.select("entity", index=pl.int_range(pl.len()))
            .group_by("entity", maintain_order=True)
            .agg(start=pl.min("index"), stop=pl.max("index") + 1)
        )
        slices = {name: slice(start, stop) for name, start, stop in spans.iter_rows()}
        ranked = self.tables["latest"]["entity"] if "latest" in self.tables else ()
        return {name: slices[name] for name in ranked if name in slices} | slices

    @cached_property
    def time_labels(self) -> pl.Series:
        """Each row's date or, in a series without dates, its position in the input."""
        return self.frame["date" if self.has_dates else "input_row"]

    @cached_property
    def times(self) -> Times:
        return self._parse_times(self.time_labels)

    def format_time(self, label: object) -> str:
        """Return one of `time_labels`, or a `start`, `end` or `peak` of a table, for a sentence."""
        return format_date(str(label)) if self.has_dates else f"row {label}"

    def get_signal_flags(self, name: str | None) -> Bools:
        """Return the flags to mark on the signal `name`; for None, all."""
        return self.plots.signal_flags.get(name or "", self.flags)

    def list_spans(self, table_name: str, entity: str) -> list[Span]:
        """Return the alerts, episodes or events that apply to `entity`; for "", all of them."""
        if table_name not in self._spans:
            self._spans[table_name] = self._group_spans(self.tables.get(table_name, pl.DataFrame()))
        spans = self._spans[table_name]
        return [*spans[entity], *spans[None]] if entity else spans[""]

    def _group_spans(self, table: pl.DataFrame) -> defaultdict[str | None, list[Span]]:
        """By entity. The rows without one are under None, and all rows under ""."""
        groups: defaultdict[str | None, list[Span]] = defaultdict(list)
        if not table.height:
            return groups
        end_labels = table["end"].fill_null(self.time_labels.max())  # an open alert has no end
        starts, ends = self._parse_times(table["start"]), self._parse_times(end_labels)
        if self.has_dates and len(self.time_labels[0]) > DATE_LENGTH:
            is_whole_day = (end_labels.str.len_chars() == DATE_LENGTH).to_numpy()
            ends = ends + is_whole_day * np.timedelta64(86_399, "s")
        times = np.c_[starts, ends].astype(np.int64).tolist()
        for row, (start, end) in zip(table.to_dicts(), times, strict=True):
            if "status" in row and not self.has_dates:
                start, end = (self._find_input_row(row, name) for name in ("start", "end"))
            for key in ("", row.get("entity") or None):
                groups[key].append(Span(start, end, row))
        return groups

    def _find_input_row(self, alert: dict[str, Any], name: str) -> int:
        """An undated alert counts rows from the series' first, which may precede this input."""
        rows = self.entity_slices.get(entity := alert.get("entity") or "", slice(0, 1))
        last_number = self.data["last_row_numbers"][entity]
        index = rows.stop - 1 - last_number + int(alert[name] or last_number)
        return int(self.times[min(max(index, rows.start), rows.stop - 1)])

    def _parse_times(self, labels: pl.Series) -> Times:
        if not self.has_dates:
            return labels.cast(pl.Int64).to_numpy()
        local = labels.cast(pl.String).str.replace(UTC_OFFSET, "")
        return np.array(local.to_list(), "datetime64[ms]")


def _split_metrics(tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Return `tables` with the overall `metrics` apart from, and before, `metrics_by_kind`."""
    if "metrics" not in tables:
        return dict(tables)
    metrics = tables["metrics"]
    overall, by_kind = metrics.filter(kind="all"), metrics.remove(kind="all")
    parts = {"metrics": overall} | ({"metrics_by_kind": by_kind} if by_kind.height else {})
    return parts | tables | parts
