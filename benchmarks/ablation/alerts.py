"""The rules of the anomaly tracker, on the servers of SMD and on simulated series.

The series are scored once, with every rule on, and only the tracker is run again.
"""

from functools import cache

import numpy as np

from benchmarks import alert_quality as quality
from ocsvm_cli.pipeline import score_reported_rows
from ocsvm_cli.timeseries.alerts import tracker as alert_tracker
from ocsvm_cli.timeseries.alerts.tracker import AnomalyTracker
from ocsvm_cli.timeseries.views.scores import get_alert_scores

THRESHOLD, TRACKER = (f"ocsvm_cli.timeseries.alerts.{name}" for name in ("threshold", "tracker"))
RULES = {
    "long tail": {f"{THRESHOLD}.TAIL_FACTOR": 4.0},
    "recent peaks only": {f"{THRESHOLD}.RECENT_INTERVALS": 1000},
    "closing above the median": {f"{THRESHOLD}.CLOSING_FRACTION": 0.0},
    "closing below the opening": {f"{THRESHOLD}.CLOSING_FRACTION": 1.0},
    "baseline": {f"{TRACKER}.BASELINE_ROWS": 1},
    "limit on the baseline": {f"{TRACKER}.MAX_BASELINE": 1e9},
    "quiet rows": {f"{TRACKER}.QUIET_ROWS": 0},
    "limit on a learnt peak": {f"{TRACKER}.PEAK_HEADROOM": 1e9},
    "learning short anomalies": {f"{TRACKER}.LASTING_ROWS": 0},
    "ignoring lasting anomalies": {f"{TRACKER}.LASTING_ROWS": 10**9},
}
ROWS_IN_A_DAY = 1440


@cache
def walk_series(data_directory):
    servers = []
    for _, config, train, test in quality.iter_cases("smd", data_directory / "smd"):
        training, normal_scores, scores = quality.fit_alert_scores(train, config)
        scored = score_reported_rows(training, train, test, reasons=False)
        scores = np.append(scores, get_alert_scores(scored.predictions.scores))
        servers.append((normal_scores, scores, test.labels == 1))
    return servers, [quality.walk_simulation(name, 0) for name in quality.PROCESSES.split(",")]


def measure_suite(data_directory):
    (servers, simulations), counts = walk_series(data_directory), []
    for normal_scores, scores, is_incident in servers:
        tracker = AnomalyTracker.from_scores(
            normal_scores, ROWS_IN_A_DAY, alert_tracker.BASELINE_ROWS
        )
        is_open = tracker.track_rows(scores)[1][-len(is_incident) :] > 0
        counts.append(quality.count_alerts(is_open, is_incident))
    figures = quality.summarize_counts(counts)
    return {
        key: figures[key] for key in ("alerted", "false per 1,440 rows", "normal time open")
    } | {"simulated, over 1 in 1,000": quality.measure_false_alert_ratio(simulations, 1000)}
