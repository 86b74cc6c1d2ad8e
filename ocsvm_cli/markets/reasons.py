"""Why the market or a ticker is flagged, in percent, with how rare the move is."""

import math

import numpy as np

from ocsvm_cli.arrays import Dates, Floats
from ocsvm_cli.markets.moves import Moves

MIN_RARE_DAYS = 20
"""A move is called the largest since some day only if that is this long ago."""
MAX_LOG_RETURN = 7.0
"""A change by a factor of over a thousand is clearer as two prices."""


def describe_market_move(moves: Moves, dates: Dates, day: int) -> str:
    """Return a text such as "the market fell 9.1%; 19 of 20 names fell"."""
    change, returns = float(np.nan_to_num(moves.market[day])), moves.returns[:, day]
    count, verb = np.count_nonzero(returns < 0 if change < 0 else returns > 0), _choose_verb(change)
    breadth = f"{count:,} of {np.isfinite(returns).sum():,} names {verb}"
    rarity = _describe_rarity(moves.market, dates, day)
    return f"the market {verb} {_format_percent(change)}; {breadth}{rarity}"


def describe_ticker_move(
    ticker: str, index: int, prices: Floats, moves: Moves, dates: Dates, day: int
) -> str:
    """Return a text such as "AAPL fell 52%, where the market explains 2.0%"."""
    change, explained = moves.returns[index, day], moves.explained[index, day]
    if not change:
        return f"{ticker} is unchanged"
    previous, price = prices[np.isfinite(prices[: day + 1]).nonzero()[0][-2:]]
    is_relative = min(previous, price) > 0 and abs(change) < MAX_LOG_RETURN
    size = _format_percent(change) if is_relative else f"from {previous:g} to {price:g}"
    direction = "" if change * explained >= 0 else f"a {_choose_noun(explained)} of "
    cause = f"the market explains {direction}{_format_percent(explained)}"
    if np.isnan(moves.market[day]):
        cause = "too few names traded to measure the market"
    rarity = _describe_rarity(moves.returns[index], dates, day)
    return f"{ticker} {_choose_verb(change)} {size}, where {cause}{rarity}"


def _describe_rarity(returns: Floats, dates: Dates, day: int) -> str:
    earlier, change = returns[:day], returns[day]
    larger_days = np.flatnonzero(earlier <= change if change < 0 else earlier >= change)
    since = larger_days[-1] if len(larger_days) else np.isfinite(returns).argmax()
    if day - since < MIN_RARE_DAYS or np.isnan(change):
        return ""
    period = "since" if len(larger_days) else "since records began on"
    return f"; the largest {_choose_noun(change)} {period} {dates[since]}"


def _choose_verb(change: float) -> str:
    return "fell" if change < 0 else "rose"


def _choose_noun(change: float) -> str:
    return "fall" if change < 0 else "rise"


def _format_percent(log_return: float) -> str:
    percent = 100 * abs(math.expm1(min(log_return, 700.0)))
    return f"{percent:,.{0 if 10 <= percent < 99 or percent >= 100 else 1 + (percent < 1)}f}%"
