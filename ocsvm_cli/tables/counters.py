"""Numeric columns that are no measurements: identifiers, row counters and elapsed time."""

from collections.abc import Sequence

import numpy as np

from ocsvm_cli import column_names
from ocsvm_cli.arrays import Dates, Floats
from ocsvm_cli.tables.table import Table

IDENTIFIER, EMPTY = "an identifier", "empty"
MIN_CONSECUTIVE_ROWS = 10
MIN_RISING_STEPS = 20
_HEAD_ROWS = 1000
MAX_STEP_VARIATION = 0.01
"""Standard deviation over mean of steps that are constant but for rounding."""
MAX_LINE_DEVIATION = 0.1
"""As a fraction of the range. A sorted Gaussian sample deviates by 0.12 to 0.25."""


def is_identifier(values: Floats, name: str) -> bool:
    """Return whether a column is named as an identifier, and its integers agree with that."""
    if not column_names.is_id(name) or ((known := values[np.isfinite(values)]) % 1).any():
        return False
    is_distinct = len(np.unique(known)) >= 0.9 * len(known)
    is_fixed_width = known.min(initial=np.inf) >= 1e4 and len(set(np.log10(known) // 1)) == 1
    return bool(column_names.is_id(name, certain=True) or is_distinct or is_fixed_width)


def is_counter(values: Floats, name: str, *, in_time_order: bool = False) -> bool:
    """Return whether `values` are consecutive integers in any order, or a monotonic count or clock.

    A monotonic column may also be a feature that the table is sorted by, or, `in_time_order`, a
    trend. It is a counter if it is named as one or has a constant step, or in a table if it rises
    along a straight line. A sorted uniform sample does so too; only its name can exempt it.
    """
    known = values[np.isfinite(values)]
    is_quote = column_names.parse_price_name(name).role in column_names.QUOTES
    if len(known) < MIN_CONSECUTIVE_ROWS or is_quote:
        return False
    if np.ptp(known) == len(known) - 1 and not (known % 1).any():
        return len(np.unique(known)) == len(known)
    is_rising = known[0] < known[-1]
    steps = np.diff(known if is_rising else known[::-1])
    if steps.min() < 0 or np.count_nonzero(steps) < max(MIN_RISING_STEPS, len(steps) / 10):
        return False
    is_clock = in_time_order and column_names.is_date_name(name)
    if is_clock or column_names.is_counter_name(name) or _is_constant(steps):
        return True
    deviation = np.abs(known - np.linspace(known[0], known[-1], len(known))).max()
    is_linear = is_rising and deviation < MAX_LINE_DEVIATION * np.ptp(known)
    return bool(is_linear and not in_time_order and not column_names.is_quantity(name))


def _is_constant(steps: Floats) -> bool:
    return bool(steps.std() < MAX_STEP_VARIATION * steps.mean())


def _is_elapsed_time(values: Floats, dates: Dates) -> bool:
    """Return whether the first `values` rise in proportion to irregular `dates`."""
    intervals = np.diff(dates[:_HEAD_ROWS]).astype(float)
    with np.errstate(all="ignore"):
        rates = (np.diff(values[:_HEAD_ROWS]) / intervals)[intervals > 0]
        is_irregular = len(rates) >= MIN_RISING_STEPS and not _is_constant(intervals)
        return is_irregular and _is_constant(rates)


def find_uninformative_columns(table: Table, protected: Sequence[str]) -> dict[str, str]:
    """Return a reason for each empty column, and each identifier and counter not `protected`."""
    empty = {n: EMPTY for n, v in table.columns.items() if np.isnan(v[0]) and np.isnan(v).all()}
    protected_keys = {key for name in protected for key in column_names.list_match_keys(name)}
    reasons, rows = dict(empty), table.find_largest_entity()
    dates = None if table.dates is None else table.dates[rows]
    for position, (name, values) in enumerate(table.columns.items()):
        is_protected = protected_keys and protected_keys & column_names.list_match_keys(name)
        if is_protected or name in empty or name in table.levels:
            continue
        is_unnamed = position == 0 and table.schema.has_header and name == "column_1"
        if is_identifier(values, "index" if is_unnamed else name):
            reasons[name] = "a row index" if is_unnamed else IDENTIFIER
        elif is_counter(values[rows], name, in_time_order=table.is_series) or (
            dates is not None and _is_elapsed_time(values[rows], dates)
        ):
            reasons[name] = "a counter or elapsed time; data.columns can name it"
    return reasons if len(reasons) < len(table.columns) else empty
