"""The instruments of a dated file, in long form (a ticker column) or wide form (columns each)."""

import re
from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from ocsvm_cli import column_names
from ocsvm_cli.arrays import Floats
from ocsvm_cli.column_names import find_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.tables.join import assign_entity, join_on_date
from ocsvm_cli.tables.price_detection import find_price_columns
from ocsvm_cli.tables.table import Table, concatenate_tables

ALL, EACH = ("all",), ("each",)
"""Values of `data.tickers`; in capitals, they are tickers."""


def select_tickers(table: Table, config: DataConfig, requested: Sequence[str]) -> Table:
    """Return the tickers of `data.tickers`. `requested` column names also select tickers."""
    if table.inferred_options.entity or (table.entities is None and table.dates is None):
        return table
    if table.entities is None:
        return _select_wide(table, config.tickers, has_requested_columns=bool(requested))
    if config.tickers == EACH:
        return table
    groups = table.group_rows()
    implied = [symbol for symbol in groups if any(f".{symbol}." in f".{n}" for n in requested)]
    selected = _match_tickers(table.source, list(groups), config.tickers or implied)
    parts = {s: replace(table, entities=None, ticker=s).select_rows(groups[s]) for s in selected}
    if table.dates is None:
        table = replace(table, entities=None).select_rows(np.isin(table.entities, selected))
    else:
        table = parts[selected[0]] if len(parts) == 1 else join_on_date(parts)
    return _record_selection(table, list(groups), selected)


def _select_wide(table: Table, tickers: tuple[str, ...], *, has_requested_columns: bool) -> Table:
    if has_requested_columns and not tickers and not table.ticker:
        return table
    parsed = {name: column_names.parse_price_name(name) for name in table.columns}
    priced = [price.instrument for price in parsed.values() if price.role in column_names.PRICES]
    if "" in priced:
        return _record_selection(table, [], [table.ticker] if table.ticker else [])
    available = list(dict.fromkeys(priced)) or (list(parsed) if tickers else [])
    if not available and all(map(column_names.is_symbol, parsed)):
        available = find_price_columns(table.columns)
    instruments = [name for name in available if not column_names.is_volatility_index(name)]
    if tickers == EACH:
        if not priced:
            instruments = [n for n in instruments if may_be_ticker(n, table)] or instruments
        return _convert_to_long(table, instruments) if priced or len(instruments) > 1 else table
    if not tickers and sum(name == name.upper() for name in instruments) < 2:
        return table
    if not priced and tickers and not any(find_name(p, available) for p in tickers):
        return table  # such as a FRED series that is joined to a file of tickers
    selected = _match_tickers(table.source, available, tickers)
    table = remove_tickers(table, set(available).difference(selected))
    return _record_selection(table, available, selected)


def may_be_ticker(name: str, table: Table) -> bool:
    """Whether a column of a wide table is numeric, and no derived feature such as `rate_diff`."""
    is_feature = column_names.is_derived(name) and not column_names.is_symbol(name)
    return name not in table.levels and not is_feature


def remove_tickers(table: Table, tickers: Container[str]) -> Table:
    """Return a wide table without the columns of `tickers`."""
    owners = {name: column_names.parse_price_name(name).instrument for name in table.columns}
    kept = [name for name, owner in owners.items() if name not in tickers and owner not in tickers]
    return table.select_columns({name: name for name in kept})


def _convert_to_long(table: Table, instruments: list[str]) -> Table:
    """Return each instrument's rows in turn. Columns of no instrument are shared by all."""
    owned: dict[str, dict[str, Floats]] = {instrument: {} for instrument in sorted(instruments)}
    shared, blank = {}, np.full(len(table), np.nan)
    for name, values in table.columns.items():
        instrument = name if name in owned else column_names.parse_price_name(name).instrument
        if instrument in owned:
            symbol = re.escape(instrument)
            field = re.sub(rf"^{symbol}([\s._:]+|$)|[\s._:]+{symbol}$", "", name)
            owned[instrument][field or "Close"] = values
        else:
            shared[name] = values
    fields = {field: blank for columns in owned.values() for field in columns}
    parts = []
    for instrument, columns in owned.items():
        part = assign_entity(replace(table, columns=fields | columns | shared), instrument)
        parts.append(part.select_rows(~np.isnan(list(columns.values())).all(axis=0)))
    return concatenate_tables(parts or [table])


def _match_tickers(source: str, available: list[str], tickers: Sequence[str]) -> list[str]:
    """A ticker that this file lacks may be in another file; `check_tickers` verifies that."""
    if len(available) == 1 or tickers == ALL:
        return available
    if selected := [match for ticker in tickers if (match := find_name(ticker, available))]:
        return list(dict.fromkeys(selected))
    raise InputError(
        f"{source} holds the tickers {format_list(available, 20)}"
        + (f", but not {format_list(tickers)}" if tickers else "")
        + ". Select some with data.tickers, fit a model for each with data.tickers=each, score "
        "each against the others with data.tickers=market, or take them together with "
        "data.tickers=all. For independent rows, set data.kind=table."
    )


def _record_selection(table: Table, available: list[str], selected: list[str]) -> Table:
    table = table.add_options(tickers=tuple(selected))
    if others := [symbol for symbol in available if symbol not in selected]:
        return table.add_notes(f"{table.source}: left out the tickers {format_list(others)}.")
    return table


def check_tickers(table: Table, config: DataConfig, *, is_scoring: bool) -> None:
    """Raise if `data.tickers` names an absent ticker. A file to score need not name any."""
    found = table.inferred_options.tickers
    is_optional = is_scoring and (not found or table.inferred_options.names)
    if config.tickers in (ALL, EACH) or is_optional:
        return
    missing = [ticker for ticker in config.tickers if not find_name(ticker, found)]
    if missing and not (is_scoring and len(missing) < len(config.tickers)):
        actual = f"it has {format_list(found)}" if found else "it names no such ticker"
        raise InputError(f"{table.source} lacks {format_list(missing)} of data.tickers; {actual}.")
