"""The space of the rank view: normal scores, whitened by the differences between neighbors."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.kernels import Kernel, compute_distances
from ocsvm_cli.preprocessing.statistics import select_by_weight, select_evenly_spaced
from ocsvm_cli.preprocessing.transform import NormalScores, Transform, fit_scaling
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

GAUSSIAN_GRID = np.linspace(-4, 4, 25)
GRID_LEVELS = np.array([0, *map(NormalDist().cdf, GAUSSIAN_GRID), 1])
"""Each column gets a knot on both sides of each of these quantiles."""
TAIL_KNOT_DISTANCE = 1.0
"""Past the training range, a column continues with its slope over this much of normal score."""
MAX_EXTRAPOLATION = 1e6
Z_SCORE_WEIGHT = 0.5
"""The z-scores stay beside the normal scores, which hide the gaps between values."""
NEIGHBOR_COUNT, PROBE_COUNT, POOL_SIZE = 3, 400, 2000
RIDGE = 0.03
"""Added to the covariance of the differences, as a fraction of its mean variance."""
SPACING_COUNT = 20
MIN_SPACING = 1e-3

compute_normal_quantiles = np.vectorize(NormalDist().inv_cdf)


def fit_normal_scores(sample: WeightedRows) -> Transform:
    """Return z-scores, and a copy of each numeric column as the normal quantiles of its ranks."""
    scaling = fit_scaling(sample, "zscore")
    scaled = scaling.apply(sample.rows)
    columns = np.setdiff1d(np.flatnonzero(np.ptp(sample.rows, axis=0)), sample.categorical)
    columns = columns[np.ptp(scaled[:, columns], axis=0) > 0].astype(np.intp)
    knots, values = np.empty((2, len(columns), 2 * len(GRID_LEVELS) + 2))
    for index, column in enumerate(columns):
        knots[index], values[index] = _compute_knots(scaled[:, column], sample.weights)
    return replace(scaling, normal_scores=NormalScores(columns, knots, values))


def _compute_knots(column: Floats, weights: Floats) -> tuple[Floats, Floats]:
    distinct, value_indices = np.unique(column, return_inverse=True)
    masses = np.bincount(value_indices, weights) / weights.sum()
    mid_ranks = (masses.cumsum() - masses / 2).clip(1e-9, 1 - 1e-9)
    above = mid_ranks.searchsorted(GRID_LEVELS + 1e-12)
    indices = np.sort(np.r_[above - 1, above].clip(0, len(distinct) - 1))
    knots, values = distinct[indices], compute_normal_quantiles(mid_ranks[indices])
    inner = np.interp(values[[0, -1]] + [TAIL_KNOT_DISTANCE, -TAIL_KNOT_DISTANCE], values, knots)
    slopes = np.maximum(TAIL_KNOT_DISTANCE / np.abs(knots[[0, -1]] - inner).clip(MIN_SPACING), 1)
    low, high = MAX_EXTRAPOLATION * slopes
    return (
        np.r_[knots[0] - MAX_EXTRAPOLATION, knots, knots[-1] + MAX_EXTRAPOLATION],
        np.r_[values[0] - low, values, values[-1] + high],
    )


def fit_rank_transform(sample: WeightedRows) -> Transform:
    """Return `fit_normal_scores`, whitened so that neighbors differ equally in all directions."""
    sample = sample.subsample_rows(POOL_SIZE)
    transform = fit_normal_scores(sample)
    assert transform.normal_scores is not None
    points = transform.apply(sample.rows)
    factors = np.ones(points.shape[1])
    factors[transform.normal_scores.columns] = Z_SCORE_WEIGHT
    points *= factors
    probes = select_evenly_spaced(len(points), PROBE_COUNT)
    distances = compute_distances(Kernel("rbf"), points[probes], points)
    count = min(NEIGHBOR_COUNT, len(points) - 1)
    # Rounding, and then the order of the rows, decide between equally near neighbors.
    keys = distances.astype(np.float32).view(np.uint32).astype(np.int64) >> 4 << 32
    nearest = np.partition(keys | np.arange(len(points)), count)[:, : count + 1] & 0xFFFFFFFF
    differences = (points[probes, None] - points[nearest]).reshape(-1, len(factors))
    covariance = differences.T @ differences
    covariance /= covariance.diagonal().mean() or 1.0
    whitening = np.linalg.cholesky(np.linalg.inv(covariance + RIDGE * np.eye(len(factors))))
    return replace(transform, matrix=factors[:, None] * whitening)


def estimate_negentropies(sample: WeightedRows) -> Floats:
    """Return how far from Gaussian each numeric column of over two values is; 0 if it is Gaussian.

    This is the mean log slope from z-scores to normal scores. Skew and repeated values raise it.
    """
    rows = sample.rows[select_by_weight(sample.weights, min(len(sample), POOL_SIZE))]
    columns = np.sort(fit_scaling(sample, "zscore").apply(rows)[:, : rows.shape[1]].T)
    eligible = ((columns > columns[:, :1]) & (columns < columns[:, -1:])).any(axis=1)
    eligible[list(sample.categorical)] = False
    levels = (np.arange(SPACING_COUNT) + 0.5) / SPACING_COUNT
    spacings = np.diff(columns[eligible][:, (levels * len(rows)).astype(np.intp)])
    slopes = np.diff(compute_normal_quantiles(levels)) / spacings.clip(MIN_SPACING)
    return np.asarray(np.log(slopes).mean(axis=1))
