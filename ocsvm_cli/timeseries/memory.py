"""The bounded memory of a walk: its recent rows in full, and a sample of the older ones."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Aligned, Dates, Floats, Ints, RowArrays
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.timeseries.alerts.alert import convert_to_times
from ocsvm_cli.timeseries.episodes import (
    RowSelection,
    find_lasting_episodes,
    select_normal_rows,
)
from ocsvm_cli.timeseries.schedule import Schedule
from ocsvm_cli.timeseries.views.tails import GOLDEN_RATIO

MAX_TRAINING_ROWS = 1000
RECENCY_ROWS = 500
"""A row's chance to be in the training sample is proportional to 1 / (its age + this)."""
MAX_REFERENCE_ROWS = 5000
"""Older rows in the reference; with the recent ones, the smallest p-value is about 0.00016."""
MAX_PROBE_ROWS = 200
SEGMENT_ROWS, MIN_SEGMENTS, MAX_SEGMENTS, MAX_SEGMENT_CELLS = 2048, 3, 16, 2**21
"""Views train on runs of consecutive rows: as many as hold this many feature values."""
MAX_ANOMALIES = 256


@dataclass(frozen=True, eq=False)
class RowLog(RowArrays):
    """Consecutive rows of a walk, with the scores that they got."""

    dates: Aligned[Dates]
    rows: Aligned[Floats]
    weights: Aligned[Floats]
    scores: Aligned[Scores]


@dataclass(frozen=True, eq=False)
class Sample(RowArrays):
    """Weighted values of some rows of a walk, oldest first."""

    values: Aligned[Floats]
    """Feature rows, or scores."""
    weights: Aligned[Floats]
    row_numbers: Aligned[Ints]


class RefitSamples(NamedTuple):
    """The input of one refit."""

    training: Sample
    reference: Sample
    probes: Floats
    """The feature rows behind some recent reference scores."""
    is_refit_required: bool
    """Whether the user has set the schedule, so that each refit fits the views."""
    rescored: Sample
    """For a price, the feature rows whose scores under the new fit are its reference."""


@dataclass(frozen=True, eq=False)
class Memory:
    """What a walk keeps of the rows so far."""

    log: RowLog
    log_start: int
    """The row number of the log's first row."""
    training: Sample
    """The normal rows from before the log that are still sampled."""
    reference: Sample
    """The latest reference scores from before the log."""
    episodes: Ints
    """The start and stop row numbers of the last lasting episodes that start before the log."""
    rescored: Sample
    """The rows before the log that `Schedule.rescored_count` covers."""
    anomalies: Ints = field(default_factory=lambda: np.empty((0, 4), np.intp))
    """The last lasting anomalies: start and stop row number, and first and last microsecond."""
    sampled_count: int = 0
    """Rows of the log before this number are already in the samples, or left out for good."""
    state_start: int = 0
    """The first row of the normal state, if that has replaced an earlier one."""

    @classmethod
    def create_from_log(cls, log: RowLog) -> Memory:
        """Return the memory of a walk that has seen only the rows of `log`."""
        empty, row_numbers = np.empty(0), np.empty(0, np.intp)
        training = Sample(log.rows[:0].copy(), empty, row_numbers)
        reference, episodes = Sample(empty, empty, row_numbers), np.empty((0, 2), np.intp)
        return cls(log, 0, training, reference, episodes, training)

    @property
    def row_count(self) -> int:
        """The number of rows seen."""
        return self.log_start + len(self.log)

    def truncate_log(self, row_count: int) -> Memory:
        """Return the memory without the rows from number `row_count` on."""
        memory = replace(
            self,
            log=self.log.select_rows(slice(row_count - self.log_start)),
            anomalies=self.anomalies[self.anomalies[:, 1] <= row_count],
        )
        if row_count >= self.sampled_count:
            return memory
        samples = (
            s.select_rows(s.row_numbers < row_count) for s in (self.training, self.reference)
        )
        return memory.replace_samples(*samples)

    def record_anomaly(self, row_count: int) -> Memory:
        """Return the memory with the last `row_count` rows as a lasting anomaly."""
        times = convert_to_times(self.log.dates[-row_count:][[0, -1]])
        anomaly = [self.row_count - row_count, self.row_count, *times]
        return replace(self, anomalies=np.vstack([self.anomalies, anomaly])[-MAX_ANOMALIES:])

    def replace_samples(self, training: Sample, reference: Sample) -> Memory:
        """Return the memory in which these samples stand for all rows so far."""
        return replace(self, training=training, reference=reference, sampled_count=self.row_count)

    def collect_samples(self, schedule: Schedule, open_count: int) -> tuple[RefitSamples, Memory]:
        """Return the samples of a refit now, and the compacted memory.

        The last `open_count` rows belong to an open anomaly.
        """
        log, episodes = self.log, self.episodes
        numbers = np.arange(self.log_start, self.row_count)
        is_counted = (log.weights > 0) & (numbers >= self.sampled_count)
        if schedule.is_multiscale:
            is_normal = numbers < self.row_count - open_count
            for start, stop in (self.anomalies[:, :2] - self.log_start).clip(0).tolist():
                is_normal[start:stop] = False
            is_normal |= schedule.is_training_clean & (numbers < schedule.training_count)
            selection = RowSelection(is_counted & is_normal, is_counted & is_normal)
        else:
            episodes = find_lasting_episodes(log.scores.p_value, self.log_start, episodes)
            scores = np.where(is_counted, log.scores.score, np.nan)
            selection = select_normal_rows(
                scores, episodes - self.log_start, self.reference.values, schedule.accept_after
            )
        logged_rows = Sample(log.rows, log.weights, numbers)
        logged_scores = Sample(log.scores.score, log.weights, numbers)
        training = self.training.append_rows(logged_rows.select_rows(selection.for_training))
        reference = self.reference.append_rows(logged_scores.select_rows(selection.for_reference))
        rescored = self.rescored.append_rows(logged_rows)
        first_number = max(self.row_count - schedule.rescored_count, self.state_start)
        rescored = rescored.select_rows(
            (rescored.row_numbers >= first_number) & (rescored.weights > 0)
        )
        memory = self._drop_old_rows(training, reference, episodes, schedule)
        memory = replace(
            memory, rescored=rescored.select_rows(rescored.row_numbers < memory.log_start)
        )
        indices = np.flatnonzero(selection.for_reference)
        probes = log.rows[indices[_sample_evenly(numbers[indices], 1.0, MAX_PROBE_ROWS)]]
        training = _subsample_training_rows(training, self.row_count, schedule)
        is_required = bool(schedule.config.refit_every)
        return RefitSamples(training, reference, probes, is_required, rescored), memory

    def _drop_old_rows(
        self, training: Sample, reference: Sample, episodes: Ints, schedule: Schedule
    ) -> Memory:
        if (dropped_count := len(self.log) - schedule.retained_count) <= 0:
            return self
        log_start = self.log_start + dropped_count
        stop = max(log_start, self.sampled_count)
        training = training.select_rows(slice(int(training.row_numbers.searchsorted(stop))))
        reference = reference.select_rows(reference.row_numbers < stop)
        return replace(
            self,
            log=self.log.select_rows(slice(dropped_count, None)),
            log_start=log_start,
            training=_subsample_training_rows(training, self.row_count, schedule),
            reference=reference.select_rows(slice(-MAX_REFERENCE_ROWS, None)),
            episodes=episodes[episodes[:, 0] < log_start][-1:],
        )


def select_segments(sample: Sample, row_count: int | None) -> Sample:
    """Return a bounded number of runs of `sample`: more of those near `row_count`, if given."""
    max_count = MAX_SEGMENT_CELLS // (SEGMENT_ROWS * sample.values.shape[1])
    max_count = min(max(max_count, MIN_SEGMENTS), MAX_SEGMENTS)
    segments = sample.row_numbers // SEGMENT_ROWS
    distinct = segments[np.diff(segments, prepend=-1) > 0]
    if len(distinct) <= max_count:
        return sample
    spacings = 1.0 if row_count is None else (row_count // SEGMENT_ROWS - distinct - 1.0).clip(0)
    return sample.select_rows(
        np.isin(segments, distinct[_sample_evenly(distinct, spacings, max_count)])
    )


def _subsample_training_rows(sample: Sample, row_count: int, schedule: Schedule) -> Sample:
    if schedule.is_frozen and schedule.is_multiscale:
        return select_segments(sample, None)
    if schedule.config.growing or schedule.is_frozen:
        return sample
    if schedule.config.window:
        return sample.select_rows(slice(-schedule.config.window, None))
    if schedule.is_multiscale:
        return select_segments(sample, row_count)
    spacings = (row_count - sample.row_numbers + RECENCY_ROWS).astype(float)
    return sample.select_rows(_sample_evenly(sample.row_numbers, spacings, MAX_TRAINING_ROWS))


def _sample_evenly(row_numbers: Ints, spacings: Floats | float, max_count: int) -> Ints:
    """Return at most `max_count` increasing indices, with a density inverse to `spacings`."""
    priorities = (row_numbers * GOLDEN_RATIO % 1) * spacings
    return np.sort(np.argsort(priorities, kind="stable")[:max_count])
