"""The entry point for every solver, and the one place where a certificate is created."""

import math
from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.solver.certificate import Certificate, create_certificate
from ocsvm_cli.solver.gradient_cache import GradientCache
from ocsvm_cli.solver.problem import Problem, StoppingCriteria, TracePoint
from ocsvm_cli.solver.projected_gradient import PROJECTED_GRADIENT_SOLVERS
lazy from ocsvm_cli.solver.exact import ExactSolver
lazy from ocsvm_cli.solver.variables import merge_rows

SOLVER_NAMES = ("exact", *PROJECTED_GRADIENT_SOLVERS)


@dataclass(frozen=True, eq=False)
class Solution:
    """A multiplier for each row of the problem, their certificate, and the solver's trace."""

    alpha: Floats
    certificate: Certificate
    trace: list[TracePoint]
    is_degenerate: bool
    """Whether f is 0 for every row, so that there is no boundary."""


def solve(
    problem: Problem,
    solver: str = "exact",
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_violation: float = math.inf,
    initial_alpha: Floats | None = None,
    allow_degenerate: bool = False,
    progress: Progress = skip_progress,
) -> Solution:
    """Solve `problem`. Missing a tolerance is no error: the certificate reports it.

    Args:
        problem: The rows, weights, ν and kernel.
        solver: One of `SOLVER_NAMES`.
        tol: The duality gap to reach, as a fraction of the objective.
        max_iter: The maximum number of steps. A step of the exact solver is one working set.
        max_violation: For the exact solver, an absolute KKT violation to reach as well.
        initial_alpha: For the exact solver, a starting point of shape (row_count,). It is made
            feasible first. With an indefinite kernel, it selects the stationary point.
        allow_degenerate: Return a degenerate solution, instead of raising `FitError`.
        progress: Called with the fraction that is done.
    """
    if solver not in SOLVER_NAMES:
        raise InputError(f"Unknown solver {solver!r}. Choose from {', '.join(SOLVER_NAMES)}.")
    published = PROJECTED_GRADIENT_SOLVERS.get(solver)
    with limit_blas_threads():
        progress("Fitting", 0.0)
        if published:
            cache, trace = published.run_steps(problem, max_iter, progress)
            counts = np.ones(len(cache.alpha), np.intp)
            alpha = np.bincount(cache.operator.indices, cache.alpha)
        else:
            operator, groups = merge_rows(problem)
            cache = GradientCache(operator, np.bincount(groups, problem.upper_bounds))
            counts = np.bincount(groups, problem.duplicate_counts).astype(np.intp, copy=False)
            criteria = StoppingCriteria(tol, max_iter, max_violation)
            start = None if initial_alpha is None else np.bincount(groups, initial_alpha)
            trace = ExactSolver(cache, criteria, progress).run_steps(counts, start)
            # Duplicates share their multiplier in proportion to their weights.
            alpha = (cache.alpha / cache.upper_bounds).take(groups) * problem.upper_bounds
        if cache.is_degenerate and not allow_degenerate:
            raise FitError(
                "The fit is degenerate: f is 0 for every row, so there is no boundary. This kernel "
                "separates the rows from the origin, and here they surround it, as centred columns "
                "do. Use the rbf kernel, or leave the columns uncentred with preprocess.scale=none."
            )
        certificate = create_certificate(cache, counts, tol, published.rule if published else None)
        progress("Fitting", 1.0)
        return Solution(alpha, certificate, trace, cache.is_degenerate)
