"""Putting the statistics of all views on one scale: z, in widths of their normal tails."""

from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints, Transient

MAX_QUANTILE_ROWS = 1500
TAIL_QUANTILES, FAR_TAIL_WEIGHT = (0.5, 0.9, 0.99), 0.3
GOLDEN_RATIO = 0.6180339887498949
OTHER_TAIL_WEIGHT = 0.1
"""A skewed statistic's short tail is widened by this fraction of both tails."""
KNEE, EXTREME_Z = 2.0, 3.0
"""Beyond z = `KNEE`, a heavy tail is compressed until its training maximum is at `EXTREME_Z`.

A rare command or a known spike then outranks no new fault, and no outlier hides a later fault.
"""
FEW_WINDOWS, FEW_WINDOWS_PER_DOUBLING = 4.0, 1.5
"""A tail that is measured on k windows is widened by 1 + the first / k.

The second is added for each doubling of the columns, as a view takes their maximum.
"""
MARGIN_POWER = 0.75
"""Training rows lack the error that the widening allows for, so they get this power of it."""
DRIFT_BLOCKS, DRIFT_MARGIN = 4, 4.0
"""A statistic whose median has moved between blocks of time, beyond chance, will move further."""
MAX_Z = 1e4
SIGNS = np.array([1.0, -1.0])[:, None, None]


@dataclass(frozen=True, eq=False)
class Tails:
    """The normal range of a view's statistics, for each window and column."""

    medians: Floats
    """Shape (window, column)."""
    widths: Floats
    """Shape (side, window, column), with the upper side first. An unused side is infinite."""
    slopes: Floats
    """The compression beyond `KNEE`, with the shape of `widths`."""
    margins: Transient[Floats | float] = 1.0
    """Shape (window, 1, 1): the factor that makes a training row's z like a later row's."""

    @classmethod
    def fit(
        cls,
        statistics: Floats,
        window_fractions: Floats,
        min_widths: Floats,
        is_switch: Bools | bool = False,
        *,
        is_two_sided: bool = True,
    ) -> Tails:
        """Measure held-out `statistics` (window, column, row), in which NaN is skipped.

        `window_fractions` are the windows' lengths over the number of training rows. A column that
        `is_switch` has no tails: whatever it has done before is normal, at z ≤ 1.
        """
        sample = statistics[..., spread_indices(statistics.shape[-1], MAX_QUANTILE_ROWS)]
        (medians, upper), fractions = measure_upper_tail(sample), window_fractions[:, None]
        widths = np.stack([upper, np.full_like(upper, np.inf)])
        if is_two_sided:
            widths[1] = measure_upper_tail(-sample)[1]
            widths += OTHER_TAIL_WEIGHT * widths.sum(axis=0)
            blocks = np.array_split(sample, min(DRIFT_BLOCKS, sample.shape[-1]), axis=-1)
            centers = np.array([measure_upper_tail(block)[0] for block in blocks])
            chance = widths.mean(axis=0) * np.sqrt(DRIFT_BLOCKS * fractions)
            drifts = np.fmax.reduce(centers) - np.fmin.reduce(centers) - chance
            widths += DRIFT_MARGIN * np.maximum(drifts, 0.0)
        widths = np.where(np.isnan(widths), np.inf, np.maximum(widths, min_widths))
        margins = 1 + fractions * (FEW_WINDOWS + FEW_WINDOWS_PER_DOUBLING * np.log2(upper.shape[1]))
        widths *= margins
        extremes = np.stack([np.fmax.reduce(statistics, -1), np.fmin.reduce(statistics, -1)])
        ranges = SIGNS * (extremes - medians)
        widths = np.fmax(widths, np.maximum(*ranges) * is_switch)
        slopes = (EXTREME_Z - KNEE) / (np.fmax(ranges / widths, EXTREME_Z) - KNEE)
        return cls(medians, widths, slopes, margins[..., None] ** MARGIN_POWER)

    def compute_z(self, statistics: Floats, *, is_training: bool = False) -> Floats:
        """Return z ≥ 0 for `statistics` of the first windows; 0 where one is NaN."""
        count = len(statistics)
        deviations = statistics - self.medians[:count, :, None]
        if is_training:
            deviations *= self.margins
        is_low = deviations < 0
        widths, slopes = self.widths[:, :count, :, None], self.slopes[:, :count, :, None]
        z = np.fmax(np.abs(deviations) / np.where(is_low, widths[1], widths[0]), 0.0)
        compressed = KNEE + (z - KNEE) * np.where(is_low, slopes[1], slopes[0])
        return np.asarray(np.minimum(np.minimum(z, compressed), MAX_Z))

    def clip_statistics(self, statistics: Floats) -> Floats:
        """Return the nearest value with z ≤ 1, about the 97th percentile, for each statistic."""
        highs, lows = (self.medians + SIGNS * self.widths)[..., None]
        return np.asarray(statistics.clip(lows, highs))


def measure_upper_tail(scores: Floats) -> tuple[Floats, Floats]:
    """Return the median and the tail width of out-of-sample `scores`, along their last axis.

    (score − median) / width is comparable between views: about 1.2 at the 99th percentile. NaN
    is skipped. The width is 0 for equal scores, and both are NaN if there are none.
    """
    ordered = np.sort(scores, axis=-1)
    last_indices = np.maximum(np.count_nonzero(~np.isnan(scores), axis=-1, keepdims=True) - 1, 0)
    indices = np.rint(last_indices * np.array(TAIL_QUANTILES)).astype(np.intp)
    median, near, far = np.moveaxis(np.take_along_axis(ordered, indices, axis=-1), -1, 0)
    return median, near - median + FAR_TAIL_WEIGHT * (far - median)


def spread_indices(count: int, max_count: int) -> Ints:
    """Return at most `max_count` increasing indices below `count` that alias with no cycle."""
    if count <= max_count:
        return np.arange(count)
    slots = np.arange(max_count)
    return np.unique(((slots + slots * GOLDEN_RATIO % 1) * count / max_count).astype(np.intp))
