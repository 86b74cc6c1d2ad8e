"""A subset of the variables: how far it is from optimal, and which variables to optimize."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels.operator import KernelOperator
lazy from ocsvm_cli.solver.compiled import bookkeeping


class Optimality(NamedTuple):
    """The measures of one feasible α, for the gradient g.

    Attributes:
        rho: The mean of g over the free variables or, with none, the midpoint between the
            variables at either bound.
        violation: The maximum of g where α can decrease, less its minimum where α can increase.
        gap: αᵀg less the minimum of βᵀg over feasible β with the same sum.
        free_count: The number of variables strictly between their bounds.
    """

    rho: float
    violation: float
    gap: float
    free_count: int


class Tolerances(NamedTuple):
    """Absolute limits on the duality gap and the KKT violation."""

    gap: float
    violation: float

    def are_met_by(self, optimality: Optimality) -> bool:
        return optimality.gap <= self.gap and optimality.violation <= self.violation


def measure_optimality(alpha: Floats, upper_bounds: Floats, gradient: Floats) -> Optimality:
    scratch = np.empty((2, len(alpha)))
    return Optimality(*bookkeeping.scan_optimality(alpha, upper_bounds, gradient, scratch))


def compute_violations(alpha: Floats, upper_bounds: Floats, margins: Floats) -> Floats:
    """Return each variable's KKT violation: negative where it is at the correct bound."""
    return np.where((alpha == 0) | ((margins < 0) & (alpha < upper_bounds)), -margins, margins)


@dataclass(eq=False)
class Subproblem:
    """Variables whose sum is fixed. `gradient` includes the terms of all other variables."""

    operator: KernelOperator
    upper_bounds: Floats
    alpha: Floats
    gradient: Floats

    def __len__(self) -> int:
        return len(self.alpha)

    def measure_optimality(self) -> Optimality:
        return measure_optimality(self.alpha, self.upper_bounds, self.gradient)

    def compute_violations(self, rho: float) -> Floats:
        return compute_violations(self.alpha, self.upper_bounds, self.gradient - rho)

    def select_variables(self, positions: Ints) -> Subproblem:
        """Return a copy that has only the variables at `positions`."""
        arrays = self.upper_bounds, self.alpha, self.gradient
        return Subproblem(self.operator.select_rows(positions), *(a[positions] for a in arrays))

    def assign_alpha(self, positions: Ints, values: Floats, error: float) -> None:
        """Set `alpha[positions]`, and update the gradient to within about `error`."""
        step = values - self.alpha[positions]
        moved = step.nonzero()[0]
        self.gradient += self.operator.estimate_product(None, positions[moved], step[moved], error)
        self.alpha[positions] = values

    def select_candidates(
        self, rho: float, reach: float = 4.0, min_count: int = 32, max_count: int = 8000
    ) -> Ints:
        """Return the free variables and, from each bound, the violators and those near to it.

        Near means within `reach` times the root mean square violation. Each bound gives at least
        its `min_count` worst. Past `max_count`, half are the worst overall. Since those tend to
        lie close together, the others are the worst of each run of consecutive rows.
        """
        violations = self.compute_violations(rho)
        cutoff = -reach * compute_rms_violation(violations)
        is_zero, is_full = self.alpha == 0, self.alpha == self.upper_bounds
        is_selected = ~(is_zero | is_full)
        for side in is_zero.nonzero()[0], is_full.nonzero()[0]:
            values = violations[side]
            near = side[values >= cutoff]
            count = min_count if len(near) < min_count else max_count // 2
            if not min_count <= len(near) <= max_count:
                worst = values.argpartition(-count)[-count:] if count < len(side) else slice(None)
                is_selected[side[worst]] = True
            if len(near) > max_count:
                runs = np.resize(near, (count, -(-len(near) // count)))
                near = runs[np.arange(count), violations[runs].argmax(axis=1)]
            is_selected[near] = True
        return np.flatnonzero(is_selected)


def compute_rms_violation(violations: Floats) -> float:
    """Return the root mean square of the positive `violations`."""
    positive = violations[violations > 0]
    return math.sqrt(positive @ positive / max(len(positive), 1))
