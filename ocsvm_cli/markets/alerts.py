"""The alerts of a panel's tickers, derived from their rarest moves and their missing prices."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.features.timing import compute_max_break
from ocsvm_cli.markets.panel import Panel
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.scores import Scores
from ocsvm_cli.tables.panels import PRICE
from ocsvm_cli.timeseries.alerts.alert import CODES, Alert, Clock, EntityAlert
from ocsvm_cli.timeseries.alerts.tracker import QUIET_ROWS


def record_peaks(
    panel: Panel[FittedModel], cells: tuple[Ints, Ints], scores: Scores, alert_level: float
) -> Panel[FittedModel]:
    """Return `panel` with those `scores` of the tickers' `cells` that reach `alert_level`."""
    is_rare = scores.p_value <= np.maximum(alert_level, scores.min_p_value)
    peaks, is_ticker = _build_peak_matrix(panel), cells[0] >= 0
    ticker_cells = cells[0][is_ticker], cells[1][is_ticker]
    peaks[ticker_cells] = np.where(is_rare, scores.score, np.nan)[is_ticker]
    indices, days = np.nonzero(peaks > -np.inf)
    return replace(panel, peaks=np.c_[indices, panel.times[days], peaks[indices, days]])


def list_ticker_alerts(panel: Panel[FittedModel], first_day: int) -> tuple[list[EntityAlert], Ints]:
    """Return the unaccepted alerts that are open on `first_day` or later, and each cell's code."""
    times, tickers, peaks = panel.times, panel.tickers, _build_peak_matrix(panel)
    clock, alerts = Clock(times, panel.prices.dates), list[EntityAlert]()
    codes = np.zeros(peaks.shape, np.intp)
    accepted_times = np.array([panel.accepted_times.get(name, -np.inf) for name in tickers])
    indices, days = np.nonzero((peaks > -np.inf) & (times > accepted_times[:, None]))
    starts = np.flatnonzero(np.diff(indices * 2 * len(times) + days, prepend=-np.inf) > QUIET_ROWS)
    for start, stop in pairwise([*starts.tolist(), len(days)]):
        if (last_day := days[stop - 1] + QUIET_ROWS) < first_day:
            continue
        index, time = indices[start], int(times[days[start]])
        day = days[start + peaks[index, days[start:stop]].argmax()]
        alert = Alert("anomaly", clock.format_time(time), time, columns=PRICE)._replace(
            peak=clock.format_time(times[day]),
            score=float(peaks[index, day]),
            reason=panel.describe_move(index, day),
        )
        codes[index, days[start] : last_day + 1] = CODES["anomaly"]
        is_open = last_day + 1 >= len(times)
        alerts.append(
            (tickers[index], alert if is_open else alert.close(int(times[last_day]), clock))
        )
    return alerts + _list_silences(panel, first_day, accepted_times), codes


def _list_silences(
    panel: Panel[FittedModel], first_day: int, accepted_times: Floats
) -> list[EntityAlert]:
    """A ticker is silent only while others trade. A closure is one alert, of the market."""
    times, clock, alerts = panel.times, Clock(panel.times, panel.prices.dates), list[EntityAlert]()
    indices, days = np.nonzero(np.isfinite(panel.matrix))
    is_last = np.diff(indices, append=-1) != 0
    deadlines = times[days] + int(1e6 * compute_max_break(panel.prices.step))
    ends = np.where(is_last, times[-1], np.roll(times[days], -1))
    is_listed = (deadlines < ends) & (ends >= times[first_day]) & (np.diff(days, append=0) != 1)
    for gap in np.flatnonzero(is_listed & (deadlines > accepted_times[indices])):
        ticker, time = panel.tickers[indices[gap]], int(deadlines[gap])
        reason = f"no price of {ticker} after {panel.prices.dates[days[gap]]}"
        alert = Alert("no_data", clock.format_time(time), time, columns=PRICE, reason=reason)
        alerts.append((ticker, alert if is_last[gap] else alert.close(int(ends[gap]) - 1, clock)))
    return alerts


def _build_peak_matrix(panel: Panel[FittedModel]) -> Floats:
    peaks = np.full(panel.matrix.shape, np.nan)
    indices, times, scores = panel.peaks[np.isin(panel.peaks[:, 1], panel.times)].T
    peaks[indices.astype(np.intp), panel.times.searchsorted(times)] = scores
    return peaks
