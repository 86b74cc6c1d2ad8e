"""The anomalies and shifts of one series, from the rows that its walk has scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.timeseries.alerts.alert import CODES, Alert, Clock
from ocsvm_cli.timeseries.alerts.silence import UNKNOWN_TIME
from ocsvm_cli.timeseries.alerts.tracker import AnomalyTracker

REVISABLE_ROWS = 500
"""A correction of one of at least this many last rows also corrects the alerts."""
NO_SHIFT, OPEN_SHIFT, ACCEPTED_SHIFT = range(3)


@dataclass(frozen=True, eq=False)
class RevisableTracker:
    """An anomaly tracker with its recent input, so that corrected rows can be tracked again."""

    tracker: AnomalyTracker
    checkpoint: AnomalyTracker
    """The tracker before the recent rows."""
    scores: Floats
    times: Ints
    row_count: int
    """The rows of the walk so far."""

    @classmethod
    def from_tracker(cls, tracker: AnomalyTracker, row_count: int, times: Ints) -> Self:
        """Return `tracker` after `row_count` rows. Only the last of their `times` is needed."""
        return cls(tracker, tracker, np.empty(0), times[-1:], row_count)

    def truncate_rows(self, row_count: int) -> Self:
        """Return the state after `row_count` rows, or the earliest one that can be restored."""
        if not (dropped_count := min(max(self.row_count - row_count, 0), len(self.scores))):
            return self
        scores, times = self.scores[:-dropped_count], self.times[:-dropped_count]
        tracker = self.checkpoint.track_rows(scores)[0]
        return type(self)(tracker, self.checkpoint, scores, times, self.row_count - dropped_count)

    def track_rows(self, times: Ints, new_scores: Floats) -> tuple[Self, Ints]:
        """Return the state after these rows, and each one's age within its anomaly."""
        scores = np.concatenate([self.scores, new_scores])
        times, checkpoint = np.concatenate([self.times, times]), self.checkpoint
        if len(scores) <= 2 * REVISABLE_ROWS:
            tracker, ages = self.tracker.track_rows(new_scores)
        else:
            checkpoint, earlier_ages = checkpoint.track_rows(scores[:-REVISABLE_ROWS])
            scores, times = scores[-REVISABLE_ROWS:].copy(), times[-REVISABLE_ROWS - 1 :].copy()
            tracker, ages = checkpoint.track_rows(scores)
            ages = np.concatenate([earlier_ages, ages])[len(self.scores) :]
        return type(self)(tracker, checkpoint, scores, times, self.row_count + len(ages)), ages


def restore_alerts(alerts: Sequence[Alert], time: int) -> list[Alert]:
    """Return `alerts` as they were after the row at `time`. What was accepted stays accepted."""
    restored = []
    for alert in alerts:
        if alert.kind == "no_data" or alert.status == "accepted" or alert.end_time < time:
            restored.append(alert)
        elif alert.start_time <= time:
            if alert.shift_time > time:
                alert = alert._replace(kind="anomaly", shift_time=UNKNOWN_TIME)
            score = alert.score if alert.peak_time <= time else None
            restored.append(
                alert._replace(status="open", end=None, end_time=UNKNOWN_TIME, score=score)
            )
    return restored


class TrackedRows(NamedTuple):
    """Consecutive rows of a walk."""

    times: Ints
    ages: Ints
    """As `AnomalyTracker.track_rows` returns them."""
    shift_states: Ints
    scores: Floats
    """As in scores.csv."""


def update_alerts(
    alerts: Sequence[Alert], rows: TrackedRows, previous_time: int, clock: Clock
) -> tuple[list[Alert], Ints]:
    """Return `alerts` after `rows`, which follow a row at `previous_time`, and each row's code.

    An alert with a new peak has no reason yet.
    """
    opened = {each.kind: each for each in alerts if each.status == "open"}
    finished = [each for each in alerts if each.status != "open"]
    codes = np.zeros(len(rows.ages), np.intp)
    phases = 3 * np.minimum(rows.ages, 2) + rows.shift_states
    changes = (phases[1:] != phases[:-1]).nonzero()[0] + 1
    for start, stop in pairwise([0, *changes.tolist(), len(phases)]):
        time, age, shift_state = int(rows.times[start]), rows.ages[start], rows.shift_states[start]
        last_time = int(rows.times[start - 1]) if start else previous_time
        if age <= 1 and "anomaly" in opened:
            finished.append(opened.pop("anomaly").close(last_time, clock))
        if shift_state == NO_SHIFT and "shift" in opened:
            finished.append(opened.pop("shift").close(last_time, clock))
        starts_shift = shift_state != NO_SHIFT and "shift" not in opened
        if age == 1 or (starts_shift and "anomaly" not in opened):
            opened["anomaly"] = Alert("anomaly", clock.format_time(time), time)
        if "anomaly" in opened:
            peak_rows = slice(start, start + 1 if starts_shift else stop)
            opened["anomaly"] = _update_peak(opened["anomaly"], rows, peak_rows, clock)
        if starts_shift:
            opened["shift"] = opened.pop("anomaly")._replace(kind="shift", shift_time=time)
        codes[start:stop] = max((CODES[kind] for kind in opened), default=0)
        if shift_state == ACCEPTED_SHIFT:
            finished.append(opened.pop("shift").close(time, clock)._replace(status="accepted"))
    return [*finished, *opened.values()], codes


def _update_peak(alert: Alert, rows: TrackedRows, indices: slice, clock: Clock) -> Alert:
    index = indices.start + int(np.fmax(rows.scores[indices], -np.inf).argmax())  # skips NaN
    score, time = float(rows.scores[index]), int(rows.times[index])
    if not score > (-np.inf if alert.score is None else alert.score):
        return alert
    return alert._replace(peak=clock.format_time(time), peak_time=time, score=score, reason=None)
