"""Fitting the views of a series, and adding them up to one score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.formatting import format_list
from ocsvm_cli.timeseries.selection import SignalChoice, find_drift_bound
from ocsvm_cli.timeseries.views.columns import (
    ColumnView,
    ConditionalView,
    LevelView,
    ResidualView,
    has_enough_windows,
)
from ocsvm_cli.timeseries.views.discounts import discount_terms
from ocsvm_cli.timeseries.views.scores import (
    SHORT_WINDOW_COUNT,
    WINDOW_LENGTHS,
    ViewKind,
    ViewScores,
)
from ocsvm_cli.timeseries.views.signals import Signals, Windows
from ocsvm_cli.timeseries.views.subsequences import STRIDES_PER_WINDOW, PointFitter, SubsequenceView

COLUMN_WEIGHT = 0.5
"""Of each window of a column view. A window of one row counts twice."""
MAX_ROW_WEIGHT = 3.0
RUNNER_UP_FACTOR, MAX_RUNNER_UP_Z, SHORT_LEVEL_WINDOWS = 20.0, 3.0, 3
"""An incident moves several metrics, so the second and third highest levels help to open one."""
SHAPE_WINDOWS = {1: (16, 32, 64, 128, 256, 512), 3: (16, 32, 128, 512), 8: (32, 128)}
"""By the most columns that get them. A series with more columns gives them to its smoothest."""
NORMALIZED_WINDOWS = 32, 64, 128, 256
MAX_SHAPE_ERROR = 0.4
"""Among many columns, one whose forecasts miss by this many standard deviations has no shape."""
JOINT_WINDOWS = 8, 32, 128
URGENT_Z = 2.0
"""A row that reaches this z alone is not skipped by a stride, so a spike is its own peak."""
CONSTANT_Z = 4.0
"""The z of any change in a column that was constant."""
CONTEXT_MARGIN = 96
"""The rows before a window that it depends on: an autoregression's lags, and filled values."""

type SeriesView = ColumnView | SubsequenceView


@dataclass(frozen=True, eq=False)
class ViewEnsemble:
    """The views of the numeric columns."""

    signals: Signals
    is_constant: Bools
    """For each of the `signals`' features."""
    continuous_count: int
    """The number of columns that take more than two values; at least 1."""
    level: LevelView
    residual: ResidualView
    conditional: ConditionalView | None
    subsequences: tuple[SubsequenceView, ...]

    @classmethod
    def fit(
        cls,
        rows: Floats,
        row_numbers: Ints,
        probes: Ints,
        choices: Sequence[SignalChoice],
        fit_points: PointFitter,
    ) -> tuple[ViewEnsemble, Windows]:
        """Return the fitted views, and the windows for scoring the `probes` of `rows` held out."""
        signals = Signals.fit(rows, choices)
        values, column_count = signals.standardize_rows(rows), len(choices)
        training = Windows.from_values(values, row_numbers, is_held_out=True)
        low, high = np.fmin.reduce(values, 1)[:, None], np.fmax.reduce(values, 1)[:, None]
        is_constant, is_binary = (high - low)[:, 0] < 1, ~((low < values) & (values < high)).any(1)
        drift_bounds = np.r_[np.zeros(column_count), *map(find_drift_bound, values[column_count:])]
        is_switch = is_binary[signals.levels]
        level = LevelView.fit(training, drift_bounds, is_switch[signals.columns])
        residual = ResidualView.fit(training, is_switch)
        varying = np.flatnonzero(~is_constant[:column_count] & ~is_constant[signals.levels])
        conditional, layouts = None, []
        if len(varying) > 1:
            levels = signals.levels[varying]
            conditional = ConditionalView.fit(training, levels, varying, is_switch[varying])
            layouts = [(ViewKind.JOINT, window, varying) for window in JOINT_WINDOWS]
        continuous = varying if is_switch[varying].all() else varying[~is_switch[varying]]
        shaped, windows = _select_shape_columns(continuous, signals, residual, training)
        for window in windows:
            layouts.append((ViewKind.SHAPE, window, signals.levels[shaped]))
            if window in NORMALIZED_WINDOWS:
                layouts.append((ViewKind.NORMALIZED_SHAPE, window, signals.levels[shaped]))
        training = training.select_ends(probes)
        subsequences = tuple(
            SubsequenceView.fit(kind, window, positions, training, fit_points)
            for kind, window, positions in sorted(layouts, key=lambda each: each[:2])
            if has_enough_windows(training.history_counts, window)
        )
        views = level, residual, conditional, subsequences
        return cls(signals, is_constant, max(len(continuous), 1), *views), training

    @cached_property
    def column_views(self) -> list[ColumnView]:
        return [each for each in (self.level, self.residual, self.conditional) if each]

    @cached_property
    def views(self) -> list[SeriesView]:
        return [*self.column_views, *self.subsequences]

    @cached_property
    def _layout(self) -> tuple[list[int], Floats]:
        """For each window of each view: its index in `WINDOW_LENGTHS`, and its weight."""
        pairs = [(view.kind, window) for view in self.views for window in view.windows]
        weights = np.array([[self.get_weight(*pair)] for pair in pairs])
        return [WINDOW_LENGTHS.index(window) for _, window in pairs], weights

    @cached_property
    def context_count(self) -> int:
        """How many earlier rows the score of a row depends on."""
        window = max(view.windows[-1] for view in self.views)
        return window + window // STRIDES_PER_WINDOW + CONTEXT_MARGIN

    def get_weight(self, kind: ViewKind, window: int) -> float:
        """Among more columns, one column's shape says less, and a whole row says more.

        The longest window counts half, as it outlasts most anomalies.
        """
        if kind == ViewKind.ROW:
            return min(math.sqrt(self.continuous_count) / 2, MAX_ROW_WEIGHT)
        if kind in (ViewKind.SHAPE, ViewKind.NORMALIZED_SHAPE):
            return float(self.continuous_count**-0.25) / (2 if window == WINDOW_LENGTHS[-1] else 1)
        return 1.0 if kind == ViewKind.JOINT or window == 1 else COLUMN_WEIGHT

    def describe_views(self, feature_specs: Sequence[Feature]) -> tuple[str, ...]:
        """Return sentences on the windows in use, and on the columns that are transformed."""
        windows = sorted({window for view in self.views for window in view.windows})
        sentences = [f"The score is a sum over views of the last 1 to {windows[-1]} rows."]
        signals = [feature_specs[i] for i in self.signals.get_column_features()]
        if derived := [each.name for each in signals if each.kind != "value"]:
            sentences.append(f"For drifting or seasonal columns, they use {format_list(derived)}.")
        return tuple(sentences)

    def add_scores(
        self, scores: ViewScores, inputs: Windows, earlier_terms: NDArray[np.float32]
    ) -> list[Floats]:
        """Add the terms of the views at `inputs.ends` to `scores`, and return each view's z.

        `earlier_terms` are the `ViewScores.window_terms` of the first rows of `inputs`.
        """
        all_z, peaks = self._compute_z(inputs)
        indices, weights = self._layout
        totals = np.zeros((len(WINDOW_LENGTHS), len(scores)))
        totals[0] = scores.score
        for index, terms in zip(indices, weights * compute_terms(peaks), strict=True):
            totals[index] += terms
        scores.window_terms[:] = totals.T

        history = np.full((len(totals), len(inputs.row_numbers)), np.nan, np.float32)
        history[:, : len(earlier_terms)] = earlier_terms.T
        history[:, inputs.ends] = totals
        discounted = discount_terms(history, inputs.ends)
        if (is_over := (discounted == 0) & (totals > 0)).any():
            for view, z in zip(self.views, all_z, strict=True):
                z *= ~is_over[[WINDOW_LENGTHS.index(window) for window in view.windows], None]

        sums = discounted.cumsum(axis=0)
        scores.score[:], scores.short_score[:] = sums[-1], sums[SHORT_WINDOW_COUNT - 1]
        scores.sustained_score[:] = scores.short_score - sums[0]
        if self.conditional:
            scores.short_score[:] += self._sum_runners_up(all_z[0])
        return all_z

    def _compute_z(self, inputs: Windows) -> tuple[list[Floats], Floats]:
        """Return each view's z, and its maximum over the columns for each entry of `_layout`."""
        all_z = [view.compute_scores(inputs) for view in self.column_views]
        if self.is_constant.any():
            for view, z in zip(self.column_views, all_z, strict=True):
                is_capped = self.is_constant[view.positions]
                z[:, is_capped] = np.minimum(z[:, is_capped], CONSTANT_Z)
        peaks = [z.max(axis=1) for z in all_z]
        is_urgent = np.max([each[0] for each in peaks], axis=0) > URGENT_Z
        inputs = inputs._replace(urgent_indices=np.flatnonzero(is_urgent))
        kernel_z = [view.compute_scores(inputs) for view in self.subsequences]
        peaks += [z.max(axis=1) for z in kernel_z]
        return all_z + kernel_z, np.vstack(peaks)

    def _sum_runners_up(self, level_z: Floats) -> Floats:
        """Return the terms of the second and third highest level in each short window."""
        z = np.sort(level_z[:SHORT_LEVEL_WINDOWS], axis=1)[:, -3:-1].clip(max=MAX_RUNNER_UP_Z)
        weights = self._layout[1][: len(z)]
        return np.asarray(RUNNER_UP_FACTOR * (weights * compute_terms(z).sum(axis=1)).sum(axis=0))


def compute_terms(z: Floats) -> Floats:
    """Return what a view adds to a score: next to nothing below z = 1, and then logarithmic."""
    return np.log1p(np.square(z * z) / 4) / 2


def _select_shape_columns(
    varying: Ints, signals: Signals, residual: ResidualView, training: Windows
) -> tuple[Ints, tuple[int, ...]]:
    """Return the columns that get shape views, and their windows."""
    if len(varying) > sorted(SHAPE_WINDOWS)[-2]:
        levels = signals.levels[varying]
        errors = residual.usual_errors[varying] * signals.scales[varying] / signals.scales[levels]
        low, high = np.quantile(training.get_filled_values()[levels], [0.1, 0.9], axis=1)
        errors[(low == high) | (levels != varying)] = np.inf
        order = np.argsort(errors, kind="stable")[: max(SHAPE_WINDOWS)]
        varying = varying[order[errors[order] < MAX_SHAPE_ERROR]]
    if not len(varying):
        return varying, ()
    return varying, next(each for count, each in SHAPE_WINDOWS.items() if len(varying) <= count)
