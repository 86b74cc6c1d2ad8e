"""A run's stored results, with the typed views of them that figures and text need."""

import re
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
from ocsvm_cli.storage.table_output import CONTROL

type Times = NDArray[Any]
"""Milliseconds on the file's own clock, without the UTC offset; or integer row positions."""

MAX_PLOTTED_SCORE = 1e30
"""A row with an infinite value has this score."""
INSTANT_FORMAT = "%Y-%m-%dT%H:%M:%S.%3f"
FIRST_INSTANT, LAST_INSTANT = "0001-01-01T00:00:00.000", "0001-01-01T23:59:59.000"
"""They complete a date that has fewer fields."""
UTC_OFFSET = r"(Z|[+-]\d\d:?\d\d)$"


class Span(NamedTuple):
    """A row of a table, with its start and end as integers in the unit of `Times`."""

    start: int
    end: int
    row: dict[str, Any]


class RunView:
    """Read-only access to `results`. `frame` is scores.csv, and arrays are aligned with it."""

    def __init__(self, results: Results) -> None:
        self.results, self.summary, self.frame = results, results.summary, results.scores
        self.data = results.summary["data"]
        self.has_dates = self.data["dated"] and "date" in self.frame
        self.has_entities = "n_entities" in self.data and "entity" in self.frame
        self.is_time_series = self.has_dates or "last_row_numbers" in self.data
        self.row_noun = "day" if self.data.get("time_unit") == "day" else "row"
        self.scores: Floats = self.frame["score"].cast(pl.Float64).to_numpy()  # NaN if unscored
        self.flags: Bools = self.frame["flag"].eq_missing(1).to_numpy()
        self.tables = dict(results.tables)
        if (metrics := self.tables.pop("metrics", None)) is not None:
            by_kind = metrics.remove(kind="all")
            parts = {"metrics_by_kind": by_kind} if by_kind.height else {}
            self.tables = {"metrics": metrics.filter(kind="all"), **parts, **self.tables}
        if "last_row_numbers" in self.data:
            self.tables["alerts"] = self._renumber_alerts(self.tables["alerts"])
        if "alarms_by_year" in self.tables:
            first, last = self._parse_times(pl.Series(self.period))
            if last - first <= np.timedelta64(365, "D"):
                del self.tables["alarms_by_year"]  # it would say nothing

    @cached_property
    def plots(self) -> PlotData:
        return PlotData.read_arrays(self.results.plots)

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
    def period(self) -> tuple[Any, Any]:
        """The first and the last of `time_labels`, over all entities."""
        return self.time_labels.min(), self.time_labels.max()

    @cached_property
    def times(self) -> Times:
        return self._parse_times(self.time_labels)

    def format_time(self, label: object) -> str:
        """Return one of `time_labels`, or a `start`, `end` or `peak` of a table, for a sentence."""
        return format_date(label) if self.has_dates else f"row {label}"

    def get_signal_flags(self, name: str | None) -> Bools:
        """Return the flags to mark on the signal `name`; for None, all."""
        return self.plots.signal_flags.get(name or "", self.flags)

    def count_initial_rows(self, entity: str) -> int:
        """Return the number of rows of `entity` before its first score."""
        return int(np.isnan(self.scores[self.entity_slices[entity]]).argmin())

    def list_spans(self, table_name: str, entity: str) -> list[Span]:
        """Return the alerts, episodes or events that apply to `entity`; for "", all of them."""
        spans = self._spans[table_name, entity]
        return [*spans, *self._spans[table_name, None]] if entity else spans

    @cached_property
    def _spans(self) -> dict[tuple[str, str | None], list[Span]]:
        """By table and entity. The rows without one are under None, and all rows under ""."""
        spans = defaultdict(list)
        for name in self.tables.keys() & {"alerts", "episodes", "events"}:
            table, last_label = self.tables[name], self.period[1]
            # Among rows with a time of day, an end without one includes its whole day.
            filler = LAST_INSTANT if "T" in str(last_label) else FIRST_INSTANT
            ends = self._parse_times(table["end"].fill_null(last_label), filler)  # null if open
            times = np.c_[self._parse_times(table["start"]), ends].astype(np.int64).tolist()
            for row, (start, end) in zip(table.to_dicts(), times, strict=True):
                for entity in ("", row.get("entity") or None):
                    spans[name, entity].append(Span(start, end, row))
        return spans

    def _renumber_alerts(self, alerts: pl.DataFrame) -> pl.DataFrame:
        """Count the rows of undated `alerts` as the input does, not from the first training row."""
        columns, rows = ["start", "end", "peak"], alerts.to_dicts()
        numbers = self.data["last_row_numbers"].items()  # only CSV files replace such characters
        last_numbers = {re.sub(CONTROL, "�", name): number for name, number in numbers}
        for row in rows:
            entity = row.get("entity") or ""
            labels = self.time_labels[self.entity_slices.get(entity, slice(1))]
            first_number = last_numbers[re.sub(CONTROL, "�", entity)] + 1 - len(labels)
            for name in filter(row.get, columns):
                index = int(row[name]) - first_number  # negative before the input's first row
                row[name] = labels[max(index, 0)] + min(index, 0)
        return pl.DataFrame(rows, alerts.schema | dict.fromkeys(columns, pl.Int64))

    def _parse_times(self, labels: pl.Series, filler: str = FIRST_INSTANT) -> Times:
        if not self.has_dates:
            return labels.cast(pl.Int64).to_numpy()
        local = labels.cast(pl.String).str.replace(UTC_OFFSET, "").str.head(len(filler))
        completed = local + pl.select(pl.lit(filler).str.slice(local.str.len_bytes())).to_series()
        return completed.str.to_datetime(INSTANT_FORMAT, time_unit="ms", cache=False).to_numpy()
