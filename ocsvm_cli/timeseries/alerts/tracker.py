"""Opening and closing anomalies on a sequence of scores."""

import math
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
MAX_BASELINE = 1 / 3
"""As a fraction of the opening threshold, so that a fault that grows slowly still opens one."""
UNKNOWN_SCORE = np.finfo(float).max
MAX_BATCH_ROWS = 65_536
"""Bounds the memory of the baselines, which take 200 bytes for each row."""


@dataclass(eq=False)
class AnomalyTracker:
    """The thresholds of one series, and its open anomaly. Public methods return a new tracker.

    The result does not depend on how the scores are divided among calls of `track_rows`. The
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
        scores = normal_scores[np.isfinite(normal_scores)]
        recent = np.full(baseline_rows - 1, UNKNOWN_SCORE)
        if len(scores):
            history = np.pad(scores, (len(recent), 0), "median")
            scores = scores - _compute_baselines(history, len(recent))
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

    def track_rows(self, scores: Floats) -> tuple[Self, Ints]:
        """Return the tracker after `scores`, and each row's age within its anomaly.

        The age is 1 at the row that opens an anomaly, and 0 outside one. A NaN counts as a low
        score, but is not learnt.
        """
        if len(scores) > MAX_BATCH_ROWS:
            tracker, earlier_ages = self.track_rows(scores[: len(scores) // 2])
            tracker, later_ages = tracker.track_rows(scores[len(scores) // 2 :])
            return tracker, np.concatenate([earlier_ages, later_ages])
        history = np.concatenate([self.recent, np.fmin(scores, UNKNOWN_SCORE)])
        baselines = _compute_baselines(history, len(self.recent))
        tracker = replace(self, recent=history[len(scores) :].copy())
        pending, ages = self.pending.tolist(), []
        for score, baseline in zip(scores.tolist(), baselines.tolist(), strict=True):
            if tracker.age:
                tracker._continue_anomaly(score - tracker.baseline, pending)
            if not tracker.age:
                tracker._test_score(score, baseline, pending)
            ages.append(tracker.age)
        tracker.pending = np.array(pending)
        return tracker, np.array(ages, np.intp)

    def _test_score(self, score: float, baseline: float, pending: list[float]) -> None:
        """Open an anomaly at this row, or learn from it."""
        opening = self.thresholds.opening
        baseline = baseline and min(baseline, MAX_BASELINE * max(opening, 0.0))
        if (excess := score - baseline) > opening:
            self.age, self.peak, self.baseline = 1, excess, baseline
        elif math.isfinite(excess):
            self._learn_score(excess, pending)

    def _continue_anomaly(self, excess: float, pending: list[float]) -> None:
        """Add a row to the open anomaly, or close that before the row."""
        opening, closing = self.thresholds
        if excess > closing or self.quiet_count < QUIET_ROWS:
            self.age, self.peak = self.age + 1, max(self.peak, excess)
            self.quiet_count = 0 if excess > closing else self.quiet_count + 1
            return
        if self.age - self.quiet_count < LASTING_ROWS:
            limit = opening + max(PEAK_HEADROOM * (opening - closing), 1.0)
            self._learn_score(min(self.peak, limit), pending)
        self.age = self.quiet_count = 0

    def _learn_score(self, score: float, pending: list[float]) -> None:
        pending.append(score)
        if len(pending) % BLOCK_ROWS:
            return
        if len(pending) // BLOCK_ROWS >= min(len(self.peaks), MIN_RECENT_PEAKS) // UPDATE_DIVISOR:
            new_peaks = np.reshape(pending, (-1, BLOCK_ROWS)).max(axis=1)
            self.peaks = np.concatenate([self.peaks, new_peaks])[-MAX_PEAKS:]
            self.thresholds = estimate_thresholds(self.peaks, self.interval_rows)
            pending.clear()


def _compute_baselines(history: Floats, earlier_count: int) -> Floats:
    """Return the median of each score and the `earlier_count` before it; zeros if that is 0."""
    if not earlier_count:
        return np.zeros(len(history))
    count = len(history) - earlier_count
    windows = np.array([history[lag : lag + count] for lag in range(earlier_count + 1)])
    windows.sort(axis=0)
    return np.asarray(windows[earlier_count // 2])
