"""The scores of rows, and the significance levels and flags that a threshold gives them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ocsvm_cli.arrays import Aligned, Bools, Floats, RowArrays
from ocsvm_cli.config.threshold import ThresholdConfig

MAX_REASON_FEATURES = 3
BUDGET_STEP = 0.3
"""The step size of the adaptive level, as a fraction of the rate."""
MAX_LEVEL_FACTOR = 4.0
"""The adaptive level's upper bound, as a multiple of the rate."""


@dataclass(frozen=True, eq=False)
class Scores(RowArrays):
    """One entry for each row. NaN marks a value that was not computed."""

    score: Aligned[Floats]
    margin: Aligned[Floats]
    slack: Aligned[Floats]
    p_value: Aligned[Floats]
    min_p_value: Aligned[Floats]
    top_features: Aligned[NDArray[np.int32]]
    """Shape (row, `MAX_REASON_FEATURES`): by falling contribution to the score, padded with −1."""
    reference_values: Aligned[Floats]
    """The nearest normal value of each top feature."""

    @classmethod
    def create_unscored(cls, row_count: int) -> Self:
        """Return the scores of `row_count` unscored rows."""
        score, margin, slack, p_value, min_p_value = np.full((5, row_count), np.nan)
        shape = (row_count, MAX_REASON_FEATURES)
        top_features = np.full(shape, -1, np.int32)
        return cls(score, margin, slack, p_value, min_p_value, top_features, np.zeros(shape))


@dataclass(frozen=True, eq=False)
class Predictions(RowArrays):
    """Scores, with each row's significance level and flag."""

    scores: Scores
    level: Floats
    flag: Bools

    @classmethod
    def create_unscored(cls, row_count: int, scores_type: type[Scores] = Scores) -> Predictions:
        """Return the predictions of `row_count` unscored rows."""
        return cls(
            scores_type.create_unscored(row_count),
            np.full(row_count, np.nan),
            np.zeros(row_count, bool),
        )

    @property
    def scored(self) -> Bools:
        """A mask of the rows that have a score."""
        return np.asarray(~np.isnan(self.scores.score))


def apply_threshold(scores: Scores, threshold: ThresholdConfig) -> Predictions:
    """Flag `scores` by the boundary, by the false discovery rate, or at the fixed rate."""
    if threshold.rule == "boundary":
        return Predictions(scores, np.full(len(scores), np.nan), scores.margin < -scores.slack)
    level = threshold.rate
    if isinstance(threshold.fdr, float):
        level = compute_fdr_level(scores.p_value, threshold.fdr)
    levels = np.where(np.isnan(scores.p_value), np.nan, level)
    return Predictions(scores, levels, scores.p_value <= levels)


def count_suppressed_alarms(predictions: Predictions, threshold: ThresholdConfig) -> int:
    """Return how many rows the fixed level would flag, but the adaptive level did not."""
    return int(np.sum(apply_threshold(predictions.scores, threshold).flag & ~predictions.flag))


def compute_adaptive_levels(
    p_values: Floats, min_p_values: Floats, rate: float, initial_level: float | None = None
) -> Floats:
    """Return each row's level under the alarm budget (Gibbs and Candès, 2021), and one more.

    The level falls after an alarm and rises otherwise, so all alarms, true ones too, average
    `rate`. It starts at `initial_level`, by default `rate`. Rows without a p-value leave it as it
    is. The last entry is the level of the next row.
    """
    level, levels = initial_level or rate, []
    step, max_level = BUDGET_STEP * rate, MAX_LEVEL_FACTOR * rate
    for p_value, min_p_value in zip(p_values.tolist(), min_p_values.tolist(), strict=True):
        if p_value >= 0:  # false for NaN
            levels.append(level := max(level, min_p_value))
            level = min(level + step * (rate - (p_value <= level)), max_level)
        else:
            levels.append(level)
    return np.array([*levels, level])


def compute_fdr_level(p_values: Floats, fdr: float) -> float:
    """Return the Benjamini-Hochberg level of a batch; without a discovery, its lowest bound."""
    ranked = np.sort(p_values[~np.isnan(p_values)])
    bounds = fdr * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)
    return float(bounds[ranked <= bounds].max(initial=fdr / max(len(ranked), 1)))
