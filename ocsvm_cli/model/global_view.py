"""The global view of a table: a wide kernel that sees groups of anomalies in the training rows.

Under a narrow kernel, each row of such a group has neighbors. New rows do not get this
view, since a rare regime would then take all of their alarms.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ocsvm_cli.arrays import Floats
from ocsvm_cli.kernels import find_nearest_centers
from ocsvm_cli.model.calibration import CalibrationDistribution
from ocsvm_cli.model.fitted_svm import FittedSvm
from ocsvm_cli.model.score_maps import ScoreMap, compute_quantiles, fit_quantile_map
from ocsvm_cli.preprocessing.categories import INDICATOR_VALUE
from ocsvm_cli.preprocessing.row_hash import RowHashes, find_hashes
from ocsvm_cli.preprocessing.statistics import compute_quartiles
from ocsvm_cli.preprocessing.transform import AsinhFeatures, Transform, fit_scaling
from ocsvm_cli.preprocessing.unique_rows import WeightedRows
lazy from ocsvm_cli.model.samples import Samples
lazy from ocsvm_cli.model.svm import SvmTrainer

# These were chosen on ADBench against itself, and on NSL-KDD (docs/quality.md).
SAMPLE_SIZE, NEIGHBOR_FRACTION, NU = 600, 0.15, 0.9
ASINH_WEIGHT, ASINH_WIDTH = 0.4, 2.0
"""The weight of a column's asinh copy, and its width in interquartile ranges."""
MAX_GROUP_FRACTION = 0.16
"""The unit of the z-scores is from the median to this upper quantile. A larger group sets it."""
MIN_SPREAD = 0.05
MIN_Z_SCORE, MAX_EXCESS = 1.25, 4.5
"""The excess of a z-score is bounded, so that a lone outlier can outrank a distant group."""
GAIN, DISAGREEMENT_POWER = 2.0, 3


@dataclass(frozen=True, eq=False)
class GlobalView:
    """Raises a training row's score by `gain` times the excess of its z-score under `svm`."""

    svm: FittedSvm
    median: float
    spread: float
    gain: float
    outlier_score: float
    outlier_floor: float
    """A score over `outlier_score` rises by at least this, to be flagged beside any group."""
    quantile_map: ScoreMap
    """Returns the raised scores to the scale of the reference."""
    training_hashes: NDArray[np.uint32]
    """Sorted: the low half of the hash of every training row."""

    def adjust_scores(self, scores: Floats, rows: Floats, row_hashes: RowHashes) -> Floats:
        """Return the `scores` of the finite `rows`, with those of training rows ranked anew."""
        known = find_hashes(row_hashes.astype(np.uint32), self.training_hashes) >= 0
        if not known.any():
            return scores
        rows, row_hashes, adjusted = rows[known], row_hashes[known], scores.copy()
        excess = self.compute_excess(self.svm.score_rows(rows, row_hashes)[0], rows, row_hashes)
        adjusted[known] = self.quantile_map.map_scores(self.raise_scores(scores[known], excess))
        return adjusted

    def raise_scores(self, scores: Floats, excess: Floats) -> Floats:
        floors = np.where(scores > self.outlier_score, self.outlier_floor, 0.0)
        return np.asarray(scores + np.maximum(self.gain * excess, floors))

    def compute_excess(self, global_scores: Floats, rows: Floats, row_hashes: RowHashes) -> Floats:
        """A row of a group has a high score, and so has the nearest other support vector."""
        svm, threshold = self.svm, self.median + MIN_Z_SCORE * self.spread
        excess, high = np.zeros(len(rows)), np.flatnonzero(global_scores > threshold)
        self_indices = svm.find_support_indices(row_hashes[high], len(high))
        self_indices[svm.duplicate_counts[self_indices] > 1] = -1
        points = svm.transform.apply(rows[high])
        nearest = find_nearest_centers(svm.kernel, points, svm.support_points, self_indices)[1]
        lower = np.minimum(global_scores[high], self._support_scores[nearest])
        excess[high] = ((lower - threshold) / self.spread).clip(0, MAX_EXCESS)
        return excess

    @cached_property
    def _support_scores(self) -> Floats:
        return self.svm.score_rows(self.svm.rows, self.svm.row_hashes)[0]


def _fit_transform(sample: WeightedRows) -> Transform:
    """Give each column the same range, and add a copy on an asinh scale.

    Under a Laplacian kernel, many unusual columns then outweigh one huge value.
    """
    scaling, ranges = fit_scaling(sample, "zscore"), np.ptp(sample.rows, axis=0)
    scaling = replace(scaling, scale=np.where(ranges > 0, ranges / INDICATOR_VALUE, 1.0))
    scaled, categorical = scaling.apply(sample.rows), list(sample.categorical)
    low, median, high = compute_quartiles(scaled[:, : len(ranges)], sample.weights)
    high[categorical] = -np.inf
    columns = np.flatnonzero(high > low)
    widths, ones = ASINH_WIDTH * (high - low)[columns].clip(1e-12), np.ones(len(columns))
    copies = AsinhFeatures(columns, median[columns], widths, 0 * ones, ones / ASINH_WEIGHT)
    factors = np.ones(scaled.shape[1] + len(columns))
    factors[categorical] /= (np.ptp(scaled[:, categorical], axis=0) / INDICATOR_VALUE).clip(1)
    return replace(scaling, asinh_features=copies, matrix=np.diag(factors) if categorical else None)


def fit_global_view(
    samples: Samples, trainer: SvmTrainer, local: FittedSvm, rows: Floats, scores: Floats
) -> tuple[GlobalView, Floats]:
    """Return the view, and its adjustment of `scores`.

    `rows` and `scores` are the finite rows and the held-out scores of `samples.reference`.
    """
    fitted = replace(samples.fitted, weights=samples.fitted.weights * local.robust_weights)
    fitted = fitted.subsample_rows(SAMPLE_SIZE)
    transform = _fit_transform(samples.whole)  # the gross outliers set the ranges too
    neighbor_count = max(NEIGHBOR_FRACTION * len(fitted), 1.5)
    svm = trainer.fit_view_svm(fitted, transform, "laplacian", neighbor_count, NU)
    sample = samples.reference
    rate = trainer.config.threshold.rate
    global_scores = svm.score_rows(rows, sample.row_hashes)[0]
    weights = sample.weights
    levels = np.array([0.5, 1 - MAX_GROUP_FRACTION])
    median, upper = compute_quantiles(global_scores, weights, levels).tolist()
    # Equal rows tie, so more of them than `rate` get no flag, and would keep all others from one.
    exempt = weights > rate * weights.sum() * (1 + 1e-9)
    exempt &= sample.independent_counts > 1
    training_hashes = samples.row_hashes[~np.isin(samples.row_hashes, sample.row_hashes[exempt])]
    hashes, unset = np.sort(training_hashes.astype(np.uint32)), ScoreMap(scores, scores, 1, 0)
    view = GlobalView(
        svm, median, max(upper - median, MIN_SPREAD), GAIN, np.inf, 0.0, unset, hashes
    )
    excess = view.compute_excess(global_scores, rows, sample.row_hashes) * ~exempt
    # The view counts as far as the others miss its top rows. In a mere heavy tail, they agree.
    other_p_values, own_p_values = (
        CalibrationDistribution.from_scores(each, weights).compute_p_values(each)
        for each in (scores, global_scores)
    )
    counts = excess * weights * (sample.duplicate_counts.sum() / weights.sum())
    disagreement = np.exp(counts @ np.log(other_p_values / own_p_values) / (counts.sum() + 1))
    gain = GAIN * max(float(disagreement), 1) ** DISAGREEMENT_POWER
    floor = compute_quantiles(gain * excess, weights, np.array([1 - rate]))
    outlier_score = np.log(len(sample)) + 1  # no untied row of a clean table is expected there
    view = replace(view, gain=gain, outlier_score=outlier_score, outlier_floor=floor.item())
    # A new row that ties by chance is scored as a training row, so tied rows need no matching.
    untied, raised = sample.independent_counts == 1, view.raise_scores(scores, excess)
    untied |= not untied.any()
    quantile_map = fit_quantile_map(raised[untied], scores[untied], weights[untied])
    adjusted = np.where(exempt, scores, quantile_map.map_scores(raised))
    return replace(view, quantile_map=quantile_map), adjusted
