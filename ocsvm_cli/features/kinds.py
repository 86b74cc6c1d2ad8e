"""Deciding whether a time series holds market prices, from its names and its first rows."""

from collections import Counter

from ocsvm_cli import column_names
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.tables.price_detection import (
    find_named_prices,
    find_price_columns,
    find_stale_tickers,
    is_price_like,
    is_ticker_name,
)
from ocsvm_cli.tables.table import Table

GENERIC_PRICE_NAMES = column_names.create_name_set("price last kurs цена")
"""These also head the unit prices of orders, so the values must resemble a market price too."""


def detect_kind(table: Table, requested: str = "auto") -> tuple[str, str]:
    """Return the kind of `table`, and a sentence on why. `requested` is `data.kind`."""
    if not table.is_series:
        name, cause = "table", "the rows are independent, not a time series"
    elif requested in ("prices", "series"):
        name, cause = requested, "as set"
    elif table.dates is None:
        name = "series"
        cause = "each row resembles the one before it. For independent rows, set data.kind=table"
    elif indicator := _describe_price_indicator(table):
        name, cause = "prices", f"{indicator}. For sensors or metrics, set data.kind=series"
    else:
        name = "series"
        cause = "no price name, OHLC columns or ticker. For market prices, set data.kind=prices"
    return name, f"data.kind is {name}: {cause}."


def find_price_column(table: Table) -> str | None:
    """Return the column to plot as the price of a table whose kind is `prices`."""
    prices = list_price_columns(table)
    indices = find_volatility_indices(table, prices)
    return next((name for name in prices if name not in indices), next(iter(prices), None))


def list_free_columns(table: Table) -> list[str]:
    """Return the numeric columns that are not part of a named price's OHLC and volume."""
    instruments = find_named_prices(table)
    parsed = {name: column_names.parse_price_name(name) for name in table.columns}
    return [
        name
        for name, (instrument, role) in parsed.items()
        if name not in table.levels and (role is None or instrument not in instruments)
    ]


def list_price_columns(table: Table) -> list[str]:
    """Return the price columns of a table whose kind is `prices`, in the table's order."""
    candidates = {
        name: table.columns[name]
        for name in list_free_columns(table)
        if column_names.parse_price_name(name).role != "volume"
    }
    prices = {*find_named_prices(table).values(), *find_price_columns(candidates)}
    prices |= set(find_stale_tickers(table))
    prices |= set(filter(_is_volatility_index_name, candidates))
    return [name for name in table.columns if name in (prices or candidates)]


def find_volatility_indices(table: Table, prices: list[str]) -> set[str]:
    """Return those of `prices` that are named as an index such as VIX."""
    price_counts = Counter(name.rpartition(".")[0] for name in prices)
    indices = set(filter(_is_volatility_index_name, prices))
    for name in prices:
        # The name of a file or ticker identifies its price only if it has just one.
        owner = name.rpartition(".")[0]
        owner_name = owner.rpartition(".")[2] or table.ticker or table.source
        if price_counts[owner] == 1 and column_names.is_volatility_index(owner_name):
            indices.add(name)
    return indices


def _is_volatility_index_name(name: str) -> bool:
    bare_name = name.rpartition(".")[2]
    return column_names.is_volatility_index(bare_name) and not column_names.is_derived(bare_name)


def _describe_price_indicator(table: Table) -> str | None:
    parsed = set(map(column_names.parse_price_name, table.columns))
    for instrument, name in find_named_prices(table).items():
        bare_name = column_names.normalize_name(name.replace(instrument, "", 1))
        if parsed >= {(instrument, role) for role in ("open", "high", "low")}:
            return "there are open, high, low and close columns"
        # In `valve_close`, unlike `spx.Close`, the prefix need not be a file or a ticker.
        is_certain = bare_name not in GENERIC_PRICE_NAMES and (
            not instrument or name.startswith(f"{instrument}.")
        )
        if is_certain or is_price_like(table.columns[name]):
            return f"{quote_text(name)} is the name of a price"
    numeric = {name: values for name, values in table.columns.items() if name not in table.levels}
    random_walks = find_price_columns(numeric)
    if random_walks and table.ticker:
        return f"the file names the ticker {quote_text(table.ticker)}"
    tickers = [name for name in random_walks if is_ticker_name(name.rpartition(".")[2], table)]
    if len(stale := find_stale_tickers(table)) == len(table.columns):
        tickers = stale
    if tickers := tickers or list(filter(_is_volatility_index_name, numeric)):
        return f"{format_list(tickers, 3)} is named as a ticker"
    return None
