"""The gradient f = Kα, kept in step with α. Solvers change α; only this class writes f."""

import math

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.errors import FitError
from ocsvm_cli.kernels import screening
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.kernels.passes import EXP_COST
from ocsvm_cli.solver.subproblem import Optimality, measure_optimality
lazy from ocsvm_cli.solver.compiled import bookkeeping

MAX_KERNEL_VALUE = 1e140
EVALUATION_TOLERANCE = 1e-10
"""Two float64 evaluations of f differ by less than this fraction of the size of its terms."""
DIRECT_SUM_TOLERANCE = 1e-14
"""The error of a directly summed f, relative to its terms; the polynomial `exp` has 5.7e-16."""
MAX_RADIAL_ERROR, MAX_DOT_PRODUCT_ERROR = 1e-9, 2.5e-14
"""Past this fraction of the size of its terms, an updated f is recomputed. With a dot product
kernel, a row of large norm multiplies the error."""
DRIFT_ROUNDING = 1e-10
"""Covers the error of ΔαᵀKΔα, as a fraction of ‖Δα‖₁ × f."""
MAX_UNSCREENED_COST = 3e6
"""In values × (columns + `EXP_COST`). A smaller product is cheaper than its lower bounds."""
OMITTED_DRIFT = 0.02
"""The terms that an update of a lower bound may omit, as a fraction of the worst-case change."""


class GradientCache:
    """f in float64 where `is_exact`; elsewhere α is 0, and `values` is a lower bound on f.

    A lower bound can only overstate the duality gap. Each exceeds ρ, so its term vanishes at the
    optimum, and no other field of the certificate changes.
    `term_size` is the size of f's terms where they can cancel. `error` bounds the absolute error
    that a typical row's f has accumulated since it was last recomputed.
    """

    def __init__(self, operator: KernelOperator, upper_bounds: Floats) -> None:
        self.operator, self.upper_bounds = operator, upper_bounds
        self.diagonal = None if operator.kernel.radial else operator.compute_diagonal()
        if self.diagonal is not None:
            check_kernel_overflow(self.diagonal)
        self.alpha, self.values = np.zeros(len(operator)), np.zeros(len(operator))
        self.is_exact = np.zeros(len(operator), bool)
        self.objective = self.term_size = self.error = self.low_rank_error = 0.0
        self.support: Ints
        self.optimality: Optimality

    @property
    def magnitude(self) -> float:
        """The size of the terms of f near the boundary."""
        return max(2 * abs(self.objective), self.term_size, abs(self.optimality.rho))

    @property
    def is_degenerate(self) -> bool:
        """Whether the terms of f cancel to rounding error, so that there is no boundary."""
        return 2 * abs(self.objective) <= EVALUATION_TOLERANCE * self.term_size

    def set_alpha(self, alpha: Floats, lower_bounds: Floats | float = 0.0) -> None:
        """Move to a feasible `alpha`, by an update where that is cheaper than recomputation.

        `lower_bounds` are known bounds on its f, for an operator with `has_float32`.
        """
        bookkeeping.round_alpha_to_bounds(alpha, self.upper_bounds)
        support, previous = (alpha > 0.0).nonzero()[0], self.alpha
        self.alpha, self.support, weights = alpha, support, alpha[support]
        if self.diagonal is not None:
            self.term_size = float(weights @ np.sqrt(np.abs(self.diagonal[support]))) ** 2
        if is_update := bool(np.count_nonzero(self.is_exact)):
            changed = (alpha != previous).nonzero()[0]
            step = alpha[changed] - previous[changed]
            is_update = len(changed) < 0.7 * len(support) or np.abs(step).sum() < 0.5
        if is_update:
            self._apply_step(changed, step)
            self.objective = float(weights.dot(self.values[support])) / 2
        max_error = MAX_RADIAL_ERROR if self.diagonal is None else MAX_DOT_PRODUCT_ERROR
        if not is_update or self.error > max_error * max(self.objective, self.term_size):
            self.is_exact[:], self.values[:] = False, lower_bounds
            self.objective = self.error = 0.0
            self._compute_exact(support)
            self.objective = float(weights.dot(self.values[support])) / 2
        self._refine_bounds(self._raise_bounds())
        if self.diagonal is not None:
            check_kernel_overflow(self.values)
        self.optimality = measure_optimality(alpha, self.upper_bounds, self.values)
        self.error += (DIRECT_SUM_TOLERANCE + self.low_rank_error) * self.magnitude
        self.low_rank_error = 0.0
        if not (self.optimality.free_count or self.optimality.violation or self.is_exact.all()):
            # Here ρ depends on the lowest f outside the support, so that must be exact.
            lowest = np.where(alpha > 0, np.inf, self.values).argmin()
            for _ in range(2):  # first that row, and then those under its exact value
                self._refine_bounds(self.values[lowest])
            self.optimality = measure_optimality(alpha, self.upper_bounds, self.values)

    def _refine_bounds(self, threshold: float) -> None:
        """Replace the lower bounds up to `threshold` by exact values."""
        self._compute_exact((~self.is_exact & (self.values <= threshold)).nonzero()[0])

    def _raise_bounds(self) -> float:
        """Try to raise the lower bounds above ρ, and return the value that they must exceed."""
        operator, support, weights = self.operator, self.support, self.alpha[self.support]
        if not operator.has_float32:
            return np.inf
        rho = measure_optimality(weights, self.upper_bounds[support], self.values[support]).rho
        pending = (~self.is_exact & (self.values <= rho)).nonzero()[0]
        if len(pending) * len(support) * (operator.table.shape[1] + EXP_COST) > MAX_UNSCREENED_COST:
            bounds = screening.compute_lower_bounds(operator, pending, support, weights, rho)
            self.values[pending] = bounds
        return rho

    def _compute_product(self, rows: Ints, centers: Ints, weights: Floats) -> Floats:
        sums, error = self.operator.multiply_vector(rows, centers, weights, self.objective)
        self.low_rank_error += error
        return sums

    def _compute_exact(self, rows: Ints) -> None:
        if len(rows):
            self.values[rows] = self._compute_product(rows, self.support, self.alpha[self.support])
            self.is_exact[rows] = True

    def _apply_step(self, changed: Ints, step: Floats) -> None:
        unknown_rows, is_unchanged = changed[~self.is_exact[changed]], self.is_exact.copy()
        is_unchanged[changed] = False
        change, unchanged = np.zeros(len(self.values)), is_unchanged.nonzero()[0]
        change[changed] = self._compute_product(changed, changed, step)
        change[unchanged] = self._compute_product(unchanged, changed, step)
        if not self.is_exact.all():
            # By the Cauchy-Schwarz inequality, no value of f moves by more than √(ΔαᵀKΔα).
            step_size = float(np.abs(step).sum())
            rounding = step_size * (DRIFT_ROUNDING * self.objective + 1e-13 * step_size)
            drift = math.sqrt(max(float(step @ change[changed]), 0.0) + rounding)
            change[~self.is_exact] = -drift
            stale = (~self.is_exact & (self.values <= self.optimality.rho + drift)).nonzero()[0]
            change[stale] = screening.compute_change_bounds(
                self.operator, stale, changed, step, OMITTED_DRIFT * drift
            )
        self.values += change
        self._compute_exact(unknown_rows)


def check_kernel_overflow(values: Floats) -> None:
    """Raise unless kernel values are small enough for their products to stay finite."""
    if not max(values.max(), -values.min()) < MAX_KERNEL_VALUE:
        raise FitError(
            "The kernel's values overflow on these rows. Scale the columns, or lower gamma or "
            "the degree."
        )
