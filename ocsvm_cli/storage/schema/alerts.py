"""The stored form of a series' alerts."""

from dataclasses import replace

from ocsvm_cli.storage.schema.record import FloatVector, IntVector, Record, check_equal_lengths
from ocsvm_cli.timeseries.alerts.alert import Alert
from ocsvm_cli.timeseries.alerts.anomalies import RevisableTracker
from ocsvm_cli.timeseries.alerts.silence import Gap, SilenceTracker
from ocsvm_cli.timeseries.alerts.state import AlertState
from ocsvm_cli.timeseries.alerts.tracker import AnomalyTracker


class TrackerRecord(Record):
    interval_rows: float
    peaks: FloatVector
    pending: FloatVector
    age: int
    quiet_count: int
    peak: float
    baseline: float
    recent: FloatVector

    def build_tracker(self) -> AnomalyTracker:
        return AnomalyTracker(**dict(self)).replace_interval(self.interval_rows)


class RevisableTrackerRecord(Record):
    tracker: TrackerRecord
    checkpoint: TrackerRecord
    scores: FloatVector
    times: IntVector
    row_count: int

    def build_tracker(self) -> RevisableTracker:
        check_equal_lengths(range(len(self.scores) + 1), self.times)
        trackers = self.tracker.build_tracker(), self.checkpoint.build_tracker()
        return RevisableTracker(*trackers, self.scores, self.times, self.row_count)


class SilenceRecord(Record):
    timeouts: IntVector
    last_times: IntVector
    gaps: tuple[tuple[Gap, ...], ...]


class AlertStateRecord(Record):
    """Alerts and gaps are stored as lists, in the order of their fields."""

    anomalies: RevisableTrackerRecord
    silence: SilenceRecord
    columns: tuple[str, ...]
    step: int
    last_time: int
    last_date: str
    alerts: tuple[Alert, ...]
    ended_gaps: tuple[Gap, ...]

    def build_state(self) -> AlertState:
        check_equal_lengths(self.columns, *dict(self.silence).values())
        anomalies = self.anomalies.build_tracker()
        silence = SilenceTracker(**dict(self.silence))
        return replace(AlertState(**dict(self)), anomalies=anomalies, silence=silence)
