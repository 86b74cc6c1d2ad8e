"""Dates that users give beside their data: `data.start`, `data.end` and the `data.events` file."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ocsvm_cli.column_names import TICKERS, normalize_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.readers.raw_table import RawTable
from ocsvm_cli.readers.sources import read_raw_tables
from ocsvm_cli.tables.dates import format_dates, is_date_column, parse_dates


class Events(NamedTuple):
    """Known events. Times are ISO 8601 as written; an absent name or entity is ""."""

    starts: list[str]
    ends: list[str]
    names: list[str]
    entities: list[str]


def _format_column(raw: RawTable, name: str, config: DataConfig) -> list[str]:
    text = raw.get_text(name)
    dates, texts = parse_dates(raw, name, text, config).convert_to_instants(None)
    rows = zip(text, (format_dates(dates) if texts is None else texts).tolist(), strict=True)
    return [cell and (iso if ":" in cell else iso.partition("T00:00:00")[0]) for cell, iso in rows]


def normalize_date_option(key: str, text: str, config: DataConfig) -> str:
    """Return the value `text` of the config key `key` in ISO 8601."""
    raw = RawTable(key, {key: pl.Series([text])}, np.ones(1, dtype=np.intp), "")
    try:
        return _format_column(raw, key, config)[0]
    except InputError:
        problem = "is ambiguous or is not a date. Write it as 2024-01-31"
        raise InputError(f"{key}: {text!r} {problem}.") from None


def read_events(path: str, config: DataConfig) -> Events:
    """Read rows of a date, or a start and an end, with an optional name and entity."""
    raw, *rest = read_raw_tables(path, DataConfig())
    dates = [name for name in raw.columns if is_date_column(raw, name)]
    if not dates or rest:
        raise InputError(f"data.events: {raw.source} needs a column of dates, and at most 8 MB.")
    entity_names = TICKERS | {"entity", normalize_name(config.entity or "")}
    entities = [name for name in raw.columns if normalize_name(name) in entity_names]
    names = [name for name in raw.columns if name not in (*dates, *entities)]
    names.sort(key=lambda name: normalize_name(name) not in ("name", "event"))
    starts, ends = (_format_column(raw, name, config) for name in (dates[0], dates[:2][-1]))
    if "" in starts:
        raise raw.create_cell_error(starts.index(""), dates[0], "the date is missing.")
    texts = ([*raw.get_text(found[0])] if found else [""] * len(raw) for found in (names, entities))
    return Events(starts, [end or start for start, end in zip(starts, ends, strict=True)], *texts)
