"""The entry points: from files or a frame to a table."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import polars as pl

from ocsvm_cli.column_names import find_name, generate_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_count, format_list, quote_text
from ocsvm_cli.readers.raw_table import RawTable
from ocsvm_cli.readers.sources import Source, read_raw_tables
from ocsvm_cli.tables import matching
from ocsvm_cli.tables.builder import TableBuilder
from ocsvm_cli.tables.join import combine_tables
from ocsvm_cli.tables.labels import assign_labels
from ocsvm_cli.tables.panels import build_panel, should_build_panel
from ocsvm_cli.tables.schema import Schema, merge_schemas
from ocsvm_cli.tables.table import Table
from ocsvm_cli.tables.tickers import EACH, check_tickers, select_tickers
lazy from ocsvm_cli.tables.frames import convert_data

type Parts = list[tuple[Table, pl.Series | None]]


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
    schema = schema or Schema()
    builders: list[TableBuilder] = []
    parts: Parts = []
    for path in paths:
        first = next(batches := read_raw_tables(path, config, schema))
        options, stored = config, schema
        if parts and not schema.expected_columns:  # training files share their units
            stored = Schema(columns=tuple(builders[0].schema.select_columns("feature")))
        if parts and parts[0][0].dates is None and list(first.columns) == builders[0].header:
            options = config.merge_inferred_options(parts[0][0].inferred_options)
            names = schema.expected_columns or parts[0][0].columns
            stored = builders[0].schema.require_columns(names)
        builders.append(builder := TableBuilder(first, options, stored, infers_order))
        table, labels = builder.build_table(chain([first], batches), protected_columns)
        parts.append((_add_summary(table, builder), labels))
    return _finish_table(parts, builders, config, schema, protected_columns)


def stream_tables(paths: Sequence[Source], config: DataConfig, schema: Schema) -> Iterator[Table]:
    """Yield what `read_table` returns, in batches. A time series or several files are one batch."""
    if len(paths) != 1:
        yield read_table(paths, config, schema)
        return
    batches = read_raw_tables(paths[0], config, schema)
    start = [next(batches)]
    builder, row_count = TableBuilder(start[0], config, schema), 0
    start += islice(batches, 1)
    if len(start) == 1 or (config.kind != "table" and (builder.dates or config.kind != "auto")):
        table, labels = builder.build_table(chain(start, batches))
        yield _finish_table([(_add_summary(table, builder), labels)], [builder], config, schema)
        return
    for batch in filter(len, chain((start.pop(0) for _ in range(2)), batches)):
        table = _finish_table([builder.build_table([batch])], [builder], config, schema)
        yield table.shift_input_rows(row_count)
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
        if builder := self.builder:
            with suppress(InputError):
                return self._build_table(raw, builder)
        table = self._build_table(raw, builder := TableBuilder(raw, self.config, self.schema))
        self.builder = self.builder or builder
        return table

    def _build_table(self, raw: RawTable, builder: TableBuilder) -> Table:
        return _finish_table([builder.build_table([raw])], [builder], self.config, self.schema)


def read_frame(data: Any, config: DataConfig, schema: Schema | None = None) -> Table:
    """Return a frame, dicts or an array, as `read_table` would a file of the same cells."""
    raw = convert_data(data, schema.expected_columns if schema else ())
    if schema and len(raw) == 1:
        return _get_row_parser(config, schema, *raw.columns).parse_batch(raw)
    return BatchParser(config, schema or Schema()).parse_batch(raw)


@lru_cache(maxsize=16)
def _get_row_parser(config: DataConfig, schema: Schema, *names: str) -> BatchParser:
    return BatchParser(config, schema)


def _add_summary(table: Table, builder: TableBuilder) -> Table:
    summary = f"{table.source}: read {format_count(len(table), 'row')} from {builder.format_name}"
    if table.dates is not None:
        texts = table.dates if table.date_texts is None else table.date_texts
        summary += f", {texts[table.dates.argmin()]} to {texts[table.dates.argmax()]}"
    return replace(table, notes=(f"{summary}.", *table.notes), row_count_note=f"{summary}.")


def _finish_table(
    parts: Parts,
    builders: list[TableBuilder],
    config: DataConfig,
    schema: Schema,
    protected_columns: Sequence[str] = (),
) -> Table:
    expected_columns = schema.expected_columns or None
    header = [name for builder in builders for name in builder.header]
    tables = assign_labels(parts, config, is_scoring=expected_columns is not None)
    requested = expected_columns or config.columns
    if should_build_panel(tables, config, bool(requested or protected_columns)):
        table = build_panel(tables, expected_columns)
        config = config.model_copy(update={"columns": ()})
    else:
        tables = [select_tickers(table, config, requested) for table in tables]
        table = combine_tables(tables, config, expected_columns)
    check_tickers(table, config, is_scoring=expected_columns is not None)
    if config.entity and table.entities is None and config.tickers != EACH:
        _check_configured_names(table.source, header, config, {"entity"})
    if expected_columns is not None:
        has_header = all(builder.schema.has_header for builder in builders)
        is_array = not (has_header or config.columns) and table.inferred_options.index_base is None
        if is_array and [*requested] == [*map(generate_name, range(len(requested)))]:
            # An array that is wider than the model's is most likely another data set.
            unknown = {
                c.name for c in builders[0].schema.select_columns("excluded") if not c.reason
            }
            unknown -= {column.name for column in schema.columns}
            matching.check_width(table.source, len(requested) + len(unknown), requested)
        return table.select_columns(
            matching.match_expected_columns(table, expected_columns, header, has_header=has_header)
        )
    table = replace(table, schema=merge_schemas([builder.schema for builder in builders]))
    role_keys = {"label", "weight", "date", "group", "entity", "exclude", "categorical", "id"}
    _check_configured_names(table.source, header, config, role_keys | {"confirmed", "context"})
    if config.anomaly_label is not None and table.labels is None:
        raise InputError(
            f"data.anomaly_label is set, but {table.source} has no label. Set data.label."
        )
    if not config.columns:
        return table
    matches = matching.match_columns(table, config.columns, header, "data.columns names")
    names = [*matches.values(), *table.context_columns]
    return table.select_columns({name: name for name in names})


def _check_configured_names(
    source: str, header: list[str], config: DataConfig, keys: set[str]
) -> None:
    """Raise if one of the config's `keys` names an absent column, or one of `data.columns`."""
    for key, value in config.model_dump(include=keys, exclude_none=True).items():
        for name in filter(None, [value] if isinstance(value, str) else value):
            if key not in ("categorical", "id", "context") and find_name(name, config.columns):
                raise InputError(f"data.columns and data.{key} both name {name!r}. Remove one.")
            if not any(find_name(name, [column]) for column in header):
                raise InputError(
                    f"{source} has no column {quote_text(name)}, which data.{key} names. "
                    f"Its columns are {format_list(header, 20)}."
                )
