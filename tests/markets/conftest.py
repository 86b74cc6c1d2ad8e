"""A generated panel: eight tickers that follow one market, with a crash of each kind."""

import numpy as np
import polars as pl
import pytest

import ocsvm_cli

DAY_COUNT, TICKERS = 640, ["AAA", "BBB", "CCC", "DDD", "EEE", "FFF", "GGG", "HHH"]


@pytest.fixture
def wide():
    """The market falls 9% on day 600, and CCC 40% on day 610."""
    rng = np.random.default_rng(0)
    market = rng.normal(0, 0.01, (DAY_COUNT, 1))
    market[600] = np.log(0.91)
    returns = market * np.linspace(0.7, 1.3, 8) + rng.normal(0, 0.01, (DAY_COUNT, 8))
    returns[610, 2] = np.log(0.6)
    prices = pl.DataFrame((50 * np.exp(returns.cumsum(axis=0))).round(4), TICKERS)
    dates = np.busday_offset("2020-01-01", np.arange(DAY_COUNT))
    return prices.insert_column(0, pl.Series("Date", dates.astype(str)))


@pytest.fixture
def to_long():
    def convert_to_long(wide):
        long = wide.unpivot(index="Date", variable_name="Ticker", value_name="Adj Close")
        return long.drop_nulls().sort("Date", "Ticker")

    return convert_to_long


@pytest.fixture
def blank():
    def blank_prices(wide, ticker, first_day, last_day):
        is_blank = pl.int_range(pl.len()).is_between(first_day, last_day)
        return wide.with_columns(pl.when(~is_blank).then(ticker).alias(ticker))

    return blank_prices


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs on frames by file stem, at a rate of 1%."""
    monkeypatch.chdir(tmp_path)

    def run_frames(overrides=None, **frames):
        for stem, frame in frames.items():
            frame.write_csv(f"{stem}.csv")
        settings = {"threshold.rate": 0.01, "baselines": []} | (overrides or {})
        return ocsvm_cli.run([f"{stem}.csv" for stem in frames], settings)

    return run_frames
