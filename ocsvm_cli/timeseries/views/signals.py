"""The input of every view: each column as a standardized signal, and sums over its windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from ocsvm_cli.arrays import Aligned, Floats, Ints
from ocsvm_cli.timeseries.selection import SignalChoice

MAX_MAGNITUDE = 1e12
"""In standard deviations. Squares of it do not overflow."""
TRIMMED_FRACTION = 0.005
CONSTANT_RESOLUTION = 1e-9
"""The scale of a constant column, relative to its value."""
MAX_FILLED_ROWS = 32
"""A sparse sensor's reading stands for this many later rows."""


@dataclass(frozen=True, eq=False)
class Signals:
    """The features that the views read: first each column's signal, then the other raw values.

    A column's signal is its value, its seasonal residual or, if it drifts, its change.
    """

    features: Aligned[Ints]
    columns: Aligned[Ints]
    """For each of `features`, the position of its column's signal."""
    levels: Ints
    """For each column, the position of its seasonal residual, or else of its value."""
    centers: Aligned[Floats]
    scales: Aligned[Floats]

    @classmethod
    def fit(cls, rows: Floats, choices: Sequence[SignalChoice]) -> Signals:
        """Estimate the center and the scale of the chosen features of the training `rows`."""
        derived = [index for index, each in enumerate(choices) if each.signal != each.value]
        features = [each.signal for each in choices] + [choices[i].value for i in derived]
        centers, scales = np.empty((2, len(features)))
        for index, feature in enumerate(features):
            centers[index], scales[index] = _measure_spread(rows[:, feature])
        columns = np.array([*range(len(choices)), *derived], np.intp)
        levels = np.array([features.index(each.level) for each in choices], np.intp)
        return cls(np.array(features, np.intp), columns, levels, centers, scales)

    def get_column_features(self) -> Ints:
        """Return the feature that is each column's signal."""
        return self.features[: len(self.levels)]

    def standardize_rows(self, rows: Floats) -> Floats:
        """Return the standardized features, shape (feature, row); NaN where not finite."""
        values = rows.T[self.features]
        with np.errstate(over="ignore"):
            scaled = (values - self.centers[:, None]) / self.scales[:, None]
        scaled.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=scaled)
        scaled[np.isinf(values)] = np.nan
        return np.ascontiguousarray(scaled)


def _measure_spread(values: Floats) -> tuple[float, float]:
    """Return the median, and the standard deviation without the rare extremes if that is not 0."""
    values = np.sort(values[np.isfinite(values)])
    center, trimmed_count = values[len(values) // 2], int(TRIMMED_FRACTION * len(values))
    resolution = CONSTANT_RESOLUTION * abs(center)
    for part in values[trimmed_count : len(values) - trimmed_count], values:
        if (magnitude := max(part[-1] - center, center - part[0])) > resolution:
            return center, magnitude * ((part - center) / magnitude).std()
    return center, resolution or CONSTANT_RESOLUTION**2


class Windows(NamedTuple):
    """Rows of standardized features, and the positions at which the scored windows end."""

    values: Floats
    """Shape (feature, row), with NaN for a missing value."""
    row_numbers: Ints
    """Increasing. Training rows skip those that were not learnt."""
    history_counts: Ints
    """For each row, how many consecutive rows precede it."""
    ends: Ints
    is_held_out: bool
    """Whether these are training rows, to be scored as if the fit had not seen them."""
    cache: dict[object, object]
    """Shared by copies with other `ends`. Only the kernel views' entries depend on those."""
    urgent_indices: Ints
    """The entries of `ends` that no view may score by an earlier window, to save time."""

    def get_cached[T](self, key: object, compute: Callable[[], T]) -> T:
        """Return the value stored under `key`, computing it on first use."""
        if key not in self.cache:
            self.cache[key] = compute()
        return cast(T, self.cache[key])

    @classmethod
    def from_values(cls, values: Floats, row_numbers: Ints, *, is_held_out: bool) -> Windows:
        """Return the windows that end at every row."""
        indices, is_start = np.arange(len(row_numbers)), np.diff(row_numbers, prepend=-2) != 1
        history_counts = indices - np.maximum.accumulate(indices * is_start)
        return cls(values, row_numbers, history_counts, indices, is_held_out, {}, indices[:0])

    def select_ends(self, ends: Ints) -> Windows:
        """Return the windows that end at `ends`."""
        return self._replace(ends=ends)

    def get_strided_ends(self, stride: int) -> tuple[Ints, Ints]:
        """Return the distinct ends that are scored at `stride`, and each end's index among them."""

        def compute_ends() -> tuple[Ints, Ints]:
            offsets = self.row_numbers[self.ends] % stride
            offsets[self.urgent_indices] = 0
            strided = np.maximum(self.ends - offsets, 0)
            is_present = np.bincount(strided) > 0
            return np.flatnonzero(is_present), is_present.cumsum()[strided] - 1

        return self.get_cached(("ends", stride), compute_ends)

    def get_recent_values(self) -> Floats:
        """Return `values` with each missing one replaced by a recent reading, if there is one."""
        return self.get_cached("recent", lambda: _fill_forward(self.values))

    def has_missing_values(self) -> bool:
        return self.get_recent_values() is not self.values

    def get_filled_values(self) -> Floats:
        """Return the recent values, with the center where there is none."""
        return self.get_cached("filled", lambda: fill_zeros(self.get_recent_values()))

    def get_sums(self, key: object, window: int, compute: Callable[[], Floats]) -> Floats:
        """Return the sums of the last `window` entries of the array that `compute` returns.

        `window` is a power of two. Adding halves gives the same bits in any batch.
        """
        size = window
        while size > 1 and (key, size) not in self.cache:
            size //= 2
        sums = self.get_cached((key, size), compute)
        while size < window:
            halves, sums = sums, sums.copy()
            sums[:, size:] += halves[:, :-size]
            size *= 2
        self.cache[key, window] = sums
        return sums


def fill_zeros(values: Floats) -> Floats:
    """Return `values` with 0 in place of NaN."""
    return np.where(np.isnan(values), 0.0, values)


def _fill_forward(values: Floats) -> Floats:
    if not (is_missing := np.isnan(values)).any():
        return values
    indices = np.arange(values.shape[1])
    sources = np.maximum.accumulate(indices * ~is_missing, axis=1)
    filled = np.take_along_axis(values, sources, axis=1)
    return np.where(indices - sources <= MAX_FILLED_ROWS, filled, np.nan)
