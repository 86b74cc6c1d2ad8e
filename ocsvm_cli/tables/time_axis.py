"""Whether dated rows are a time series, and their order if so."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocsvm_cli.arrays import Dates
from ocsvm_cli.column_names import is_attribute_date, is_id
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_count, quote_text
from ocsvm_cli.readers.raw_table import RawTable
from ocsvm_cli.tables import dates as date_parser
from ocsvm_cli.tables.counters import is_counter
from ocsvm_cli.tables.dates import MIN_ORDERED_FRACTION, MIN_ROWS, format_dates, is_ordered
from ocsvm_cli.tables.price_detection import is_random_walk
from ocsvm_cli.tables.table import Table

MIN_REGULAR_FRACTION = 0.6
"""Of steps within half the median step: 0.8 for weekdays, 0.35 for a Poisson process."""
MAX_SERIES_RATIO = 1.4
"""Von Neumann's ratio at a lag-1 autocorrelation of 0.3; independent rows give 2."""
MIN_UNDATED_ROWS = 100
MAX_STEP_RATIO = 0.7
"""Mean step between adjacent rows over that between distant ones, at autocorrelation 0.5."""
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 10_000, 100


class NoValuesError(InputError):
    """Every row of a time series is empty, as on a closed day."""


def _is_regular(steps: NDArray[Any]) -> bool:
    steps = steps[:: len(steps) // _SAMPLE_ROWS + 1]
    median = np.median(steps) if len(steps) else 0
    return bool(median and np.mean(abs(steps - median) <= median / 2) >= MIN_REGULAR_FRACTION)


def _has_independent_records(table: Table) -> bool:
    """Return whether the rows have identifiers or categories, and no column is autocorrelated."""
    has_ids = table.ids or any(is_id(name, certain=True) for name in table.columns)
    if not has_ids and all(len(levels) < 2 for levels in table.levels.values()):
        return False
    names = [n for n in table.columns if n not in table.levels and not is_id(n)]
    heads = {name: table.columns[name][:_SAMPLE_ROWS] for name in names}
    return not any(
        is_random_walk(known, MAX_SERIES_RATIO) and not is_counter(known, name, in_time_order=True)
        for name, head in heads.items()
        if len(known := head[np.isfinite(head)]) >= MIN_ROWS
    )


def is_serially_dependent(table: Table) -> bool:
    """Return whether, in half of the measurements or more, adjacent rows are the closest.

    The distant lags are short, so a table that is grouped by class has a ratio of 1. One that is
    sorted has a monotonic column.
    """
    ratios, rows = [], table.find_largest_entity()
    for name in [name for name in table.columns if name not in table.levels][:_SAMPLE_COLUMNS]:
        head = table.columns[name][rows][:_SAMPLE_ROWS]
        levels, ranks = np.unique(head[np.isfinite(head)], return_inverse=True)
        if len(ranks) >= MIN_UNDATED_ROWS and len(levels) > 3:
            if (steps := np.diff(ranks)).min() >= 0 or steps.max() <= 0:
                return False
            lags = np.linspace(3, min(len(ranks) // 25, 47), 4, dtype=int)
            distant = [np.abs(ranks[lag:] - ranks[:-lag]).mean() for lag in lags]
            ratios.append(np.abs(steps).mean() / np.mean(distant))
    return bool(ratios and np.median(ratios) < MAX_STEP_RATIO)


def _explain_table_kind(table: Table, dates: Dates, name: str) -> str | None:
    """Return why `table`, with these `dates` in the column `name`, is no time series, or None."""
    if is_attribute_date(name):
        return "its dates are an attribute of each row"
    if len(dates) < MIN_ROWS:
        return None
    if (dates[1:] > dates[:-1]).all() and _is_regular(np.diff(dates[:_SAMPLE_ROWS]).astype(int)):
        return None
    if np.isnat(dates).mean() > 1 - MIN_ORDERED_FRACTION:
        return "many rows have no date"
    times = dates[~np.isnat(dates)].astype(np.intp)
    steps, has_order = np.diff(np.sort(times, kind="stable")), is_ordered(times)
    # A logger that samples faster than its clock ticks also repeats timestamps.
    is_sampled = has_order and dates.dtype != "M8[D]" and _is_regular(steps[steps > 0])
    if np.mean(steps == 0) >= 1 / 3 and not is_sampled:
        return "many rows share each date"
    if is_sampled or (_is_regular(steps) and np.mean(steps == 0) < 1 - MIN_ORDERED_FRACTION):
        return None
    if not has_order and not _is_regular(steps):
        return "its dates are unordered and irregular"
    is_event_log = table.entities is None and _has_independent_records(table)
    return "its rows are independent events at irregular times" if is_event_log else None


def assign_dates(table: Table, raw: RawTable, config: DataConfig, *, is_scoring: bool) -> Table:
    """Return `table` as a time series by the date columns of `raw`, or else with `date_texts`."""
    name, *_ = names = table.schema.list_names("date")
    text = date_parser.join_date_text(raw, names)
    infers_kind = config.kind == "auto" and not is_scoring
    if text[0].lower() in raw.markers or (len(text) > 1 and text.str.len_bytes().n_unique() > 1):
        text = text.set(text.str.to_lowercase().is_in(raw.markers), "")
    try:
        times = date_parser.parse_dates(raw, name, text, config)
    except InputError:
        if config.kind != "table" and not (infers_kind and is_attribute_date(name)):
            raise
        return replace(table, date_texts=raw.convert_to_texts(name)).add_options(kind="table")
    dates, texts = times.convert_to_instants(config.clock)
    reason = None
    if times.order:
        table = table.add_options(date_order=times.order)
        table = table.add_notes(f"{raw.source}: dates have the {times.order.replace('_', ' ')}.")
    if infers_kind and (table.entities is None or table.inferred_options.entity):
        reason = _explain_table_kind(table, dates[table.find_largest_entity()], name)
    if reason:
        note = f"{quote_text(name)} is not a time axis, since {reason}; data.kind overrides that"
        table = table.add_notes(f"{raw.source}: {note}.")
    if reason or config.kind == "table":
        texts = format_dates(dates) if texts is None else np.where(np.isnat(dates), "", texts)
        return replace(table, date_texts=texts).add_options(kind="table")
    is_absolute = texts is not None or (times.is_unix_time and dates.dtype != "M8[D]")
    if config.clock == "utc" and not is_absolute and dates.dtype != "M8[D]":
        table = table.add_notes(f"{raw.source}: its times have no offset, and are read as UTC.")
    table = table.add_options(clock=config.clock or ("utc" if is_absolute else "local"))
    return sort_by_time(_drop_empty_rows(replace(table, dates=dates, date_texts=texts), raw, name))


def _drop_empty_rows(table: Table, raw: RawTable, name: str) -> Table:
    """Drop the rows without values, such as closed days. Every other row needs a date."""
    assert table.dates is not None
    has_date = ~np.isnat(table.dates)
    is_used = table.find_rows_with_values() | (raw.keeps_empty_rows & has_date)
    if (is_used & has_date).all():
        return table
    if not is_used.any():
        raise NoValuesError(f"{raw.source} has dates, but no values for any of them.")
    for index in np.flatnonzero(is_used & ~has_date)[:1].tolist():
        raise raw.create_cell_error(index, name, f"{raw.get_text(name)[index]!r} is not a date.")
    note = f"{raw.source}: left out {format_count(int((~is_used).sum()), 'row')} with no values."
    kept = table.select_rows(is_used).add_notes(note)
    if (last_date := np.nanmax(table.dates)) > table.dates[is_used].max():
        kept = replace(kept, last_date_dropped=True, last_blank_date=last_date)
    if table.entities is not None:
        names = set(table.entities[~is_used].tolist()) - set(table.entities[is_used].tolist())
        kept = replace(kept, empty_entities=tuple(sorted(names - {""})))
    return kept


def sort_by_time(table: Table) -> Table:
    """Return the rows by entity, then oldest first, with ties in the file's order.

    Where a local clock is set back an hour, the file's order stands: `dates` holds still until
    the clock has caught up, and `date_texts` has the times as written.
    """
    assert table.dates is not None
    if len(table) == 1 or (table.entities is None and (table.dates[1:] > table.dates[:-1]).all()):
        return table
    dates, orders, tie_count = table.dates.copy(), [], 0
    for indices in table.group_rows().values():
        forward = indices[::-1] if dates[indices[0]] > dates[indices[-1]] else indices
        latest, steps = np.maximum.accumulate(times := dates[forward]), np.diff(times)
        setbacks = -steps[steps < np.timedelta64(0, "s")]
        is_set_back = len(setbacks) > 0 and setbacks.min() >= np.timedelta64(30, "m")
        is_clock_change = is_set_back and (latest - times).max() <= np.timedelta64(1, "h")
        if is_clock_change and table.date_texts is None:
            dates[forward], indices = latest, forward
        orders.append(indices[np.argsort(dates[indices], kind="stable")])
        tie_count += int((dates[orders[-1]][1:] == dates[orders[-1]][:-1]).sum())
    if not np.array_equal(dates, table.dates):
        table = replace(table, dates=dates, date_texts=format_dates(table.dates))
    if tie_count:
        note = f"an earlier timestamp recurs in {format_count(tie_count, 'row')}"
        table = table.add_notes(f"{table.source}: {note}; the file's order is kept.")
    return table.select_rows(np.concatenate(orders))
