"""Episodes of flags, and which of their rows a single joint view does not learn.

One kernel on scaled features, unlike the views' quantiles, is distorted by a few extreme rows.
"""

from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Bools, Floats, Ints

MAX_EPISODE_BREAK = 5
"""More consecutive rows without an alarm than this, a trading week, end an episode."""
EPISODE_LEVEL = 0.05
"""The level of the alarms that decide what is learnt. Scores do not depend on `threshold.rate`."""
MIN_ALARMS = 3
MIN_LASTING_ROWS = 30
"""Window features alone cause shorter runs of alarms in healthy data."""
SEVERITY_FACTOR, FAULT_FACTOR = 10.0, 100.0
"""In multiples of the distance from the median normal score to the cutoff of `EPISODE_LEVEL`.

Volatility clusters, and shifts that leave most single rows in their normal range, stay below 100.
"""
MAX_MILD_FRACTION, MAX_SEVERE_FRACTION = 0.02, 0.005
"""How much of the reference one episode's mild and severe rows may be: below 5% and 1% rates."""
MAX_FAULT_FRACTION = 0.002
"""How much of a price's reference may be faults. Heavy-tailed returns have about as many."""


class RowSelection(NamedTuple):
    """For each recent row, what it is used for."""

    for_training: Bools
    for_reference: Bools


def find_episode_starts(alarm_rows: Ints) -> Bools:
    """Return a mask of the entries of the increasing `alarm_rows` that start an episode."""
    return np.diff(alarm_rows, prepend=alarm_rows[:1] - np.inf) > MAX_EPISODE_BREAK + 1


def compute_severe_score(normal_scores: Floats, factor: float = SEVERITY_FACTOR) -> float:
    """Return the score above which a row is too far out to be part of the normal tail."""
    median, cutoff = np.quantile(normal_scores, [0.5, 1 - EPISODE_LEVEL])
    return float(median + factor * (cutoff - median) + 1e-9 * (1 + abs(cutoff)))


def find_lasting_episodes(p_values: Floats, first_number: int, earlier: Ints) -> Ints:
    """Return the start and stop row number of each lasting episode, shape (episode, 2).

    `p_values` belong to the rows from `first_number` on, and `earlier` has the episodes that start
    before them. An episode that has not ended yet counts as lasting.
    """
    alarm_rows = np.flatnonzero(p_values <= EPISODE_LEVEL) + first_number
    has_ended = earlier[:, 1] <= first_number
    if not has_ended.all():
        alarm_rows = np.r_[np.full(MIN_ALARMS, first_number - 1), alarm_rows]
    bounds = np.append(np.flatnonzero(find_episode_starts(alarm_rows)), len(alarm_rows))
    starts, stops = alarm_rows[bounds[:-1]], alarm_rows[bounds[1:] - 1] + 1
    if not has_ended.all():
        starts[0] = earlier[-1, 0]
    is_ongoing = stops + MAX_EPISODE_BREAK >= first_number + len(p_values)
    is_long = (stops - starts >= MIN_LASTING_ROWS) | is_ongoing
    episodes = np.column_stack([starts, stops])[is_long & (np.diff(bounds) >= MIN_ALARMS)]
    return np.concatenate([earlier[has_ended], episodes])


def find_excess_faults(scores: Floats) -> Bools:
    """Return a mask of the highest reference `scores`: the faults beyond `MAX_FAULT_FRACTION`.

    A bad tick and its reversal would otherwise fill the top 1% of a short reference.
    """
    is_fault = scores > compute_severe_score(scores, FAULT_FACTOR)
    kept_count = int(MAX_FAULT_FRACTION * len(scores))
    ranked = np.flatnonzero(is_fault)[np.argsort(scores[is_fault], kind="stable")]
    is_fault[ranked[:kept_count]] = False
    return is_fault


def select_normal_rows(
    scores: Floats, episodes: Ints, older_scores: Floats, accept_after: int
) -> RowSelection:
    """Decide which recent rows, with these `scores`, count as normal.

    `episodes` are the lasting ones, as indices into `scores`, and `older_scores` is the reference
    from before these rows. A lasting episode is not trained on, nor is any severe row. Other
    alarms stay in the reference: leaving them out would raise the false-alarm rate at each refit.
    """
    ages, is_accepted = np.full(len(scores), -1), np.zeros(len(scores), bool)
    for start, stop in episodes.tolist():
        rows = np.arange(max(start, 0), stop)
        ages[rows], is_accepted[rows] = rows - start, stop - start >= accept_after
    is_scored = ~np.isnan(scores)
    normal_scores = np.concatenate([older_scores, scores[is_scored & (ages < MIN_ALARMS)]])
    is_severe = scores > compute_severe_score(normal_scores)
    is_fault = is_severe
    if is_severe.any():
        is_fault = scores > compute_severe_score(normal_scores, FAULT_FACTOR)
    is_withheld = (is_severe | (ages >= 0)) & ~is_accepted
    fractions = np.where(is_severe, MAX_SEVERE_FRACTION * ~is_fault, MAX_MILD_FRACTION)
    for_reference = is_scored & (ages < np.maximum(fractions * len(normal_scores), MIN_ALARMS))
    return RowSelection(is_scored & ~is_withheld, for_reference)
