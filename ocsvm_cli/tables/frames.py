"""Other libraries' tables and plain Python rows as raw tables."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from ocsvm_cli.column_names import find_name, generate_name
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.readers.columnar import convert_columns
from ocsvm_cli.readers.json_records import flatten_record
from ocsvm_cli.readers.raw_table import RawTable

SOURCE = "the data frame"


def convert_data(data: Any, expected_columns: Sequence[str]) -> RawTable:
    """Return a Polars, pandas or pyarrow table, a dict, a list of dicts or a 2-D array.

    An array's columns are `expected_columns`, in that order.
    """
    index_names, categories = [], []
    items: list[tuple[Any, Any]]
    if hasattr(data, "reset_index"):
        frame, index = data.to_frame() if data.ndim == 1 else data, data.index
        if any(index.names) or index.dtype.kind == "M" or hasattr(index, "start_time"):
            index_names = [name or "date" for name in index.names]
        items = [(name, index.get_level_values(i)) for i, name in enumerate(index_names)]
        items += frame.items()
    elif isinstance(data, pl.LazyFrame) or hasattr(data, "__arrow_c_stream__"):
        frame = data.collect() if isinstance(data, pl.LazyFrame) else data
        frame = frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(frame)
        items = list(frame.to_dict().items())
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
        if hasattr(getattr(values, "dtype", None), "ordered"):  # a pandas category
            categories.append(str(name))
    return convert_columns(SOURCE, columns, expected_columns, index_names, categories)


def _list_dict_columns(record: dict[str, Any], expected: Sequence[str]) -> list[tuple[str, Any]]:
    """A dict holds columns if an expected column is a sequence, and otherwise one row."""
    lengths = {name: len(value) for name, value in record.items() if _is_sequence(value)}
    names = [name for name in lengths if name in expected or find_name(name, expected)]
    names = names or list(lengths if len(lengths) == len(record) else ())
    row_count, *others = counts = sorted({lengths[name] for name in names}) or [1]
    if others:
        raise InputError(f"The columns of the dict have different lengths: {counts}.")
    columns = {
        name: value if name in lengths else [value] * row_count for name, value in record.items()
    }
    return [(name, values) for name, values in columns.items() if len(values) == row_count]


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range | pl.Series) or getattr(value, "ndim", 0) > 0


def _convert_values(values: Any) -> pl.Series:
    """Return a pandas column, an array or a list as a Polars series, which needs no pyarrow."""
    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "isna") and not isinstance(values.dtype, np.dtype):
        dtype, null = (float, np.nan) if values.dtype.kind == "f" else (object, None)
        values = values.to_numpy(dtype, na_value=null)
    kind = "O" if isinstance(values, list | tuple) else (values := np.asarray(values)).dtype.kind
    if kind in "biufmM":
        return pl.Series(values.astype(f"{kind}8[us]") if kind in "mM" else values)
    # Floats stay as they are, and a column with any other object is spelled as in a file.
    cells = [_convert_cell(value) for value in values]
    if (types := set(map(type, cells))) <= {float, int, NoneType} and float in types:
        return pl.Series(cells, dtype=pl.Float64)
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def _convert_cell(value: Any) -> object:
    if isinstance(value, timedelta | np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, float | np.floating | Decimal):
        return float(value)
    return None if _is_sequence(value) else getattr(value, "start_time", value)
