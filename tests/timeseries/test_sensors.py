"""Which rows of sensors and metrics the defaults flag."""

import numpy as np
import polars as pl
import pytest

from tests.timeseries.generators import create_sensor_frame, generate_noise, generate_times


def generate_cycle(row_count, period=24):
    return 10 * np.sin(2 * np.pi * np.arange(row_count) / period) + generate_noise(row_count)


@pytest.mark.parametrize(
    ("shift", "start", "row_count"),
    [
        (30, 600, 700),
        (5, 600, 1150),
        (30, 300, 450),
        (30, 150, 200),
        (30, 105, 200),
        (30, 100, 120),
    ],
)
def test_lasting_step_is_flagged_as_one_episode(run_frame, read, shift, start, row_count):
    values = generate_noise(row_count) + shift * (np.arange(row_count) >= start)
    scores = run_frame(create_sensor_frame(a=values, b=generate_noise(row_count, 1)))
    assert scores["flag"][start:].mean() >= 0.95
    episode = read("out/tables/episodes.csv").row(-1, named=True)
    assert episode["start"] <= scores["date"][start + 2] <= episode["end"] == scores["date"][-1]
    assert episode["reason"].startswith("a ")


@pytest.mark.parametrize("row_count", [400, 700])
def test_sensor_stuck_at_its_mean_among_several_is_flagged(run_frame, row_count):
    columns = {f"s{seed}": generate_noise(row_count, seed) for seed in range(6)}
    columns["s2"][-80:] = 0.0
    scores = run_frame(create_sensor_frame(60, **columns))
    assert scores["flag"][-70:].mean() == 1
    assert scores["reason"][-1].startswith("s2 has almost no noise over the last 8 rows")
    assert scores["flag"][:-80].mean() < 0.12


@pytest.mark.parametrize("row_count", [400, 900])
@pytest.mark.parametrize("startup", [np.linspace(-50, 0, 30), np.full(20, -70.0)])
def test_startup_transient_hides_no_later_step(run_frame, row_count, startup):
    values = 70 + generate_noise(row_count) + 8 * (np.arange(row_count) >= row_count - 100)
    values[: len(startup)] += startup
    flags = run_frame(create_sensor_frame(600, a=values))["flag"]
    assert flags[-100:].mean() > 0.95
    assert flags[60:-100].mean() < 0.12


def test_step_that_enters_the_seasonal_median_stays_flagged(run_frame):
    flags = run_frame(create_sensor_frame(a=generate_cycle(800) + 6 * (np.arange(800) >= 450)))
    assert flags["flag"][450:].mean() > 0.95


def test_top_row_of_a_short_series_has_the_smallest_rank(run_frame):
    values = generate_noise(100) + 9 * (np.arange(100) == 40)
    scores = run_frame(create_sensor_frame(a=values), "threshold.rate=0.01")
    assert scores["p_value"][40] == 1 / 100
    assert scores["flag"].arg_max() == 40


def test_lasting_fault_in_test_file_is_not_learnt(run_frame, read):
    is_fault = np.arange(1000) >= 800
    frame = create_sensor_frame(a=generate_noise(1000) + 4 * is_fault, label=is_fault.astype(int))
    frame[600:].write_csv("test.csv")
    run_frame(frame[:600], "data.test_path=test.csv")
    metrics = read("out/summary.json")["metrics"]["ocsvm"]
    assert metrics["recall"] > 0.9
    assert metrics["false_alarm_rate"] < 0.15


def test_accept_after_learns_the_new_regime(run_frame):
    frame = create_sensor_frame(a=generate_noise(1200) + 30 * (np.arange(1200) >= 600))
    flags = run_frame(frame, "walk_forward.accept_after=100")["flag"]
    assert flags[600:700].mean() == 1
    assert flags[900:].mean() < 0.1


def test_infrequent_repeated_fault_is_flagged_each_time(run_frame):
    is_fault = np.arange(3500) % 700 >= 650
    flags = run_frame(create_sensor_frame(1, power=generate_noise(3500) + 8 * is_fault))["flag"]
    assert flags.filter(is_fault).mean() > 0.98


def test_small_lasting_shift_is_flagged_and_then_learnt(run_frame):
    frame = create_sensor_frame(a=generate_noise(2900) + 1.5 * (np.arange(2900) >= 1200))
    flags = run_frame(frame)["flag"]
    assert flags[1250:1600].mean() > 0.8
    assert flags[2400:].mean() < 0.15


def test_slow_rise_of_a_smooth_positive_sensor_is_detected(run_frame, read):
    rise = np.maximum(np.arange(900) - 600, 0) / 13
    values = 70 + 0.5 * generate_noise(900, autocorrelation=0.9) + rise
    run_frame(create_sensor_frame(value=values, label=(np.arange(900) >= 660).astype(int)))
    summary = read("out/summary.json")
    assert summary["data"]["kind"] == "series"
    assert summary["metrics"]["ocsvm"]["auc"] > 0.9


def test_stuck_sensor_episode_names_the_column(run_frame, read):
    temperatures = 20 + generate_noise(600)
    temperatures[500:] = temperatures[499]
    scores = run_frame(create_sensor_frame(temperature=temperatures, rh=generate_noise(600, 1)))
    assert scores["flag"][515:].mean() > 0.9
    assert "temperature" in read("out/tables/episodes.csv")["reason"][-1]


def test_single_spike_raises_no_run_of_alarms(run_frame):
    values = generate_noise(1300)
    values[1200] = 1000
    scores = run_frame(create_sensor_frame(a=values))
    assert scores["score"].arg_max() == 1200
    assert scores["flag"][1201:1250].mean() < 0.3


@pytest.mark.parametrize(("step_seconds", "period"), [(3600, 24), (86_400, 7), (2_629_800, 12)])
def test_value_at_the_wrong_phase_of_a_cycle_scores_highest(run_frame, step_seconds, period):
    values = generate_cycle(600, period)
    index = 550 + values[550 : 550 + period].argmin()
    values[index] += 12
    assert run_frame(create_sensor_frame(step_seconds, a=values))["score"].arg_max() == index


def test_seasonal_column_is_scored_by_its_level_after_a_gap(run_frame):
    values = generate_cycle(900)
    values[805] = 100
    frame = create_sensor_frame(a=values)
    scores = run_frame(pl.concat([frame[:600], frame[800:]]))
    assert (scores["score"].null_count(), scores["flag"][605]) == (250, 1)
    assert scores["reason"][605].startswith("a high at 100")


@pytest.mark.parametrize("fault", ["stuck", "step"])
def test_lasting_fault_is_not_absorbed_by_the_seasonal_median(run_frame, fault):
    values = generate_cycle(1700)
    values[1300:] = 1.0 if fault == "stuck" else values[1300:] + 8
    assert run_frame(create_sensor_frame(a=values))["flag"][1300:].mean() > 0.9


@pytest.mark.parametrize("process", ["independent", "autoregressive", "cycle"])
def test_healthy_series_is_flagged_at_the_rate(run_frame, process):
    values = generate_noise(5000, autocorrelation=0.9 * (process == "autoregressive"))
    frame = create_sensor_frame(a=generate_cycle(5000) if process == "cycle" else values)
    assert 0.025 <= run_frame(frame)["flag"].mean() <= 0.075


def test_stalled_counter_is_flagged(run_frame):
    increments = np.random.default_rng(0).poisson(100, 1700) * (np.arange(1700) < 1650)
    flags = run_frame(create_sensor_frame(total=increments.cumsum()))["flag"]
    assert flags[1650:].mean() > 0.95
    assert flags[:1650].mean() < 0.1


def test_new_category_in_a_log_scores_highest(run_frame):
    statuses = np.random.default_rng(0).choice(["ok", "idle", "retry"], 600)
    statuses[550] = "panic"
    scores = run_frame(create_sensor_frame(latency=generate_noise(600), status=statuses))
    assert scores["score"].arg_max() == 550
    assert "status is 'panic'" in scores["reason"][550]


def test_rows_with_missing_values_are_scored_on_other_columns(run_frame):
    first, second = generate_noise(600), generate_noise(600, 1)
    first[::5], second[550] = np.nan, 10
    scores = run_frame(create_sensor_frame(a=first, b=second))
    assert (scores["score"].null_count(), scores["score"].arg_max()) == (250, 550)


def test_irregular_timestamps_keep_every_row(run_frame):
    seconds = np.random.default_rng(0).integers(1, 200, 600).cumsum()
    values = generate_noise(600) + 9 * (np.arange(600) == 550)
    scores = run_frame(
        pl.DataFrame({"time": generate_times(seconds[-1] + 1, 1)[seconds], "a": values})
    )
    assert (scores["score"].null_count(), scores["score"].arg_max()) == (250, 550)


def test_second_label_column_is_no_feature(run_frame, read):
    indices = np.arange(200)
    labels = {"anomaly": (indices >= 180) * 1, "changepoint": (indices == 180) * 1}
    run_frame(create_sensor_frame(current=generate_noise(200), **labels))
    assert all(name.startswith("current") for name in read("out/summary.json")["data"]["features"])


def test_many_rows_on_each_date_are_a_table_with_dates(run_frame, read):
    dates = np.datetime64("2024-01-01") + np.arange(210) // 7
    scores = run_frame(pl.DataFrame({"date": dates, "amount": np.exp(generate_noise(210))}))
    assert read("out/summary.json")["data"]["kind"] == "table"
    assert scores["date"].to_list() == dates.astype(str).tolist()
    assert scores["score"].null_count() == 0


def test_unit_price_of_orders_is_no_market_price(run_frame):
    prices = 30 * np.exp(0.3 * generate_noise(400))
    prices[300] = 5000
    frame = create_sensor_frame(price=prices, volume=15 + generate_noise(400, 1))
    assert run_frame(frame)["score"].arg_max() == 300


def test_minus_999_outside_a_vendor_file_is_a_value(run_frame):
    values = 10 * generate_noise(200)
    values[50] = -999
    assert run_frame(create_sensor_frame(86_400, net=values))["score"].arg_max() == 50


def test_repeated_hour_keeps_the_file_order(run_frame):
    times = generate_times(300, 300, "2023-10-28T12:00")
    times[180:] -= np.timedelta64(1, "h")
    values = generate_noise(300) + 10 * (np.arange(300) == 250)
    scores = run_frame(pl.DataFrame({"time": times, "value": values}))
    assert scores["input_row"].to_list() == list(range(300))
    assert scores["score"].arg_max() == 250
    assert scores["reason"][250].startswith("value high at")


def test_fit_names_a_shift_that_is_still_open(ocsvm):
    gauge = np.where(np.arange(900) < 500, 100.0, 99.0)
    create_sensor_frame(60, cpu=generate_noise(900), disk_free=gauge).write_csv("history.csv")
    output = ocsvm("fit history.csv walk_forward.accept_after=200 --model m").out
    assert "shift" in output
    assert "disk_free low at 99" in output
    assert "ocsvm accept" in output


def test_too_short_series_with_default_baselines_error_names_the_file(ocsvm):
    create_sensor_frame(60, flow=generate_noise(3)).write_csv("short.csv")
    assert "short.csv: A time series needs at least" in ocsvm("run short.csv", status=2).err


def test_level_drop_in_a_cycle_is_not_described_as_noise(run_frame):
    values = generate_cycle(900, 37) - 16 * (np.arange(900) >= 840)
    reasons = run_frame(pl.DataFrame({"flow": values}))["reason"][840:]
    assert not reasons.str.contains("noise high").any()
    assert reasons.str.contains("flow is mainly below its forecast over the last").sum() >= 10


def test_added_noise_is_described_as_noise(run_frame):
    noise = 4 * generate_noise(900, 1) * (np.arange(900) >= 840)
    values = generate_noise(900, autocorrelation=0.95) + noise
    reasons = run_frame(pl.DataFrame({"flow": values}))["reason"][840:]
    assert reasons.str.contains("flow noise high").sum() >= 10
    assert reasons.str.contains("mainly").sum() <= 3
