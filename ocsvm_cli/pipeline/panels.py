"""Fitting and scoring a panel: the market as a series, and its tickers with one pooled model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, cast

import numpy as np

from ocsvm_cli.config.threshold import ThresholdConfig
from ocsvm_cli.features.timing import compute_max_break
from ocsvm_cli.markets.alerts import list_ticker_alerts, record_peaks
from ocsvm_cli.markets.panel import Panel
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.pipeline.entities import apply_pooled_fdr, combine_scores
from ocsvm_cli.pipeline.learning import SvmFitter
from ocsvm_cli.pipeline.members import Pipeline
from ocsvm_cli.pipeline.planning import FeaturePlan
from ocsvm_cli.pipeline.results import ScoringOptions, ScoringResult, TrainingResult
from ocsvm_cli.pipeline.series import SeriesModel, fit_series_table
from ocsvm_cli.progress import Progress
from ocsvm_cli.tables.panels import MARKET, PRICE
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.alerts.alert import EntityAlert
from ocsvm_cli.timeseries.update import MergeMode

POOLED_ENTITY = "(tickers)"
"""Names the pooled model in the table of fits."""


@dataclass(frozen=True, eq=False)
class PanelModel(SeriesModel):
    """The series of the market, and the tickers that are scored against it."""

    panel: Panel[FittedModel]

    @cached_property
    def _open_ticker_alerts(self) -> list[EntityAlert]:
        """An idle `watch` asks for them ten times a second."""
        recent = list_ticker_alerts(self.panel, len(self.panel.times) - 1)[0]
        return [(ticker, alert) for ticker, alert in recent if alert.status == "open"]

    def score_table(
        self, pipeline: Pipeline, table: Table, options: ScoringOptions, progress: Progress
    ) -> ScoringResult:
        """A known date is never a new row, since a day's tickers may come in parts."""
        panel, notes = self.panel.drop_old_days().merge_table(table)
        market = panel.build_market_table(table, self.history.lookback)
        member = replace(self, panel=panel)
        options = replace(options, mode=options.mode & MergeMode.UPDATE)
        scored = SeriesModel.score_table(member, pipeline, market, options, progress)
        table = table.add_notes(*(note for note in notes if note not in scored.source.notes))
        return _add_tickers(scored, table, SvmFitter(pipeline.settings), options.threshold)

    def get_last_times(self, name: str | None) -> dict[str | None, int]:
        return super().get_last_times(name) | self.panel.last_times

    def list_stopped_entities(self, name: str | None, now: int) -> list[str | None]:
        deadline = now - 1e6 * compute_max_break(self.panel.prices.step)
        tickers = [ticker for ticker, time in self.panel.last_times.items() if time < deadline]
        return super().list_stopped_entities(name, now) + tickers

    def list_open_alerts(self, name: str | None, now: int) -> list[EntityAlert]:
        return super().list_open_alerts(name, now) + (self._open_ticker_alerts if name else [])

    def accept_alerts(
        self, pipeline: Pipeline, name: str | None, entity: str | None, now: int
    ) -> tuple[Self, list[EntityAlert]]:
        member, accepted = super().accept_alerts(pipeline, name, entity, now)
        times = dict(self.panel.accepted_times)
        end = str(self.panel.prices.dates[-1])
        for ticker, alert in self._open_ticker_alerts:
            if entity in (None, ticker):
                times[str(ticker)] = now
                accepted.append((ticker, alert._replace(status="accepted", end=end, end_time=now)))
        return replace(member, panel=replace(self.panel, accepted_times=times)), accepted


def fit_panel(table: Table, plan: FeaturePlan, progress: Progress) -> TrainingResult:
    """Walk forward through the market and the tickers of `table`."""
    panel = Panel[FittedModel].from_table(table)
    fitter = SvmFitter(plan.settings)
    market = panel.build_market_table(table)
    training = fit_series_table(market, plan, progress, partial(PanelModel, panel=panel))
    assert training.scored is not None
    scored = _add_tickers(training.scored, table, fitter, plan.config.threshold)
    fits = [fit._replace(entity=POOLED_ENTITY) for fit in fitter.fits]
    fits += [fit._replace(entity=MARKET) for fit in training.fits]
    training = replace(training, pipeline=scored.pipeline, notes=scored.source.notes)
    return replace(training, last_fits={MARKET: training.reported_fit}, fits=fits, scored=scored)


def _add_tickers(
    market: ScoringResult, table: Table, fitter: SvmFitter, threshold: ThresholdConfig
) -> ScoringResult:
    """Return the results of all rows of the long `table`, given those of the `market` series."""
    member = cast(PanelModel, market.pipeline.member)
    schedule, tracker = member.history.walk.schedule, member.alerts.anomalies.tracker
    panel, predictions = member.panel.predict_rows(
        fitter, table, market.predictions, schedule, threshold
    )
    indices, days = cells = panel.locate_rows(table)
    panel = record_peaks(panel, cells, predictions.scores, 1 / tracker.interval_rows)
    member = replace(member, converged=member.converged and fitter.converged, panel=panel)
    market_rows = np.flatnonzero(indices < 0)
    market = market.select_rows(days[market_rows] - len(panel.times))
    table = replace(table, columns=table.columns | {PRICE: table.columns[PRICE].copy()})
    table.columns[PRICE][market_rows] = market.source.columns[PRICE]
    pipeline = replace(market.pipeline, members={MARKET: member})
    scored = combine_scores(pipeline, table, {MARKET: market_rows}, {MARKET: market}, {})
    alerts, codes = list_ticker_alerts(panel, int(days.min()))
    scored = replace(
        scored,
        predictions=predictions,
        alert_codes=np.where(indices >= 0, codes[cells], np.asarray(scored.alert_codes)),
        finished_alerts=[*scored.finished_alerts, *(a for a in alerts if a[1].status != "open")],
    )
    return apply_pooled_fdr(scored, threshold)
