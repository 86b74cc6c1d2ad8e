"""The table of a panel: a row for each ticker and date, and one for the market on each date."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.column_names import is_symbol, is_volatility_index
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.tables import join, price_detection
from ocsvm_cli.tables.price_detection import MIN_NEGATIVE_FRACTION_OF_RETURNS
from ocsvm_cli.tables.table import Table, concatenate_tables
from ocsvm_cli.tables.tickers import may_be_ticker, remove_tickers
from ocsvm_cli.tables.time_axis import sort_by_time

MARKET, MARKET_OPTION, PRICE = "(market)", ("market",), "Close"
"""The entity of the market's rows, the value of `data.tickers`, and the column of all prices."""
MIN_TICKERS, MIN_DEFAULT_TICKERS = 3, 5
MAX_CELLS_PER_ROW = 50
"""Tickers whose timestamps rarely coincide would give a huge and empty matrix."""

type NamedTables = list[tuple[str, Table]]


def is_panel(table: Table) -> bool:
    return table.inferred_options.tickers == MARKET_OPTION


def select_market_rows(table: Table) -> Table:
    rows = table.select_rows(np.asarray(table.entities == MARKET))
    return replace(rows, entities=None, ticker=MARKET, notes=())


def should_build_panel(tables: Sequence[Table], config: DataConfig, names_columns: bool) -> bool:
    """Whether `data.tickers` is `market`, or is unset for the prices of five tickers or more."""
    if config.tickers or names_columns or config.names or config.kind in ("series", "table"):
        return config.tickers == MARKET_OPTION
    if any(table.dates is None or table.inferred_options.entity for table in tables):
        return False
    tickers = set[str]()
    is_stacked = len(tables) > 1 and join.is_consecutive(tables, ())
    for table in tables[:1] if is_stacked else tables:
        has_names = config.kind == "prices" or price_detection.find_named_prices(table)
        if table.entities is not None:
            tickers |= set(table.entities.tolist() if has_names else ())
            continue
        is_daily = np.asarray(table.dates).dtype == "M8[D]"  # weekends too, as for crypto assets
        is_daily_symbols = is_daily and all(map(is_symbol, table.columns))
        tickers |= {
            ticker
            for ticker, name in _find_prices(table).items()
            if (has_names or is_daily_symbols or price_detection.is_ticker_name(name, table))
            and price_detection.is_price_like(table.columns[name])
        }
    return sum(not is_volatility_index(ticker) for ticker in tickers) >= MIN_DEFAULT_TICKERS


def build_panel(tables: Sequence[Table], expected: Sequence[str]) -> Table:
    """Return long, wide and single-ticker files as one table, with the prices in `PRICE`."""
    source = ", ".join(dict.fromkeys(table.source for table in tables))
    if any(table.dates is None or table.weights is not None for table in tables):
        raise InputError(f"{source}: data.tickers=market needs dates, and takes no data.weight.")
    tickers, joined = _separate_tickers(tables)
    names = sorted({name for name, _ in tickers})
    if len(names) < (1 if expected else MIN_TICKERS):
        raise InputError(
            f"data.tickers=market needs the prices of {MIN_TICKERS} tickers, and {source} has "
            f"{format_list(names) or 'none'}."
        )
    table = concatenate_tables([join.assign_entity(part, name) for name, part in tickers])
    if not expected and np.mean(table.columns[PRICE] < 0) > MIN_NEGATIVE_FRACTION_OF_RETURNS:
        raise InputError(f"data.tickers=market needs prices, and {source} seems to hold returns.")
    market = _build_market_rows(table, joined, expected)
    min_rows_per_date = max(len(names) / MAX_CELLS_PER_ROW, 0 if expected else 1.5)
    if len(table) < min_rows_per_date * len(market):
        raise InputError(
            f"{source}: its {len(names):,} tickers share few of the {len(market):,} timestamps. "
            "Resample them to the same times, or set data.tickers=each."
        )
    columns = dict.fromkeys(market.columns, np.full(len(table), np.nan)) | table.columns
    table = concatenate_tables([market, replace(table, columns=columns)])
    notes = [note for each in tables for note in each.notes]
    if missing := [name for name in expected if name not in columns]:
        table.columns.update(dict.fromkeys(missing, np.full(len(table), np.nan)))
        notes.append(f"{source} lacks {format_list(missing)}; the market is scored without.")
    options = join.merge_options(tables).model_copy(update={"tickers": MARKET_OPTION})
    table = replace(table, source=source, notes=tuple(notes), inferred_options=options, ticker=None)
    return _report_conflicting_prices(sort_by_time(table))


def _report_conflicting_prices(table: Table) -> Table:
    """`table` is sorted by entity and date. A panel has one price for each pair of them."""
    dates, entities = np.asarray(table.dates), np.asarray(table.entities)
    prices = np.nan_to_num(table.columns[PRICE])
    rows = np.flatnonzero((dates[1:] == dates[:-1]) & (prices[1:] != prices[:-1]))
    cells = [f"{entities[i]} on {dates[i]}" for i in rows if entities[i] == entities[i + 1]]
    note = f"{table.source} has several prices for {format_list(cells, 3)}; the last one counts."
    return table.add_notes(note) if cells else table


def _find_prices(table: Table) -> dict[str, str]:
    """Return the price column of each ticker of a wide file, or of a file of one ticker."""
    prices = price_detection.find_named_prices(table)
    if "" in prices:
        return {join.derive_name(table): prices[""]}
    prices = prices or {name: name for name in table.columns if may_be_ticker(name, table)}
    return {ticker: name for ticker, name in prices.items() if not is_volatility_index(ticker)}


def _separate_tickers(tables: Sequence[Table]) -> tuple[NamedTables, NamedTables]:
    """Return each ticker's prices, and the tables whose columns belong to the market.

    Those are an index, a file of one series beside a file of several, and a wide file's rest.
    """
    tickers: NamedTables = []
    joined: NamedTables = []
    has_several = [table.entities is not None or len(_find_prices(table)) > 1 for table in tables]
    for table, is_shared_file in zip(tables, has_several, strict=True):
        stem = join.derive_name(table)
        prices = _find_prices(table)
        if table.entities is not None and prices:
            priced = table.select_columns({PRICE: next(iter(prices.values()))})
            groups = table.group_rows().items()
            tickers += [(name, priced.select_rows(rows)) for name, rows in groups]
        elif not is_shared_file and (any(has_several) or not prices):
            joined.append((stem, table))
        else:
            if is_shared_file:  # the label of a wide row is that of the day
                joined.append(("", remove_tickers(table, prices)))
                table = replace(table, labels=None)
            for ticker, name in prices.items():
                part = table.select_columns({PRICE: name})
                tickers.append((ticker, part.select_rows(~np.isnan(part.columns[PRICE]))))
    symbols = {name for name, _ in tickers if name.startswith("^")}
    indices = symbols if 2 * len(symbols) < len(tickers) else set[str]()
    indices |= {name for name, _ in tickers if is_volatility_index(name) or name == MARKET}
    joined += [(name, part) for name, part in tickers if name in indices and len(part)]
    return [(name, part) for name, part in tickers if name not in indices and len(part)], joined


def _build_market_rows(table: Table, joined: NamedTables, expected: Sequence[str]) -> Table:
    """Return a row for each date of `table`, with the columns of `joined` and no price."""
    assert table.dates is not None
    market = table.select_rows(np.unique(table.dates, return_index=True)[1])
    stems, parts = [stem for stem, _ in joined], [part for _, part in joined]
    if expected:
        matches = join.assign_file_names(parts, stems, (), expected)
        known = {name.rpartition(".")[0] for name in expected}
        stems = [s if s in known else match for s, match in zip(stems, matches, strict=True)]
    blank = np.full(len(market), np.nan)
    columns, labels = dict[str, Floats](), blank.copy()
    for stem, part in zip(stems, parts, strict=True):
        dates, part_dates = join.align_resolutions([market, part])
        _, indices, rows = np.intersect1d(dates, part_dates, return_indices=True)
        for name in part.columns.keys() - part.levels if len(rows) else ():
            values = columns.setdefault(f"{stem}.{name}" if stem else name, blank.copy())
            values[indices] = part.columns[name][rows]
        if part.labels is not None:
            labels[indices] = part.labels[rows]
    has_labels = table.labels is not None or not np.isnan(labels).all()
    return replace(
        market,
        columns={PRICE: blank} | dict(sorted(columns.items())),
        entities=np.full(len(market), MARKET),
        labels=labels if has_labels else None,
        groups=None if table.groups is None else np.full(len(market), MARKET),
        ids={},
    )
