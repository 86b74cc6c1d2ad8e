"""`data.tickers=market`: what it reads, what it flags, and why."""

import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import trim_mean

from ocsvm_cli.errors import InputError
from ocsvm_cli.features.timing import DAY
from ocsvm_cli.markets.moves import compute_moves

RESULTS = "entity", "date", "score", "p_value", "flag", "reason", "alert"


def get_row(scores, entity, date):
    return scores.filter(entity=entity, date=date).row(0, named=True)


def test_market_crash_flags_the_market_and_own_crash_the_ticker(run, wide):
    scores = run(prices=wide).scores
    flagged = scores.filter(flag=1)
    assert flagged.filter(date=wide["Date"][600])["entity"].to_list() == ["(market)"]
    assert flagged.filter(date=wide["Date"][610])["entity"].to_list() == ["CCC"]
    returns = np.diff(np.log(wide.drop("Date").to_numpy()), axis=0)
    fall = -100 * np.expm1(trim_mean(returns[599], 1 / 8))
    assert get_row(scores, "(market)", wide["Date"][600])["reason"].startswith(
        f"the market fell {fall:.1f}%; 8 of 8 names fell; the largest fall since records began"
    )
    reason = get_row(scores, "CCC", wide["Date"][610])["reason"]
    assert re.match(r"CCC fell 40%, where the market explains (a rise of )?\d\.\d+%", reason)
    assert scores.sort("score", nulls_last=True, descending=True)["entity"][:2].to_list() == [
        "CCC",
        "(market)",
    ]


def test_reason_names_the_last_larger_move(run, wide):
    factors = np.ones(wide.height)
    factors[300:], factors[500:] = 0.7, 0.7 * 0.8
    scores = run(prices=wide.with_columns(pl.col("AAA") * factors)).scores
    reason = get_row(scores, "AAA", wide["Date"][500])["reason"]
    assert reason.endswith(f"; the largest fall since {wide['Date'][300]}")


def test_long_wide_and_separate_files_give_the_same_scores(run, wide, to_long, blank):
    wide = blank(blank(wide, "AAA", 0, 99), "BBB", 400, 639)
    expected = run(prices=wide).scores.select(RESULTS)
    files = {name: wide.select("Date", Close=name).drop_nulls() for name in wide.columns[1:]}
    for frames in ({"prices": to_long(wide)}, {"prices": to_long(wide).reverse()}, files):
        assert_frame_equal(run(**frames).scores.select(RESULTS), expected)


def test_later_days_change_no_earlier_score(run, wide):
    whole, first = run(prices=wide).scores, run(prices=wide[:560]).scores
    earlier = whole.filter(pl.col("date") <= wide["Date"][559])
    assert_frame_equal(earlier.select(RESULTS), first.select(RESULTS))


def test_listings_halts_and_holidays_leave_every_day_scored(run, wide, blank):
    wide = blank(blank(blank(wide, "AAA", 0, 399), "BBB", 450, 639), "CCC", 595, 609)
    for ticker in ("DDD", "EEE"):
        wide = blank(wide, ticker, 600, 600)
    scores = run(prices=wide).scores
    later = scores.filter(pl.col("date") > wide["Date"][300])
    assert later.filter(pl.col("score").is_null())["entity", "date"].rows() == [
        ("AAA", wide["Date"][400])
    ]
    assert get_row(scores, "CCC", wide["Date"][610])["flag"] == 1
    assert not scores.filter(date=wide["Date"][601])["flag"].sum()


def test_stale_pegged_and_coarse_prices_neither_rank_nor_dilute(run, wide):
    days = np.arange(wide.height)
    odd = wide.with_columns(
        PEG=pl.Series(1.9558 + 1e-4 * (days % 97 == 0)),
        STALE=pl.col("AAA").gather(days // 7 * 7),
        COARSE=(pl.col("BBB") / 250).round(2),
    )
    scores = run({"data.tickers": "market", "threshold.rate": 0.05}, prices=odd).scores
    assert not scores.filter(entity="PEG")["flag"].sum()
    assert scores.sort("score", nulls_last=True, descending=True)["entity"][:2].to_list() == [
        "CCC",
        "(market)",
    ]
    assert 0.035 < scores.filter(pl.col("entity").is_in(wide.columns))["flag"].mean() < 0.065


def test_p_values_hold_for_tickers_of_any_volatility_and_beta():
    rng = np.random.default_rng(1)
    volatilities, betas = np.geomspace(0.01, 0.05, 30)[:, None], rng.uniform(0, 2, (30, 1))
    returns = betas * rng.normal(0, 0.01, 2000) + volatilities * rng.standard_t(5, (30, 2000))
    moves = compute_moves(np.exp(returns.cumsum(axis=1)), DAY * np.arange(2000), DAY)
    sizes = np.abs(moves.residuals[:, 100:])
    rates = (sizes > np.quantile(sizes, 0.95)).mean(axis=1)
    assert rates.min() > 0.025
    assert rates.max() < 0.07


@pytest.mark.parametrize("layout", ["file", "column", "rows"])
def test_volatility_index_belongs_to_the_market(run, wide, to_long, layout):
    levels = 20 * np.exp(np.random.default_rng(1).normal(0, 0.03, wide.height))
    levels[550] = 60
    both = wide.with_columns(VIX=levels)
    frames = {
        "file": {"prices": wide, "vix": both.select("Date", Close="VIX")[:-5]},
        "column": {"prices": both},
        "rows": {"prices": to_long(both)},
    }[layout]
    result = run(**frames)
    assert result.model.entities == ["(market)", *wide.columns[1:]]
    assert result.model.features[:2] == ["Close return", "Close 20-day volatility rise"]
    assert "vix" in get_row(result.scores, "(market)", wide["Date"][550])["reason"].lower()
    assert get_row(result.scores, "(market)", wide["Date"][-1])["score"] is not None
    assert result.model.score([f"{stem}.csv" for stem in frames]).height == result.scores.height


def test_default_needs_five_prices(run, wide):
    with pytest.raises(InputError, match=r"holds the tickers .*data.tickers=market"):
        run(prices=wide[:, :5])
    assert len(run({"data.tickers": "market"}, prices=wide[:, :4]).model.entities) == 4
    sensors = wide.rename(lambda name: f"flow_{name.lower()}" if name != "Date" else name)
    assert run(sensors=sensors[:100]).model.entities == []
    years = {
        f"part{i}": wide.select("Date", Close="AAA")[100 * i : 100 * i + 100] for i in range(5)
    }
    assert run(**years).model.entities == []


@pytest.mark.parametrize(
    ("columns", "overrides", "message"),
    [
        (3, {}, "needs the prices of 3 tickers, and prices.csv has 'AAA', 'BBB'"),
        (9, {"features": [{"column": "Close"}]}, "has its own features"),
        (9, {"data.weight": "AAA"}, "takes no data.weight"),
    ],
)
def test_unsuitable_input_is_refused(run, wide, columns, overrides, message):
    with pytest.raises(InputError, match=message):
        run({"data.tickers": "market"} | overrides, prices=wide[:, :columns])


def test_split_and_baseline_use_one_date_for_all_tickers(run, wide, blank):
    overrides = {"data.split.train": 0.9, "baselines": ["mahalanobis"]}
    result = run(overrides, prices=blank(wide, "AAA", 0, 299))
    assert result.scores.group_by("entity").agg(pl.min("date"))["date"].n_unique() == 1
    totals = result.tables["alarms_by_year"].row(-1, named=True)
    assert 2 <= totals["mahalanobis_alarms"] <= 2 * totals["ocsvm_alarms"]


def test_study_reports_the_market_first(ocsvm, read):
    output = ocsvm("run panel synthetic.prices.days=600 synthetic.prices.tickers=6 --out r").out
    assert "the market is not flagged, and 0 of 5 names moved on their own" in output
    assert read("r/tables/latest.csv")["entity"][0] == "(market)"
    assert read("r/summary.json")["metrics"]["ocsvm"]["auc"] > 0.95
    row = (
        read("r/tables/top_anomalies.csv").filter(pl.col("entity") != "(market)").row(0, named=True)
    )
    explained = ocsvm(f"explain r --row {row['row']}").out
    assert "explained by the market" in explained
    assert row["reason"].split(",")[0] in explained


def test_returns_and_unshared_timestamps_are_refused(run, wide, to_long):
    with pytest.raises(InputError, match="seems to hold returns"):
        run({"data.tickers": "market"}, prices=wide.with_columns(pl.exclude("Date").pct_change()))
    times = pl.format("{}T10:00:0{}", "Date", pl.int_range(pl.len()) % 8)
    with pytest.raises(InputError, match="8 tickers share few of the 5,120 timestamps"):
        run(prices=to_long(wide).with_columns(Date=times))


def test_symbols_on_every_calendar_day_are_a_panel_whatever_they_spell(run, wide):
    dates = (np.datetime64("2020-01-01") + np.arange(100)).astype(str)
    prices = wide[:100].with_columns(Date=dates).rename({"AAA": "LOW", "BBB": "RF"})
    assert {"(market)", "LOW", "RF"} < set(run(prices=prices).model.entities)


def test_silent_ticker_has_an_alert_and_a_closed_market_only_its_own(run, wide, blank):
    wide = blank(wide, "BBB", 400, 419)
    alerts = run(prices=pl.concat([wide[:500], wide[515:]])).tables["alerts"].filter(kind="no_data")
    assert alerts["entity", "status"].rows() == [("BBB", "closed"), ("(market)", "closed")]


def test_two_prices_for_one_ticker_and_date_get_a_note(run, wide, to_long):
    long = to_long(wide[:100])
    repeated = long[:2].with_columns(pl.col("Adj Close") * np.array([1, 2]))
    notes = " ".join(run(prices=pl.concat([long, repeated])).summary["notes"])
    assert "several prices for 'BBB on 2020-01-01'; the last one counts" in notes


def test_check_compares_smoothed_scores_as_numbers(ocsvm, wide):
    """Polars and Python format a number under 1e-4 differently."""
    wide.write_csv("prices.csv")
    ocsvm("run prices.csv --out r --no-report")
    smoothed = pl.read_csv("r/scores.csv", infer_schema_length=None)["smoothed_score"]
    assert smoothed.abs().is_between(1e-9, 1e-4).any()
    assert "is reproduced" in ocsvm("check r").out


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_init_writes_a_config_that_gives_the_panel(ocsvm, read, wide, to_long, layout):
    (to_long(wide[:100]) if layout == "long" else wide[:100]).write_csv("prices.csv")
    ocsvm("init prices.csv")
    ocsvm("run config.yaml --out configured --no-report")
    ocsvm("run prices.csv --out default --no-report")
    assert_frame_equal(read("configured/scores.csv"), read("default/scores.csv"))


def test_score_refuses_other_tickers_than_market(run, wide):
    with pytest.raises(InputError, match=r"data\.tickers cannot change"):
        run(prices=wide[:100]).model.score(wide[100], {"data.tickers": "AAA"})
