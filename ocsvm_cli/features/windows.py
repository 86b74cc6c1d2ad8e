"""Trailing-window statistics along the last axis of a (column, row) array.

Each window is reduced on its own, in a fixed order, so a result is identical to the last bit
however many rows precede its window.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ocsvm_cli.arrays import Floats

CHUNK_ENTRIES = 2**20

type Reducer = Callable[[Floats], Floats]
"""From (column, window, position in the window) to (column, window)."""


class Signal(NamedTuple):
    """The input of a formula: columns that are known in the same rows, oldest first."""

    values: Floats
    """Shape (column, row)."""
    seconds: Floats
    step: float
    """The typical spacing of the rows, in seconds."""
    requested_count: int
    """The number of last rows whose results are used; a formula may omit the others."""
    residuals: dict[str, Floats]
    """A cache of the last rows' seasonal residuals, by period."""
    utc_offsets: Floats | None = None
    """Given these seconds for each row, a season follows the local clock."""


def shift_rows(values: Floats, row_count: int) -> Floats:
    """Return the values of `row_count` rows earlier, with NaN where there are none."""
    shifted = np.full(values.shape, np.nan)
    shifted[:, row_count:] = values[:, : max(values.shape[1] - row_count, 0)]
    return shifted


def reduce_windows(values: Floats, window: int, reduce: Reducer, trim: int = 0) -> Floats:
    """Apply `reduce` to each row's last `window` values; NaN where a window is incomplete.

    With `trim`, a window is sorted and loses that many values at each end.
    """
    result, window_count = np.full(values.shape, np.nan), values.shape[1] - window + 1
    if window_count < 1:
        return result
    shape, strides = (len(values), window_count, window), (*values.strides, values.strides[1])
    windows = as_strided(values, shape, strides) if window_count > 1 else values[:, None]
    reduced = result[:, window - 1 :]
    chunk_size = 1 + CHUNK_ENTRIES // (window * len(values))
    for start in range(0, window_count, chunk_size):
        chunk = windows[:, start : start + chunk_size].copy(order="C")
        reduced[:, start : start + chunk_size] = reduce(trim_windows(chunk, trim))
    return result


def trim_windows(windows: Floats, trim: int) -> Floats:
    """Return `windows` without their `trim` lowest and highest values. Sorts them in place."""
    if not trim:
        return windows
    windows.sort()
    windows[np.isnan(windows[..., -1])] = np.nan
    return windows[..., trim:-trim]


def compute_mean(windows: Floats) -> Floats:
    """Return the mean along the last axis."""
    return np.asarray(windows.sum(axis=-1) / windows.shape[-1])


def compute_std(windows: Floats) -> Floats:
    """Return the sample standard deviation along the last axis; exactly 0 for equal values."""
    deviations = windows - windows[..., :1]
    deviations -= compute_mean(deviations)[..., None]
    return np.asarray(np.sqrt((deviations * deviations).sum(axis=-1) / (windows.shape[-1] - 1)))


def compute_median(windows: Floats) -> Floats:
    """Return the median along the last axis, ignoring NaN. Sorts `windows` in place."""
    windows.sort()
    flat = windows.reshape(-1, windows.shape[-1])
    counts, indices = (~np.isnan(flat)).sum(axis=1), np.arange(len(flat))
    medians = flat[indices, (counts - 1) // 2] / 2 + flat[indices, counts // 2] / 2
    return np.asarray(medians.reshape(windows.shape[:-1]))
