import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm

from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.kernels import Kernel, passes, screening, sums
from ocsvm_cli.parallel.threads import limit_threads
from ocsvm_cli.solver import Problem, newton, solve, working_set


def compute_gram(problem, centers=slice(None)):
    metric = "sqeuclidean" if problem.kernel.name == "rbf" else "cityblock"
    return np.exp(-problem.kernel.gamma * cdist(problem.rows, problem.rows[centers], metric))


def compute_upper_bounds(problem):
    weights = np.ones(len(problem.rows)) if problem.weights is None else problem.weights
    return weights / (problem.nu * weights.sum())


def solve_with_clarabel(problem):
    count, identity = len(problem.rows), sparse.identity(len(problem.rows))
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-11, 1e-11
    result = clarabel.DefaultSolver(
        sparse.csc_matrix(np.triu(compute_gram(problem))),
        np.zeros(count),
        sparse.vstack([np.ones((1, count)), -identity, identity], format="csc"),
        np.r_[1.0, np.zeros(count), np.minimum(compute_upper_bounds(problem), 2)],
        [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(2 * count)],
        settings,
    ).solve()
    return result.obj_val


def assert_certificate_holds(problem, solution):
    """Recompute every field from α, with plain float64 sums at all rows."""
    alpha, certificate = solution.alpha, solution.certificate
    upper_bounds, support = compute_upper_bounds(problem), np.flatnonzero(alpha)
    chunks = np.array_split(support, 1 + len(support) // 100)
    f = sum(compute_gram(problem, chunk) @ alpha[chunk] for chunk in chunks)
    order = f.argsort()
    minimizer = np.diff(np.minimum(upper_bounds[order].cumsum(), 1), prepend=0)
    gap = alpha @ f - minimizer @ f[order]
    can_increase = alpha < upper_bounds * (1 - 1e-12)
    violation = max(f[support].max() - f[can_increase].min(initial=np.inf), 0)
    is_outside = f < certificate.rho - certificate.slack
    assert certificate.converged
    assert alpha.sum() == pytest.approx(1, abs=1e-11)
    assert alpha.min() >= 0
    assert (alpha <= upper_bounds * (1 + 1e-12)).all()
    assert certificate.objective == pytest.approx(alpha @ f / 2, rel=1e-10)
    assert gap <= 1e-6 * certificate.objective
    assert certificate.duality_gap == pytest.approx(gap, abs=1e-9 * certificate.objective)
    assert certificate.kkt_violation == pytest.approx(violation, abs=1e-10 * certificate.rho)
    assert certificate.n_outside == np.count_nonzero(is_outside)
    assert certificate.n_support == len(support)
    assert not (can_increase & is_outside).any()


def create_random_problem(seed, row_count=None):
    rng = np.random.default_rng(seed)
    row_count, column_count = row_count or rng.integers(2, 120), rng.choice([1, 2, 3, 8, 40])
    rows = rng.standard_t(rng.choice([2, 30]), (row_count, column_count))
    if rng.random() < 0.4:
        rows = rows[rng.integers(1 + row_count // 2, size=row_count)]
    if rng.random() < 0.2:
        rows = rows.round()
    if rng.random() < 0.2:
        rows[::3] += 10.0 ** rng.integers(1, 8)
    unit = 10.0 ** rng.choice([0, -9, 9])
    offsets = rng.choice([0, 1e3, -1e7], column_count)
    rows = unit * (rows * rng.uniform(0.1, 2, column_count) + offsets)
    weights = rng.lognormal(0, rng.choice([0.3, 3]), row_count) if rng.random() < 0.5 else None
    nu = rng.choice([10 ** rng.uniform(-3, 0), rng.uniform(0.01, 1), 1.0], p=[0.5, 0.45, 0.05])
    gamma = 10 ** rng.uniform(-4, 3) / column_count
    if rng.random() < 0.2:
        return Problem(rows, weights, nu, Kernel("laplacian", gamma / unit))
    return Problem(rows, weights, nu, Kernel("rbf", gamma / unit**2))


def create_gaussian_problem(row_count, column_count, nu, gamma):
    rows = np.random.default_rng(0).standard_normal((row_count, column_count))
    return Problem(rows, None, nu, Kernel("rbf", gamma))


def record_results(monkeypatch, module, name):
    """Return a list that collects the result of each call to the function `name` of `module`."""
    results, function = [], getattr(module, name)

    def call_and_record(*arguments, **keywords):
        results.append(function(*arguments, **keywords))
        return results[-1]

    monkeypatch.setattr(module, name, call_and_record)
    return results


@pytest.mark.parametrize("seed", range(120))
def test_solve_random_problem_matches_qp_library(seed):
    problem = create_random_problem(seed)
    solution = solve(problem)
    assert solution.certificate.objective == pytest.approx(solve_with_clarabel(problem), rel=1e-6)
    assert_certificate_holds(problem, solution)


@pytest.mark.parametrize("seed", range(16))
def test_solve_large_random_problem_certificate_holds(seed):
    problem = create_random_problem(seed, row_count=4000)
    assert_certificate_holds(problem, solve(problem))


def test_solve_with_screened_rows_certificate_holds(monkeypatch):
    bounds = record_results(monkeypatch, screening, "screen_rows")
    problem = create_gaussian_problem(12_000, 5, 0.08, 0.05)
    assert_certificate_holds(problem, solve(problem))
    assert max(map(np.count_nonzero, bounds)) > 5000


@pytest.mark.parametrize(("nu", "gamma_factor"), [(0.3, 0.3), (0.1, 3)])
def test_solve_one_hot_rows_certificate_holds(nu, gamma_factor, monkeypatch):
    compressed = record_results(monkeypatch, passes, "compress_centers")
    rng = np.random.default_rng(0)
    rows = np.eye(12)[rng.geometric(0.4, (3000, 5)) % 12].reshape(3000, 60)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    problem = Problem(rows, None, nu, Kernel("rbf", gamma_factor / 60))
    assert_certificate_holds(problem, solve(problem))
    assert any(compressed)


def test_solve_with_newton_blocks_certificate_holds(monkeypatch):
    calls = record_results(monkeypatch, working_set, "solve_overlapping_blocks")
    problem = create_gaussian_problem(5000, 2, 0.05, 4.0)
    assert_certificate_holds(problem, solve(problem))
    assert calls


def test_solve_with_low_rank_products_certificate_holds(monkeypatch):
    products = record_results(monkeypatch, sums, "multiply_low_rank")
    problem = create_gaussian_problem(15_500, 1, 0.95, 0.2)
    assert_certificate_holds(problem, solve(problem))
    assert any(product is not None for product in products)


def test_solve_with_gauss_seidel_sweeps_certificate_holds(monkeypatch):
    sweeps = record_results(monkeypatch, working_set, "run_sweeps")
    problem = create_gaussian_problem(6000, 10, 0.05, 1.0)
    solution = solve(problem)
    assert_certificate_holds(problem, solution)
    assert solution.certificate.n_support - solution.certificate.n_bound > 4500
    assert sweeps


@pytest.mark.parametrize(
    ("column_count", "row_count", "nu", "gamma", "objective", "rho", "outside_count"),
    [
        (5, 200, 0.05, 0.05, 0.18936642, None, 5),
        (5, 200, 0.05, 0.2, 0.04325137, None, 0),
        (5, 200, 0.05, 1.0, 0.00689370, None, 0),
        (2, 200, 0.001, 0.5, None, 0.125041, 0),
        (2, 100, 0.2, 0.5, None, 0.201105, None),
    ],
)
def test_solve_matches_reference_values(
    column_count, row_count, nu, gamma, objective, rho, outside_count
):
    certificate = solve(create_gaussian_problem(row_count, column_count, nu, gamma)).certificate
    assert objective in (None, round(certificate.objective, 8))
    assert rho in (None, round(certificate.rho, 6))
    assert outside_count in (None, certificate.n_outside)


@pytest.mark.parametrize(("column_count", "gamma"), [(4, 0.3), (2, 3.0), (10, 0.8)])
def test_solve_row_order_and_thread_count_change_no_bit(column_count, gamma):
    problem = create_gaussian_problem(9000, column_count, 0.1, gamma)
    order = np.random.default_rng(1).permutation(9000)
    with limit_threads(1):
        shuffled = solve(Problem(problem.rows[order], None, 0.1, problem.kernel))
    assert np.array_equal(shuffled.alpha, solve(problem).alpha[order])


@pytest.mark.parametrize("solver", ["exact", "projected_gradient"])
def test_solve_duplicate_counts_equal_repeated_rows(solver):
    distinct = create_gaussian_problem(60, 3, 0.3, 0.4)
    counts = np.random.default_rng(1).integers(1, 5, 60)
    repeated = Problem(distinct.rows.repeat(counts, axis=0), None, 0.3, distinct.kernel)
    actual = solve(Problem(distinct.rows, None, 0.3, distinct.kernel, counts), solver)
    expected = solve(repeated, solver)
    assert actual.alpha == pytest.approx(np.add.reduceat(expected.alpha, counts.cumsum() - counts))
    assert vars(actual.certificate) == pytest.approx(vars(expected.certificate), abs=1e-11)


@pytest.mark.parametrize("gamma", [0.01, 0.5, 5])
def test_solve_unreachable_tolerance_reports_accuracy_reached(gamma):
    certificate = solve(create_gaussian_problem(1500, 2, 0.1, gamma), tol=1e-16).certificate
    assert certificate.duality_gap < 1e-9 * certificate.objective
    assert not certificate.converged


def test_solve_max_iter_returns_feasible_point_within_gap():
    problem = create_gaussian_problem(150, 2, 0.1, 3.0)
    solution = solve(problem, max_iter=1)
    certificate = solution.certificate
    assert not certificate.converged
    assert solution.alpha.sum() == pytest.approx(1)
    assert 0 < certificate.objective - solve_with_clarabel(problem) <= certificate.duality_gap


def test_solve_max_iter_with_screened_rows_reports_exact_violation():
    problem = create_gaussian_problem(12_000, 2, 0.05, 4.0)
    solution = solve(problem, max_iter=1)
    alpha, certificate = solution.alpha, solution.certificate
    f = compute_gram(problem, alpha > 0) @ alpha[alpha > 0]
    violation = f[alpha > 0].max() - f[alpha < problem.upper_bounds].min()
    assert certificate.kkt_violation == pytest.approx(violation, rel=1e-9)
    assert violation > 1e-3 * certificate.rho


def test_solve_max_violation_tightens_result():
    problem = create_gaussian_problem(1000, 10, 0.05, 0.5)
    assert solve(problem).certificate.kkt_violation > 1e-13
    assert solve(problem, max_violation=1e-13).certificate.kkt_violation <= 1e-13


@pytest.mark.parametrize("seed", range(12))
def test_solve_infeasible_initial_alpha_reaches_optimum(seed):
    problem = create_random_problem(seed, row_count=700)
    initial_alpha = np.random.default_rng(seed).normal(0, 0.01, 700)
    assert_certificate_holds(problem, solve(problem, initial_alpha=initial_alpha))


@pytest.mark.parametrize("row_count", [400, 2500])
@pytest.mark.parametrize("nu", [0.05, 0.5])
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "linear"},
        {"kernel": "poly", "gamma": 0.3, "degree": 3, "coef0": 1.0},
        {"kernel": "poly", "gamma": 0.3, "degree": 2, "coef0": -0.5},
        {"kernel": "sigmoid", "gamma": 0.01, "coef0": 0.1},
    ],
)
def test_solve_dot_product_kernel_matches_libsvm(settings, nu, row_count):
    rows = np.random.default_rng(2).standard_normal((row_count, 3)) + 3
    peer = svm.OneClassSVM(nu=nu, tol=1e-8, **settings).fit(rows)
    alpha = peer.dual_coef_[0] / (nu * row_count)
    objective = alpha @ peer.score_samples(peer.support_vectors_) / (2 * nu * row_count)
    kernel = Kernel(settings["kernel"], peer._gamma, peer.degree, peer.coef0)
    certificate = solve(Problem(rows, None, nu, kernel)).certificate
    assert certificate.converged
    assert certificate.objective == pytest.approx(objective, rel=1e-6)


@pytest.mark.parametrize(("row_count", "gamma"), [(300, 0.3), (2000, 2.0)])
def test_solve_precomputed_gram_matches_rbf(row_count, gamma):
    problem = create_gaussian_problem(row_count, 2, 0.1, gamma)
    kernel = Kernel("precomputed", gram=compute_gram(problem))
    solution = solve(Problem(np.arange(row_count, dtype=float)[:, None], None, 0.1, kernel))
    assert_certificate_holds(problem, solution)


@pytest.mark.parametrize("seed", range(6))
def test_solve_poly_kernel_with_low_weight_outliers_converges(seed):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(90, 9)), np.ones(90)
    rows[:5] *= 1000
    weights[:5], weights[5:30] = 1e-15, 1e-6
    solution = solve(Problem(rows, weights, 0.7, Kernel("poly", 0.2, 3, 1.0)))
    assert solution.certificate.converged
    assert solution.trace[-1].step < 100


@pytest.mark.parametrize("seed", range(3))
def test_solve_poly_kernel_with_distant_outliers_converges(seed):
    rng = np.random.default_rng(seed)
    rows = np.vstack((300 * rng.normal(size=(10, 5)), rng.normal(size=(400, 5)) + 3))
    assert solve(Problem(rows, None, 0.2, Kernel("poly", 0.2, 3, 1.0))).certificate.converged


def test_solve_start_with_huge_objective_keeps_gap_valid():
    rows = np.random.default_rng(0).normal(size=(200, 3)) + 3
    rows[0] *= 1e4
    problem, initial_alpha = Problem(rows, None, 0.5, Kernel("poly", 0.3, 3, 1.0)), np.zeros(200)
    expected = solve(problem)
    initial_alpha[1:], initial_alpha[0] = expected.alpha[1:], 0.01
    actual = solve(problem, initial_alpha=initial_alpha).certificate
    assert actual.converged
    assert actual.objective == pytest.approx(expected.certificate.objective, rel=1e-9)


def test_solve_narrow_kernel_on_wide_rows_certificate_holds():
    problem = create_gaussian_problem(4500, 24, 0.7, 0.25)
    assert_certificate_holds(problem, solve(problem))


def test_solve_near_duplicate_rows_needs_few_blocks(monkeypatch):
    blocks = record_results(monkeypatch, newton, "solve_block")
    rng = np.random.default_rng(0)
    rows = rng.poisson(1, (1700, 1)) + 1e-12 * rng.normal(size=(1700, 1))
    problem = Problem(rows, None, 0.03, Kernel("rbf", 4.6))
    assert_certificate_holds(problem, solve(problem))
    assert len(blocks) < 2000


def test_problem_index_outside_gram_raises():
    with pytest.raises(InputError, match=r"shape \(2, 2\)"):
        Problem(np.array([[0.0], [2.0]]), None, 0.5, Kernel("precomputed", gram=np.eye(2)))


def test_solve_linear_kernel_on_centered_rows_is_degenerate():
    problem = Problem(np.random.default_rng(0).normal(size=(200, 2)), None, 0.1, Kernel("linear"))
    with pytest.raises(FitError, match="degenerate"):
        solve(problem)
    assert solve(problem, allow_degenerate=True).certificate.objective == pytest.approx(
        0, abs=1e-12
    )


def test_solve_overflowing_kernel_raises():
    with pytest.raises(FitError, match="overflow"):
        solve(Problem(np.array([[1e9], [2e9]]), None, 0.5, Kernel("poly", degree=40)))
