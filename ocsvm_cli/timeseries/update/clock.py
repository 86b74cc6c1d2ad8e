"""The times that a walk adds to a table: row numbers where it has no dates, and UTC offsets."""

from dataclasses import replace

import numpy as np

from ocsvm_cli.features.timing import CLOCK
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.update.lookback import LookbackBuffer, MergeMode


def add_row_dates(
    table: Table, lookback: LookbackBuffer | None = None, mode: MergeMode = MergeMode.FILE
) -> Table:
    """Return `table` with row numbers as dates: from 0, or after the rows of `lookback`.

    A file that holds the lookback's rows at their own numbers is the whole series, as it has grown.
    """
    first_number = 0
    if lookback is not None:
        numbers = lookback.dates.astype("datetime64[s]").astype(np.intp)
        is_whole = MergeMode.APPEND not in mode and len(table) > numbers[-1]
        if not is_whole or not all(
            np.array_equal(table.get_column(name)[numbers], values, equal_nan=True)
            for name, values in lookback.columns.items()
        ):
            first_number = int(numbers[-1]) + 1
    dates = (np.arange(len(table)) + first_number).astype("datetime64[s]")
    return replace(table, dates=dates, date_texts=None)


def add_utc_offsets(table: Table, last_offset: float = 0.0) -> Table:
    """Return `table` with the column `CLOCK`. Rows without an offset keep `last_offset`."""
    if CLOCK in table.columns:
        return table
    offsets = np.full(len(table), last_offset) if (given := table.utc_offsets) is None else given
    return replace(table, columns=table.columns | {CLOCK: offsets})
