"""The entry points: from files or a frame to a table with the columns of a config or a model."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np

from ocsvm_cli.column_names import find_name, generate_name, is_generated
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.section import wrap_string
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_count, format_list, quote_text
from ocsvm_cli.readers.frames import convert_data
from ocsvm_cli.readers.raw_table import RawTable
from ocsvm_cli.readers.sources import Source, read_raw_tables
from ocsvm_cli.tables.builder import TableBuilder
from ocsvm_cli.tables.join import combine_tables, find_column
from ocsvm_cli.tables.labels import assign_labels
from ocsvm_cli.tables.panels import build_panel, should_build_panel
from ocsvm_cli.tables.schema import Schema, merge_schemas
from ocsvm_cli.tables.table import Table
from ocsvm_cli.tables.tickers import EACH, check_tickers, select_tickers

_EXCLUSIVE_KEYS = {"label", "confirmed", "weight", "date", "group", "entity", "exclude"}
"""The data keys whose columns cannot also be in `data.columns`."""


class MissingColumnError(InputError):
    """The header lacks a required column, so no row of the file can be read."""


def read_table(
    paths: Sequence[Source],
    config: DataConfig,
    schema: Schema | None = None,
    protected_columns: Sequence[str] = (),
    *,
    infers_order: bool = True,
) -> Table:
    """Return the rows of one file, or of several stacked or joined on date.

    `paths` are paths, "-" or binary streams. With a model's `schema`, the table has just its
    `expected_columns`. `protected_columns` are never left out as counters or identifiers.
    Without `infers_order`, rows without dates are a series only if `config.kind` says so.
    """
    if not paths:
        raise InputError("There is no data to read. Name a file with data.path.")
    schema, tables = schema or Schema(), list[Table]()
    for path in paths:
        first = next(batches := _read_batches(path, config, schema))
        options, stored = config, schema
        if tables and tables[0].dates is None and {*first.columns} == {*_list_header(tables[0])}:
            options = config.merge_inferred_options(tables[0].inferred_options)
            stored = tables[0].schema.require_columns(schema.expected_columns or tables[0].columns)
        elif tables and not schema.expected_columns:  # training files share their units
            stored = Schema(columns=tuple(tables[0].schema.select_columns("feature")))
        builder = TableBuilder(first, options, stored)
        table = builder.build_table(chain([first], batches), protected_columns, infers_order)
        tables.append(_add_summary(table, first.format_name))
    return _finish_table(tables, config, schema, bool(protected_columns))


def stream_tables(paths: Sequence[Source], config: DataConfig, schema: Schema) -> Iterator[Table]:
    """Yield what `read_table` returns, in batches. A time series or several files are one batch."""
    if len(paths) != 1:
        yield read_table(paths, config, schema)
        return
    start = [next(batches := _read_batches(paths[0], config, schema))]
    builder, row_count = TableBuilder(start[0], config, schema), 0
    start += islice(batches, 1)
    if len(start) == 1 or (config.kind != "table" and (builder.dates or config.kind != "auto")):
        table = _add_summary(builder.build_table(chain(start, batches)), start[0].format_name)
        yield _finish_table([table], config, schema)
        return
    for batch in filter(len, chain((start.pop(0) for _ in range(2)), batches)):
        table = _finish_table([builder.build_table([batch])], config, schema)
        yield replace(table, input_rows=np.asarray(table.input_rows) + row_count)
        row_count += len(batch)
        config = config.merge_inferred_options(table.inferred_options)  # keeps the anomaly class


@dataclass
class BatchParser:
    """Parses small batches that have the same columns, and matches those to `schema` once."""

    config: DataConfig
    schema: Schema
    builder: TableBuilder | None = None

    def parse_batch(self, raw: RawTable) -> Table:
        """Return `raw` as a table. After an error it is matched anew, as a file of its own is."""
        if self.builder:
            with suppress(InputError):
                return _finish_table([self.builder.build_table([raw])], self.config, self.schema)
        builder = TableBuilder(raw, self.config, self.schema)
        table = _finish_table([builder.build_table([raw])], self.config, self.schema)
        self.builder = self.builder or builder
        return table


def read_frame(data: Any, config: DataConfig, schema: Schema | None = None) -> Table:
    """Return a frame, dicts or an array, as `read_table` would a file of the same cells."""
    raw = convert_data(data, schema.expected_columns if schema else ())
    if schema and len(raw) == 1:
        return _get_row_parser(config, schema, *raw.columns).parse_batch(raw)
    return BatchParser(config, schema or Schema()).parse_batch(raw)


@lru_cache(maxsize=16)
def _get_row_parser(config: DataConfig, schema: Schema, *names: str) -> BatchParser:
    return BatchParser(config, schema)


def _read_batches(path: Source, config: DataConfig, schema: Schema) -> Iterator[RawTable]:
    config = config.model_copy(update={"columns": schema.expected_columns or config.columns})
    return read_raw_tables(path, config, schema.encoding, schema.separator)


def _list_header(table: Table) -> list[str]:
    return list(dict.fromkeys(column.name for column in table.schema.columns))


def _add_summary(table: Table, format_name: str) -> Table:
    summary = f"{table.source}: read {format_count(len(table), 'row')} from {format_name}"
    if table.dates is not None:
        ends = table.select_rows(np.array([table.dates.argmin(), table.dates.argmax()]))
        summary += f", {' to '.join(ends.format_dates())}"
    return replace(table, notes=(f"{summary}.", *table.notes), row_count_note=f"{summary}.")


def _finish_table(
    tables: list[Table], config: DataConfig, stored: Schema, has_protected: bool = False
) -> Table:
    """Return the files' `tables` as one, with the columns of the model or of `data.columns`."""
    expected = stored.expected_columns
    schema = merge_schemas([table.schema for table in tables])
    tables = assign_labels(tables, config, is_scoring=bool(expected))
    if should_build_panel(tables, config, bool(expected or config.columns or has_protected)):
        table = build_panel(tables, expected)
        config = config.model_copy(update={"columns": ()})
    else:
        tables = [select_tickers(table, config, expected or config.columns) for table in tables]
        table = combine_tables(tables, config, expected)
    table = table if table.schema is schema else replace(table, schema=schema)
    check_tickers(table, config, is_scoring=bool(expected))
    if expected:
        if config.entity and table.entities is None and config.tickers != EACH:
            _check_configured_names(table, config, {"entity"})
        return table.select_columns(_match_model_columns(table, config, stored))
    _check_configured_names(table, config, _EXCLUSIVE_KEYS | {"categorical", "id", "context"})
    if config.anomaly_label is not None and table.labels is None:
        raise InputError(f"data.anomaly_label needs data.label, since {table.source} has no label.")
    if not config.columns:
        return table
    matches = _match_columns(table, config.columns, "data.columns names")
    return table.select_columns({n: n for n in [*matches.values(), *table.context_columns]})


def _check_configured_names(table: Table, config: DataConfig, keys: set[str]) -> None:
    """Raise if one of the config's `keys` names an absent column, or one of `data.columns`."""
    header = _list_header(table)
    for key, value in config.model_dump(include=keys, exclude_none=True).items():
        for name in filter(None, wrap_string(value)):
            if key in _EXCLUSIVE_KEYS and find_name(name, config.columns):
                raise InputError(f"data.columns and data.{key} both name {name!r}. Remove one.")
            if not any(find_name(name, [column]) for column in header):
                raise InputError(
                    f"{table.source} has no column {quote_text(name)}, which data.{key} names. "
                    f"Its columns are {format_list(header, 20)}."
                )


def _match_model_columns(table: Table, config: DataConfig, stored: Schema) -> dict[str, str]:
    """Return the table's column for each expected one: by position if one side has no names."""
    expected = stored.expected_columns
    width = len(table.columns)
    has_header = table.schema.has_header
    is_model_unnamed = all(map(is_generated, expected))
    is_array = not (has_header or config.columns) and table.inferred_options.index_base is None
    if is_array and [*expected] == [*map(generate_name, range(len(expected)))]:
        # An array that is wider than the model's is most likely another data set.
        unused = {c.name for c in table.schema.select_columns("excluded") if not c.reason}
        width += len(unused - {column.name for column in stored.columns})
    elif has_header != is_model_unnamed or not table.columns.keys().isdisjoint(expected):
        return _match_columns(table, expected, "the model needs")
    if width != len(expected):
        raise MissingColumnError(
            f"{table.source} has {format_count(width, 'numeric column')}, but the model has "
            f"{len(expected)} ({format_list(expected)}), and there are no names to match them by."
        )
    return dict(zip(expected, table.columns, strict=True))


def _match_columns(table: Table, requested: Sequence[str], requester: str) -> dict[str, str]:
    """Return the table's column for each `requested` name; `requester` is for the error."""
    matches = {name: find_column(name, table) or "" for name in requested}
    # One column must not match two names, as `x` would both `x` and `X`.
    missing = [n for n, match in matches.items() if not match or (match != n and match in matches)]
    if missing:
        raise MissingColumnError(
            f"{table.source} has no numeric column {format_list(missing)}, which {requester}. "
            f"Its columns are {format_list(_list_header(table), 20)}."
        )
    return matches
