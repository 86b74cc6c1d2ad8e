"""Block Gauss-Seidel sweeps, for a narrow radial kernel with thousands of free variables.

K is then close to diagonal, but a change of ρ moves every free variable, which is slow by pairs.
A sweep holds ρ fixed and ignores Σα; afterwards the free variables are rescaled to restore it.
"""

from collections.abc import Callable

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels import passes
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.parallel.threads import split_range
from ocsvm_cli.solver.simplex import restore_feasibility
from ocsvm_cli.solver.subproblem import Subproblem, compute_rms_violation, compute_violations
lazy from ocsvm_cli.solver.compiled import smo

BLOCK_SIZE, RHO_PROBE_COUNT = 640, 128
BLOCK_REDUCTION, MAX_BLOCK_PASSES = 0.04, 100
MIN_REDUCTION = 0.3
"""Sweeps stop unless three of them lower the violation to this fraction."""
SWEEP_REACH, SWEEP_ERROR = 1.5, 0.1
"""In violations of the last sweep: the rows that the next one keeps, and its gradient's error."""
ROUGH_VIOLATION = 0.002
"""As a fraction of ρ."""


def run_sweeps(
    problem: Subproblem,
    violation: float,
    tolerance: float,
    report: Callable[[float], None],
    is_rough: bool,
) -> tuple[Floats, bool]:
    """Return a better α, and whether its root mean square violation met `tolerance`.

    That starts at about `violation`. Sweeps also end once it falls slowly or, with `is_rough`, at
    `ROUGH_VIOLATION`.
    """
    operator, upper_bounds, alpha = problem.operator, problem.upper_bounds, problem.alpha.copy()
    rows, margins, errors = np.arange(len(problem)), np.zeros(len(problem)), [np.inf] * 3
    alpha_sum, generator = float(alpha.sum()), np.random.default_rng(0)

    def compute_gradient(positions: Ints) -> Floats:
        changed = (alpha != problem.alpha).nonzero()[0]
        step = alpha[changed] - problem.alpha[changed]
        change = operator.estimate_product(positions, changed, step, SWEEP_ERROR * violation)
        return problem.gradient[positions] + change

    while len(free := ((alpha > 0) & (alpha < upper_bounds)).nonzero()[0]):
        rho = compute_gradient(free[:: 1 + len(free) // RHO_PROBE_COUNT]).mean()
        previous = alpha.copy()
        for block in _partition_rows(operator, rows, generator):
            margins[block] = compute_gradient(block) - rho
            block = block[compute_violations(alpha[block], upper_bounds[block], margins[block]) > 0]
            if len(block):
                alpha[block] = _descend_block(problem, block, alpha[block], margins[block])
        violations = compute_violations(previous, upper_bounds, margins)
        errors.append(violation := compute_rms_violation(violations))
        alpha = _rescale_support(alpha, upper_bounds, alpha_sum)
        report(violation)
        # The error was measured before the sweep; extrapolate the one after it.
        rate = min(2 * violation / errors[-2], 1.0) if len(errors) > 4 else 1.0
        if rate * violation <= tolerance:
            return alpha, True
        is_slow = not violation < MIN_REDUCTION * errors[-4]
        if is_slow or (is_rough and rate * violation <= ROUGH_VIOLATION * rho):
            break
        # Rows far from violating are skipped. A precise solve skips fewer: nothing rechecks them.
        reach = SWEEP_REACH * (violation if is_rough else violations.max())
        rows = (violations > -reach).nonzero()[0]
    return alpha, False


def _partition_rows(
    operator: KernelOperator, rows: Ints, generator: np.random.Generator
) -> list[Ints]:
    """Return the Voronoi cells of random rows, so that no two neighbors are always separated."""
    points = operator.gather_fast_rows(rows)
    anchors = points[generator.integers(len(rows), size=1 + len(rows) // BLOCK_SIZE)]
    distances, labels = passes.search_nearest(operator.fast_kernel, points, anchors)
    # A large cell is split by distance, which keeps near duplicates together.
    cells = np.split(rows[np.lexsort((distances, labels))], np.bincount(labels).cumsum()[:-1])
    max_size = 3 * BLOCK_SIZE
    return [np.sort(cell[span]) for cell in cells for span in split_range(len(cell), max_size)]


def _descend_block(problem: Subproblem, block: Ints, alpha: Floats, margins: Floats) -> Floats:
    kernel, rows = problem.operator.fast_kernel, problem.operator.gather_fast_rows(block)
    matrix = passes.evaluate_matrix(kernel, rows, passes.create_panels(rows))
    padded_margins = np.resize(margins, matrix.shape[1]).astype(matrix.dtype)
    limits = BLOCK_REDUCTION * float(np.abs(margins).mean()), MAX_BLOCK_PASSES
    smo.descend_coordinates(matrix, padded_margins, alpha, problem.upper_bounds[block], *limits)
    return alpha


def _rescale_support(alpha: Floats, upper_bounds: Floats, alpha_sum: float) -> Floats:
    excess, movable = alpha.sum() - alpha_sum, alpha < upper_bounds
    if not alpha[movable].sum() > 2 * abs(excess):
        movable[:] = True
    alpha[movable] *= 1 - excess / (alpha[movable].sum() or 1.0)
    return restore_feasibility(alpha, upper_bounds, alpha_sum)
