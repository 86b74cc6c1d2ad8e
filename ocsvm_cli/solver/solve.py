"""The entry point for every solver, and the one place where a certificate is created."""

import math
from dataclasses import dataclass

from ocsvm_cli.arrays import Floats
from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.parallel.threads import limit_blas_threads
from ocsvm_cli.progress import Progress, skip_progress
from ocsvm_cli.solver.certificate import Certificate, create_certificate
from ocsvm_cli.solver.gradient_cache import GradientCache
from ocsvm_cli.solver.problem import Problem, StoppingCriteria, TracePoint
from ocsvm_cli.solver.projected_gradient import MAX_ROWS, PROJECTED_GRADIENT_SOLVERS
from ocsvm_cli.solver.simplex import restore_feasibility
lazy from ocsvm_cli.solver.exact import ExactSolver
lazy from ocsvm_cli.solver.variables import expand_rows, merge_rows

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
    max_violation: float | None = None,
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
        variables = expand_rows(problem) if published else merge_rows(problem)
        operator, counts = variables.operator, variables.duplicate_counts
        if published and len(operator) > MAX_ROWS:
            raise InputError(
                f"The tutorials' solvers hold the whole kernel matrix, and take at most "
                f"{MAX_ROWS:,} rows; this fit has {len(operator):,}. Use solver.name=exact."
            )
        cache = GradientCache(operator, variables.upper_bounds)
        if published:
            trace = published.run_steps(cache, max_iter, progress)
        else:
            if initial_alpha is not None:
                initial_alpha = variables.collect_alpha(initial_alpha)
                initial_alpha = restore_feasibility(initial_alpha, cache.upper_bounds)
            violation = math.inf if max_violation is None else max_violation
            criteria = StoppingCriteria(tol, max_iter, violation)
            trace = ExactSolver(cache, criteria, progress).run_steps(counts, initial_alpha)
        if cache.is_degenerate and not allow_degenerate:
            raise FitError(
                "The fit is degenerate: f is 0 for every row, so there is no boundary. This kernel "
                "separates the rows from the origin, and here they surround it, as centred columns "
                "do. Use the rbf kernel, or leave the columns uncentred with preprocess.scale=none."
            )
        certificate = create_certificate(cache, counts, tol, published.rule if published else None)
        progress("Fitting", 1.0)
        alpha = variables.distribute_alpha(cache.alpha, problem)
        return Solution(alpha, certificate, trace, cache.is_degenerate)
