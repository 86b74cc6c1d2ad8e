"""The stored form of a series' alerts."""

from dataclasses import replace

from ocsvm_cli.storage.schema.record import FloatVector, IntVector, Record, check_equal_lengths
from ocsvm_cli.storage.schema.tracker import TrackerRecord
from ocsvm_cli.timeseries.alerts.alert import Alert
from ocsvm_cli.timeseries.alerts.anomalies import RevisableTracker
from ocsvm_cli.timeseries.alerts.silence import Gap, SilenceTracker
from ocsvm_cli.timeseries.alerts.state import AlertState


class RevisableTrackerRecord(Record):
    tracker: TrackerRecord
    checkpoint: TrackerRecord
    scores: FloatVector
    times: IntVector
    row_count: int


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
        stored = self.anomalies
        check_equal_lengths(self.columns, *dict(self.silence).values())
        check_equal_lengths(range(len(stored.scores) + 1), stored.times)
        trackers = stored.tracker.build_tracker(), stored.checkpoint.build_tracker()
        anomalies = RevisableTracker(*trackers, stored.scores, stored.times, stored.row_count)
        silence = SilenceTracker(**dict(self.silence))
        return replace(AlertState(**dict(self)), anomalies=anomalies, silence=silence)
