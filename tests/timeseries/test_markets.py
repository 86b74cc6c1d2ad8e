"""Which days of a price file the defaults flag."""

import numpy as np
import polars as pl
import pytest

from tests.timeseries.generators import create_sensor_frame, generate_prices

WALK = "walk_forward.window=120 walk_forward.refit_every=20"


def test_every_fall_of_a_crisis_is_flagged(run_frame):
    falls = dict.fromkeys(range(600, 660, 3), -0.07)
    scores = run_frame(generate_prices(700, returns=falls), "threshold.rate=0.02")
    assert scores["flag"][list(falls)].sum() == len(falls)
    assert scores["level"].drop_nulls().unique().to_list() == [0.02]


def test_adaptive_threshold_counts_suppressed_alarms(run_frame, read):
    prices = generate_prices(700, returns=dict.fromkeys(range(600, 660, 3), -0.04))
    fixed = run_frame(prices, name="fixed")
    adaptive = run_frame(prices, "threshold.adaptive=true")
    suppressed_count = (fixed["flag"] > adaptive["flag"]).sum()
    assert read("out/summary.json")["data"]["n_suppressed"] == suppressed_count > 0
    assert adaptive["p_value"].equals(fixed["p_value"])


@pytest.mark.parametrize(
    "returns", [{400: 4.6, 401: -4.6}, {400: np.log(0.25)}], ids=["tick", "split"]
)
def test_bad_tick_or_unadjusted_split_hides_no_later_fall(run_frame, returns):
    falls = {430: -0.08, 500: -0.1, 600: -0.12}
    flags = run_frame(generate_prices(650, returns=returns | falls), "threshold.rate=0.01")["flag"]
    assert flags[list(falls)].sum() == 3
    assert flags[402:425].sum() <= 3


@pytest.mark.parametrize("row_count", [350, 600])
def test_two_bad_ticks_in_one_window_hide_no_later_fall(run_frame, row_count):
    returns = {100: 4.6, 101: -4.6, 108: -2.3, 109: 2.3, 300: -0.1}
    flags = run_frame(generate_prices(row_count, returns=returns), "threshold.rate=0.01")["flag"]
    assert flags[300] == 1
    assert flags[110:130].sum() == 0


def test_split_with_an_adjusted_close_changes_no_score(run_frame):
    prices = generate_prices(260)
    unadjusted = pl.when(pl.int_range(260) < 200).then(4 * pl.col("Close")).otherwise("Close")
    split = prices.with_columns(pl.col("Close").alias("Adj Close"), Close=unadjusted)
    expected = run_frame(prices, name="plain")["score"]
    np.testing.assert_allclose(run_frame(split)["score"], expected, atol=1e-6)


@pytest.mark.parametrize("price", [0.0, -37.6])
@pytest.mark.parametrize("overrides", ["", WALK])
def test_price_at_or_below_zero_scores_highest(run_frame, price, overrides):
    prices = generate_prices(260)
    prices[200, "Close"] = price
    scores = run_frame(prices, overrides)
    assert (scores["score"].arg_max(), scores["flag"][200]) == (200, 1)


def test_adjusted_price_that_crosses_zero_ranks_the_largest_move_high(run_frame):
    prices = generate_prices(300, returns={240: -0.12})
    crossing = prices["Close"][100:200].median()
    scores = run_frame(prices.with_columns((pl.col("Close") - crossing) / 10))
    assert 240 in scores.top_k(3, by="score")["row"]


def test_quarterly_expiry_volume_is_not_flagged_but_a_new_high_is(run_frame):
    prices, expiry_rows = generate_prices(900), list(range(30, 900, 63))
    factors = np.ones(900)
    factors[expiry_rows], factors[880] = 3, 30
    scores = run_frame(prices.with_columns(pl.col("Volume") * factors), "threshold.rate=0.02")
    assert scores["flag"][expiry_rows].sum() <= 1
    assert "Volume" in scores["reason"][880]


def test_unknown_early_volumes_change_no_early_flag(run_frame):
    prices = generate_prices(260)
    known = pl.when(pl.int_range(260) < 170).then(0).otherwise("Volume")
    scores = run_frame(prices.with_columns(Volume=known), WALK)
    expected = run_frame(prices.drop("Volume"), WALK, "plain")
    assert scores["score"].null_count() == 140
    assert scores["flag"][:240].equals(expected["flag"][:240])


@pytest.mark.parametrize(("interval", "unit"), [("1w", "week"), ("1mo", "month")])
def test_weekly_and_monthly_prices_use_their_own_time_unit(run_frame, read, interval, unit):
    start = pl.date(2000, 1, 3)
    dates = pl.date_range(start, pl.date(2030, 1, 1), interval).head(200)
    scores = run_frame(generate_prices(200, returns={150: -0.1}).with_columns(Date=dates))
    assert read("out/summary.json")["data"]["time_unit"] == unit
    assert (scores["score"].null_count(), scores["score"].arg_max()) == (20, 150)


def test_too_short_price_file_is_refused_with_the_counts(ocsvm):
    generate_prices(12).write_csv("short.csv")
    assert "0 of 12 rows" in ocsvm("run short.csv", status=2).err


def test_halt_is_flagged_on_the_day_after_and_later_days_are_scored(run_frame):
    prices = generate_prices(620, returns={600: np.log(0.4)})
    scores = run_frame(pl.concat([prices[:590], prices[600:]]), "threshold.rate=0.01")
    assert scores["score"].arg_max() == 590
    assert scores["reason"][590].startswith("Close fell 6")
    assert not scores["score"][590:].has_nulls()


def test_illiquid_start_is_a_price_and_hides_no_later_jump(run_frame):
    prices, days = generate_prices(2600, returns={2400: 0.07}), np.arange(2600)
    coarse = (pl.col("Close").gather(days // 40 * 40) / 15).round() * 15
    close = pl.when(pl.Series(days < 600)).then(coarse).otherwise("Close")
    scores = run_frame(prices.select("Date", RRC=close), "threshold.rate=0.02")
    assert scores["reason"][2400].startswith("RRC rose 7.3%")
    assert 0.01 < scores["flag"][1000:].mean() < 0.04


def test_pegged_and_stopped_prices_rank_below_a_real_fall(run_frame):
    prices, days = generate_prices(700, returns={650: -0.06}), np.arange(700)
    wide = prices.select(
        "Date",
        AAA="Close",
        PEG=pl.Series(1.9558 + 3e-4 * (days > 500) * (days % 30 == 0)),
        LOW=pl.col("Close").gather(days.clip(max=400)),
    )
    scores = run_frame(wide, "data.tickers=each threshold.rate=0.01")
    peaks = dict(scores.group_by("entity").agg(pl.max("score")).rows())
    assert peaks["AAA"] > 2 * max(peaks["PEG"], peaks["LOW"])
    assert scores.filter(entity="LOW")["flag"][420:].sum() == 0


def test_prices_taken_together_are_scored_while_any_is_listed(run_frame):
    first, second = (generate_prices(600, seed)["Date", "Close"] for seed in (0, 1))
    is_listed = pl.int_range(600) < 400
    wide = first.select("Date", AAA="Close", BBB=pl.when(is_listed).then(second["Close"]))
    assert not run_frame(wide, "data.tickers=all")["score"][270:].has_nulls()


def test_valve_and_tank_are_sensors(run_frame, read):
    rng = np.random.default_rng(0)
    volumes = np.where(np.arange(600) < 550, 500, 50) + rng.normal(0, 2, 600)
    frame = create_sensor_frame(valve_close=rng.integers(0, 2, 600), tank_volume=volumes)
    assert run_frame(frame)["flag"][550:].sum() == 50
    assert read("out/summary.json")["data"]["kind"] == "series"
