"""A row's last values beside the most similar earlier run of normal rows."""

import numpy as np

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.storage.schema.explanation import Subsequence

MIN_WINDOW, MAX_SEARCHED_ROWS = 64, 100_000
MAX_FLAGGED_FRACTION = 0.1


def find_subsequence(column: str, values: Floats, flags: Bools, window: int) -> Subsequence | None:
    """Return the last `window` `values` and their nearest neighbor, if there is a normal one.

    Runs are compared without their means. `flags` belong to the last rows of `values`.
    """
    window, values = max(window, MIN_WINDOW), values[-MAX_SEARCHED_ROWS:]
    indices = np.flatnonzero(np.isfinite(values))
    if len(values) < 2 * window or not len(indices):
        return None
    filled = np.interp(np.arange(len(values)), indices, values[indices])
    scaled = filled / (np.abs(filled).max() or 1.0)
    scaled -= np.median(scaled)
    query, earlier, ones = scaled[-window:], scaled[:-window], np.ones(window)
    distances = np.correlate(earlier**2, ones) - np.correlate(earlier, ones) ** 2 / window
    distances -= 2 * np.correlate(earlier, query - query.mean())
    is_flagged = np.r_[np.zeros(len(values)), flags][-len(values) : -window]
    is_normal = np.correlate(is_flagged, ones) <= MAX_FLAGGED_FRACTION * window
    if not is_normal.any():
        return None
    start = int(np.where(is_normal, distances, np.inf).argmin())
    nearest = filled[start : start + window].tolist()
    return Subsequence(column, filled[-window:].tolist(), nearest, len(earlier) - start)
