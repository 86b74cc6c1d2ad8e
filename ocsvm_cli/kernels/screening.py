"""Rigorous lower bounds on RBF sums, in float32, for rows that need only exceed a threshold.

Rows are scaled so that K = 2^−‖x − y‖². Give a cluster's centers c the weights w · 2^−‖c − a‖² for
any anchor a, with total Z and mean μ. By Jensen's inequality, the cluster's terms at x sum to at
least Z · 2^(‖μ − a‖² − ‖x − μ‖²), which is one term. It is exact at x = a.
"""

import math

import numpy as np

from ocsvm_cli.arrays import Floats, Ints, Reals
from ocsvm_cli.kernels import passes
from ocsvm_cli.kernels.kernel import CENTER_CHUNK_SIZE, MAX_EXPONENT
from ocsvm_cli.kernels.operator import UNIT_KERNEL, KernelOperator
lazy from ocsvm_cli.kernels.compiled import loops

FLOAT32_ROUNDING = 2.0**-24
TERM_ROUNDINGS = 32 + CENTER_CHUNK_SIZE // 4
"""In multiples of `FLOAT32_ROUNDING`: covers `exp`, the weights and the summation of a chunk."""
DISCOUNT_PER_NORM = 2 * 9 * 2.1 * FLOAT32_ROUNDING
"""Rounding moves a distance D by at most 2u‖center‖ + uD. Terms count only up to D = 9."""
CLUSTER_GROWTH = 4
"""The first clustering has √center_count clusters, and each further one 4 times as many."""
MIN_THRESHOLD = 1 / 256
"""Under this fraction of the weights, the kernel is too narrow for clusters to pay."""
LLOYD_STEPS, MAX_CLUSTERED_FRACTION = 2, 0.5
CLUSTERING_OVERHEAD = 300_000
"""The fixed cost of a clustering, in kernel values."""
CLUSTER_LOSS, COARSE_LOSS, FINE_LOSS = 6e-4, 1e-2, 2e-5
"""The fraction of the threshold that a bound may lose by omitting distant centers."""


def screen_rows(
    operator: KernelOperator, queries: Ints, centers: Ints, weights: Floats, threshold: float
) -> Floats:
    """Return cheap lower bounds on K[queries, centers] @ weights; 0 unless above `threshold`.

    They come from clusters of the centers. Finer clusterings follow while they save time.
    """
    bounds, rows = np.zeros(len(queries)), operator.gather_fast_rows(centers)
    cluster_count, pending_count = math.isqrt(len(rows)), len(queries)
    while threshold > MIN_THRESHOLD * weights.sum() and (
        cluster_count * (pending_count + 2 * len(rows)) + CLUSTERING_OVERHEAD
        < pending_count * len(rows) / 2.5
    ):
        clusters = compute_clusters(rows, weights, cluster_count)
        _fill_bounds(bounds, operator, queries, *clusters, threshold, CLUSTER_LOSS)
        cluster_count *= CLUSTER_GROWTH
        pending_count = int(np.count_nonzero(bounds == 0))
    return bounds


def compute_lower_bounds(
    operator: KernelOperator, queries: Ints, centers: Ints, weights: Floats, threshold: float
) -> Floats:
    """As `screen_rows`, and then for the other rows from the near centers, and from nearly all."""
    bounds = screen_rows(operator, queries, centers, weights, threshold)
    rows = operator.gather_fast_rows(centers)
    # If clusters have left few rows, those are too close to the threshold for a coarse bound.
    is_promising = np.count_nonzero(bounds) < MAX_CLUSTERED_FRACTION * len(bounds)
    tolerance = COARSE_LOSS * operator.box_looseness * threshold
    if is_promising and passes.compute_cutoffs(rows, weights, tolerance):
        _fill_bounds(bounds, operator, queries, rows, weights, threshold, COARSE_LOSS)
    _fill_bounds(bounds, operator, queries, rows, weights, threshold, FINE_LOSS)
    return bounds


def _fill_bounds(
    bounds: Floats,
    operator: KernelOperator,
    queries: Ints,
    centers: Reals,
    weights: Floats,
    threshold: float,
    loss: float,
) -> None:
    """Replace each 0 in `bounds` by `convert_sums_to_bounds`, for positive `weights`."""
    if len(pending := (bounds == 0).nonzero()[0]):
        factors, tolerance = discount_weights(centers, weights), loss * operator.box_looseness
        sums = _multiply_rows(operator, queries[pending], centers, factors, tolerance * threshold)
        bounds[pending] = convert_sums_to_bounds(sums, centers.shape[1], weights.sum(), threshold)


def _multiply_rows(
    operator: KernelOperator, queries: Ints, rows: Reals, weights: Floats, tolerance: float
) -> Floats:
    """The error bounds of this module hold for distances that are summed from differences."""
    table, indices = operator.fast_table, operator.get_indices(queries)
    return passes.multiply_kernel(UNIT_KERNEL, table, rows, weights, indices, tolerance=tolerance)


def compute_clusters(centers: Reals, weights: Floats, cluster_count: int) -> tuple[Reals, Floats]:
    """Return a center and weight for each k-means cluster, whose term bounds the cluster's."""
    weights = discount_weights(centers, weights)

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


def convert_sums_to_bounds(
    sums: Reals, column_count: int, weight_sum: float, threshold: float, term_count: int = 0
) -> Floats:
    """Return lower bounds on the exact sums, from float32 `sums` of discounted weights.

    `term_count` is the length of a float32 summation that was not split into chunks.

    A bound is 0 unless it exceeds `threshold`. A computed squared distance D² has a relative error
    under κ. In a sum above `threshold`, the terms' weighted mean of D² is at most
    log₂(`weight_sum` / threshold), so by Jensen's inequality the sum loses at most κ times that.
    """
    if not 0 < threshold < weight_sum:
        return np.zeros(len(sums))
    distance_error = (column_count + 16) * math.log2(weight_sum / threshold)
    factor = 1 - FLOAT32_ROUNDING * (distance_error + term_count + TERM_ROUNDINGS)
    bounds = np.multiply(sums, factor, dtype=np.float64)
    bounds -= max(weight_sum, 1.0) * 2 ** (2 - MAX_EXPONENT[32])
    return np.asarray(bounds * (bounds > threshold))


def compute_change_bounds(
    operator: KernelOperator, queries: Ints, centers: Ints, step: Floats, tolerance: float
) -> Floats:
    """Return a lower bound on K[queries, centers] @ step, for a `step` of any sign.

    A kernel value is at most 1, and a relative error in D² changes it by less than that amount.
    Omitted terms total at most `tolerance`, up to rounding.
    """
    rows, sizes = operator.gather_fast_rows(centers), np.abs(step)
    rounding = FLOAT32_ROUNDING * (rows.shape[1] + 16 + TERM_ROUNDINGS)
    error = float((sizes * (1 + rounding) - discount_weights(rows, sizes)).sum())
    return _multiply_rows(operator, queries, rows, step, tolerance) - (error + 1.01 * tolerance)


def discount_weights(centers: Reals, weights: Floats) -> Floats:
    """Return `weights` less the most that rounding coordinates to float32 can add to a term."""
    norms = np.sqrt(np.vecdot(centers, centers), dtype=np.float64)
    return np.asarray(weights * np.maximum(1 - DISCOUNT_PER_NORM * norms, 0.0))
