"""The thresholds of alerts, and the tracker that opens and closes anomalies."""

import numpy as np
import pytest

from ocsvm_cli.timeseries.alerts.threshold import BLOCK_ROWS, estimate_thresholds
from ocsvm_cli.timeseries.alerts.tracker import BASELINE_ROWS, QUIET_ROWS, AnomalyTracker


def create_tracker(interval_rows=1000.0):
    return AnomalyTracker.from_scores(
        np.random.default_rng(0).exponential(size=3000), interval_rows
    )


@pytest.mark.parametrize("peak_count", [6, 40, 600])
def test_threshold_has_the_requested_exceedance_probability(peak_count):
    samples = np.random.default_rng(1).exponential(size=(3000, peak_count))
    probabilities = [np.exp(-estimate_thresholds(peaks, 1000).opening) for peaks in samples]
    assert np.mean(probabilities) == pytest.approx(1 - np.exp(-BLOCK_ROWS / 1000), rel=0.1)


@pytest.mark.parametrize(("interval_rows", "margin"), [(250, 1), (1000, 1), (10_000, 2.2)])
def test_false_alerts_match_the_interval(interval_rows, margin):
    scores = np.random.default_rng(2).exponential(size=200 * interval_rows)
    ages = create_tracker(interval_rows).track_rows(scores)[1]
    assert 0.6 < margin * (ages == 1).sum() / 200 < 1.25


def test_anomaly_spans_the_fault_and_the_quiet_rows():
    scores = np.zeros(2000)
    scores[100:900] = 50
    scores[400:410] = np.nan
    tracker, ages = create_tracker().track_rows(scores)
    expected = np.zeros(2000)
    expected[100 : 900 + QUIET_ROWS] = np.arange(1, 801 + QUIET_ROWS)
    assert ages.tolist() == expected.tolist()
    assert tracker.age == 0


@pytest.mark.parametrize("fault_rows", [1, 500])
def test_gross_fault_does_not_hide_a_smaller_one(fault_rows):
    rng = np.random.default_rng(3)
    scores = rng.exponential(size=3000)
    scores[100 : 100 + fault_rows], scores[2500] = np.inf, 15
    assert AnomalyTracker.from_scores(rng.exponential(size=250), 1000).track_rows(scores)[1][2500]


def test_constant_scores_open_nothing():
    assert not AnomalyTracker.from_scores(np.ones(250), 250).track_rows(np.ones(5000))[1].any()


def test_baseline_ignores_a_gradual_rise_but_neither_a_step_nor_a_gross_fault():
    noise = np.random.default_rng(4).exponential(0.2, 3000)
    tracker, ramp = AnomalyTracker.from_scores(noise, 10_000, BASELINE_ROWS), np.linspace(0, 1, 500)
    opening = tracker.thresholds.opening
    assert not tracker.track_rows(1.2 * opening * ramp)[1].any()
    assert tracker.track_rows(1.2 * opening * (ramp > 0.5))[1][250:].all()
    assert tracker.track_rows(3 * opening * ramp)[1][-1]


@pytest.mark.parametrize("baseline_rows", [1, BASELINE_ROWS])
@pytest.mark.parametrize("seed", range(4))
def test_result_does_not_depend_on_batching(seed, baseline_rows):
    rng = np.random.default_rng(seed)
    scores = rng.exponential(size=6000) + 9 * np.repeat(rng.random(150) < 0.1, 40)
    scores[rng.random(6000) < 0.05] = np.nan
    initial = tracker = AnomalyTracker.from_scores(
        rng.exponential(size=80 * seed), 300, baseline_rows
    )
    parts = []
    for batch in np.split(scores, np.sort(rng.integers(0, 6000, 2000))):
        tracker, ages = tracker.track_rows(batch)
        parts.append(ages)
    expected, expected_ages = initial.track_rows(scores)
    assert expected_ages.any()
    assert np.concatenate(parts).tolist() == expected_ages.tolist()
    assert tracker.thresholds == expected.thresholds
