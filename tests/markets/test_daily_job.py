"""Updating a panel's model from files and streams."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ocsvm_cli
from ocsvm_cli.errors import InputError
from ocsvm_cli.markets import panel
from ocsvm_cli.pipeline import MergeMode
from ocsvm_cli.serving import open_day
from ocsvm_cli.serving.streams import StreamScorer
from ocsvm_cli.storage.model_file import load_model

RESULTS = "entity", "date", "score", "p_value", "flag", "reason", "alert"


def assert_equal_results(actual, whole):
    expected = whole.filter(pl.col("date").is_in(actual["date"].implode()))
    actual, expected = (each.select(RESULTS).sort("entity", "date") for each in (actual, expected))
    assert_frame_equal(actual, expected, rel_tol=1e-9, check_dtypes=False)


@pytest.mark.parametrize(("layout", "overlap"), [("long", 0), ("wide", 0), ("long", 3)])
def test_daily_jobs_equal_the_walk_forward(run, wide, to_long, blank, layout, overlap):
    wide = blank(blank(wide, "AAA", 0, 604), "BBB", 598, 639)
    convert = to_long if layout == "long" else lambda frame: frame
    overrides = {"walk_forward.refit_every": 50}
    whole, days = run(overrides, prices=convert(wide)).scores, []
    model = run(overrides, prices=convert(wide[:592].drop("AAA"))).model
    for day in range(592, 614):
        convert(wide[day - overlap : day + 1]).write_csv("today.csv")
        days.append(model.update("today.csv").filter(date=wide["Date"][day]))
        model.save("m")
        model = ocsvm_cli.load_model("m")
    assert_equal_results(pl.concat(days), whole)
    assert_equal_results(model.update("prices.csv"), whole)


def test_correction_and_late_tickers_give_the_results_of_the_right_file(run, wide, to_long):
    whole, model = run(prices=wide).scores, run(prices=wide[:598]).model
    wrong = wide[598:603].with_columns(pl.exclude("Date") * np.array([1, 1, 1.2, 1, 1]))
    model.update(wrong)
    model.update(wide[600])
    model.update(to_long(wide[603])[:2])
    model.update(to_long(wide[603])[2:])
    assert_equal_results(model.update(wide[604:]), whole)


@pytest.mark.parametrize("overlap", [1, 5])
def test_adjusted_history_after_a_split_is_no_move(run, wide, overlap):
    whole, model = run(prices=wide).scores, run(prices=wide[:590]).model
    scores = model.update(wide[590 - overlap :].with_columns(pl.col("DDD") / 4))
    assert_equal_results(scores, whole)


def test_mistyped_date_missing_weeks_and_other_tickers_are_refused(run, wide):
    model = run(prices=wide[:590]).model
    with pytest.raises(InputError, match="mistyped date"):
        model.update(wide[590].with_columns(Date=pl.lit("2032-04-06")))
    with pytest.raises(InputError, match="weekdays are missing"):
        model.update(wide[600])
    with pytest.raises(InputError, match="'XYZ', and none of the model's tickers"):
        model.update(wide[590].select("Date", XYZ="AAA"))


def test_old_days_are_dropped_without_a_false_move(run, wide, monkeypatch):
    whole, model = run(prices=wide).scores, run(prices=wide[:590]).model
    monkeypatch.setattr(panel, "MAX_STORED_DAYS", 400)
    scores = pl.concat([model.update(wide[day : day + 10]) for day in range(590, 640, 10)])
    model.save("m")
    assert len(load_model(Path("m")).pipeline.panel.times) == 410
    expected = whole.filter(pl.col("date") >= wide["Date"][590])
    actual = scores.sort("entity", "date")
    assert np.corrcoef(actual["p_value"], expected["p_value"])[0, 1] > 0.99
    assert_equal_results(model.score(wide), whole)


def test_sell_off_is_the_markets_move_and_no_drift(ocsvm, wide, to_long):
    to_long(wide[:600]).write_csv("history.csv")
    to_long(wide[600]).write_csv("today.csv")
    ocsvm("fit history.csv threshold.rate=0.01 --model m")
    result = json.loads(ocsvm("score m today.csv --json --fail-if-flagged", status=3).out)
    assert (result["n_flagged"], result["warnings"]) == (1, {})
    assert result["latest"]["reason"].startswith("the market fell")
    printed = ocsvm("score m today.csv --out scores.csv").err
    assert "the market is flagged, and 0 of 8 names moved on their own. The market fell" in printed
    assert printed.count("today.csv: read") == 1
    ocsvm("fit history.csv threshold.rate=0.01 data.tickers=each --model m")
    warnings = json.loads(ocsvm("score m today.csv --json").out)["warnings"]
    assert "so the market moved" in warnings.pop("market_move")
    assert not warnings


def test_ticker_alerts_open_and_are_accepted(ocsvm, wide, to_long, blank):
    wide = blank(wide, "BBB", 580, 639)
    to_long(wide[:610]).write_csv("history.csv")
    to_long(wide[610]).write_csv("today.csv")
    ocsvm("fit history.csv alerts.false_alert_interval=2000 --model m")
    alerts = json.loads(ocsvm("score m today.csv --update --json --fail-if-alert", status=3).out)
    assert {("BBB", "no_data"), ("CCC", "anomaly")} <= {
        (each["entity"], each["kind"]) for each in alerts["alerts"]
    }
    ocsvm("accept m --entity CCC")
    inspected = json.loads(ocsvm("inspect m --json").out)
    assert {each["entity"] for each in inspected["alerts"]} == {"BBB", "(market)"}
    ocsvm("accept m")
    ocsvm("score m today.csv --update --fail-if-alert")
    to_long(wide[611])[1:].write_csv("today.csv")
    error = ocsvm("score m today.csv threshold.rate=0.001 --fail-if-flagged", status=2).err
    assert "at the latest time for 'AAA'" in error and "BBB" not in error.splitlines()[-1]


def test_stream_holds_rows_until_their_day_is_complete(
    run, wide, to_long, blank, monkeypatch, tmp_path
):
    wide = blank(wide, "AAA", 601, 602)
    whole = run(prices=to_long(wide)).scores
    run(prices=to_long(wide[:600])).model.save("m")
    stream = StreamScorer(load_model(tmp_path / "m").pipeline, {}, MergeMode.UPDATE)
    lines = to_long(wide[600:603]).write_csv().encode().splitlines(keepends=True)
    results = [list(stream.score_bytes(line)) for line in lines]
    assert [index for index, frames in enumerate(results) if frames] == [8, 16]
    monkeypatch.setattr(open_day, "TIMEOUT_SECONDS", 0)
    frames = [frame for each in [*results, stream.score_bytes(b"")] for frame in each]
    assert_equal_results(pl.concat(frames), whole)


@pytest.mark.parametrize("order", ["Date", "Ticker"])
def test_standard_input_equals_the_file(run, wide, to_long, command, order):
    rows = to_long(wide[600:]).sort(order, maintain_order=True)[:-1]
    model = run(prices=to_long(wide[:600])).model
    model.save("m")
    output = subprocess.run(
        [*command, "score", "m", "-"],
        input=rows.write_csv(),
        capture_output=True,
        text=True,
        check=True,
    )
    assert_equal_results(
        pl.read_csv(io.StringIO(output.stdout), infer_schema_length=None), model.score(rows)
    )


def test_status_dates_the_move_of_a_ticker_without_a_latest_price(ocsvm, wide, blank):
    wide[:605].write_csv("history.csv")
    blank(wide, "CCC", 611, 611)[605:612].write_csv("today.csv")
    ocsvm("fit history.csv --model m")
    result = ocsvm("score m today.csv --out scores.csv")
    assert f"On {wide['Date'][610]}, CCC fell 40%" in " ".join((result.out + result.err).split())
