"""The alerts of a pipeline: following them through scored rows, listing and accepting them."""

from dataclasses import replace
from typing import cast

import numpy as np

from ocsvm_cli.arrays import Bools, Dates, Ints
from ocsvm_cli.config.alerts import AlertsConfig
from ocsvm_cli.features.resolution import list_required_columns
from ocsvm_cli.markets.alerts import list_ticker_alerts
from ocsvm_cli.pipeline.members import Pipeline, SeriesModel
from ocsvm_cli.pipeline.results import ScoringResult
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.alerts.alert import (
    Alert,
    Clock,
    EntityAlert,
    compute_alert_codes,
    convert_to_times,
)
from ocsvm_cli.timeseries.alerts.anomalies import RevisableTracker
from ocsvm_cli.timeseries.alerts.silence import SilenceTracker
from ocsvm_cli.timeseries.alerts.state import AlertState, WalkedRows
from ocsvm_cli.timeseries.alerts.tracker import BASELINE_ROWS, AnomalyTracker
lazy from ocsvm_cli.reasons.text import format_reasons


def start_alerts(scored: ScoringResult, config: AlertsConfig) -> ScoringResult:
    """Return `scored`, the training rows of one series, with their alerts."""
    walked, pipeline = scored.walked, scored.pipeline
    assert walked is not None
    assert walked.normal_scores is not None
    interval_rows = _compute_interval(_get_series(pipeline), config)
    tracker = AnomalyTracker.from_scores(walked.normal_scores, interval_rows, BASELINE_ROWS)
    is_hidden = np.isnan(scored.predictions.scores.score[walked.file_indices])
    walked = walked._replace(alert_scores=np.where(is_hidden, np.nan, walked.alert_scores))
    state = _create_state(pipeline, scored.source, walked.file_dates, tracker, 0)
    return _track_rows(scored, walked, state, is_training=True)


def continue_alerts(scored: ScoringResult) -> ScoringResult:
    """Return `scored`, later rows of one series, with their alerts."""
    walked, table, state = scored.walked, scored.source, get_alert_states(scored.pipeline)[None]
    assert walked is not None
    if table.dates is not None and table.dates[0] != walked.file_dates[0]:  # another recording
        tracker, number = state.anomalies.tracker.close_anomaly(), walked.first_number
        state = _create_state(scored.pipeline, table, walked.file_dates, tracker, number)
    return _track_rows(scored, walked, state, is_training=False)


def restore_alert_state(pipeline: Pipeline) -> SeriesModel:
    """Return the only member of `pipeline`, of an older format, with an alert state."""
    member = _get_series(pipeline)
    lookback, memory = member.history.lookback, member.history.walk.memory
    interval_rows = _compute_interval(member, AlertsConfig())
    tracker = AnomalyTracker.from_scores(memory.log.scores.score, interval_rows, BASELINE_ROWS)
    table = Table("", lookback.columns, lookback.dates)
    state = _create_state(pipeline, table, lookback.dates, tracker, memory.row_count)
    clock, has_value = _create_clock(table, lookback.dates), _find_values(table, state.columns)
    return replace(member, alerts=state.track_silence(clock, has_value, is_training=True))


def get_alert_states(pipeline: Pipeline) -> dict[str | None, AlertState]:
    """Return the state of each entity of a time series; nothing for a table."""
    members = pipeline.members.items()
    return {name: m.alerts for name, m in members if isinstance(m, SeriesModel) and m.alerts}


def get_last_times(pipeline: Pipeline) -> dict[str | None, int]:
    """Return the time of each entity's last row, in microseconds since 1970."""
    times = {name: state.last_time for name, state in get_alert_states(pipeline).items()}
    return times | pipeline.panel.last_times if pipeline.panel else times


def get_latest_time(pipeline: Pipeline) -> int:
    """Return the time of the latest row of any entity, in microseconds since 1970."""
    return max((state.last_time for state in get_alert_states(pipeline).values()), default=0)


def get_present_time(pipeline: Pipeline, idle_seconds: float = 0.0) -> int:
    """Return the time `idle_seconds` after the latest values, or that of any later blank row."""
    time = get_latest_time(pipeline) + int(1e6 * idle_seconds)
    return time if pipeline.blank_time is None else max(time, pipeline.blank_time)


def record_blank_rows(pipeline: Pipeline, last_blank_date: np.datetime64 | None) -> Pipeline:
    """Return `pipeline` after input whose last rows, up to `last_blank_date`, had no values."""
    time = None if last_blank_date is None else int(convert_to_times(np.array(last_blank_date)))
    return pipeline if time == pipeline.blank_time else replace(pipeline, blank_time=time)


def list_open_alerts(pipeline: Pipeline, idle_seconds: float = 0.0) -> list[EntityAlert]:
    """Return the alerts that are open `idle_seconds` after the latest row of any entity."""
    now = get_present_time(pipeline, idle_seconds)
    states = get_alert_states(pipeline).items()
    alerts = [(name, alert) for name, state in states for alert in state.list_open_alerts(now)]
    if (panel := pipeline.panel) and pipeline.entities:
        recent = list_ticker_alerts(panel, len(panel.times) - 1)[0]
        alerts += [(ticker, alert) for ticker, alert in recent if alert.status == "open"]
    return alerts


def list_alerts(scored: ScoringResult) -> list[EntityAlert]:
    """Return the alerts that touch the rows of `scored`, and the open ones, by their start."""
    alerts = [*scored.finished_alerts, *list_open_alerts(scored.pipeline)]
    return sorted(alerts, key=lambda each: (each[1].start_time, each[0] or ""))


def set_alert_interval(pipeline: Pipeline, config: AlertsConfig) -> Pipeline:
    """Return `pipeline` with the false-alert interval of `config` for all later rows."""
    members = dict(pipeline.members)
    for name, state in get_alert_states(pipeline).items():
        member = _get_series(pipeline, name)
        tracker = state.anomalies.tracker.replace_interval(_compute_interval(member, config))
        members[name] = replace(member, alerts=state.replace_tracker(tracker))
    return replace(pipeline, members=members)


def _get_series(pipeline: Pipeline, entity: str | None = None) -> SeriesModel:
    return cast(SeriesModel, pipeline.members[entity])


def _compute_interval(member: SeriesModel, config: AlertsConfig) -> float:
    history = member.history
    return config.compute_interval_rows(history.lookback.step if history.is_dated else None)


def _create_state(
    pipeline: Pipeline, table: Table, dates: Dates, tracker: AnomalyTracker, row_count: int
) -> AlertState:
    """Return a state without alerts, with timeouts that suit the rows of `table`."""
    member = _get_series(pipeline)
    clock, step = _create_clock(table, dates), round(1e6 * member.history.lookback.step)
    required = list_required_columns(pipeline.feature_specs)
    columns = tuple(name for name in required if name not in table.context_columns)
    anomalies = RevisableTracker.from_tracker(tracker, row_count, clock.times)
    silence = SilenceTracker.from_rows(clock.times, _find_values(table, columns), step)
    return AlertState(anomalies, silence, columns, step, int(clock.times[0]), str(clock.dates[0]))


def _track_rows(
    scored: ScoringResult, walked: WalkedRows, previous: AlertState, *, is_training: bool
) -> ScoringResult:
    clock = _create_clock(scored.source, walked.file_dates, previous.clock)
    times, is_in_file = clock.times, walked.file_indices >= 0
    scores = np.where(is_in_file, scored.predictions.scores.score[walked.file_indices], np.nan)
    state, walked_codes = previous.track_anomalies(walked, scores, clock)
    has_value = _find_values(scored.source, state.columns)
    state = state.track_silence(clock, has_value, is_training=is_training)
    state = replace(state, alerts=_add_reasons(state.alerts, scored, times))
    start, known = int(times[0]), set(map(id, previous.alerts))
    finished = [
        alert
        for alert in state.alerts
        if alert.status != "open" and (alert.end_time >= start or id(alert) not in known)
    ]
    alerts = [*finished, *state.list_open_alerts(state.last_time)]
    codes = compute_alert_codes([each for each in alerts if each.kind != "no_data"], times)
    codes[walked.file_indices[is_in_file]] = walked_codes[is_in_file]  # timestamps may repeat
    codes = np.maximum(
        codes, compute_alert_codes([a for a in alerts if a.kind == "no_data"], times)
    )
    member = _get_series(scored.pipeline)
    return replace(
        scored,
        pipeline=scored.pipeline.replace_member(replace(member, alerts=state.drop_old_alerts())),
        alert_codes=codes,
        finished_alerts=[(None, alert) for alert in finished],
    )


def _add_reasons(
    alerts: tuple[Alert, ...], scored: ScoringResult, times: Ints
) -> tuple[Alert, ...]:
    """Give each alert with a new peak the columns and the reason of that row."""
    scores, peaks = scored.predictions.scores, {}
    for index, alert in enumerate(alerts):
        if alert.reason is None and times[0] <= alert.peak_time <= times[-1]:
            start, stop = times.searchsorted([alert.peak_time, alert.peak_time + 1])
            peaks[index] = start + int(
                (scores.score[start : max(stop, start + 1)] == alert.score).argmax()
            )
    if not peaks:
        return alerts
    is_peak = np.isin(np.arange(len(times)), list(peaks.values()))
    reasons = format_reasons(replace(scored, predictions=replace(scored.predictions, flag=is_peak)))
    described, specs = list(alerts), scored.pipeline.feature_specs
    for index, row in peaks.items():
        names = [name for top in scores.top_features[row] if top >= 0 for name in specs[top].column]
        columns = ", ".join(dict.fromkeys(names)) or None
        described[index] = alerts[index]._replace(columns=columns, reason=reasons[int(row)])
    return tuple(described)


def _create_clock(table: Table, dates: Dates, previous: Clock | None = None) -> Clock:
    """Rows without dates are numbered from the series' first, as the walk's seconds are."""
    times = convert_to_times(dates)
    shown = table.dates if table.date_texts is None else table.date_texts
    return Clock(times, times // 1_000_000 if shown is None else shown, previous)


def _find_values(table: Table, columns: tuple[str, ...]) -> Bools:
    return np.array([~np.isnan(table.get_column(name)) for name in columns]).T
