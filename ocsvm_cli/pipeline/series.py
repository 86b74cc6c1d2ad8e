"""Fitting and scoring one time series with the One-Class SVM."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.config.alerts import AlertsConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.model.calibration import Calibration
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline.learning import SvmFitter, create_learner
from ocsvm_cli.pipeline.members import Member, Pipeline
from ocsvm_cli.pipeline.planning import FeaturePlan
from ocsvm_cli.pipeline.results import LastFit, ScoringOptions, ScoringResult, TrainingResult
from ocsvm_cli.pipeline.tabular import score_rows
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.alerts.alert import Alert, EntityAlert, convert_to_times
from ocsvm_cli.timeseries.alerts.state import AlertState
from ocsvm_cli.timeseries.alerts.tracker import BASELINE_ROWS, AnomalyTracker
from ocsvm_cli.timeseries.history import History, SeriesResult, fit_series, score_series
from ocsvm_cli.timeseries.learner import Learner
lazy from ocsvm_cli.reasons.text import format_reasons

MAX_SHIFT_NOTES = 3


@dataclass(frozen=True, eq=False)
class SeriesModel(Member):
    """The state of one time series. In its methods, `name` is its entity."""

    history: History[FittedModel]
    alerts: AlertState

    @property
    def model(self) -> FittedModel:
        """The latest fit of the walk forward, calibrated by the walk's reference."""
        scorer = self.history.walk.scorer
        calibration = Calibration(scorer.reference, np.empty(0, np.uint64), np.empty(0))
        return replace(scorer.model, calibration=calibration)

    def score_table(
        self, pipeline: Pipeline, table: Table, options: ScoringOptions, progress: Progress
    ) -> ScoringResult:
        """Continue the walk through `table`, refitting on schedule."""
        if table.entities is not None and len(names := list(table.group_rows())) > 1:
            raise InputError(
                f"The model is of one series, and {table.source} holds {format_list(names, 3)}. "
                "Score one of them, or fit with data.entity."
            )
        if not len(table) or (table.dates is None and self.history.is_dated):
            if len(table) and any(feature.kind != "value" for feature in pipeline.feature_specs):
                raise InputError(
                    f"{table.source} has no dates, and the model's features need them."
                )
            return score_rows(pipeline, table, options, progress)
        fitter, learner = self._create_learner(pipeline, options)
        threshold, mode = options.threshold, options.mode
        result = score_series(
            learner, self.history, table, threshold, progress, mode, options.features
        )
        predictions, plan = result.predictions, result.plan
        scorer = result.history.walk.scorer
        if options.reasons and scorer.views is None and predictions.flag.any():
            scorer.model.add_reasons(predictions.scores, result.rows, predictions.flag)
        state = self.alerts
        dates = plan.log.dates[plan.file_indices]
        if table.dates is not None and table.dates[0] != dates[0]:  # it is another recording
            tracker = state.anomalies.tracker.close_anomaly()
            state = AlertState.from_table(table, dates, plan.lookback, tracker, plan.kept_count)
        converged = self.converged and fitter.converged
        member = replace(self, converged=converged, history=result.history, alerts=state)
        return _track_alerts(pipeline, member, table, result)

    def get_last_times(self, name: str | None) -> dict[str | None, int]:
        """Return the time of each entity's last row, in microseconds since 1970."""
        return {name: self.alerts.last_time}

    def list_stopped_entities(self, name: str | None, now: int) -> list[str | None]:
        """Return the entities that have been silent for so long that a `no_data` alert opens."""
        return [name] if self.alerts.is_stopped(now) else []

    def list_open_alerts(self, name: str | None, now: int) -> list[EntityAlert]:
        """Return the alerts that are open if no row arrives until the time `now`."""
        return [(name, alert) for alert in self.alerts.list_open_alerts(now)]

    def accept_alerts(
        self, pipeline: Pipeline, name: str | None, entity: str | None, now: int
    ) -> tuple[Self, list[EntityAlert]]:
        """Return the model without the open alerts of `entity`, or of all, and those alerts."""
        alerts = self.alerts.list_open_alerts(now)
        if entity not in (None, name) or not alerts:
            return self, []
        member = replace(self, alerts=self.alerts.accept_alerts(now))
        if any(alert.kind != "no_data" for alert in alerts):
            options = ScoringOptions(pipeline.settings.threshold)
            fitter, learner = self._create_learner(pipeline, options)
            walk = self.history.walk.accept_state(learner, self.alerts.anomalies.tracker.age)
            history = replace(self.history, walk=walk)
            member = replace(member, converged=self.converged and fitter.converged, history=history)
        return member, [(name, alert) for alert in member.alerts.alerts[-len(alerts) :]]

    def _create_learner(
        self, pipeline: Pipeline, options: ScoringOptions
    ) -> tuple[SvmFitter, Learner[FittedModel]]:
        """The learner takes the roles of the columns from a table without rows."""
        specs, history = pipeline.feature_specs, self.history
        fitter = SvmFitter(pipeline.settings)
        levels = {f.column[0]: self.levels[str(f.name)] for f in specs if f.name in self.levels}
        columns = {name: values[:0] for name, values in history.lookback.columns.items()}
        table = Table("", columns, is_ordered=True, levels=levels, inferred_options=pipeline.data)
        fit_points = fitter.fit_points if history.walk.schedule.is_multiscale else None
        return fitter, create_learner(fitter, fit_points, table, specs, options)


def fit_series_table(
    table: Table,
    plan: FeaturePlan,
    progress: Progress = skip_progress,
    create_member: Callable[..., SeriesModel] = SeriesModel,
) -> TrainingResult:
    """Walk forward through `table`; a short one is scored out of fold."""
    config = plan.config
    fitter = SvmFitter(plan.settings)
    fit_points = fitter.fit_points if plan.is_multiscale else None
    is_clean = config.model.trim == 0
    options = ScoringOptions(config.threshold)
    learner = create_learner(fitter, fit_points, table, plan.feature_specs, options)
    result = fit_series(
        learner, table, config.walk_forward, config.threshold, progress, is_clean=is_clean
    )
    assert fitter.last is not None and result.plan.normal_scores is not None
    history = result.history
    training, fit = fitter.last
    tracker = start_alert_tracker(history, result.plan.normal_scores, config.alerts)
    state = AlertState.from_table(table, result.plan.log.dates, history.lookback, tracker, 0)
    fingerprint, levels = plan.identify_rows(table, result.rows)
    member = create_member(fitter.converged, fingerprint, levels, history, state)
    scored = _track_alerts(plan.create_pipeline(table, member), member, table, result)
    scored = replace(scored, source=scored.source.add_notes(*_describe_shifts(scored)))
    fits = fitter.fits
    if not history.walk.schedule.hides_first_window:
        fits = [each._replace(trained_until=None) for each in fits]
    return TrainingResult(
        scored.pipeline,
        {None: LastFit(training, replace(fit, model=member.model))},
        fits,
        config.data,
        plan.kind_reason,
        scored.source.notes,
        scored,
        choices=_describe_selection(plan, training, history),
    )


def start_alert_tracker(
    history: History[FittedModel], normal_scores: Floats, config: AlertsConfig
) -> AnomalyTracker:
    """Return the tracker whose first thresholds come from `normal_scores`."""
    interval_rows = compute_alert_interval(history, config)
    return AnomalyTracker.from_scores(normal_scores, interval_rows, BASELINE_ROWS)


def compute_alert_interval(history: History[FittedModel], config: AlertsConfig) -> float:
    """Return the mean number of rows between false alerts."""
    return config.compute_interval_rows(history.lookback.step if history.is_dated else None)


def _track_alerts(
    pipeline: Pipeline, member: SeriesModel, table: Table, result: SeriesResult[FittedModel]
) -> ScoringResult:
    """Return the results of `table`, with the alerts of `member` advanced through its rows."""
    state, codes = member.alerts.track_rows(table, result)
    source = table.add_notes(*result.notes)
    pipeline = pipeline.replace_member(member)
    scored = ScoringResult(
        pipeline, source, result.rows, result.predictions, result.previous_prices
    )
    times = convert_to_times(result.plan.log.dates[result.plan.file_indices])
    known_ids = set(map(id, member.alerts.alerts))
    alerts = tuple(_add_reason(alert, scored, times) for alert in state.alerts)
    finished: list[EntityAlert] = [
        (None, alert)
        for alert in alerts
        if alert.status != "open" and (id(alert) not in known_ids or alert.end_time >= times[0])
    ]
    pipeline = pipeline.replace_member(replace(member, alerts=state.keep_latest_alerts(alerts)))
    return replace(scored, pipeline=pipeline, alert_codes=codes, finished_alerts=finished)


def _add_reason(alert: Alert, scored: ScoringResult, times: Ints) -> Alert:
    """Give an alert whose peak is at one of `times` the columns and the reason of that row."""
    if alert.reason is not None or not times[0] <= alert.peak_time <= times[-1]:
        return alert
    start, stop = times.searchsorted([alert.peak_time, alert.peak_time + 1])
    scores = scored.predictions.scores.score[start : max(stop, start + 1)]
    peak = scored.select_rows(start + (scores == alert.score).argmax(keepdims=True))
    peak.predictions.flag[:] = True
    specs = scored.pipeline.feature_specs
    top_features = peak.predictions.scores.top_features[0]
    names = dict.fromkeys(name for top in top_features if top >= 0 for name in specs[top].column)
    return alert._replace(columns=", ".join(names) or None, reason=format_reasons(peak)[0])


def _describe_shifts(scored: ScoringResult) -> list[str]:
    """Return a note for each of the first shifts that the training rows have made normal."""
    shifts = [alert for _, alert in scored.finished_alerts if alert.status == "accepted"]
    notes = []
    for alert in shifts[:MAX_SHIFT_NOTES]:
        start = alert.start if scored.pipeline.is_dated else f"row {alert.start}"
        reason = f": {alert.reason}" if alert.reason else ""
        notes.append(f"A shift in the training rows from {start} on is learnt as normal{reason}.")
    return notes


def _describe_selection(
    plan: FeaturePlan, training: TrainingData, history: History[FittedModel]
) -> tuple[str, ...]:
    specs = plan.feature_specs
    if views := history.walk.scorer.views:
        return views.ensemble.describe_views(specs) if views.ensemble else ()
    if not any(feature.conditional and feature.kind == "value" for feature in specs):
        return ()
    used = [specs[index].name for index in np.flatnonzero(~np.isnan(training.rows).all(axis=0))]
    note = f"Each fit selects its features; the last one uses {format_list(used)}."
    bounded = [specs[index].name for index in history.walk.scorer.bounds.columns]
    if bounded := [name for name in bounded if name not in used]:
        note += (
            " Drifting or seasonal, so scored only when far outside their history: "
            f"{format_list(bounded)}."
        )
    return (note,)
