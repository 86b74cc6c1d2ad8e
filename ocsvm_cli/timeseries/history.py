"""The state of one time series, and advancing it by the merge plan of a file."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.config.threshold import ThresholdConfig, WalkForwardConfig
from ocsvm_cli.features.timing import CLOCK
from ocsvm_cli.formatting import format_count
from ocsvm_cli.model.scores import (
    Predictions,
    apply_threshold,
    compute_adaptive_levels,
    count_suppressed_alarms,
)
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.learner import Detector, Learner
from ocsvm_cli.timeseries.schedule import Schedule
from ocsvm_cli.timeseries.update import FeatureRows, MergeMode
from ocsvm_cli.timeseries.update.continuity import OtherRecordingError
from ocsvm_cli.timeseries.update.lookback import LookbackBuffer
from ocsvm_cli.timeseries.update.plan import MergePlan, plan_update
from ocsvm_cli.timeseries.walk_forward import Walk
lazy from ocsvm_cli.timeseries.first_window import create_initial_plan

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


class SeriesResult[M: Detector](NamedTuple):
    """The results for the rows of one file, and the state after them."""

    history: History[M]
    rows: Floats
    predictions: Predictions
    previous_prices: dict[str, Floats]
    notes: tuple[str, ...]
    plan: MergePlan[M]
    """With the scores of the walk."""
    shift_states: Ints
    """For each row of `plan`, as `Walk.advance_rows` returns them."""


def fit_series[M: Detector](
    learner: Learner[M],
    table: Table,
    schedule: WalkForwardConfig | Schedule,
    threshold: ThresholdConfig,
    progress: Progress = skip_progress,
    *,
    is_clean: bool = False,
) -> SeriesResult[M]:
    """Walk forward through `table` from its first row. If `is_clean`, all its rows are normal."""
    if not (is_dated := table.dates is not None):
        table = _number_rows(table, 0)
    if learner.feature_specs[-1].name == CLOCK:
        table = _add_utc_offsets(table, 0.0)
    plan = create_initial_plan(learner, table, schedule, is_clean=is_clean, is_dated=is_dated)
    history = History(plan.lookback, plan.walk, str(plan.log.dates[0]), is_dated=is_dated)
    return _apply_plan(learner, history, plan, threshold, progress)


def score_series[M: Detector](
    learner: Learner[M],
    history: History[M],
    table: Table,
    threshold: ThresholdConfig,
    progress: Progress = skip_progress,
    mode: MergeMode = MergeMode.FILE,
    features: FeatureRows | None = None,
) -> SeriesResult[M]:
    """Score the file `table`, and advance `history` through its new and corrected rows."""
    lookback = history.lookback
    if not history.is_dated:
        table = _number_rows(table, _find_first_number(table, lookback, mode))
    if CLOCK in lookback.columns:
        table = _add_utc_offsets(table, lookback.columns[CLOCK][-1])
    assert table.dates is not None
    try:
        plan = plan_update(learner, history.walk, lookback, table, mode, features)
    except OtherRecordingError:
        if MergeMode.UPDATE in mode:
            raise
        # It is scored as if it followed after a break. Whole weeks keep its seasons.
        shift = ((lookback.dates[-1] - table.dates[0]) // WEEK + 2) * WEEK
        shifted = replace(table, dates=table.dates + shift)
        note = (
            f"{table.source} has other values at the model's timestamps, so it is scored as "
            "another recording, with its own lookback."
        )
        result = score_series(learner, history, shifted, threshold, progress)
        return result._replace(history=history, notes=(note,))
    result = _apply_plan(learner, history, plan, threshold, progress)
    notes, predictions = list(result.notes), result.predictions
    if not plan.has_new_rows:
        last_date = lookback.dates[-1]
        last_row = last_date if history.is_dated else f"row {last_date.astype(int)}"
        notes.append(f"{table.source} has no new rows: the model's last is {last_row}.")
    if _is_budgeted(threshold) and (count := count_suppressed_alarms(predictions, threshold)):
        notes.append(f"threshold.adaptive suppressed {format_count(count, 'alarm')}.")
    if table.dates[0] < history.walk.memory.log.dates[0]:
        notes += _replay_evicted_rows(learner, history, table, threshold, result)
    return result._replace(notes=tuple(notes))


def _apply_plan[M: Detector](
    learner: Learner[M],
    history: History[M],
    plan: MergePlan[M],
    threshold: ThresholdConfig,
    progress: Progress,
) -> SeriesResult[M]:
    log = plan.log
    done_count = plan.walk.memory.row_count - plan.kept_count
    pending = _convert_to_slice(plan.walked_indices[done_count:])
    new = log.select_rows(pending)
    states = np.zeros(len(log), np.intp)
    walk, states[pending] = plan.walk.advance_rows(
        learner, new.dates, new.rows, new.weights, new.scores, progress
    )
    log.scores.assign_rows(pending, new.scores)
    history = replace(history, lookback=plan.lookback, walk=walk)
    in_file = _convert_to_slice(plan.file_indices)
    file_log = log.select_rows(in_file)
    predictions = apply_threshold(file_log.scores, threshold)
    if _is_budgeted(threshold):
        history, levels = _compute_budget_levels(history, plan, pending, threshold.rate)
        is_fixed = np.isnan(levels[in_file] + predictions.level)
        levels = np.where(is_fixed, predictions.level, levels[in_file])
        predictions = Predictions(file_log.scores, levels, file_log.scores.p_value <= levels)
    previous_prices = {name: prices[in_file] for name, prices in plan.previous_prices.items()}
    return SeriesResult(
        history, file_log.rows, predictions, previous_prices, plan.notes, plan, states
    )


def _is_budgeted(threshold: ThresholdConfig) -> bool:
    return threshold.adaptive and threshold.rule == "calibrated" and threshold.fdr is None


def _compute_budget_levels[M: Detector](
    history: History[M], plan: MergePlan[M], pending: Ints | slice, rate: float
) -> tuple[History[M], Floats]:
    """Return `history` with its new factor, and the adaptive level of each row of `plan`, or NaN.

    The budget runs through the logged rows after the first window, and then the `pending` rows.
    """
    memory, scores = plan.walk.memory, plan.log.scores
    skipped_count = max(plan.walk.schedule.first_count - memory.log_start, 0)
    p_values = np.append(memory.log.scores.p_value, scores.p_value[pending])
    min_p_values = np.append(memory.log.scores.min_p_value, scores.min_p_value[pending])
    budget = np.full(len(p_values) + 1, np.nan)
    budget[skipped_count:] = compute_adaptive_levels(
        p_values[skipped_count:], min_p_values[skipped_count:], rate, history.budget_factor * rate
    )
    if (dropped_count := history.walk.memory.log_start - memory.log_start) > skipped_count:
        history = replace(history, budget_factor=float(budget[dropped_count] / rate))
    levels = np.where(plan.recalled_indices >= 0, budget[plan.recalled_indices], np.nan)
    levels[pending] = budget[len(memory.log) : -1]
    return history, levels


def _replay_evicted_rows[M: Detector](
    learner: Learner[M],
    history: History[M],
    table: Table,
    threshold: ThresholdConfig,
    result: SeriesResult[M],
) -> list[str]:
    """Give the rows that are older than the log their results in the walk, if `table` allows it."""
    assert table.dates is not None
    walk, lookback = history.walk, history.lookback
    is_evicted = (table.dates < walk.memory.log.dates[0]) & learner.find_scorable_rows(result.rows)
    if not len(indices := np.flatnonzero(is_evicted)):
        return []
    # Only rows that the model still holds can show that the file is its own history.
    is_history = table.dates[0] == np.datetime64(history.first_date)
    is_history &= table.dates[-1] >= lookback.dates[0]
    if is_history and len(table) >= walk.schedule.first_count:
        stop = indices[-1] + 1 + walk.schedule.first_count + lookback.required_row_count
        replay = fit_series(learner, table.select_rows(slice(stop)), walk.schedule, threshold)
        result.predictions.assign_rows(indices, replay.predictions.select_rows(indices))
        return []
    return [
        f"{format_count(len(indices), 'row')} older than the model's recent rows: scored by the "
        "current fit, which has seen later ones. For their results in the walk forward, score the "
        "whole history."
    ]


def _convert_to_slice(indices: Ints) -> Ints | slice:
    """Return increasing `indices` as a slice if they are consecutive, which avoids copies."""
    is_consecutive = len(indices) and indices[-1] - indices[0] + 1 == len(indices)
    return slice(indices[0], indices[-1] + 1) if is_consecutive else indices


def _number_rows(table: Table, first_number: int) -> Table:
    dates = (np.arange(len(table)) + first_number).astype("datetime64[s]")
    return replace(table, dates=dates, date_texts=None)


def _find_first_number(table: Table, lookback: LookbackBuffer, mode: MergeMode) -> int:
    """An undated file that holds the buffer's rows at their own numbers is the whole series."""
    numbers = lookback.dates.astype("datetime64[s]").astype(np.intp)
    is_whole = MergeMode.APPEND not in mode and len(table) > numbers[-1]
    is_whole = is_whole and all(
        np.array_equal(table.get_column(name)[numbers], values, equal_nan=True)
        for name, values in lookback.columns.items()
    )
    return 0 if is_whole else int(numbers[-1]) + 1


def _add_utc_offsets(table: Table, last_offset: float) -> Table:
    """Return `table` with the column `CLOCK`. Rows without an offset keep `last_offset`."""
    if CLOCK in table.columns:
        return table
    offsets = np.full(len(table), last_offset) if table.utc_offsets is None else table.utc_offsets
    return replace(table, columns=table.columns | {CLOCK: offsets})
