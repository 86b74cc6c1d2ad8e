"""Opening and closing anomalies on a sequence of scores."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.timeseries.alerts.threshold import (
    BLOCK_ROWS,
    MIN_PEAKS,
    MIN_RECENT_PEAKS,
    Thresholds,
    estimate_thresholds,
)

QUIET_ROWS = 20
"""An anomaly stays open for this many rows after its last score above the closing threshold."""
LASTING_ROWS = 60
"""An anomaly whose high scores span this many rows says nothing about normal scores."""
MAX_PEAKS = 2048
UPDATE_DIVISOR = 16
"""The thresholds are estimated again when this fraction of the recent peaks is new."""
PEAK_HEADROOM = 0.2
"""An anomaly's peak is learnt up to this far above the opening threshold, or 1 if that is more.

The unit is the distance between the thresholds. A gross fault then cannot raise them over later
faults, while a peak that keeps recurring still does.
"""
GROSS_FACTOR = 10.0
"""A first peak is a fault if it exceeds the median peak by this many units.

The unit is the distance from the median score to the median peak, or 1 if that is more.
"""
BASELINE_ROWS = 15
"""For alerts, a score counts by its excess over the median of this many latest scores.

A server's workload raises its scores gradually, and an incident abruptly.
"""
MAX_BASELINE = 0.25
"""As a fraction of the opening threshold, so that a fault that grows slowly still opens one."""
UNKNOWN_SCORE = np.finfo(float).max
SEARCH_ROWS = 512


@dataclass(eq=False)
class AnomalyTracker:
    """The thresholds of one series, and its open anomaly. Public methods return a new tracker.

    The result does not depend on how the scores are divided among calls of `advance`. The
    thresholds learn from each row outside an anomaly, and from the peak of each short anomaly.
    """

    interval_rows: float
    """The mean number of rows between false alerts."""
    peaks: Floats = field(default_factory=lambda: np.empty(0))
    """The block maxima that `thresholds` were estimated from, oldest first."""
    pending: Floats = field(default_factory=lambda: np.empty(0))
    """The scores that have been learnt since."""
    thresholds: Thresholds = field(default=Thresholds(np.inf, np.inf))
    age: int = 0
    """For how many rows the anomaly has been open; 0 if none is."""
    quiet_count: int = 0
    """How many of those rows follow its last high score."""
    peak: float = 0.0
    """Its highest score."""
    baseline: float = 0.0
    """The baseline at its first row, which holds until it closes."""
    recent: Floats = field(default_factory=lambda: np.empty(0))
    """The earlier scores of the next baseline; empty for a tracker without one."""

    @classmethod
    def from_scores(
        cls, normal_scores: Floats, interval_rows: float, baseline_rows: int = 1
    ) -> Self:
        """Return a tracker that has learnt from `normal_scores`, which are in time order."""
        scores, recent = (
            normal_scores[np.isfinite(normal_scores)],
            np.full(baseline_rows - 1, UNKNOWN_SCORE),
        )
        if len(scores):
            scores = scores - _compute_baselines(
                np.pad(scores, (len(recent), 0), "median"), len(recent)
            )
        block_count = min(max(len(scores) // BLOCK_ROWS, MIN_PEAKS), len(scores))
        starts = np.arange(block_count) * len(scores) // max(block_count, 1)
        peaks = np.maximum.reduceat(scores, starts)[-MAX_PEAKS:]
        if len(peaks):  # a fault counts as the highest other peak, or it would hide later faults
            median = np.quantile(peaks, 0.5, method="lower")
            limit = median + GROSS_FACTOR * max(median - np.median(scores), 1.0)
            peaks = np.minimum(peaks, peaks[peaks <= limit].max())
        return cls(interval_rows, peaks, recent=recent).replace_interval(interval_rows)

    def replace_interval(self, interval_rows: float) -> Self:
        """Return the tracker with thresholds for another `interval_rows`."""
        thresholds = estimate_thresholds(self.peaks, interval_rows)
        return replace(self, interval_rows=interval_rows, thresholds=thresholds)

    def close_anomaly(self) -> Self:
        """Return the tracker without its open anomaly, as after a shift to a new normal state."""
        return replace(self, age=0, quiet_count=0)

    def advance(self, scores: Floats) -> tuple[Self, Ints]:
        """Return the tracker after `scores`, and each row's age within its anomaly.

        The age is 1 at the row that opens an anomaly, and 0 outside one. A NaN counts as a low
        score, but is not learnt.
        """
        tracker, ages, start = replace(self), np.zeros(len(scores), np.intp), 0
        history = np.append(self.recent, np.nan_to_num(scores, nan=UNKNOWN_SCORE))
        tracker.recent = history[len(scores) :].copy()
        while start < len(scores):
            if age := tracker.age:
                row_count = tracker._continue_anomaly(scores[start : start + SEARCH_ROWS])
                ages[start : start + row_count] = np.arange(1, row_count + 1) + age
                start += row_count
                continue
            start += tracker._learn_until_anomaly(scores[start:], history[start:])
            ages[start - 1] = tracker.age
        return tracker, ages

    def _learn_until_anomaly(self, scores: Floats, history: Floats) -> int:
        """Consume rows up to the next estimate, or one that opens an anomaly; return the count."""
        scores = scores[: self._count_rows_to_update()]
        baselines = _compute_baselines(history[: len(self.recent) + len(scores)], len(self.recent))
        baselines = baselines.clip(max=MAX_BASELINE * max(self.thresholds.opening, 0.0))
        scores = scores - baselines
        is_high = scores > self.thresholds.opening
        if is_high[index := int(is_high.argmax())]:
            self._learn_scores(scores[:index])
            self.age, self.quiet_count, self.peak = 1, 0, float(scores[index])
            self.baseline = float(baselines[index])
            return index + 1
        self._learn_scores(scores)
        return len(scores)

    def _continue_anomaly(self, scores: Floats) -> int:
        """Consume rows up to the anomaly's last one; return the count."""
        indices, scores = np.arange(len(scores)), scores - self.baseline
        high_indices = np.where(scores > self.thresholds.closing, indices, -1 - self.quiet_count)
        quiet_counts = indices - np.maximum.accumulate(high_indices)
        is_over = quiet_counts > QUIET_ROWS
        row_count = int(is_over.argmax()) if is_over.any() else len(scores)
        if row_count:
            self.age += row_count
            self.quiet_count = int(quiet_counts[row_count - 1])
            self.peak = float(np.fmax.reduce(scores[:row_count], initial=self.peak))
        if row_count < len(scores):
            if self.age - self.quiet_count < LASTING_ROWS:
                opening, closing = self.thresholds
                limit = opening + max(PEAK_HEADROOM * (opening - closing), 1.0)
                self._learn_scores(np.array([min(self.peak, limit)]))
            self.age = self.quiet_count = 0
        return row_count

    def _count_rows_to_update(self) -> int:
        block_count = max(min(len(self.peaks), MIN_RECENT_PEAKS) // UPDATE_DIVISOR, 1)
        return BLOCK_ROWS * block_count - len(self.pending)

    def _learn_scores(self, scores: Floats) -> None:
        self.pending = np.concatenate([self.pending, scores[np.isfinite(scores)]])
        if not self._count_rows_to_update():
            new_peaks = self.pending.reshape(-1, BLOCK_ROWS).max(axis=1)
            self.peaks = np.concatenate([self.peaks, new_peaks])[-MAX_PEAKS:]
            self.pending = np.empty(0)
            self.thresholds = estimate_thresholds(self.peaks, self.interval_rows)


def _compute_baselines(history: Floats, earlier_count: int) -> Floats:
    """Return the median of each score and the `earlier_count` before it; zeros if that is 0."""
    if not earlier_count:
        return np.zeros(len(history))
    windows = np.lib.stride_tricks.sliding_window_view(history, earlier_count + 1)
    return np.partition(windows, earlier_count // 2, axis=1)[:, earlier_count // 2]
