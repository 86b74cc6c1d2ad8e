"""Learning from rows that a reviewer has confirmed as anomalies or as normal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Aligned, Bools, Floats
from ocsvm_cli.kernels import Kernel, compute_distances
from ocsvm_cli.kernels.passes import TILE_ENTRIES
from ocsvm_cli.parallel.threads import split_range
from ocsvm_cli.preprocessing.normal_scores import fit_normal_scores
from ocsvm_cli.preprocessing.statistics import compute_mean_and_std, select_evenly_spaced
from ocsvm_cli.preprocessing.transform import Transform
from ocsvm_cli.preprocessing.unique_rows import WeightedRows
lazy from ocsvm_cli.model.model import FittedModel
lazy from ocsvm_cli.model.training_data import TrainingData

MAX_CONFIRMED_ROWS = 500
"""Of each class. Every scored row is compared with all of them."""
BACKGROUND_SIZE = 256
ACCEPTED_SCORE = 2.3
"""The score of the 90th percentile. Confirmed normal rows under it are not stored."""
# These were chosen on ADBench with five confirmed anomalies (docs/quality.md).
VARIANCE_PRIOR, MIN_COLUMN_WEIGHT = 0.2, 0.1
KERNEL_WIDTH = 0.1
"""As a fraction of the total variance."""
MIN_LOG_RATIO, HELD_OUT_FRACTION, RATIO_GAIN = 0.2, 0.25, 16.0
"""A log density ratio counts from the first, plus this fraction of the anomalies' own."""
HELD_OUT_COUNT = 15


@dataclass(frozen=True, eq=False)
class ConfirmedRows:
    """The confirmed rows, and a sample of the training rows to contrast them with.

    All rows are stored as `transform` maps them, and then compressed by asinh.
    """

    transform: Transform
    anomalies: Floats
    normal_rows: Floats
    background: Aligned[Floats]
    background_weights: Aligned[Floats]
    """They sum to 1."""
    self_weights: Aligned[Floats]
    """The weight of one copy of each background row."""
    accepted: Aligned[Bools]
    """The background rows with an ordinary score."""

    def adjust_scores(self, scores: Floats, rows: Floats, *, held_out: bool = False) -> Floats:
        """Return the `scores` of the finite `rows`, given the confirmed rows.

        With `held_out`, a confirmed normal row is scored without its own label.
        """
        if len(self.anomalies):  # no score falls, so anomalies of other kinds keep theirs
            scores = scores + np.logaddexp(0, self._compute_log_odds(rows))
        if len(self.normal_rows):
            factors = self._map_tiles(rows, lambda points: self._compute_factors(points, held_out))
            scores = np.minimum(scores, factors * scores)
        return scores

    def find_resembling(self, rows: Floats) -> Bools:
        """Return a mask of the finite `rows` that are more like the anomalies than the others."""
        if not len(self.anomalies):
            return np.zeros(len(rows), bool)
        return self._compute_log_odds(rows) > 1

    def _compute_log_odds(self, rows: Floats) -> Floats:
        return RATIO_GAIN * (self._map_tiles(rows, self._compute_log_ratios) - self._threshold)

    @cached_property
    def _threshold(self) -> float:
        """The more the anomalies resemble each other, the closer to them a row must be."""
        count = len(self.anomalies)
        ratios = [
            replace(self, anomalies=np.delete(self.anomalies, index, 0))._compute_log_ratios(
                self.anomalies[[index]]
            )
            for index in select_evenly_spaced(count, HELD_OUT_COUNT if count > 1 else 0)
        ]
        return MIN_LOG_RATIO + HELD_OUT_FRACTION * max(float(np.median(ratios or 1.0)), 0)

    @cached_property
    def _column_scales(self) -> Floats:
        """Columns count as far as the anomalies lie together, away from the other rows."""
        mean, std = compute_mean_and_std(self.background, self.background_weights)
        spreads = self.anomalies.var(axis=0) + VARIANCE_PRIOR * std**2 + 1e-3
        shifts = np.square(self.anomalies - mean).mean(axis=0) / spreads
        weights = shifts / (shifts.mean() or 1.0) + MIN_COLUMN_WEIGHT
        return np.asarray(np.sqrt(weights / (KERNEL_WIDTH * (weights @ std**2) or 1.0)))

    def _compute_log_ratios(self, points: Floats) -> Floats:
        """Return the log ratio of the anomalies' density to the background's, by Cauchy kernels."""
        scales = self._column_scales
        to_anomalies, to_background = (
            compute_distances(Kernel("rbf"), points * scales, centers * scales)
            for centers in (self.anomalies, self.background)
        )
        weights = self.background_weights - (to_background == 0) * self.self_weights
        densities = (weights / (1 + to_background)).sum(axis=1).clip(1e-12)
        return np.asarray(np.log((1 / (1 + to_anomalies)).mean(axis=1) / densities))

    def _compute_factors(self, points: Floats, held_out: bool) -> Floats:
        """Return the squared distance to a confirmed normal row over that to an accepted row."""
        to_normal, to_accepted = (
            compute_distances(Kernel("rbf"), points, centers)
            for centers in (self.normal_rows, self.background[self.accepted])
        )
        if held_out:
            to_normal[to_normal == 0] = np.inf
        nearest = to_accepted.min(axis=1).clip(1e-12)
        return np.asarray(np.minimum(to_normal.min(axis=1), nearest) / nearest)

    def _map_tiles(self, rows: Floats, compute: Callable[[Floats], Floats]) -> Floats:
        tiles = split_range(len(rows), TILE_ENTRIES // MAX_CONFIRMED_ROWS)
        results = (compute(_compute_points(self.transform, rows[tile])) for tile in tiles)
        return np.concatenate([np.empty(0), *results])


def _compute_points(transform: Transform, rows: Floats) -> Floats:
    return np.arcsinh(transform.apply(rows))


def fit_confirmed_rows(
    model: FittedModel, training: TrainingData, sample: WeightedRows, rows: Floats, scores: Floats
) -> ConfirmedRows:
    """`rows` and `scores` are the finite rows and the held-out scores of the reference `sample`."""
    anomalies = np.unique(model.imputer.fill_missing(training.select_confirmed_rows(1)), axis=0)
    anomalies = anomalies[select_evenly_spaced(len(anomalies), MAX_CONFIRMED_ROWS)]
    normal_rows = training.select_confirmed_rows(0)
    normal_scores = model.score(normal_rows, "calibrated").score
    highest = np.argsort(-normal_scores, kind="stable")[:MAX_CONFIRMED_ROWS]
    normal_rows = model.imputer.fill_missing(
        normal_rows[highest[normal_scores[highest] > ACCEPTED_SCORE]]
    )
    transform = fit_normal_scores(sample)
    selected = sample.select_subsample(BACKGROUND_SIZE)
    background = sample.subsample_rows(BACKGROUND_SIZE)
    weights = background.weights / background.weights.sum()
    return ConfirmedRows(
        transform,
        _compute_points(transform, anomalies),
        _compute_points(transform, normal_rows),
        _compute_points(transform, rows[selected]),
        weights,
        weights / background.independent_counts,
        scores[selected] <= max(ACCEPTED_SCORE, scores[selected].min()),
    )
