"""VUS-PR (Paparrizos et al., 2022), with the conventions of the TSB-AD benchmark.

It is the average precision of a series in which rows near an anomaly earn part of a true
positive, averaged over the lengths of that buffer.
"""

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints

THRESHOLD_COUNT = 250
MIN_PERIOD, MAX_PERIOD, DEFAULT_BUFFER = 4, 300, 125
MAX_LAG, MAX_AUTOCORRELATION_ROWS = 400, 20_000


def estimate_buffer_length(values: Floats) -> int:
    """Return the longest buffer in rows: the period of `values`, by their autocorrelation."""
    values = values[np.isfinite(values)][:MAX_AUTOCORRELATION_ROWS]
    if len(values) < MIN_PERIOD + 2:
        return DEFAULT_BUFFER
    deviations = values - values.mean()
    lags = np.arange(MIN_PERIOD - 1, min(MAX_LAG + 1, len(values)))
    products = np.array([deviations[lag:] @ deviations[:-lag] for lag in lags])
    is_peak = products[1:-1] > np.maximum(products[:-2], products[2:])
    period = lags[1:-1][is_peak][products[1:-1][is_peak].argmax()] if is_peak.any() else np.inf
    return int(period) if period <= MAX_PERIOD else DEFAULT_BUFFER


def compute_vus_pr(is_anomaly: Bools, scores: Floats, buffer_length: int) -> float:
    """Return VUS-PR for buffers of 0 to `buffer_length` rows. A NaN score ranks last.

    `is_anomaly` must have at least one anomaly.
    """
    ranks = _find_first_thresholds(scores)
    bounds = np.flatnonzero(np.diff(is_anomaly, prepend=False, append=False))
    firsts, lasts = bounds[::2], bounds[1::2] - 1
    rows, segments, nearest, second = _measure_distances(firsts, lasts, is_anomaly, buffer_length)
    alarm_counts, anomaly_hits = _count_alarms(ranks), _count_alarms(ranks[is_anomaly])
    segment_ranks = np.minimum.reduceat(np.where(is_anomaly, ranks, THRESHOLD_COUNT), firsts)
    total_area = 0.0
    for length in range(buffer_length + 1):
        reach = length // 2
        is_near = nearest <= reach
        # Each anomaly within reach gives more than half a true positive, and the sum is capped.
        credits = np.where(
            second[is_near] <= reach, 1, np.sqrt(1 - nearest[is_near] / (length or 1))
        )
        buffer_hits = _count_alarms(ranks[rows[is_near]], credits)
        np.minimum.at(segment_ranks, segments[is_near], ranks[rows[is_near]])
        # Anomalies whose buffers overlap count as one.
        group_starts = np.flatnonzero(np.r_[True, firsts[1:] - lasts[:-1] > 2 * reach])
        detected = _count_alarms(np.minimum.reduceat(segment_ranks, group_starts))
        hits = anomaly_hits + buffer_hits
        recall = np.minimum(hits / (anomaly_hits[-1] + buffer_hits / 2), 1)
        recall *= detected / len(group_starts)
        total_area += float(np.diff(recall, prepend=0) @ (hits / alarm_counts))
    return total_area / (buffer_length + 1)


def _find_first_thresholds(scores: Floats) -> Ints:
    """Return the first threshold that each row reaches, of evenly spaced order statistics."""
    is_scored = ~np.isnan(scores)
    negated = -np.where(is_scored, scores, scores[is_scored].min(initial=np.inf))
    positions = np.linspace(0, len(scores) - 1, THRESHOLD_COUNT).astype(np.intp)
    return np.sort(negated)[positions].searchsorted(negated)


def _count_alarms(ranks: Ints, weights: Floats | None = None) -> Floats:
    return np.bincount(ranks, weights, THRESHOLD_COUNT).cumsum(dtype=float)


def _measure_distances(
    firsts: Ints, lasts: Ints, is_anomaly: Bools, buffer_length: int
) -> tuple[Ints, Ints, Floats, Floats]:
    """Return the normal rows in any buffer, their nearest anomaly, and the two least distances."""
    rows = np.flatnonzero(~is_anomaly)
    following = firsts.searchsorted(rows)
    before = rows - np.r_[-np.inf, -np.inf, lasts][[following + 1, following]]
    after = np.r_[firsts, np.inf, np.inf][[following, following + 1]] - rows
    is_buffered = np.minimum(before[0], after[0]) <= buffer_length // 2
    nearest, second = np.sort(np.r_[before, after][:, is_buffered], axis=0)[:2]
    segments = following - (before[0] <= after[0])
    return rows[is_buffered], segments[is_buffered], nearest, second
