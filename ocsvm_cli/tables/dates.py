"""Finds the columns that give each row's time, and parses them, with Polars where it can."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ocsvm_cli import column_names
from ocsvm_cli.arrays import Dates, Floats, Ints, Texts
from ocsvm_cli.column_names import UNAMBIGUOUS_DATE_NAMES, is_date_name, normalize_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.readers import cell_syntax
from ocsvm_cli.readers.cell_syntax import YEAR_RANGE, DateOrder, is_date, is_number, parse_timestamp
from ocsvm_cli.readers.raw_table import SAMPLE_SIZE, RawTable, map_cells

MIN_ROWS = 10
"""Fewer dated rows show no order or spacing, and are always a time series."""
MIN_ORDERED_FRACTION = 0.9
MAX_POLARS_FORMATS = 50
"""Each costs a pass over the remaining cells. Cells in further formats are parsed singly."""
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")
_CLOCK_PREFIX = r"^(?:1899-12-3[01]|1904-01-01|0 days) "
"""A spreadsheet gives a time of day the date of its epoch, and pandas "0 days"."""
UNIX_TIME_RANGE = (1.1e9, 2.2e9)
"""Seconds (2004 to 2039) in which ordered numbers are Unix time, whatever the column's name."""
_MIDNIGHT = r"[ T]0?0:00(?::00[.0]*)?"
_ZONE_COLUMNS = ("tz", "tzcd", "timezone", "utcoffset")
_DATE_PARTS = (
    "year yr yy yyyy jahr 年",
    "month mo mm monat 月",
    "day dy dd tag 日",
    "hour hr hh",
    "minute mn mm",
)


@dataclass(frozen=True)
class Timestamps:
    """Times as written (NaT where missing), and their UTC offsets if the file gives them."""

    local: Dates
    offsets: NDArray[np.timedelta64] | None = None
    order: DateOrder | None = None
    """Set where the order of day and month matters."""
    is_unix_time: bool = False

    def convert_to_instants(self, clock: str | None) -> tuple[Dates, Texts | None]:
        """Return the times under `data.clock`, and ISO texts where the times do not show all."""
        local = reduce_resolution(self.local)
        if self.offsets is None or (local.dtype == "M8[D]" and clock != "utc"):
            return local, None
        if clock == "local":
            return reduce_resolution(local - (self.offsets - self.offsets[0])), None
        minutes, inverse = np.unique(self.offsets.astype("m8[m]").astype(int), return_inverse=True)
        suffixes = [f"{'+-'[m < 0]}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes.tolist()]
        local = local.astype(np.promote_types(local.dtype, "M8[s]"))
        return local - self.offsets, format_dates(local) + np.array(suffixes)[inverse]


def is_ordered(values: Floats | Ints) -> bool:
    """Return whether nearly all nonzero steps of `values` have the same sign."""
    rises, falls = (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
    return bool(max(rises, falls) >= MIN_ORDERED_FRACTION * (rises + falls))


def is_date_column(raw: RawTable, name: str) -> bool:
    """Return whether a column holds dates. Bare numbers need a name, a position or an order."""
    is_named, is_first = is_date_name(name), name == column_names.generate_name(0)
    is_small = raw.is_plain(name) and not is_named and not (raw.floats[name].to_numpy() > 1e5).any()
    if is_small or not (sample := raw.sample_cells(name)):
        return False
    if not all(map(is_number, sample)):
        return 2 * sum(map(is_date, sample)) > len(sample)
    is_compact = [cell.removesuffix(".0").isdigit() and is_date(cell) for cell in sample]
    if sum(is_compact) > 0.8 * len(sample):
        return is_named or (is_first and (raw.has_header or len(sample[0]) >= 8))
    counts = raw.floats[name].drop_nulls().to_numpy()
    if not len(counts) or not (times := convert_epoch_counts(counts)):
        return False
    if normalize_name(name) in UNAMBIGUOUS_DATE_NAMES:
        return True
    seconds = times.local.astype("M8[s]").astype(int)
    is_recent = UNIX_TIME_RANGE[0] < seconds.min() and seconds.max() < UNIX_TIME_RANGE[1]
    has_order = len(counts) >= MIN_ROWS and counts[0] != counts[-1] and is_ordered(counts)
    if not times.is_unix_time:  # spreadsheet day numbers with a time of day
        is_time = normalize_name(name) in column_names.DATES and (counts % 1).any()
        return bool(is_time and is_recent and has_order)
    has_other_meaning = column_names.is_id(name) or column_names.is_quantity(name)
    return is_recent and (is_named or (has_order and not has_other_meaning))


def find_date_columns(raw: RawTable, date: str | None, names: Sequence[str]) -> list[str]:
    """Return a date column, with any time of day and zone; or year, month, day and so on."""

    def rank_column(name: str) -> tuple[bool, ...]:
        """`date` comes first, then `updated_at`, then unnamed text, then unnamed numbers."""
        is_named = is_date_name(name)
        is_unambiguous = normalize_name(name) in UNAMBIGUOUS_DATE_NAMES
        is_measured = raw.is_plain(name) and not is_named and not column_names.is_generated(name)
        return column_names.is_attribute_date(name), not is_unambiguous, not is_named, is_measured

    ranked = sorted(names, key=rank_column)
    if not (date := date or next((n for n in ranked if is_date_column(raw, n)), None)):
        return _find_date_parts(raw, names)
    found = [date]
    if not re.search(r"\d[:T]", re.sub(_MIDNIGHT, "", " ".join(raw.sample_cells(date)))):
        found += [n for n in ranked if n != date and _is_clock_column(raw, date, n)][:1]
    return found + [name for name in names if normalize_name(name) in _ZONE_COLUMNS][:1]


def _find_date_parts(raw: RawTable, names: Sequence[str]) -> list[str]:
    """Raises InputError for a column that is named as the date, and has other text."""
    for name in (name for name in names if normalize_name(name) in UNAMBIGUOUS_DATE_NAMES):
        words = [cell for cell in raw.sample_cells(name) if not is_number(cell) and ":" not in cell]
        if words and name not in raw.categories:
            raise InputError(
                f"{raw.source}, column {quote_text(name)}: {format_list(words, 2)} cannot be "
                "read as dates. Write them as 2024-01-31, or list the column in data.exclude."
            )
    parts: list[str] = []
    for aliases in _DATE_PARTS:
        if not (found := [n for n in names if n.lower() in aliases.split() and n not in parts]):
            break
        parts.append(found[0])
    has_dates = len(parts) >= 3 and all(map(is_date, join_date_text(raw, parts).head(SAMPLE_SIZE)))
    return parts if has_dates else []


def _is_clock_column(raw: RawTable, date: str, name: str) -> bool:
    sample, key = raw.sample_cells(name), normalize_name(name)
    if not all(map(is_number, sample)):
        # A second date such as 01.02.24 has a clock's shape, and a sunrise is not the row's time.
        is_named = "time" in key or key in column_names.CLOCKS or column_names.is_generated(name)
        is_unique = len(raw) >= MIN_ROWS and raw.columns[date].is_unique().all()
        if column_names.is_duration(name) or (not is_named and (is_unique or is_date(sample[0]))):
            return False
        return all(cell_syntax.is_clock(re.sub(_CLOCK_PREFIX, "", cell)) for cell in sample)
    if not sample or key not in column_names.CLOCKS:
        return False
    # Numbers could be durations, which do not rise within each date.
    values, dates = raw.floats[name], raw.columns[date]
    is_falling = (values.diff() < 0).filter(dates == dates.shift())
    if len(is_falling):
        has_order = not 0.1 < is_falling.sum() / len(is_falling) < 0.9
    else:
        has_order = values.n_unique() == 1 or len(raw) < MIN_ROWS
    return has_order and all(map(is_date, join_date_text(raw, [date, name]).head(200)))


def join_date_text(raw: RawTable, names: Sequence[str]) -> pl.Series:
    """Return the text of the columns that `find_date_columns` gave, as one date and time."""
    if len(names) > 1 and normalize_name(names[-1]) in _ZONE_COLUMNS:
        text = join_date_text(raw, names[:-1])
        return (text + " " + raw.get_text(names[-1])).zip_with(text.str.contains(":"), text)
    date, *parts = (raw.columns[name] for name in names)
    if len(parts) > 1:
        text, *parts = (map_cells(part, lambda c: c.removesuffix(".0")) for part in (date, *parts))
        for separator, part in zip("-- :", parts, strict=False):
            text = text + pl.Series([separator]) + part
        return text
    if not parts:
        return raw.get_text(names[0])
    if not (sample := raw.sample_cells(names[1])) or not all(map(is_number, sample)):
        clock = map_cells(parts[0], lambda cell: cell and " " + re.sub(_CLOCK_PREFIX, "", cell))
    else:
        clock = " " + _format_clock_numbers(raw.get_text(names[1]))
    day = map_cells(date, lambda cell: re.sub(rf"{_MIDNIGHT}$|\.0$", "", cell))
    return day + clock.fill_null("")


def _format_clock_numbers(text: pl.Series) -> pl.Series:
    values = text.cast(pl.Float64, strict=False)
    if (values > 0).any() and (values < 1).all():  # a fraction of a day
        return ((values * 86_400).round() * 1e9).cast(pl.Int64).cast(pl.Time).cast(pl.String)
    digits = text.str.replace(r"\.0$|\.([0-9]{2})$", "$1")  # H, HMM, H.MM, HMMSS or HMMSSmmm
    width = next(w for w in (2, 4, 6, 9, 99) if (digits.str.len_chars() <= w).all() or w == 99)
    padded = digits.str.zfill(width).str.pad_end(9, "0")
    return padded.str.replace("^(..)(..)(..)", "${1}:${2}:${3}.")


def reduce_resolution(dates: Dates) -> Dates:
    """Return `dates` in days or in seconds, if that loses nothing."""
    counts = dates.astype("M8[us]", copy=False).view(np.int64)
    counts = counts[~is_missing] if (is_missing := np.isnat(dates)).any() else counts
    for unit, step in (("M8[D]", 86_400_000_000), ("M8[s]", 1_000_000)):
        if not (counts[:9] % step).any() and ((units := counts // step) * step == counts).all():
            return units.view(unit) if len(units) == len(dates) else dates.astype(unit)
    return dates


def format_dates(dates: Dates) -> Texts:
    """Return ISO 8601 texts, with "" for NaT."""
    length = len(str(np.zeros((), dates.dtype)))
    return np.where(np.isnat(dates), "", dates.astype(f"U{length}"))


def convert_epoch_counts(counts: Floats) -> Timestamps | None:
    """Return spreadsheet day numbers, or Unix time in s, ms, µs or ns, as times; else None."""
    low, high = np.fmin.reduce(counts), np.fmax.reduce(counts)
    if low >= 10_000 and high < 80_000:
        return Timestamps(_SPREADSHEET_EPOCH + np.round(counts * 86_400).astype("m8[s]"))
    with np.errstate(all="ignore"):
        per_second = 1000 ** (np.log10(counts / 1e8) // 3)
        is_valid = (counts >= 1e8) & (counts < 4e18) & (counts < 4e9 * per_second)
        microseconds = np.where(is_valid, np.round(counts * (1e6 / per_second)), np.nan)
    # A few invalid counts become NaT, and are reported with their lines.
    is_unix_time = is_valid.sum() > 0.9 * np.isfinite(counts).sum()
    return Timestamps(microseconds.astype("M8[us]"), is_unix_time=True) if is_unix_time else None


def _compute_offsets(local: Dates, zone: tzinfo) -> NDArray[np.timedelta64]:
    if (offset := zone.utcoffset(None)) is not None:
        return np.array(offset, dtype="m8[s]")
    hours, inverse = np.unique(local.astype("M8[h]"), return_inverse=True)
    return np.array([zone.utcoffset(hour) for hour in hours.tolist()], dtype="m8[s]")[inverse]


def _parse_format(cells: pl.Series, pattern: str, suffix: str) -> Dates:
    """Return NaT for a cell in another format, and for a year that `parse_timestamp` decides."""
    column = pl.first() + suffix if suffix else pl.first()
    times = column.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    end = cell_syntax.PIVOT_YEAR if "%y" in pattern else YEAR_RANGE.stop
    is_valid = pl.first().is_between(datetime(YEAR_RANGE.start, 1, 1), datetime(end, 1, 1), "left")
    query = cells.to_frame().lazy().select(times).select(pl.when(is_valid).then(pl.first()))
    return query.collect(engine="streaming").to_series().to_numpy()


def _parse_in_order(text: pl.Series, order: DateOrder) -> Timestamps | int:
    """Return the times, or the index of the first cell that is no date in this `order`."""
    local, offsets = np.full(len(text), np.datetime64("NaT", "us")), np.zeros(len(text), "m8[s]")
    pending, pass_count = np.flatnonzero((text != "").to_numpy()), 0
    has_zones = is_ambiguous = False
    while len(pending):
        if not (time := parse_timestamp(cell := text[int(pending[0])], order)):
            return int(pending[0])
        rows: Ints | slice = pending[:1]
        if is_pass := (pass_count := pass_count + 1) <= MAX_POLARS_FORMATS and len(pending) > 1:
            rows = slice(None) if len(pending) == len(text) else pending  # a slice is not copied
            local[rows] = _parse_format(text[rows], *cell_syntax.infer_date_format(cell, order))
        local[pending[0]] = time.replace(tzinfo=None)
        if has_zones := has_zones or bool(time.tzinfo):
            offsets[rows] = _compute_offsets(local[rows], time.tzinfo or UTC)
        pending = pending[np.isnat(local[rows])] if is_pass else pending[1:]
        is_ambiguous = is_ambiguous or cell_syntax.has_ambiguous_shape(cell)
    return Timestamps(local, offsets if has_zones else None, order if is_ambiguous else None)


def parse_dates(raw: RawTable, name: str, text: pl.Series, config: DataConfig) -> Timestamps:
    """Return the times in `text`, the column `name`, under the one order that fits every cell.

    Where several orders fit, `data.date_order` decides.
    """
    sample = list(filter(None, map(text.item, range(0, len(text), len(text) // SAMPLE_SIZE + 1))))
    sample = sample or text.filter(text != "").head(1).to_list()
    is_ambiguous = len(text) > 1 or cell_syntax.has_ambiguous_shape(text[0])
    orders = list(cell_syntax.DATE_ORDERS)[: None if is_ambiguous else 1]
    fit_counts = {order: sum(bool(parse_timestamp(c, order)) for c in sample) for order in orders}
    best_count = max(fit_counts.values())
    if best_count < len(sample) and all(map(is_number, sample)):
        counts = text.cast(pl.Float64, strict=False)
        is_numeric = counts.null_count() == (text == "").sum()
        if is_numeric and (epoch_times := convert_epoch_counts(counts.to_numpy())):
            return epoch_times
    valid, failures = {}, []
    for order in (order for order in orders if fit_counts[order] == best_count):
        if isinstance(times := _parse_in_order(text, order), int):
            failures.append(times)
        elif times.order in (None, config.date_order):
            return times
        else:
            valid[order] = times
    if valid:
        return _select_order(raw, name, text, valid)
    cell = text[index := max(failures)]
    cause = "has day and month in another order than the rest" if is_date(cell) else "is not a date"
    raise raw.create_cell_error(index, name, f"{quote_text(cell)} {cause}. Correct it.")


def _select_order(
    raw: RawTable, name: str, text: pl.Series, valid: dict[DateOrder, Timestamps]
) -> Timestamps:
    # A two-digit year is last, unless the dates span less time with it first.
    spans = {order: np.nanmax(t.local) - np.nanmin(t.local) for order, t in valid.items()}
    if min(spans, key=spans.__getitem__) != "year_first":
        valid.pop("year_first", None)
    best, *others = valid.values()
    for other in others:
        for index in np.flatnonzero(best.local.view(int) != other.local.view(int))[:1].tolist():
            if "." in text[index][:3] and "year_first" not in valid:
                return best  # no locale that separates with dots has the month first
            options = " or ".join(f"data.date_order={order}" for order in valid)
            problem = f"{quote_text(text[index])} is ambiguous. Set {options}."
            raise raw.create_cell_error(index, name, problem)
    return replace(best, order=None) if others else best
