"""The scores of a series' rows, with what the views add to them."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy.ndimage import uniform_filter1d

from ocsvm_cli.arrays import Aligned, Floats
from ocsvm_cli.model.scores import MAX_REASON_FEATURES, Scores

WINDOW_LENGTHS = 1, 8, 16, 32, 64, 128, 256, 512
SHORT_WINDOW_COUNT = 4
"""The first windows, of up to 32 rows, open and close alerts."""
CENTER_FRACTION = 3 / 8
"""A window's center is this far before its end, as its newest rows weigh most."""


class ViewKind(IntEnum):
    """What a view looks at. The values are stored, and a reason prefers the lowest."""

    ROW = 0
    LEVEL = 1
    RESIDUAL = 2
    CONDITIONAL = 3
    SHAPE = 4
    NORMALIZED_SHAPE = 5
    JOINT = 6
    FORECAST_BIAS = 7
    """In a reason only: large forecast errors that a step or a spike explains, and not noise."""


@dataclass(frozen=True, eq=False)
class ViewScores(Scores):
    """`Scores` that are a sum over views."""

    short_score: Aligned[Floats]
    """The sum over the short windows."""
    sustained_score: Aligned[Floats]
    """The same without single rows, whose noise would hide a mild fault from the learning."""
    window_terms: Aligned[NDArray[np.float32]]
    """Shape (row, window): the sum over the views of each of `WINDOW_LENGTHS`, undiscounted."""
    top_kinds: Aligned[NDArray[np.int8]]
    top_windows: Aligned[NDArray[np.int16]]
    top_values: Aligned[Floats]
    """For each of `top_features`: the `ViewKind` that shows it, its window and its statistic."""
    top_fractions: Aligned[NDArray[np.float32]]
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
            sustained_score=scores.score.copy(),
            window_terms=np.zeros((len(scores), len(WINDOW_LENGTHS)), np.float32),
            top_kinds=np.zeros(shape, np.int8),
            top_windows=np.zeros(shape, np.int16),
            top_values=np.zeros(shape),
            top_fractions=np.zeros(shape, np.float32),
        )


def get_alert_scores(scores: Scores) -> Floats:
    """Return the scores that open and close alerts."""
    return scores.short_score if isinstance(scores, ViewScores) else scores.score


def get_learning_scores(scores: Scores) -> Floats:
    """Return the scores whose anomalies decide what is learnt."""
    return scores.sustained_score if isinstance(scores, ViewScores) else scores.score


def compute_smoothed_scores(scores: Scores) -> Floats:
    """Return the scores of one series with each window's term spread around the window's center."""
    is_scored, smoothed = ~np.isnan(scores.score), scores.score.copy()
    if isinstance(scores, ViewScores) and is_scored.any():
        indices, smoothed[is_scored] = np.arange(np.count_nonzero(is_scored)), 0.0
        for window, terms in zip(WINDOW_LENGTHS, scores.window_terms.T, strict=True):
            delay = int(CENTER_FRACTION * window)
            means = uniform_filter1d(terms[is_scored].astype(float), 2 * delay + 1, mode="nearest")
            smoothed[is_scored] += means.take(indices + delay, mode="clip")
    return smoothed
