"""Which gaps of a column are silence, and which are its habit."""

import numpy as np
import pytest

from ocsvm_cli.timeseries.alerts.silence import DAY, Gap, SilenceTracker, group_gaps

MINUTE, HOUR = DAY // 1440, DAY // 24


def find_alerted_gaps(times, training_count=None):
    has_value = np.ones((len(times), 1), bool)
    first, later = slice(training_count), slice(training_count or len(times), None)
    tracker = SilenceTracker.from_rows(times[first], has_value[first], MINUTE)
    tracker, gaps = tracker.track_rows(times[first], has_value[first], is_training=True)
    if len(times[later]):
        gaps += tracker.track_rows(times[later], has_value[later], is_training=False)[1]
    return gaps


def generate_office_times(week_count, step=5 * MINUTE):
    times = np.arange(0, 7 * week_count * DAY, step)
    return times[(times // DAY % 7 < 5) & (times % DAY >= 9 * HOUR) & (times % DAY < 17 * HOUR)]


@pytest.mark.parametrize("step", [MINUTE, HOUR])
@pytest.mark.parametrize("training_weeks", [2, 8])
def test_nights_and_weekends_are_not_silence(step, training_weeks):
    times = generate_office_times(8, step)
    times[times > 33 * DAY] += HOUR  # the clock changes
    assert not find_alerted_gaps(times, np.sum(times < training_weeks * 7 * DAY + DAY))


def test_outage_within_working_hours_is_silence():
    times = generate_office_times(4)
    start = 16 * DAY + 10 * HOUR
    (gap,) = find_alerted_gaps(times[(times <= start) | (times >= start + 2 * HOUR)])
    assert (gap.start, gap.deadline) == (start, start + 25 * MINUTE)


def test_source_that_stays_down_after_a_weekend_is_overdue_on_monday():
    times = generate_office_times(3)
    has_value = np.ones((len(times), 1), bool)
    tracker = SilenceTracker.from_rows(times, has_value, MINUTE)
    tracker = tracker.track_rows(times, has_value, is_training=True)[0]
    assert not tracker.list_overdue_gaps(21 * DAY + 9 * HOUR)
    assert tracker.list_overdue_gaps(21 * DAY + 12 * HOUR)


def test_each_outage_at_a_random_time_is_silence():
    times = np.arange(20_000) * MINUTE
    starts = [1000, 3100, 5500, 9000, 12_345, 17_000]
    kept = np.delete(times, np.add.outer(starts, np.arange(120)))
    assert [gap.start // MINUTE + 1 for gap in find_alerted_gaps(kept, 500)] == starts


@pytest.mark.parametrize("pattern", ["every third", "Poisson", "a fifth missing"])
def test_sparse_and_irregular_reports_are_not_silence(pattern):
    rng, times = np.random.default_rng(0), np.arange(30_000) * MINUTE
    times = {
        "every third": times[::3],
        "Poisson": rng.exponential(MINUTE, 30_000).cumsum().astype(np.int64),
        "a fifth missing": times[rng.random(30_000) > 0.2],
    }[pattern]
    assert not find_alerted_gaps(times, 500)


def test_slower_reporting_stops_alerting():
    times = MINUTE * np.append(np.arange(500), np.arange(500, 20_000, 10))
    assert len(find_alerted_gaps(times, 400)) == 10


def test_column_that_falls_silent_later_is_another_incident():
    gaps = [Gap(0, 0, 100, 5), Gap(1, -2, 101, 13), Gap(2, 50, 90, 55)]
    assert [[gap.column for gap in group] for group in group_gaps(gaps)] == [[0, 1], [2]]
