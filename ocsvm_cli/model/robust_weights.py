"""Weights that limit the influence of training rows that may be anomalies.

A narrow kernel ranks best, but it accepts any clump of anomalies that it is trained on. A wide
kernel's density ignores such clumps, so it ranks the training rows first.
"""

from functools import partial

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels import Kernel, compute_log_kernel_sums
from ocsvm_cli.preprocessing.statistics import compute_mean_and_std
from ocsvm_cli.preprocessing.transform import fit_scaling
from ocsvm_cli.preprocessing.unique_rows import WeightedRows

LANDMARK_COUNT = 400
"""The rows that the wide kernel's density is summed over."""
NEIGHBOR_POOL_SIZE = 2000
"""The rows among which neighbors are found."""
WIDE_GAMMA = 2.0
"""Divided by the total variance (the quality suite)."""
DOWNWEIGHTED_FRACTION = 0.3
"""The fraction of rows, by rank, whose weight is under 1 (the quality suite)."""


def compute_robust_weights(
    sample: WeightedRows, points: Floats, kernel: Kernel, scale: str
) -> Floats:
    """Return min(1, u / 0.3)² for each row, where u is a rank from 0 to 1.

    Rows are ranked by the mean density rank of their neighbors under the model's `kernel`, in
    whose space they are `points`, so the rows of a clump get similar weights.
    """
    if len(sample) < 3:
        return np.ones(len(sample))
    ranks = _rank_densities(sample, scale)
    if not sample.dated:  # a series is refitted often, and its episodes are left out beforehand
        sum_neighbors = partial(_compute_log_sums, sample, points, kernel, NEIGHBOR_POOL_SIZE)
        log_means = sum_neighbors(ranks) - sum_neighbors(np.ones(len(sample)))
        ranks = _compute_mid_ranks(np.exp(np.minimum(log_means, 0.0)), sample.weights)
    return np.asarray(np.minimum(1.0, ranks / DOWNWEIGHTED_FRACTION) ** 2)


def find_low_density_rows(sample: WeightedRows, fraction: float, scale: str) -> Ints:
    """Return the indices of the rows of lowest density, up to `fraction` of the weight."""
    if len(sample) < 3:
        return np.empty(0, np.intp)
    ranks = _rank_densities(sample, scale)
    return np.flatnonzero(ranks + sample.weights / sample.weights.sum() / 2 <= fraction + 1e-9)


def _rank_densities(sample: WeightedRows, scale: str) -> Floats:
    points = fit_scaling(sample, scale).apply(sample.rows)
    variance = np.square(compute_mean_and_std(points, sample.weights)[1]).sum()
    kernel = Kernel("rbf", WIDE_GAMMA / (variance or 1.0))
    log_densities = _compute_log_sums(sample, points, kernel, LANDMARK_COUNT, np.ones(len(sample)))
    return _compute_mid_ranks(log_densities, sample.weights)


def _compute_log_sums(
    sample: WeightedRows, points: Floats, kernel: Kernel, landmark_count: int, values: Floats
) -> Floats:
    """Return log Σ weight × value × K over landmarks, for each row without its own term."""
    selected = sample.select_subsample(landmark_count)
    landmarks = sample.subsample_rows(landmark_count)
    self_indices = np.where(selected, selected.cumsum() - 1, -1)
    weights = landmarks.weights * values[selected]
    self_weights = (weights * (1 - 1 / landmarks.independent_counts))[self_indices]
    return compute_log_kernel_sums(
        kernel, points, points[selected], weights, self_indices, self_weights
    )


def _compute_mid_ranks(values: Floats, weights: Floats) -> Floats:
    """Return the fraction of the weight under each value, with half of its own."""
    order = np.argsort(values.astype(np.float32), kind="stable")  # float32 keeps ties
    ranks = np.empty(len(values))
    ranks[order] = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return ranks
