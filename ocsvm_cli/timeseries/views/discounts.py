"""Discounting a long window for what is not new in it, so that a score follows the latest rows."""

import numpy as np
from numpy.typing import NDArray
lazy from scipy.ndimage import maximum_filter1d

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.timeseries.views.scores import SHORT_WINDOW_COUNT, WINDOW_LENGTHS
from ocsvm_cli.timeseries.views.subsequences import STRIDES_PER_WINDOW

PERSISTENCE_DISCOUNT = 0.6
"""A long window loses this fraction of the term that it had a quarter of a window earlier.

It then peaks while an anomaly is going on, not when the anomaly is in the window's middle.
"""
MILD_FALL, GROSS_FALL, RECOVERY_FACTOR = 5.0, 17.0, 5.0
"""A window fades out as its shorter windows fall by the first to the second from their peak in it.

The fall is the peak less the third times their present terms. The flags then stop soon after an
anomaly, although the long windows still hold it.
"""
LONG_WINDOWS = np.arange(SHORT_WINDOW_COUNT, len(WINDOW_LENGTHS))[:, None]
PERSISTENCE_LAGS = np.array(WINDOW_LENGTHS)[LONG_WINDOWS] // 4


def discount_terms(history: NDArray[np.float32], ends: Ints) -> Floats:
    """Return the discounted terms of the rows at `ends`, shape (window, end).

    `history` has the terms of consecutive rows, shape (window, row). NaN marks an unscored row,
    which is taken to resemble the later ones.
    """
    terms = history[:, ends].astype(float)
    earlier = history[LONG_WINDOWS, np.maximum(ends - PERSISTENCE_LAGS, 0)]
    long_terms = terms[SHORT_WINDOW_COUNT:]
    long_terms -= PERSISTENCE_DISCOUNT * np.fmin(long_terms, earlier)
    sums = np.fmax(history[:-1].cumsum(axis=0), 0.0)
    if sums[-1].max() <= MILD_FALL:
        return terms
    for index, window in enumerate(WINDOW_LENGTHS[1:], 1):
        count = window + window // STRIDES_PER_WINDOW
        peaks = maximum_filter1d(sums[:index], count, mode="constant", origin=(count - 1) // 2)
        falls = (peaks[:, ends] - RECOVERY_FACTOR * sums[:index, ends]).max(axis=0)
        terms[index] *= np.interp(falls, [MILD_FALL, GROSS_FALL], [1.0, 0.0])
    return terms
