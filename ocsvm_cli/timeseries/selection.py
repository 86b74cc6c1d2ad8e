"""Which `conditional` features a fit uses, decided from its training rows alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.formulas import SEASONS, resolve_window
from ocsvm_cli.features.prices import has_price_moves
from ocsvm_cli.timeseries.bounds import Bound, FeatureBounds
from ocsvm_cli.timeseries.memory import MAX_TRAINING_ROWS, Sample

MIN_READINGS, MAX_TESTED_ROWS = 20, 4096
"""A column gets views from this many values on. Its latest ones decide on drift and season."""
MIN_WINDOWS = 20
"""A window statistic is used once the past holds this many windows that do not overlap."""
MIN_BOUNDED_WINDOWS = 5
"""Fewer suffice to bound a seasonal column's mean, since the bound allows for their number."""
MIN_EFFECTIVE_ROWS = 40
"""With fewer independent values than this, the range of a level is not known yet."""
DRIFT_BLOCKS, MAX_DRIFT_VARIANCE_RATIO = 4, 0.7
"""A level drifts if the variance within blocks of time is below this fraction of the total."""
TRANSIENT_RANGES = 3.0
"""Levels this many interquartile ranges beyond a quartile, as in a start-up, are not drift."""
MAX_SEASONAL_RATIO = 0.7
"""A season is used if it lowers the mean absolute deviation to this fraction of the level's."""
MIN_SEASONAL_BLOCK_ROWS, MIN_SEASONAL_BLOCK_SAMPLES = 50, 8
BOUND_Z, MAX_BOUND = 3.3, 20.0
"""A drifting level is bounded at its 99.9% prediction interval, up to this many deviations."""
VOLUME_BOUND = 3.0
MIN_VOLUME_SPIKE, VOLUME_SCALE = np.log(2), 1.5
"""Beside a `price_move`, a volume counts from twice its quarterly high, in units of this."""
MAX_REPEAT_FRACTION = 0.2
"""A column that repeats its last value more often than this may be constant for a whole window."""
STUCK_RATIO, STUCK_SCORE = 0.1, 1e4
"""A window's deviation is bounded at this fraction of its training minimum. At 0, it is a fault."""


class SignalChoice(NamedTuple):
    """The features that the views read for one column, by index."""

    value: int
    signal: int
    """The value, its seasonal residual or, if it drifts, its difference."""
    level: int
    """The seasonal residual, or else the value."""


def choose_signals(
    feature_specs: Sequence[Feature], rows: Floats, row_numbers: Ints, step: float
) -> list[SignalChoice]:
    """Return a choice for each numeric column with enough values in the training `rows`."""
    choices = []
    for features in _group_by_column(feature_specs):
        by_kind = {str(each.period or each.kind): index for index, each in features.items()}
        known = np.flatnonzero(~np.isnan(rows[:, value := by_kind["value"]]))[-MAX_TESTED_ROWS:]
        if "difference" not in by_kind or len(known) < min(MIN_READINGS, len(rows) / 2):
            continue
        values = rows[known, value]
        ratios = {
            index: _compute_seasonal_ratio(values, residuals, row_numbers[known], seconds / step)
            for period, (seconds, _) in SEASONS.items()
            if (index := by_kind.get(period))
            and 2 * np.isfinite(residuals := rows[known, index]).sum() >= len(known)
        }
        if ratios and ratios[season := min(ratios, key=ratios.__getitem__)] < MAX_SEASONAL_RATIO:
            choices.append(SignalChoice(value, season, season))
        else:
            signal = by_kind["difference"] if find_drift_bound(values) else value
            choices.append(SignalChoice(value, signal, value))
    return choices


def find_drift_bound(values: Floats) -> float:
    """Return how far consecutive `values` may go from their median if they drift, or else 0."""
    values = values[~np.isnan(values)][-MAX_TESTED_ROWS:]
    if len(values) < MIN_EFFECTIVE_ROWS or not (magnitude := np.abs(values).max()):
        return 0.0
    scaled = values / magnitude
    bound = _find_drift_bound(scaled, np.diff(scaled, prepend=np.nan), len(scaled))
    return float((bound or 0.0) * scaled.std() * magnitude)


def _group_by_column(feature_specs: Sequence[Feature]) -> list[dict[int, Feature]]:
    """Return the conditional features of each column, by index."""
    columns: dict[str, dict[int, Feature]] = {}
    for index, feature in enumerate(feature_specs):
        if feature.conditional:
            columns.setdefault(feature.column[0], {})[index] = feature
    return list(columns.values())


def select_features(
    feature_specs: Sequence[Feature], training: Sample, step: float
) -> tuple[Bools, FeatureBounds]:
    """Return a mask of the features to fit on, and bounds for some of those left out.

    `step` is the typical spacing of the series' rows, in seconds.
    """
    is_used = np.ones(len(feature_specs), bool)
    if not (columns := _group_by_column(feature_specs)):
        return is_used, FeatureBounds.fit([], training.values)
    rows, row_count = training.values, _count_represented_rows(training)
    is_known = 2 * np.isfinite(rows).sum(axis=0) >= len(rows)
    is_varying = np.fmax.reduce(rows) > np.fmin.reduce(rows)
    bounds = []
    for features in columns:
        for index, feature in features.items():
            window = resolve_window(feature)
            has_windows = window <= 1 or row_count >= MIN_WINDOWS * window
            may_be_constant = feature.kind in ("value", "seasonal")
            is_used[index] = (
                is_known[index] and has_windows and (may_be_constant or is_varying[index])
            )
            if feature.kind == "volume_spike" and is_known[index]:
                # In the kernel, every expiry day would be an outlier.
                is_used[index] = False
                bound = Bound(index, np.inf, VOLUME_BOUND)
                if has_price_moves(feature_specs):
                    limit = max(MIN_VOLUME_SPIKE - np.nanmedian(rows[:, index]), 0.0)
                    bound = Bound(index, np.inf, limit / VOLUME_SCALE, VOLUME_SCALE)
                bounds.append(bound)
        bounds += _select_by_level(features, training, step, is_used)
        bounds += _create_stuck_bounds(features, rows, is_used)
    if not is_used.any():  # the kernel needs a feature
        is_used, bounds = is_known, []
    return is_used, FeatureBounds.fit(bounds, rows)


def _count_represented_rows(training: Sample) -> int:
    """A subsample stands for its whole span; a smaller one for its own rows only."""
    if len(training.values) < MAX_TRAINING_ROWS:
        return len(training.values)
    return int(training.row_numbers[-1] - training.row_numbers[0]) + 1


def _select_by_level(
    features: dict[int, Feature], training: Sample, step: float, is_used: Bools
) -> list[Bound]:
    """Update `is_used` for one column's `features`; return its level's bound if that drifts."""
    by_kind = {f.kind: index for index, f in features.items() if is_used[index]}
    if "value" not in by_kind:
        return []
    level, row_numbers = training.values[:, by_kind["value"]], training.row_numbers
    bound = None
    if "difference" in by_kind:
        changes = training.values[:, by_kind["difference"]]
        bound = _find_drift_bound(level, changes, _count_represented_rows(training))
    ratios = {
        feature.period: _compute_seasonal_ratio(
            level, training.values[:, index], row_numbers, SEASONS[feature.period][0] / step
        )
        for index, feature in features.items()
        if feature.period and is_used[index] and resolve_window(feature) == 1
    }
    period = min(ratios, key=ratios.__getitem__, default=None)
    if period and ratios[period] < MAX_SEASONAL_RATIO:
        # The other features mostly measure the phase of the cycle. As bounds, they still show a
        # fault that has lasted long enough to enter the seasonal median.
        bounded = [index for index, f in features.items() if is_used[index] and not f.period]
        for index, feature in features.items():
            is_used[index] &= feature.period == period
        limits = _compute_mean_bounds(features, training) | dict.fromkeys(bounded, BOUND_Z)
        return [
            Bound(index, max(limit, bound or 0.0), max(limit, bound or 0.0))
            for index, limit in sorted(limits.items())
            if index != by_kind.get("difference")
        ]
    for index, feature in features.items():
        if feature.kind in ("value", "mean", "difference"):
            is_used[index] &= (bound is not None) == (feature.kind == "difference")
        elif feature.period:
            is_used[index] = False
    return [] if bound is None else [Bound(by_kind["value"], bound, bound)]


def _create_stuck_bounds(features: dict[int, Feature], rows: Floats, is_used: Bools) -> list[Bound]:
    """Return a lower bound on one column's shortest window deviation, if that was never 0.

    To the kernel, 0 is only about 3 standard deviations from the median, in one of many features.
    """
    windows = {resolve_window(f): i for i, f in features.items() if f.kind == "std" and is_used[i]}
    changes = rows[:, [index for index, f in features.items() if f.kind == "difference"]]
    if not windows or not changes.size or np.mean(changes == 0) > MAX_REPEAT_FRACTION:
        return []
    column = windows[min(windows)]
    deviations = rows[np.isfinite(rows[:, column]), column]
    if not (floor := STUCK_RATIO * deviations.min()):
        return []
    median = np.median(deviations)
    scale = float(np.sqrt(floor * (2 * median - floor) / STUCK_SCORE))
    return [Bound(column, float((median - floor) / scale), np.inf, scale)]


def _find_drift_bound(level: Floats, changes: Floats, row_count: int) -> float | None:
    """Return the bound of a level whose range is not known yet, in standard deviations."""
    is_typical = np.isfinite(level)
    low, high = np.quantile(level[is_typical], [0.25, 0.75])
    if margin := TRANSIENT_RANGES * (high - low):
        is_typical &= (low - margin <= level) & (level <= high + margin)
    level, changes = level[is_typical], changes[is_typical & np.isfinite(changes)]
    if len(level) < MIN_EFFECTIVE_ROWS or not (variance := level.var()):
        return None
    # Two estimates of the effective sample size: as for an AR(1) process, and by batch means.
    effective_count = row_count * changes.var() / (4 * variance)
    ranks = np.sort(level).searchsorted(level)
    within = np.mean([block.var() for block in np.array_split(ranks, DRIFT_BLOCKS)]) / ranks.var()
    if within < MAX_DRIFT_VARIANCE_RATIO:
        effective_count = min(effective_count, (DRIFT_BLOCKS - 1) * within / (1 - within))
    return None if effective_count >= MIN_EFFECTIVE_ROWS else _compute_t_bound(effective_count)


def _compute_mean_bounds(features: dict[int, Feature], training: Sample) -> dict[int, float]:
    """Return a bound for each window mean, by column index: the fewer windows, the wider."""
    row_count = _count_represented_rows(training)
    return {
        index: _compute_t_bound(window_count)
        for index, feature in features.items()
        if feature.kind == "mean"
        and (window_count := row_count / resolve_window(feature)) >= MIN_BOUNDED_WINDOWS
        and 2 * np.isfinite(training.values[:, index]).sum() >= len(training.values)
    }


def _compute_t_bound(effective_count: float) -> float:
    """Return Student's t quantile for `BOUND_Z`, by the approximation of Wallace (1959)."""
    degrees = max(effective_count, 1.0)
    return float(min(np.sqrt(degrees * np.expm1(BOUND_Z**2 / degrees)), MAX_BOUND))


def _compute_seasonal_ratio(
    level: Floats, residuals: Floats, row_numbers: Ints, period_rows: float
) -> float:
    """Return the mean absolute residual over the level's deviation within blocks of whole cycles.

    Against its overall deviation, any drifting level would appear seasonal.
    """
    is_known = np.isfinite(level + residuals)
    level, residuals = level[is_known], residuals[is_known]
    block_rows = period_rows * np.ceil(MIN_SEASONAL_BLOCK_ROWS / period_rows)
    blocks = np.unique(
        (row_numbers[-1] - row_numbers[is_known]) // block_rows, return_inverse=True
    )[1]
    counts = np.bincount(blocks)
    deviations = level - (np.bincount(blocks, level) / counts)[blocks]
    is_dense = counts[blocks] >= MIN_SEASONAL_BLOCK_SAMPLES
    total = np.abs(deviations[is_dense]).sum()
    return float(np.abs(residuals[is_dense]).sum() / total) if total > 0 else np.inf
