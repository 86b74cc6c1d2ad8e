"""The inner loop: it chooses among SMO, Gauss-Seidel sweeps and Newton blocks on a subproblem."""

from collections.abc import Callable

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.solver import tuning
from ocsvm_cli.solver.gauss_seidel import run_sweeps
from ocsvm_cli.solver.newton import solve_overlapping_blocks
from ocsvm_cli.solver.optimality import (
    Optimality,
    Tolerances,
    compute_violations,
    measure_optimality,
)
from ocsvm_cli.solver.smo import update_pairs
from ocsvm_cli.solver.subproblem import Subproblem, select_candidates

type GapCallback = Callable[[float], None]
"""Called with the absolute duality gap, or an estimate of it, between steps."""


def solve_subproblem(
    problem: Subproblem,
    tolerances: Tolerances,
    max_rounds: int,
    report: GapCallback,
    *,
    is_start: bool,
) -> int:
    """Improve `problem.alpha` in place until it meets `tolerances`; return the number of rounds.

    With `is_start`, it also stops once SMO is slow: digits are then expensive, and variables
    outside the subproblem may undo them.
    """
    is_smo_slow, has_swept, gaps = False, False, []
    for round_index in range(max_rounds):
        state = measure_optimality(problem.alpha, problem.upper_bounds, problem.gradient)
        gaps.append(state.gap)
        window = tuning.MAX_STALLED_INNER_ROUNDS
        has_stalled = min(gaps[-window:]) > 0.7 * min(gaps[:-window], default=np.inf)
        if tolerances.are_met_by(state) or (is_smo_slow and has_stalled):
            return round_index
        report(state.gap)
        is_large = state.free_count > tuning.MAX_SMO_FREE_COUNT
        if (
            not has_swept
            and state.gap > (tolerances.gap if is_large else tuning.MIN_SWEPT_GAP * state.rho)
            and problem.operator.kernel.radial
            and is_nearly_diagonal(problem.alpha, problem.upper_bounds, state)
        ):
            is_rough = is_start or not is_large
            alpha, has_converged = run_sweeps(problem, tolerances.gap / 2, report, is_rough)
            if is_start or has_converged:
                problem.alpha = alpha
                return round_index + 1
            problem.assign_alpha(np.arange(len(problem)), alpha)
            has_swept = True
            continue
        has_swept = has_swept and state.free_count <= tuning.MAX_WORKING_SET_SIZE
        positions = select_working_set(problem, state)
        is_whole = len(positions) == len(problem)
        working_set = problem if is_whole else problem.select_variables(positions)
        target = estimate_target_violation(working_set, state, tolerances)
        smo_target = target if is_whole else max(target, tuning.SMO_REDUCTION * state.violation)
        steps_per_row = tuning.SLOW_SMO_STEPS_PER_ROW if is_smo_slow else tuning.SMO_STEPS_PER_ROW
        max_steps = int(steps_per_row * len(positions)) + tuning.MIN_SMO_STEPS
        has_converged = update_pairs(working_set, state.rho, smo_target / 2, max_steps)
        is_smo_slow = is_smo_slow or not has_converged
        if is_smo_slow and is_start:
            problem.alpha[positions] = working_set.alpha
            return round_index + 1
        if is_smo_slow and not (is_whole and has_converged):
            damping = tuning.DAMPING_FACTOR * state.gap / working_set.alpha.mean()
            solve_overlapping_blocks(working_set, damping, target / 4)
        if not is_whole:
            problem.assign_alpha(positions, working_set.alpha)
    return max_rounds


def estimate_target_violation(
    problem: Subproblem, state: Optimality, tolerances: Tolerances
) -> float:
    """Return the violation at which the gap should meet its tolerance."""
    # Their ratio is taken to stay as it is, up to a limit that the free variables' bounds set.
    free_room = min((state.free_count or 1) * problem.upper_bounds.sum() / len(problem), 1.0)
    ratio = max(state.violation / (state.gap or np.inf), 1.0)
    ratio = min(ratio, tuning.FREE_VIOLATION_PER_GAP / free_room)
    return float(min(ratio * tolerances.gap, tolerances.violation))


def is_nearly_diagonal(alpha: Floats, upper_bounds: Floats, state: Optimality) -> bool:
    """Return whether there are many free variables, whose own terms are a large part of f."""
    free_sum = alpha[alpha < upper_bounds].sum()
    is_dominant = free_sum >= tuning.MIN_SELF_FRACTION * state.rho * state.free_count
    min_count = tuning.MIN_SWEPT_FREE_COUNT if is_dominant else tuning.MAX_WORKING_SET_SIZE + 1
    return state.free_count >= min_count


def select_working_set(problem: Subproblem, state: Optimality) -> Ints:
    """Return all variables if they are few, and otherwise the free ones and some violators."""
    count = max(tuning.MIN_CANDIDATES_PER_SIDE, int(tuning.CANDIDATES_PER_FREE * state.free_count))
    if len(problem) <= min(
        state.free_count + tuning.MAX_BASE_ROWS + count, tuning.MAX_WORKING_SET_SIZE
    ):
        return np.arange(len(problem))
    positions = select_candidates(problem, state.rho, 0.0, count // 2, count)
    if len(positions) > (size := tuning.MAX_WORKING_SET_SIZE):
        margins = problem.gradient[positions] - state.rho
        violations = compute_violations(
            problem.alpha[positions], problem.upper_bounds[positions], margins
        )
        positions = np.sort(positions[violations.argpartition(-size)[-size:]])
    return positions
