"""The public operations between two tables of rows, all in float64.

`queries` has shape (query_count, column_count), and `centers` (center_count, column_count).
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels import passes
from ocsvm_cli.kernels.kernel import VECTOR_BYTES, Kernel
from ocsvm_cli.kernels.low_rank import LOW_RANK_TOLERANCE, multiply_low_rank
from ocsvm_cli.kernels.passes import NO_INDICES
from ocsvm_cli.parallel.threads import run_tasks, split_range
lazy from ocsvm_cli.kernels.compiled import loops

MIN_UNSHIFTED_SUM = 1e-200
"""A sum under this fraction of the weights is computed again, relative to its nearest center."""
MIN_FACTORED_CENTERS, MIN_FACTORED_COLUMNS, MAX_FACTORED_NORM = 256, 12, 256.0
"""The norm is γ‖x‖² / ln 2. Its limit keeps each factor in range, and the cancellation small."""


class DotProductExponential(Kernel):
    """exp(2γ x·c), which needs no subtractions. RBF is this times exp(−γ‖x‖²) exp(−γ‖c‖²)."""

    @cached_property
    def exponent_scale(self) -> float:
        return -2 * self.gamma / math.log(2)


def compute_kernel_sums(
    kernel: Kernel, queries: Floats, centers: Floats, weights: Floats, excluded: Ints = NO_INDICES
) -> Floats:
    """Return Σⱼ weights[j] K(query, centers[j]) for each query. Radial values stop at 1e-259.

    For a radial kernel, query i may omit its duplicate `centers[excluded[i]]`; −1 omits none.
    """
    queries, centers = _prepare_tables(kernel, queries, centers)
    if weights.shape != (len(centers),):
        raise ValueError(f"weights has shape {weights.shape}, for {len(centers)} centers.")
    return compute_product(kernel, queries, centers, weights, excluded)[0]


def compute_product(
    kernel: Kernel,
    queries: Floats,
    centers: Floats,
    weights: Floats,
    excluded: Ints = NO_INDICES,
    magnitude: float | None = None,
) -> tuple[Floats, float]:
    """Return the sums for checked arrays by the fastest method, and their error beyond rounding.

    Only a fit has a `magnitude`. The error is a fraction of the larger of that and the sum.
    """
    sums = multiply_low_rank(kernel, queries, centers, weights, excluded, magnitude)
    if sums is not None:
        return sums, LOW_RANK_TOLERANCE

    def sum_terms(kernel: Kernel, weights: Floats) -> Floats:
        if queries is centers and magnitude is not None:
            return passes.multiply_symmetric(kernel, centers, weights)
        return passes.multiply_kernel(kernel, queries, centers, weights, None, excluded)

    center_count, column_count = centers.shape
    if passes.find_sparse_origin(kernel, centers) is not None:
        return sum_terms(kernel, weights), passes.SPARSE_ERROR_PER_COLUMN * column_count
    is_large = center_count >= MIN_FACTORED_CENTERS and column_count >= MIN_FACTORED_COLUMNS
    if not (is_large and kernel.name == "rbf" and 0 < kernel.gamma < 1e300):
        return sum_terms(kernel, weights), 0.0
    with np.errstate(all="ignore"):
        norms, query_norms = (kernel.exponent_scale * np.vecdot(x, x) for x in (centers, queries))
        if not (max_norm := float(norms.max())) <= MAX_FACTORED_NORM:
            return sum_terms(kernel, weights), 0.0
        sums = sum_terms(DotProductExponential("linear", kernel.gamma), weights * np.exp2(-norms))
        sums *= np.exp2(-query_norms)
    if len(far := np.flatnonzero(~(query_norms <= MAX_FACTORED_NORM))):
        sums[far] = passes.multiply_kernel(kernel, queries, centers, weights, far, excluded)
    return sums, math.ulp(1.0) * column_count * math.sqrt(max_norm * MAX_FACTORED_NORM)


def compute_log_kernel_sums(
    kernel: Kernel,
    queries: Floats,
    centers: Floats,
    weights: Floats,
    self_indices: Ints = NO_INDICES,
    self_weights: Floats | None = None,
) -> Floats:
    """Return the logarithms of a radial kernel's sums, accurate also where a sum underflows.

    `weights` are non-negative. Query i is a duplicate of center `self_indices[i]`, or of none if
    that is −1. For that query, the center has weight `self_weights[i]` (by default 0).
    """
    if not kernel.radial:
        raise ValueError(f"Sums of the {kernel.name} kernel may be negative: they have no log.")
    sums = compute_kernel_sums(kernel, queries, centers, weights, self_indices)
    underflows = (sums <= MIN_UNSHIFTED_SUM * weights.sum()).nonzero()[0]

    def compute_costs(span: slice) -> Floats:
        return kernel.gamma * compute_distances(kernel, queries[underflows[span]], centers)

    with np.errstate(all="ignore"):
        log_sums = np.log(sums)
        if len(underflows):
            excluded = self_indices if len(self_indices) else np.full(len(sums), -1)
            log_sums[underflows] = compute_shifted_log_sums(
                compute_costs, weights, excluded[underflows]
            )
        return add_self_terms(log_sums, self_indices, self_weights)


def compute_shifted_log_sums(
    compute_costs: Callable[[slice], Floats], weights: Floats, excluded: Ints
) -> Floats:
    """Return log Σⱼ weights[j] exp(−costs[i, j]) over j ≠ `excluded[i]`, with no underflow.

    `compute_costs` returns the rows of `costs` for a span of the queries.
    """
    log_sums, log_weights = np.empty(len(excluded)), np.log(weights)
    width = (len(weights) // VECTOR_BYTES + 1) * VECTOR_BYTES  # whole groups of vectors

    def sum_span(span: slice) -> None:
        costs = np.full((span.stop - span.start, width), np.inf)
        np.subtract(compute_costs(span), log_weights, out=costs[:, : len(weights)])
        costs[np.arange(len(costs)), excluded[span]] = np.inf  # −1 is in the padding
        lowest = costs.min(axis=1)
        costs -= lowest[:, None]
        loops.exponentiate_costs(costs)
        log_sums[span] = np.where(lowest == np.inf, 0.0, np.log(costs.sum(axis=1))) - lowest

    run_tasks(sum_span, split_range(len(excluded), 1 + passes.TILE_ENTRIES // width))
    return log_sums


def add_self_terms(log_sums: Floats, self_indices: Ints, self_weights: Floats | None) -> Floats:
    if self_weights is None:
        return log_sums
    return np.logaddexp(log_sums, np.log(np.where(self_indices >= 0, self_weights, 0.0)))


def compute_kernel_matrix(kernel: Kernel, queries: Floats, centers: Floats) -> Floats:
    """Return K(query, center), of shape (query_count, center_count)."""
    queries, centers = _prepare_tables(kernel, queries, centers)
    return passes.evaluate_matrix(kernel, queries, passes.create_panels(centers))[:, : len(centers)]


def compute_distances(kernel: Kernel, queries: Floats, centers: Floats) -> Floats:
    """Return what γ multiplies in a radial kernel's exponent: for RBF, squared distances.

    The shape is (query_count, center_count). They are summed from differences, so none cancels.
    """
    queries, centers = _prepare_tables(kernel, queries, centers)
    matrix = passes.evaluate_matrix(kernel, queries, passes.create_panels(centers), distances=True)
    return matrix[:, : len(centers)]


def find_nearest_centers(
    kernel: Kernel, queries: Floats, centers: Floats, excluded: Ints | None = None
) -> tuple[Floats, Ints]:
    """Return each query's minimum of `compute_distances`, and the index of that center.

    Query i ignores center `excluded[i]`, or none if that is −1.
    """
    return passes.search_nearest(kernel, *_prepare_tables(kernel, queries, centers), excluded)


def _prepare_tables(kernel: Kernel, queries: Floats, centers: Floats) -> tuple[Floats, Floats]:
    queries, centers = passes.require_floats(queries), passes.require_floats(centers)
    if queries.ndim != 2 or centers.shape[1:] != queries.shape[1:]:
        raise ValueError(f"queries {queries.shape} and centers {centers.shape} differ in columns.")
    kernel.check_gram_indices(queries, centers)
    return queries, centers
