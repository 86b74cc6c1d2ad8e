"""Each compiled routine of the solver, against plain float64 NumPy or SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from ocsvm_cli.kernels import Kernel
from ocsvm_cli.kernels.operator import KernelOperator, create_operator
from ocsvm_cli.solver import smo
from ocsvm_cli.solver.compiled.bookkeeping import round_alpha_to_bounds
from ocsvm_cli.solver.compiled.smo import descend_coordinates
from ocsvm_cli.solver.newton import solve_block
from ocsvm_cli.solver.simplex import minimize_linear_objective, project_onto_simplex
from ocsvm_cli.solver.subproblem import Subproblem, compute_violations, measure_optimality
from ocsvm_cli.solver.variables import compute_spatial_order, group_duplicate_rows

SEEDS = range(8)


def create_subproblem(seed, size, *, allow_float32=True):
    """Return a subproblem with a random linear term, and its kernel matrix."""
    rng = np.random.default_rng(seed)
    rows, upper_bounds = rng.normal(size=(size, 2 + seed)), rng.uniform(1, 9, size) / size
    kernel, matrix = Kernel("rbf", 0.4), np.exp(-0.4 * cdist(rows, rows, "sqeuclidean"))
    operator = create_operator(kernel, rows, np.arange(size))
    if not allow_float32:
        operator = KernelOperator(kernel, rows, np.arange(size), rows)
    alpha = project_onto_simplex(rng.normal(0, 10 / size, size), upper_bounds)
    gradient = matrix @ alpha + rng.uniform(0, 0.01, size)
    return Subproblem(operator, upper_bounds, alpha, gradient), matrix


def assert_optimal(alpha, upper_bounds, gradient, tolerance):
    assert alpha.sum() == pytest.approx(1, abs=1e-13)
    assert_array_equal(alpha, alpha.clip(0, upper_bounds))
    assert gradient[alpha > 0].max() - gradient[alpha < upper_bounds].min() <= tolerance


@pytest.mark.parametrize(("allow_float32", "tolerance"), [(True, 1e-6), (False, 1e-11)])
@pytest.mark.parametrize("seed", SEEDS)
def test_smo_meets_kkt_conditions(seed, allow_float32, tolerance, monkeypatch):
    monkeypatch.setattr(smo, "MAX_BYTES_PER_CALL", 10**5)
    problem, matrix = create_subproblem(seed, 11 + 23 * seed, allow_float32=allow_float32)
    linear_term = problem.gradient - matrix @ problem.alpha
    assert smo.update_pairs(problem, 0.1, tolerance / 2, 10**6)
    gradient = matrix @ problem.alpha + linear_term
    assert_allclose(problem.gradient, gradient, atol=tolerance / 4, rtol=0)
    assert_optimal(problem.alpha, problem.upper_bounds, gradient, tolerance)


@pytest.mark.parametrize("damping", [1e-3, 1e-7])
@pytest.mark.parametrize("seed", SEEDS)
def test_pivoting_meets_damped_kkt_conditions(seed, damping):
    problem, matrix = create_subproblem(seed, 10 + 27 * seed)
    alpha = solve_block(problem, 0.1, damping, 0.0)
    step = alpha - problem.alpha
    gradient = problem.gradient + matrix @ step + damping * step
    assert_optimal(alpha, problem.upper_bounds, gradient, 1e-10)


@pytest.mark.parametrize("seed", SEEDS)
def test_coordinate_descent_meets_box_conditions(seed):
    problem, matrix = create_subproblem(seed + 3, 48)
    alpha, margins = problem.alpha.copy(), problem.gradient - 0.05
    descend_coordinates(matrix, margins, alpha, problem.upper_bounds, 1e-13, 10**5)
    assert_allclose(margins, problem.gradient - 0.05 + matrix @ (alpha - problem.alpha), atol=1e-14)
    assert compute_violations(alpha, problem.upper_bounds, margins).max() <= 1e-13


@pytest.mark.parametrize("decimals", [0, 2, 15])
@pytest.mark.parametrize("seed", range(4))
def test_optimality_and_linear_minimizer_match_linear_program(seed, decimals):
    problem, _ = create_subproblem(seed, 150)
    alpha, upper_bounds = problem.alpha, problem.upper_bounds
    gradient = problem.gradient.round(decimals)
    bounds = [(0, bound) for bound in upper_bounds]
    minimum = linprog(gradient, A_eq=np.ones((1, 150)), b_eq=[1], bounds=bounds).fun
    minimizer = minimize_linear_objective(gradient, upper_bounds)
    assert_optimal(minimizer, upper_bounds, gradient, 0.0)
    state, is_free = measure_optimality(alpha, upper_bounds, gradient), alpha % upper_bounds > 0
    assert state.gap == pytest.approx(alpha @ gradient - minimum, abs=1e-12)
    assert state.violation == gradient[alpha > 0].max() - gradient[alpha < upper_bounds].min()
    assert (state.rho, state.free_count) == pytest.approx((gradient[is_free].mean(), is_free.sum()))


@pytest.mark.parametrize(("min_count", "max_count"), [(5, 10), (5, 400), (300, 400)])
@pytest.mark.parametrize("seed", range(3))
def test_candidates_include_free_variables_and_worst_violators(seed, min_count, max_count):
    problem, _ = create_subproblem(seed, 400)
    rho = float(np.median(problem.gradient))
    violations = compute_violations(problem.alpha, problem.upper_bounds, problem.gradient - rho)
    selected = np.isin(np.arange(400), problem.select_candidates(rho, 0.0, min_count, max_count))
    sides = problem.alpha == 0, problem.alpha == problem.upper_bounds
    assert selected[~(sides[0] | sides[1])].all()
    for side in sides:
        count = max(np.count_nonzero(violations[side] > 0), min_count)
        by_violation = selected[side][np.argsort(-violations[side])]
        assert by_violation[: count if count <= max_count else max_count // 2].all()
        assert by_violation.sum() <= min(count, max_count)


@pytest.mark.parametrize("seed", SEEDS)
def test_duplicate_groups_match_numpy_unique(seed):
    rows = np.random.default_rng(seed).normal(size=(500, 1 + seed)).round()  # with −0 and 0
    representatives, groups = group_duplicate_rows(rows)
    assert len(representatives) == len(np.unique(rows + 0.0, axis=0))
    assert_array_equal(rows[representatives[groups]], rows)


@pytest.mark.parametrize("column_count", [1, 2, 3])
def test_spatial_order_is_permutation_with_near_neighbors(column_count):
    rows = np.random.default_rng(0).random((5000, column_count))
    order = compute_spatial_order(create_operator(Kernel(), rows, np.arange(5000)))
    assert_array_equal(np.sort(order), np.arange(5000))
    spacing = np.linalg.norm(np.diff(rows[order], axis=0), axis=1).mean()
    assert spacing < 3 * 5000 ** (-1 / column_count)


def test_rounding_to_bounds_moves_only_values_within_rounding_error():
    upper_bounds = np.array([0.5, 0.5, 0.5, 0.5, 1e-20])
    alpha = np.array([1e-15, 1e-13, 0.5 - 1e-15, 0.5 - 1e-13, 5e-21])
    round_alpha_to_bounds(alpha, upper_bounds)
    assert_array_equal(alpha, [0, 1e-13, 0.5, 0.5 - 1e-13, 5e-21])


@pytest.mark.parametrize("seed", SEEDS)
def test_column_cache_bounds_are_valid_and_tight(seed):
    problem, matrix = create_subproblem(seed, 30 + 41 * seed)
    support = np.flatnonzero(problem.alpha)[::-1].copy()
    cache, expected = smo.ColumnCache(problem.operator), matrix @ problem.alpha
    assert_allclose(cache.load_product(support, problem.alpha), expected, rtol=1e-5)
    bounds = cache.compute_lower_bounds(problem.alpha, expected.min() / 2)
    assert (bounds <= expected).all()
    assert_allclose(bounds, expected, rtol=1e-4)
