"""Comparing alerts with known events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Bools, Ints
from ocsvm_cli.model.scores import Predictions
from ocsvm_cli.tables.events import Events
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.alerts.alert import CODES, EntityAlert
from ocsvm_cli.timeseries.periods import RowClock

MAX_EVENT_WAIT = np.timedelta64(7, "D")
"""An event between two rows, as on a weekend, is matched with the next row within this time."""


class EventResult(NamedTuple):
    """How one known event was detected."""

    name: str
    entity: str
    start: str
    end: str
    detected: int
    delay: int | None
    """The rows from the event's first row to its first alert."""
    p_value: float | None
    """The smallest in the event; None if none of its rows is scored."""
    scored_rows: int
    flagged_rows: int


def match_events(
    events: Events,
    table: Table,
    predictions: Predictions,
    alert_codes: Ints | None,
    alerts: Sequence[EntityAlert],
) -> list[EventResult]:
    """Return a result for each of `events`. One without an entity applies to all entities.

    An event is detected if an alert opens during it, or if one of its rows is flagged within an
    anomaly. Independent rows have no `alert_codes`, so there any flag detects it.
    """
    clock, results, is_alerted = RowClock(table, "data.events"), [], predictions.flag
    if alert_codes is not None:
        is_anomaly = alert_codes == CODES["anomaly"]
        is_alerted = is_anomaly & (is_alerted | np.diff(is_anomaly, prepend=True))
    outages = _create_outage_table(alerts)
    outage_clock = RowClock(outages, "data.events")
    for start, end, name, entity in zip(*events, strict=True):
        is_after = clock.find_rows_from(start)
        is_outage = outage_clock.find_rows_from(start) & outage_clock.find_rows_until(end)
        if entity and table.entities is not None:
            is_after &= table.entities == entity
            is_outage &= outages.entities == entity
        indices = np.flatnonzero(is_after & clock.find_rows_until(end))
        if not len(indices):
            indices = _find_next_rows(clock, is_after, start)
        delay = _measure_delay(table, is_alerted, indices)
        if delay is None and is_outage.any():
            first_time = outage_clock.local_times[is_outage].min()
            delay = int(np.sum(np.unique(clock.local_times[indices]) < first_time))
        p_values = predictions.scores.p_value[indices]
        p_values, detected = p_values[~np.isnan(p_values)], int(delay is not None)
        p_value = float(p_values.min()) if len(p_values) else None
        counts = len(p_values), int(predictions.flag[indices].sum())
        results.append(EventResult(name, entity, start, end, detected, delay, p_value, *counts))
    return results


def _create_outage_table(alerts: Sequence[EntityAlert]) -> Table:
    """Return a row for the start of each `no_data` alert."""
    outages = [(entity or "", alert) for entity, alert in alerts if alert.kind == "no_data"]
    return Table(
        "",
        {},
        np.array([alert.start_time for _, alert in outages], "datetime64[us]"),
        date_texts=np.array([alert.start for _, alert in outages], np.str_),
        entities=np.array([entity for entity, _ in outages], np.str_),
    )


def _find_next_rows(clock: RowClock, is_after: Bools, start: str) -> Ints:
    times = clock.local_times
    if not is_after.any() or clock.find_rows_from(start).all():
        return np.empty(0, np.intp)
    next_time = times[is_after].min()
    is_soon = next_time - np.datetime64(start[:10]) <= MAX_EVENT_WAIT
    return np.flatnonzero(is_after & (times == next_time) & is_soon)


def _measure_delay(table: Table, is_alerted: Bools, indices: Ints) -> int | None:
    """With several entities, the shortest delay within one of them."""
    positions, flags = np.arange(len(indices)), is_alerted[indices]
    if table.entities is not None and len(indices):
        entities = table.entities[indices]
        order = np.argsort(entities, kind="stable")
        positions, flags = positions - entities[order].searchsorted(entities[order]), flags[order]
    return int(positions[flags].min()) if flags.any() else None
