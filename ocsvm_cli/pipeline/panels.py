"""Fitting and scoring a panel: the market as a series, and its tickers with one pooled model."""

from dataclasses import replace
from typing import cast

import numpy as np

from ocsvm_cli.config.schema import Config
from ocsvm_cli.markets.alerts import list_ticker_alerts, record_peaks
from ocsvm_cli.markets.panel import Panel
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.scores import apply_threshold
from ocsvm_cli.pipeline import dated
from ocsvm_cli.pipeline.entities import apply_pooled_fdr, combine_scores
from ocsvm_cli.pipeline.members import Pipeline, SeriesModel
from ocsvm_cli.pipeline.planning import FeaturePlan
from ocsvm_cli.pipeline.results import (
    LastFit,
    RecordedFit,
    ScoringOptions,
    ScoringResult,
    TrainingResult,
)
from ocsvm_cli.progress import Progress
from ocsvm_cli.tables.panels import MARKET, PRICE
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.update.lookback import MergeMode

POOLED_ENTITY = "(tickers)"
"""Names the pooled model in the table of fits."""


def fit_panel(
    table: Table, plan: FeaturePlan, config: Config, progress: Progress
) -> TrainingResult:
    """Walk forward through the market and the tickers of `table`."""
    panel = Panel[FittedModel].from_table(table)
    market, days = panel.build_market_table(table, None)
    training = dated.fit_dated_table(market, replace(plan, panel=panel), config, progress)
    assert training.scored is not None
    options = ScoringOptions(config.threshold)
    scored, fits = _add_tickers(training.scored.select_rows(days), panel, table, options)
    fits += [fit._replace(entity=MARKET) for fit in training.fits]
    last_fits: dict[str | None, LastFit] = {MARKET: training.reported_fit}
    training = replace(training, pipeline=scored.pipeline, features=scored.features)
    return replace(training, last_fits=last_fits, fits=fits, scored=scored)


def score_panel(
    pipeline: Pipeline,
    panel: Panel[FittedModel],
    table: Table,
    options: ScoringOptions,
    progress: Progress,
) -> ScoringResult:
    """Score `table`. A known date is never a new row, since a day's tickers may come in parts."""
    member = cast(SeriesModel, pipeline.get_member(MARKET))
    panel, notes = panel.drop_old_days().merge_table(table)
    market, days = panel.build_market_table(table, member.history.lookback)
    pipeline = replace(pipeline.replace_member(member), panel=panel)
    options = replace(options, mode=options.mode & MergeMode.UPDATE)
    scored = dated.score_dated_table(pipeline, member, market, options, progress)
    table = table.add_notes(*(note for note in notes if note not in scored.features.notes))
    return _add_tickers(scored.select_rows(days), panel, table, options)[0]


def _add_tickers(
    market: ScoringResult, panel: Panel[FittedModel], table: Table, options: ScoringOptions
) -> tuple[ScoringResult, list[RecordedFit]]:
    """Return the results of all rows of `table`, given those of its `market` rows."""
    member = cast(SeriesModel, market.pipeline.member)
    assert member.alerts is not None
    fitter, schedule = dated.SvmFitter(market.pipeline.settings), member.history.walk.schedule
    indices, days = cells = panel.locate_rows(table)
    panel, scores = panel.score_cells(fitter, schedule, cells, options.threshold.rule)
    alert_level = np.maximum(1 / member.alerts.anomalies.tracker.interval_rows, scores.min_p_value)
    peaks, is_ticker = np.where(scores.p_value <= alert_level, scores.score, np.nan), indices >= 0
    panel = record_peaks(panel, (indices[is_ticker], days[is_ticker]), peaks[is_ticker])
    member = replace(member, converged=member.converged and fitter.converged)
    pipeline = replace(market.pipeline, members={MARKET: member}, panel=panel)
    table = replace(table, columns=table.columns | {PRICE: table.columns[PRICE].copy()})
    table.columns[PRICE][~is_ticker] = market.source.columns[PRICE]
    groups = {MARKET: np.flatnonzero(~is_ticker)}
    scored = combine_scores(pipeline, table, groups, {MARKET: market}, {})
    predictions = apply_threshold(scores.select_rows(is_ticker), options.threshold)
    scored.predictions.assign_rows(is_ticker, predictions)
    alerts, codes = list_ticker_alerts(panel, int(days.min()))
    scored = replace(
        scored,
        alert_codes=np.where(is_ticker, codes[cells], np.asarray(scored.alert_codes)),
        finished_alerts=[*scored.finished_alerts, *(a for a in alerts if a[1].status != "open")],
    )
    fits = [fit._replace(entity=POOLED_ENTITY) for fit in fitter.fits]
    return apply_pooled_fdr(scored, options.threshold), fits
