"""Checking that a file continues the series that a model has seen."""

from collections.abc import Sequence

import numpy as np

from ocsvm_cli.arrays import Dates, Floats, Ints
from ocsvm_cli.config.features import Feature
from ocsvm_cli.errors import InputError
from ocsvm_cli.features.prices import PRICE_KINDS, get_max_halt
from ocsvm_cli.features.resolution import list_required_columns
from ocsvm_cli.features.timing import DAY, convert_to_seconds, find_gaps, format_time_unit
from ocsvm_cli.formatting import quote_text
from ocsvm_cli.tables.table import Table

SCALE_FREE_KINDS = PRICE_KINDS | {"range", "volume", "surge", "volume_spike"}
FACTOR_TOLERANCE, MAX_SMALL_REVISION = 1e-3, 5e-3
"""Relative differences: between the ratios of one adjustment, and of a vendor's small revision."""
MIN_COMPARED_ROWS, MAX_CHANGED_FRACTION = 20, 0.8
"""A sensor file that disagrees in more than this fraction of so many rows is another source."""
MIN_CONFIRMING_ROWS = 3
"""Fewer rows than this after a gap may have a mistyped date."""
MAX_UNCONFIRMED_GAP = 300 * DAY
"""Below a year, so that a mistyped year exceeds it."""
MAX_CLOSED_WEEKDAYS = 3
"""A market may close for this long even if the recent rows show no such break."""
MIN_RESTART_ROWS = 40
"""A file of prices with this many rows can start its features anew after missing days."""
MAX_STEP_RATIO = 3.0
"""Evenly spaced rows that are this much denser or sparser than the model's are another series."""


class OtherRecordingError(InputError):
    """A sensor file has other values at the model's timestamps, as a second experiment may."""


def has_price_features(feature_specs: Sequence[Feature]) -> bool:
    """Whether a return across missing rows would be taken for the return of one row."""
    return any(feature.kind in PRICE_KINDS for feature in feature_specs)


def check_frequency(known_dates: Dates, dates: Dates, step: float, source: str) -> None:
    """Raise `InputError` if the file has another step, or stamps days at another time of day."""
    file_step = _find_regular_step(dates)
    if not file_step and step == DAY and len(dates) >= MIN_CONFIRMING_ROWS:
        min_step = float(np.diff(convert_to_seconds(dates)).min())
        file_step = min_step if min_step > 4 * DAY else 0.0  # more than a long weekend, throughout
    known_step = file_step and _find_regular_step(known_dates)
    if known_step and not 1 / MAX_STEP_RATIO < file_step / known_step < MAX_STEP_RATIO:
        raise InputError(
            f"The rows of {source} have a step of {format_time_unit(file_step)!r}, and the "
            f"model's of {format_time_unit(known_step)!r}. Resample the file, or fit a new model."
        )
    if step < DAY or dates[0].astype("datetime64[D]") > known_dates[-1]:
        return
    known_times, times = (set(convert_to_seconds(each) % DAY) for each in (known_dates, dates))
    if len(known_times) == len(times) == 1 and known_times != times:
        raise InputError(
            f"{source} starts at {dates[0]}, and the model's rows have another time of day, as in "
            f"{known_dates[-1]}. Write the dates as the training file does."
        )


def find_adjustments(
    known: dict[str, Floats], table: Table, positions: Ints, feature_specs: Sequence[Feature]
) -> dict[str, float]:
    """Return the factor by which the file `table` has rescaled each of the `known` columns.

    `positions` has each file row's index in `known`, or −1. Raises `InputError` if the shared rows
    show another instrument or sensor. A single row that differs is a correction.
    """
    shared, factors = np.flatnonzero(positions >= 0), {}
    signals = {name for f in feature_specs if f.kind not in SCALE_FREE_KINDS for name in f.column}
    prices = {name for f in feature_specs if f.kind in PRICE_KINDS for name in f.column}
    for name in list_required_columns(feature_specs):
        old, new = known[name][positions[shared]], table.get_column(name)[shared]
        if name in signals:
            if _is_other_signal(old, new):
                raise OtherRecordingError(_describe_mismatch(table, name, shared, old, "sensor"))
            continue
        positive = np.flatnonzero((old > 0) & (new > 0))
        ratios = new[positive] / old[positive]
        if not len(ratios) or abs(ratios[0] - 1) < 1e-9:
            continue
        steps = np.abs(np.diff(np.log(ratios)))
        is_mostly_changed = np.mean(np.abs(ratios - 1) > MAX_SMALL_REVISION) > 0.5
        if len(steps) and max(steps[0], np.quantile(steps, 0.5, method="lower")) < FACTOR_TOLERANCE:
            factors[name] = float(ratios[0])
        elif name in prices and len(table) > 1 and is_mostly_changed:
            raise InputError(
                _describe_mismatch(table, name, shared[positive], old[positive], "instrument")
            )
    return factors


def describe_adjustments(source: str, factors: dict[str, float]) -> list[str]:
    """Return a note for each of the `factors` that is more than rounding."""
    return [
        f"{source} has {quote_text(name)} at {factor:.6g} times the model's values for the same "
        "dates, as after a split or a dividend. Earlier rows are adjusted to match."
        for name, factor in factors.items()
    ]


def count_confirmed_rows(known_dates: Dates, dates: Dates, step: float) -> int:
    """Return how many of `known_dates` are kept.

    A few rows after a last gap had a mistyped date if the file's `dates` end within that gap.
    """
    gaps = find_gaps(convert_to_seconds(known_dates), step)
    for index in gaps[gaps > len(known_dates) - MIN_CONFIRMING_ROWS][-1:]:
        if known_dates[index - 1] < dates[-1] < known_dates[index]:
            return int(index)
    return len(known_dates)


def check_breaks(
    spliced: Table,
    last_date: np.datetime64,
    step: float,
    feature_specs: Sequence[Feature],
    may_restart: bool,
) -> list[str]:
    """Return notes on the breaks in `spliced` after the model's `last_date`, or raise `InputError`.

    `may_restart` says that the file itself shows a break, or is long enough to restart on.
    """
    assert spliced.dates is not None
    known_count = spliced.dates.searchsorted(last_date, "right")
    dates, source = spliced.dates[known_count - 1 :], spliced.source
    seconds = convert_to_seconds(dates)
    gaps = find_gaps(seconds, step, get_max_halt(feature_specs))
    for index in gaps[gaps > len(dates) - MIN_CONFIRMING_ROWS]:
        if seconds[index] - seconds[index - 1] > max(MAX_UNCONFIRMED_GAP, 10 * step):
            raise InputError(
                f"{source} jumps from {dates[index - 1]} to {dates[index]}, which looks like a "
                "mistyped date. Correct it or, if the gap is real, include at least "
                f"{MIN_CONFIRMING_ROWS} rows after it."
            )
    notes = []
    is_daily_price = has_price_features(feature_specs) and step == DAY
    if is_daily_price and len(dates) > 1 and seconds[1] - seconds[0] > DAY:
        notes = _check_missing_weekdays(spliced.dates[: known_count + 1], source, may_restart)
    return [
        f"{source} has a gap from {dates[index - 1]} to {dates[index]}. The lookback restarts "
        "after it, so that no feature spans it."
        for index in gaps[:MIN_CONFIRMING_ROWS]
    ] or notes


def _find_regular_step(dates: Dates) -> float:
    """Return the spacing in seconds that most of `dates` have; 0 if none does, or they are few."""
    if len(dates) < MIN_COMPARED_ROWS:
        return 0.0
    steps = np.diff(convert_to_seconds(dates))
    median = float(np.median(steps))
    return median if np.mean(steps == median) > 0.5 else 0.0


def _check_missing_weekdays(dates: Dates, source: str, may_restart: bool) -> list[str]:
    """`dates` are the model's, and the first new one."""
    days = dates.astype("datetime64[D]")
    breaks = np.busday_count(days[:-1] + np.timedelta64(1, "D"), days[1:])
    if breaks[-1] <= 0:
        return []
    span = f"The model's last day is {days[-2]} and {source} continues on {days[-1]}"
    remedy = "Include the days between, or keep the model up to date with score --update."
    if breaks[-1] > breaks[:-1].max(initial=MAX_CLOSED_WEEKDAYS) and not may_restart:
        raise InputError(
            f"{span}, so {breaks[-1]} weekdays are missing. {remedy} If the market was closed, "
            f"start the file on {days[-2]} or earlier."
        )
    return [f"{span}. That is right if the market was closed between. If not: {remedy}"]


def _is_other_signal(old: Floats, new: Floats) -> bool:
    is_known = np.isfinite(old) & np.isfinite(new)
    if np.count_nonzero(is_known) < MIN_COMPARED_ROWS:
        return False
    old, new = old[is_known], new[is_known]
    tolerance = 0.1 * np.median(np.abs(np.diff(old)))
    return bool(np.mean(np.abs(new - old) > tolerance) > MAX_CHANGED_FRACTION)


def _describe_mismatch(
    table: Table, name: str, indices: Ints, known_values: Floats, noun: str
) -> str:
    assert table.dates is not None
    return (
        f"{table.source} has {quote_text(name)} at {table.get_column(name)[indices[0]]:g} on "
        f"{table.dates[indices[0]]}, where the model has {known_values[0]:g}, and most shared rows "
        f"differ. If it is the same {noun}, start the file some rows earlier, to show whether "
        "that is a correction or a split, or fit a new model."
    )
