"""The inner loop: it chooses among SMO, Gauss-Seidel sweeps and Newton blocks on a subproblem."""

from collections.abc import Callable

import numpy as np

from ocsvm_cli.arrays import Ints
from ocsvm_cli.solver.gauss_seidel import run_sweeps
from ocsvm_cli.solver.newton import solve_overlapping_blocks
from ocsvm_cli.solver.smo import update_pairs
from ocsvm_cli.solver.subproblem import Optimality, Subproblem, Tolerances

MAX_ROUNDS, MAX_STALLED_ROUNDS = 60, 8
MAX_WORKING_SET_SIZE, MAX_SPARE_ROWS = 6144, 1500
"""The column cache takes up to 151 MB. A subproblem that is little larger is taken whole."""
MIN_CANDIDATES, CANDIDATES_PER_FREE = 700, 0.25
"""The most variables from each bound that join the free ones in a working set."""
SMO_STEPS_PER_ROW, SLOW_SMO_STEPS_PER_ROW, MIN_SMO_STEPS = 6, 3, 200
"""SMO is slow once it has exhausted its steps; it then gets fewer, between Newton blocks."""
SMO_REDUCTION = 0.02
"""The fraction of the violation at which a partial working set is replaced."""
FREE_VIOLATION_PER_GAP = 6
"""The violation over the gap that SMO leaves, if the free variables hold all of Σα."""
UPDATE_ERROR = 0.03
"""The error of a gradient update, as a fraction of the violation to reach."""
MAX_SHRINKING_GAP, SHRINKING_REACH, MIN_SHRUNK_SIZE = 0.1, 3.0, 200
"""Under this gap over ρ, a start drops the variables that `select_candidates` leaves."""
MIN_SWEPT_FREE_COUNT, MIN_SELF_FRACTION = 600, 0.2
"""Sweeps need this many free variables, whose own terms are this fraction of ρ on average."""
MIN_SWEPT_GAP, MAX_SMO_FREE_COUNT = 0.05, 2800
"""Sweeps beat SMO above this gap over ρ, and with more free variables to the last digits."""
DAMPING_FACTOR = 0.02
"""A Newton block's proximal weight, over gap / mean α."""

type GapCallback = Callable[[float], None]
"""Called with the absolute duality gap, or an estimate of it, between steps."""


def solve_subproblem(
    problem: Subproblem,
    tolerances: Tolerances,
    report: GapCallback,
    max_rounds: float = MAX_ROUNDS,
    *,
    is_start: bool,
) -> int:
    """Improve `problem.alpha` in place until it meets `tolerances`; return the number of rounds.

    With `is_start`, it also stops once SMO is slow: digits are then expensive, and variables
    outside the subproblem may undo them.
    """
    is_smo_slow, has_swept, gaps, error = False, False, [], UPDATE_ERROR * tolerances.violation
    for round_index in range(int(min(max_rounds, MAX_ROUNDS))):
        state = problem.measure_optimality()
        gaps.append(state.gap)
        earlier, recent = gaps[:-MAX_STALLED_ROUNDS], gaps[-MAX_STALLED_ROUNDS:]
        has_stalled = min(recent) > 0.7 * min(earlier, default=np.inf)
        if tolerances.are_met_by(state) or (is_smo_slow and has_stalled):
            return round_index
        report(state.gap)
        is_large = state.free_count > MAX_SMO_FREE_COUNT
        min_swept_gap = tolerances.gap if is_large else MIN_SWEPT_GAP * state.rho
        if not has_swept and state.gap > min_swept_gap and is_nearly_diagonal(problem, state):
            violation, is_rough = min(state.gap, state.rho), is_start or not is_large
            alpha, has_converged = run_sweeps(
                problem, violation, tolerances.gap / 2, report, is_rough
            )
            if is_start or has_converged:
                problem.alpha = alpha
                return round_index + 1
            problem.assign_alpha(np.arange(len(problem)), alpha, error)
            has_swept = True
            continue
        has_swept = has_swept and state.free_count <= MAX_WORKING_SET_SIZE
        positions = select_working_set(problem, state)
        is_whole = len(positions) == len(problem)
        if is_start and not is_whole and state.gap < MAX_SHRINKING_GAP * state.rho:
            kept = problem.select_candidates(
                state.rho, SHRINKING_REACH, MIN_SHRUNK_SIZE, len(problem)
            )
            if len(kept) < 0.6 * len(problem):
                shrunk = problem.select_variables(kept)
                round_index += solve_subproblem(shrunk, tolerances, report, is_start=True)
                problem.alpha[kept] = shrunk.alpha
                return round_index
        working_set = problem if is_whole else problem.select_variables(positions)
        target = estimate_target_violation(working_set, state, tolerances)
        smo_target = target if is_whole else max(target, SMO_REDUCTION * state.violation)
        steps_per_row = SLOW_SMO_STEPS_PER_ROW if is_smo_slow else SMO_STEPS_PER_ROW
        max_steps = steps_per_row * len(positions) + MIN_SMO_STEPS
        has_converged = update_pairs(working_set, state.rho, smo_target / 2, max_steps)
        is_smo_slow = is_smo_slow or not has_converged
        if is_smo_slow and is_start:
            problem.alpha[positions] = working_set.alpha
            return round_index + 1
        if is_smo_slow and not (is_whole and has_converged):
            damping = DAMPING_FACTOR * state.gap / working_set.alpha.mean()
            solve_overlapping_blocks(working_set, damping, target / 4)
        if not is_whole:
            problem.assign_alpha(positions, working_set.alpha, error)
    return len(gaps)


def estimate_target_violation(
    problem: Subproblem, state: Optimality, tolerances: Tolerances
) -> float:
    """Return the violation at which the gap should meet its tolerance."""
    # Their ratio is taken to stay as it is, up to a limit that the free variables' bounds set.
    free_room = min((state.free_count or 1) * problem.upper_bounds.sum() / len(problem), 1.0)
    ratio = max(state.violation / (state.gap or np.inf), 1.0)
    ratio = min(ratio, FREE_VIOLATION_PER_GAP / free_room)
    return float(min(ratio * tolerances.gap, tolerances.violation))


def is_nearly_diagonal(problem: Subproblem, state: Optimality) -> bool:
    """Return whether there are many free variables, whose own terms are a large part of f."""
    if state.free_count < MIN_SWEPT_FREE_COUNT or not problem.operator.kernel.radial:
        return False
    free_sum = problem.alpha[problem.alpha < problem.upper_bounds].sum()
    is_dominant = free_sum >= MIN_SELF_FRACTION * state.rho * state.free_count
    return bool(is_dominant or state.free_count > MAX_WORKING_SET_SIZE)


def select_working_set(problem: Subproblem, state: Optimality) -> Ints:
    """Return all variables if they are few, and otherwise the free ones and some violators."""
    count = max(MIN_CANDIDATES, int(CANDIDATES_PER_FREE * state.free_count))
    if len(problem) <= min(state.free_count + count + MAX_SPARE_ROWS, MAX_WORKING_SET_SIZE):
        return np.arange(len(problem))
    positions = problem.select_candidates(state.rho, 0.0, count // 2, count)
    if len(positions) > MAX_WORKING_SET_SIZE:
        order = problem.compute_violations(state.rho)[positions].argsort()
        positions = np.sort(positions[order[-MAX_WORKING_SET_SIZE:]])
    return positions
