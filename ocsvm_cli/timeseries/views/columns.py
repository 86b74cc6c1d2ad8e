"""The views that score each column on its own statistic: level, residual and conditional."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from ocsvm_cli.arrays import Aligned, Bools, Floats, Ints, Transient
from ocsvm_cli.timeseries.selection import MAX_REPEAT_FRACTION, find_drift_bound
from ocsvm_cli.timeseries.views.scores import ViewKind
from ocsvm_cli.timeseries.views.signals import Windows, fill_zeros
from ocsvm_cli.timeseries.views.tails import Tails, spread_indices
lazy from ocsvm_cli.timeseries.views.compiled import (
    add_product,
    compute_window_means,
    subtract_forecasts,
)

WINDOWS = 1, 8, 32, 128
MIN_WINDOW_COUNT = 4
"""A window is used once the training rows hold this many that do not overlap."""
MIN_WIDTH = 0.01
"""In standard deviations of the column."""
DRIFT_Z = 1.4
"""The z of a drifting level at its 99.9% prediction bound, which is that of a normal variable."""
MAX_REGRESSION_ROWS = 2000
MAX_ORDER, MAX_WIDE_ORDER, MAX_NARROW_COLUMNS = 64, 16, 4
ROWS_PER_COEFFICIENT = 16
AUTOREGRESSION_RIDGE, CONDITIONAL_RIDGE = 3e-6, 1e-5
LAG_QUANTILE, LAG_MARGIN = 0.005, 0.5
"""Lags are clipped to this range, so that a spike does not spoil the next forecasts."""
NOISE_FLOOR = 0.1
"""Added to a window's mean error before the logarithm, relative to the usual error."""
STUCK_LOG_RATIO = 100.0
"""How far below the usual noise a window of equal values counts."""
FOLD_COUNT = 5
MAX_RELATED_ERROR = 0.5
"""A drifting level is related to the others if they predict it to this many standard deviations."""


@dataclass(frozen=True, eq=False)
class ColumnView:
    """The window means of one series for each of `positions`."""

    kind: ClassVar[ViewKind]
    positions: Aligned[Ints]
    """The rows of `Windows.values` that the scores belong to."""
    densities: Aligned[Floats]
    """The fraction of training rows in which each has a value."""
    tails: Tails

    @property
    def windows(self) -> tuple[int, ...]:
        return WINDOWS[: len(self.tails.medians)]

    def compute_scores(self, inputs: Windows) -> Floats:
        """Return z, shape (window, position, end)."""
        statistics = self.compute_statistics(inputs, self.windows)
        return self.tails.compute_z(statistics, is_training=inputs.is_held_out)

    def compute_statistics(self, inputs: Windows, windows: tuple[int, ...]) -> Floats:
        """Return the window means; NaN at a missing value. Other missing values are skipped."""
        return _compute_means(self._get_series(inputs), inputs.ends, windows, self.densities)

    def describe_scores(self, inputs: Windows) -> tuple[Floats, Floats]:
        """Return the statistics and their nearest normal values, in standard deviations."""
        statistics = self.compute_statistics(inputs, self.windows)
        return statistics, self.tails.clip_statistics(statistics)

    def _compute_series(self, inputs: Windows) -> Floats:
        raise NotImplementedError

    def _get_series(self, inputs: Windows) -> Floats:
        return inputs.get_cached(self.kind, lambda: self._compute_series(inputs))

    def _fit_tails(self, training: Windows, drift_bounds: Floats, is_switch: Bools) -> Self:
        """A positive entry of `drift_bounds` is the range to allow, in standard deviations."""
        counts = training.history_counts
        windows = tuple(w for w in WINDOWS if w == 1 or has_enough_windows(counts, w))
        view = replace(self, densities=1 - np.isnan(self._get_series(training)).mean(axis=1))
        statistics = view.compute_statistics(training, windows)
        for index, window in enumerate(windows):
            statistics[index, :, counts < window - 1] = np.nan
        fractions, min_widths = np.array(windows) / len(counts), drift_bounds / DRIFT_Z
        tails = Tails.fit(statistics, fractions, np.maximum(min_widths, MIN_WIDTH), is_switch)
        return replace(view, tails=tails)


def has_enough_windows(history_counts: Ints, window: int) -> bool:
    """Whether rows with these `Windows.history_counts` can train a view of `window` rows."""
    return int(np.count_nonzero(history_counts >= window - 1)) > (MIN_WINDOW_COUNT - 1) * window


UNFITTED = np.empty(0), Tails(np.empty(0), np.empty(0), np.empty(0))


@dataclass(frozen=True, eq=False)
class LevelView(ColumnView):
    """Each signal's window mean, and that of the raw value. It finds steps and outages."""

    kind = ViewKind.LEVEL

    @classmethod
    def fit(cls, training: Windows, drift_bounds: Floats, is_switch: Bools) -> LevelView:
        return cls(np.arange(len(drift_bounds)), *UNFITTED)._fit_tails(
            training, drift_bounds, is_switch
        )

    def _compute_series(self, inputs: Windows) -> Floats:
        return inputs.values


@dataclass(frozen=True, eq=False)
class ResidualView(ColumnView):
    """The absolute error of an autoregression. It finds spikes, noise and a stuck sensor."""

    kind = ViewKind.RESIDUAL
    coefficients: Aligned[Floats]
    """Shape (position, 1 + order): the intercept, then the newest lag."""
    lag_limits: Floats
    """Shape (2, position)."""
    usual_errors: Floats
    can_stick: Bools
    """Whether a column so rarely repeats its last value that a window of repeats is a fault."""

    @classmethod
    def fit(cls, training: Windows, is_switch: Bools) -> ResidualView:
        column_count = len(is_switch)
        values, counts = training.get_filled_values()[:column_count], training.history_counts
        max_order = MAX_ORDER if column_count <= MAX_NARROW_COLUMNS else MAX_WIDE_ORDER
        order = min(len(counts) // ROWS_PER_COEFFICIENT, max_order, int(np.median(counts)))
        ends = np.flatnonzero(counts >= order)
        ends = ends[spread_indices(len(ends), MAX_REGRESSION_ROWS)]
        limits = np.quantile(values[:, ends], [LAG_QUANTILE, 1 - LAG_QUANTILE], axis=1)
        limits += np.outer([-LAG_MARGIN, LAG_MARGIN], limits[1] - limits[0])
        can_stick = _find_repeats(training)[:column_count].mean(axis=1) <= MAX_REPEAT_FRACTION
        coefficients = np.zeros((column_count, 1 + order))
        for index, clipped in enumerate(values.clip(*limits[..., None])):
            known_ends = ends[~np.isnan(training.values[index, ends])]
            inputs = clipped[known_ends[:, None] - np.arange(1 + order)]
            targets, inputs[:, 0] = inputs[:, 0].copy(), 1.0
            gram = inputs.T @ inputs + AUTOREGRESSION_RIDGE * len(ends) * np.eye(1 + order)
            coefficients[index] = np.linalg.solve(gram, targets @ inputs)
        view = cls(
            np.arange(column_count),
            *UNFITTED,
            coefficients,
            limits,
            np.zeros(column_count),
            can_stick,
        )
        errors = np.abs(view._get_errors(training)[:, ends])
        usual = fill_zeros(errors).sum(axis=1) / np.maximum((~np.isnan(errors)).sum(axis=1), 1)
        view = replace(view, usual_errors=usual)._fit_tails(
            training, np.zeros(column_count), is_switch
        )
        view.tails.widths[1, 0] = np.inf  # one good forecast is no anomaly
        return view

    def compute_statistics(self, inputs: Windows, windows: tuple[int, ...]) -> Floats:
        """Longer windows are on a logarithmic scale, on which too little noise stands out too."""
        statistics = super().compute_statistics(inputs, windows)
        statistics[1:] = np.log(np.maximum(statistics[1:] + self._offsets, MIN_WIDTH**2 / 2))
        if (repeats := _find_repeats(inputs)[: len(self.can_stick)])[self.can_stick].any():
            fractions = _compute_means(
                repeats.astype(float), inputs.ends, windows, np.ones(len(repeats))
            )
            statistics[1:] -= STUCK_LOG_RATIO * ((fractions[1:] == 1) & self.can_stick[:, None])
        return statistics

    def describe_scores(self, inputs: Windows) -> tuple[Floats, Floats]:
        """For one row, the error has its sign."""
        values, references = super().describe_scores(inputs)
        for each in values, references:
            each[1:] = np.exp(each[1:]) - self._offsets
            each[:] = np.maximum(each + self.usual_errors[:, None], 0.0)
            each[0] *= np.sign(self._get_errors(inputs)[:, inputs.ends])
        return values, references

    @property
    def _offsets(self) -> Floats:
        return (1 + NOISE_FLOOR) * self.usual_errors[:, None] + MIN_WIDTH**2

    def _compute_series(self, inputs: Windows) -> Floats:
        """Centered, so that an incomplete window tends to the usual error."""
        series = np.abs(self._get_errors(inputs)) - self.usual_errors[:, None]
        series[:, inputs.history_counts < self.coefficients.shape[1] - 1] *= 0
        return series

    def _get_errors(self, inputs: Windows) -> Floats:
        def compute_errors() -> Floats:
            count, weights = len(self.positions), self.coefficients
            errors = inputs.values[:count] - weights[:, :1]
            lags = inputs.get_filled_values()[:count].clip(*self.lag_limits[..., None])
            subtract_forecasts(errors, lags, weights[:, 1:].copy())
            if inputs.is_held_out:  # Akaike's final prediction error
                errors *= 1 + weights.shape[1] / errors.shape[1]
            return errors

        return inputs.get_cached("errors", compute_errors)


@dataclass(frozen=True, eq=False)
class ConditionalView(ColumnView):
    """A column's error when it is predicted from the others. It finds a broken relation."""

    kind = ViewKind.CONDITIONAL
    matrix: Aligned[Floats]
    """From a row, and a last entry of 1, to its errors."""
    tolerances: Floats
    """An error is unknown if missing columns can change it by more than this."""
    fold_matrices: Transient[tuple[Floats, ...]] = field(default=())
    """The matrix without each block of the training rows."""

    @classmethod
    def fit(
        cls, training: Windows, levels: Ints, signals: Ints, is_switch: Bools
    ) -> ConditionalView:
        """A drifting column enters by its signal, unless the others predict its level closely.

        Unrelated drifts give a spurious regression, which later rows break.
        """
        view = cls._fit_regressions(training, levels)
        errors = np.sqrt(np.square(fill_zeros(view._compute_series(training))).mean(axis=1))
        if ((positions := np.where(errors < MAX_RELATED_ERROR, levels, signals)) != levels).any():
            view = cls._fit_regressions(training, positions)
        bounds = [find_drift_bound(errors) for errors in view._get_series(training)]
        return view._fit_tails(training, np.array(bounds), is_switch)

    @classmethod
    def _fit_regressions(cls, training: Windows, positions: Ints) -> ConditionalView:
        values = training.get_filled_values()[positions]
        blocks = np.array_split(_append_ones(values), FOLD_COUNT, axis=1)
        grams = np.array([block @ block.T for block in blocks])
        total = grams.sum(axis=0)
        row_count = values.shape[1]  # with about as many columns, no relation can be estimated
        ridge = row_count * (CONDITIONAL_RIDGE + (len(positions) / row_count) ** 4)
        matrix, *folds = (_solve_conditionals(total - gram, ridge) for gram in (0, *grams))
        tolerances = np.sqrt(np.maximum((matrix @ total * matrix).sum(1), 0) / values.shape[1])
        return cls(positions, *UNFITTED, matrix, tolerances, tuple(folds))

    def _compute_series(self, inputs: Windows) -> Floats:
        values = _append_ones(inputs.get_filled_values()[self.positions])
        errors = np.zeros((len(self.positions), values.shape[1]))
        if inputs.is_held_out:
            blocks = np.array_split(values, FOLD_COUNT, axis=1)
            errors = np.hstack([m @ b for m, b in zip(self.fold_matrices, blocks, strict=True)])
        else:
            add_product(errors, self.matrix, values)
        if (is_missing := np.isnan(inputs.values[self.positions])).any():
            leaks = np.zeros_like(errors)
            add_product(leaks, np.abs(self.matrix[:, :-1]), is_missing * (1 + np.abs(values[:-1])))
            errors[is_missing | (leaks > self.tolerances[:, None])] = np.nan
        return errors


def _compute_means(
    series: Floats, ends: Ints, windows: tuple[int, ...], densities: Floats
) -> Floats:
    """Return the result of `compute_window_means`, shape (window, series, end)."""
    start = max(int(ends[0]) - windows[-1], 0)
    means, series = np.empty((len(windows), len(series), len(ends))), series[:, start:].copy()
    buffer = np.empty((3, series.shape[1]))
    compute_window_means(means, series, ends - start, np.array(windows), densities, buffer)
    return means


def _find_repeats(inputs: Windows) -> Bools:
    is_repeat = np.zeros(inputs.values.shape, bool)
    is_repeat[:, 1:] = inputs.values[:, 1:] == inputs.values[:, :-1]
    return is_repeat


def _append_ones(values: Floats) -> Floats:
    return np.vstack([values, np.ones(values.shape[1])])


def _solve_conditionals(gram: Floats, ridge: float) -> Floats:
    """Each row of a precision matrix, over its diagonal entry, gives that column's error."""
    precision = np.linalg.inv(gram + np.diag(ridge + 1e-12 * gram.diagonal()))
    return np.ascontiguousarray((precision / precision.diagonal()[:, None])[:-1])
