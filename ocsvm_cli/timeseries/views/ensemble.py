"""Fitting the views of a series, and adding them up to one score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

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
from ocsvm_cli.timeseries.views.scores import DELAYS, ViewKind, ViewScores
from ocsvm_cli.timeseries.views.signals import Signals, Windows, find_distinct
from ocsvm_cli.timeseries.views.subsequences import PointFitter, SubsequenceView
from ocsvm_cli.timeseries.views.tails import Tails

WEIGHTS = {
    ViewKind.ROW: 1.0,
    ViewKind.LEVEL: 0.5,
    ViewKind.RESIDUAL: 0.5,
    ViewKind.CONDITIONAL: 0.5,
    ViewKind.SHAPE: 1.0,
    ViewKind.NORMALIZED_SHAPE: 1.0,
    ViewKind.JOINT: 1.0,
}
"""Of each window of a kind. A column view counts twice for a window of one row."""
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
GROSS_Z, RECOVERY_RATIO, RECOVERY_ROWS = 6.0, 0.25, 8
"""A window that holds a row beyond this z is skipped once its column's last rows have recovered."""
CONSTANT_Z = 8.0
"""The z of any change in a column that was constant."""
CONTEXT_MARGIN = 96
"""The rows before a window that it depends on: an autoregression's lags, and filled values."""

type SeriesView = ColumnView | SubsequenceView


class ViewResult(NamedTuple):
    """One view's z at one window, shape (position or detector, row)."""

    view: SeriesView
    window: int
    z: Floats


@dataclass(frozen=True, eq=False)
class ViewEnsemble:
    """The views of the numeric columns."""

    signals: Signals
    is_constant: Bools
    """For each of the `signals`' features."""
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
        training = Windows(values, row_numbers, np.arange(len(rows)), is_held_out=True)
        is_constant = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1) < 1
        drift_bounds = np.r_[np.zeros(column_count), list(map(find_drift_bound, values[column_count:]))]
        level, residual = (
            LevelView.fit(training, drift_bounds),
            ResidualView.fit(training, column_count),
        )
        varying = np.flatnonzero(~is_constant[:column_count] & ~is_constant[signals.levels])
        conditional, layouts = None, []
        if len(varying) > 1:
            conditional = ConditionalView.fit(training, signals.levels[varying])
            layouts = [(ViewKind.JOINT, window, varying) for window in JOINT_WINDOWS]
        shaped, windows = _select_shape_columns(varying, signals, residual, training)
        for kind in (ViewKind.SHAPE, ViewKind.NORMALIZED_SHAPE) if len(shaped) else ():
            layouts += [(kind, window, signals.levels[shaped]) for window in windows]
        subsequences = tuple(
            SubsequenceView.fit(kind, window, positions, training, fit_points)
            for kind, window, positions in layouts
            if has_enough_windows(training.history_counts, window)
        )
        return cls(signals, is_constant, level, residual, conditional, subsequences), training

    @property
    def views(self) -> list[SeriesView]:
        optional = [self.conditional] if self.conditional else []
        return [self.level, self.residual, *optional, *self.subsequences]

    @property
    def context_count(self) -> int:
        """How many earlier rows the score of a row depends on."""
        window = max(view.windows[-1] for view in self.views)
        return window + window // 4 + window // 8 + CONTEXT_MARGIN

    def describe_views(self, feature_specs: Sequence[Feature]) -> tuple[str, ...]:
        """Return sentences on the windows in use, and on the columns that are transformed."""
        windows = sorted({window for view in self.views for window in view.windows})
        sentences = [f"The score is a sum over views of the last 1 to {windows[-1]} rows."]
        signals = [feature_specs[i] for i in self.signals.features[: len(self.signals.levels)]]
        if derived := [each.name for each in signals if each.kind != "value"]:
            sentences.append(f"For drifting or seasonal columns, they use {format_list(derived)}.")
        return tuple(sentences)

    def add_scores(self, scores: ViewScores, inputs: Windows) -> list[ViewResult]:
        """Add the terms of the views at `inputs.ends` to `scores`, and return their z."""
        results = []
        for view, window, z, earlier_z in self._iter_scores(inputs):
            weight = WEIGHTS[view.kind] * (2 if window == 1 else 1)
            terms = weight * compute_terms(z.max(axis=0))
            delay = window // (2 if isinstance(view, ColumnView) else 4)
            scores.delayed_terms[:, DELAYS.index(delay)] += terms
            if earlier_z is None:
                scores.short_score[:] += terms
            else:
                earlier_terms = weight * compute_terms(earlier_z.max(axis=0))
                terms -= PERSISTENCE_DISCOUNT * np.minimum(terms, earlier_terms)
            scores.score[:] += terms
            results.append(ViewResult(view, window, z))
        return results

    def _iter_scores(
        self, inputs: Windows
    ) -> Iterator[tuple[SeriesView, int, Floats, Floats | None]]:
        """Yield z for each view and window, and for a long one its z a quarter window earlier."""
        count, recovered = len(inputs.ends), dict[int, Bools]()
        for view in self.views:
            ends, indices = inputs.ends, np.arange(count)
            if view.windows[-1] > MAX_SHORT_WINDOW:
                earlier_ends = np.maximum(ends - view.windows[-1] // 4, 0)
                ends, indices = find_distinct(np.concatenate([ends, earlier_ends]))
            all_z = view.compute_scores(replace(inputs, ends=ends))
            if (
                isinstance(view, ColumnView)
                and (is_capped := self.is_constant[view.positions]).any()
            ):
                all_z[:, is_capped] = np.minimum(all_z[:, is_capped], CONSTANT_Z)
            for window, each in zip(view.windows, all_z, strict=True):
                z = each.take(indices[:count], 1)
                if window not in recovered:
                    recovered[window] = self._find_recovered(inputs, window)
                if recovered[window].any():
                    is_skipped = recovered[window][self.signals.columns[view.positions]]
                    z *= ~(is_skipped.any(axis=0) if view.kind == ViewKind.JOINT else is_skipped)
                is_long = window > MAX_SHORT_WINDOW
                yield view, window, z, each.take(indices[count:], 1) if is_long else None

    def _find_recovered(self, inputs: Windows, window: int) -> Bools:
        """Return a mask (column, end) of the windows that hold a gross anomaly that is over."""

        def compute_row_z() -> Floats:
            z = self.residual.compute_row_scores(inputs)
            return np.maximum(z, self.level.compute_row_scores(inputs)[: len(z)])

        if window == 1 or inputs.get_cached(("z", 1), compute_row_z).max() <= GROSS_Z:
            return np.zeros((0, 0), bool)
        peaks, earlier_peaks, recent_peaks = (
            inputs.reduce_windows("z", count, compute_row_z, np.maximum).take(ends, 1)
            for count, ends in [
                (window, inputs.ends),
                (window, np.maximum(inputs.ends - window // 8, 0)),  # a stride earlier
                (min(window // 4, RECOVERY_ROWS), inputs.ends),
            ]
        )
        peaks = np.maximum(peaks, earlier_peaks)
        return np.asarray((peaks > GROSS_Z) & (recent_peaks < RECOVERY_RATIO * peaks))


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
    """Return what a view adds to a score: quadratic for a small z, and logarithmic for a large."""
    return np.log1p(z * z / 2)


def _select_shape_columns(
    varying: Ints, signals: Signals, residual: ResidualView, training: Windows
) -> tuple[Ints, tuple[int, ...]]:
    """Return the columns that get shape views, and their windows."""
    if len(varying) > sorted(SHAPE_WINDOWS)[-2]:
        levels = signals.levels[varying]
        errors = residual.usual_errors[varying] * signals.scales[varying] / signals.scales[levels]
        low, high = np.quantile(training.get_filled_values()[levels], [0.1, 0.9], axis=1)
        errors[low == high] = np.inf
        order = np.argsort(errors, kind="stable")[: max(SHAPE_WINDOWS)]
        varying = varying[order[errors[order] < MAX_SHAPE_ERROR]]
    return varying, next(each for count, each in SHAPE_WINDOWS.items() if len(varying) <= count)
