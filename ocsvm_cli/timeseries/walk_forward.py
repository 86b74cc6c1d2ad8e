"""Walking forward: each row is scored by a model of earlier rows, against their scores.

A batch run, `fit` then `score`, the daily job and the stream all advance the same `Walk`.
"""

from dataclasses import dataclass, replace

import numpy as np

from ocsvm_cli.arrays import Dates, Floats, Ints
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.timeseries.alerts.alert import convert_to_times
from ocsvm_cli.timeseries.alerts.anomalies import ACCEPTED_SHIFT, OPEN_SHIFT, RevisableTracker
from ocsvm_cli.timeseries.alerts.tracker import LASTING_ROWS, QUIET_ROWS, AnomalyTracker
from ocsvm_cli.timeseries.learner import Detector, Learner, Scorer
from ocsvm_cli.timeseries.memory import Memory, RowLog, Sample
from ocsvm_cli.timeseries.normality import LEARNING_INTERVAL, is_recurring
from ocsvm_cli.timeseries.schedule import MAX_REFIT_PERIOD, Schedule
from ocsvm_cli.timeseries.view_learner import ViewLearner
from ocsvm_cli.timeseries.views.scores import get_learning_scores

MIN_TRAINING_ROWS = 5
MIN_STATE_ROWS = 20
"""A new state of fewer rows joins the earlier rows, and does not replace them."""


@dataclass(frozen=True, eq=False)
class EarlierState[M: Detector]:
    """What was normal before an open shift. It goes on scoring, to notice its own return."""

    scorer: Scorer[M]
    tracker: AnomalyTracker
    """Its anomaly is still open."""
    training: Sample
    reference: Sample


@dataclass(frozen=True, eq=False)
class Walk[M: Detector]:
    """The state of a walk forward after some rows."""

    schedule: Schedule
    memory: Memory
    scorer: Scorer[M]
    refit_count: int
    """The number of rows that had been seen when `scorer` was fitted."""
    next_refit: int
    anomalies: RevisableTracker
    """Decides what is learnt, at a fixed false-alert interval."""
    earlier: EarlierState[M] | None = None

    def advance_rows(
        self,
        learner: Learner[M],
        dates: Dates,
        rows: Floats,
        weights: Floats,
        scores: Scores,
        progress: Progress = skip_progress,
    ) -> tuple[Walk[M], Ints]:
        """Fill `scores` for the next `rows`. Return the new state, and their shift states."""
        walk, start, states = self, 0, np.zeros(len(rows), np.intp)
        while start < len(rows):
            if (remaining_count := walk.next_refit - walk.memory.row_count) <= 0:
                walk = walk._refit_scorer(learner, is_due=True)
                continue
            block = slice(start, start + min(remaining_count, learner.block_rows))
            was_shifted = walk.earlier is not None
            walk, part, state = walk._advance_block(
                learner, dates[block], rows[block], weights[block]
            )
            block, start = slice(start, start + len(part)), start + len(part)
            scores.assign_rows(block, part)
            states[block], states[start - 1] = was_shifted * OPEN_SHIFT, state
            progress("Walking forward", start / len(rows))
        return walk, states

    def restore_state(self, learner: Learner[M], row_count: int) -> Walk[M]:
        """Return the state after the first `row_count` rows, so that later ones can be revised."""
        memory = self.memory.truncate_log(row_count)
        dropped_count = self.memory.row_count - row_count
        schedule = replace(self.schedule, first_count=min(self.schedule.first_count, row_count))
        anomalies = self.anomalies.truncate_rows(self.anomalies.row_count - dropped_count)
        walk = replace(self, schedule=schedule, memory=memory, anomalies=anomalies)
        if row_count >= self.refit_count or schedule.is_frozen:
            return walk
        refit_count = max(schedule.find_last_refit(row_count), memory.log_start + 1)
        previous = replace(walk, memory=memory.truncate_log(refit_count))
        anomalies = anomalies.truncate_rows(anomalies.row_count - (row_count - refit_count))
        scorer = replace(previous, anomalies=anomalies)._refit_scorer(learner).scorer.expire_fit()
        next_refit = min(schedule.find_next_refit(refit_count), self.refit_count)
        return replace(walk, scorer=scorer, refit_count=refit_count, next_refit=next_refit)

    def accept_state(self, learner: Learner[M], row_count: int = 0) -> Walk[M]:
        """Take an open shift, and the open anomaly or the last `row_count` rows, as normal."""
        walk = self
        if row_count := max(row_count, self.anomalies.tracker.age):
            walk = self._learn_rows(learner, row_count, replaces_state=True)
        return replace(walk, earlier=None)

    def _advance_block(
        self, learner: Learner[M], dates: Dates, rows: Floats, weights: Floats
    ) -> tuple[Walk[M], Scores, int]:
        """Score rows up to the first that changes what is normal. Also return its shift state."""
        earlier = self.earlier
        scores = learner.score_rows(self.scorer, rows, self.memory)
        numbers, is_last = np.arange(len(rows)) + self.memory.row_count, np.zeros(len(rows), bool)
        if earlier:
            old = learner.score_rows(earlier.scorer, rows, self.memory)
            # Both states are normal meanwhile, so that the return is no anomaly.
            scores.assign_rows(is_old := old.score < scores.score, old.select_rows(is_old))
            tracker, old_ages = earlier.tracker.track_rows(get_learning_scores(old))
            is_last = old_ages <= 1
        times, age = convert_to_times(dates), self.anomalies.tracker.age
        anomalies, ages = self.anomalies.track_rows(times, get_learning_scores(scores))
        previous_ages = np.append(age, ages[:-1])
        has_ended = (ages <= previous_ages) & (previous_ages - QUIET_ROWS >= LASTING_ROWS)
        is_shift = self.schedule.find_shifts(numbers, ages)
        is_last |= (has_ended | is_shift) & (not self.schedule.is_frozen)
        if (count := int(is_last.argmax()) + 1 if is_last.any() else len(rows)) < len(rows):
            scores = scores.select_rows(slice(count))
            anomalies = self.anomalies.track_rows(times[:count], get_learning_scores(scores))[0]
            if earlier:
                tracker = earlier.tracker.track_rows(get_learning_scores(old)[:count])[0]
        log = RowLog(dates[:count], rows[:count], weights[:count], scores)
        walk = replace(self, memory=self._append_log(log), anomalies=anomalies)
        if earlier:
            walk = replace(walk, earlier=replace(earlier, tracker=tracker))
            if tracker.age <= 1:
                return walk._restore_earlier_state(), scores, 0
        if is_last[count - 1] and is_shift[count - 1]:
            walk, state = walk._learn_shift(learner)
            return walk, scores, state
        if is_last[count - 1]:
            walk = walk._end_anomaly(learner, int(previous_ages[count - 1]))
        return walk, scores, OPEN_SHIFT * (earlier is not None)

    def _end_anomaly(self, learner: Learner[M], row_count: int) -> Walk[M]:
        """Record the lasting anomaly that has just ended. If it is usual at its time, learn it."""
        walk = replace(self, memory=self.memory.record_anomaly(row_count + 1))
        if self.schedule.is_multiscale and walk._is_recurring():
            return walk._learn_rows(learner, row_count + 1, replaces_state=False)
        return walk

    def _is_recurring(self) -> bool:
        return is_recurring(self.memory.anomalies, is_dated=self.schedule.is_dated)

    def _learn_shift(self, learner: Learner[M]) -> tuple[Walk[M], int]:
        """Learn the open anomaly. Return the walk, and the shift state of its last row."""
        tracker, numbers = self.anomalies.tracker, np.array([self.memory.row_count - 1])
        walk = replace(self, memory=self.memory.record_anomaly(tracker.age))
        if self.schedule.has_outlasted(numbers, np.array([tracker.age]))[0]:
            walk = walk._learn_rows(learner, tracker.age, replaces_state=False)
            return replace(walk, earlier=None), ACCEPTED_SHIFT
        if walk._is_recurring():
            walk = walk._learn_rows(learner, tracker.age, replaces_state=False)
            return walk, OPEN_SHIFT * (walk.earlier is not None)
        samples = walk.memory.collect_samples(self.schedule, tracker.age)[0]
        earlier = EarlierState(self.scorer, tracker, samples.training, samples.reference)
        walk = walk._learn_rows(learner, tracker.age, replaces_state=True)
        return replace(walk, earlier=self.earlier or earlier), OPEN_SHIFT

    def _learn_rows(self, learner: Learner[M], row_count: int, *, replaces_state: bool) -> Walk[M]:
        """Refit with the last `row_count` rows as normal: beside the earlier rows, or alone."""
        log, memory = self.memory.log.select_rows(slice(-row_count, None)), self.memory
        numbers = np.arange(memory.row_count - len(log), memory.row_count)
        is_learnable = (log.weights > 0) & ~np.isinf(log.rows).any(axis=1)
        new = Sample(log.rows, log.weights, numbers).select_rows(is_learnable)
        if replaces_state and len(new.values) >= MIN_STATE_ROWS:
            scores = learner.score_out_of_fold(log.dates, log.rows, log.weights).score
            is_counted = is_learnable & ~np.isnan(scores)
            reference = Sample(scores, log.weights, numbers).select_rows(is_counted)
            memory = replace(memory.replace_samples(new, reference), state_start=int(numbers[0]))
        else:
            samples = memory.collect_samples(self.schedule, row_count)[0]
            training = samples.training.select_rows(samples.training.row_numbers < numbers[0])
            memory = memory.replace_samples(training.append_rows(new), samples.reference)
        walk = replace(self, memory=memory)._restart_tracker(self.anomalies.tracker)
        return walk._refit_scorer(learner)

    def _restore_earlier_state(self) -> Walk[M]:
        """Close the open shift, and forget its rows."""
        earlier = self.earlier
        assert earlier is not None
        memory = self.memory.replace_samples(earlier.training, earlier.reference)
        walk = replace(self, memory=replace(memory, state_start=0), scorer=earlier.scorer)
        return replace(walk._restart_tracker(earlier.tracker), earlier=None)

    def _restart_tracker(self, tracker: AnomalyTracker) -> Walk[M]:
        count, times = self.anomalies.row_count, self.anomalies.times
        anomalies = RevisableTracker.from_tracker(tracker.close_anomaly(), count, times)
        return replace(self, anomalies=anomalies)

    def _refit_scorer(self, learner: Learner[M], *, is_due: bool = False) -> Walk[M]:
        """On schedule, views that have not expired only get a new reference."""
        samples, memory = self.memory.collect_samples(self.schedule, self.anomalies.tracker.age)
        scorer = self.scorer
        if len(samples.training.values) >= MIN_TRAINING_ROWS:
            scorer = learner.fit_scorer(samples, memory, scorer if is_due else None)
        next_refit = self.schedule.find_next_refit(memory.row_count, memory.state_start)
        return replace(
            self, memory=memory, scorer=scorer, refit_count=memory.row_count, next_refit=next_refit
        )

    def _append_log(self, later: RowLog) -> Memory:
        """A frozen walk has no refit at which to drop old rows, so it drops them here."""
        log = self.memory.log.append_rows(later)
        excess = len(log) - self.schedule.retained_count
        if not self.schedule.is_frozen or excess < MAX_REFIT_PERIOD:
            return replace(self.memory, log=log)
        log_start = self.memory.log_start + excess
        return replace(self.memory, log=log.select_rows(slice(excess, None)), log_start=log_start)


def start_walk[M: Detector](
    learner: Learner[M], schedule: Schedule, dates: Dates, rows: Floats, weights: Floats
) -> tuple[Walk[M], Scores]:
    """Fit the first window, `rows`. Return the state after it, and its out-of-fold scores."""
    scores = learner.score_out_of_fold(dates, rows, weights)
    memory, count = Memory.create_from_log(RowLog(dates, rows, weights, scores)), len(rows)
    anomalies, (samples, memory) = start_tracker(memory), memory.collect_samples(schedule, 0)
    if isinstance(learner, ViewLearner) and not schedule.hides_first_window:
        samples = samples._replace(reference=learner.raise_reference(samples, dates))
        memory = memory.replace_samples(samples.training, samples.reference)
    scorer = learner.fit_scorer(samples, memory, None)
    if schedule.is_frozen:
        memory = replace(memory, training=memory.training.select_rows(slice(0)))
    next_refit = schedule.find_next_refit(count)
    return Walk(schedule, memory, scorer, count, next_refit, anomalies), scores


def start_tracker(memory: Memory) -> RevisableTracker:
    """Return the tracker that decides what is learnt, from the logged rows that have a weight."""
    scores, times = get_learning_scores(memory.log.scores), convert_to_times(memory.log.dates)
    tracker = AnomalyTracker.from_scores(scores[memory.log.weights > 0], LEARNING_INTERVAL)
    return RevisableTracker.from_tracker(tracker, memory.row_count, times)
