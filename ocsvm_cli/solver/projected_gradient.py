"""The two tutorials' solvers, as published: projected gradient steps on the whole kernel matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.errors import InputError
from ocsvm_cli.kernels import compute_kernel_matrix
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.kernels.passes import require_floats
from ocsvm_cli.progress import Progress
from ocsvm_cli.solver.certificate import PublishedRule
from ocsvm_cli.solver.gradient_cache import GradientCache, check_kernel_overflow
from ocsvm_cli.solver.problem import Problem, TracePoint
from ocsvm_cli.solver.simplex import project_onto_simplex

MAX_ROWS = 10_000
"""The matrix of this many rows takes 800 MB."""
INITIAL_STEP_SIZE = 20.0
MAX_HALVINGS = 60
LANCZOS_STEPS = 60

type Iterates = Iterator[tuple[Floats, Floats]]
"""α and f = Kα after each step."""


@dataclass(frozen=True)
class ProjectedGradientSolver:
    """`generate_iterates` takes the matrix, the upper bounds and the initial α."""

    generate_iterates: Callable[[Floats, Floats, Floats], Iterates]
    default_step_count: int
    rule: PublishedRule

    def run_steps(
        self, problem: Problem, step_count: int | None, progress: Progress
    ) -> tuple[GradientCache, list[TracePoint]]:
        """Take `step_count` steps from the uniform α, with a variable for each duplicate row."""
        step_count = self.default_step_count if step_count is None else step_count
        counts = 1 if problem.duplicate_counts is None else problem.duplicate_counts
        indices, table = np.arange(len(problem.rows)).repeat(counts), require_floats(problem.rows)
        if len(indices) > MAX_ROWS:
            raise InputError(
                f"The tutorials' solvers hold the whole kernel matrix, and take at most "
                f"{MAX_ROWS:,} rows; this fit has {len(indices):,}. Use solver.name=exact."
            )
        upper_bounds = (problem.upper_bounds / counts)[indices]
        cache = GradientCache(KernelOperator(problem.kernel, table, indices, table), upper_bounds)
        matrix = compute_kernel_matrix(problem.kernel, table[indices], table[indices])
        check_kernel_overflow(matrix)
        alpha = upper_bounds / max(upper_bounds.sum(), 1.0)
        trace = [self._create_trace_point(0, alpha, matrix @ alpha)]
        iterates = self.generate_iterates(matrix, upper_bounds, alpha)
        for alpha, f in islice(iterates, step_count):
            progress("Fitting", len(trace) / step_count)
            trace.append(self._create_trace_point(len(trace), alpha, f))
        cache.set_alpha(alpha)
        return cache, trace

    def _create_trace_point(self, step: int, alpha: Floats, f: Floats) -> TracePoint:
        return TracePoint(step, float(alpha @ f) / 2, int((alpha > self.rule.bound_margin).sum()))


def _estimate_spectral_norm(matrix: Floats) -> float:
    """Return ‖K‖₂ by Lanczos steps: a full decomposition would take minutes, and ignore Ctrl-C."""
    basis = np.linalg.qr(np.random.default_rng(0).random((len(matrix), 1)))[0]
    images = matrix @ basis
    for _ in range(min(len(matrix), LANCZOS_STEPS) - 1):
        basis = np.linalg.qr(np.column_stack([basis, images[:, -1]]))[0]
        images = np.column_stack([images, matrix @ basis[:, -1]])
    return float(np.linalg.norm(images, 2))


def _generate_fixed_steps(matrix: Floats, upper_bounds: Floats, alpha: Floats) -> Iterates:
    norm = _estimate_spectral_norm(matrix) or 1.0
    f = matrix @ alpha
    while True:
        alpha = project_onto_simplex(alpha - f / norm, upper_bounds)
        f = matrix @ alpha
        yield alpha, f


def _generate_backtracking_steps(matrix: Floats, upper_bounds: Floats, alpha: Floats) -> Iterates:
    """End when no step lowers the objective, where the published loop does not terminate."""
    f = matrix @ alpha
    while True:
        # Steps this long amplify rounding, so the digits in which processors differ are dropped.
        gradient = f.astype(np.float32).astype(np.float64)
        for halving_count in range(MAX_HALVINGS):
            step_size = INITIAL_STEP_SIZE / 2**halving_count
            trial = project_onto_simplex(alpha - step_size * gradient, upper_bounds)
            trial_f = matrix @ trial
            if trial @ trial_f < alpha @ f:
                break
        else:
            return
        alpha, f = trial, trial_f
        yield alpha, f


PROJECTED_GRADIENT_SOLVERS = {
    "projected_gradient": ProjectedGradientSolver(
        _generate_fixed_steps,
        900,
        PublishedRule(
            lambda free, f, nu: float(np.median(free) if len(free) else np.quantile(f, nu))
        ),
    ),
    "line_search": ProjectedGradientSolver(
        _generate_backtracking_steps,
        400,
        PublishedRule(lambda free, f, nu: float(free.mean() if len(free) else np.median(f))),
    ),
}
