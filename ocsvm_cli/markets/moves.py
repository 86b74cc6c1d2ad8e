"""Splitting each ticker's return into the market's part and its own, by earlier days only.

Matrices have the shape (ticker, day). A day is a row of any length.
"""

from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.features.prices import MAX_HALT_SECONDS, compute_log_return, compute_min_move
from ocsvm_cli.features.timing import find_gaps
from ocsvm_cli.features.windows import compute_median
from ocsvm_cli.tables.panels import MIN_TICKERS
lazy from ocsvm_cli.markets.compiled import standardize_returns

TRIM_FRACTION = 0.1
"""The market's return leaves out this fraction of the returns at each end, rounded up."""
MAX_STALE_DAYS = 20
"""A move after unchanged prices counts as the move of all those days, up to this many."""


class Tuning(NamedTuple):
    """The constants of the estimates. A scale is a mean absolute residual."""

    decay: float = 0.5 ** (1 / 250)
    """Of the weight of earlier moves: a half-life of a year."""
    beta_prior_days: float = 20.0
    """β starts at 1, with the weight of this many days."""
    scale_prior_days: float = 3.0
    """A scale starts at twice the panel's, with the weight of this many days."""
    min_relative_scale: float = 0.5
    """As a fraction of the panel's scale. It discounts the small moves of a peg."""
    beta_error: float = 0.2
    """The relative error of the market's part, which matters on the market's largest days."""
    clip: float = 20.0
    """In scales. A crash, a split or a bad tick enters the estimates at no more than this."""


TUNING = Tuning()


class Moves(NamedTuple):
    """Log returns from each ticker's previous price; NaN where there is none."""

    market: Floats
    """One for each day."""
    returns: Floats
    explained: Floats
    """β times the market's return over the same days."""
    residuals: Floats
    """The rest, in scales of the ticker. It is 0 for an unchanged price."""


@np.errstate(all="ignore")
def compute_moves(prices: Floats, seconds: Floats, step: float) -> Moves:
    """Return the moves of `prices`, whose days are at `seconds` and usually `step` apart."""
    previous_days = _find_previous_days(np.isfinite(prices))
    returns = compute_log_return(prices, np.take_along_axis(prices, previous_days, axis=1))
    returns[:, [0, *find_gaps(seconds, step, MAX_HALT_SECONDS)]] = np.nan
    returns[~np.isfinite(returns)] = np.nan
    start_days = np.maximum(
        _find_previous_days(np.abs(returns) > 0), previous_days - MAX_STALE_DAYS
    )
    # After its holiday, a ticker's return includes moves of the market that are already counted.
    levels = np.nancumsum(_compute_trimmed_means(returns))
    missed = np.roll(levels, 1) - levels[start_days]
    market = _compute_trimmed_means(np.where(returns == 0, 0.0, returns - missed))
    levels = np.nancumsum(market)
    deviations = np.where(returns == 0, np.nan, np.abs(returns - np.nan_to_num(market)))
    dispersions = np.maximum(compute_median(deviations.T.copy()), compute_min_move(step) / 2)
    explained, residuals = np.full_like(returns, np.nan), np.where(returns == 0, 0.0, np.nan)
    standardize_returns(returns, start_days, levels, dispersions, TUNING, explained, residuals)
    return Moves(market, returns, explained, residuals)


def _find_previous_days(mask: np.ndarray) -> Ints:
    """Return for each cell the last earlier day at which `mask` holds, or 0."""
    days = np.zeros(mask.shape, np.intp)
    days[:, 1:] = np.maximum.accumulate(mask * np.arange(mask.shape[1]), axis=1)[:, :-1]
    return days


def _compute_trimmed_means(returns: Floats) -> Floats:
    ranked, counts = np.sort(returns, axis=0), np.isfinite(returns).sum(axis=0)
    trims, ranks = np.ceil(TRIM_FRACTION * counts), np.arange(len(returns))[:, None]
    totals = np.where((ranks >= trims) & (ranks < counts - trims), ranked, 0.0).sum(axis=0)
    return np.where(counts >= MIN_TICKERS, totals / (counts - 2 * trims), np.nan)
