"""The metrics of a detector's predictions on the labelled rows of a table."""

from collections.abc import Iterator

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.metrics import Metrics
from ocsvm_cli.metrics.ranking import METRICS, compute_metrics
from ocsvm_cli.metrics.vus_pr import compute_vus_pr, estimate_buffer_length
from ocsvm_cli.model.scores import Predictions, Scores
from ocsvm_cli.pipeline.planning import group_entity_rows
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.views.scores import compute_smoothed_scores


def compute_table_metrics(
    table: Table, predictions: Predictions, subset: Bools | None = None
) -> Metrics:
    """Return the metrics of `subset` or else of all rows, which for a series include VUS-PR."""
    if table.labels is None:
        return dict.fromkeys(METRICS)
    labels = table.labels if subset is None else np.where(subset, table.labels, np.nan)
    metrics = compute_metrics(labels, predictions.scores.score, predictions.flag)
    if subset is None and table.is_series:
        smoothed = smooth_scores(table, predictions.scores)
        series = list(_iter_labelled_series(table, labels))
        for name, scores in {
            "vus_pr": predictions.scores.score,
            "smoothed_vus_pr": smoothed,
        }.items():
            areas = [compute_vus_pr(labels[rows] == 1, scores[rows], size) for rows, size in series]
            metrics[name] = float(np.mean(areas)) if areas else None
    return metrics


def smooth_scores(table: Table, scores: Scores) -> Floats:
    """Return the `smoothed_score` of each row of the series `table`."""
    smoothed = np.empty(len(scores))
    for indices in [slice(None)] if table.entities is None else group_entity_rows(table).values():
        smoothed[indices] = compute_smoothed_scores(scores.select_rows(indices))
    return smoothed


def _iter_labelled_series(table: Table, labels: Floats) -> Iterator[tuple[Ints, int]]:
    """Yield the labelled rows of each entity with both classes, and its first column's buffer."""
    groups = {"": np.arange(len(table))} if table.entities is None else group_entity_rows(table)
    values = next(iter(table.columns.values()))
    for indices in groups.values():
        labelled = indices[~np.isnan(labels[indices])]
        if (is_anomaly := labels[labelled] == 1).any() and not is_anomaly.all():
            yield labelled, estimate_buffer_length(values[indices])
