"""Pair updates on one working set, with its kernel columns cached."""

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels import passes
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.kernels.screening import convert_sums_to_bounds, discount_weights
from ocsvm_cli.solver.subproblem import Subproblem
lazy from ocsvm_cli.solver.compiled import smo

MAX_BYTES_PER_CALL = 2**29
"""Compiled code returns after reading about this much, so that Ctrl-C is handled."""
MIN_CURVATURE = {4: 1e-6, 8: 1e-14}
"""The floor on a pair's curvature, relative to the median K(x, x), by item size."""


class ColumnCache:
    """The kernel columns of one working set, in the precision of its `fast_table`."""

    def __init__(self, operator: KernelOperator) -> None:
        self.operator = operator
        self.kernel, self.rows = operator.fast_kernel, operator.gather_fast_rows()
        self.panels = passes.create_panels(self.rows)
        shape = 4 + len(self.rows), passes.count_lanes(self.panels)
        memory = passes.allocate_aligned(shape, self.rows.dtype)
        self.state, self.columns = memory[:4], memory[4:]
        self.slots = np.empty(len(self.rows) + 1, np.intp)
        self.slots[:-1], self.slots[-1] = -1, 0

    def load_product(self, positions: Ints, weights: Floats) -> Floats:
        """Return K[:, positions] @ weights[positions]. Those columns replace the cached ones."""
        self.slots.fill(-1)
        self.slots[positions], self.slots[-1] = np.arange(len(positions)), len(positions)
        rows, columns = self.rows.take(positions, axis=0), self.columns[: len(positions)]
        passes.evaluate_matrix(self.kernel, rows, self.panels, columns)
        sums = weights.take(positions).astype(rows.dtype).dot(columns)
        return np.asarray(sums[: len(weights)], np.float64)

    def compute_lower_bounds(self, alpha: Floats, threshold: float) -> Floats:
        """Return `convert_sums_to_bounds` for Kα, from the cached float32 columns alone."""
        support, factors = (alpha > 0.0).nonzero()[0], np.zeros(self.slots[-1] + 1, np.float32)
        factors[self.slots[support]] = discount_weights(self.rows.take(support, 0), alpha[support])
        sums = factors[:-1].dot(self.columns[: len(factors) - 1])[: len(alpha)]
        return convert_sums_to_bounds(sums, self.rows.shape[1], 1.0, threshold, len(factors))


def update_pairs(
    problem: Subproblem,
    rho: float,
    tolerance: float,
    max_steps: int,
    cache: ColumnCache | None = None,
) -> bool:
    """Run SMO on `problem` in place, and return whether it stopped before `max_steps`."""
    cache = cache or ColumnCache(problem.operator)
    kernel, state, size, margins = cache.kernel, cache.state, len(problem), problem.gradient - rho
    unit = max(tolerance, 1e-14 * float(np.abs(margins).max()), 1e-300)
    diagonal = 1.0 if kernel.radial else problem.operator.compute_diagonal()
    typical_diagonal = 1.0 if kernel.radial else float(np.median(np.abs(diagonal))) or 1.0
    state.fill(0.0)
    state[smo.GRADIENT, :size], state[smo.DIAGONAL, :size] = margins / unit, diagonal
    arguments = (
        *(kernel.pack_parameters(), cache.panels, cache.rows),
        *(cache.columns, cache.slots, state, problem.alpha, problem.upper_bounds),
        *(unit, MIN_CURVATURE[state.itemsize] * typical_diagonal, tolerance / unit),
    )
    steps_per_call, has_converged = 1 + MAX_BYTES_PER_CALL // cache.panels.nbytes, False
    while max_steps and not has_converged:
        step_limit = min(max_steps, steps_per_call)
        has_converged = smo.run_smo(*arguments, step_limit) < step_limit
        max_steps -= step_limit
    problem.gradient = rho + np.float64(unit) * state[smo.GRADIENT, :size]
    return has_converged
