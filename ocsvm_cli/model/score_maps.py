"""Increasing maps that put scores of different origins on one scale."""

from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Aligned, Floats

SURPRISE_LEVELS = np.linspace(0, 0.9, 19)
"""Past the last quantile a score counts by its size, since the rows there may be anomalies."""
SURPRISE_TAIL_GAIN = 4.0
MIN_TAIL_WIDTH = 0.05
MATCHED_TAIL_GAIN = 0.25
MIN_KNOT_DISTANCE = 1e-6


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """Linear between `knots`, and `tail_gain` · log(1 + excess / `tail_width`) past them."""

    knots: Aligned[Floats]
    values: Aligned[Floats]
    tail_width: float
    tail_gain: float

    def map_scores(self, scores: Floats) -> Floats:
        excess = scores - scores.clip(self.knots[0], self.knots[-1])
        tails = self.tail_gain * np.sign(excess) * np.log1p(np.abs(excess) / self.tail_width)
        return np.asarray(np.interp(scores, self.knots, self.values) + tails)


def compute_quantiles(scores: Floats, weights: Floats, levels: Floats) -> Floats:
    """Return the weighted quantiles of `scores` at `levels`."""
    return np.interp(levels, *_sort_with_mid_ranks(scores, weights))


def fit_surprise_map(scores: Floats, weights: Floats) -> ScoreMap:
    """Return the map from a score to about −log p, where p is its tail probability in `scores`."""
    knots = compute_quantiles(scores, weights, SURPRISE_LEVELS)
    values = -np.log1p(-SURPRISE_LEVELS)
    # An exponential tail continues with the slope of its last unit of −log p.
    width = max(knots[-1] - float(np.interp(values[-1] - 1, values, knots)), MIN_TAIL_WIDTH)
    return _create_map(knots, values, SURPRISE_TAIL_GAIN * width, SURPRISE_TAIL_GAIN)


def fit_quantile_map(scores: Floats, targets: Floats, weights: Floats) -> ScoreMap:
    """Return the map that gives `scores` the distribution of `targets`, and keeps their order."""
    mid_ranks, knots = _sort_with_mid_ranks(scores, weights)
    return _create_map(knots, compute_quantiles(targets, weights, mid_ranks), 1, MATCHED_TAIL_GAIN)


def _sort_with_mid_ranks(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(scores, kind="stable")
    return (weights[order].cumsum() - weights[order] / 2) / weights.sum(), scores[order]


def _create_map(knots: Floats, values: Floats, tail_width: float, tail_gain: float) -> ScoreMap:
    distinct = np.diff(knots, prepend=-np.inf) > MIN_KNOT_DISTANCE
    return ScoreMap(knots[distinct], values[distinct], float(tail_width), tail_gain)
