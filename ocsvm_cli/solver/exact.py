"""The exact solver's outer loop: optimize an active set, then check all rows in float64."""

import math
from dataclasses import replace

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.progress import Progress
from ocsvm_cli.solver import working_set
from ocsvm_cli.solver.gradient_cache import GradientCache
from ocsvm_cli.solver.initialization import MAX_BASE_ROWS, initialize_alpha, solve_base_level
from ocsvm_cli.solver.newton import solve_block
from ocsvm_cli.solver.problem import StoppingCriteria, TracePoint
from ocsvm_cli.solver.simplex import restore_feasibility
from ocsvm_cli.solver.smo import ColumnCache, update_pairs
from ocsvm_cli.solver.subproblem import Subproblem, Tolerances
lazy from ocsvm_cli.solver.compiled import bookkeeping

MACHINE_TOLERANCE = 1e-12
"""A KKT violation, relative to f, that is as small as rounding allows."""
MAX_POLISHED_FREE_COUNT = 300
"""Up to this many free multipliers, the solver goes on to `MACHINE_TOLERANCE`."""
VIOLATION_PER_GAP = 100
"""The violation becomes the certificate's slack, so it is limited to this multiple of the gap."""
FLOAT32_TOLERANCE, NEWTON_TOLERANCE = 1e-6, 1e-3
"""Relative gaps: the least that a start reaches, and that at which one Newton block can finish."""
MAX_NEWTON_SIZE = 400
NEAR_MARGIN = 5e-3
"""A row whose lower bound is this fraction above ρ is not active."""
MAX_ROUNDS, MAX_STALLED_ROUNDS, MAX_POLISHING_ROUNDS = 1000, 5, 4
POLISHING_REDUCTION, MAX_FAR_REDUCTION = 0.01, 1e-3


class ExactSolver:
    """Moves `cache` to the optimum, as far as rounding and `criteria` allow."""

    def __init__(
        self, cache: GradientCache, criteria: StoppingCriteria, progress: Progress
    ) -> None:
        self.cache, self.criteria, self.progress = cache, criteria, progress
        self.step_count, self.fraction_done = 0, 0.0

    def run_steps(self, duplicate_counts: Ints, initial_alpha: Floats | None) -> list[TracePoint]:
        """Return the trace, with a point for each check of all rows."""
        cache, operator = self.cache, self.cache.operator
        if initial_alpha is None:
            cache.set_alpha(*self._create_start())
        else:
            cache.set_alpha(restore_feasibility(initial_alpha, cache.upper_bounds))
        trace: list[TracePoint] = []
        min_gap, min_objective, stall_count, polish_count = math.inf, math.inf, 0, 0
        while True:
            state, objective = cache.optimality, cache.objective
            support_count = int(duplicate_counts.take(cache.support).sum())
            trace.append(TracePoint(self.step_count, objective, support_count))
            rounding = MACHINE_TOLERANCE * max(2 * abs(objective), cache.term_size / 100)
            gap = 0.99 * self.criteria.tol * abs(objective)
            tolerances = Tolerances(gap, min(VIOLATION_PER_GAP * gap, self.criteria.max_violation))
            has_converged = tolerances.are_met_by(state)
            polish_count += has_converged
            is_polished = polish_count > MAX_POLISHING_ROUNDS
            has_improved = state.gap < min_gap / 2 or objective < min_objective - rounding
            stall_count = 0 if has_improved else stall_count + 1
            prefer_newton = state.gap < min_gap / 2 or len(trace) % 2 == 0
            min_gap, min_objective = min(min_gap, state.gap), min(min_objective, objective)
            if (
                state.violation <= rounding
                or (cache.is_degenerate and operator.kernel.definite)
                or (has_converged and (is_polished or state.free_count > MAX_POLISHED_FREE_COUNT))
                or len(trace) >= MAX_ROUNDS
                or stall_count >= MAX_STALLED_ROUNDS
                or self.step_count >= (self.criteria.max_iter or math.inf)
            ):
                return trace
            if stall_count or objective > min_objective + rounding:
                operator = replace(operator, fast_table=operator.table)
            factor = POLISHING_REDUCTION if has_converged else 0.5
            # A gap above the objective says that the latter, and the tolerances, will still fall.
            floor = rounding / 4 + MAX_FAR_REDUCTION * state.gap * (state.gap > abs(objective))
            tolerances = Tolerances(
                max(factor * min(tolerances.gap, state.gap), floor),
                max(factor * min(tolerances.violation, state.violation), floor),
            )
            self._optimize_active_set(operator, tolerances, rounding, prefer_newton)

    def _create_start(self) -> tuple[Floats, Floats | float]:
        """Return a feasible α, and lower bounds on its f."""
        operator, upper_bounds = self.cache.operator, self.cache.upper_bounds
        if upper_bounds.sum() <= 1 + MACHINE_TOLERANCE:
            return upper_bounds.copy(), 0.0
        self.step_count += 1
        tol = max(self.criteria.tol, FLOAT32_TOLERANCE)
        if len(operator) > MAX_BASE_ROWS or not operator.kernel.radial:
            return initialize_alpha(operator, upper_bounds, tol, self._report_gap), 0.0
        columns = ColumnCache(operator)
        problem = solve_base_level(columns, upper_bounds, NEWTON_TOLERANCE)
        # Polishing first usually makes one check of all rows enough.
        alpha, state = problem.alpha, problem.measure_optimality()
        active = (np.abs(problem.gradient - state.rho) <= 2 * state.violation).nonzero()[0]
        is_close = state.gap < NEWTON_TOLERANCE * state.rho and 1 < len(active) <= MAX_NEWTON_SIZE
        if state.free_count > MAX_POLISHED_FREE_COUNT:
            max_steps = working_set.SLOW_SMO_STEPS_PER_ROW * len(alpha)
            update_pairs(problem, state.rho, tol * state.rho / 4, max_steps, columns)
        elif is_close and self.criteria.max_iter != 1:
            self.step_count += 1
            block, support = problem.select_variables(active), (alpha > 0.0).nonzero()[0]
            block.gradient = operator.multiply_vector(active, support, alpha[support])[0]
            alpha[active] = solve_block(block, state.rho, 0.0, MACHINE_TOLERANCE * state.rho / 8)
        if not operator.has_float32:
            return alpha, 0.0
        bookkeeping.round_alpha_to_bounds(alpha, upper_bounds)
        return alpha, columns.compute_lower_bounds(alpha, state.rho / 2)

    def _optimize_active_set(
        self, operator: KernelOperator, tolerances: Tolerances, rounding: float, prefer_newton: bool
    ) -> None:
        cache, state = self.cache, self.cache.optimality
        problem = Subproblem(operator, cache.upper_bounds, cache.alpha, cache.values)
        # Most bounds further above ρ are loose, and their rows are far from violating.
        near = (cache.is_exact | (cache.values < (1 + NEAR_MARGIN) * state.rho)).nonzero()[0]
        active = near[problem.select_variables(near).select_candidates(state.rho)]
        subproblem, alpha = problem.select_variables(active), cache.alpha.copy()
        if len(bounded := (~cache.is_exact[active]).nonzero()[0]):
            support, error = cache.support, tolerances.violation / 10
            estimates = operator.estimate_product(active[bounded], support, alpha[support], error)
            subproblem.gradient[bounded] = np.maximum(estimates, subproblem.gradient[bounded])
        is_close = state.gap < NEWTON_TOLERANCE * abs(cache.objective)
        if prefer_newton and is_close and len(active) <= MAX_NEWTON_SIZE:
            subproblem.alpha = solve_block(subproblem, state.rho, 0.0, rounding / 4)
            self.step_count += 1
        else:
            remaining_steps = (self.criteria.max_iter or math.inf) - self.step_count
            self.step_count += working_set.solve_subproblem(
                subproblem, tolerances, self._report_gap, remaining_steps, is_start=False
            )
        alpha[active] = subproblem.alpha
        cache.set_alpha(alpha)

    def _report_gap(self, gap: float) -> None:
        """Progress is counted in digits of the gap, from the first check of all rows on."""
        if self.cache.objective:
            digits = math.log(max(gap / abs(self.cache.objective), MACHINE_TOLERANCE))
            fraction = min(digits / math.log(min(self.criteria.tol, 0.1)), 0.99)
            self.fraction_done = max(self.fraction_done, fraction)
        self.progress("Fitting", self.fraction_done)
