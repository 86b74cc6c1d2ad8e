"""The scores of a series' rows, with what the views add to them."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ocsvm_cli.arrays import Floats
from ocsvm_cli.model.scores import MAX_REASON_FEATURES, Scores

DELAYS = 0, 3, 6, 12, 24, 48, 96, 192
"""The center of each window, at 3/8 of its length before its end: the newest rows weigh most."""


class ViewKind(IntEnum):
    """What a view looks at. The values are stored, and a reason prefers the lowest."""

    ROW = 0
    LEVEL = 1
    RESIDUAL = 2
    CONDITIONAL = 3
    SHAPE = 4
    NORMALIZED_SHAPE = 5
    JOINT = 6


@dataclass(frozen=True, eq=False)
class ViewScores(Scores):
    """`Scores` that are a sum over views."""

    short_score: Floats
    """The sum over the windows of up to 32 rows, which opens and closes anomalies."""
    delayed_terms: NDArray[np.float32]
    """Shape (row, delay): the sum over the views whose center is each of `DELAYS` earlier."""
    top_kinds: NDArray[np.int8]
    top_windows: NDArray[np.int16]
    top_values: Floats
    """For each of `top_features`: the `ViewKind` that shows it, its window and its statistic."""
    top_fractions: NDArray[np.float32]
    """Its column's fraction of what all columns contribute."""

    @classmethod
    def create_unscored(cls, row_count: int) -> Self:
        return cls.extend_scores(Scores.create_unscored(row_count))

    @classmethod
    def extend_scores(cls, scores: Scores) -> Self:
        """Return `scores`, whose arrays it shares, with empty entries for the views."""
        shape = len(scores), MAX_REASON_FEATURES
        return cls(
            **vars(scores),
            short_score=scores.score.copy(),
            delayed_terms=np.zeros((len(scores), len(DELAYS)), np.float32),
            top_kinds=np.zeros(shape, np.int8),
            top_windows=np.zeros(shape, np.int16),
            top_values=np.zeros(shape),
            top_fractions=np.zeros(shape, np.float32),
        )


def get_alert_scores(scores: Scores) -> Floats:
    """Return the scores that open and close anomalies."""
    return scores.short_score if isinstance(scores, ViewScores) else scores.score


def compute_smoothed_scores(scores: Scores) -> Floats:
    """Return the scores of one series with each window's term moved to the window's center."""
    is_scored, smoothed = ~np.isnan(scores.score), scores.score.copy()
    if isinstance(scores, ViewScores) and is_scored.any():
        terms = scores.delayed_terms[is_scored]
        indices = np.arange(len(terms))
        smoothed[is_scored] = sum(
            terms[:, index].take(indices + delay, mode="clip").astype(float)
            for index, delay in enumerate(DELAYS)
        )
    return smoothed
