"""The formula of each feature kind. A value depends on its own row and earlier rows only."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.features import DEFAULT_STATISTIC_WINDOW, Feature, FeatureKind
from ocsvm_cli.features import prices
from ocsvm_cli.features.timing import DAY, WEEK, YEAR
from ocsvm_cli.features.windows import (
    CHUNK_ENTRIES,
    Signal,
    compute_mean,
    compute_median,
    compute_std,
    reduce_windows,
    shift_rows,
)

MIN_VOLUME_ROWS, MIN_VOLUME_RATIO = 20, 0.1
SEASONS = {"day": (DAY, 7), "week": (WEEK, 5), "year": (YEAR, 5)}
"""For each `period`: its length in seconds, and the number of earlier cycles in the median."""


def resolve_window(feature: Feature) -> int:
    """Return the window of `feature` in rows, which is 0 if it looks at one row only."""
    return feature.window or FORMULAS[feature.kind].window


def count_lookback_rows(feature: Feature) -> int:
    """Return how many earlier known values `feature` needs, apart from earlier seasons."""
    return resolve_window(feature) + FORMULAS[feature.kind].extra_rows


def _bind_window(compute: Callable[[Signal, int], Floats]) -> Callable[[Signal, Feature], Floats]:
    return lambda signal, feature: compute(signal, resolve_window(feature))


def _compute_relative_volume(signal: Signal, feature: Feature) -> Floats:
    logs = np.log(signal.values)
    return logs - shift_rows(reduce_windows(logs, resolve_window(feature), compute_mean), 1)


def _compute_surge(signal: Signal, feature: Feature) -> Floats:
    """Rises only: low volume marks the half days around holidays."""
    return np.maximum(_compute_relative_volume(signal, feature), 0.0)


def _compute_volume_spike(signal: Signal, feature: Feature) -> Floats:
    """A window of a quarter contains the last expiry day, so the next one is no spike."""
    volumes, window = signal.values, resolve_window(feature)
    padded = np.hstack([np.zeros((len(volumes), window)), volumes[:, :-1]])
    highs = reduce_windows(padded, window, lambda windows: windows.max(axis=-1))[:, window - 1 :]
    highs[:, : min(MIN_VOLUME_ROWS, window)] = np.nan
    return np.log(np.maximum(volumes / highs, MIN_VOLUME_RATIO))


def _compute_statistic(signal: Signal, feature: Feature) -> Floats:
    reduce, window = compute_std if feature.kind == "std" else compute_mean, resolve_window(feature)
    values = signal.values[:, -(signal.requested_count + window - 1) :]
    return reduce_windows(values, window, reduce, feature.trim)


def _compute_seasonal_mean(signal: Signal, feature: Feature) -> Floats:
    period, window = str(feature.period), resolve_window(feature)
    row_count = min(signal.requested_count + window - 1, len(signal.seconds))
    if period not in signal.residuals or signal.residuals[period].shape[1] < row_count:
        signal.residuals[period] = _compute_seasonal_residuals(signal, period, row_count)
    residuals = signal.residuals[period][:, -row_count:]
    if window == 1:
        return residuals
    return reduce_windows(residuals, window, compute_mean, feature.trim)


def _compute_seasonal_residuals(signal: Signal, period: str, row_count: int) -> Floats:
    """The last `row_count` values, minus the median at the same time of earlier cycles."""
    period_seconds, cycle_count = SEASONS[period]
    seconds, tolerance = signal.seconds, min(signal.step, period_seconds) / 2
    residuals = signal.values[:, -row_count:].copy()
    chunk_size = 1 + CHUNK_ENTRIES // (cycle_count * len(residuals))
    for start in range(0, row_count, chunk_size):
        rows = slice(first := len(seconds) - row_count + start, first + chunk_size)
        targets = seconds[rows, None] - period_seconds * np.arange(1, cycle_count + 1)
        if (offsets := signal.utc_offsets) is not None:
            targets += offsets[rows, None] - offsets[seconds.searchsorted(targets)]
        nearest = seconds.searchsorted(targets + tolerance) - 1
        is_found = (nearest >= 0) & (seconds[nearest] >= targets - 2 * tolerance + 1e-3)
        earlier = np.ascontiguousarray(np.where(is_found, signal.values[:, nearest], np.nan))
        residuals[:, start : start + chunk_size] -= compute_median(earlier)
    return residuals


def _compute_lag(signal: Signal, feature: Feature) -> Floats:
    return shift_rows(signal.values, resolve_window(feature))


class Formula(NamedTuple):
    """How one feature kind is computed and named."""

    compute: Callable[[Signal, Feature], Floats]
    window: int
    """The default window; 0 for a kind that looks at one row."""
    title: str
    """A template of `column`, `window`, `period` and `span`, as in "20-day "."""
    needs_positive: bool = False
    """Whether zero and below mean "unknown", as in a vendor's early volumes."""
    extra_rows: int = 0
    """The earlier rows that it needs beyond its window."""


FORMULAS: dict[FeatureKind, Formula] = {
    "value": Formula(lambda signal, _: signal.values, 0, "{column}"),
    "log": Formula(lambda signal, _: np.log(signal.values), 0, "log {column}", True),
    "range": Formula(lambda signal, _: np.log(signal.values), 0, "{column} log range", True),
    "return": Formula(_bind_window(prices.compute_return), 1, "{column} {span}return"),
    "price_return": Formula(
        _bind_window(prices.compute_damped_return),
        1,
        "{column} {span}return",
        extra_rows=prices.DAMPING_WINDOW,
    ),
    "price_move": Formula(
        _bind_window(prices.compute_move),
        1,
        "{column} {span}return",
        extra_rows=prices.DAMPING_WINDOW,
    ),
    "difference": Formula(
        lambda signal, feature: signal.values - _compute_lag(signal, feature),
        1,
        "{column} {span}change",
    ),
    "lag": Formula(_compute_lag, 1, "{column} lag {window}"),
    "volatility": Formula(
        _bind_window(prices.compute_log_volatility), 20, "{column} {span}log volatility"
    ),
    "robust_volatility": Formula(
        _bind_window(prices.compute_robust_log_volatility),
        20,
        "{column} {span}log volatility",
        extra_rows=prices.DAMPING_WINDOW,
    ),
    "volatility_rise": Formula(
        _bind_window(prices.compute_volatility_rise),
        20,
        "{column} {span}volatility rise",
        extra_rows=prices.DAMPING_WINDOW + prices.BASELINE_ROWS,
    ),
    "volume": Formula(_compute_relative_volume, 20, "{column} against its {span}level", True),
    "surge": Formula(_compute_surge, 20, "{column} above its {span}level", True),
    "volume_spike": Formula(_compute_volume_spike, 70, "{column} against its {span}high", True),
    "mean": Formula(_compute_statistic, DEFAULT_STATISTIC_WINDOW, "{column} {span}mean"),
    "std": Formula(
        _compute_statistic, DEFAULT_STATISTIC_WINDOW, "{column} {span}standard deviation"
    ),
    "seasonal": Formula(
        _compute_seasonal_mean, 1, "{column} {span}deviation from its time of {period}"
    ),
}
