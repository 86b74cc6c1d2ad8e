"""Which rows a walk learns: lasting anomalies, shifts and the majority."""

import numpy as np
import polars as pl
import pytest

from ocsvm_cli.config.threshold import WalkForwardConfig
from ocsvm_cli.timeseries.memory import Sample, select_segments
from ocsvm_cli.timeseries.normality import find_minority_rows, is_recurring
from ocsvm_cli.timeseries.schedule import Schedule, create_schedule
from tests.timeseries.generators import create_sensor_frame, generate_noise, generate_prices


def create_anomalies(*start_hours):
    return np.array([[0, 0, 3600e6 * hour, 3600e6 * (hour + 3)] for hour in start_hours], np.intp)


@pytest.mark.parametrize(
    ("start_hours", "expected"),
    [([2], False), ([2, 26], True), ([2, 28], False), ([2, 170], True), ([2, 110, 134], False)],
)
def test_anomaly_recurs_if_most_earlier_days_or_weeks_had_it(start_hours, expected):
    assert is_recurring(create_anomalies(*start_hours), is_dated=True) == expected


@pytest.mark.parametrize(
    ("start_hours", "expected"),
    [([2, 12, 22], False), ([2, 12, 22, 32], True), ([2, 12, 22, 40], False), ([2, 26], False)],
)
def test_undated_anomaly_recurs_from_its_fourth_even_spacing(start_hours, expected):
    assert is_recurring(create_anomalies(*start_hours), is_dated=False) == expected


def test_slow_cycle_without_dates_is_learnt(run_frame):
    values = generate_noise(4000) + 20 * (abs(np.arange(4000) % 290 - 160) < 55)
    assert run_frame(pl.DataFrame({"a": values}))["flag"][2500:].mean() < 0.12


def test_minority_is_a_long_run_or_a_run_at_either_end():
    values = generate_noise(400)
    values[np.r_[:10, 100:130, 200:270, 390:400]] += 50
    expected = np.r_[:10, 200:270, 390:400]
    assert np.flatnonzero(find_minority_rows(values[:, None])).tolist() == expected.tolist()


def test_only_training_rows_outvote_the_past():
    schedule = Schedule(WalkForwardConfig(), 250, True, training_count=900)
    row_numbers, ages = np.array([799, 800, 1200, 1400]), np.array([400, 401, 801, 1000])
    assert schedule.find_shifts(row_numbers, ages).tolist() == [False, True, False, True]


def test_training_segments_are_bounded_and_keep_the_latest():
    numbers = np.arange(200_000)
    kept = select_segments(Sample(numbers[:, None], numbers, numbers), len(numbers)).row_numbers
    assert len(kept) <= 32_768
    assert kept[-2048:].tolist() == numbers[-2048:].tolist()
    assert kept[0] < 100_000


def test_window_longer_than_the_file_scores_from_row_251(run_frame):
    assert create_schedule(WalkForwardConfig(window=1000), 1200, 1200).first_count == 1000
    overrides = "walk_forward.window=1000 walk_forward.refit_every=21"
    assert run_frame(generate_prices(700), overrides)["score"].count() == 430


def test_early_step_is_learnt_and_fit_names_it(ocsvm, score_frame):
    gauge = np.where(np.arange(1600) < 400, 100, 99)
    frame = create_sensor_frame(60, cpu=generate_noise(1600), disk=gauge)
    frame[:1000].write_csv("history.csv")
    result = ocsvm("fit history.csv --model m")
    assert "disk low at 99" in " ".join((result.out + result.err).split())
    assert score_frame(frame[1000:])["flag"].mean() < 0.12


def test_later_rows_do_not_outvote_the_training_rows(fit_frame, score_frame):
    frame = create_sensor_frame(60, a=generate_noise(1400) + 10 * (np.arange(1400) >= 550))
    fit_frame(frame[:500])
    assert score_frame(frame[550:])["flag"].mean() == 1


def test_shift_is_learnt_and_forgotten_when_the_old_state_returns(run_frame):
    indices = np.arange(2000)
    values = generate_noise(2000) + 30 * ((abs(indices - 1050) < 350) | (indices >= 1900))
    values[1200] += 10
    scores = run_frame(create_sensor_frame(60, a=values), "walk_forward.accept_after=200")
    assert scores["flag"][701:890].mean() == scores["flag"][1900:].mean() == 1
    assert scores["flag"][950:1190].mean() < 0.15
    assert scores["flag"][1200] == 1
    assert set(scores["alert"][950:1190]) <= {"shift", "anomaly"}
    assert "shift" not in set(scores["alert"][1500:])


def test_nightly_job_is_learnt_but_outages_at_other_times_are_not(run_frame):
    indices = np.arange(3600)
    is_job, is_outage = indices % 288 > 200, np.isin(indices // 100, [12, 19, 26, 32])
    is_job &= (indices > 400) & ~is_outage
    values = generate_noise(3600) + 20 * is_job - 20 * is_outage
    flags = run_frame(create_sensor_frame(300, a=values))["flag"]
    assert flags[3200:3300].mean() > 0.95
    assert flags.filter(is_job)[-300:].mean() < 0.2


def test_lasting_new_category_is_not_learnt(run_frame):
    statuses = np.where(np.arange(1100) < 700, "ok", "error")
    frame = create_sensor_frame(60, a=generate_noise(1100), status=statuses)
    assert run_frame(frame)["flag"][700:].mean() == 1


def test_shift_of_infinite_values_stays_flagged(run_frame):
    values = np.where(np.arange(800) < 600, generate_noise(800), np.inf)
    scores = run_frame(create_sensor_frame(a=values), "walk_forward.accept_after=100")
    assert scores["flag"][600:].mean() == 1
