"""Exact solves of small blocks, for the ill-conditioned problems on which SMO is slow.

A large working set is covered by overlapping blocks of neighboring rows, solved one after another
(a multiplicative Schwarz method). Near rows are what makes K ill-conditioned.
"""

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.kernels import passes
from ocsvm_cli.solver.subproblem import Subproblem
lazy from ocsvm_cli.solver.compiled import pivoting

BLOCK_SIZE, BLOCK_CORE_SIZE = 287, 143
"""With the multiplier of Σα, a block fills 9 strips of the tableau. Its core counts as covered."""
BLOCK_SKIP_FRACTION = 0.1
"""No block is centered on a violation under this fraction of the worst."""
MIN_ROWS_PER_BLOCK = 30
"""Limits the blocks of one round: among near duplicates, each covers few new rows."""
PENDING_UPDATE_COUNT, PIVOTS_PER_ROW = 24, 3
MIN_DAMPING = 1e-11
"""The least proximal weight, relative to K(x, x)."""


def solve_block(block: Subproblem, rho: float, damping: float, tolerance: float) -> Floats:
    """Return the optimal α of `block`, under a proximal term of weight `damping`."""
    kernel, rows, size = block.operator.kernel, block.operator.gather_rows(), len(block)
    # The extra vector keeps the rows from sharing cache sets.
    width = (size // pivoting.STRIP_WIDTH + 1) * pivoting.STRIP_WIDTH + pivoting.LANE_COUNT
    memory = passes.allocate_aligned((size + 5 + PENDING_UPDATE_COUNT, width), np.float64)
    memory.fill(0.0)
    tableau, state, pending = memory[: size + 1], memory[size + 1 : size + 5], memory[size + 5 :]
    passes.evaluate_matrix(kernel, rows, passes.create_panels(rows), tableau)
    alpha, factors = block.alpha.copy(), np.zeros((size + 1, PENDING_UPDATE_COUNT))
    dampings = MIN_DAMPING * np.maximum(np.abs(tableau.diagonal()[:size]), abs(rho))
    pivoting.run_pivoting(
        *(tableau, pending, factors, state),
        *(alpha, block.upper_bounds, block.gradient - rho),
        *(np.maximum(dampings, damping), tolerance, PIVOTS_PER_ROW * size + 20),
    )
    # The largest free variable absorbs the rounding of the sum.
    room = np.minimum(alpha, block.upper_bounds - alpha)
    excess, index = float((alpha - block.alpha).sum()), room.argmax()
    if abs(excess) <= room[index]:
        alpha[index] -= excess
    return alpha if abs(excess) <= max(room[index], 1e-15) else block.alpha


def solve_overlapping_blocks(problem: Subproblem, damping: float, tolerance: float) -> None:
    """Solve blocks around the worst violators of `problem`, until they cover all large ones."""
    kernel, rows = problem.operator.fast_kernel, problem.operator.gather_fast_rows()
    panels, is_covered, cutoff = passes.create_panels(rows), np.zeros(len(problem), bool), 0.0
    for _ in range(1 + len(problem) // MIN_ROWS_PER_BLOCK):
        rho = problem.measure_optimality().rho
        violations = problem.compute_violations(rho)
        center = np.where(is_covered, -np.inf, violations).argmax()
        cutoff = cutoff or max(BLOCK_SKIP_FRACTION * violations[center], tolerance)
        if is_covered[center] or not violations[center] > cutoff:
            return
        if np.count_nonzero(violations >= 0) <= BLOCK_SIZE:
            positions = (-violations).argsort()[:BLOCK_SIZE]
            is_covered[:] = True
        else:
            candidates = (violations >= 0).nonzero()[0]
            distances = passes.evaluate_matrix(kernel, rows[[center]], panels, distances=True)
            order = (
                distances[0, candidates] if kernel.radial else -violations[candidates]
            ).argsort()
            positions = candidates[order[:BLOCK_SIZE]]
            is_covered[positions[:BLOCK_CORE_SIZE]] = True
            is_covered[center] = True
        alpha = solve_block(problem.select_variables(positions), rho, damping, tolerance)
        problem.assign_alpha(positions, alpha, tolerance / 10)
