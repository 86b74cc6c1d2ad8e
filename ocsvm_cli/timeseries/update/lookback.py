"""The last raw rows of a time series, and merging a new file into them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto

import numpy as np

from ocsvm_cli.arrays import Dates, Floats, Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.computation import find_lookback_start
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.update import continuity

REVISABLE_ROWS = 64
"""A correction of one of this many last rows replaces it in the model."""
MIN_RESTART_ROWS = 40
"""A file of prices with this many rows can start its features anew after missing days."""


class MergeMode(Flag):
    """How a file's rows relate to those that a model knows."""

    FILE = 0
    """A known timestamp is a correction, and another recording is scored on its own."""
    APPEND = auto()
    """As in a stream, a row that repeats the last timestamp is a new row."""
    UPDATE = auto()
    """The caller keeps the new state, so another recording of a sensor is refused."""


@dataclass(frozen=True, eq=False)
class MergedRows:
    """The rows of a lookback buffer and of a file, in time order. The file's values win."""

    table: Table
    file_indices: Ints
    """The index in `table` of each row of the file."""
    known_count: int
    """The rows of `table` up to the buffer's last one. Later rows are new."""
    required_row_count: int = 0
    """The first rows of `table`, whose features may lack part of their lookback."""
    is_rescaled: bool = False
    """Whether the buffer's prices were adjusted to the file's, as after a split."""


@dataclass(frozen=True, eq=False)
class LookbackBuffer:
    """The raw rows that the features of later rows, and of revised recent ones, depend on."""

    dates: Dates
    columns: dict[str, Floats]
    required_row_count: int
    """How many of the rows the features of the next row depend on."""
    step: float
    """The typical spacing of the series' first rows, in seconds."""

    @classmethod
    def create_buffer(
        cls, table: Table, feature_specs: Sequence[Feature], step: float
    ) -> LookbackBuffer:
        """Return the buffer that follows the last row of `table`."""
        assert table.dates is not None
        first_revisable = max(len(table) - REVISABLE_ROWS, 0)
        rows = slice(find_lookback_start(table, feature_specs, step, first_revisable), None)
        required_start = find_lookback_start(table, feature_specs, step, len(table))
        columns = {n: table.get_column(n)[rows].copy() for f in feature_specs for n in f.column}
        return cls(table.dates[rows].copy(), columns, len(table) - required_start, step)

    def replace_rows(self, table: Table, feature_specs: Sequence[Feature]) -> LookbackBuffer:
        """Return the buffer after the merged `table`. Rows are dropped in batches, for speed."""
        assert table.dates is not None
        if len(table) > self.required_row_count + 2 * REVISABLE_ROWS:
            return self.create_buffer(table, feature_specs, self.step)
        return replace(self, dates=table.dates, columns=table.columns)

    def merge_file(
        self, table: Table, feature_specs: Sequence[Feature], mode: MergeMode
    ) -> MergedRows:
        """Merge the file `table` into these rows, or raise `InputError` if it conflicts."""
        assert table.dates is not None
        append = MergeMode.APPEND in mode
        continuity.check_step(self.dates, table)
        continuity.check_time_of_day(self.dates, table, self.step)
        known = Table(table.source, self.columns, self.dates)
        if table.dates[0] > self.dates[-1] or (append and table.dates[0] == self.dates[-1]):
            positions, factors = np.full(len(table), -1), {}
            merged = _append_rows(known, table)
        else:
            positions = match_dates(self.dates, table.dates)
            factors = continuity.find_adjustments(known, table, positions, feature_specs)
            columns = {name: factors.get(name, 1.0) * self.columns[name] for name in self.columns}
            known = replace(known, columns=columns)
            kept_count = continuity.count_confirmed_rows(known, table, positions, self.step)
            merged = _merge_by_date(known.select_rows(slice(kept_count)), table, positions)
        notes = continuity.describe_adjustments(table.source, factors)
        notes += continuity.check_dates(
            merged.table,
            merged.known_count,
            self.step,
            feature_specs,
            is_confirmed=bool(positions.max() >= 0) or len(table) >= MIN_RESTART_ROWS,
        )
        return MergedRows(
            merged.table.add_notes(*notes) if notes else merged.table,
            merged.file_indices,
            merged.known_count,
            self.required_row_count + len(table) * bool(table.dates[-1] < self.dates[0]),
            bool(factors),
        )


def match_dates(known_dates: Dates, dates: Dates) -> Ints:
    """Return the index in `known_dates` of each of `dates`, or −1. Repeats pair up in order."""
    occurrences = np.arange(len(dates)) - np.searchsorted(dates, dates)
    indices = np.searchsorted(known_dates, dates) + occurrences
    is_found = indices < len(known_dates)
    is_found[is_found] = known_dates[indices[is_found]] == dates[is_found]
    return np.where(is_found, indices, -1)


def _append_rows(known: Table, table: Table) -> MergedRows:
    assert known.dates is not None
    assert table.dates is not None
    columns = {
        name: np.concatenate([values, table.get_column(name)])
        for name, values in known.columns.items()
    }
    merged = Table(table.source, columns, np.concatenate([known.dates, table.dates]))
    return MergedRows(merged, np.arange(len(known), len(merged)), len(known))


def _merge_by_date(known: Table, table: Table, positions: Ints) -> MergedRows:
    """`positions` has each file row's index in `known`, or −1. A blank cell keeps its value."""
    is_matched = (positions >= 0) & (positions < len(known))
    stacked = _append_rows(known, table.select_rows(~is_matched)).table
    assert stacked.dates is not None
    for name, values in stacked.columns.items():
        given, indices = table.get_column(name)[is_matched], positions[is_matched]
        values[indices] = np.where(np.isnan(given), values[indices], given)
    order = np.argsort(stacked.dates, kind="stable")
    ranks = np.argsort(order)
    stacked_indices = np.where(is_matched, positions, len(known) + np.cumsum(~is_matched) - 1)
    return MergedRows(
        stacked.select_rows(order), ranks[stacked_indices], int(ranks[len(known) - 1]) + 1
    )
