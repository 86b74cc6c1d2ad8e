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
MIN_FACTORED_CENTERS, MIN_FACTORED_COLUMNS, MIN_FACTORED_ENTRIES = 256, 12, 7000
"""Under these, the norms of the queries cost about as much as dot products save."""
MAX_FACTORED_NORM = 256.0
"""The norm is γ‖x‖² / ln 2. Its limit keeps each factor in range, and the cancellation small."""
SHORT_EXP_ERROR = 7.8e-13
"""The relative error of the exponential of `DotProductExponential`, which has a lower degree."""


class DotProductExponential(Kernel):
    """exp(2γ x·c), which needs no subtractions. RBF is this times exp(−γ‖x‖²) exp(−γ‖c‖²)."""

    @cached_property
    def exponent_scale(self) -> float:
        return -2 * self.gamma / math.log(2)


class KernelExpansion:
    """f(x) = Σⱼ weights[j] K(x, centers[j]), prepared once for any number of calls.

    The summation method depends on the centers alone, so a sum is the same in any batch.
    For a radial kernel, query i may omit its duplicate `centers[excluded[i]]`; −1 omits none.
    """

    def __init__(self, kernel: Kernel, centers: Floats, weights: Floats) -> None:
        if weights.shape != (len(centers),):
            raise ValueError(f"weights has shape {weights.shape}, for {len(centers)} centers.")
        self.kernel, self.centers, self.weights = kernel, passes.require_floats(centers), weights
        self._sparse = passes.compress_centers(kernel, self.centers)
        self._factored: tuple[Kernel, Floats] | None = None
        center_count, column_count = self.centers.shape
        self._error = passes.SPARSE_ERROR_PER_COLUMN * column_count if self._sparse else 0.0
        is_large = center_count >= MIN_FACTORED_CENTERS and column_count >= MIN_FACTORED_COLUMNS
        is_large &= self.centers.size >= MIN_FACTORED_ENTRIES
        if is_large and not self._sparse and kernel.name == "rbf" and 0 < kernel.gamma < 1e300:
            with np.errstate(all="ignore"):
                norms = kernel.exponent_scale * np.vecdot(self.centers, self.centers)
            if (max_norm := float(norms.max())) <= MAX_FACTORED_NORM:
                exponential = DotProductExponential("linear", kernel.gamma)
                self._factored = exponential, weights * np.exp2(-norms)
                # A dot product rounds by up to ln 2 ulp for each column, and so do the two norms.
                size = math.sqrt(max_norm * MAX_FACTORED_NORM)
                self._error = SHORT_EXP_ERROR + 1.5 * math.ulp(1.0) * column_count * size

    def compute_sums(self, queries: Floats, excluded: Ints = NO_INDICES) -> Floats:
        """Return f at each query. Radial values stop at 1e-259."""
        queries = _prepare_tables(self.kernel, queries, self.centers)[0]
        return self.compute_product(queries, excluded)[0]

    def compute_product(
        self, queries: Floats, excluded: Ints = NO_INDICES, magnitude: float | None = None
    ) -> tuple[Floats, float]:
        """Return f at checked `queries` by the fastest method, and its error beyond rounding.

        Only a fit has a `magnitude`. The error is a fraction of the larger of that and the sum.
        """
        kernel, centers, weights = self.kernel, self.centers, self.weights
        sums = multiply_low_rank(kernel, queries, centers, weights, excluded, magnitude)
        if sums is not None:
            return sums, LOW_RANK_TOLERANCE
        term_kernel, term_weights = self._factored or (kernel, weights)
        if queries is centers and magnitude is not None:
            sums = passes.multiply_symmetric(term_kernel, centers, term_weights, self._sparse)
        elif len(queries) == 1 and magnitude is None and not (self._sparse or len(excluded)):
            sums = self._sum_single_query(term_kernel, queries)
        else:
            sums = passes.multiply_kernel(
                term_kernel, queries, centers, term_weights, None, excluded, sparse=self._sparse
            )
        if self._factored:
            with np.errstate(all="ignore"):
                exponents = -kernel.exponent_scale * np.vecdot(queries, queries)
                sums *= np.exp2(exponents)
            if len(far := (exponents < -MAX_FACTORED_NORM).nonzero()[0]):
                sums[far] = passes.multiply_kernel(kernel, queries, centers, weights, far, excluded)
        return sums, self._error

    def compute_log_sums(
        self, queries: Floats, self_indices: Ints = NO_INDICES, self_weights: Floats | None = None
    ) -> Floats:
        """Return log f for a radial kernel, accurate also where f underflows.

        `weights` are non-negative. Query i is a duplicate of center `self_indices[i]`, or of none
        if that is −1. For that query, the center has weight `self_weights[i]` (by default 0).
        """
        if not (kernel := self.kernel).radial:
            raise ValueError(f"Sums of the {kernel.name} kernel may be negative: they have no log.")
        sums = self.compute_sums(queries, self_indices)
        underflows = (sums <= self._min_unshifted_sum).nonzero()[0]
        if not len(underflows) and self_weights is None:
            return np.log(sums)

        def compute_costs(span: slice) -> Floats:
            return kernel.gamma * compute_distances(kernel, queries[underflows[span]], self.centers)

        with np.errstate(all="ignore"):
            log_sums = np.log(sums)
            if len(underflows):
                excluded = self_indices if len(self_indices) else np.full(len(sums), -1)
                log_sums[underflows] = compute_shifted_log_sums(
                    compute_costs, self.weights, excluded[underflows]
                )
            return add_self_terms(log_sums, self_indices, self_weights)

    def _sum_single_query(self, term_kernel: Kernel, queries: Floats) -> Floats:
        """As `multiply_kernel` to the last bit, with a center in each lane and not a query."""
        panels, weights = self._packed_terms
        values = np.empty((1, len(weights)))
        loops.fill_matrix(term_kernel.pack_parameters(), queries, panels, values)
        return np.array([loops.sum_in_chunks(values, weights, queries.shape[1])])

    @cached_property
    def _packed_terms(self) -> tuple[Floats, Floats]:
        panels = passes.create_panels(self.centers)
        weights = np.zeros(passes.count_lanes(panels))
        weights[: len(self.centers)] = self._factored[1] if self._factored else self.weights
        return panels, weights

    @cached_property
    def _min_unshifted_sum(self) -> float:
        return MIN_UNSHIFTED_SUM * float(self.weights.sum())


def compute_kernel_sums(
    kernel: Kernel, queries: Floats, centers: Floats, weights: Floats
) -> Floats:
    """As `KernelExpansion.compute_sums`, for centers that are used once."""
    return KernelExpansion(kernel, centers, weights).compute_sums(queries)


def compute_log_kernel_sums(
    kernel: Kernel,
    queries: Floats,
    centers: Floats,
    weights: Floats,
    self_indices: Ints = NO_INDICES,
    self_weights: Floats | None = None,
) -> Floats:
    """As `KernelExpansion.compute_log_sums`, for centers that are used once."""
    expansion = KernelExpansion(kernel, centers, weights)
    return expansion.compute_log_sums(queries, self_indices, self_weights)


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
