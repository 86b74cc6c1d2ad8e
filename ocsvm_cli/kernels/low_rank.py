"""RBF sums through a Nyström approximation K ≈ ΦΦᵀ, wherever its error is proved negligible.

K − ΦΦᵀ is positive semidefinite, so its entry (i, j) is at most √(rᵢrⱼ), where the residual r is
its diagonal. Few columns or a wide kernel give a low rank, and a cost linear in the row count.
"""

import math

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels import passes
from ocsvm_cli.kernels.kernel import Kernel
from ocsvm_cli.parallel.threads import limit_blas_threads, run_tasks, split_range

LOW_RANK_TOLERANCE = 1e-11
"""The relative error of a sum. A query whose bound exceeds it is summed directly."""
MAX_SAMPLE_RESIDUAL, RESIDUAL_ROUNDING = 1e-13, 1e-14
MAX_CENTER_RESIDUAL = 1e-10
"""A center with a larger residual is summed directly."""
SAMPLED_CENTER_COUNT, SAMPLED_QUERY_COUNT = 1500, 500
MIN_RANK, MAX_RANK = 32, 500
MIN_FITTING_COST, MIN_SCORING_COST = 1.5e7, 1e8
"""In kernel values. A failed attempt costs about 1e6. Under the second, a score depends on no other
query."""
SQUARED_RANK_PER_VALUE = 18
"""A row's features cost rank² / 18 kernel values."""
STRIP_ENTRIES = 2**16


def multiply_low_rank(
    kernel: Kernel,
    queries: Floats,
    centers: Floats,
    weights: Floats,
    excluded: Ints = passes.NO_INDICES,
    magnitude: float | None = None,
) -> Floats | None:
    """Return K(queries, centers) @ weights, or None if direct summation is cheaper.

    The error is at most `LOW_RANK_TOLERANCE` × max(sum, `magnitude`). Query i omits center
    `excluded[i]`, which must be its duplicate. Only a fit has a `magnitude`.
    """
    min_cost = MIN_SCORING_COST if magnitude is None else MIN_FITTING_COST
    if (basis := fit_basis(kernel, queries, centers, min_cost)) is None:
        return None
    pivots, inverse = basis
    panels, strip_size = passes.create_panels(pivots), STRIP_ENTRIES // len(pivots)
    sums, query_residuals = np.empty((2, len(queries)))
    center_residuals = np.empty(len(centers))

    def compute_features(rows: Floats, residuals: Floats) -> Floats:
        features = passes.evaluate_matrix(kernel, rows, panels)[:, : len(pivots)] @ inverse
        residuals[:] = np.abs(1 - np.einsum("ij,ij->i", features, features)) + RESIDUAL_ROUNDING
        return features

    def sum_features(span: slice) -> Floats:
        features = compute_features(centers[span], center_residuals[span])
        return (weights[span] * (center_residuals[span] <= MAX_CENTER_RESIDUAL)) @ features

    def project_queries(span: slice) -> None:
        sums[span] = compute_features(queries[span], query_residuals[span]) @ feature_sum

    with limit_blas_threads():
        feature_sum = np.sum(run_tasks(sum_features, split_range(len(centers), strip_size)), axis=0)
        run_tasks(project_queries, split_range(len(queries), strip_size))
        covered = center_residuals <= MAX_CENTER_RESIDUAL
        center_error = np.abs(weights) @ (covered * np.sqrt(center_residuals))
    errors = np.sqrt(query_residuals) * center_error
    sums += passes.multiply_kernel(kernel, queries, centers[~covered], weights[~covered])
    if len(excluded):
        sums -= np.where(excluded >= 0, weights[excluded], 0.0)
    inexact = np.flatnonzero(~(errors <= LOW_RANK_TOLERANCE * np.maximum(sums, magnitude or 0.0)))
    sums[inexact] = passes.multiply_kernel(kernel, queries, centers, weights, inexact, excluded)
    return sums


def fit_basis(
    kernel: Kernel, queries: Floats, centers: Floats, min_cost: float
) -> tuple[Floats, Floats] | None:
    """Return pivot rows, and the matrix that maps a row's kernel values at them to its features.

    This is pivoted Cholesky on a sample. It returns None once the decay shows that it will not pay.
    """
    direct_cost = len(queries) * len(centers) / (2 if queries is centers else 1)
    if kernel.name != "rbf" or direct_cost <= min_cost:
        return None
    squared_rank = SQUARED_RANK_PER_VALUE * direct_cost / (len(queries) + len(centers) + 10_000)
    max_rank = min(int(math.sqrt(squared_rank)), MAX_RANK)
    center_sample = centers[:: 1 + len(centers) // SAMPLED_CENTER_COUNT]
    rows = np.vstack((center_sample, queries[:: 1 + len(queries) // SAMPLED_QUERY_COUNT]))
    features, residuals = np.empty((max_rank, len(rows))), np.ones(len(rows))
    panels = passes.create_panels(rows)
    pivots: list[int] = []
    with limit_blas_threads():
        while residuals[pivot := int(residuals.argmax())] > MAX_SAMPLE_RESIDUAL:
            rank = len(pivots)
            expected_residual = MAX_SAMPLE_RESIDUAL ** ((rank / max_rank) ** 1.5)
            if rank == max_rank or (rank >= MIN_RANK and residuals.mean() > expected_residual):
                return None
            column = passes.evaluate_matrix(kernel, rows[[pivot]], panels)[0]
            column = column[: len(rows)] - features[:rank, pivot] @ features[:rank]
            features[rank] = column / math.sqrt(residuals[pivot])
            residuals -= features[rank] ** 2
            pivots.append(pivot)
        return rows[pivots], np.linalg.inv(np.triu(features[: len(pivots), pivots]))
