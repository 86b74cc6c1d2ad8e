"""Typed columns: Parquet and Arrow files, other libraries' frames, and plain Python rows."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from types import NoneType
from typing import IO, Any

import numpy as np
import polars as pl

from ocsvm_cli.column_names import find_name, generate_name
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.readers.json_records import flatten_record
from ocsvm_cli.readers.layout import merge_ticker_header
from ocsvm_cli.readers.raw_table import RawTable, create_column_names

BATCH_CELLS, MAX_SCHEMA_BYTES = 1_000_000, 2**26
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
_WEEKDAYS = "SUN MON TUE WED THU FRI SAT"

type NamedColumn = tuple[str, pl.Series]


def _create_raw_table(
    source: str, columns: Sequence[NamedColumn], index_count: int, expected: Collection[str]
) -> RawTable:
    """Return `columns`, which begin with the index. Lists and bytes are left out, with a note."""
    columns = [leaf for column in columns for leaf in _flatten_column(*column)]
    names = ["" if name.startswith("__index_level_") else name for name, _ in columns]
    names, ticker = _merge_name_levels(names[:index_count], names[index_count:], expected)
    line_numbers = np.arange(len(columns[0][1]) if columns else 0) + 1
    raw = RawTable(source, {}, line_numbers, "a data frame", ticker=ticker)
    for name, (_, column) in zip(create_column_names(source, names), columns, strict=True):
        if (dtype := column.dtype).is_nested() or type(dtype) in (pl.Binary, pl.Object):
            raw.notes += (f"{source}: left out {name!r} (of type {dtype.base_type()}).",)
            continue
        raw.columns[name] = _convert_column(column)
        if isinstance(dtype, pl.Duration):
            raw.durations.add(name)
        if type(dtype) in (pl.Categorical, pl.Enum):
            raw.categories.add(name)
    return raw


def _merge_name_levels(
    index_names: list[str], data_names: list[str], expected: Collection[str]
) -> tuple[list[str], str | None]:
    """Return all names, with each of the form `('Close', 'AAPL')` joined, and any single ticker."""
    pairs = [re.findall(r"'([^']*)'", name) for name in data_names]
    if set(map(len, pairs)) != {2} or not set(expected).isdisjoint(data_names):
        return [*index_names, *data_names], None
    upper, lower = zip(*pairs, strict=True)
    if len(index_names) == 1 and (merged := merge_ticker_header(["Ticker", *upper], ["", *lower])):
        return merged
    # A text file with two header rows may have named a column by one of them.
    unique = {name for name in expected if (upper + lower).count(name) == 1}
    names = list(index_names)
    for pair in pairs:
        parts = [name for name in pair if name in unique] or [name for name in pair if name]
        names.append(".".join(parts))
    return names, None


def _flatten_column(name: str, column: pl.Series) -> list[NamedColumn]:
    if not isinstance(column.dtype, pl.Struct):
        return [(name, column)]
    fields = column.struct.unnest()
    return [leaf for field in fields for leaf in _flatten_column(f"{name}.{field.name}", field)]


def _convert_column(column: pl.Series) -> pl.Series:
    if isinstance(dtype := column.dtype, pl.Float64 | pl.String) or dtype.is_integer():
        return column
    if isinstance(dtype, pl.Extension):
        period = re.search(r'"freq": *"\d*(\w+)-?(\w*)', dtype.ext_metadata() or "")
        column = column.ext.storage()
        return _convert_periods(column, *period.groups()) if period else _convert_column(column)
    if dtype.is_numeric() or dtype == pl.Null:
        return column.cast(pl.Float64)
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
    names = dict.fromkeys([*index_names, *stored])
    described = metadata.get("columns", ())
    categories = {each["field_name"] for each in described if each["pandas_type"] == "categorical"}
    batch_rows, offset = max(BATCH_CELLS // max(len(stored), 1), 1), 0
    while len(frame := scan.slice(offset, batch_rows).collect()) or not offset:
        columns = [(name, frame.get_column(name)) for name in names]
        raw = _create_raw_table(source, columns, len(index_names), expected_columns)
        raw.categories |= categories
        yield replace(raw, format_name=format_name, line_numbers=raw.line_numbers + offset)
        offset += batch_rows


def convert_data(data: Any, expected_columns: Sequence[str]) -> RawTable:
    """Return a Polars, pandas or pyarrow table, a dict, a list of dicts or a 2-D array.

    An array's columns are `expected_columns`, in that order.
    """
    index_names = []
    items: list[tuple[Any, Any]]
    if hasattr(data, "reset_index"):
        frame, index = data.to_frame() if data.ndim == 1 else data, data.index
        if any(index.names) or index.dtype.kind == "M" or hasattr(index, "start_time"):
            index_names = [name or "date" for name in index.names]
        items = [(name, index.get_level_values(i)) for i, name in enumerate(index_names)]
        items += frame.items()
    elif isinstance(data, pl.LazyFrame) or hasattr(data, "__arrow_c_stream__"):
        frame = data.collect() if isinstance(data, pl.LazyFrame) else data
        items = list(pl.DataFrame(frame).to_dict().items())
    elif isinstance(data, Mapping):
        items = _list_dict_columns(flatten_record(data), expected_columns)
    elif isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        rows = list(map(flatten_record, data))
        names = dict.fromkeys(name for row in rows for name in row)
        items = [(name, [row.get(name) for row in rows]) for name in names]
    elif (array := np.asarray(data)).shape[1:] == (len(expected_columns),):
        items = list(zip(expected_columns, array.T, strict=True))
    else:
        raise InputError(
            f"Expected a table, a dict, a path or a 2-D array of {format_list(expected_columns)}, "
            f"not {type(data).__name__} with shape {array.shape}."
        )
    columns = []
    for name, values in items:
        if isinstance(name, int) and str(name) not in expected_columns:
            name = generate_name(name)
        columns.append((str(name), _convert_values(values)))
    return _create_raw_table("the data frame", columns, len(index_names), expected_columns)


def _list_dict_columns(record: dict[str, Any], expected: Sequence[str]) -> list[tuple[str, Any]]:
    """A dict holds columns if an expected column is a sequence, and otherwise one row."""
    lengths = {name: len(value) for name, value in record.items() if _is_sequence(value)}
    names = [name for name in lengths if name in expected or find_name(name, expected)]
    if not names and len(lengths) == len(record):
        names = list(lengths)
    counts = sorted({lengths[name] for name in names})
    if len(counts) > 1:
        raise InputError(f"The columns of the dict have different lengths: {counts}.")
    row_count = counts[0] if counts else 1
    kept = [name for name in record if lengths.get(name, row_count) == row_count]
    return [(n, record[n] if n in lengths else [record[n]] * row_count) for n in kept]


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range | pl.Series) or getattr(value, "ndim", 0) > 0


def _convert_values(values: Any) -> pl.Series:
    """Return a pandas column, an array or a list as a Polars series, which needs no pyarrow."""
    if isinstance(values, pl.Series):
        return values
    if hasattr(getattr(values, "dtype", None), "ordered"):  # a pandas category
        return _convert_values(values.astype(object)).cast(pl.String).cast(pl.Categorical)
    if hasattr(values, "isna") and not isinstance(values.dtype, np.dtype):
        dtype, null = (float, np.nan) if values.dtype.kind == "f" else (object, None)
        values = values.to_numpy(dtype, na_value=null)
    if not isinstance(values, list | tuple):
        values = np.asarray(values)
        if (kind := values.dtype.kind) in "biufmM":
            return pl.Series(values.astype(f"{kind}8[us]") if kind in "mM" else values)
    # A column with other objects than floats or durations is spelled as in a file.
    cells = [_convert_cell(value) for value in values]
    if (types := set(map(type, cells)) - {NoneType}) == {timedelta}:
        return pl.Series(cells, dtype=pl.Duration)
    if types - {int} == {float}:
        return pl.Series(cells, dtype=pl.Float64)
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def _convert_cell(value: Any) -> object:
    if isinstance(value, timedelta | np.timedelta64):
        return np.timedelta64(value, "us").item()
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, float | np.floating | Decimal):
        return float(value)
    return None if _is_sequence(value) else getattr(value, "start_time", value)
