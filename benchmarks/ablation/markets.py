"""The rules for prices and panels. The data directory holds `market/`: see docs/trading-days.md."""

import numpy as np
import polars as pl

from ocsvm_cli.config.schema import Config
from ocsvm_cli.markets.moves import TUNING
from ocsvm_cli.pipeline import fit_pipeline
from ocsvm_cli.tables.loading import read_frame, read_table

PRICES, MOVES = "ocsvm_cli.features.prices", "ocsvm_cli.markets.moves"
RULES = {
    "wide kernel": {"ocsvm_cli.pipeline.planning.PRICE_GAMMA": "auto"},
    "rescored reference": {"ocsvm_cli.timeseries.first_window.count_reference_rows": lambda *_: 0},
    "short reference": {f"{PRICES}.REFERENCE_DAYS": 10_000},
    "long market reference": {f"{PRICES}.LONG_REFERENCE_ROWS": 1500},
    "bad ticks in reference": {"ocsvm_cli.timeseries.episodes.MAX_FAULT_FRACTION": 1.0},
    "peg scale": {f"{PRICES}.MIN_DAILY_SCALE": 1e-9},
    "volatility scale": {f"{PRICES}.VOLATILITY_RISE_SCALE": 0.0},
    "volatility": {f"{PRICES}.VOLATILITY_RISE_SCALE": 1e9},
    "halt": {f"{PRICES}.MAX_HALT_SECONDS": 0.0},
    "near-zero damping": {f"{PRICES}.DAMPING_FACTOR": 0.0},
    "bad ticks in volatility": {f"{PRICES}.MAX_RETURN_RATIO": np.inf},
    "trimmed mean": {f"{MOVES}.TRIM_FRACTION": 0.0},
    "stale days": {f"{MOVES}.MAX_STALE_DAYS": 0},
    "beta": {f"{MOVES}.TUNING": TUNING._replace(beta_prior_days=1e9)},
    "beta error": {f"{MOVES}.TUNING": TUNING._replace(beta_error=0.0)},
    "relative scale": {f"{MOVES}.TUNING": TUNING._replace(min_relative_scale=0.0)},
    "clip": {f"{MOVES}.TUNING": TUNING._replace(clip=np.inf)},
}
STOCKS, SP500 = "skfolio_20_stocks.csv.gz", "sp500_yahoo_1927.csv"


def score_rows(source, rate, **data):
    """Return the entity, date, score and flag of each row of files or a frame."""
    config = Config(data={"path": "prices", **data}, threshold={"rate": rate})
    is_frame = isinstance(source, pl.DataFrame)
    table = read_frame(source, config.data) if is_frame else read_table(source, config.data)
    scored = fit_pipeline(table, config).scored
    prices, predictions = next(iter(scored.previous_prices.items())), scored.predictions
    column = scored.pipeline.feature_specs[scored.pipeline.names.index(prices[0])].column[0]
    columns = {
        "entity": np.full(len(table), "") if table.entities is None else table.entities,
        "date": table.dates.astype(str),
        "score": predictions.scores.score,
        "flag": predictions.flag,
        "change": scored.source.columns[column] / prices[1] - 1,
    }
    return pl.DataFrame(columns, nan_to_null=True).drop_nulls("score")


def find_rank(rows, entity, date):
    ranked = rows.sort("score", descending=True).with_row_index("rank", 1)
    return ranked.filter(entity=entity, date=date)["rank"].item()


def measure_panel(directory):
    rows = score_rows([directory / STOCKS], 0.01)
    index = pl.read_csv(directory / "skfolio_sp500_index.csv.gz")
    worst_days = index.drop_nulls().bottom_k(50, by=pl.nth(1).pct_change().fill_null(0))["Date"]
    is_market, is_worst = pl.col("entity") == "(market)", pl.col("date").is_in(worst_days.implode())
    returns = pl.read_csv(directory / STOCKS).with_columns(pl.exclude("Date").log().diff())
    large = returns.unpivot(index="Date", variable_name="entity").rename({"Date": "date"})
    large = large.filter((pl.col("value") - pl.median("value").over("date")).abs() > 0.15)
    currencies = score_rows([directory / "ecb_rates.csv.gz"], 0.01)
    is_pegged = pl.col("entity").is_in(["BGN", "DKK", "EEK", "LTL"])
    return {
        "worst days": rows.filter(is_market, is_worst)["flag"].sum(),
        "market %": 100 * rows.filter(is_market)["flag"].mean(),
        "names on them %": 100 * rows.filter(~is_market, is_worst)["flag"].mean(),
        "own moves %": 100 * rows.join(large, ["entity", "date"])["flag"].sum() / large.height,
        "names %": 100 * rows.filter(~is_market)["flag"].mean(),
        "AAPL rank": find_rank(rows, "AAPL", "2000-09-29"),
        "stale RRC rank": find_rank(rows, "RRC", "1990-04-10"),
        "CHF rank": find_rank(currencies, "CHF", "2015-01-15"),
        "peg flags": currencies.filter(is_pegged)["flag"].sum(),
    }


def measure_series(directory):
    alone = score_rows([directory / SP500], 0.02)
    joined = score_rows([directory / SP500, directory / "vix_datahub_daily.csv"], 0.02)
    stale = score_rows([directory / STOCKS], 0.01, tickers="RRC")
    rates = stale.group_by(pl.col("date").str.head(3)).agg(pl.mean("flag"))["flag"]
    return {
        "S&P falls": alone.bottom_k(20, by="change")["flag"].sum(),
        "S&P %": 100 * alone["flag"].mean(),
        "VIX moves": joined.filter(pl.col("change").log1p().abs() > 0.05)["flag"].sum(),
        "VIX %": 100 * joined["flag"].mean(),
        "RRC lowest %": 100 * rates.min(),
        "RRC highest %": 100 * rates.max(),
    }


def measure_generated():
    """Five tickers with one peculiarity each."""
    rng, days = np.random.default_rng(0), np.arange(1000)
    walks = 50 * np.exp(rng.normal(0, 0.01, (6, len(days))).cumsum(axis=1))
    turbulence = np.exp((0.025 * (-1.0) ** days * (days >= 800) * (days < 840)).cumsum())
    prices = {
        "PEG": 1.9558 + 2e-4 * (days % 97 == 0) * (days > 600),
        "ZERO": 50 * np.log(walks[1] / walks[1, 700]) + 0.01,
        "HALT": np.where(abs(days - 795) < 6, np.nan, walks[2] * np.where(days > 800, 0.4, 1)),
        "TICK": walks[3] * np.where(np.isin(days, [300, 310]), 100, 1) * 0.94 ** (days >= 380),
        "VOL": walks[4] * turbulence,
    }
    frame = pl.DataFrame({"Date": np.busday_offset("2010-01-04", days), **prices}, nan_to_null=True)
    rows, dates = score_rows(frame, 0.01, tickers="each", kind="prices"), frame["Date"].cast(str)
    panel = score_rows(frame.drop("ZERO"), 0.01, tickers="market")

    def count_flags(rows, entity, first_day, last_day):
        is_in_period = pl.col("date").is_between(pl.lit(dates[first_day]), pl.lit(dates[last_day]))
        return rows.filter(is_in_period, entity=entity)["flag"].sum()

    return {
        "peg score": rows.filter(entity="PEG")["score"].max(),
        "near-zero score": rows.filter(entity="ZERO")["score"].max(),
        "halt flags": count_flags(rows, "HALT", 801, 801),
        "flags after bad ticks": count_flags(rows, "TICK", 312, 332),
        "fall after them": count_flags(rows, "TICK", 380, 380),
        "panel's fall after them": count_flags(panel, "TICK", 380, 380),
        "turbulent flags": count_flags(rows, "VOL", 800, 840),
    }


def measure_suite(data_directory):
    directory = data_directory / "market"
    return measure_panel(directory) | measure_series(directory) | measure_generated()
