"""The returns and volatilities of prices, and the scales on which a kernel compares them."""

from collections.abc import Sequence

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.timing import DAY, HOUR
from ocsvm_cli.features.windows import (
    Signal,
    compute_median,
    compute_std,
    reduce_windows,
    shift_rows,
    trim_windows,
)

RETURN_KINDS = frozenset({"return", "price_return", "price_move"})
PRICE_KINDS = RETURN_KINDS | {"volatility", "robust_volatility", "volatility_rise"}
NONPOSITIVE_PRICE_PENALTY = -3.0
"""Added to the return of a fall to zero or below, so that it exceeds the rebound."""
MIN_VOLATILITY = 1e-6
"""The volatility of a constant price, so that its logarithm is finite."""
DAMPING_WINDOW, DAMPING_FACTOR = 20, 10.0
"""A price below this many median changes is near zero: its relative change is not informative."""
MAX_BREAK_SECONDS = 2 * HOUR
"""A night has about the variance of this much trading time, a quarter of a whole day's."""
MAX_HOLIDAY_SECONDS, MAX_HALT_SECONDS = 5 * DAY, 31 * DAY
"""A `price_move` across a holiday is not scaled down, and none spans more than a halt."""
VOLATILITY_TRIM = 1
"""A bad tick adds one return at each end of the sorted window."""
MAX_RETURN_RATIO = 30.0
"""In median absolute returns, about 20 standard deviations. Beyond it lie bad ticks and splits."""
BASELINE_ROWS = 256
"""A year of trading days, as a power of two."""
REFERENCE_DAYS, LONG_REFERENCE_ROWS = 1500, 10_000
"""A company changes within a decade. A market, or a price within weeks, changes less."""
PRICE_GAMMA = 0.1
"""On z-scores. Under so wide a kernel a larger move has a higher score, about γz², in any fit."""
MIN_DAILY_SCALE = 0.002
"""A managed currency moves by less in a day, and a floating one by more."""
MIN_VOLATILITY_RATIO = 0.6
"""Calm is no anomaly. A floor of 1 would tie half of the rows, which a baseline cannot scale."""
VOLATILITY_RISE_SCALE = 0.8
"""Five times the usual volatility then counts as a return of two standard deviations."""


def has_price_moves(feature_specs: Sequence[Feature]) -> bool:
    """Whether the series has the default return of a price, and so the model of a price."""
    return any(feature.kind == "price_move" for feature in feature_specs)


def get_max_halt(feature_specs: Sequence[Feature]) -> float:
    """Return the seconds without a row that the features span, beyond the usual breaks."""
    return MAX_HALT_SECONDS if has_price_moves(feature_specs) else 0.0


def count_reference_rows(feature_specs: Sequence[Feature], step: float, is_market: bool) -> int:
    """Return how many latest rows of a price each fit scores again; 0 for other series.

    Scores of earlier fits are on other scales: those of a wild decade would hide later crashes.
    """
    if not has_price_moves(feature_specs):
        return 0
    return LONG_REFERENCE_ROWS if is_market or step < DAY else REFERENCE_DAYS


def compute_min_scales(feature_specs: Sequence[Feature], step: float) -> Floats:
    """Return the lower bound on the scale of each feature, for rows `step` seconds apart."""
    scales = {"price_move": compute_min_move(step), "volatility_rise": VOLATILITY_RISE_SCALE}
    return np.array([scales.get(feature.kind, 0.0) for feature in feature_specs])


def compute_min_move(step: float) -> float:
    """Return the return below which a price counts as pegged, for rows `step` seconds apart."""
    return float(MIN_DAILY_SCALE * np.sqrt(step / DAY))


def compute_log_return(prices: Floats, previous: Floats) -> Floats:
    """Where a price is not positive, the change is taken as a fraction of the larger price."""
    larger = np.maximum(np.abs(prices), np.abs(previous))
    fraction = np.where(larger == 0, 0.0, (prices - previous) / larger)
    from_positive = np.where(
        prices > 0, np.log(prices / previous), NONPOSITIVE_PRICE_PENALTY + fraction
    )
    return np.where(previous > 0, from_positive, fraction)


def compute_return(signal: Signal, window: int) -> Floats:
    return compute_log_return(signal.values, shift_rows(signal.values, window))


def compute_damped_return(signal: Signal, window: int) -> Floats:
    """The log return, with the logarithm continued linearly below the near-zero threshold."""
    prices, previous = signal.values, shift_rows(signal.values, window)
    changes = shift_rows(prices - shift_rows(prices, 1), 1)
    padded = np.hstack([np.full((len(prices), DAMPING_WINDOW), np.nan), np.abs(changes)])
    typical = reduce_windows(padded, DAMPING_WINDOW, compute_median)[:, DAMPING_WINDOW:]
    threshold = DAMPING_FACTOR * typical
    returns = compute_log_return(prices, previous)
    if (is_near_zero := (np.minimum(prices, previous) < threshold) & (threshold > 0)).any():
        # After a collapse, the rebound is measured against the size of that fall.
        threshold = np.where(previous < threshold, np.maximum(threshold, -changes), threshold)
        ratios = np.stack([prices, previous]) / threshold
        current_log, previous_log = np.where(ratios < 1, ratios - 1, np.log(ratios))
        returns = np.where(is_near_zero, current_log - previous_log, returns)
    if signal.step < DAY and window == 1:
        elapsed = np.minimum(signal.seconds[1:] - signal.seconds[:-1], MAX_BREAK_SECONDS)
        returns[:, 1:] /= np.sqrt(np.maximum(elapsed / signal.step, 1.0))
    return returns


def compute_move(signal: Signal, window: int) -> Floats:
    """The damped return, divided by the square root of the length of a halt before it."""
    returns, elapsed = compute_damped_return(signal, window), np.diff(signal.seconds)
    returns[:, 1:] /= np.sqrt(np.maximum(elapsed / (signal.step + MAX_HOLIDAY_SECONDS), 1.0))
    return returns


def compute_log_volatility(signal: Signal, window: int) -> Floats:
    volatility = reduce_windows(compute_return(signal, 1), window, compute_std)
    return np.log(np.maximum(volatility, MIN_VOLATILITY))


def compute_robust_log_volatility(signal: Signal, window: int) -> Floats:
    volatility = reduce_windows(compute_damped_return(signal, 1), window, _compute_robust_std)
    return np.log(np.maximum(volatility, MIN_VOLATILITY))


def compute_volatility_rise(signal: Signal, window: int) -> Floats:
    """The log of the volatility over its root mean square of a year.

    The ratio has a floor, for stale prices, and is at most 16, since the year includes the row.
    """
    volatility = reduce_windows(compute_damped_return(signal, 1), window, _compute_robust_std)
    variance = np.maximum(volatility, compute_min_move(signal.step)) ** 2
    sums = np.stack([np.fmax(variance, 0.0), variance > 0])
    for exponent in range(BASELINE_ROWS.bit_length() - 1):  # a fixed order of summation
        sums[..., 2**exponent :] += sums[..., : -(2**exponent)]
    ratios: Floats = np.sqrt(variance * sums[1] / sums[0])
    return np.log(np.maximum(ratios, MIN_VOLATILITY_RATIO))


def _compute_robust_std(windows: Floats) -> Floats:
    """Returns beyond `MAX_RETURN_RATIO` count as 0, so that they do not use up the trim."""
    sizes = np.abs(windows)
    limits = MAX_RETURN_RATIO * compute_median(sizes.copy())[..., None]
    windows[(sizes > limits) & (limits > 0)] = 0.0
    return compute_std(trim_windows(windows, VOLATILITY_TRIM))
