"""JSON objects, on a line each or in an array. Nested objects give columns such as `cpu.load`."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from ocsvm_cli.errors import InputError
from ocsvm_cli.readers.raw_table import RawTable, TextChunk, check_size

# Numbers stay text, as in a CSV file. Polars' reader rejects the NaN that Python writes.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def flatten_record(record: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Return the values of `record` and of its nested dicts, by dotted name."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= flatten_record(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def parse_json_lines(source: str, chunk: TextChunk) -> dict[int, dict[str, Any]]:
    """Return the flat record of each line by its number, except for blank lines and comments."""
    records = {}
    for number, line in enumerate(chunk.text.split("\n"), chunk.lines.start):
        try:
            if line.strip() and not line.lstrip().startswith(("#", "//")):
                records[number] = flatten_record(_DECODER.decode(line))
        except (ValueError, AttributeError, RecursionError) as error:
            cause = getattr(error, "msg", "another JSON type")
            raise InputError(f"{source}, line {number} is not a JSON object ({cause}).") from None
    return records


def _convert_records(
    source: str, records: dict[int, dict[str, Any]], names: Collection[str]
) -> RawTable:
    """Return the columns `names`, and then every other key that holds more than arrays."""
    keys, columns = dict.fromkeys(chain(names, *records.values())), {}
    check_size(source, len(records), len(keys))
    for name in keys:
        cells = [row.get(name) for row in records.values()]
        texts = [str(cell) or None if type(cell) in (str, bool) else None for cell in cells]
        if name in names or any(texts) or list not in map(type, cells):
            columns[name] = pl.Series(texts, dtype=pl.String)
    line_numbers = np.array(list(records), dtype=np.intp)
    return RawTable(source, columns, line_numbers, "JSON Lines", "line", decimal="point")


def read_json_lines(
    source: str, chunks: Iterable[TextChunk], names: Collection[str] = ()
) -> Iterator[RawTable]:
    """Yield a raw table for each chunk, with the columns `names` and all keys seen so far."""
    for chunk in chunks:
        yield (raw := _convert_records(source, parse_json_lines(source, chunk), names))
        names = list(raw.columns)


def read_json_array(source: str, text: str) -> RawTable:
    """Return a row for each object of a JSON array."""
    records = dict(enumerate(map(flatten_record, _DECODER.decode(text)), 1))
    raw = _convert_records(source, records, ())
    return replace(raw, format_name="a JSON array", line_unit="object")
