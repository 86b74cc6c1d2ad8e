"""All alerts of one series, and what decides the next ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ocsvm_cli.arrays import Bools, Dates, Ints
from ocsvm_cli.features.timing import CLOCK
from ocsvm_cli.formatting import format_list
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.alerts.alert import Alert, Clock, compute_alert_codes, convert_to_times
from ocsvm_cli.timeseries.alerts.anomalies import (
    RevisableTracker,
    TrackedRows,
    restore_alerts,
    update_alerts,
)
from ocsvm_cli.timeseries.alerts.silence import UNKNOWN_TIME, Gap, SilenceTracker, group_gaps
from ocsvm_cli.timeseries.alerts.tracker import LASTING_ROWS, AnomalyTracker
from ocsvm_cli.timeseries.history import SeriesResult
from ocsvm_cli.timeseries.update.lookback import LookbackBuffer
from ocsvm_cli.timeseries.views.scores import get_alert_scores

MAX_STORED_ALERTS = 200


@dataclass(frozen=True, eq=False)
class AlertState:
    """The alerts of one series. Times are microseconds since 1970."""

    anomalies: RevisableTracker
    silence: SilenceTracker
    columns: tuple[str, ...]
    step: int
    last_time: int
    last_date: str
    """The last row's date as scores.csv shows it."""
    alerts: tuple[Alert, ...] = ()
    """The open anomaly and shift, and the latest finished alerts of all kinds."""
    ended_gaps: tuple[Gap, ...] = ()
    """Those that belong to an open `no_data` alert, which lasts until every column is back."""

    @classmethod
    def from_table(
        cls,
        table: Table,
        dates: Dates,
        lookback: LookbackBuffer,
        tracker: AnomalyTracker,
        row_count: int,
    ) -> Self:
        """Return the state after `row_count` rows and before `table`, which is at `dates`."""
        clock = _create_clock(table, dates)
        step = round(1e6 * lookback.step)
        columns = tuple(n for n in lookback.columns if n not in (CLOCK, *table.context_columns))
        anomalies = RevisableTracker.from_tracker(tracker, row_count, clock.times)
        silence = SilenceTracker.from_rows(clock.times, _find_values(table, columns), step)
        return cls(anomalies, silence, columns, step, int(clock.times[0]), str(clock.dates[0]))

    @property
    def clock(self) -> Clock:
        return Clock(np.array([self.last_time]), np.array([self.last_date]))

    @property
    def has_lasting_fault(self) -> bool:
        """Whether a shift or a long anomaly is open."""
        tracker = self.anomalies.tracker
        is_shifted = any(each.kind == "shift" and each.status == "open" for each in self.alerts)
        return is_shifted or tracker.age - tracker.quiet_count >= LASTING_ROWS

    def list_open_alerts(self, now: int) -> list[Alert]:
        """Return the alerts that are open if no row arrives until the time `now`."""
        alerts = [each for each in self.alerts if each.status == "open"]
        if gaps := self.silence.list_overdue_gaps(max(now, self.last_time)):
            groups = group_gaps([*self.ended_gaps, *gaps])
            alerts += [self._create_no_data_alert(group, self.clock) for group in groups]
        return alerts

    def is_stopped(self, now: int) -> bool:
        """Whether at the time `now` each column is overdue, or no longer expected."""
        expected_count = np.count_nonzero(self.silence.last_times != UNKNOWN_TIME)
        return len(self.silence.list_overdue_gaps(now)) == expected_count

    def track_rows(self, table: Table, result: SeriesResult[Any]) -> tuple[Self, Ints]:
        """Return the state after the file `table` with its `result`, and its rows' codes."""
        plan, log = result.plan, result.plan.log
        times, dates = convert_to_times(log.dates), log.dates[plan.file_indices]
        anomalies, alerts = self.anomalies.truncate_rows(plan.kept_count), list(self.alerts)
        previous_time = int(anomalies.times[-1])
        if anomalies is not self.anomalies:
            alerts = restore_alerts(alerts, previous_time)
        new = plan.walked_indices[max(anomalies.row_count - plan.kept_count, 0) :]
        new_codes = np.empty(0, np.intp)
        if len(new):
            anomalies, ages = anomalies.track_rows(times[new], get_alert_scores(log.scores)[new])
            scores = np.full(len(log), np.nan)  # only a row of the file can be a peak
            scores[plan.file_indices] = result.predictions.scores.score
            rows = TrackedRows(times[new], ages, result.shift_states[new], scores[new])
            clock = _create_clock(table, dates, self.clock)
            alerts, new_codes = update_alerts(alerts, rows, previous_time, clock)
        anomalies = replace(anomalies, row_count=plan.kept_count + len(plan.walked_indices))
        state = replace(self, anomalies=anomalies, alerts=tuple(alerts))
        state = state.track_silence(table, dates, is_training=plan.normal_scores is not None)
        codes = compute_alert_codes([each for each in alerts if each.kind != "no_data"], times)
        codes[new] = new_codes  # timestamps may repeat
        alerts = [*state.alerts, *state.list_open_alerts(state.last_time)]
        outages = compute_alert_codes([each for each in alerts if each.kind == "no_data"], times)
        return state, np.maximum(codes, outages)[plan.file_indices]

    def track_silence(self, table: Table, dates: Dates, *, is_training: bool) -> Self:
        """Return the state after the rows of `table`, which the walk has at `dates`."""
        clock = _create_clock(table, dates, self.clock)
        times, has_value = clock.times, _find_values(table, self.columns)
        if not is_training and times[0] <= self.last_time and self.alerts:
            is_expected = self.silence.last_times != UNKNOWN_TIME
            has_value &= is_expected | (times > self.last_time)[:, None]
        silence, gaps = self.silence.track_rows(times, has_value, is_training=is_training)
        alerts = list(self.alerts)
        ended_gaps: list[Gap] = []
        last_row = clock.select_last_row()
        now = int(last_row.times[0])
        for group in group_gaps([*self.ended_gaps, *gaps, *silence.list_overdue_gaps(now)]):
            if all(gap.end != UNKNOWN_TIME for gap in group):
                alerts.append(self._create_no_data_alert(group, clock))
            else:
                ended_gaps += [gap for gap in group if gap.end != UNKNOWN_TIME]
        return replace(
            self,
            silence=silence,
            last_time=now,
            last_date=str(last_row.dates[0]),
            alerts=tuple(alerts),
            ended_gaps=tuple(ended_gaps),
        )

    def keep_latest_alerts(self, alerts: Sequence[Alert]) -> Self:
        """Return the state with the last `MAX_STORED_ALERTS` of `alerts` to end."""
        if len(alerts) > MAX_STORED_ALERTS:
            alerts = sorted(alerts, key=lambda alert: alert.end_time)[-MAX_STORED_ALERTS:]
        return replace(self, alerts=tuple(alerts))

    def accept_alerts(self, now: int) -> Self:
        """Return the state with each alert that is open at `now` accepted.

        A silent column is not expected again until it has a value.
        """
        alerts = [each for each in self.alerts if each.status != "open"]
        for alert in self.list_open_alerts(now):
            closed = alert.close(max(self.last_time, alert.start_time), self.clock)
            alerts.append(closed._replace(status="accepted"))
        last_times = self.silence.last_times.copy()
        for gap in self.silence.list_overdue_gaps(max(now, self.last_time)):
            last_times[gap.column] = UNKNOWN_TIME
        silence = replace(self.silence, last_times=last_times)
        state = replace(self, silence=silence, alerts=tuple(alerts), ended_gaps=())
        return state.replace_tracker(self.anomalies.tracker.close_anomaly())

    def replace_tracker(self, tracker: AnomalyTracker) -> Self:
        """Return the state with `tracker`. Corrections of earlier rows no longer change alerts."""
        count, times = self.anomalies.row_count, self.anomalies.times
        return replace(self, anomalies=RevisableTracker.from_tracker(tracker, count, times))

    def _create_no_data_alert(self, gaps: Sequence[Gap], clock: Clock) -> Alert:
        names = [self.columns[index] for index in sorted({gap.column for gap in gaps})]
        start, end = gaps[0].deadline, max(gap.end for gap in gaps)
        subject = "any column" if len(names) == len(self.columns) > 1 else format_list(names)
        since = clock.format_time(max(gap.start for gap in gaps))
        alert = Alert("no_data", clock.format_time(start), start, columns=", ".join(names))
        alert = alert._replace(reason=f"no value of {subject} after {since}")
        if end == UNKNOWN_TIME:
            return alert
        return alert.close(max(end - self.step, start), clock)._replace(end_time=end - 1)


def _create_clock(table: Table, dates: Dates, previous: Clock | None = None) -> Clock:
    """Rows without dates are numbered from the series' first, as the walk's seconds are."""
    times = convert_to_times(dates)
    shown = table.dates if table.date_texts is None else table.date_texts
    return Clock(times, times // 1_000_000 if shown is None else shown, previous)


def _find_values(table: Table, columns: tuple[str, ...]) -> Bools:
    return np.array([~np.isnan(table.get_column(name)) for name in columns]).T
