"""Deciding for each row of a file whether it is recalled, scored again or walked through."""

from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.features.formulas import resolve_window
from ocsvm_cli.timeseries.learner import Detector, Learner
from ocsvm_cli.timeseries.update.lookback import REVISABLE_ROWS, MergedRows, match_dates
from ocsvm_cli.timeseries.walk_forward import MIN_TRAINING_ROWS, Walk

ROUNDING_TOLERANCE, ADJUSTMENT_TOLERANCE = 1e-4, 0.05
"""In interquartile ranges. A vendor's new adjustment moves every past return by its rounding."""


class UpdatePlan(NamedTuple):
    """The arrays cover the merged rows from the file's first row on."""

    walk_start: int
    """The first of those rows to walk through: a recent correction, or else the first new row."""
    kept_count: int
    """How many rows of the walk come before that row."""
    log_indices: Ints
    """The log's entry for each row that keeps its result; else −1."""
    is_rescored: Bools
    """Earlier rows without a valid entry, which the current fit scores."""
    is_evicted: Bools
    """Rows that are older than the log."""
    changed_count: int


def plan_update[M: Detector](
    learner: Learner[M], walk: Walk[M], merged: MergedRows, rows: Floats, is_scorable: Bools
) -> UpdatePlan:
    """Compare `rows`, the features of `merged` from the file's first row on, with the log."""
    assert merged.table.dates is not None
    log, start = walk.memory.log, int(merged.file_indices[0])
    dates, known_count = merged.table.dates[start:], max(merged.known_count - start, 0)
    log_indices, is_rescored = np.full(len(rows), -1), np.zeros(len(rows), bool)
    kept_count = walk.memory.row_count
    last_date = merged.table.dates[merged.known_count - 1]
    if log.dates[-1] > last_date:  # rows with a mistyped date have been dropped
        kept_count = walk.memory.log_start + int(log.dates.searchsorted(last_date, "right"))
    if not known_count:
        return UpdatePlan(0, kept_count, log_indices, is_rescored, is_rescored, 0)
    known = slice(known_count)
    log_indices[known] = match_dates(log.dates, dates[known])
    has_lookback = np.arange(start, start + known_count) >= merged.required_row_count
    is_equal = _find_equal_rows(
        learner, rows[known], log.rows, log_indices[known], has_lookback, merged.is_rescaled
    )
    is_rescored[known] = is_scorable[known] & ~is_equal
    is_evicted = is_rescored & (dates < log.dates[0])
    log_indices[known][~is_equal] = -1
    changed = np.flatnonzero(is_rescored & ~is_evicted)
    walk_start = known_count
    for index in changed[changed >= known_count - REVISABLE_ROWS]:
        position = int(log.dates.searchsorted(dates[index]))
        position += index - int(dates.searchsorted(dates[index]))
        if position >= MIN_TRAINING_ROWS:
            walk_start, kept_count = int(index), min(walk.memory.log_start + position, kept_count)
            break
    log_indices[walk_start:], is_rescored[walk_start:] = -1, False
    return UpdatePlan(walk_start, kept_count, log_indices, is_rescored, is_evicted, len(changed))


def _find_equal_rows[M: Detector](
    learner: Learner[M],
    rows: Floats,
    logged_rows: Floats,
    log_indices: Ints,
    has_lookback: Bools,
    is_rescaled: bool,
) -> Bools:
    """Rows without their whole lookback are compared on the features that need next to none."""
    low, high = np.quantile(np.nan_to_num(logged_rows, posinf=0, neginf=0), [0.25, 0.75], axis=0)
    is_value = np.array([feature.kind == "value" for feature in learner.feature_specs])
    tolerance = (ADJUSTMENT_TOLERANCE if is_rescaled else ROUNDING_TOLERANCE) * (high - low)
    logged = logged_rows[log_indices]
    with np.errstate(invalid="ignore"):
        is_close = (rows == logged) | (np.abs(rows - logged) <= np.where(is_value, 0, tolerance))
    needs_lookback = [resolve_window(f) > 1 or f.period is not None for f in learner.feature_specs]
    is_close |= np.isnan(rows) | (~has_lookback[:, None] & needs_lookback)
    return np.asarray((log_indices >= 0) & is_close.all(axis=1))
