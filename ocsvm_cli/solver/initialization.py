"""A near-optimal α in float32, from coarse to fine.

The solution on a sample estimates f. Rows with a low estimate start at their upper bounds, the
others at 0, and only a band of rows around the cut is optimized.
"""

import math

import numpy as np

from ocsvm_cli.arrays import Floats, Ints
from ocsvm_cli.kernels.operator import KernelOperator
from ocsvm_cli.kernels.screening import screen_rows
from ocsvm_cli.solver import working_set
from ocsvm_cli.solver.simplex import minimize_linear_objective
from ocsvm_cli.solver.smo import ColumnCache, update_pairs
from ocsvm_cli.solver.subproblem import Subproblem, Tolerances
from ocsvm_cli.solver.working_set import GapCallback

MAX_BASE_ROWS = 1500
"""Up to this many rows, one working set holds them all and there is no coarser level."""
BASE_SAMPLE_SIZE, SAMPLES_PER_SUPPORT = 8, 0.08
"""The rows that estimate f at the base level: a constant, and a fraction of the support size."""
COARSENING_RATIO, MAX_COARSE_ROUNDS, THRESHOLD_SAMPLE_SIZE = 8, 5, 512
COARSE_TOLERANCE, COARSE_TOLERANCE_PER_ROW = 1e-3, 0.2
"""A coarse level's relative gap is the lower of the first, and the second over its support size:
the sampling error that a finer level must correct anyway falls with that size."""
MIN_BAND_SIZE, BAND_FACTOR = 32, 13.0
"""Rows on each side of the cut: a constant, and standard deviations of the support's size."""
FULL_BAND_FRACTION = 0.45
"""If this fraction of a coarse level is free, the finer level's band has all rows."""
DITHER_AMPLITUDE, ESTIMATE_ERROR = 0.2, 0.004
"""Over the coarse support's size: the noise of its estimate of f, and the error that is added."""
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def initialize_alpha(
    operator: KernelOperator, upper_bounds: Floats, tol: float, report: GapCallback
) -> Floats:
    """Return a feasible α whose relative duality gap is about `tol`, where SMO reaches that."""
    if len(operator) <= MAX_BASE_ROWS:
        return solve_base_level(ColumnCache(operator), upper_bounds, tol).alpha
    ratio = COARSENING_RATIO
    sample, sample_bounds, parents = sample_rows(upper_bounds, len(operator) // ratio)
    coarse_alpha, coarse_gap = solve_coarse_level(
        operator.select_rows(sample), sample_bounds, report
    )
    fractions, support = coarse_alpha / sample_bounds, (coarse_alpha > 0).nonzero()[0]
    free_count, weights = int(np.count_nonzero(fractions[support] < 1)), coarse_alpha[support]
    deviation = math.sqrt(ratio * len(support) * (1 - len(support) / len(sample)))
    band_size = MIN_BAND_SIZE + int(BAND_FACTOR * deviation + ratio * free_count)
    accurate_count = ratio * len(support) + 1.5 * band_size
    estimates = estimate_gradient(operator, sample[support], weights, accurate_count)
    if operator.kernel.radial:  # remove the sampled rows' inflated terms for themselves
        estimates[sample[support]] -= weights * (1 - upper_bounds[sample] / sample_bounds)[support]
        # Where f is flat, its estimate is noise: there the rows inherit their parents' fractions.
        dither = np.arange(len(operator)) * GOLDEN_RATIO
        dither -= np.floor(dither) + fractions[parents]
        # The second term keeps the coarse level's violators from moving more than the band can.
        amplitude = DITHER_AMPLITUDE / len(support) + coarse_gap * ratio * len(support) / band_size
        estimates += amplitude * dither
    alpha = minimize_linear_objective(estimates, upper_bounds)
    if ratio * free_count > FULL_BAND_FRACTION * len(operator):
        band_size = len(operator)
    band = select_band(estimates, int(np.count_nonzero(alpha)), band_size)
    optimize_band(Subproblem(operator, upper_bounds, alpha, estimates), band, tol, report)
    return alpha


def solve_coarse_level(
    operator: KernelOperator, upper_bounds: Floats, report: GapCallback
) -> tuple[Floats, float]:
    """Return `initialize_alpha`, corrected for violators outside its band, and its duality gap."""
    tol = min(COARSE_TOLERANCE, COARSE_TOLERANCE_PER_ROW * upper_bounds.mean())
    alpha, gap = initialize_alpha(operator, upper_bounds, tol, report), 0.0
    for _ in range(MAX_COARSE_ROUNDS if len(operator) > MAX_BASE_ROWS else 0):
        support = (alpha > 0).nonzero()[0]
        gradient = estimate_gradient(operator, support, alpha[support], 2 * len(support))
        problem = Subproblem(operator, upper_bounds, alpha, gradient)
        state = problem.measure_optimality()
        if (gap := state.gap) <= 2 * tol * abs(state.rho):
            break
        optimize_band(problem, problem.select_candidates(state.rho), tol, report)
    return alpha, gap


def optimize_band(problem: Subproblem, band: Ints, tol: float, report: GapCallback) -> None:
    """Optimize `problem.alpha[band]` in place. `problem.gradient` gives only the scale of f."""
    alpha, subproblem = problem.alpha, problem.select_variables(band)
    support, error = (alpha > 0).nonzero()[0], tol * abs(subproblem.gradient.mean())
    subproblem.gradient = problem.operator.estimate_product(band, support, alpha[support], error)
    mean = float(subproblem.gradient @ subproblem.alpha) / max(subproblem.alpha.sum(), 1e-300)
    tolerances = Tolerances(tol * abs(mean) / 2, 5 * tol * abs(mean))
    working_set.solve_subproblem(subproblem, tolerances, report, is_start=True)
    alpha[band] = subproblem.alpha


def solve_base_level(cache: ColumnCache, upper_bounds: Floats, tol: float) -> Subproblem:
    """Run SMO with all rows as its working set, from the rows that a sample puts lowest."""
    count = len(upper_bounds)
    fraction = min(1 / upper_bounds.sum(), 1.0)  # of the rows, in the support
    sample_size = SAMPLES_PER_SUPPORT * count * min(fraction, 1 - fraction)
    sample = np.arange(0, count, 1 + int(count / (BASE_SAMPLE_SIZE + sample_size)))
    alpha = minimize_linear_objective(cache.load_product(sample, upper_bounds), upper_bounds)
    gradient = cache.load_product((alpha > 0.0).nonzero()[0], alpha)
    problem = Subproblem(cache.operator, upper_bounds, alpha, gradient)
    mean = float(alpha.dot(problem.gradient))
    max_steps = working_set.SMO_STEPS_PER_ROW * count + working_set.MIN_SMO_STEPS
    update_pairs(problem, mean, tol * abs(mean), max_steps, cache)
    return problem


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
    error = ESTIMATE_ERROR / len(centers)
    if not operator.has_float32 or 2 * accurate_count > len(operator):
        return operator.estimate_product(None, centers, weights, error)
    probes = np.arange(0, len(operator), 1 + len(operator) // THRESHOLD_SAMPLE_SIZE)
    probe_values = np.sort(operator.estimate_product(probes, centers, weights))
    threshold = probe_values[int(accurate_count / len(operator) * len(probes)) + 1]
    estimates = screen_rows(operator, np.arange(len(operator)), centers, weights, threshold)
    estimates[centers] = 0.0
    pending = (estimates <= threshold).nonzero()[0]
    estimates[pending] = operator.estimate_product(pending, centers, weights, error)
    return estimates


def select_band(estimates: Floats, support_count: int, band_size: int) -> Ints:
    """Return the `band_size` rows on each side of the `support_count` lowest `estimates`."""
    last = min(support_count + band_size, len(estimates) - 1)
    first, lowest = max(support_count - band_size, 0), np.partition(estimates, last)[: last + 1]
    is_in_band = (estimates <= lowest[last]) & (estimates >= np.partition(lowest, first)[first])
    return np.flatnonzero(is_in_band)
