"""The value of each feature kind, and that it depends on earlier rows only."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from ocsvm_cli.config.features import Feature
from ocsvm_cli.errors import InputError
from ocsvm_cli.features.computation import compute_feature_rows, find_lookback_start
from ocsvm_cli.features.resolution import resolve_features
from ocsvm_cli.features.timing import DAY
from ocsvm_cli.tables.table import Table

ROW_COUNT = 150
EVERY_KIND = [
    Feature(column="Close"),
    Feature(kind="log", column="close"),
    Feature(kind="return", column="Close", window=5),
    Feature(kind="difference", column="Close"),
    Feature(kind="lag", column="Close", window=3),
    Feature(kind="volatility", column="Close"),
    Feature(kind="range", column=["High", "Low"]),
    Feature(kind="volume", column="Volume", window=10),
    Feature(kind="surge", column="Volume"),
    Feature(kind="mean", column="Close"),
    Feature(kind="std", column="Close", window=7),
    Feature(kind="mean", column="Close", window=5, trim=2),
    Feature(kind="seasonal", column="Close", period="week"),
    Feature(kind="price_return", column="Close"),
    Feature(kind="robust_volatility", column="Close", window=12),
    Feature(kind="volume_spike", column="Volume", window=30),
    Feature(kind="price_move", column="Close", name="move"),
]


def generate_market_table(seed=0):
    rng = np.random.default_rng(seed)
    closes = 50 * np.exp(rng.normal(0, 0.01, ROW_COUNT).cumsum())
    columns = {
        "High": closes * rng.uniform(1.01, 1.03, ROW_COUNT),
        "Low": closes.copy(),
        "Close": closes,
        "Volume": rng.lognormal(10, 0.25, ROW_COUNT),
    }
    return Table("prices.csv", columns, np.busday_offset("2022-01-03", np.arange(ROW_COUNT)))


def compute_rows(table, features="auto"):
    return compute_feature_rows(table, resolve_features(table, features))


def test_every_kind_agrees_with_pandas():
    table = generate_market_table()
    frame = pd.DataFrame(table.columns)
    close, volume, logs = frame["Close"], frame["Volume"], np.log(frame)
    returns = logs["Close"].diff()
    expected = [
        close,
        logs["Close"],
        logs["Close"].diff(5),
        close.diff(),
        close.shift(3),
        np.log(returns.rolling(20).std()),
        np.log(logs["High"] - logs["Low"]),
        logs["Volume"] - logs["Volume"].rolling(10).mean().shift(),
        (logs["Volume"] - logs["Volume"].rolling(20).mean().shift()).clip(lower=0),
        close.rolling(10).mean(),
        close.rolling(7).std(),
        close.rolling(5).median(),
        close - close.shift([5, 10, 15, 20, 25]).median(axis=1),
        returns,
        np.log(returns.rolling(12).apply(lambda window: window.sort_values()[1:-1].std())),
        np.log(volume / volume.rolling(30, min_periods=20).max().shift()),
        returns,
    ]
    assert_allclose(compute_rows(table, EVERY_KIND), np.transpose(expected), atol=1e-9)


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("features", ["auto", EVERY_KIND], ids=["auto", "every kind"])
def test_features_need_only_their_lookback_and_no_later_row(seed, features):
    rng, table = np.random.default_rng(seed), generate_market_table(seed)
    for values in table.columns.values():
        values[rng.integers(ROW_COUNT, size=6)] = rng.choice([np.nan, np.nan, 0.0, -3.0], 6)
    table.columns["Volume"][: rng.integers(ROW_COUNT)] = 0
    cut, expected = int(rng.integers(100, ROW_COUNT)), compute_rows(table, features)
    assert_array_equal(compute_rows(table.select_rows(slice(cut)), features), expected[:cut])
    feature_specs = resolve_features(table, features)
    start = find_lookback_start(table, feature_specs, DAY, cut)
    assert cut - start < 90 or features == "auto"  # a volatility rise looks back a year
    rows = compute_feature_rows(
        table.select_rows(slice(start, None)), feature_specs, DAY, cut - start
    )
    assert_array_equal(rows, expected[cut:])


@pytest.mark.parametrize("kind", ["return", "price_return", "price_move"])
@pytest.mark.parametrize("fall", [[-37.0], [0.0], [0.0, 0.0, 0.1], [-5.0, -4.0, 3.0]])
def test_fall_to_zero_or_below_is_the_largest_finite_return(kind, fall):
    table = generate_market_table()
    table.columns["Close"][100 : 100 + len(fall)] = fall
    returns = compute_rows(table, [Feature(kind=kind, column="Close")])[1 : 100 + len(fall), 0]
    assert np.isfinite(returns).all()
    assert np.abs(returns).argmax() == 99


def test_constant_prices_and_unknown_volumes_lose_no_rows():
    table = generate_market_table()
    table.columns["Close"][:], table.columns["Volume"][:60] = 7.0, 0
    rows = compute_rows(table)
    assert np.isfinite(rows[20:, :2]).all()
    assert_array_equal(np.isnan(rows[:, 2]), np.arange(ROW_COUNT) < 80)


def test_return_skips_a_missing_value():
    table = generate_market_table()
    prices = table.columns["Close"]
    prices[50] = np.nan
    assert_allclose(compute_rows(table)[50:52, 0], [np.nan, np.log(prices[51] / prices[49])])


def test_volatility_rise_agrees_with_pandas_and_needs_only_its_lookback():
    returns = pd.Series(np.random.default_rng(0).normal(0, 0.01, 700))
    returns[500:530] *= 4
    returns[600:] = 0.0
    dates = np.busday_offset("2020-01-01", np.arange(700))
    table = Table("prices.csv", {"Close": np.exp(returns.cumsum().to_numpy())}, dates)
    specs = resolve_features(table, [Feature(kind="volatility_rise", column="Close")])
    returns[0] = np.nan
    variance = returns.rolling(20).apply(lambda w: np.sort(w)[1:-1].var(ddof=1)).clip(0.002**2)
    expected = (np.log(variance / variance.rolling(256, min_periods=1).mean()) / 2).clip(
        np.log(0.6)
    )
    rows = compute_feature_rows(table, specs)
    assert_allclose(rows[:, 0], expected, atol=1e-9)
    assert_allclose(rows[620:], np.log(0.6))
    start = find_lookback_start(table, specs, DAY, 510)
    recent = compute_feature_rows(table.select_rows(slice(start, None)), specs, DAY, 510 - start)
    assert_array_equal(recent, rows[510:])


@pytest.mark.parametrize(
    ("kind", "halt_days", "factor"),
    [("price_move", 24, 0.5), ("price_move", 40, np.nan), ("price_return", 24, np.nan)],
)
def test_price_move_spans_a_halt_of_up_to_a_month(kind, halt_days, factor):
    table = generate_market_table()
    table.dates[100:] += halt_days - (table.dates[100] - table.dates[99]).astype(int)
    prices = table.columns["Close"]
    actual = compute_rows(table, [Feature(kind=kind, column="Close")])[100, 0]
    assert_allclose(actual, factor * np.log(prices[100] / prices[99]))


def test_window_feature_without_dates_is_refused():
    with pytest.raises(InputError, match="has no dates"):
        resolve_features(Table("t", {"a": np.ones(9)}), [Feature(kind="return", column="a")])


def test_invalid_features_are_named():
    with pytest.raises(InputError, match="'Closing Bid'"):
        resolve_features(generate_market_table(), [Feature(column="Closing Bid")])
    with pytest.raises(InputError, match="Two features are called 'Close'"):
        resolve_features(generate_market_table(), [Feature(column="Close")] * 2)
    with pytest.raises(ValidationError, match="two columns"):
        Feature(kind="range", column="High")
    with pytest.raises(ValidationError, match="too few values"):
        Feature(kind="std", column="High", window=3, trim=1)
