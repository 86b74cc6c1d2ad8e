"""The typed table that every reader and generator returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy import polars as pl

from ocsvm_cli.arrays import Bools, Dates, Floats, Ints, Texts
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.tables.schema import Schema

type Levels = dict[float, str]
"""The text of each category code."""

_ROLE_DEFAULTS: dict[str, object] = dict.fromkeys(("groups", "date_texts", "entities"), "")
_ROLE_DEFAULTS |= {"dates": None, "labels": np.nan, "confirmed": np.nan}
_ROLE_DEFAULTS |= {"weights": 1.0, "input_rows": -1}


@dataclass(frozen=True, eq=False)
class Table:
    """Numeric columns, and what else is known of each row."""

    source: str
    """The names of the files, without their directories."""
    columns: dict[str, Floats]
    """The numeric columns that have no other role, in the file's order; NaN is missing."""
    dates: Dates | None = None
    """Only for a time series: oldest first within each entity, in UTC where offsets are given."""
    labels: Floats | None = None
    """1 for an anomaly, 0 for a normal row, NaN where unknown."""
    weights: Floats | None = None
    groups: Texts | None = None
    notes: tuple[str, ...] = ()
    """Plain sentences on what was read, and what was left out and why."""
    row_count_note: str = ""
    """The one of `notes` that only gives the number of rows read, and their format."""
    inferred_options: DataConfig = field(default_factory=DataConfig)
    """What this read inferred that a later, shorter file may not show."""
    ticker: str | None = None
    """The instrument, where the file itself names exactly one."""
    last_date_dropped: bool = False
    """Whether the latest day that the files mention was left out, for lack of values."""
    last_blank_date: np.datetime64 | None = None
    """That day or instant, where a row without any value has it."""
    empty_entities: tuple[str, ...] = ()
    """The entities that were left out, since none of their rows has a value."""
    levels: dict[str, Levels] = field(default_factory=dict)
    """The columns that hold category codes, and the text of each code."""
    ids: dict[str, Texts] = field(default_factory=dict)
    """The identifier columns, which are copied to scores.csv."""
    input_rows: Ints | None = None
    """Each row's position among the file's data rows, from 0."""
    date_texts: Texts | None = None
    """ISO 8601 in the file's own clock, where `dates` is None or differs from that."""
    entities: Texts | None = None
    """Each row's ticker or machine, where each gets its own model."""
    confirmed: Floats | None = None
    """The column `data.confirmed`: 1 for an anomaly, 0 for a normal row, NaN where unreviewed."""
    is_ordered: bool = False
    """Whether the rows are a time series without dates, in the file's order."""
    schema: Schema = field(default_factory=Schema)
    """The columns of the files."""
    label_cells: pl.Series | None = None
    """The label column, indexed by `input_rows`, until `assign_labels` turns it into `labels`."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def is_series(self) -> bool:
        """Whether the rows are in time order, with or without dates."""
        return self.dates is not None or self.is_ordered

    @property
    def utc_offsets(self) -> Floats | None:
        """Seconds from `dates` to each row's local clock, or None where the two are the same."""
        if self.dates is None or self.date_texts is None:
            return None
        local = self.date_texts.astype("U19").astype("M8[s]")
        return np.asarray((local - self.dates.astype("M8[s]")) / np.timedelta64(1, "s"))

    @property
    def context_columns(self) -> tuple[str, ...]:
        """The `columns` that say what to expect and are never anomalies: see `data.context`."""
        suffixes = tuple(f".{name}" for name in self.inferred_options.context)
        return tuple(name for name in self.columns if suffixes and f".{name}".endswith(suffixes))

    def select_rows(self, indices: Ints | Bools | slice) -> Table:
        """Return the rows at `indices`, with their dates, labels and other roles."""
        arrays = {role: getattr(self, role) for role in _ROLE_DEFAULTS}
        roles = {role: values[indices] for role, values in arrays.items() if values is not None}
        columns = {name: values[indices] for name, values in self.columns.items()}
        ids = {name: values[indices] for name, values in self.ids.items()}
        return replace(self, columns=columns, ids=ids, **roles)

    def get_column(self, name: str) -> Floats:
        """Return the named column, or raise InputError."""
        if name not in self.columns:
            raise InputError(f"{self.source} has no numeric column {name!r}.")
        return self.columns[name]

    def stack_columns(self, names: Sequence[str]) -> Floats:
        """Return the named columns as an array of shape (rows, len(names))."""
        matrix = np.empty((len(self), len(names)))
        for index, name in enumerate(names):
            matrix[:, index] = self.get_column(name)
        return matrix

    def find_rows_with_values(self) -> Bools:
        """Return a mask of the rows that have a number or, without numeric columns, a category."""
        names = self.columns.keys() - self.levels or self.columns
        return ~np.all([np.isnan(self.columns[name]) for name in names], axis=0)

    def format_dates(self) -> Texts:
        """Return each row's date in ISO 8601, in the file's own clock."""
        return np.asarray(self.dates, np.str_) if self.date_texts is None else self.date_texts

    def group_rows(self) -> dict[str, Ints]:
        """Return the row indices of each entity, in order of the names; without entities, of ""."""
        if self.entities is None:
            return {"": np.arange(len(self))}
        keys = self.entities[order := np.argsort(self.entities, kind="stable")]
        groups = np.split(order, np.flatnonzero(keys[1:] != keys[:-1]) + 1)
        return {str(self.entities[rows[0]]): rows for rows in groups if len(rows)}

    def find_largest_entity(self) -> Ints | slice:
        """Return the rows of the most frequent entity, or all rows if there are no entities."""
        return slice(None) if self.entities is None else max(self.group_rows().values(), key=len)

    def add_notes(self, *notes: str) -> Table:
        """Return the table with `notes` appended."""
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def add_options(self, **options: object) -> Table:
        """Return the table with these data keys among its inferred options."""
        if options.items() <= vars(self.inferred_options).items():
            return self
        return replace(self, inferred_options=self.inferred_options.model_copy(update=options))

    def select_columns(self, sources: Mapping[str, str]) -> Table:
        """Return the table with the column `sources[name]` as each `name`."""
        columns = {name: self.columns[source] for name, source in sources.items()}
        levels = {name: self.levels[old] for name, old in sources.items() if old in self.levels}
        return replace(self, columns=columns, levels=levels)


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Return the rows of each table in turn, under the first one's columns.

    Where only some tables have a role, the others get unknown labels, weight 1 and empty texts.
    """
    if len(tables) == 1:
        return tables[0]
    if len({table.dates is None for table in tables}) > 1:
        undated = next(table for table in tables if table.dates is None)
        raise InputError(f"{undated.source} has no dates, but the rows that it goes with do.")

    def stack_arrays(parts: list[Any], default: object) -> Any:
        pairs = zip(tables, parts, strict=True)
        filled = [np.full(len(table), default) if part is None else part for table, part in pairs]
        return np.concatenate(filled)

    roles, levels = {}, dict[str, Levels]()
    for role, default in _ROLE_DEFAULTS.items():
        parts = [getattr(table, role) for table in tables]
        if any(part is not None for part in parts):
            if role == "date_texts" and tables[0].dates is not None:
                parts = [table.format_dates() for table in tables]
            roles[role] = stack_arrays(parts, default)
    for table in tables:
        for name, texts in table.levels.items():
            levels[name] = texts | levels.get(name, {})
    names = tables[0].columns
    id_names = dict.fromkeys(name for table in tables for name in table.ids)
    return replace(
        tables[0],
        source=", ".join(dict.fromkeys(table.source for table in tables)),
        columns={name: np.concatenate([t.get_column(name) for t in tables]) for name in names},
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
        last_date_dropped=tables[-1].last_date_dropped,
        last_blank_date=tables[-1].last_blank_date,
        levels=levels,
        ids={name: stack_arrays([t.ids.get(name) for t in tables], "") for name in id_names},
        **roles,
    )
