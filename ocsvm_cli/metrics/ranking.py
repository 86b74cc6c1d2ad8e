"""Detection metrics. Tied scores form one step of a curve."""

import numpy as np

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.metrics import Metrics

METRICS = ("auc", "average_precision", "precision_at_k", "precision", "recall", "false_alarm_rate")
SERIES_METRICS = ("vus_pr", "smoothed_vus_pr")


def compute_metrics(labels: Floats | Bools, scores: Floats, flags: Bools) -> Metrics:
    """Return each of `METRICS`, or None where these rows leave it undefined.

    All arguments have one entry per row. A label is 1 for an anomaly, 0 for a normal row and NaN
    if unknown; a score is NaN if the row is unscored. `n_unscored_anomalies` is returned as well.
    """
    metrics: Metrics = dict.fromkeys(METRICS)
    is_anomaly, ranked_scores = select_ranked_rows(labels, scores)
    anomaly_count, normal_count = int(is_anomaly.sum()), int((~is_anomaly).sum())
    true_alarms, false_alarms = (int((flags & (labels == label)).sum()) for label in (1, 0))
    if anomaly_count:
        metrics["recall"] = true_alarms / anomaly_count
        metrics["precision"] = true_alarms / max(true_alarms + false_alarms, 1)
    if normal_count:
        metrics["false_alarm_rate"] = false_alarms / normal_count
    if anomaly_count and normal_count:
        true_positives, false_positives = count_above_thresholds(is_anomaly, ranked_scores)
        totals = true_positives + false_positives
        area = np.trapezoid(true_positives, false_positives)
        metrics["auc"] = float(area / (anomaly_count * normal_count))
        weighted_precisions = np.diff(true_positives) * true_positives[1:] / totals[1:]
        metrics["average_precision"] = float(weighted_precisions.sum() / anomaly_count)
        hit_count = np.interp(anomaly_count, totals, true_positives)
        metrics["precision_at_k"] = float(hit_count / anomaly_count)
    metrics["n_unscored_anomalies"] = int((np.isnan(scores) & (labels == 1)).sum())
    return metrics


def select_ranked_rows(labels: Floats | Bools, scores: Floats) -> tuple[Bools, Floats]:
    """Return the anomaly mask and the scores of the rows that count in a ranking.

    An unscored anomaly is a miss, and ranks last. An unscored normal row is left out, so that
    scoring fewer rows never earns a detector true negatives.
    """
    is_unscored = np.isnan(scores)
    is_ranked = (labels == 1) | ((labels == 0) & ~is_unscored)
    return labels[is_ranked] == 1, np.where(is_unscored, -np.inf, scores)[is_ranked]


def count_above_thresholds(is_anomaly: Bools, scores: Floats) -> tuple[Floats, Floats]:
    """Return the counts of true and false positives at each distinct score, from the highest."""
    order = np.argsort(-scores)
    sorted_scores = scores[order]
    ends = np.flatnonzero(np.r_[sorted_scores[1:] != sorted_scores[:-1], True])
    true_positives = np.cumsum(is_anomaly[order])[ends]
    return np.r_[0.0, true_positives], np.r_[0.0, ends + 1 - true_positives]
