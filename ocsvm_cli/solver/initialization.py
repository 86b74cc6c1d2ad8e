"""A near-optimal α in float32, from coarse to fine.

The solution on a sample estimates f. Rows with a low estimate start at their upper bounds, the
others at 0, and only a band of rows around the cut is optimized.
"""

import math

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.solver import tuning
from ocsvm_cli.solver.optimality import Tolerances, measure_optimality
from ocsvm_cli.solver.simplex import minimize_linear_objective
from ocsvm_cli.solver.smo import ColumnCache, update_pairs
from ocsvm_cli.solver.subproblem import Subproblem, select_active_set
from ocsvm_cli.solver.working_set import GapCallback, solve_subproblem

GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def initialize_alpha(
    operator: KernelOperator, upper_bounds: Floats, tol: float, report: GapCallback
) -> Floats:
    """Return a feasible α whose relative duality gap is about `tol`, where SMO reaches that."""
    if len(operator) <= tuning.MAX_BASE_ROWS:
        return solve_base_level(ColumnCache(operator), upper_bounds, tol).alpha
    ratio = tuning.COARSENING_RATIO
    sample, sample_bounds, parents = sample_rows(upper_bounds, len(operator) // ratio)
    coarse_alpha, coarse_gap = solve_coarse_level(
        operator.select_rows(sample), sample_bounds, report
    )
    fractions, support = coarse_alpha / sample_bounds, (coarse_alpha > 0).nonzero()[0]
    free_count = int(np.count_nonzero(fractions[support] < 1))
    band_size = tuning.MIN_ACTIVE_PER_SIDE + int(
        tuning.BAND_FACTOR * math.sqrt(ratio * len(support) * (1 - len(support) / len(sample)))
        + ratio * free_count
    )
    weights = coarse_alpha[support]
    estimates = estimate_gradient(
        operator, sample[support], weights, ratio * len(support) + 1.5 * band_size
    )
    if operator.kernel.radial:  # remove the sampled rows' inflated terms for themselves
        estimates[sample[support]] -= weights * (1 - upper_bounds[sample] / sample_bounds)[support]
        # Where f is flat, its estimate is noise: there the rows inherit their parents' fractions.
        dither = np.arange(len(operator)) * GOLDEN_RATIO
        dither -= np.floor(dither) + fractions[parents]
        # The second term keeps the coarse level's violators from moving more than the band can.
        amplitude = tuning.DITHER_AMPLITUDE / len(support)
        amplitude += coarse_gap * ratio * len(support) / band_size
        estimates += amplitude * dither
    alpha = minimize_linear_objective(estimates, upper_bounds)
    band = select_band(estimates, int(np.count_nonzero(alpha)), band_size)
    if ratio * free_count > tuning.FULL_BAND_FRACTION * len(operator):
        band = np.arange(len(operator))
    optimize_band(operator, upper_bounds, alpha, band, tol, report)
    return alpha


def solve_base_level(cache: ColumnCache, upper_bounds: Floats, tol: float) -> Subproblem:
    """Run SMO with all rows as its working set, from the rows that a sample puts lowest."""
    count = len(upper_bounds)
    fraction = min(1 / upper_bounds.sum(), 1.0)  # of the rows, in the support
    sample_size = tuning.SAMPLES_PER_SUPPORT * count * min(fraction, 1 - fraction)
    cache.load_columns(
        np.arange(0, count, 1 + int(count / (tuning.BASE_SAMPLE_SIZE + sample_size)))
    )
    alpha = minimize_linear_objective(cache.compute_product(upper_bounds), upper_bounds)
    cache.load_columns((alpha > 0.0).nonzero()[0])
    problem = Subproblem(cache.operator, upper_bounds, alpha, cache.compute_product(alpha))
    mean = float(alpha.dot(problem.gradient))
    max_steps = tuning.SMO_STEPS_PER_ROW * count + tuning.MIN_SMO_STEPS
    update_pairs(problem, mean, tol * abs(mean), max_steps, cache)
    return problem


def solve_coarse_level(
    operator: KernelOperator, upper_bounds: Floats, report: GapCallback
) -> tuple[Floats, float]:
    """Return `initialize_alpha`, corrected for violators outside its band, and its duality gap."""
    # The sampling error that a finer level must correct anyway falls with the support's size.
    support_count = len(operator) / upper_bounds.sum()
    tol = min(tuning.COARSE_TOLERANCE, tuning.COARSE_TOLERANCE_PER_ROW / support_count)
    alpha, gap = initialize_alpha(operator, upper_bounds, tol, report), 0.0
    for _ in range(tuning.MAX_COARSE_ROUNDS if len(operator) > tuning.MAX_BASE_ROWS else 0):
        support = (alpha > 0).nonzero()[0]
        gradient = estimate_gradient(operator, support, alpha[support], 2 * len(support))
        state = measure_optimality(alpha, upper_bounds, gradient)
        if (gap := state.gap) <= 2 * tol * abs(state.rho):
            break
        band = select_active_set(Subproblem(operator, upper_bounds, alpha, gradient), state.rho)
        optimize_band(operator, upper_bounds, alpha, band, tol, report)
    return alpha, gap


def sample_rows(upper_bounds: Floats, count: int) -> tuple[Ints, Floats, Ints]:
    """Return a systematic sample in proportion to weight, its bounds and each row's parent."""
    positions = upper_bounds.cumsum()
    step = positions[-1] / count
    draws = positions.searchsorted((np.arange(count) + 0.5) * step)
    is_first = np.ones(count, bool)
    np.not_equal(draws[1:], draws[:-1], out=is_first[1:])
    groups = is_first.cumsum() - 1
    parents = groups.take(((positions - upper_bounds / 2) / step).astype(np.intp), mode="clip")
    return draws[is_first], np.bincount(groups) * step, parents


def estimate_gradient(
    operator: KernelOperator, centers: Ints, weights: Floats, accurate_count: float
) -> Floats:
    """Return f in float32 at about its `accurate_count` lowest rows, and a bound elsewhere."""
    if not operator.has_float32 or 2 * accurate_count > len(operator):
        return operator.estimate_product(None, centers, weights)
    probes = np.arange(0, len(operator), 1 + len(operator) // tuning.THRESHOLD_SAMPLE_SIZE)
    probe_values = np.sort(operator.estimate_product(probes, centers, weights))
    threshold = probe_values[int(accurate_count / len(operator) * len(probes)) + 1]
    estimates = operator.screen_rows(np.arange(len(operator)), centers, weights, threshold)
    estimates[centers] = 0.0
    pending = (estimates <= threshold).nonzero()[0]
    estimates[pending] = operator.estimate_product(pending, centers, weights)
    return estimates


def select_band(estimates: Floats, support_count: int, band_size: int) -> Ints:
    """Return the `band_size` rows on each side of the `support_count` lowest `estimates`."""
    last = min(support_count + band_size, len(estimates) - 1)
    first, lowest = max(support_count - band_size, 0), np.partition(estimates, last)[: last + 1]
    is_in_band = (estimates <= lowest[last]) & (estimates >= np.partition(lowest, first)[first])
    return np.flatnonzero(is_in_band)


def optimize_band(
    operator: KernelOperator,
    upper_bounds: Floats,
    alpha: Floats,
    band: Ints,
    tol: float,
    report: GapCallback,
) -> None:
    """Optimize `alpha[band]` in place."""
    support = (alpha > 0).nonzero()[0]
    gradient = operator.estimate_product(band, support, alpha[support])
    problem = Subproblem(operator.select_rows(band), upper_bounds[band], alpha[band], gradient)
    gap = tol * abs(float(gradient @ problem.alpha)) / max(problem.alpha.sum(), 1e-300) / 2
    tolerances = Tolerances(gap, 10 * gap)
    solve_subproblem(problem, tolerances, tuning.MAX_INNER_ROUNDS, report, is_start=True)
    alpha[band] = problem.alpha
