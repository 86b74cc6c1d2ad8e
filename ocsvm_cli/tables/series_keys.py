"""The columns that distinguish the series of a long file: a ticker, an entity or several labels."""

import re
from collections.abc import Iterator
from itertools import chain

import polars as pl

from ocsvm_cli import column_names
from ocsvm_cli.column_names import is_entity_name, normalize_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.readers.raw_table import RawTable
from ocsvm_cli.tables.schema import Role

MIN_ENTITY_DATES = 100
"""A long file with fewer dates is a table: its series would be too short to fit."""


def has_prices(raw: RawTable) -> bool:
    """Return whether a column is named as a closing price."""
    roles = (column_names.parse_price_name(name).role for name in raw.columns)
    return any(role in column_names.PRICES for role in roles)


def find_series_keys(
    raw: RawTable, dates: list[str], names: list[str], texts: set[str], config: DataConfig
) -> dict[Role, list[str]]:
    """Return the ticker or entity columns: those with a row for each of their values and dates."""
    is_market = has_prices(raw) or config.tickers
    tickers = column_names.TICKERS if is_market else column_names.UNAMBIGUOUS_TICKER_NAMES
    named = [name for name in names if normalize_name(name) in tickers]
    others = [
        n for n in names if n in texts or column_names.is_id(n, certain=True) or is_entity_name(n)
    ]
    date_count = raw.select_frame(dates).n_unique()
    is_long = date_count < 0.75 * len(raw)
    label_sets = _iter_label_sets(raw, dates, names, texts) if is_long and not is_market else ()
    for key in chain(([name] for name in [*named, *others]), label_sets):
        level_count, name = raw.select_frame(key).n_unique(), key[0]
        is_key = raw.select_frame([*dates, *key]).n_unique() > 0.95 * len(raw)
        is_dense = 2 * len(raw) > date_count * level_count
        is_panel = is_key and is_long and (is_dense or len(raw) > 10 * level_count)
        if len(key) == 1 and name in named:
            is_symbol = has_prices(raw) and normalize_name(name) in ("ticker", "symbol") and is_key
            if is_panel or is_symbol or (name in texts and (level_count == 1 or config.tickers)):
                return {"ticker": key}
        elif is_panel and is_dense:
            if is_market or date_count >= MIN_ENTITY_DATES:
                return {"ticker" if is_market else "entity": key}
        elif is_key and level_count > 1 and is_entity_name(name) and _is_polled(raw.columns[name]):
            return {"entity": key}
    return {}


def _iter_label_sets(
    raw: RawTable, dates: list[str], names: list[str], texts: set[str]
) -> Iterator[list[str]]:
    """Yield the labels, text first, each of which distinguishes more rows of a timestamp.

    Labels such as `quantile` may be numbers if they leave one measurement, and if the rows have a
    time of day: beside a plain date, a number is more often the period of that day.
    """
    counts = {name: raw.columns[name].n_unique() for name in names}
    labels = [name for name in names if 1 < counts[name] <= 2 * len(raw) / MIN_ENTITY_DATES]
    numbers = sorted((n for n in names if n not in texts and counts[n] > 1), key=counts.__getitem__)
    has_clock = re.search(":|[0-9]{10}", " ".join(raw.sample_cells(dates[-1])))
    numeric = numbers[:-1] if has_clock and set(numbers[:-1]) <= set(labels) else []
    key, row_count = list[str](), raw.select_frame(dates).n_unique()
    for name in [name for name in labels if name in texts] + numeric:
        if (count := raw.select_frame([*dates, *key, name]).n_unique()) > 1.05 * row_count:
            key, row_count = [*key, name], count
    yield from filter(None, [key])


def _is_polled(keys: pl.Series) -> bool:
    """Return whether the values of `keys` come in turn or in blocks, with equal row counts."""
    counts = keys.unique_counts().to_numpy()
    is_cyclic = (keys == keys.shift(len(counts))).sum() > 0.9 * len(keys)
    return bool(is_cyclic and counts.min() >= max(MIN_ENTITY_DATES, 0.9 * counts.max()))


def find_series_labels(
    raw: RawTable, key: list[str], names: list[str], texts: set[str]
) -> dict[str, str]:
    """Return a reason for each further label, where one column of `names` holds the readings."""
    entity_count = raw.select_frame(key).n_unique() if key else 0
    fixed = [name for name in names if key and raw.columns[name][:999].n_unique() <= entity_count]
    fixed = [name for name in fixed if raw.select_frame([*key, name]).n_unique() == entity_count]
    labels = [name for name in fixed if name in texts or raw.columns[name].n_unique() > 1]
    return dict.fromkeys(labels if len(names) - len(fixed) == 1 else (), "a label of the series")
