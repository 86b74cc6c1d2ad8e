"""How often a time series may raise an alert without a cause."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from ocsvm_cli.config.section import Section
from ocsvm_cli.errors import InputError

UNIT_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_557_600}
DURATION = re.compile(rf"(\d{{1,12}}(?:\.\d+)?) ?({'|'.join(UNIT_SECONDS)})")
MIN_DEFAULT_INTERVAL_ROWS, MAX_INTERVAL_ROWS = 250, 10**12


def _parse_interval(value: Any) -> Any:
    if match := DURATION.fullmatch(str(value)):
        if float(match[1]) > 0:
            return value
    elif re.fullmatch(r"\d+(\.0)?", str(value)) and 1 <= float(value) <= MAX_INTERVAL_ROWS:
        return int(float(value))
    raise ValueError("expected a positive count of rows, or a duration such as 90m, 12h or 30d")


class AlertsConfig(Section):
    """The alerts of a time series."""

    false_alert_interval: Annotated[int | str, BeforeValidator(_parse_interval)] | None = None
    """The mean time between false alerts: a count of rows, or a duration such as `12h` or `30d`.

    By default the longer of one day and 250 rows.
    """

    def compute_interval_rows(self, step_seconds: float | None) -> float:
        """Return the interval for rows that are `step_seconds` apart; None without dates."""
        interval = self.false_alert_interval
        if interval is None:
            return max(
                UNIT_SECONDS["d"] / (step_seconds or float("inf")), MIN_DEFAULT_INTERVAL_ROWS
            )
        if not (match := DURATION.fullmatch(str(interval))):
            return float(interval)
        if step_seconds is None:
            raise InputError(
                f"alerts.false_alert_interval={interval} needs dates. Give a count of rows instead."
            )
        return float(match[1]) * UNIT_SECONDS[match[2]] / step_seconds
