"""Detecting columns that behave as market prices do, from their first rows only."""

from collections.abc import Mapping

import numpy as np

from ocsvm_cli import column_names
from ocsvm_cli.arrays import Floats
from ocsvm_cli.tables.table import Table

HEAD_VALUES, MIN_VALUES = 60, 10
"""Later rows are not examined, so that they cannot change an earlier row's features."""
MIN_POSITIVE_FRACTION, MAX_MEDIAN_RETURN = 0.9, 0.1
MIN_NEGATIVE_FRACTION_OF_RETURNS = 0.2


def find_named_prices(table: Table) -> dict[str, str]:
    """Return, by instrument, the column that is named as its price: the adjusted one, if any."""
    prices: dict[str, str] = {}
    for expected_role in column_names.PRICES:
        for name, values in table.columns.items():
            instrument, role = column_names.parse_price_name(name)
            if role == expected_role and name not in table.levels and not _is_switch(values):
                prices.setdefault(instrument, name)
    return prices


def is_ticker_name(name: str, table: Table) -> bool:
    """Sensor tags are in capitals too, so a plain one needs a calendar without weekends."""
    if column_names.is_symbol(name) and not name.isalnum():
        return True
    if table.dates is None or not name.isupper() or len(table) < 2:
        return False
    days = table.dates[:HEAD_VALUES].astype("datetime64[D]")
    step = np.quantile(np.diff(days).astype(int), 0.5, method="lower")
    return bool(step > 1 or (step == 1 and np.is_busday(days).all()))


def find_stale_tickers(table: Table) -> list[str]:
    """Return the columns that are named as tickers, and start pegged or illiquid."""
    return [
        name
        for name, values in table.columns.items()
        if name not in table.levels and is_ticker_name(name.rpartition(".")[2], table)
        if len(head := _take_head(values)) > 1
        and head.min() > 0
        and np.mean(np.diff(head) == 0) >= 0.5
    ]


def find_price_columns(columns: Mapping[str, Floats]) -> list[str]:
    """Return the columns that resemble prices and are not named as something else."""
    # Beside a column of returns, a slow positive column is more likely a volatility than a price.
    files_with_returns = {
        name.rpartition(".")[0]
        for name, values in columns.items()
        if len(head := _take_head(values)) and np.mean(head < 0) > MIN_NEGATIVE_FRACTION_OF_RETURNS
    }
    found = []
    for name, values in columns.items():
        file, _, bare_name = name.rpartition(".")
        if column_names.is_derived(bare_name) or column_names.is_measurement(bare_name):
            continue
        if (bare_name.isupper() or file not in files_with_returns) and is_price_like(values):
            found.append(name)
    return found


def is_price_like(values: Floats) -> bool:
    """Whether the first `values` are a positive random walk with small relative steps."""
    head = _take_head(values)
    if len(head) < MIN_VALUES or np.mean(head > 0) < MIN_POSITIVE_FRACTION:
        return False
    returns = np.abs(np.diff(np.log(head[head > 0])))
    return is_random_walk(head) and bool(0 < np.median(returns) < MAX_MEDIAN_RETURN)


def is_random_walk(values: Floats, max_ratio: float = 1.0) -> bool:
    """Whether von Neumann's ratio of the ranks of the finite `values` is below `max_ratio`.

    The ratio is 2 for independent values, and near 0 for a random walk.
    """
    ranks = np.unique(values, return_inverse=True)[1]
    return bool(np.mean(np.diff(ranks) ** 2) < max_ratio * np.var(ranks))


def _is_switch(values: Floats) -> bool:
    head = _take_head(values)
    return len(head) >= MIN_VALUES and {0.0} <= set(head.tolist()) <= {0.0, 1.0}


def _take_head(values: Floats) -> Floats:
    return np.asarray(values[np.isfinite(values)][:HEAD_VALUES])
