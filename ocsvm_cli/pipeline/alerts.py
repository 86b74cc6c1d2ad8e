"""The alerts of all entities of a pipeline. Times are microseconds since 1970."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ocsvm_cli.config.alerts import AlertsConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.pipeline.members import Pipeline
from ocsvm_cli.pipeline.results import ScoringResult
lazy from ocsvm_cli.pipeline.series import compute_alert_interval
lazy from ocsvm_cli.timeseries.alerts.alert import EntityAlert, convert_to_times


def get_last_times(pipeline: Pipeline) -> dict[str | None, int]:
    """Return the time of each entity's last row."""
    times: dict[str | None, int] = {}
    for name, member in pipeline.series.items():
        times |= member.get_last_times(name)
    return times


def get_latest_time(pipeline: Pipeline) -> int:
    """Return the time of the latest row of any entity."""
    return max((member.alerts.last_time for member in pipeline.series.values()), default=0)


def record_blank_rows(pipeline: Pipeline, last_blank_date: np.datetime64 | None) -> Pipeline:
    """Return `pipeline` after input whose last rows, up to `last_blank_date`, had no values."""
    time = None if last_blank_date is None else int(convert_to_times(np.array(last_blank_date)))
    return pipeline if time == pipeline.blank_time else replace(pipeline, blank_time=time)


def list_open_alerts(pipeline: Pipeline, idle_seconds: float = 0.0) -> list[EntityAlert]:
    """Return the alerts that are open `idle_seconds` after the latest row of any entity."""
    now = _get_present_time(pipeline, idle_seconds)
    alerts = []
    for name, member in pipeline.series.items():
        alerts += member.list_open_alerts(name, now)
    return alerts


def list_alerts(scored: ScoringResult) -> list[EntityAlert]:
    """Return the alerts that touch the rows of `scored`, and the open ones, by their start."""
    alerts = [*scored.finished_alerts, *list_open_alerts(scored.pipeline)]
    return sorted(alerts, key=lambda each: (each[1].start_time, each[0] or ""))


def list_stopped_entities(pipeline: Pipeline) -> list[str]:
    """Return the entities that have been silent for so long that a `no_data` alert has opened."""
    now = get_latest_time(pipeline)
    stopped = []
    for name, member in pipeline.series.items():
        stopped += member.list_stopped_entities(name, now)
    return [name for name in stopped if name is not None]


def list_absent_entities(pipeline: Pipeline, scored_entities: Collection[str]) -> list[str]:
    """Return the entities that have not stopped, and lack a row for the latest time.

    Entities need not report at the same instant, so one of `scored_entities` may lag by less than
    the time between its rows.
    """
    now = get_latest_time(pipeline)
    stopped = set(list_stopped_entities(pipeline))
    steps = {name: m.alerts.step for name, m in pipeline.series.items() if name in scored_entities}
    return [
        name
        for name, last_time in get_last_times(pipeline).items()
        if name is not None and name not in stopped and now - last_time >= steps.get(name, 1)
    ]


def set_alert_interval(pipeline: Pipeline, config: AlertsConfig) -> Pipeline:
    """Return `pipeline` with the false-alert interval of `config` for all later rows."""
    members = dict(pipeline.members)
    for name, member in pipeline.series.items():
        interval_rows = compute_alert_interval(member.history, config)
        tracker = member.alerts.anomalies.tracker.replace_interval(interval_rows)
        members[name] = replace(member, alerts=member.alerts.replace_tracker(tracker))
    return replace(pipeline, members=members)


def accept_alerts(pipeline: Pipeline, entity: str | None) -> tuple[Pipeline, list[EntityAlert]]:
    """Take the present state of `entity`, or of all, as normal. Also return the ended alerts."""
    if not pipeline.is_time_series:
        raise InputError("This is a model of a table. Only a time series has alerts to accept.")
    if entity is not None and entity not in pipeline.entities:
        known = format_list(pipeline.entities) or "none"
        raise InputError(f"The model has no entity {quote_text(entity)}. Its entities: {known}.")
    now = _get_present_time(pipeline, 0.0)
    members = dict(pipeline.members)
    accepted = []
    for name, member in pipeline.series.items():
        members[name], alerts = member.accept_alerts(pipeline, name, entity, now)
        accepted += alerts
    return replace(pipeline, members=members), accepted


def _get_present_time(pipeline: Pipeline, idle_seconds: float) -> int:
    """Return the time `idle_seconds` after the latest values, or that of any later blank row."""
    time = get_latest_time(pipeline) + int(1e6 * idle_seconds)
    return time if pipeline.blank_time is None else max(time, pipeline.blank_time)
