"""`score --update` with the files that vendors send from one day to the next."""

import numpy as np
import polars as pl
import pytest

from tests.timeseries.generators import (
    create_sensor_frame,
    generate_noise,
    generate_prices,
    generate_times,
)

RESULT = ["date", "score", "p_value", "level", "flag"]
WALK = "walk_forward.window=120 walk_forward.refit_every=20"
PRICES = generate_prices(300).drop("Volume")


@pytest.fixture
def check_days(run_frame, fit_frame, score_frame):
    """Asserts that a frame's last rows get the walk's results. The model has seen 204 days."""
    expected = run_frame(PRICES[:210], WALK)[RESULT]
    fit_frame(PRICES[:204], WALK)

    def assert_equal_to_walk(frame, indices, options=""):
        rows = expected[indices].rows()
        actual = score_frame(frame, options)[RESULT].rows()[-len(rows) :]
        assert actual == [pytest.approx(row) for row in rows]

    return assert_equal_to_walk


def test_repeated_update_gives_the_same_results_and_a_note(check_days, ocsvm):
    for _ in range(2):
        check_days(PRICES[204], 204, "--update")
    assert "has no new rows" in ocsvm("score m new.csv --update").err
    check_days(PRICES[200:206], slice(200, 206))


@pytest.mark.parametrize("start", [1, 150, 201])
def test_prices_adjusted_for_a_split_change_no_result(check_days, start):
    adjusted = PRICES.with_columns(pl.col("Close") / 4)
    check_days(adjusted[start:205], slice(201, 205), "--update")
    check_days(adjusted[205], 205)


def test_corrected_day_replaces_the_wrong_one(check_days, score_frame):
    score_frame(PRICES[204].with_columns(pl.col("Close") / 2), "--update")
    check_days(PRICES[204], 204, "--update")
    check_days(PRICES[205], 205)


def test_corrected_sensor_value_is_scored_anew(fit_frame, score_frame):
    frame = create_sensor_frame(86_400, temperature=20 + generate_noise(600))
    fit_frame(frame)
    frame[599, "temperature"] = 95.0
    scores = score_frame(frame[597:])
    assert (scores["flag"][2], scores["score"].arg_max()) == (1, 2)
    assert "95" in scores["reason"][2]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (generate_prices(206, seed=1)[150:], "same instrument"),
        (PRICES[204].with_columns(pl.col("Date").dt.offset_by("10y")), "mistyped date"),
        (PRICES[209], "5 weekdays are missing"),
    ],
    ids=["other instrument", "mistyped year", "missing days"],
)
def test_refused_update_leaves_the_model_unchanged(check_days, score_frame, tmp_path, frame, cause):
    before = (tmp_path / "m").read_bytes()
    assert cause in score_frame(frame, "--update", status=2)
    assert (tmp_path / "m").read_bytes() == before


def test_mistyped_month_is_undone_by_the_next_file(check_days, score_frame):
    mistyped = PRICES[203:205].with_columns(pl.col("Date").dt.offset_by(pl.Series(["0d", "2mo"])))
    assert score_frame(mistyped, "--update")["score"][1] is None
    check_days(PRICES[203:206], slice(203, 206), "--update")


def test_no_return_spans_a_gap_of_months(check_days, score_frame):
    later = PRICES[260:].with_columns(pl.col("Close") * 2)
    scores = score_frame(later, "--update")
    assert scores["score"].null_count() == 20
    assert scores["flag"].sum() <= 3


def test_bar_after_a_clock_change_scores_as_in_utc(fit_frame, score_frame):
    instants = pl.Series(generate_times(301, start="2023-10-25")).dt.replace_time_zone("UTC")
    scores = {}
    for zone in ("UTC", "America/New_York"):
        texts = instants.dt.convert_time_zone(zone).dt.strftime("%Y-%m-%dT%H:%M:%S%:z")
        frame = generate_prices(301).with_columns(Date=texts)
        fit_frame(frame[:300])
        scores[zone] = score_frame(frame[300])
    assert scores["America/New_York"]["date"][0] == "2023-11-06T07:00:00-05:00"
    assert scores["America/New_York"]["score"][0] == pytest.approx(scores["UTC"]["score"][0])


def test_fail_if_flagged_exit_status_follows_the_latest_day(check_days, score_frame):
    score_frame(PRICES[204].with_columns(Close=PRICES["Close"][203]), "--fail-if-flagged")
    crash = PRICES[204].with_columns(Close=0.8 * PRICES["Close"][203])
    assert "Close fell 20" in score_frame(crash, "--fail-if-flagged", status=3)["reason"][0]
    blank = PRICES[204:207].with_columns(Close=pl.Series([*PRICES["Close"][204:206], None]))
    for frame in (blank, blank.reverse()):
        assert "neither flagged nor clear" in score_frame(frame, "--fail-if-flagged", status=2)


@pytest.mark.parametrize("row_count", [3, 19, None])
def test_file_of_another_frequency_is_refused(fit_frame, score_frame, row_count):
    fit_frame(PRICES[:100])
    assert "step of 'week'" in score_frame(PRICES[100::5][:row_count], "--update", status=2)


def test_file_older_than_the_model_changes_no_later_result(fit_frame, score_frame, ocsvm):
    frame = create_sensor_frame(a=generate_noise(1400))
    fit_frame(frame[200:1390])
    expected = score_frame(frame[1390:])
    frame[:190].write_csv("old.csv")
    assert "Scored anew" not in ocsvm("score m old.csv --update").err
    assert score_frame(frame[1390:]).equals(expected)


def test_other_sensor_on_the_same_dates_is_refused(fit_frame, score_frame):
    fit_frame(create_sensor_frame(a=generate_noise(300)))
    other = create_sensor_frame(a=np.add(generate_noise(310, 1), 5))
    assert "same sensor" in score_frame(other[250:], "--update", status=2)


@pytest.mark.parametrize(("training_count", "test_count"), [(600, 600), (600, 300), (9000, 400)])
def test_other_recording_is_scored_by_the_model(fit_frame, score_frame, training_count, test_count):
    fit_frame(create_sensor_frame(a=generate_noise(training_count)))
    values = generate_noise(test_count, 1)
    values[150:] += 10
    other = create_sensor_frame(a=values)
    scores = score_frame(other)
    assert scores["date"].equals(other["time"], check_names=False)
    assert scores["flag"][:150].mean() < 0.15
    assert scores["flag"][150:].sum() >= 0.95 * (test_count - 150)


def test_known_days_at_another_time_of_day_are_refused(fit_frame, score_frame):
    fit_frame(PRICES[:100])
    stamped = PRICES[97:102].with_columns(pl.col("Date").cast(pl.String) + " 16:00")
    assert "another time of day" in score_frame(stamped, "--update", status=2)


@pytest.mark.parametrize("overrides", ["threshold.adaptive=true", "walk_forward.enabled=false"])
def test_updates_past_the_retained_rows_equal_one_file(fit_frame, score_frame, overrides):
    prices = generate_prices(2400).drop("Volume")
    fit_frame(prices[:600], overrides)
    expected = score_frame(prices[600:])[RESULT].rows()
    parts = [score_frame(part, "--update") for part in prices[600:].iter_slices(600)]
    assert pl.concat(parts)[RESULT].rows() == [pytest.approx(row) for row in expected]


@pytest.mark.parametrize("column", ["Close", "flow"])
def test_correction_before_two_refits_gives_the_results_of_the_walk(
    run_frame, fit_frame, score_frame, column
):
    frame = PRICES if column == "Close" else create_sensor_frame(flow=10 + generate_noise(300))
    expected = run_frame(frame[:260], WALK)[RESULT][215:].rows()
    mistyped = frame[:250]
    mistyped[215, column] *= 1.3
    fit_frame(mistyped, WALK)
    actual = score_frame(frame[210:260], "--update")[RESULT][5:].rows()
    assert actual == [pytest.approx(row) for row in expected]
