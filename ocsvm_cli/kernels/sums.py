"""The public operations between two tables of rows, all in float64.

`queries` has shape (query_count, column_count), and `centers` (center_count, column_count).
"""

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels import passes
from ocsvm_cli.kernels.kernel import Kernel
from ocsvm_cli.kernels.low_rank import multiply_low_rank

MIN_UNSHIFTED_SUM = 1e-200
"""A sum under this fraction of the weights is computed again, relative to its nearest center."""


def compute_kernel_sums(
    kernel: Kernel, queries: Floats, centers: Floats, weights: Floats
) -> Floats:
    """Return Σⱼ weights[j] K(query, centers[j]) for each query. Radial values stop at 1e-259."""
    queries, centers = _prepare_tables(kernel, queries, centers)
    return _compute_product(kernel, queries, centers, _prepare_weights(weights, centers), None)


def compute_log_kernel_sums(
    kernel: Kernel,
    queries: Floats,
    centers: Floats,
    weights: Floats,
    self_indices: Ints | None = None,
    self_weights: Floats | None = None,
) -> Floats:
    """Return the logarithms of a radial kernel's sums, accurate also where a sum underflows.

    `weights` are non-negative. Query i is a duplicate of center `self_indices[i]`, or of none if
    that is −1. For that query, the center has weight `self_weights[i]` (by default 0).
    """
    if not kernel.radial:
        raise ValueError(f"Sums of the {kernel.name} kernel may be negative: they have no log.")
    queries, centers = _prepare_tables(kernel, queries, centers)
    weights = _prepare_weights(weights, centers)
    sums = _compute_product(kernel, queries, centers, weights, self_indices)
    underflows = (sums <= MIN_UNSHIFTED_SUM * weights.sum()).nonzero()[0]
    with np.errstate(all="ignore"):
        log_sums = np.log(sums)
        if len(underflows):
            excluded = (
                np.full(len(underflows), -1) if self_indices is None else self_indices[underflows]
            )
            log_sums[underflows] = _compute_shifted_log_sums(
                kernel, queries[underflows], centers, weights, excluded
            )
        if self_indices is not None and self_weights is not None:
            log_sums = np.logaddexp(
                log_sums, np.log(np.where(self_indices >= 0, self_weights, 0.0))
            )
    return log_sums


def compute_kernel_matrix(kernel: Kernel, queries: Floats, centers: Floats) -> Floats:
    """Return K(query, center), of shape (query_count, center_count)."""
    queries, centers = _prepare_tables(kernel, queries, centers)
    return passes.evaluate_matrix(kernel, queries, centers, passes.get_exponent_scale(kernel))


def compute_distances(kernel: Kernel, queries: Floats, centers: Floats) -> Floats:
    """Return what γ multiplies in a radial kernel's exponent: for RBF, squared distances.

    The shape is (query_count, center_count). They are summed from differences, so none cancels.
    """
    return passes.evaluate_matrix(kernel, *_prepare_tables(kernel, queries, centers), 0.0)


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


def _prepare_weights(weights: Floats, centers: Floats) -> Floats:
    if weights.shape != (len(centers),):
        raise ValueError(f"weights has shape {weights.shape}, for {len(centers)} centers.")
    return passes.require_floats(weights)


def _compute_product(
    kernel: Kernel, queries: Floats, centers: Floats, weights: Floats, excluded: Ints | None
) -> Floats:
    sums = multiply_low_rank(kernel, queries, centers, weights, excluded=excluded)
    if sums is None:
        return passes.multiply_kernel(
            kernel, queries, centers, weights, None, passes.create_adjustments(excluded)
        )
    return sums


def _compute_shifted_log_sums(
    kernel: Kernel, queries: Floats, centers: Floats, weights: Floats, excluded: Ints
) -> Floats:
    if not (positive := weights > 0).all():
        excluded = (
            np.where((excluded >= 0) & positive[excluded], positive.cumsum()[excluded], 0) - 1
        )
        centers, weights = centers[positive], weights[positive]
    offsets = passes.search_nearest(kernel, queries, centers, excluded)[0]
    adjustments = passes.create_adjustments(excluded, offsets)
    sums = passes.multiply_kernel(
        kernel, queries, centers, weights, None, adjustments, allow_sparse=False
    )
    return np.where(offsets < np.inf, np.log(sums) - kernel.gamma * offsets, -np.inf)
