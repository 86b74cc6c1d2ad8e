"""Finding the columns that have had no value for much longer than usual.

Times and durations are whole microseconds.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ocsvm_cli.arrays import Aligned, Bools, Ints

UNKNOWN_TIME = np.iinfo(np.int64).max // 2
"""The last time of a column that is not expected to report: later than any row."""
HEAD_GAPS = 250
TYPICAL_GAP_FACTOR, RARE_GAP_FACTOR = 5, 3
"""A timeout is at least these multiples of a column's 75th and 99th percentile gap."""
MAX_STORED_GAPS = 64
FREQUENT_GAP_COUNT, FREQUENT_GAP_TIMEOUTS = 10, 200
"""So many long gaps within so many timeouts are 1% of the rows, and raise the timeout."""
DAY = 86_400_000_000
LAGS = DAY * np.array([1, 2, 7, -1, -2, -7])
LAG_VOTES, MAX_GAP_BY_LAG = np.array([1, 1, 2] * 2), DAY * np.array([1, 1, 5] * 2)
"""A time is a scheduled break with two votes: silence on two nearby days, or a week apart."""
MAX_BREAK_PADDING = DAY // 24
"""A break is padded by a tenth at each end, up to the hour by which a clock may change."""


class Gap(NamedTuple):
    """The time between two values of a column, where it exceeds the column's timeout."""

    column: int
    start: int
    end: int
    """`UNKNOWN_TIME` while the gap lasts."""
    deadline: int = 0
    """When an alert opens, if that is before `end`."""
    unscheduled: int = 0
    """How much of the gap is outside scheduled breaks."""


@dataclass(frozen=True, eq=False)
class SilenceTracker:
    """When each column last had a value, and its recent long gaps."""

    timeouts: Aligned[Ints]
    last_times: Aligned[Ints]
    gaps: Aligned[tuple[tuple[Gap, ...], ...]]

    @classmethod
    def from_rows(cls, times: Ints, has_value: Bools, step: int) -> Self:
        """Return a tracker that has seen no row, with the timeouts that the first rows suggest."""
        timeouts = [_estimate_timeout(times[mask], step) for mask in has_value.T]
        return cls(np.array(timeouts), np.full(len(timeouts), UNKNOWN_TIME), ((),) * len(timeouts))

    def track_rows(
        self, times: Ints, has_value: Bools, *, is_training: bool
    ) -> tuple[Self, list[Gap]]:
        """Return the tracker after these rows, and the gaps that they end after the deadline.

        `has_value` has the shape (row, column). In training, later rows show scheduled breaks too.
        """
        last_times, gaps, overdue = self.last_times.copy(), list(self.gaps), list[Gap]()
        longest = np.maximum(times[0] - last_times, np.diff(times).max(initial=0))
        is_continuous = has_value.all(axis=0) & (longest <= self.timeouts) & (last_times < times[0])
        last_times[is_continuous] = times[-1]
        for column in np.flatnonzero(~is_continuous).tolist():
            last_time = last_times[column]
            reported = times[has_value[:, column]]
            if last_time != UNKNOWN_TIME:
                reported = np.append(last_time, reported[reported > last_time])
            last_times[column] = reported[-1] if len(reported) else last_time
            indices = np.flatnonzero(np.diff(reported) > self.timeouts[column])
            new_gaps = [Gap(column, *reported[index : index + 2].tolist()) for index in indices]
            for index, gap in enumerate(new_gaps, 1):
                later = new_gaps[index : index + MAX_STORED_GAPS] if is_training else []
                measured = _measure_gap(gap, int(self.timeouts[column]), gaps[column], later)
                gaps[column] = (*gaps[column], measured)[-MAX_STORED_GAPS:]
                if measured.deadline < measured.end:
                    overdue.append(measured)
        return replace(self, last_times=last_times, gaps=tuple(gaps)), overdue

    def list_overdue_gaps(self, now: int) -> list[Gap]:
        """Return the gaps that still last, and whose deadline has come at the time `now`."""
        gaps = []
        for column in np.flatnonzero(now - self.last_times >= self.timeouts).tolist():
            gap = Gap(column, int(self.last_times[column]), UNKNOWN_TIME)
            gaps.append(_measure_gap(gap, int(self.timeouts[column]), self.gaps[column], []))
        return [gap for gap in gaps if gap.deadline <= now]


def group_gaps(gaps: list[Gap]) -> list[list[Gap]]:
    """Return the gaps of each incident: those that had begun when its first deadline came."""
    groups: list[list[Gap]] = []
    for gap in sorted(gaps, key=lambda gap: (gap.deadline, gap.column)):
        group = groups[-1] if groups else []
        if group and gap.start < group[0].deadline and any(g.end > gap.deadline for g in group):
            group.append(gap)
        else:
            groups.append([gap])
    return groups


def _estimate_timeout(times: Ints, step: int) -> int:
    gaps = np.diff(times)
    gaps = gaps[gaps > 0][:HEAD_GAPS]
    if not len(gaps):
        return TYPICAL_GAP_FACTOR * step
    timeout = TYPICAL_GAP_FACTOR * int(np.quantile(gaps, 0.75, method="lower"))
    rare_gap = np.quantile(gaps[gaps <= timeout], 0.99, method="higher")
    return max(timeout, RARE_GAP_FACTOR * int(rare_gap))


def _measure_gap(gap: Gap, timeout: int, earlier: tuple[Gap, ...], later: list[Gap]) -> Gap:
    """Return `gap` with its deadline, counting only the time outside scheduled breaks."""
    horizon = gap.start - FREQUENT_GAP_TIMEOUTS * timeout
    if len(recent := [g.unscheduled for g in earlier if g.end > horizon]) >= FREQUENT_GAP_COUNT:
        timeout = max(timeout, RARE_GAP_FACTOR * sorted(recent)[-FREQUENT_GAP_COUNT])
    bounds = np.array([(g.start, g.end) for g in (*earlier, *later)], np.int64).reshape(-1, 2)
    starts, ends = (bounds - gap.start).T[:, :, None]
    padding = ((ends - starts) // 10).clip(max=MAX_BREAK_PADDING)
    votes = (LAG_VOTES * (ends - starts < MAX_GAP_BY_LAG)).ravel()
    edges = np.append(starts - padding + LAGS, ends + padding + LAGS).clip(0)
    order = np.argsort(edges, kind="stable")
    is_unscheduled = np.append(0, np.append(votes, -votes)[order].cumsum()) < 2
    edges = np.concatenate([[0], edges[order], [UNKNOWN_TIME]])
    elapsed = np.append(0, (np.diff(edges) * is_unscheduled).cumsum())
    index = np.searchsorted(elapsed, timeout) - 1
    unscheduled = (np.diff(edges.clip(max=gap.end - gap.start)) * is_unscheduled).sum()
    deadline = gap.start + edges[index] + timeout - elapsed[index]
    return gap._replace(deadline=int(deadline), unscheduled=int(unscheduled))
