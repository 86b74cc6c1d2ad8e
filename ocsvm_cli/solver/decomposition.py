"""The decomposition method (Osuna et al., 1997) for wide sparse rows, in bounded memory.

Each iteration builds the kernel matrix of one working set, and `solve` optimizes it exactly.
"""

from typing import cast

import numpy as np
lazy from scipy.sparse import csr_array

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels import Kernel
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.kernels.sparse import SparseKernelOperator, compute_sparse_kernel_matrix
from ocsvm_cli.solver.certificate import create_certificate
from ocsvm_cli.solver.gradient_cache import GradientCache
from ocsvm_cli.solver.problem import Problem, StoppingCriteria, TracePoint
from ocsvm_cli.solver.solve import Solution, solve
from ocsvm_cli.solver.subproblem import Tolerances

MIN_WORKING_SET_SIZE, MAX_WORKING_SET_SIZE = 256, 4096
"""Within these, it is twice the number of support vectors. The largest matrix takes 134 MB."""


def solve_sparse(
    rows: csr_array, upper_bounds: Floats, kernel: Kernel, alpha: Floats, criteria: StoppingCriteria
) -> Solution:
    """Minimize ½ αᵀKα over `rows`, (n, columns), from the feasible `alpha`, (n,)."""
    cache = GradientCache(cast(KernelOperator, SparseKernelOperator(kernel, rows)), upper_bounds)
    cache.set_alpha(alpha)
    trace = [TracePoint(0, cache.objective, int(np.count_nonzero(cache.alpha)))]
    while criteria.max_iter is None or len(trace) <= criteria.max_iter:
        tolerances = Tolerances(criteria.tol * abs(cache.objective) / 2, criteria.max_violation)
        if tolerances.are_met_by(cache.optimality):
            break
        cache.set_alpha(_optimize_working_set(cache, rows, kernel, tolerances))
        trace.append(TracePoint(len(trace), cache.objective, int(np.count_nonzero(cache.alpha))))
        if cache.objective >= trace[-2].objective:
            break
    certificate = create_certificate(cache, np.ones(len(alpha), np.intp), criteria.tol)
    return Solution(cache.alpha, certificate, trace, cache.is_degenerate)


def _select_working_set(cache: GradientCache) -> Ints:
    """Return the variables that should fall the most and those that should rise the most."""
    order = np.argsort(cache.values, stable=True)
    can_rise, can_fall = (cache.alpha < cache.upper_bounds)[order], (cache.alpha > 0)[order]
    priority = np.minimum(
        np.where(can_rise, np.cumsum(can_rise), len(order)),
        np.where(can_fall, np.cumsum(can_fall[::-1])[::-1], len(order)),
    )
    size = min(max(2 * int(can_fall.sum()), MIN_WORKING_SET_SIZE), MAX_WORKING_SET_SIZE)
    return np.sort(order[np.argsort(priority, stable=True)[:size]])


def _optimize_working_set(
    cache: GradientCache, rows: csr_array, kernel: Kernel, tolerances: Tolerances
) -> Floats:
    indices, alpha = _select_working_set(cache), cache.alpha.copy()
    alpha_sum, bounds = alpha[indices].sum(), cache.upper_bounds[indices]
    start = alpha[indices] / alpha_sum
    gram = compute_sparse_kernel_matrix(kernel, rows[indices], rows[indices])
    # With Σβ = 1, the other variables' linear term qᵀβ equals ½ βᵀ(q1ᵀ + 1qᵀ)β.
    linear_term = cache.values[indices] / alpha_sum - gram @ start
    linear_term -= linear_term.min()
    gram += linear_term
    gram += linear_term[:, None]
    problem = Problem(
        np.arange(len(indices), dtype=float)[:, None],
        bounds,
        min(alpha_sum / bounds.sum(), 1.0),
        Kernel("precomputed", gram=gram),
        np.ones(len(indices), np.intp),
    )
    # The gap is at most the violation times the sum of the multipliers.
    max_violation = min(tolerances.violation, tolerances.gap) / (2 * alpha_sum)
    solution = solve(
        problem, max_violation=max_violation, initial_alpha=start, allow_degenerate=True
    )
    alpha[indices] = np.minimum(alpha_sum * solution.alpha, bounds)
    return alpha
