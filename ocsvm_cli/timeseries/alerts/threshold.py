"""The score that normal rows exceed once in a given number of rows, by peaks over threshold."""

from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Floats

BLOCK_ROWS = 30
"""Scores of nearby rows are dependent, so each block of rows counts once, by its maximum."""
MIN_PEAKS = 4
MIN_TAIL_PEAKS = 20
TAIL_FACTOR = 8.0
"""The fitted tail holds this many times the peaks that are expected above the threshold.

A short tail would consist of a server's real incidents, and put the threshold above them.
"""
MIN_RECENT_PEAKS, RECENT_INTERVALS = 128, 3
"""Older peaks describe an older model and an older workload."""
MARGINS = (1500, 10_000), (1.0, 2.2)
"""Intervals in rows, and their factors: the far tail of real scores is heavier than exponential."""
CLOSING_FRACTION = 0.3
"""Where the closing threshold lies between the median peak and the opening threshold."""
TIE_TOLERANCE = 1e-6


class Thresholds(NamedTuple):
    """An anomaly opens above `opening`, and continues while scores exceed `closing`."""

    opening: float
    closing: float


def estimate_thresholds(peaks: Floats, interval_rows: float) -> Thresholds:
    """Return the thresholds for one false alert in `interval_rows`, from block maxima `peaks`.

    The excesses over a high quantile are taken as exponential. Their mean is itself an estimate,
    so a new excess has a Lomax distribution, which keeps the rate for a few peaks too.
    """
    peaks = peaks[-max(MIN_RECENT_PEAKS, int(RECENT_INTERVALS * interval_rows / BLOCK_ROWS)) :]
    peak_count = len(peaks)
    if peak_count < MIN_PEAKS:
        return Thresholds(np.inf, np.inf)
    probability = -np.expm1(-BLOCK_ROWS / (interval_rows * np.interp(interval_rows, *MARGINS)))
    descending = np.sort(peaks)[::-1]
    expected_count = probability * (peak_count + 1)
    tail_count = min(max(int(TAIL_FACTOR * expected_count), MIN_TAIL_PEAKS), peak_count // 2)
    if expected_count >= tail_count + 1:
        opening = descending[min(int(expected_count), peak_count) - 1]
    else:
        excess_sum = (descending[:tail_count] - descending[tail_count]).sum()
        growth = ((tail_count + 1) / expected_count) ** (1 / tail_count) - 1
        opening = descending[tail_count] + excess_sum * growth
    margin = TIE_TOLERANCE * (1 + abs(opening))
    median = min(descending[peak_count // 2], opening)
    closing = median + CLOSING_FRACTION * (opening - median)
    return Thresholds(float(opening + margin), float(closing + margin))
