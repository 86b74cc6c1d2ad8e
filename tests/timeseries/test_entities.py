"""A model for each ticker or machine."""

import polars as pl
import pytest

from tests.timeseries.generators import create_sensor_frame, generate_noise, generate_prices

RESULT = ["date", "score", "p_value", "flag"]
WALK = "walk_forward.window=100 walk_forward.refit_every=40"
TICKERS = {
    "AAA": generate_prices(200, 0),
    "BBB": generate_prices(200, 1, {199: -0.1}),
    "NEW": generate_prices(200, 2)[-8:],
}
LONG = pl.concat(f.with_columns(Ticker=pl.lit(name)) for name, f in TICKERS.items()).sort("Date")


def assert_same_results(actual, expected):
    assert actual[RESULT].rows() == [pytest.approx(row) for row in expected[RESULT].rows()]


def test_each_ticker_gets_the_results_of_its_own_file(run_frame, read):
    scores = run_frame(LONG, f"data.tickers=each {WALK}")
    assert_same_results(scores.filter(entity="BBB"), run_frame(TICKERS["BBB"], WALK, "single"))
    assert read("out/tables/latest.csv")["entity"].to_list() == ["BBB", "AAA", "NEW"]
    assert read("out/tables/entities.csv")["status"].str.head(7).to_list() == [
        "ok",
        "ok",
        "skipped",
    ]


def test_entity_scored_out_of_fold_is_named_in_a_note(run_frame, read):
    frames = {"OLD": generate_prices(520), "IPO": generate_prices(520, 1)[-100:]}
    run_frame(
        pl.concat(f.with_columns(Ticker=pl.lit(n)) for n, f in frames.items()), "data.tickers=each"
    )
    notes = read("out/summary.json")["notes"]
    assert any(note.startswith("The rows of 'IPO' are scored out of fold") for note in notes)


def test_wide_file_gives_the_results_of_the_long_file(run_frame):
    long = LONG.drop("Volume").filter(pl.col("Ticker") != "NEW")
    wide = long.pivot("Ticker", index="Date", values="Close")
    expected = run_frame(long, "data.tickers=each", "long")
    assert_same_results(run_frame(wide, "data.tickers=each"), expected)


def test_update_with_one_wrong_ticker_advances_the_others(run_frame, fit_frame, score_frame):
    expected = run_frame(LONG, f"data.tickers=each {WALK}").filter(entity="BBB")
    dates = TICKERS["AAA"]["Date"]
    fit_frame(LONG.filter(pl.col("Date") < dates[195]), f"data.tickers=each {WALK}")
    other = generate_prices(200, 9)[150:199].with_columns(Ticker=pl.lit("AAA"))
    update = pl.concat([other, LONG.filter(Ticker="BBB")[195:199]])
    assert score_frame(update, "--update").filter(entity="AAA")["score"].count() == 0
    assert_same_results(score_frame(LONG.filter(Ticker="BBB")[199]), expected[199])


def test_each_machine_has_its_own_normal_range(run_frame):
    low, high = generate_noise(200), 50 + generate_noise(200, 1)
    low[150] = 50
    frames = [
        create_sensor_frame(rpm=values).with_columns(machine=pl.lit(name))
        for name, values in {"low": low, "high": high, "dead": 0 * low}.items()
    ]
    scores = run_frame(pl.concat(frames), "data.entity=machine")
    assert scores.top_k(1, by="score").select("entity", "input_row").row(0) == ("low", 150)
    assert scores.filter(entity="dead")["flag"].sum() == 0


def test_every_entity_gets_its_diagnostics(run_frame, read, fit_frame, ocsvm):
    lengths = {"A": 300, "B": 40, "C": 300}
    frame = pl.concat(
        create_sensor_frame(rpm=generate_noise(count, seed)).with_columns(machine=pl.lit(name))
        for seed, (name, count) in enumerate(lengths.items())
    )
    run_frame(frame, "data.entity=machine threshold.rate=0.01")
    warning = read("out/summary.json")["warnings"]["too_few_rows"]
    assert warning.startswith("Entity 'B': There are too few rows for a rate of 0.01")
    assert "'A'" not in warning
    frame.write_csv("all.csv")
    assert warning in " ".join(ocsvm("score out/model.ocsvm all.csv").err.split())
