"""The features of many series at once."""

import numpy as np

from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.timing import DAY
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.update import feature_rows
from ocsvm_cli.timeseries.update.lookback import LookbackBuffer

SPECS = tuple(
    Feature(kind=kind, column=(column,), name=kind)
    for kind, column in [
        ("price_move", "Close"),
        ("volatility_rise", "Close"),
        ("volume_spike", "Volume"),
    ]
)


def generate_ticker(seed):
    """Some tickers have a missing price, a shorter history or a crash."""
    rng, count = np.random.default_rng(seed), 120 if seed % 7 == 0 else 450
    prices = 50 * np.exp(rng.standard_t(3, count).cumsum() / 100)
    prices[-1 - seed % 5] *= [1, 1, np.nan, 0.01][seed % 4]
    columns = {"Close": prices, "Volume": rng.lognormal(10, 1, count)}
    return Table("", columns, np.busday_offset("2024-01-02", np.arange(-count, 0)))


def test_appended_rows_have_the_bits_of_each_whole_series():
    tables = {
        f"T{seed}": generate_ticker(seed) for seed in range(2 * feature_rows.SERIES_PER_BATCH)
    }
    updates = {
        name: (
            LookbackBuffer.from_table(table.select_rows(slice(-2)), SPECS, DAY),
            table.select_rows(slice(-3 if name == "T1" else -2, None)),
        )
        for name, table in tables.items()
    }
    results = feature_rows.compute_appended_rows(updates, SPECS)
    assert results.keys() == tables.keys() - {"T1"}  # its file repeats a known day
    for name, (rows, previous_prices) in results.items():
        expected_rows, expected_prices = feature_rows.compute_rows(tables[name], SPECS, DAY)
        np.testing.assert_array_equal(rows, expected_rows[-2:])
        np.testing.assert_array_equal(
            previous_prices["price_move"], expected_prices["price_move"][-2:]
        )
