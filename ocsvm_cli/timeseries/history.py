"""Fitting a time series, and scoring files that overlap or continue it."""

from dataclasses import dataclass, field, replace

import numpy as np

from ocsvm_cli.arrays import Bools, Dates, Floats, Ints
from ocsvm_cli.config.threshold import ThresholdConfig, WalkForwardConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.features.prices import RETURN_KINDS, count_reference_rows
from ocsvm_cli.features.timing import CLOCK, estimate_step
from ocsvm_cli.formatting import format_count
from ocsvm_cli.model.scores import (
    Predictions,
    Scores,
    apply_threshold,
    concatenate_scores,
    count_suppressed_alarms,
)
from ocsvm_cli.model.significance import compute_adaptive_levels
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.tables.panels import is_panel
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.alerts.state import WalkedRows
from ocsvm_cli.timeseries.alerts.tracker import LASTING_ROWS
from ocsvm_cli.timeseries.learner import Detector, Learner
from ocsvm_cli.timeseries.normality import find_minority_rows
from ocsvm_cli.timeseries.schedule import Schedule, create_schedule
from ocsvm_cli.timeseries.update.clock import add_row_dates, add_utc_offsets
from ocsvm_cli.timeseries.update.continuity import OtherRecordingError, has_price_features
from ocsvm_cli.timeseries.update.lookback import LookbackBuffer, MergedRows, MergeMode
from ocsvm_cli.timeseries.update.plan import plan_update
from ocsvm_cli.timeseries.view_learner import ViewLearner
from ocsvm_cli.timeseries.views.scores import get_alert_scores
from ocsvm_cli.timeseries.walk_forward import MIN_TRAINING_ROWS, Walk, start_walk

WEEK = np.timedelta64(7, "D")


@dataclass(frozen=True, eq=False)
class History[M: Detector]:
    """The state of one time series. Its size does not depend on the number of rows seen."""

    lookback: LookbackBuffer
    walk: Walk[M]
    first_date: str
    budget_factor: float = 1.0
    """The adaptive level at the first row of the walk's log, as a multiple of the rate."""
    is_dated: bool = True
    """Without dates, the walk takes a row's number for its seconds since 1970."""

    @property
    def dates(self) -> Dates:
        """The instants of the latest rows."""
        return self.lookback.dates


@dataclass(frozen=True, eq=False)
class SeriesResult[M: Detector]:
    """The results for the rows of one file, and the state after them."""

    history: History[M]
    rows: Floats
    predictions: Predictions
    new_row_count: int
    walked: WalkedRows
    notes: tuple[str, ...] = ()
    previous_prices: dict[str, Floats] = field(default_factory=dict)
    """By the name of each return feature: the raw price that a row's return starts from."""


def fit_series[M: Detector](
    learner: Learner[M],
    table: Table,
    walk_config: WalkForwardConfig | Schedule,
    threshold: ThresholdConfig,
    progress: Progress = skip_progress,
    *,
    is_clean: bool = False,
    rows: Floats | None = None,
) -> SeriesResult[M]:
    """Walk forward through `table` from its first row. If `is_clean`, all its rows are normal.

    `rows` is its feature matrix, if another detector's walk has computed that already.
    """
    if not (is_dated := table.dates is not None):
        table = add_row_dates(table)
    if learner.feature_specs[-1].name == CLOCK:
        table = add_utc_offsets(table)
    assert table.dates is not None
    step = estimate_step(table.dates)
    rows, previous_prices = _compute_rows(learner, table, step, 0) if rows is None else (rows, {})
    indices = np.flatnonzero(learner.find_scorable_rows(rows))
    schedule = walk_config
    if not isinstance(schedule, Schedule):
        schedule = replace(
            create_schedule(schedule, len(table), len(indices)),
            is_multiscale=isinstance(learner, ViewLearner),
            training_count=len(indices),
            is_training_clean=is_clean,
            rescored_count=count_reference_rows(learner.feature_specs, step, is_panel(table)),
        )
    weights = np.ones(len(table)) if table.weights is None else table.weights.copy()
    first, later = np.split(indices, [schedule.first_count])
    is_minority = np.zeros(len(first), bool)
    if not (schedule.is_training_clean or has_price_features(learner.feature_specs)):
        specs = learner.feature_specs  # a seasonal median would spread a fault to other rows
        measured = [i for i in learner.list_measured_features() if not specs[i].period]
        is_minority = find_minority_rows(rows[first][:, measured])
        weights[first[is_minority]] = 0.0
    if (usable_count := np.count_nonzero(weights[first] > 0)) < MIN_TRAINING_ROWS:
        raise InputError(
            f"A time series needs at least {MIN_TRAINING_ROWS} rows to train on, and has "
            f"{usable_count} of {format_count(len(table), 'row')}. A row counts if its weight is "
            "positive and it has the earlier rows that its features need."
        )
    walk, first_scores = start_walk(
        learner, schedule, table.dates[first], rows[first], weights[first]
    )
    # A slice avoids copying features and scores, unless a gap has left later rows unscorable.
    is_contiguous = len(later) and later[0] + len(later) == len(rows)
    walked = slice(later[0], None) if is_contiguous else later
    all_scores, levels = learner.create_unscored(len(rows)), np.full(len(rows), np.nan)
    scores = all_scores.select_rows(walked)
    walk, states = walk.advance_rows(
        learner, table.dates[walked], rows[walked], weights[walked], scores, progress
    )
    all_scores.assign_rows(walked, scores)
    if not schedule.hides_first_window:
        all_scores.assign_rows(first, first_scores)
    lookback = LookbackBuffer.create_buffer(table, learner.feature_specs, step)
    history = History(lookback, walk, str(table.dates[0]), is_dated=is_dated)
    if _is_budgeted(threshold):
        history, walked_levels = _compute_budget_levels(history, scores, len(first), threshold.rate)
        levels[later] = walked_levels
    predictions = _flag_rows(all_scores, levels, threshold)
    first_alert_scores, states = get_alert_scores(first_scores), np.r_[np.zeros_like(first), states]
    walked_rows = WalkedRows(
        0,
        table.dates[indices],
        indices,
        np.append(first_alert_scores, get_alert_scores(scores)),
        states,
        table.dates,
        first_alert_scores[weights[first] > 0],
    )
    notes = _describe_minority(table, first[is_minority], is_dated=is_dated)
    return SeriesResult(history, rows, predictions, len(table), walked_rows, notes, previous_prices)


def score_series[M: Detector](
    learner: Learner[M],
    history: History[M],
    table: Table,
    threshold: ThresholdConfig,
    progress: Progress = skip_progress,
    mode: MergeMode = MergeMode.FILE,
) -> SeriesResult[M]:
    """Score the file `table`, and advance `history` through its new and corrected rows.

    Rows that the history holds keep their results.
    """
    if not history.is_dated:
        table = add_row_dates(table, history.lookback, mode)
    if CLOCK in history.lookback.columns:
        table = add_utc_offsets(table, history.lookback.columns[CLOCK][-1])
    try:
        merged = history.lookback.merge_file(table, learner.feature_specs, mode)
    except OtherRecordingError:
        if MergeMode.UPDATE in mode:
            raise
        return _score_other_recording(learner, history, table, threshold, progress)
    assert merged.table.dates is not None
    start = int(merged.file_indices[0])
    rows, previous_prices = _compute_rows(learner, merged.table, history.lookback.step, start)
    dates, file_indices = merged.table.dates[start:], merged.file_indices - start
    is_scorable, weights = learner.find_scorable_rows(rows), np.ones(len(rows))
    if table.weights is not None:
        weights[file_indices] = table.weights
    plan = plan_update(learner, history.walk, merged, rows, is_scorable)
    walk, walked = history.walk, np.flatnonzero(is_scorable[plan.walk_start :])
    walked += plan.walk_start
    if plan.kept_count < walk.memory.row_count:
        walk = walk.restore_state(learner, plan.kept_count)
    memory, first_count = walk.memory, walk.schedule.first_count
    new_scores = learner.create_unscored(len(walked))
    walk, states = walk.advance_rows(
        learner, dates[walked], rows[walked], weights[walked], new_scores, progress
    )

    scores, levels = learner.create_unscored(len(rows)), np.full(len(rows), np.nan)
    scores.assign_rows(walked, new_scores)
    recalled = np.flatnonzero(plan.log_indices >= 0)
    log_indices = plan.log_indices[recalled]
    if len(recalled):
        scores.assign_rows(recalled, memory.log.scores.select_rows(log_indices))
        rows[recalled] = memory.log.rows[log_indices]
        if walk.schedule.hides_first_window:
            hidden = recalled[log_indices + memory.log_start < first_count]
            scores.assign_rows(hidden, learner.create_unscored(len(hidden)))
    if len(rescored := np.flatnonzero(plan.is_rescored)):
        span = rescored[0] + np.flatnonzero(is_scorable[rescored[0] : rescored[-1] + 1])
        span_scores = learner.score_rows(history.walk.scorer, rows[span])
        scores.assign_rows(rescored, span_scores.select_rows(plan.is_rescored[span]))
    lookback = history.lookback.replace_rows(merged.table, learner.feature_specs)
    updated = replace(history, lookback=lookback, walk=walk)
    if _is_budgeted(threshold):
        skipped_count = max(first_count - memory.log_start, 0)
        sequence = [memory.log.scores.select_rows(slice(skipped_count, None)), new_scores]
        first_number = memory.log_start + skipped_count
        updated, budget = _compute_budget_levels(
            updated, concatenate_scores(sequence), first_number, threshold.rate
        )
        budget = np.concatenate([np.full(skipped_count, np.nan), budget])
        levels[recalled], levels[walked] = budget[log_indices], budget[len(memory.log) :]

    predictions = _flag_rows(scores.select_rows(file_indices), levels[file_indices], threshold)
    new_row_count = len(merged.table) - merged.known_count
    notes = [*merged.table.notes, *_describe_update(merged, plan.changed_count, history)]
    if _is_budgeted(threshold) and (count := count_suppressed_alarms(predictions, threshold)):
        notes.append(f"threshold.adaptive suppressed {format_count(count, 'alarm')}.")
    if (is_evicted := plan.is_evicted[file_indices]).any():
        notes += _score_evicted_rows(learner, history, table, threshold, is_evicted, predictions)
    previous_prices = {name: prices[file_indices] for name, prices in previous_prices.items()}
    positions = np.full(len(rows), -1)
    positions[file_indices] = np.arange(len(table))
    walked_rows = WalkedRows(
        memory.row_count,
        dates[walked],
        positions[walked],
        get_alert_scores(new_scores),
        states,
        dates[file_indices],
    )
    return SeriesResult(
        updated,
        rows[file_indices],
        predictions,
        new_row_count,
        walked_rows,
        tuple(notes),
        previous_prices,
    )


def _score_other_recording[M: Detector](
    learner: Learner[M],
    history: History[M],
    table: Table,
    threshold: ThresholdConfig,
    progress: Progress,
) -> SeriesResult[M]:
    """Score `table` as if it followed `history` after a break. Whole weeks keep its seasons."""
    assert table.dates is not None
    shift = ((history.dates[-1] - table.dates[0]) // WEEK + 2) * WEEK
    result = score_series(
        learner, history, replace(table, dates=table.dates + shift), threshold, progress
    )
    note = (
        f"{table.source} has other values at the model's timestamps, so it is scored as another "
        "recording, with its own lookback."
    )
    return replace(result, history=history, new_row_count=0, notes=(note,))


def _compute_rows[M: Detector](
    learner: Learner[M], table: Table, step: float, start: int
) -> tuple[Floats, dict[str, Floats]]:
    """Return the feature rows from `start` on, and the previous prices of their returns."""
    specs = learner.feature_specs
    lags = [f.model_copy(update={"kind": "lag"}) for f in specs if f.kind in RETURN_KINDS]
    matrix = compute_feature_rows(table, [*specs, *lags], step, start)
    prices = {str(lag.name): matrix[:, index] for index, lag in enumerate(lags, len(specs))}
    return np.ascontiguousarray(matrix[:, : len(specs)]), prices


def _is_budgeted(threshold: ThresholdConfig) -> bool:
    return threshold.adaptive and threshold.rule == "calibrated" and threshold.fdr is None


def _compute_budget_levels[M: Detector](
    history: History[M], scores: Scores, first_number: int, rate: float
) -> tuple[History[M], Floats]:
    """Return the adaptive levels of the walk's rows from `first_number` on, with `scores`."""
    initial_level = history.budget_factor * rate
    levels = compute_adaptive_levels(scores.p_value, scores.min_p_value, rate, initial_level)
    if (offset := history.walk.memory.log_start - first_number) > 0:
        history = replace(history, budget_factor=float(levels[offset] / rate))
    return history, levels[:-1]


def _flag_rows(scores: Scores, levels: Floats, threshold: ThresholdConfig) -> Predictions:
    """Apply `threshold`, but use the adaptive `levels` where they are not NaN."""
    predictions = apply_threshold(scores, threshold)
    if _is_budgeted(threshold):
        levels = np.where(np.isnan(levels + predictions.level), predictions.level, levels)
        return Predictions(scores, levels, scores.p_value <= levels)
    return predictions


def _describe_update[M: Detector](
    merged: MergedRows, changed_count: int, history: History[M]
) -> list[str]:
    notes = []
    if changed_count:
        rows = format_count(changed_count, "known row")
        notes.append(f"Scored anew, because values or the rows before them have changed: {rows}.")
    assert merged.table.dates is not None
    first_date = history.dates[0]  # a row that arrives late is new, too
    if (merged.table.dates > first_date).sum() == (history.dates > first_date).sum() and (
        len(merged.table) == merged.known_count
    ):
        last_date = history.dates[-1]
        last_row = last_date if history.is_dated else f"row {last_date.astype(int)}"
        notes.append(f"{merged.table.source} has no new rows: the model's last is {last_row}.")
    return notes


def _describe_minority(table: Table, indices: Ints, *, is_dated: bool) -> tuple[str, ...]:
    """Return a note on a state that the first window holds for long, and that is not learnt."""
    if len(indices) < LASTING_ROWS:
        return ()
    assert table.dates is not None
    first, last = (table.dates[i] if is_dated else f"row {i}" for i in indices[[0, -1]])
    return (
        f"The training rows start with a shift: {len(indices):,} rows from {first} to {last} are "
        "far from the majority of the first window, and are not learnt.",
    )


def _score_evicted_rows[M: Detector](
    learner: Learner[M],
    history: History[M],
    table: Table,
    threshold: ThresholdConfig,
    is_evicted: Bools,
    predictions: Predictions,
) -> list[str]:
    """Give the rows that are older than the log their results in the walk, if `table` allows it."""
    assert table.dates is not None
    indices: Ints = np.flatnonzero(is_evicted)
    schedule = history.walk.schedule
    # Only rows that the model still holds can show that the file is its own history.
    is_history = (
        table.dates[0] == np.datetime64(history.first_date) and table.dates[-1] >= history.dates[0]
    )
    if is_history and len(table) >= schedule.first_count:
        stop = indices[-1] + 1 + schedule.first_count + history.lookback.required_row_count
        replay = fit_series(learner, table.select_rows(slice(stop)), schedule, threshold)
        predictions.assign_rows(indices, replay.predictions.select_rows(indices))
        return []
    return [
        f"{format_count(len(indices), 'row')} older than the model's recent rows: scored by the "
        "current fit, which has seen later ones. For their results in the walk forward, score the "
        "whole history."
    ]
