"""One file's raw tables as a typed table: the parser of files, frames, dicts and streams."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from statistics import mode

import numpy as np
import polars as pl

from ocsvm_cli import column_names
from ocsvm_cli.arrays import Floats, Texts
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.readers.cell_syntax import collect_missing_markers
from ocsvm_cli.readers.raw_table import RawTable, check_size
from ocsvm_cli.tables import vendors
from ocsvm_cli.tables.counters import IDENTIFIER, find_uninformative_columns
from ocsvm_cli.tables.labels import parse_confirmed
from ocsvm_cli.tables.numbers import encode_categories, infer_decimal_marks, parse_numbers
from ocsvm_cli.tables.roles import infer_schema
from ocsvm_cli.tables.schema import Role, Schema
from ocsvm_cli.tables.table import Table
from ocsvm_cli.tables.time_axis import assign_dates, is_serially_dependent


class TableBuilder:
    """Parses the batches of one file, frame or stream, by the schema of its first batch."""

    def __init__(self, first: RawTable, config: DataConfig, stored: Schema) -> None:
        if not len(first):
            raise InputError(f"{first.source} has no rows of data.")
        self._config, self._is_scoring = config, bool(stored.expected_columns)
        self._bar_names = vendors.infer_bar_names(first, config, stored.expected_columns)
        gaps = tuple(dict.fromkeys([*config.gaps, *vendors.list_vendor_markers(first)]))
        self._markers = collect_missing_markers(gaps)
        first = self.prepare_batch(first)
        self.schema = schema = infer_schema(first, config, stored)
        self.dates = schema.list_names("date")
        self._keys = {column.role: column.name for column in schema.columns}
        self._signed_prices = vendors.list_signed_prices(first)
        typed = schema.select_columns("feature", "context", "weight")
        self._numeric = [column for column in typed if column.type == "number"]
        self._categories = [column.name for column in typed if column.type == "category"]
        self._marks = marks = infer_decimal_marks(first, self._numeric, config)
        self._text_names = {c.name for c in schema.columns if c.role not in ("excluded", "feature")}
        self._text_names.update(self._categories, filter(column_names.is_id, first.columns))
        plain = {name for name in marks if marks[name] == "point" and first.is_plain(name)}
        first.float_columns.update(plain - self._text_names)
        self._options = DataConfig(
            decimal=mode(marks.values()) if marks else None,
            index_base=first.index_base,
            gaps=gaps,
            entity=next(iter(schema.list_names("entity")), None),
            kind="table" if config.kind == "table" or not self.dates else "auto",
            clock=config.clock,
        )

    def build_table(
        self, batches: Iterable[RawTable], protected: Sequence[str] = (), infers_order: bool = True
    ) -> Table:
        """Return the rows of `batches`. `read_table` describes the other parameters."""
        raw, columns, marker_counts = self._parse_batches(batches)
        schema, config, keys = self.schema, self._config, self._keys
        levels = {}
        for name in self._categories:
            columns[name], levels[name] = encode_categories(raw, name)
        for name in columns.keys() & self._signed_prices:
            columns[name] = np.where(columns[name] == 0, np.nan, np.abs(columns[name]))
        label = keys.get("label")
        table = Table(
            raw.source,
            {name: columns[name] for name in schema.list_names("feature", "context")},
            weights=columns[keys["weight"]] if "weight" in keys else None,
            groups=raw.convert_to_texts(keys["group"]) if "group" in keys else None,
            notes=raw.notes,
            inferred_options=self._options,
            ticker=raw.ticker,
            levels=levels,
            ids={name: raw.convert_to_texts(name) for name in schema.list_names("id")},
            input_rows=np.arange(len(raw)),
            entities=_join_keys(raw, schema.list_names("entity", "ticker")),
            confirmed=parse_confirmed(raw, keys["confirmed"]) if "confirmed" in keys else None,
            is_ordered=not self.dates and config.kind in ("series", "prices"),
            schema=schema,
            label_cells=raw.columns[label].alias(label) if label else None,
        )
        if table.weights is not None:
            _validate_weights(table, table.weights, raw, keys["weight"])
        if self.dates and table.columns:
            table = assign_dates(table, raw, config, is_scoring=self._is_scoring)
        if not self._is_scoring:
            table = self._finalize_schema(table, raw, protected, infers_order)
        if not table.columns:
            reasons = _format_reasons(table.schema)
            detail = f" Left out: {reasons}." if reasons else ""
            raise InputError(f"{table.source} has no numeric column or category to use.{detail}")
        return table.add_notes(*self._create_notes(table, marker_counts))

    def prepare_batch(self, raw: RawTable) -> RawTable:
        """Return `raw` with this file's missing-value markers, and names for unnamed bars."""
        raw.markers = self._markers
        if not self._bar_names:
            return raw
        columns = dict(zip(self._bar_names, raw.columns.values(), strict=True))
        return replace(raw, columns=columns, has_header=True)

    def _parse_batches(
        self, batches: Iterable[RawTable]
    ) -> tuple[RawTable, dict[str, Floats], Counter[str]]:
        """Return the non-numeric columns, the numeric ones and the markers found among those."""
        names, row_count, marker_counts = self._text_names, 0, Counter[str]()
        texts, numbers = [], []
        for batch in map(self.prepare_batch, batches):
            row_count += len(batch)
            check_size(batch.source, row_count, len(self._numeric))
            numbers.append(parse_numbers(batch, self._numeric, self._marks, marker_counts))
            texts.append(replace(batch, columns={name: batch.columns[name] for name in names}))
        if len(texts) == 1:
            return texts[0], numbers[0], marker_counts
        columns = {}
        for name in list(numbers[0]):  # popping frees each column's parts
            columns[name] = np.concatenate([part.pop(name) for part in numbers])
        raw = replace(
            texts[-1],
            columns={name: pl.concat([batch.columns[name] for batch in texts]) for name in names},
            line_numbers=np.concatenate([batch.line_numbers for batch in texts]),
        )
        return raw, columns, marker_counts

    def _finalize_schema(
        self, table: Table, raw: RawTable, protected: Sequence[str], infers_order: bool
    ) -> Table:
        """Decide what needs all training rows: counters, an undated series, and its context."""
        config = self._config
        context = table.schema.list_names("context")
        roles: dict[str, tuple[Role, str | None]] = {}
        protected = [*protected, *context]
        reasons = {} if config.columns else find_uninformative_columns(table, protected)
        for name, reason in reasons.items():
            roles[name] = ("id" if reason == IDENTIFIER and not config.id else "excluded", reason)
            if roles[name][0] == "id":
                table.ids[name] = raw.convert_to_texts(name)[table.input_rows]
        table = table.select_columns({name: name for name in table.columns if name not in reasons})
        may_be_series = config.kind == "auto" and raw.separator and not self.dates
        if may_be_series and infers_order and is_serially_dependent(table):
            note = "adjacent rows are alike, so they are a series; data.kind=table overrides that"
            table = replace(table, is_ordered=True).add_options(kind="series")
            table = table.add_notes(f"{table.source}: {note}.")
        if table.is_series:
            table = table.add_options(context=tuple(context))
        elif config.context:
            raise InputError(f"data.context needs a time series, but {table.source} is a table.")
        else:
            roles = dict.fromkeys(context, ("feature", None)) | roles
        return replace(table, schema=table.schema.assign_roles(roles))

    def _create_notes(self, table: Table, marker_counts: Counter[str]) -> list[str]:
        counts = [f"{quote_text(cell)} ({n:,})" for cell, n in marker_counts.most_common(12)]
        units = [f"{quote_text(c.name)} in {c.unit}" for c in self._numeric if c.unit]
        entities = self.schema.list_names("entity")
        reasons = "" if self._is_scoring else _format_reasons(table.schema)
        arguments = {  # a note applies if its argument is not empty
            "there is no header, so the columns count from column_1": not self.schema.has_header,
            "named the columns open, high, low and close by their values": self._bar_names,
            "the decimal mark is a comma": "comma" in self._marks.values(),
            "read {} as missing values": ", ".join(counts),
            "read {}": ", ".join(units[:8]),
            "read {} as categories": format_list(self._categories),
            "read {} as context, which is never flagged": format_list(table.context_columns),
            "removed the CRSP sign of {}": format_list(self._signed_prices),
            "{} names the entities, each with a model of its own": format_list(entities),
            "left out {}": reasons,
        }
        notes = [note.format(argument) for note, argument in arguments.items() if argument]
        return [f"{table.source}: {note}." for note in notes]


def _join_keys(raw: RawTable, names: list[str]) -> Texts | None:
    """Return each row's entity, as `host1/0.99` where several columns name it."""
    texts = [raw.convert_to_texts(name) for name in names]
    return reduce(lambda left, right: left + "/" + right, texts) if texts else None


def _format_reasons(schema: Schema) -> str:
    names_by_reason: dict[str, list[str]] = {}
    for column in schema.columns:
        if column.reason:
            names_by_reason.setdefault(column.reason, []).append(column.name)
    return "; ".join(f"{format_list(names)} ({why})" for why, names in names_by_reason.items())


def _validate_weights(table: Table, weights: Floats, raw: RawTable, name: str) -> None:
    """Raise for an invalid weight. A row without values needs none, and gets 0 in `weights`."""
    for index in np.flatnonzero(~(weights >= 0) | np.isinf(weights)).tolist():
        is_missing = np.isnan(weights[index])
        if not is_missing or any(not np.isnan(values[index]) for values in table.columns.values()):
            value = "missing" if is_missing else f"{weights[index]:g}"
            raise raw.create_cell_error(index, name, f"the weight is {value}; expected 0 or more.")
        weights[index] = 0.0
