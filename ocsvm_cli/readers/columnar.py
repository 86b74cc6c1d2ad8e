"""Parquet and Arrow files and in-memory frames, with pandas' index, column levels and types."""

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np
import polars as pl

from ocsvm_cli.readers.layout import merge_ticker_header
from ocsvm_cli.readers.raw_table import RawTable, create_column_names

BATCH_CELLS, MAX_SCHEMA_BYTES = 1_000_000, 2**26
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
_WEEKDAYS = "SUN MON TUE WED THU FRI SAT"

type NamedColumn = tuple[str, pl.Series]


def convert_columns(
    source: str,
    columns: Sequence[NamedColumn],
    expected_columns: Collection[str],
    index_names: Sequence[str],
    category_names: Collection[str],
) -> RawTable:
    """Return `columns`, which begin with the index. Lists and bytes are left out, with a note."""
    columns = [leaf for column in columns for leaf in _flatten_column(*column)]
    names = ["" if name.startswith("__index_level_") else name for name, _ in columns]
    header, data_names, ticker = names[: len(index_names)], names[len(index_names) :], None
    levels = [re.findall(r"'([^']*)'", name) for name in data_names]
    if {len(level) for level in levels} == {2} and set(expected_columns).isdisjoint(data_names):
        upper, lower = zip(*levels, strict=True)
        merged = len(header) == 1 and merge_ticker_header(["Ticker", *upper], ["", *lower])
        # A text file with two header rows may have named a column by one of them.
        unique = {n for n in expected_columns if (upper + lower).count(n) == 1}
        joined = (
            ".".join([n for n in pair if n in unique] or filter(None, pair)) for pair in levels
        )
        names, ticker = merged or ([*header, *joined], None)
    line_numbers = np.arange(len(columns[0][1]) if columns else 0) + 1
    raw = RawTable(source, {}, line_numbers, "a data frame", ticker=ticker)
    for name, (stored, column) in zip(create_column_names(source, names), columns, strict=True):
        if (dtype := column.dtype).is_nested() or type(dtype) in (pl.Binary, pl.Object):
            raw.notes += (f"{source}: left out {name!r} (of type {dtype.base_type()}).",)
            continue
        raw.columns[name] = _convert_column(column)
        if dtype == pl.Duration:
            raw.durations.add(name)
        if stored in category_names or type(dtype) in (pl.Categorical, pl.Enum):
            raw.categories.add(name)
    return raw


def _flatten_column(name: str, column: pl.Series) -> list[NamedColumn]:
    if not isinstance(column.dtype, pl.Struct):
        return [(name, column)]
    fields = column.struct.unnest()
    return [leaf for field in fields for leaf in _flatten_column(f"{name}.{field.name}", field)]


def _convert_column(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Extension):
        period = re.search(r'"freq": *"\d*(\w+)-?(\w*)', dtype.ext_metadata() or "")
        column = column.ext.storage()
        return _convert_periods(column, *period.groups()) if period else _convert_column(column)
    if dtype.is_numeric() or dtype == pl.Null:
        return column if dtype.is_integer() else column.cast(pl.Float64)
    if dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if isinstance(dtype, pl.Datetime) and re.fullmatch(r"[-+]..:..", zone := dtype.time_zone or ""):
        offset = np.timedelta64(60 * int(zone[:3]) + int(zone[0] + zone[4:]), "m")
        utc = column.to_physical().cast(pl.Datetime(dtype.time_unit)).to_numpy()
        return pl.Series(utc + offset).cast(pl.String) + zone
    return column.cast(pl.String)


def _convert_periods(ordinals: pl.Series, unit: str, anchor: str) -> pl.Series:
    """Return the start of each pandas period as text. `anchor` ends a year or a week."""
    counts = ordinals.fill_null(0).to_numpy()
    if unit == "B":
        dates = np.busday_offset(np.datetime64(0, "D"), counts)
    elif unit == "W":
        dates = (7 * counts - 10 + _WEEKDAYS.split().index(anchor or "SUN")).astype("M8[D]")
    elif unit in ("Y", "A", "Q"):
        shift = _MONTHS.split().index(anchor or "DEC") - 11
        dates = (counts * (3 if unit == "Q" else 12) + shift).astype("M8[M]")
    else:
        dates = counts.astype(f"M8[{unit.replace('min', 'm')}]")
    return pl.Series(dates.astype("M8[us]")).cast(pl.String).set(ordinals.is_null(), None)


def _read_arrow_metadata(stream: IO[bytes], offset: int) -> Any:
    """Return pandas' JSON, which Polars omits, from the schema whose length is at `offset`."""
    length = int.from_bytes(stream.read(offset + 4)[offset:], "little")
    match = re.search(rb'\{"index_columns"[^\0]*', stream.read(min(length, MAX_SCHEMA_BYTES)))
    stream.seek(0)
    return json.loads(match[0]) if match else {}


def read_columnar(
    source: str, stream: IO[bytes], format_name: str, expected_columns: Sequence[str]
) -> Iterator[RawTable]:
    """Yield batches of rows. Column names in `expected_columns` are kept as stored."""
    # Polars rejects a fixed offset such as +05:30 as a zone; `_convert_column` applies it.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    if format_name == "Parquet":
        metadata = json.loads(pl.read_parquet_metadata(stream).get("pandas", "{}"))
        stream.seek(0)
        scan = pl.scan_parquet(stream, low_memory=True)
    else:
        is_file = format_name == "Arrow"
        metadata = _read_arrow_metadata(stream, 12 if is_file else 4)
        scan = pl.scan_ipc(stream) if is_file else pl.read_ipc_stream(stream).lazy()
    stored = scan.collect_schema().names()
    index_names = [name for name in metadata.get("index_columns", ()) if name in stored]
    names = [*index_names, *(name for name in stored if name not in index_names)]
    described = metadata.get("columns", ())
    categories = {each["field_name"] for each in described if each["pandas_type"] == "categorical"}
    batch_rows, offset = max(BATCH_CELLS // max(len(stored), 1), 1), 0
    while len(frame := scan.slice(offset, batch_rows).collect()) or not offset:
        columns = [(name, frame.get_column(name)) for name in names]
        raw = convert_columns(source, columns, expected_columns, index_names, categories)
        yield replace(raw, format_name=format_name, line_numbers=raw.line_numbers + offset)
        offset += batch_rows
