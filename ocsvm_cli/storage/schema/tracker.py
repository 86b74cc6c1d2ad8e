"""The stored form of an anomaly tracker."""

from ocsvm_cli.storage.schema.record import FloatVector, Record
from ocsvm_cli.timeseries.alerts.tracker import AnomalyTracker


class TrackerRecord(Record):
    interval_rows: float
    peaks: FloatVector
    pending: FloatVector
    age: int
    quiet_count: int
    peak: float

    def build_tracker(self) -> AnomalyTracker:
        return AnomalyTracker(**dict(self)).replace_interval(self.interval_rows)
