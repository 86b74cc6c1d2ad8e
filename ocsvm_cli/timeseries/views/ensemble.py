"""Fitting the views of a series, and adding them up to one score."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.ndimage import maximum_filter1d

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
from ocsvm_cli.timeseries.views.context import ContextEffects, SeasonalProfile
from ocsvm_cli.timeseries.views.scores import WINDOW_LENGTHS, ViewKind, ViewScores
from ocsvm_cli.timeseries.views.signals import Signals, Windows
from ocsvm_cli.timeseries.views.subsequences import STRIDES_PER_WINDOW, PointFitter, SubsequenceView
from ocsvm_cli.timeseries.views.tails import Tails

COLUMN_WEIGHT = 0.5
"""Of each window of a column view. A window of one row counts twice."""
MAX_ROW_WEIGHT = 3.0
RUNNER_UP_FACTOR, MAX_RUNNER_UP_Z = 15.0, 3.0
"""An incident moves several metrics, so the second and third highest levels help to open one."""
SHAPE_WINDOWS = {1: (8, 16, 32, 64, 128, 256, 512), 3: (8, 32, 128, 512), 8: (32, 128)}
"""By the most columns that get them. A series with more columns gives them to its smoothest."""
MAX_SHAPE_ERROR = 0.4
"""Among many columns, one whose forecasts miss by this many standard deviations has no shape."""
JOINT_WINDOWS = 8, 32, 128
MAX_SHORT_WINDOW = 32
PERSISTENCE_DISCOUNT = 0.6
"""A long window loses this fraction of the term that it had a quarter of a window earlier.

It then peaks while an anomaly is going on, not when the anomaly is in the window's middle.
"""
GROSS_SCORE, SHORT_GROSS_SCORE = 10.0, 12.0
RECOVERY_RATIO, RECOVERY_ROWS = 0.3, 4
"""A window is skipped once a gross anomaly in it is over, so that the flags do not linger.

A long window follows the terms of up to 8 rows, and a short one those of single rows.
"""
URGENT_SCORE = 2.0
"""A row that scores above this alone is not skipped by a stride, so a spike is its own peak."""
CONSTANT_Z = 4.0
"""The z of any change in a column that was constant."""
CONTEXT_MARGIN = 96
"""The rows before a window that it depends on: an autoregression's lags, and filled values."""

type SeriesView = ColumnView | SubsequenceView


class ViewResult(NamedTuple):
    """One view's z at one window, shape (position or detector, row)."""

    view: SeriesView
    window: int
    weight: float
    z: Floats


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
        choices: Sequence[SignalChoice],
        fit_points: PointFitter,
    ) -> tuple[ViewEnsemble, Windows]:
        """Return the fitted views, and the training `rows` for scoring them held out."""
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
            conditional = ConditionalView.fit(training, signals.levels[varying], is_switch[varying])
            layouts = [(ViewKind.JOINT, window, varying) for window in JOINT_WINDOWS]
        continuous = varying if is_switch[varying].all() else varying[~is_switch[varying]]
        shaped, windows = _select_shape_columns(continuous, signals, residual, training)
        for kind in (ViewKind.SHAPE, ViewKind.NORMALIZED_SHAPE) if len(shaped) else ():
            layouts += [(kind, window, signals.levels[shaped]) for window in windows]
        subsequences = tuple(
            SubsequenceView.fit(kind, window, positions, training, fit_points)
            for kind, window, positions in layouts
            if has_enough_windows(training.history_counts, window)
        )
        views = level, residual, conditional, subsequences
        return cls(signals, is_constant, max(len(continuous), 1), *views), training

    @property
    def views(self) -> list[SeriesView]:
        optional = [self.conditional] if self.conditional else []
        return [self.level, self.residual, *optional, *self.subsequences]

    @property
    def context_count(self) -> int:
        """How many earlier rows the score of a row depends on."""
        window = max(view.windows[-1] for view in self.views)
        return window + window // 4 + window // 8 + CONTEXT_MARGIN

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
    ) -> list[ViewResult]:
        """Add the terms of the views at `inputs.ends` to `scores`, and return their z.

        `earlier_terms` are the `ViewScores.window_terms` of the first rows of `inputs`.
        """
        results, discounted = [], np.zeros((len(WINDOW_LENGTHS), len(scores)))
        terms_by_window = discounted.copy()
        terms_by_window[0] = discounted[0] = scores.score
        for view, window, z, earlier_z in self._iter_scores(inputs, terms_by_window[0]):
            weight, index = self.get_weight(view.kind, window), WINDOW_LENGTHS.index(window)
            terms = weight * compute_terms(z.max(axis=0))
            terms_by_window[index] += terms
            if earlier_z is not None:
                persistent_terms = weight * compute_terms(earlier_z.max(axis=0))
                terms -= PERSISTENCE_DISCOUNT * np.minimum(terms, persistent_terms)
            discounted[index] += terms
            results.append(ViewResult(view, window, weight, z))
        scores.window_terms[:] = terms_by_window.T
        is_current = _find_current_windows(scores.window_terms, earlier_terms, inputs)
        sums = np.cumsum(discounted * is_current, axis=0)
        scores.score[:], scores.short_score[:] = (
            sums[-1],
            sums[WINDOW_LENGTHS.index(MAX_SHORT_WINDOW)],
        )
        scores.sustained_score[:] = scores.short_score - sums[0]
        for each in results:
            each.z[:] *= is_current[WINDOW_LENGTHS.index(each.window)]
            if each.view is self.level and each.window <= MAX_SHORT_WINDOW and self.conditional:
                runner_up_z = np.sort(each.z, axis=0)[-3:-1].clip(max=MAX_RUNNER_UP_Z)
                runner_up_terms = compute_terms(runner_up_z).sum(axis=0)
                scores.short_score[:] += RUNNER_UP_FACTOR * each.weight * runner_up_terms
        return results

    def _iter_scores(
        self, inputs: Windows, row_terms: Floats
    ) -> Iterator[tuple[SeriesView, int, Floats, Floats | None]]:
        """Yield z for each view and window, and for a long one its z a quarter window earlier.

        The caller adds the terms of single rows to `row_terms`, before the strided views' turn.
        """
        count = len(inputs.ends)
        for view in self.views:
            ends = inputs.ends
            if (longest := view.windows[-1]) > MAX_SHORT_WINDOW:
                ends = np.concatenate([ends, np.maximum(ends - longest // 4, 0)])
            urgent = np.flatnonzero(row_terms > URGENT_SCORE)
            all_z = view.compute_scores(inputs._replace(ends=ends, urgent_indices=urgent))
            if isinstance(view, ColumnView) and self.is_constant.any():
                is_capped = self.is_constant[view.positions]
                all_z[:, is_capped] = np.minimum(all_z[:, is_capped], CONSTANT_Z)
            for window, z in zip(view.windows, all_z, strict=True):
                yield (
                    view,
                    window,
                    z[:, :count],
                    z[:, count:] if window > MAX_SHORT_WINDOW else None,
                )


def _find_current_windows(
    terms: NDArray[np.float32], earlier_terms: NDArray[np.float32], inputs: Windows
) -> Bools:
    """Return a mask (window, end) of the windows that hold no gross anomaly that is over."""
    sums, ends = np.zeros((len(inputs.row_numbers), len(WINDOW_LENGTHS))), inputs.ends
    sums[: len(earlier_terms)], sums[ends] = earlier_terms, terms
    sums, is_current = sums.cumsum(axis=1), np.ones(terms.T.shape, bool)
    for index, window in list(enumerate(WINDOW_LENGTHS))[1:]:
        short_terms, limit = sums[:, 1], GROSS_SCORE
        if window <= MAX_SHORT_WINDOW:
            short_terms, limit = sums[:, 0], SHORT_GROSS_SCORE
        if short_terms.max() > limit:
            peaks, recent_peaks = (
                maximum_filter1d(short_terms, count, mode="constant", origin=(count - 1) // 2)[ends]
                for count in (
                    window + window // STRIDES_PER_WINDOW,
                    min(window // 4, RECOVERY_ROWS),
                )
            )
            is_current[index] = (peaks <= limit) | (recent_peaks >= RECOVERY_RATIO * peaks)
    return is_current


@dataclass(frozen=True, eq=False)
class FittedViews:
    """What a multiscale scorer has beside its detector of whole rows."""

    effects: ContextEffects | None
    profiles: tuple[SeasonalProfile, ...]
    ensemble: ViewEnsemble | None
    """None without a numeric column."""
    row_tails: Tails
    probe_scores: Floats = field(default_factory=lambda: np.empty(0))
    """Held-out scores of some training rows."""
    expiry: int = 0
    """The row count from which a scheduled refit fits the views again."""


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
    return varying, next(each for count, each in SHAPE_WINDOWS.items() if len(varying) <= count)
