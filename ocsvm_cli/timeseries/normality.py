"""The majority is normal: within the first window, and at each time of day and of week."""

import numpy as np
lazy from scipy.ndimage import median_filter

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.features.formulas import SEASONS
from ocsvm_cli.timeseries.alerts.tracker import LASTING_ROWS

LEARNING_INTERVAL = 1000
"""The false-alert interval, in rows, of the anomalies that decide what is learnt."""
MINORITY_DISTANCE, VOTING_ROWS = 5.0, 9
"""In median absolute deviations, for the majority of so many neighboring rows."""
MIN_OVERLAP, MAX_START_OFFSET = 0.5, 0.1
"""Two anomalies are at the same time within these fractions of the longer one. Ends vary more."""
UNDATED_CYCLES = 3


def find_minority_rows(rows: Floats) -> Bools:
    """Return a mask of the first window's lasting anomalies, which no earlier model could see.

    They are runs of frozen values, or of values far from their median, that reach `LASTING_ROWS`
    or either end of the window.
    """
    is_minority, indices = np.zeros(len(rows), bool), np.arange(len(rows))
    for values in rows.T:
        if len(known := values[np.isfinite(values)]):
            median = np.quantile(known, 0.5, method="lower")
            limit = MINORITY_DISTANCE * np.median(np.abs(known / 2 - median / 2))
            is_far = np.abs(values / 2 - median / 2) > limit
            is_repeat = values == np.roll(values, 1)
            is_far = median_filter(is_far | (is_repeat & (is_repeat.mean() < 0.5)), VOTING_ROWS)
            starts = np.maximum.accumulate(np.where(is_far, 0, indices + 1))
            stops = np.minimum.accumulate(np.where(is_far, len(rows), indices)[::-1])[::-1]
            is_cut = (starts == 0) | (stops == len(rows))
            is_minority |= is_far & (is_cut | (stops - starts >= LASTING_ROWS))
    return np.asarray(is_minority & (2 * is_minority.sum() <= len(rows)))


def is_recurring(anomalies: Ints, *, is_dated: bool) -> bool:
    """Whether most earlier days, or weeks, had a lasting anomaly at the time of the last one.

    `anomalies` is `Memory.anomalies`. A cycle counts from that of the first anomaly on. Without
    dates, any distance to an earlier anomaly is a period, if all `UNDATED_CYCLES` had one.
    """
    earlier, (start, stop) = anomalies[:-1, 2:] / 1e6, anomalies[-1, 2:] / 1e6
    lengths = np.maximum(earlier[:, 1] - earlier[:, 0], stop - start)
    cycles = [(start - other, UNDATED_CYCLES) for other in earlier[-UNDATED_CYCLES:, 0]]
    if is_dated and len(earlier):
        cycles = [SEASONS["day"], SEASONS["week"]]
    for period, cycle_count in cycles:
        lags = period * np.arange(1, cycle_count + 1)[:, None]
        overlaps = np.minimum(earlier[:, 1], stop - lags) - np.maximum(earlier[:, 0], start - lags)
        is_aligned = np.abs(start - lags - earlier[:, 0]) <= MAX_START_OFFSET * lengths
        is_matched = (is_aligned & (overlaps > MIN_OVERLAP * lengths)).any(axis=1)
        observed_count = np.count_nonzero(stop - lags > earlier[0, 0])
        required_count = observed_count // 2 + 1 if is_dated else cycle_count
        if stop - start < period and is_matched.sum() >= required_count:
            return True
    return False
