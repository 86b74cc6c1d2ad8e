"""The spacing of a time series: its typical step, its gaps, and the name of its time unit."""

import numpy as np

from ocsvm_cli.arrays import Dates, Floats, Ints

MINUTE, HOUR, DAY, WEEK = 60.0, 3600.0, 86_400.0, 604_800.0
YEAR = 365.25 * DAY
CLOCK = "(clock)"
"""A column that a walk adds: each row's UTC offset in seconds. As a feature, its local time."""
HEAD_ROWS = 60
"""Defaults are chosen from this many first rows, so that later rows cannot change earlier ones."""
MAX_INTRADAY_BREAK, MAX_DAILY_BREAK = 5 * DAY, 12 * DAY
"""Longer than a long weekend, and than the longest exchange holidays (Lunar New Year)."""
MAX_BREAK_STEPS = 5
_CALENDAR_UNITS = {"month": (28, 31), "quarter": (89, 92), "year": (364, 367)}
_FIXED_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1.0}


def convert_to_seconds(dates: Dates) -> Floats:
    """Return the seconds since 1970 of each instant."""
    return dates.astype("datetime64[us]").view(np.int64) / 1e6


def estimate_step(dates: Dates) -> float:
    """Return the median positive spacing of the first `HEAD_ROWS` rows, in seconds."""
    steps = np.diff(convert_to_seconds(dates[:HEAD_ROWS]))
    positive = np.sort(steps[steps > 0])
    return round(float(positive[(len(positive) - 1) // 2]), 6) if len(positive) else DAY


def compute_max_break(step: float) -> float:
    """Return the seconds that may pass between two rows that are usually `step` apart."""
    return MAX_INTRADAY_BREAK if step < DAY else max(MAX_DAILY_BREAK, MAX_BREAK_STEPS * step)


def find_gaps(seconds: Floats, step: float, max_halt: float = 0.0) -> Ints:
    """Return the index of each row that follows a gap, which no feature window may span."""
    return (seconds[1:] - seconds[:-1] > max(compute_max_break(step), max_halt)).nonzero()[0] + 1


def format_time_unit(step: float) -> str:
    """Return a step in seconds as "day", "hour", "5 minutes" and so on."""
    for unit, (min_days, max_days) in _CALENDAR_UNITS.items():
        if min_days <= step / DAY <= max_days:
            return unit
    for unit, seconds in _FIXED_UNITS.items():
        if step >= seconds and step % seconds == 0:
            return unit if step == seconds else f"{step / seconds:g} {unit}s"
    return f"{step:g} seconds"
