"""Rigorous lower bounds on RBF sums, in float32, for rows that need only exceed a threshold.

Rows are scaled so that K = 2^−‖x − y‖². Give a cluster's centers c the weights w · 2^−‖c − a‖² for
any anchor a, with total Z and mean μ. By Jensen's inequality, the cluster's terms at x sum to at
least Z · 2^(‖μ − a‖² − ‖x − μ‖²), which is one term. It is exact at x = a.
"""

import math

import numpy as np

from ocsvm_cli.arrays import Floats, Ints, Reals
from ocsvm_cli.kernels import passes
from ocsvm_cli.kernels.kernel import CENTER_CHUNK_SIZE, MIN_EXPONENT, NEGLIGIBLE_DISTANCE, Kernel
lazy from ocsvm_cli.kernels.compiled import loops

UNIT_KERNEL = Kernel("rbf", math.log(2))
"""The kernel on scaled rows."""
FLOAT32_ROUNDING = 2.0**-24
TERM_ROUNDINGS = 32 + CENTER_CHUNK_SIZE // 4
"""In multiples of `FLOAT32_ROUNDING`: covers `exp`, the weights and the summation of a chunk."""
DISCOUNT_PER_NORM = 2 * 9 * 2.1 * FLOAT32_ROUNDING
"""Rounding moves a distance D by at most 2u‖center‖ + uD. Terms count only up to D = 9."""
CLUSTER_GROWTH = 4
"""The first clustering has √center_count clusters, and each further one 4 times as many."""
MIN_THRESHOLD = 1 / 256
"""Under this fraction of the weights, the kernel is too narrow for clusters to pay."""
LLOYD_STEPS = 2
CLUSTERING_OVERHEAD = 300_000
"""The fixed cost of a clustering, in kernel values."""


def screen_queries(
    table: Reals, indices: Ints, centers: Reals, weights: Floats, threshold: float
) -> Floats:
    """Return `compute_float32_bounds` over clusters of `centers`, which is cheaper and looser.

    Finer clusterings follow while they cost less than they save.
    """
    bounds, pending = np.zeros(len(indices)), np.arange(len(indices))
    cluster_count = math.isqrt(len(centers))
    while threshold > MIN_THRESHOLD * weights.sum() and (
        cluster_count * (len(pending) + 2 * len(centers)) + CLUSTERING_OVERHEAD
        < len(pending) * len(centers) / 2.5
    ):
        means, merged_weights = compute_clusters(centers, weights, cluster_count)
        bounds[pending] = found = compute_float32_bounds(
            table, indices[pending], means, merged_weights, threshold
        )
        pending = pending[found == 0]
        cluster_count *= CLUSTER_GROWTH
    return bounds


def compute_clusters(centers: Reals, weights: Floats, cluster_count: int) -> tuple[Reals, Floats]:
    """Return a center and weight for each k-means cluster, whose term bounds the cluster's."""
    weights = compute_discounted_weights(centers, weights)

    def merge_clusters(labels: Ints, anchors: Floats) -> tuple[Floats, Floats]:
        means, totals = np.zeros((cluster_count, centers.shape[1])), np.zeros(cluster_count)
        loops.merge_clusters(centers, weights, labels, anchors, means, totals)
        return means, totals

    anchors = centers[np.arange(cluster_count) * len(centers) // cluster_count]
    for _ in range(LLOYD_STEPS):
        labels = passes.search_nearest(UNIT_KERNEL, centers, anchors.astype(np.float32))[1]
        anchors = merge_clusters(labels, np.empty((0, 0)))[0]
    means, totals = merge_clusters(labels, anchors)
    shifts = np.square(means - anchors).sum(axis=1) * (totals > 0)
    return means.astype(np.float32), totals * np.exp2(shifts)


def compute_float32_bounds(
    table: Reals, indices: Ints, centers: Reals, weights: Floats, threshold: float
) -> Floats:
    """Return `convert_sums_to_bounds` at each of `table[indices]`, for positive `weights`."""
    factors = compute_discounted_weights(centers, weights)
    sums = passes.multiply_kernel(UNIT_KERNEL, table, centers, factors, indices, allow_sparse=False)
    return convert_sums_to_bounds(sums, table.shape[1], float(weights.sum()), threshold)


def convert_sums_to_bounds(
    sums: Floats, column_count: int, weight_sum: float, threshold: float, term_count: int = 0
) -> Floats:
    """Lower float32 `sums` of discounted weights in place, to bounds on the exact sums.

    `term_count` is the length of a float32 summation that was not split into chunks.

    A bound is 0 unless it exceeds `threshold`. A computed squared distance D² has a relative error
    under κ. In a sum above `threshold`, the terms' weighted mean of D² is at most
    log₂(`weight_sum` / threshold), so by Jensen's inequality the sum loses at most κ times that.
    """
    if not 0 < threshold < weight_sum:
        return np.zeros(len(sums))
    distance_error = (column_count + 16) * math.log2(weight_sum / threshold)
    sums *= 1 - FLOAT32_ROUNDING * (distance_error + term_count + TERM_ROUNDINGS)
    sums -= max(weight_sum, 1.0) * 2 ** (MIN_EXPONENT[32] + 2)
    sums *= sums > threshold
    return sums


def compute_error_bound(centers: Reals, weights: Floats) -> float:
    """Return the most by which any query's float32 sum is wrong, for `weights` of any sign.

    A kernel value is at most 1, and a relative error in D² changes it by less than that amount.
    A term may also be omitted, if it is at `NEGLIGIBLE_DISTANCE` up to rounding.
    """
    norms = np.sqrt(np.vecdot(centers, centers), dtype=np.float64)
    roundings = centers.shape[1] + 16 + TERM_ROUNDINGS
    errors = np.minimum(DISCOUNT_PER_NORM * norms, 1.0) + roundings * FLOAT32_ROUNDING
    errors += 2 ** (1 - NEGLIGIBLE_DISTANCE)
    return float(np.abs(weights).dot(errors))


def compute_discounted_weights(centers: Reals, weights: Floats) -> Floats:
    """Return `weights` less the most that rounding coordinates to float32 can add to a term."""
    norms = np.sqrt(np.vecdot(centers, centers), dtype=np.float64)
    return np.asarray(weights * np.maximum(1 - DISCOUNT_PER_NORM * norms, 0.0))
