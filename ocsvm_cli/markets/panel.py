"""The state of a panel: the prices of all tickers, and one model of their own moves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.features.timing import convert_to_seconds, estimate_step
from ocsvm_cli.formatting import format_list
from ocsvm_cli.markets.moves import Moves, compute_moves
from ocsvm_cli.markets.reasons import describe_market_move, describe_ticker_move
from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.model.scores import Predictions, Scores, apply_threshold
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.preprocessing.statistics import select_evenly_spaced
from ocsvm_cli.tables.panels import MARKET, PRICE, select_market_rows
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.alerts.alert import convert_to_times
from ocsvm_cli.timeseries.learner import Detector
from ocsvm_cli.timeseries.schedule import Schedule
from ocsvm_cli.timeseries.update import MergeMode
from ocsvm_cli.timeseries.update.lookback import LookbackBuffer

FIRST_DAYS, REFERENCE_DAYS, MAX_STORED_DAYS = 60, 2500, 10_000
TRAINING_SIZE, REFERENCE_SIZE, MIN_SAMPLE_SIZE = 300, 20_000, 5
MAX_TRAINING_RESIDUAL = 10.0
"""A bad tick in a small sample would otherwise change the unit of the scores."""
BASE_LEVEL = 100.0


class PooledFit[M: Detector](NamedTuple):
    """What scores the tickers from the day with the number `day_number` until the next refit."""

    day_number: int
    model: M
    reference: CalibrationDistribution


@dataclass(frozen=True, eq=False)
class Panel[M: Detector]:
    """Every result is a function of `prices`, so a daily job and a whole run agree."""

    prices: LookbackBuffer
    """A column for each ticker."""
    dropped_count: int = 0
    """The days before those of `prices`."""
    fit: PooledFit[M] | None = None
    peaks: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """The ticker's index, the time and the score of each move that is rare enough for an alert."""
    accepted_times: dict[str, int] = field(default_factory=dict)
    """By ticker, the time up to which its alerts are accepted."""

    @classmethod
    def from_table(cls, table: Table) -> Self:
        """Return the panel of the long `table`, without a fit."""
        dates, tickers, matrix = _pivot_prices(table, [])
        columns = dict(zip(tickers, matrix, strict=True))
        return cls(LookbackBuffer(dates, columns, 0, estimate_step(dates)))

    @cached_property
    def matrix(self) -> Floats:
        """The prices, shape (ticker, day)."""
        return np.array(list(self.prices.columns.values()))

    @property
    def moves(self) -> Moves:
        return _compute_cached_moves(self.prices)

    @cached_property
    def times(self) -> Ints:
        return convert_to_times(self.prices.dates)

    @cached_property
    def tickers(self) -> list[str]:
        return list(self.prices.columns)

    @cached_property
    def last_times(self) -> dict[str | None, int]:
        """The time of each ticker's last price."""
        days = np.isfinite(self.matrix)[:, ::-1].argmax(axis=1)
        return dict(zip(self.tickers, self.times[-1 - days].tolist(), strict=True))

    def describe_move(self, index: int, day: int) -> str:
        """Return the reason for flagging the ticker at `index`, or with −1 the market."""
        if index < 0:
            return describe_market_move(self.moves, self.prices.dates, day)
        ticker, prices = self.tickers[index], self.matrix[index]
        return describe_ticker_move(ticker, index, prices, self.moves, self.prices.dates, day)

    def list_changes(self, cell: tuple[Ints, Ints]) -> dict[str, Floats]:
        """Return the changes behind the score of one (ticker, day) `cell`, in percent."""
        changes = {"the market's change (%)": self.moves.market[cell[1]]}
        if cell[0].item() >= 0:
            changes["change (%)"] = self.moves.returns[cell]
            changes["explained by the market (%)"] = self.moves.explained[cell]
        return {name: 100 * np.expm1(change) for name, change in changes.items()}

    def locate_rows(self, table: Table) -> tuple[Ints, Ints]:
        """Return the index of each row's ticker, −1 for the market, and the index of its day."""
        assert table.dates is not None
        days = self.prices.dates.searchsorted(table.dates)
        return _find_ticker_indices(table, [*self.tickers]), days

    def drop_old_days(self) -> Self:
        """Return the panel with at most `MAX_STORED_DAYS` days."""
        if (count := len(self.prices.dates) - MAX_STORED_DAYS) <= 0:
            return self
        columns = {name: values[count:] for name, values in self.prices.columns.items()}
        prices = replace(self.prices, dates=self.prices.dates[count:], columns=columns)
        return replace(self, prices=prices, dropped_count=self.dropped_count + count)

    def merge_table(self, table: Table) -> tuple[Self, tuple[str, ...]]:
        """Return the panel with the prices of the long `table`, and notes on the merge."""
        dates, tickers, matrix = _pivot_prices(table, [*self.tickers])
        if np.isnan(matrix[: len(self.tickers)]).all() and (new := tickers[len(self.tickers) :]):
            raise InputError(
                f"{table.source} has {format_list(new, 3)}, and none of the model's tickers: "
                f"{format_list(self.tickers, 3)}."
            )
        known = np.full((len(tickers), len(self.prices.dates)), np.nan)
        known[: len(self.matrix)] = self.matrix
        _, known_days, days = np.intersect1d(self.prices.dates, dates, return_indices=True)
        if len(days) == 1 and days[0] + 1 < len(dates):
            # One shared day cannot tell a dividend from a correction. Neither is a move.
            old, given = known[:, known_days], matrix[:, days]
            known *= np.divide(given, old, out=np.ones_like(old), where=(old > 0) & (given > 0))
        buffer = replace(self.prices, columns=dict(zip(tickers, known, strict=True)))
        wide = Table(table.source, dict(zip(tickers, matrix, strict=True)), dates)
        specs = [Feature(kind="price_move", column=(ticker,)) for ticker in tickers]
        merged = buffer.splice_table(wide, specs, MergeMode.FILE)[0]
        assert merged.dates is not None
        prices = replace(buffer, dates=merged.dates, columns=merged.columns)
        count = max(self.dropped_count - int(merged.dates.searchsorted(buffer.dates[0])), 0)
        fit = self.fit
        if fit and count + merged.dates.searchsorted(dates[0]) < fit.day_number:
            fit = fit._replace(day_number=-1)  # the file may have changed its training rows
        return replace(self, prices=prices, dropped_count=count, fit=fit), merged.notes

    def build_market_table(self, table: Table, known: LookbackBuffer | None = None) -> Table:
        """Return the market as a series whose price is an index.

        The series runs from the day before `table` to the panel's last one, since a correction
        moves all later levels. Its first level that is in `known` has the value there.
        """
        market = select_market_rows(table)
        dates, days = self.prices.dates, self.locate_rows(market)[1]
        levels = BASE_LEVEL * np.exp(np.nancumsum(self.moves.market))
        has_return = np.isfinite(self.moves.market)
        levels[~(has_return | np.r_[has_return[1:], False])] = np.nan
        if known is not None:
            ratios = known.columns[PRICE] / levels[dates.searchsorted(known.dates) % len(dates)]
            levels *= next(iter(ratios[np.isfinite(ratios)]), 1.0)
        start = max(days[0] - 1, 0)
        series = market.select_rows(days.searchsorted(np.arange(start, len(dates))) % len(days))
        is_in_file = series.dates == dates[start:]
        columns = {n: np.where(is_in_file, v, np.nan) for n, v in series.columns.items()}
        columns[PRICE] = levels[start:]
        return replace(series, columns=columns, dates=dates[start:])

    def predict_rows(
        self,
        fit_detector: Callable[[TrainingData, str | None], M],
        table: Table,
        market: Predictions,
        schedule: Schedule,
        threshold: ThresholdConfig,
    ) -> tuple[Self, Predictions]:
        """Return the panel with its latest fit, and the predictions for the long `table`.

        `market` has those for the rows of `build_market_table`, which end with the panel's days.
        """
        indices, days = self.locate_rows(table)
        panel, scores = self._score_cells(fit_detector, schedule, (indices, days), threshold.rule)
        predictions, is_market = apply_threshold(scores, threshold), indices < 0
        predictions.assign_rows(is_market, market.select_rows(days[is_market] - len(self.times)))
        return panel, predictions

    def _score_cells(
        self,
        fit_detector: Callable[[TrainingData, str | None], M],
        schedule: Schedule,
        cells: tuple[Ints, Ints],
        rule: str,
    ) -> tuple[Self, Scores]:
        residuals, numbers = self.moves.residuals[cells], cells[1] + self.dropped_count
        scores, fit, number = Scores.create_unscored(len(numbers)), self.fit, schedule.first_count
        is_pending = np.isfinite(residuals) & (cells[0] >= 0)
        day_count = self.dropped_count + len(self.prices.dates)
        if schedule.hides_first_window:
            is_pending &= numbers >= (number := schedule.config.window or FIRST_DAYS)
        while number <= day_count:
            next_number = schedule.find_next_refit(number)
            indices = np.flatnonzero(is_pending & (numbers < next_number))
            is_pending[indices] = False
            if (len(indices) or next_number > day_count) and (not fit or fit.day_number != number):
                fit = self._fit_residuals(fit_detector, schedule, number, rule) or fit
            if fit and len(indices):
                part = fit.model.score(residuals[indices, None], rule)
                part.p_value[:] = fit.reference.compute_p_values(part.score)
                part.min_p_value[:] = fit.reference.min_p_value
                scores.assign_rows(indices, part)
            number = next_number
        if fit is None:
            raise InputError("Too few prices change from one day to the next to fit the tickers.")
        return replace(self, fit=fit), scores

    def _fit_residuals(
        self,
        fit_detector: Callable[[TrainingData, str | None], M],
        schedule: Schedule,
        day_number: int,
        rule: str,
    ) -> PooledFit[M] | None:
        """Fit on quantiles of the earlier moves. Unchanged prices would dilute the p-values."""
        stop, window = max(day_number - self.dropped_count, 0), schedule.config.window
        start = 0 if schedule.config.growing else max(stop - (window or REFERENCE_DAYS), 0)
        residuals = self.moves.residuals[:, start:stop]
        if len(ranked := np.sort(residuals[np.abs(residuals) > 0])[:, None]) < MIN_SAMPLE_SIZE:
            return None
        rows = ranked[select_evenly_spaced(len(ranked), TRAINING_SIZE)]
        training = TrainingData(
            rows.clip(-MAX_TRAINING_RESIDUAL, MAX_TRAINING_RESIDUAL), dated=True
        )
        model = fit_detector(training, str(self.prices.dates[stop - 1]))
        scores = model.score(ranked[select_evenly_spaced(len(ranked), REFERENCE_SIZE)], rule).score
        reference = CalibrationDistribution.from_scores(scores, np.ones(len(scores)))
        return PooledFit(day_number, model, reference)


@lru_cache(maxsize=1)
def _compute_cached_moves(prices: LookbackBuffer) -> Moves:
    """Several states of a panel share one buffer."""
    matrix = np.array(list(prices.columns.values()))
    return compute_moves(matrix, convert_to_seconds(prices.dates), prices.step)


def _find_ticker_indices(table: Table, tickers: list[str]) -> Ints:
    """Return each row's index in `tickers`, which gains the new ones, and −1 for the market."""
    if table.entities is None:
        return np.full(len(table), -1)
    starts = np.flatnonzero(np.r_[True, table.entities[1:] != table.entities[:-1]])
    names = table.entities[starts].tolist()
    tickers += sorted({*names} - {*tickers, MARKET})
    indices = {ticker: index for index, ticker in enumerate(tickers)} | {MARKET: -1}
    return np.repeat([indices[name] for name in names], np.diff(starts, append=len(table)))


def _pivot_prices(table: Table, tickers: list[str]) -> tuple[np.ndarray, list[str], Floats]:
    """Return the dates of `table`, `tickers` with its new ones, and the prices (ticker, day)."""
    assert table.dates is not None
    indices = _find_ticker_indices(table, tickers)
    dates, is_ticker = np.unique(table.dates), indices >= 0
    matrix = np.full((len(tickers), len(dates)), np.nan)
    prices = table.columns[PRICE][is_ticker]
    matrix[indices[is_ticker], dates.searchsorted(table.dates[is_ticker])] = prices
    return dates, tickers, matrix
