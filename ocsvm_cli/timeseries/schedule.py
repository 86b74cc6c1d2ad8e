"""When a time series is refitted. Rows are counted from the first, so later ones move no refit."""

import sys
from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Bools, Ints
from ocsvm_cli.config.threshold import DEFAULT_ACCEPT_AFTER, WalkForwardConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.timeseries.alerts.tracker import LASTING_ROWS

FIRST_WINDOW, MIN_ROWS_TO_WALK = 250, 500
MIN_REFIT_PERIOD, MAX_REFIT_PERIOD, REFIT_DIVISOR = 21, 500, 10
"""A model changes little until its past has grown by a tenth."""
RETAINED_ROWS = 1000
VIEW_REFIT_DIVISOR, MAX_VIEW_REFIT_PERIOD = 5, 4000


@dataclass(frozen=True)
class Schedule:
    """The refits of one series. All counts are of rows that have their required features."""

    config: WalkForwardConfig
    first_count: int
    """The rows of the first fit, which are scored out of fold to start the reference."""
    hides_first_window: bool
    """Whether those rows are reported as unscored, since their scores depend on later rows."""
    retained_count: int = RETAINED_ROWS
    """How many recent rows keep their results in a model."""
    is_multiscale: bool = False
    """Whether the score is a sum over views."""
    is_dated: bool = True
    training_count: int = 0
    """The rows that were given for training, of which the majority is normal."""
    is_training_clean: bool = False
    """Whether the user states that all of those are normal."""
    rescored_count: int = 0
    """If positive, each fit scores this many latest rows again, as its reference."""

    @property
    def is_frozen(self) -> bool:
        """Whether the first fit scores all later rows."""
        return self.config.enabled is False

    @property
    def accept_after(self) -> int:
        return self.config.accept_after or DEFAULT_ACCEPT_AFTER

    def has_outlasted(self, row_numbers: Ints, ages: Ints) -> Bools:
        """Return a mask of the training rows at which an anomaly of these `ages` is normal."""
        is_majority = ages >= LASTING_ROWS if self.is_training_clean else 2 * ages > row_numbers + 1
        return np.asarray(is_majority & (row_numbers < self.training_count))

    def find_shifts(self, row_numbers: Ints, ages: Ints) -> Bools:
        """Return a mask of the rows at which an anomaly of these `ages` is a shift."""
        return np.asarray((ages >= self.accept_after) | self.has_outlasted(row_numbers, ages))

    def find_next_refit(self, refit_count: int, state_start: int = 0) -> int:
        """Return the row count of the refit that follows the one after `refit_count` rows.

        `state_start` is the first row of the state that the model learns.
        """
        if self.is_frozen:
            return sys.maxsize
        divisor, max_period = REFIT_DIVISOR, MAX_REFIT_PERIOD
        if self.is_multiscale:
            divisor, max_period = VIEW_REFIT_DIVISOR, MAX_VIEW_REFIT_PERIOD
        period = min(max((refit_count - state_start) // divisor, MIN_REFIT_PERIOD), max_period)
        return refit_count + (self.config.refit_every or period)

    def find_last_refit(self, row_count: int) -> int:
        """Return the row count of the last refit that needs at most `row_count` rows."""
        refit_count = self.first_count
        while (next_count := self.find_next_refit(refit_count)) <= row_count:
            refit_count = next_count
        return refit_count


def is_walk_requested(config: WalkForwardConfig) -> bool:
    """Whether `config` asks for a walk forward, however few rows there are."""
    has_options = config.window or config.refit_every or config.growing
    return config.enabled is True or (config.enabled == "auto" and bool(has_options))


def create_schedule(config: WalkForwardConfig, row_count: int, scorable_count: int) -> Schedule:
    """Return the schedule for `row_count` rows, of which `scorable_count` have their features."""
    first_count = config.window or FIRST_WINDOW
    if scorable_count < first_count:  # a window that never fills is all rows so far
        first_count = min(first_count, FIRST_WINDOW)
    if is_walk_requested(config) and scorable_count < first_count:
        raise InputError(
            f"Walking forward starts after {first_count:,} rows, and only {scorable_count:,} have "
            "all their features. Lower walk_forward.window, or set walk_forward.enabled=false."
        )
    is_long = row_count >= MIN_ROWS_TO_WALK and scorable_count > first_count
    if is_walk_requested(config) or (is_long and config.enabled == "auto"):
        return Schedule(config, first_count, hides_first_window=True)
    return Schedule(config, scorable_count, hides_first_window=False)
