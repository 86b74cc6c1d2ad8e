"""Starting a walk: its schedule, and the fit of its first window."""

from dataclasses import replace

import numpy as np

from ocsvm_cli.arrays import Ints
from ocsvm_cli.config.threshold import WalkForwardConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.features.prices import count_reference_rows
from ocsvm_cli.features.timing import estimate_step
from ocsvm_cli.formatting import format_count
from ocsvm_cli.tables.panels import is_panel
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.alerts.tracker import LASTING_ROWS
from ocsvm_cli.timeseries.learner import Detector, Learner
from ocsvm_cli.timeseries.memory import RowLog
from ocsvm_cli.timeseries.normality import find_minority_rows
from ocsvm_cli.timeseries.schedule import Schedule, create_schedule
from ocsvm_cli.timeseries.update.continuity import has_price_features
from ocsvm_cli.timeseries.update.feature_rows import compute_rows
from ocsvm_cli.timeseries.update.lookback import LookbackBuffer
from ocsvm_cli.timeseries.update.plan import MergePlan
from ocsvm_cli.timeseries.view_learner import ViewLearner
from ocsvm_cli.timeseries.views.scores import get_alert_scores
from ocsvm_cli.timeseries.walk_forward import MIN_TRAINING_ROWS, start_walk


def create_initial_plan[M: Detector](
    learner: Learner[M],
    table: Table,
    schedule: WalkForwardConfig | Schedule,
    *,
    is_clean: bool,
    is_dated: bool,
) -> MergePlan[M]:
    """Fit the first window of `table`, and return the plan that walks through its other rows."""
    assert table.dates is not None
    specs, step = learner.feature_specs, estimate_step(table.dates)
    rows, previous_prices = compute_rows(table, specs, step)
    indices = np.flatnonzero(learner.find_scorable_rows(rows))
    if not isinstance(schedule, Schedule):
        schedule = replace(
            create_schedule(schedule, len(table), len(indices)),
            is_multiscale=isinstance(learner, ViewLearner),
            is_dated=is_dated,
            training_count=len(indices),
            is_training_clean=is_clean,
            rescored_count=count_reference_rows(specs, step, is_panel(table)),
        )
    weights = np.ones(len(table)) if table.weights is None else table.weights.copy()
    first, minority = indices[: schedule.first_count], indices[:0]
    if not (schedule.is_training_clean or has_price_features(specs)):
        # A seasonal median would spread a fault to other rows.
        measured = [i for i in learner.list_measured_features() if not specs[i].period]
        minority = first[find_minority_rows(rows[first][:, measured])]
        weights[minority] = 0.0
    if (usable_count := np.count_nonzero(weights[first] > 0)) < MIN_TRAINING_ROWS:
        raise InputError(
            f"A time series needs at least {MIN_TRAINING_ROWS} rows to train on, and has "
            f"{usable_count} of {format_count(len(table), 'row')}. A row counts if its weight is "
            "positive and it has the earlier rows that its features need."
        )
    walk, scores = start_walk(learner, schedule, table.dates[first], rows[first], weights[first])
    log = RowLog(table.dates, rows, weights, learner.create_unscored(len(rows)))
    if not schedule.hides_first_window:
        log.scores.assign_rows(first, scores)
    return MergePlan(
        log,
        previous_prices,
        LookbackBuffer.from_table(table, specs, step),
        walk,
        file_indices=np.arange(len(rows)),
        walked_indices=indices,
        kept_count=0,
        recalled_indices=np.full(len(rows), -1),
        notes=_describe_minority(log, minority, is_dated=is_dated),
        normal_scores=get_alert_scores(scores)[weights[first] > 0],
    )


def _describe_minority(log: RowLog, indices: Ints, *, is_dated: bool) -> tuple[str, ...]:
    """Return a note on a state that the first window holds for long, and that is not learnt."""
    if len(indices) < LASTING_ROWS:
        return ()
    first, last = (log.dates[i] if is_dated else f"row {i}" for i in indices[[0, -1]])
    return (
        f"The training rows start with a shift: {len(indices):,} rows from {first} to {last} are "
        "far from the majority of the first window, and are not learnt.",
    )
