"""From a table's columns to the feature matrix."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.formulas import FORMULAS, SEASONS, count_lookback_rows
from ocsvm_cli.features.prices import get_max_halt
from ocsvm_cli.features.timing import CLOCK, HOUR, convert_to_seconds, estimate_step, find_gaps
from ocsvm_cli.features.windows import Signal
from ocsvm_cli.tables.table import Table

MAX_STACKED_ROWS = 100_000
"""The columns of a longer table are computed one by one, which bounds the temporary arrays."""
MAX_LOOKBACK_ROWS = 50_000
"""Bounds the lookback of a column that has stopped reporting values."""


def compute_feature_rows(
    table: Table, feature_specs: Sequence[Feature], step: float | None = None, start: int = 0
) -> Floats:
    """Return the (row, feature) matrix of the rows from `start` on; NaN where history is missing.

    `step` is the typical row spacing in seconds, by default that of `table`. Windows skip missing
    values, and restart after a gap in the dates.
    """
    row_count = len(table)
    rows = np.full((row_count - start, len(feature_specs)), np.nan)
    groups: dict[object, list[int]] = {}
    for index, feature in enumerate(feature_specs):
        if feature.name == CLOCK and CLOCK not in table.columns:  # outside a walk
            continue
        if feature.kind == "value":
            rows[:, index] = table.get_column(feature.column[0])[start:]
        else:
            key = feature.kind, feature.window, feature.trim, feature.period
            is_long = row_count > MAX_STACKED_ROWS
            groups.setdefault((key, feature.column if is_long else None), []).append(index)
    if not groups:
        return rows
    seconds = np.zeros(row_count) if table.dates is None else convert_to_seconds(table.dates)
    if (offsets := table.columns.get(CLOCK)) is not None:
        rows[:, -1] += seconds[start:]
    step = step or (1.0 if table.dates is None else estimate_step(table.dates))
    gaps = find_gaps(seconds, step, get_max_halt(feature_specs))
    segments = list(pairwise([0, *gaps.tolist(), row_count]))
    groups_by_input: dict[object, list[list[int]]] = {}
    # The longest window comes first, so that shorter ones reuse its seasonal residuals.
    for indices in sorted(groups.values(), key=lambda each: -(feature_specs[each[0]].window or 0)):
        needs_positive = FORMULAS[feature_specs[indices[0]].kind].needs_positive
        input_key = needs_positive, *(feature_specs[index].column for index in indices)
        groups_by_input.setdefault(input_key, []).append(indices)
    with np.errstate(all="ignore"):
        for input_groups in groups_by_input.values():
            values = np.array([_read_input(feature_specs[i], table) for i in input_groups[0]])
            is_known = _find_known_values(feature_specs[input_groups[0][0]], values)
            for columns, known_rows, targets in _split_input(is_known, segments, start):
                signal = Signal(
                    values[columns, known_rows], seconds[known_rows], step, len(targets), {}
                )
                if offsets is not None:
                    signal = signal._replace(utc_offsets=offsets[known_rows])
                for indices in input_groups:
                    result = _apply_formula(feature_specs[indices[0]], signal)
                    rows[targets, indices[columns]] = result.T
    return rows


def find_lookback_start(
    table: Table, feature_specs: Sequence[Feature], step: float, first_row: int
) -> int:
    """Return the earliest row that the features of the rows from `first_row` on can depend on."""
    assert table.dates is not None
    start, seconds = first_row, convert_to_seconds(table.dates)
    earliest = max(first_row - MAX_LOOKBACK_ROWS, 0)
    for feature in feature_specs:
        if row_count := count_lookback_rows(feature):
            with np.errstate(all="ignore"):
                values = _read_input(feature, table)[earliest:first_row]
            known = np.flatnonzero(_find_known_values(feature, values))[-row_count:] + earliest
            index = int(known[0]) if len(known) else first_row
            if feature.period and len(known):
                period, cycle_count = SEASONS[feature.period]
                index = int(
                    seconds.searchsorted(seconds[index] - cycle_count * period - step - HOUR)
                )
            start = min(start, index)
    return start


def _read_input(feature: Feature, table: Table) -> Floats:
    values = table.get_column(feature.column[0])
    if feature.kind != "range":
        return values
    low = table.get_column(feature.column[1])
    return np.log(values / np.where(low > 0, low, np.nan))


def _find_known_values(feature: Feature, values: Floats) -> Bools:
    is_finite = np.isfinite(values)
    return is_finite & (values > 0) if FORMULAS[feature.kind].needs_positive else is_finite


def _split_input(
    is_known: Bools, segments: list[tuple[int, int]], start: int
) -> Iterator[tuple[slice, slice | Ints, Ints]]:
    """Yield the blocks of an input (column, row) that have no missing value and span no gap.

    A block is its columns, its rows, and a column vector of its rows from `start` on, less `start`.
    """
    for low, high in segments:
        if high <= start:
            continue
        if is_known[:, low:high].all():
            yield slice(None), slice(low, high), np.arange(max(low, start), high)[:, None] - start
            continue
        for column, mask in enumerate(is_known[:, low:high]):
            known_rows = np.flatnonzero(mask) + low
            if len(targets := known_rows[known_rows >= start] - start):
                yield slice(column, column + 1), known_rows, targets[:, None]


def _apply_formula(feature: Feature, signal: Signal) -> Floats:
    """Return the results of the last `signal.requested_count` rows, shape (column, row)."""
    count = signal.requested_count
    if not feature.period:
        tail = slice(-(count + count_lookback_rows(feature)), None)
        signal = Signal(signal.values[:, tail], signal.seconds[tail], signal.step, count, {})
    result = FORMULAS[feature.kind].compute(signal, feature)[:, -count:]
    return np.where(np.isfinite(result), result, np.nan)
