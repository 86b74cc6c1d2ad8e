"""A column of dates, parsed by Polars where it knows their format."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ocsvm_cli.arrays import Dates, Floats, Ints, Texts
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.formatting import quote_text
from ocsvm_cli.readers import date_formats
from ocsvm_cli.readers.cell_syntax import is_number
from ocsvm_cli.readers.date_formats import (
    DATE_ORDERS,
    YEAR_RANGE,
    DateOrder,
    is_date,
    parse_timestamp,
)
from ocsvm_cli.readers.raw_table import RawTable

MAX_POLARS_FORMATS = 50
"""Each costs a pass over the remaining cells. Cells in further formats are parsed singly."""
_SAMPLE_SIZE = 30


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
        suffixes = np.array(
            [f"{'+-'[m < 0]}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes.tolist()]
        )
        local = local.astype(np.promote_types(local.dtype, "M8[s]"))
        return local - self.offsets, np.strings.add(format_dates(local), suffixes[inverse])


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
        return Timestamps(
            np.datetime64("1899-12-30", "us") + np.round(counts * 86_400).astype("m8[s]")
        )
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
    end = date_formats.PIVOT_YEAR if "%y" in pattern else YEAR_RANGE.stop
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
            local[rows] = _parse_format(text[rows], *date_formats.infer_date_format(cell, order))
        local[pending[0]] = time.replace(tzinfo=None)
        if has_zones := has_zones or bool(time.tzinfo):
            offsets[rows] = _compute_offsets(local[rows], time.tzinfo or UTC)
        pending = pending[np.isnat(local[rows])] if is_pass else pending[1:]
        is_ambiguous = is_ambiguous or date_formats.has_ambiguous_shape(cell)
    return Timestamps(local, offsets if has_zones else None, order if is_ambiguous else None)


def parse_dates(raw: RawTable, name: str, text: pl.Series, config: DataConfig) -> Timestamps:
    """Return the times in `text`, the column `name`, under the one order that fits every cell.

    Where several orders fit, `data.date_order` decides.
    """
    sample = list(filter(None, map(text.item, range(0, len(text), len(text) // _SAMPLE_SIZE + 1))))
    sample = sample or text.filter(text != "").head(1).to_list()
    is_ambiguous = len(text) > 1 or date_formats.has_ambiguous_shape(text[0])
    orders = list(DATE_ORDERS)[: None if is_ambiguous else 1]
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
    index = max(failures)
    cause = (
        "has day and month in another order than the rest"
        if is_date(text[index])
        else "is not a date"
    )
    raise raw.create_cell_error(index, name, f"{quote_text(text[index])} {cause}. Correct it.")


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
            problem = f"{quote_text(text[index])} is ambiguous."
            raise raw.create_cell_error(index, name, f"{problem} Set {options}.")
    return replace(best, order=None) if others else best
