"""One file's raw tables as a typed table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ocsvm_cli import column_names
from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.readers.cell_syntax import collect_missing_markers
from ocsvm_cli.readers.raw_table import RawTable, check_size
from ocsvm_cli.tables import vendors
from ocsvm_cli.tables.categories import clean_levels, encode_categories
from ocsvm_cli.tables.counters import IDENTIFIER, find_uninformative_columns
from ocsvm_cli.tables.date_columns import YEAR_NAMES, join_date_text
from ocsvm_cli.tables.labels import parse_confirmed
from ocsvm_cli.tables.numbers import infer_decimal_marks, parse_numbers
from ocsvm_cli.tables.roles import OTHER_TIME, assign_roles
from ocsvm_cli.tables.table import Table
from ocsvm_cli.tables.time_axis import assign_dates, is_serially_dependent


class TableBuilder:
    """Types the batches of one file, with the roles and decimal marks of its first batch."""

    def __init__(self, first: RawTable, config: DataConfig, expect: Sequence[str] | None) -> None:
        if not len(first):
            raise InputError(f"{first.source} has no rows of data.")
        self._config, self._expect = config, expect
        self._bar_names = vendors.infer_bar_names(first, config, expect or ())
        self.header = self._bar_names or list(first.columns)
        self.markers = collect_missing_markers(config)
        first = self.prepare_batch(first)
        self.has_header, self.format_name = first.has_header, first.format_name
        self.roles = roles = assign_roles(first, config, expect)
        if self._bar_names:
            extras = [name for name in roles.features if column_names.is_generated(name)]
            roles.excluded |= dict.fromkeys(extras, "unnamed, beside open, high, low and close")
            roles.features = [name for name in roles.features if name not in extras]
        self._gaps = (*config.gaps, *vendors.list_vendor_markers(first, roles.dates))
        self.markers = collect_missing_markers(DataConfig(gaps=self._gaps))
        self.signed_prices = vendors.list_signed_prices(first)
        self._numeric = [name for name in roles.features if name not in roles.categorical]
        self._numeric += [name for role, name in roles.special.items() if role == "weight"]
        self._marks = infer_decimal_marks(first, self._numeric, config)
        self._text_columns = {*roles.special.values(), *roles.dates, *roles.ids, *roles.categorical}
        self._text_columns.update(filter(column_names.is_id, roles.features))
        plain = [
            name for name, mark in self._marks.items() if mark == "point" and first.is_plain(name)
        ]
        first.float_columns.update(set(plain) - self._text_columns)

    def build_table(
        self, batches: Iterable[RawTable], keep: Sequence[str] = ()
    ) -> tuple[Table, pl.Series | None]:
        """Return the rows of `batches`, and the text of their label column in the file's order."""
        raw, columns, found_markers = self._parse_batches(batches)
        roles, special, config = self.roles, self.roles.special, self._config
        weights = columns.pop(special["weight"]) if "weight" in special else None
        levels = {}
        for name in roles.categorical:
            texts = clean_levels(raw.get_text(name), self.markers)
            columns[name], levels[name] = encode_categories(texts)
        for name in columns.keys() & self.signed_prices:
            columns[name] = np.where(columns[name] == 0, np.nan, np.abs(columns[name]))
        key = special.get("entity") or special.get("ticker")
        marks = Counter(self._marks.values())
        table = Table(
            raw.source,
            {name: columns[name] for name in roles.features},
            weights=weights,
            groups=raw.convert_to_texts(special["group"]) if "group" in special else None,
            notes=raw.notes,
            inferred_options=DataConfig(
                decimal=marks.most_common(1)[0][0] if marks else None,
                index_base=raw.index_base,
                gaps=tuple(dict.fromkeys(self._gaps)),
                date=next((n for n in roles.dates[:1] if n.lower() not in YEAR_NAMES), None),
                entity=special.get("entity"),
                exclude=tuple(n for n, reason in roles.excluded.items() if reason == OTHER_TIME),
                categorical=tuple(roles.categorical),
                kind="auto" if roles.dates else "table",
            ),
            ticker=raw.ticker,
            levels=levels,
            ids={name: raw.convert_to_texts(name) for name in roles.ids},
            input_rows=np.arange(len(raw)),
            entities=raw.convert_to_texts(key) if key else None,
            is_ordered=not roles.dates and config.kind in ("series", "prices"),
            confirmed=parse_confirmed(raw, name)
            if (name := special.get("confirmed", ""))
            else None,
        )
        if weights is not None:
            _validate_weights(table, weights, raw, special["weight"])
        if roles.dates and table.columns:
            text, is_scoring = join_date_text(raw, roles.dates), self._expect is not None
            table = assign_dates(table, raw, roles.dates[0], text, config, is_scoring=is_scoring)
        excluded, keep = dict(roles.excluded), [*keep, *roles.context]
        if self._expect is None and not config.columns:
            excluded |= find_uninformative_columns(table, keep, has_header=self.has_header)
            names = [n for n in table.columns if excluded.get(n) == IDENTIFIER and not config.id]
            ids = table.ids | {n: raw.convert_to_texts(n)[table.input_rows] for n in names}
            table = replace(table, ids=ids).add_options(DataConfig(id=tuple(ids)))
            table = table.select_columns({n: n for n in table.columns if n not in excluded})
        if not table.columns:
            reasons = f" Left out: {_format_reasons(excluded)}." if excluded else ""
            raise InputError(f"{table.source} has no numeric column or category to use.{reasons}")
        if self._expect is None:
            table = self._infer_series_roles(table)
        table = table.add_notes(*self._create_notes(raw.source, found_markers, excluded))
        label = special.get("label")
        return table, raw.get_text(label).alias(label) if label else None

    def _infer_series_roles(self, table: Table) -> Table:
        """Return the training table with `is_ordered` and its context columns."""
        config, context = self._config, self.roles.context
        may_be_series = config.kind == "auto" and self.format_name.endswith("-separated text")
        if may_be_series and not self.roles.dates and is_serially_dependent(table):
            note = "adjacent rows are alike, so they are a series; data.kind=table overrides that"
            table = replace(table, is_ordered=True).add_notes(f"{table.source}: {note}.")
            table = table.add_options(DataConfig(kind="series"))
        if config.context and not table.is_series:
            raise InputError(f"data.context needs a time series, but {table.source} is a table.")
        if not context or not table.is_series:
            return table
        note = f"{table.source}: read {format_list(context)} as context, which is never flagged."
        return table.add_options(DataConfig(context=tuple(context))).add_notes(note)

    def prepare_batch(self, raw: RawTable) -> RawTable:
        """Return `raw` with this file's missing-value markers, and names for unnamed bars."""
        raw.markers = self.markers
        if not self._bar_names:
            return raw
        columns = dict(zip(self.header, raw.columns.values(), strict=True))
        return replace(raw, columns=columns, has_header=True)

    def _parse_batches(
        self, batches: Iterable[RawTable]
    ) -> tuple[RawTable, dict[str, Floats], set[str]]:
        """Return the non-numeric columns, the numeric ones and the markers found among those."""
        kept, row_count, found = self._text_columns, 0, set[str]()
        texts, numbers = [], []
        for batch in map(self.prepare_batch, batches):
            row_count += len(batch)
            check_size(batch.source, row_count, len(self._numeric))
            columns, markers = parse_numbers(batch, self._numeric, self._marks)
            found |= markers
            numbers.append(columns)
            texts.append(replace(batch, columns={name: batch.columns[name] for name in kept}))
        if len(texts) == 1:
            return texts[0], numbers[0], found
        columns = {n: np.concatenate([part.pop(n) for part in numbers]) for n in self._numeric}
        raw = replace(
            texts[-1],
            columns={name: pl.concat([batch.columns[name] for batch in texts]) for name in kept},
            line_numbers=np.concatenate([batch.line_numbers for batch in texts]),
        )
        return raw, columns, found

    def _create_notes(
        self, source: str, found_markers: set[str], excluded: dict[str, str]
    ) -> list[str]:
        roles, entity = self.roles, self.roles.special.get("entity")
        notes = {
            "there is no header, so the columns count from column_1": not self.has_header,
            "named the columns open, high, low and close by their values": self._bar_names,
            "the decimal mark is a comma": "comma" in self._marks.values(),
            f"read {format_list(sorted(found_markers))} as missing values": found_markers,
            f"read {format_list(roles.categorical)} as categories": roles.categorical,
            f"removed the CRSP sign of {format_list(self.signed_prices)}": self.signed_prices,
            f"{entity!r} names the entities, each with a model of its own": entity,
            f"left out {_format_reasons(excluded)}": excluded,
        }
        return [f"{source}: {note}." for note, applies in notes.items() if applies]


def _format_reasons(excluded: dict[str, str]) -> str:
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in excluded.items():
        names_by_reason.setdefault(reason, []).append(name)
    return "; ".join(
        f"{format_list(names)} ({reason})" for reason, names in names_by_reason.items()
    )


def _validate_weights(table: Table, weights: Floats, raw: RawTable, name: str) -> None:
    """Raise for an invalid weight. A row without values needs none, and gets 0 in `weights`."""
    for index in np.flatnonzero(~(weights >= 0) | np.isinf(weights)).tolist():
        is_missing = np.isnan(weights[index])
        if not is_missing or any(not np.isnan(values[index]) for values in table.columns.values()):
            value = "missing" if is_missing else f"{weights[index]:g}"
            raise raw.create_cell_error(index, name, f"the weight is {value}; expected 0 or more.")
        weights[index] = 0.0
