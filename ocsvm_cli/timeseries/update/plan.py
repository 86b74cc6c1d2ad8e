"""The merge plan: for each row of a file, whether it is recalled, scored again or walked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.formulas import resolve_window
from ocsvm_cli.formatting import format_count
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.learner import Detector, Learner
from ocsvm_cli.timeseries.memory import RowLog
from ocsvm_cli.timeseries.update import FeatureRows, MergeMode
from ocsvm_cli.timeseries.update.feature_rows import compute_rows
from ocsvm_cli.timeseries.update.lookback import REVISABLE_ROWS, LookbackBuffer, match_dates
from ocsvm_cli.timeseries.walk_forward import MIN_TRAINING_ROWS, Walk

ROUNDING_TOLERANCE, ADJUSTMENT_TOLERANCE = 1e-4, 0.05
"""In interquartile ranges. A vendor's new adjustment moves every past return by its rounding."""


class MergePlan[M: Detector](NamedTuple):
    """What a file adds to a walk. Indices are into `log`, which starts at the file's first row."""

    log: RowLog
    """The rows of the file and the model's rows among them, with the scores that need no walk."""
    previous_prices: dict[str, Floats]
    lookback: LookbackBuffer
    """The buffer after these rows."""
    walk: Walk[M]
    """The state to advance from, which is an earlier one after a correction."""
    file_indices: Ints
    walked_indices: Ints
    """The rows that follow the first `kept_count` of the walk. `walk` may have some already."""
    kept_count: int
    recalled_indices: Ints
    """For each row, its index in the log of `walk` if it keeps that result; otherwise −1."""
    notes: tuple[str, ...]
    has_new_rows: bool = True
    normal_scores: Floats | None = None
    """In a fit, the alert scores of the first window's normal rows."""


def plan_update[M: Detector](
    learner: Learner[M],
    walk: Walk[M],
    lookback: LookbackBuffer,
    table: Table,
    mode: MergeMode,
    features: FeatureRows | None,
) -> MergePlan[M]:
    """Return the plan for the dated file `table`, or raise `InputError` if it conflicts."""
    specs = learner.feature_specs
    spliced, is_rescaled = lookback.splice_table(table, specs, mode)
    assert table.dates is not None and spliced.dates is not None
    known_count = len(lookback.dates)
    file_indices = np.arange(known_count, len(spliced))
    if not lookback.is_followed_by(table.dates, mode):
        file_indices = match_dates(spliced.dates, table.dates)
        known_count = int(match_dates(spliced.dates, lookback.dates).max()) + 1
    start = int(file_indices[0])
    rows, previous_prices = features or compute_rows(spliced, specs, lookback.step, start)
    weights = np.ones(len(rows))
    if table.weights is not None:
        weights[file_indices - start] = table.weights
    log = RowLog(spliced.dates[start:], rows, weights, learner.create_unscored(len(rows)))
    is_scorable = learner.find_scorable_rows(rows)
    stored = walk.memory.log
    notes = spliced.notes
    recalled_indices = np.full(len(rows), -1)
    # The log ends later than the known rows if those with a mistyped date have been dropped.
    kept_count = int(stored.dates.searchsorted(spliced.dates[known_count - 1], "right"))

    if walk_start := max(known_count - start, 0):
        known = log.select_rows(slice(walk_start))
        first_complete = lookback.required_row_count
        if table.dates[-1] < lookback.dates[0]:  # an unknown number of rows lies between them
            first_complete += len(table)
        has_lookback = np.arange(start, known_count) >= first_complete
        matches = _match_equal_rows(specs, known, stored, has_lookback, is_rescaled)
        is_rescored = is_scorable[:walk_start] & (matches < 0)
        is_changed = is_rescored & (known.dates >= stored.dates[0])
        if changed_count := int(is_changed.sum()):
            cause = "Scored anew, because values or the rows before them have changed"
            notes += (f"{cause}: {format_count(changed_count, 'known row')}.",)
        if correction := _find_first_correction(known, stored, is_changed):
            walk_start, kept_count = correction[0], min(correction[1], kept_count)
        recalled_indices[:walk_start] = matches[:walk_start]
        _recall_scores(walk, log, recalled_indices)
        _rescore_rows(learner, walk, log, is_rescored[:walk_start], is_scorable)

    kept_count += walk.memory.log_start
    if kept_count < walk.memory.row_count:
        walk = walk.restore_state(learner, kept_count)
    # A row that arrives late is new too, unless it precedes the buffer.
    has_new_rows = len(spliced) > known_count or (
        np.sum(spliced.dates > lookback.dates[0]) != np.sum(lookback.dates > lookback.dates[0])
    )
    return MergePlan(
        log,
        previous_prices,
        lookback.replace_rows(spliced, specs),
        walk,
        file_indices - start,
        walk_start + np.flatnonzero(is_scorable[walk_start:]),
        kept_count,
        recalled_indices,
        notes,
        has_new_rows,
    )


def _match_equal_rows(
    specs: Sequence[Feature], known: RowLog, stored: RowLog, has_lookback: Bools, is_rescaled: bool
) -> Ints:
    """Return the index in `stored` of each `known` row whose features are unchanged, or −1.

    Rows without their whole lookback are compared on the features that need next to none.
    """
    indices = match_dates(stored.dates, known.dates)
    low, high = np.quantile(np.nan_to_num(stored.rows, posinf=0, neginf=0), [0.25, 0.75], axis=0)
    is_value = np.array([feature.kind == "value" for feature in specs])
    tolerance = (ADJUSTMENT_TOLERANCE if is_rescaled else ROUNDING_TOLERANCE) * (high - low)
    rows, logged = known.rows, stored.rows[indices]
    with np.errstate(invalid="ignore"):
        is_close = (rows == logged) | (np.abs(rows - logged) <= np.where(is_value, 0, tolerance))
    needs_lookback = [resolve_window(f) > 1 or f.period is not None for f in specs]
    is_close |= np.isnan(rows) | (~has_lookback[:, None] & needs_lookback)
    return np.where(is_close.all(axis=1), indices, -1)


def _find_first_correction(
    known: RowLog, stored: RowLog, is_changed: Bools
) -> tuple[int, int] | None:
    """Return the first changed row that is recent enough to revise, and its index in `stored`."""
    changed = np.flatnonzero(is_changed)
    for index in changed[changed >= len(known) - REVISABLE_ROWS].tolist():
        date = known.dates[index]
        occurrence = index - known.dates.searchsorted(date)
        if (position := int(stored.dates.searchsorted(date) + occurrence)) >= MIN_TRAINING_ROWS:
            return index, position
    return None


def _recall_scores[M: Detector](walk: Walk[M], log: RowLog, recalled_indices: Ints) -> None:
    """Fill `log` from the walk's own, except for the scores of a hidden first window."""
    memory, schedule = walk.memory, walk.schedule
    is_recalled = recalled_indices >= 0
    log.rows[is_recalled] = memory.log.rows[recalled_indices[is_recalled]]
    if schedule.hides_first_window:
        is_recalled &= recalled_indices + memory.log_start >= schedule.first_count
    log.scores.assign_rows(
        is_recalled, memory.log.scores.select_rows(recalled_indices[is_recalled])
    )


def _rescore_rows[M: Detector](
    learner: Learner[M], walk: Walk[M], log: RowLog, is_rescored: Bools, is_scorable: Bools
) -> None:
    """Fill the scores of `log` by the current fit. Its windows need the rows between, too."""
    if len(indices := np.flatnonzero(is_rescored)):
        span = indices[0] + np.flatnonzero(is_scorable[indices[0] : indices[-1] + 1])
        scores = learner.score_rows(walk.scorer, log.rows[span])
        log.scores.assign_rows(indices, scores.select_rows(is_rescored[span]))
