"""The entry points: from files or a frame to a table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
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
from ocsvm_cli.tables.frames import convert_to_polars
from ocsvm_cli.tables.join import combine_tables
from ocsvm_cli.tables.labels import assign_labels
from ocsvm_cli.tables.panels import build_panel, should_build_panel
from ocsvm_cli.tables.schema import Column, Schema
from ocsvm_cli.tables.table import Table
from ocsvm_cli.tables.tickers import EACH, check_tickers, select_tickers
lazy from ocsvm_cli.readers.parquet import convert_frame
lazy from ocsvm_cli.tables.row_cache import RowCache

type Parts = list[tuple[Table, pl.Series | None]]


def read_table(
    paths: Sequence[Source],
    config: DataConfig,
    schema: Schema | None = None,
    protected_columns: Sequence[str] = (),
) -> Table:
    """Return the rows of one file, or of several stacked or joined on date.

    `paths` are paths, "-" or binary streams. With `expect`, a model's columns, the table has just
    those columns, under those names and in that order. The columns `keep` are never left out
    as counters or identifiers.
    """
    if not paths:
        raise InputError("There is no data to read. Name a file with data.path.")
    expect = schema.expected_columns if schema else None
    builders: list[TableBuilder] = []
    parts: Parts = []
    for path in paths:
        first = next(batches := read_raw_tables(path, config, expect))
        options, columns = config, expect
        if parts and parts[0][0].dates is None and list(first.columns) == builders[0].header:
            options = config.merge_inferred_options(parts[0][0].inferred_options)
            columns = expect or tuple(parts[0][0].columns)  # a stacked file keeps the first's roles
        builders.append(builder := TableBuilder(first, options, columns))
        table, labels = builder.build_table(chain([first], batches), protected_columns)
        parts.append((_add_summary(table, builder), labels))
    return _finish_table(parts, builders, config, expect, protected_columns)


def stream_tables(paths: Sequence[Source], config: DataConfig, schema: Schema) -> Iterator[Table]:
    """Yield what `read_table` returns, in batches. A time series or several files are one batch."""
    expect = schema.expected_columns
    if len(paths) != 1:
        yield read_table(paths, config, schema)
        return
    batches = read_raw_tables(paths[0], config, expect)
    start = [next(batches)]
    builder, row_count = TableBuilder(start[0], config, expect), 0
    start += islice(batches, 1)
    if len(start) == 1 or (
        config.kind != "table" and (builder.roles.dates or config.kind != "auto")
    ):
        table, labels = builder.build_table(chain(start, batches))
        yield _finish_table([(_add_summary(table, builder), labels)], [builder], config, expect)
        return
    for batch in filter(len, chain((start.pop(0) for _ in range(2)), batches)):
        table = _finish_table([builder.build_table([batch])], [builder], config, expect)
        yield table.shift_input_rows(row_count)
        row_count += len(batch)
        config = config.merge_inferred_options(table.inferred_options)  # keeps the anomaly class


def read_frame(data: Any, config: DataConfig, schema: Schema | None = None) -> Table:
    """Return the rows of a Polars frame, as `read_table` would from a file of the same cells."""
    expect = schema.expected_columns if schema else None
    frame = convert_to_polars(data, expect or ())
    if expect is None or len(frame) != 1:
        return convert_raw_table(convert_frame("the data frame", frame), config, expect)[0]
    cache = _get_row_cache(config, tuple(expect), tuple(names := frame.columns))
    cells = {
        n: "" if cell is None else str(cell) for n, cell in zip(names, frame.row(0), strict=True)
    }
    if (table := cache.convert_row(cells)) is None:
        table, builder = convert_raw_table(convert_frame("the data frame", frame), config, expect)
        cache.store_row(cells, table, builder)
    return table


@lru_cache(maxsize=16)
def _get_row_cache(config: DataConfig, expect: tuple[str, ...], names: tuple[str, ...]) -> RowCache:
    return RowCache(config)


def convert_raw_table(
    raw: RawTable, config: DataConfig, expect: Sequence[str] | None
) -> tuple[Table, TableBuilder]:
    """Return one raw table as a table, and the builder that holds its roles."""
    builder = TableBuilder(raw, config, expect)
    return _finish_table([builder.build_table([raw])], [builder], config, expect), builder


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
    expect: Sequence[str] | None,
    protected_columns: Sequence[str] = (),
) -> Table:
    header = [name for builder in builders for name in builder.header]
    tables = assign_labels(parts, config, is_scoring=expect is not None)
    if should_build_panel(tables, config, bool(expect or config.columns or protected_columns)):
        table, config = (
            build_panel(tables, expect),
            config.model_copy(update={"columns": ()}),
        )
    else:
        tables = [select_tickers(table, config, expect or config.columns) for table in tables]
        table = combine_tables(tables, config, expect)
    check_tickers(table, config, is_scoring=expect is not None)
    if config.entity and table.entities is None and config.tickers != EACH:
        _check_configured_names(table.source, header, config, {"entity"})
    if expect is not None:
        _check_width(table, builders[0], config, expect)
        has_header = all(builder.has_header for builder in builders)
        return table.select_columns(
            matching.match_expected_columns(table, expect, header, has_header=has_header)
        )
    roles = builders[0].roles
    columns = [Column(name=name, role="id", type="text") for name in table.ids]
    columns += [Column(name=name, role="date", type="date") for name in roles.dates]
    table = replace(table, schema=Schema(columns=tuple(columns)))
    role_keys = {"label", "weight", "date", "group", "entity", "exclude", "categorical", "id"}
    _check_configured_names(table.source, header, config, role_keys | {"confirmed", "context"})
    if config.anomaly_label is not None and table.labels is None:
        raise InputError(
            f"data.anomaly_label is set, but {table.source} has no label. Set data.label."
        )
    # Without names, only these keys can explain a later file's extra columns.
    keys = {"exclude"} if builders[0].has_header else {"exclude", "columns", "weight", "group"}
    table = table.add_options(DataConfig(**config.model_dump(include=keys)))
    if not config.columns:
        return table
    matches = matching.match_columns(table, config.columns, header, "data.columns names")
    return table.select_columns(
        {name: name for name in [*matches.values(), *table.context_columns]}
    )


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


def _check_width(
    table: Table, builder: TableBuilder, config: DataConfig, expect: Sequence[str]
) -> None:
    """An array that is wider than the model's is most likely another data set."""
    if builder.has_header or config.columns or table.inferred_options.index_base is not None:
        return
    roles = builder.roles
    assigned = {*expect, *roles.special.values(), *roles.excluded, *roles.dates, *roles.ids}
    uses_all_columns = list(expect) == list(map(generate_name, range(len(expect))))
    if uses_all_columns and (extra := set(builder.header) - assigned):
        raise matching.create_width_error(table.source, len(expect) + len(extra), expect)
