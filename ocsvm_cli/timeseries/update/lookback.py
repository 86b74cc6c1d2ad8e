"""The last raw rows of a time series, and splicing a new file into them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ocsvm_cli.arrays import Dates, Floats, Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.computation import find_lookback_start
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.update import MergeMode, continuity

REVISABLE_ROWS = 64
"""A correction of one of this many last rows replaces it in the model."""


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
    def from_table(cls, table: Table, specs: Sequence[Feature], step: float) -> LookbackBuffer:
        """Return the buffer that follows the last row of `table`."""
        assert table.dates is not None
        first_revisable = max(len(table) - REVISABLE_ROWS, 0)
        rows = slice(find_lookback_start(table, specs, step, first_revisable), None)
        required_start = find_lookback_start(table, specs, step, len(table))
        columns = {n: table.get_column(n)[rows].copy() for f in specs for n in f.column}
        return cls(table.dates[rows].copy(), columns, len(table) - required_start, step)

    def replace_rows(self, table: Table, specs: Sequence[Feature]) -> LookbackBuffer:
        """Return the buffer after the spliced `table`. Rows are dropped in batches, for speed."""
        assert table.dates is not None
        if len(table) > self.required_row_count + 2 * REVISABLE_ROWS:
            return self.from_table(table, specs, self.step)
        return replace(self, dates=table.dates, columns=table.columns)

    def is_followed_by(self, dates: Dates, mode: MergeMode) -> bool:
        """Whether all rows with these increasing `dates` come after the buffer's last row."""
        last_date = self.dates[-1]
        return bool(dates[0] >= last_date if MergeMode.APPEND in mode else dates[0] > last_date)

    def splice_table(
        self, table: Table, specs: Sequence[Feature], mode: MergeMode
    ) -> tuple[Table, bool]:
        """Return these rows and those of the file `table` by date; the file's values win.

        Also return whether these were rescaled to match it. Raises `InputError` on a conflict.
        """
        assert table.dates is not None
        continuity.check_frequency(self.dates, table.dates, self.step, table.source)
        last_date = self.dates[-1]
        has_overlap = False
        factors = {}
        if self.is_followed_by(table.dates, mode):
            spliced = append_rows(self.dates, self.columns, table)
        else:
            positions = match_dates(self.dates, table.dates)
            factors = continuity.find_adjustments(self.columns, table, positions, specs)
            count = continuity.count_confirmed_rows(self.dates, table.dates, self.step)
            columns = {n: factors.get(n, 1.0) * x[:count] for n, x in self.columns.items()}
            spliced = _overlay_rows(self.dates[:count], columns, table, positions)
            last_date = self.dates[count - 1]
            has_overlap = bool(positions.max() >= 0)
        may_restart = has_overlap or len(table) >= continuity.MIN_RESTART_ROWS
        notes = continuity.describe_adjustments(table.source, factors)
        notes += continuity.check_breaks(spliced, last_date, self.step, specs, may_restart)
        return spliced.add_notes(*notes), bool(factors)


def match_dates(known_dates: Dates, dates: Dates) -> Ints:
    """Return the index in `known_dates` of each of `dates`, or −1. Repeats pair up in order."""
    occurrences = np.arange(len(dates)) - np.searchsorted(dates, dates)
    indices = np.searchsorted(known_dates, dates) + occurrences
    is_found = indices < len(known_dates)
    is_found[is_found] = known_dates[indices[is_found]] == dates[is_found]
    return np.where(is_found, indices, -1)


def append_rows(dates: Dates, columns: dict[str, Floats], table: Table) -> Table:
    assert table.dates is not None
    columns = {name: np.concatenate([x, table.get_column(name)]) for name, x in columns.items()}
    return Table(table.source, columns, np.concatenate([dates, table.dates]))


def _overlay_rows(dates: Dates, columns: dict[str, Floats], table: Table, positions: Ints) -> Table:
    """`positions` has each file row's index in `dates`, or −1. A blank cell keeps its value."""
    is_matched = positions >= 0
    stacked = append_rows(dates, columns, table.select_rows(~is_matched))
    for name, values in stacked.columns.items():
        given, indices = table.get_column(name)[is_matched], positions[is_matched]
        values[indices] = np.where(np.isnan(given), values[indices], given)
    return stacked.select_rows(np.argsort(np.asarray(stacked.dates), kind="stable"))
