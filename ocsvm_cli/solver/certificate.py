"""What can be proved about a solution from its multipliers alone, whichever solver found them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.solver.gradient_cache import EVALUATION_TOLERANCE, GradientCache

SUM_TOLERANCE = 1e-9
"""How far Σα may be from 1 in a feasible α."""


@dataclass(frozen=True)
class Certificate:
    """The facts of a fit. `duality_gap` bounds how far `objective` is above the optimum."""

    objective: float
    rho: float
    slack: float
    n_support: int
    n_bound: int
    n_outside: int
    kkt_violation: float
    duality_gap: float
    converged: bool


@dataclass(frozen=True)
class PublishedRule:
    """A tutorial's own definition of the boundary, which has no slack.

    A multiplier within `bound_margin` of a bound is at that bound. `estimate_rho` takes f at the
    free multipliers, all of f, and ν.
    """

    estimate_rho: Callable[[Floats, Floats, float], float]
    bound_margin: float = 1e-8


def create_certificate(
    cache: GradientCache,
    duplicate_counts: Ints,
    tol: float,
    rule: PublishedRule | None = None,
) -> Certificate:
    """Judge `cache.alpha` by its gradient."""
    alpha, upper_bounds, f, state = cache.alpha, cache.upper_bounds, cache.values, cache.optimality
    error = cache.error
    if cache.diagonal is not None and cache.term_size:
        # A row's terms, and so its error, grow with √K(x, x). Only rows near ρ affect the gap.
        errors = error * np.sqrt(np.abs(cache.diagonal) / cache.term_size)
        errors *= np.abs(f - state.rho) <= state.violation + errors
        error = max(error, min(float(errors.max()), float(errors @ upper_bounds)))
    if rule is None:
        rounding = EVALUATION_TOLERANCE * cache.magnitude
        # A row under its bound may lie at ρ − violation, where rounding must not put it outside.
        rho, slack = state.rho, state.violation + 2 * cache.error + rounding
    else:
        is_free = (alpha > rule.bound_margin) & (alpha < upper_bounds - rule.bound_margin)
        nu = min(1 / float(upper_bounds.sum()), 1.0)
        rho, slack = rule.estimate_rho(f[is_free], f, nu), 0.0
    gap, margin = state.gap + 2 * error, rule.bound_margin if rule else 0.0
    is_feasible = abs(alpha.sum() - 1) <= SUM_TOLERANCE  # the cache clips α
    return Certificate(
        objective=cache.objective,
        rho=rho,
        slack=slack,
        n_support=int(duplicate_counts.dot(alpha > margin)),
        n_bound=int(duplicate_counts.dot(alpha >= upper_bounds - margin)),
        n_outside=int(duplicate_counts.dot(f < rho - slack)),
        kkt_violation=state.violation,
        duality_gap=gap,
        converged=bool(is_feasible and gap <= tol * abs(cache.objective)),
    )
