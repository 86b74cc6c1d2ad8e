"""One alert, and the times that it is stated in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ocsvm_cli.arrays import Dates, Ints, Texts
from ocsvm_cli.timeseries.alerts.silence import UNKNOWN_TIME

type Kind = Literal["anomaly", "no_data", "shift"]
KINDS: tuple[Kind, ...] = ("shift", "no_data", "anomaly")
CODES = {kind: code for code, kind in enumerate(KINDS, 1)}
"""By rising precedence. A row without an alert has the code 0."""
PUBLIC_FIELDS = ("kind", "start", "end", "status", "peak", "score", "columns", "reason")


class Alert(NamedTuple):
    """One incident. The texts are those of alerts.csv; times are microseconds since 1970."""

    kind: Kind
    start: str
    start_time: int
    end: str | None = None
    end_time: int = UNKNOWN_TIME
    """The last instant at which it was open."""
    status: Literal["open", "closed", "accepted"] = "open"
    shift_time: int = UNKNOWN_TIME
    """When an anomaly became a shift."""
    peak: str | None = None
    peak_time: int = UNKNOWN_TIME
    score: float | None = None
    columns: str | None = None
    reason: str | None = None

    def close(self, last_time: int, clock: Clock) -> Alert:
        """Return the alert, closed after the row at `last_time`."""
        return self._replace(status="closed", end=clock.format_time(last_time), end_time=last_time)

    def format_record(self, entity: str | None) -> dict[str, Any]:
        """Return the line of alerts.csv."""
        fields = {name: getattr(self, name) for name in PUBLIC_FIELDS}
        return fields if entity is None else {"entity": entity} | fields


type EntityAlert = tuple[str | None, Alert]


@dataclass(frozen=True, eq=False)
class Clock:
    """Formats any time in the notation and the UTC offset of the last row before it."""

    times: Ints
    dates: Dates | Texts | Ints
    """What scores.csv shows for each of `times`: dates, their texts, or row numbers."""
    previous: Clock | None = None
    """The last row before these."""

    def select_last_row(self) -> Clock:
        """Return the clock of the latest row, which a correction of earlier rows is not."""
        if self.previous is not None and self.previous.times[0] > self.times[-1]:
            return self.previous
        return Clock(self.times[-1:], self.dates[-1:])

    def format_time(self, time: int) -> str:
        """Return the text for `time`, rounded down to the precision of the rows."""
        if self.previous is not None and not self.times[0] <= time <= self.times[-1]:
            clock = self.previous if time < self.times[0] else self.select_last_row()
            return clock.format_time(time)
        index = max(int(self.times.searchsorted(time, "right")) - 1, 0)
        text, elapsed = str(self.dates[index]), time - int(self.times[index])
        if text.isdigit():
            return str(int(text) + elapsed // 1_000_000)
        local, offset = re.split(r"(?=(?:Z|[+-]\d\d:\d\d)?$)", text, maxsplit=1)
        date = np.datetime64(local)
        return f"{(date + np.timedelta64(elapsed, 'us')).astype(date.dtype)}{offset}"


def convert_to_times(dates: Dates) -> Ints:
    """Return the microseconds since 1970 of each of `dates`."""
    return dates.astype("datetime64[us]").view(np.int64)


def compute_alert_codes(alerts: Iterable[Alert], times: Ints) -> Ints:
    """Return the code of the alert that is open at each of the increasing `times`."""
    codes, first_time = np.zeros(len(times), np.intp), int(times[0])
    for alert in (each for each in alerts if each.end_time >= first_time):
        stop_time = alert.end_time + 1
        bounds = [alert.start_time, min(alert.shift_time, stop_time), stop_time]
        start, middle, stop = times.searchsorted(bounds)
        first_code = CODES["no_data" if alert.kind == "no_data" else "anomaly"]
        codes[start:middle] = np.maximum(codes[start:middle], first_code)
        codes[middle:stop] = np.maximum(codes[middle:stop], CODES["shift"])
    return codes
