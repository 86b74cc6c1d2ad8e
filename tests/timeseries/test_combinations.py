"""Time series whose features interact: context, faults in the first window, and alerts."""

import numpy as np
import polars as pl
import pytest

from tests.timeseries.generators import create_sensor_frame, generate_noise, generate_prices


def test_context_effect_holds_when_the_first_seasonal_medians_appear(run_frame):
    is_high = np.arange(550) // 37 % 2 == 1
    load, mode = generate_noise(550) + 20 * is_high, np.where(is_high, "high", "low")
    scores = run_frame(create_sensor_frame(300, load=load, mode=mode), "data.context=mode")
    assert scores["flag"][250:].mean() < 0.1


@pytest.mark.parametrize(
    ("value", "overrides"), [(np.inf, ""), (-9999.0, 'features=[{"column":"load"}]')]
)
def test_gross_value_in_first_window_does_not_suppress_alerts(run_frame, value, overrides):
    load = generate_noise(600)
    load[100], load[550:] = value, load[550:] + 12
    assert run_frame(create_sensor_frame(load=load), overrides)["alert"][555] == "anomaly"


def test_bad_tick_in_first_window_does_not_suppress_alerts(run_frame):
    frame = generate_prices(750, returns={100: -4.6, 101: 4.6, 700: -0.12})
    crash = run_frame(frame).filter(pl.col("date").cast(str) == str(frame["Date"][700]))
    assert crash["alert"].item() == "anomaly"


def test_lasting_new_category_keeps_its_alert_open(run_frame):
    status = ["ok"] * 400 + ["error"] * 200
    scores = run_frame(create_sensor_frame(load=generate_noise(600), status=status))
    assert scores["alert"][400:].to_list() == ["anomaly"] * 200
    assert scores["flag"][400:].mean() == 1


def test_lasting_infinities_become_a_shift(run_frame):
    load = np.r_[generate_noise(450), np.full(100, np.inf)]
    scores = run_frame(create_sensor_frame(load=load), "walk_forward.accept_after=30")
    assert scores["flag"][450:].mean() == 1
    assert scores["alert"][450:].null_count() == 0
