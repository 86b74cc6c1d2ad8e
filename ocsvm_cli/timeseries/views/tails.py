"""Putting the statistics of all views on one scale: z, in widths of their normal tails."""

from dataclasses import dataclass, replace

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.model.view import measure_upper_tail

MAX_QUANTILE_ROWS = 1500
GOLDEN_RATIO = 0.6180339887498949
OTHER_TAIL_WEIGHT = 0.1
"""A skewed statistic's short tail is widened by this fraction of both tails."""
KNEE, EXTREME_Z = 2.0, 3.0
"""Beyond z = `KNEE`, a heavy tail is compressed until its training maximum is at `EXTREME_Z`.

A rare command or a known spike then outranks no new fault, and no outlier hides a later fault.
"""
FEW_WINDOWS = 4.0
"""A tail that is measured on k windows is widened by 1 + this / k."""
DRIFT_BLOCKS, DRIFT_MARGIN = 4, 1.0
"""A statistic whose median has moved between blocks of time will move further."""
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

    @classmethod
    def fit(
        cls,
        statistics: Floats,
        min_widths: Floats,
        is_switch: Bools | bool = False,
        *,
        is_two_sided: bool = True,
    ) -> Tails:
        """Measure held-out `statistics` (window, column, row), in which NaN is skipped.

        A column that `is_switch` has no tails: whatever it has done before is normal, at z ≤ 1.
        """
        sample = statistics[..., spread_indices(statistics.shape[-1], MAX_QUANTILE_ROWS)]
        medians, upper = measure_upper_tail(sample)
        lower = measure_upper_tail(-sample)[1] if is_two_sided else np.full_like(upper, np.inf)
        widths = np.stack([upper, lower]) + (
            OTHER_TAIL_WEIGHT * (upper + lower) if is_two_sided else 0
        )
        if is_two_sided and sample.shape[-1] >= DRIFT_BLOCKS:
            blocks = np.array_split(sample, DRIFT_BLOCKS, axis=-1)
            centers = np.array([measure_upper_tail(block)[0] for block in blocks])
            widths += DRIFT_MARGIN * (np.fmax.reduce(centers) - np.fmin.reduce(centers))
        widths = np.where(np.isnan(widths), np.inf, np.maximum(widths, min_widths))
        extremes = np.stack([np.fmax.reduce(statistics, -1), np.fmin.reduce(statistics, -1)])
        ranges = SIGNS * (extremes - medians)
        widths = np.fmax(widths, np.maximum(*ranges) * is_switch)
        extreme_z = np.fmax(ranges / widths, EXTREME_Z)
        return cls(medians, widths, (EXTREME_Z - KNEE) / (extreme_z - KNEE))

    def widen(self, windows: tuple[int, ...], row_count: int) -> Tails:
        """Return the tails with a margin for how few windows `row_count` training rows hold."""
        factors = 1 + FEW_WINDOWS * np.array(windows)[:, None] / row_count
        return replace(self, widths=self.widths * factors)

    def compute_z(self, statistics: Floats) -> Floats:
        """Return z ≥ 0 for `statistics` of the first windows; 0 where one is NaN."""
        count = len(statistics)
        deviations = statistics - self.medians[:count, :, None]
        is_low = deviations < 0
        widths, slopes = self.widths[:, :count, :, None], self.slopes[:, :count, :, None]
        z = np.fmax(np.abs(deviations) / np.where(is_low, widths[1], widths[0]), 0.0)
        compressed = KNEE + (z - KNEE) * np.where(is_low, slopes[1], slopes[0])
        return np.asarray(np.minimum(np.minimum(z, compressed), MAX_Z))

    def clip_statistics(self, statistics: Floats) -> Floats:
        """Return the nearest value with z ≤ 1, about the 97th percentile, for each statistic."""
        highs, lows = (self.medians + SIGNS * self.widths)[..., None]
        return np.asarray(statistics.clip(lows, highs))


def spread_indices(count: int, max_count: int) -> Ints:
    """Return at most `max_count` increasing indices below `count` that alias with no cycle."""
    if count <= max_count:
        return np.arange(count)
    slots = np.arange(max_count)
    return np.unique(((slots + slots * GOLDEN_RATIO % 1) * count / max_count).astype(np.intp))
