"""The changes of alerts, as `watch` prints them."""

from collections.abc import Iterable, Mapping
from typing import Any

from ocsvm_cli.pipeline import Pipeline
from ocsvm_cli.timeseries.alerts.alert import Alert, EntityAlert
from ocsvm_cli.timeseries.alerts.silence import UNKNOWN_TIME

type AlertKey = tuple[str | None, bool, int]


def list_events(
    reported: Iterable[EntityAlert],
    current: Iterable[EntityAlert],
    pipeline: Pipeline,
    seen_times: Mapping[str | None, int],
) -> list[dict[str, Any]]:
    """Return the events that lead from the `reported` open alerts to `current`, in time order.

    `current` has the open alerts, and finished ones. Of those, one that started by its entity's
    time in `seen_times` is history, unless it was reported as open.
    """
    before, after = (
        {_get_key(*each): each[1] for each in alerts} for alerts in (reported, current)
    )
    for key in [key for key in before if key not in after]:
        after[key] = _find_finished_alert(key, before[key], pipeline)
    events = []
    for key, alert in after.items():
        if (
            key not in before
            and alert.status != "open"
            and key[2] <= seen_times.get(key[0], key[2])
        ):
            continue
        kind = before[key].kind if key in before else None
        opened = alert._replace(status="open", end=None)
        if kind is None:
            kind = "anomaly" if alert.start_time < alert.shift_time < UNKNOWN_TIME else alert.kind
            events.append((alert.start_time, "opened", key[0], opened._replace(kind=kind)))
        if kind != alert.kind:
            events.append((min(alert.shift_time, alert.end_time), "changed", key[0], opened))
        if alert.status != "open":
            events.append((alert.end_time, "closed", key[0], alert))
    events.sort(key=lambda event: event[0])
    return [{"event": name} | alert.format_record(entity) for _, name, entity, alert in events]


def _get_key(entity: str | None, alert: Alert) -> AlertKey:
    return entity, alert.kind == "no_data", alert.start_time


def _find_finished_alert(key: AlertKey, reported: Alert, pipeline: Pipeline) -> Alert:
    """An alert without a record was withdrawn by late rows, a correction or a refit."""
    if key[0] not in pipeline.series:
        return reported._replace(status="closed", end=reported.start, end_time=reported.start_time)
    state = pipeline.series[key[0]].alerts
    withdrawn = reported.close(max(state.last_time, reported.start_time), state.clock)
    return next((each for each in state.alerts if _get_key(key[0], each) == key), withdrawn)
