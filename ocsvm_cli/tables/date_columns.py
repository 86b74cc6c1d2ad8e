"""Finds the columns that give each row's time, and joins them into one text."""

import re
from collections.abc import Sequence

import polars as pl

from ocsvm_cli import column_names
from ocsvm_cli.column_names import UNAMBIGUOUS_DATE_NAMES, has_word, is_date_name, normalize_name
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.readers.cell_syntax import is_number
from ocsvm_cli.readers.date_formats import is_clock, is_date
from ocsvm_cli.readers.raw_table import SAMPLE_SIZE, RawTable, map_cells
from ocsvm_cli.tables.dates import convert_epoch_counts
from ocsvm_cli.tables.time_axis import MIN_ROWS, is_ordered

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
    ranked = sorted(names, key=lambda name: _rank_date_column(raw, name))
    if not (date := date or next((n for n in ranked if is_date_column(raw, n)), None)):
        _check_named_dates(raw, names)
        return _find_date_parts(raw, names)
    found = [date]
    if not re.search(r"\d[:T]", re.sub(_MIDNIGHT, "", " ".join(raw.sample_cells(date)))):
        found += [n for n in ranked if n != date and _is_clock_column(raw, date, n)][:1]
    return found + [name for name in names if normalize_name(name) in _ZONE_COLUMNS][:1]


def _rank_date_column(raw: RawTable, name: str) -> tuple[bool, ...]:
    """Return a sort key: `date`, then `updated_at`, then unnamed text, then unnamed numbers."""
    is_named, is_unambiguous = is_date_name(name), normalize_name(name) in UNAMBIGUOUS_DATE_NAMES
    is_number_column = raw.is_plain(name) and not column_names.is_generated(name)
    return (
        has_word(name, column_names.ATTRIBUTE_WORDS),
        not is_unambiguous,
        not is_named,
        not is_named and is_number_column,
    )


def _check_named_dates(raw: RawTable, names: Sequence[str]) -> None:
    for name in (name for name in names if normalize_name(name) in UNAMBIGUOUS_DATE_NAMES):
        sample = raw.sample_cells(name)
        if name not in raw.categories and not all(
            is_number(cell) or ":" in cell for cell in sample
        ):
            raise InputError(
                f"{raw.source}, column {quote_text(name)}: {format_list(sample, 2)} cannot be "
                "read as dates. Write them as 2024-01-31, or list the column in data.exclude."
            )


def _find_date_parts(raw: RawTable, names: Sequence[str]) -> list[str]:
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
        if has_word(name, column_names.DURATION_WORDS) or (
            not is_named and (is_unique or is_date(sample[0]))
        ):
            return False
        return all(is_clock(re.sub(_CLOCK_PREFIX, "", cell)) for cell in sample)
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
    return map_cells(date, lambda cell: re.sub(rf"{_MIDNIGHT}$|\.0$", "", cell)) + clock.fill_null(
        ""
    )


def _format_clock_numbers(text: pl.Series) -> pl.Series:
    values = text.cast(pl.Float64, strict=False)
    if (values > 0).any() and (values < 1).all():  # a fraction of a day
        return ((values * 86_400).round() * 1e9).cast(pl.Int64).cast(pl.Time).cast(pl.String)
    digits = text.str.replace(r"\.0$|\.([0-9]{2})$", "$1")  # H, HMM, H.MM, HMMSS or HMMSSmmm
    width = next(w for w in (2, 4, 6, 9, 99) if (digits.str.len_chars() <= w).all() or w == 99)
    return (
        digits.str.zfill(width).str.pad_end(9, "0").str.replace("^(..)(..)(..)", "${1}:${2}:${3}.")
    )
