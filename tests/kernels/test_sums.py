"""Each compiled kernel routine, against plain float64 NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from ocsvm_cli.kernels import (
    KERNEL_NAMES,
    Kernel,
    KernelExpansion,
    compute_distances,
    compute_kernel_matrix,
    compute_kernel_sums,
    compute_log_kernel_sums,
    find_nearest_centers,
    passes,
)
from ocsvm_cli.kernels.compiled.loops import merge_clusters
from ocsvm_cli.kernels.low_rank import LOW_RANK_TOLERANCE, multiply_low_rank
from ocsvm_cli.kernels.operator import UNIT_KERNEL, create_operator
from ocsvm_cli.kernels.screening import compute_change_bounds, compute_lower_bounds
from ocsvm_cli.parallel.threads import limit_threads

SEEDS = range(10)
METRICS = {"rbf": "sqeuclidean", "laplacian": "cityblock"}


def create_ill_scaled_rows(seed, row_count):
    """Return a kernel, heavy-tailed rows with an offset and a distant cluster, and weights."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_t(2, (row_count, rng.choice([1, 2, 5, 30])))
    rows[::20] += 10.0 ** rng.integers(1, 8)
    kernel = Kernel("rbf", 10 ** rng.uniform(-2, 1) / rows.shape[1])
    return kernel, rows + rng.choice([0, 1e6]), rng.random(row_count) / row_count


def compute_reference_matrix(kernel, queries, centers):
    if kernel.radial:
        return np.exp(-kernel.gamma * cdist(queries, centers, METRICS[kernel.name]))
    if kernel.name == "precomputed":
        return kernel.gram[queries.astype(int), centers.T.astype(int)]
    products = queries @ centers.T
    affine = kernel.gamma * products + kernel.coef0
    formulas = {"linear": products, "poly": affine**kernel.degree, "sigmoid": np.tanh(affine)}
    return formulas[kernel.name]


@pytest.mark.parametrize("name", KERNEL_NAMES)
@pytest.mark.parametrize("seed", range(6))
def test_matrix_and_sums_any_kernel_and_shape_match_numpy(name, seed):
    rng = np.random.default_rng(seed)
    query_count, center_count = rng.integers(1, [8, 70, 700][seed % 3], 2)
    queries, centers = (rng.normal(size=(n, 1 + seed**3)) for n in (query_count, center_count))
    gram = np.asfortranarray(rng.normal(size=(9, 13)))
    kernel = Kernel(name, 0.3 / queries.shape[1], seed, 0.5, gram)
    if name == "precomputed":
        queries, centers = rng.integers(9, size=(query_count, 1)), rng.integers(13, size=(5, 1))
    expected, weights = compute_reference_matrix(kernel, queries, centers), centers[:, 0] + 0.5
    assert_allclose(compute_kernel_matrix(kernel, queries, centers), expected, 1e-12, 1e-13)
    sums = compute_kernel_sums(kernel, queries, centers, weights)
    assert_allclose(sums, expected @ weights, 1e-12, 1e-11)


@pytest.mark.parametrize(("dtype", "limit", "error"), [("f8", 850, 1e-15), ("f4", 79, 4e-7)])
def test_polynomial_exp_stays_within_error_bound(dtype, limit, error):
    # These squares are exact, so the error is that of the exponential alone.
    rows = (np.arange(int(limit**0.5 * 256))[:, None] / 256).astype(dtype)
    panels = passes.create_panels(rows)
    values = passes.evaluate_matrix(UNIT_KERNEL, rows[:1], panels)[0, : len(rows)]
    assert values[0] == 1
    assert_allclose(values, np.exp2(-(rows[:, 0].astype(float) ** 2)), rtol=error)


@pytest.mark.parametrize("seed", SEEDS)
def test_sums_ill_scaled_rows_do_not_cancel(seed):
    kernel, rows, weights = create_ill_scaled_rows(seed, 1300)
    expected = compute_reference_matrix(kernel, rows, rows) @ weights
    assert_allclose(compute_kernel_sums(kernel, rows, rows, weights), expected, rtol=1e-13)
    assert_allclose(passes.multiply_symmetric(kernel, rows, weights), expected, rtol=1e-13)


def test_symmetric_product_in_several_batches_matches_full_product(monkeypatch):
    monkeypatch.setattr(passes, "MAX_PARTIAL_SUMS", 1)
    kernel, rows, weights = create_ill_scaled_rows(0, 1700)
    expected = compute_reference_matrix(kernel, rows, rows) @ weights
    assert_allclose(passes.multiply_symmetric(kernel, rows, weights), expected, rtol=1e-13)


def test_sums_batch_size_and_thread_count_change_no_bit():
    kernel, rows, weights = create_ill_scaled_rows(1, 3000)
    expected = compute_kernel_sums(kernel, rows, rows, weights)
    with limit_threads(1):
        assert_array_equal(compute_kernel_sums(kernel, rows, rows, weights), expected)
    assert compute_kernel_sums(kernel, rows[77:78], rows, weights) == expected[77]


def test_sums_read_only_or_strided_input_is_accepted():
    kernel, rows, weights = create_ill_scaled_rows(2, 50)
    expected = compute_kernel_sums(kernel, rows, rows, weights)
    rows.flags.writeable = weights.flags.writeable = False
    actual = compute_kernel_sums(kernel, np.asfortranarray(rows), rows, weights)
    assert_array_equal(actual, expected)


@pytest.mark.parametrize(("gamma", "expected"), [(0, 3), (1e-320, 3), (1.7e308, 1)])
def test_sums_extreme_gamma_gives_limit(gamma, expected):
    rows = np.arange(3.0)[:, None]
    assert_allclose(compute_kernel_sums(Kernel("rbf", gamma), rows, rows, np.ones(3)), expected)


@pytest.mark.parametrize(("gamma", "expected"), [(0, 600), (1e-320, 600), (1.7e308, 1)])
def test_sums_extreme_gamma_on_many_columns_gives_limit(gamma, expected):
    rows = np.random.default_rng(0).normal(size=(600, 12))
    assert_allclose(compute_kernel_sums(Kernel("rbf", gamma), rows, rows, np.ones(600)), expected)


def test_sums_mismatched_shapes_raise():
    with pytest.raises(ValueError, match="differ in columns"):
        compute_kernel_sums(Kernel(), np.ones((2, 3)), np.ones((2, 4)), np.ones(2))
    with pytest.raises(ValueError, match="for 2 centers"):
        compute_kernel_sums(Kernel(), np.ones((2, 3)), np.ones((2, 3)), np.ones(1))


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("seed", SEEDS)
def test_log_sums_without_own_term_hold_where_sum_underflows(seed, name):
    kernel, rows, weights = create_ill_scaled_rows(seed, 600)
    kernel, rows[7], weights[::9] = Kernel(name, kernel.gamma), rows[7] + 1e6, 0.0
    exponents = -kernel.gamma * cdist(rows, rows, METRICS[name])
    np.fill_diagonal(exponents, -np.inf)
    log_sums = compute_log_kernel_sums(kernel, rows, rows, weights, self_indices=np.arange(600))
    assert_allclose(log_sums, logsumexp(exponents, axis=1, b=weights), rtol=1e-12)


def test_log_sums_non_finite_queries_give_no_finite_value():
    queries = np.array([[np.nan], [np.inf], [1e200]])
    log_sums = compute_log_kernel_sums(Kernel(), queries, np.zeros((2, 1)), np.ones(2))
    assert_array_equal(log_sums, [np.nan, -np.inf, -np.inf])


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("seed", range(4))
def test_distances_and_nearest_centers_match_scipy(seed, name):
    rows = create_ill_scaled_rows(seed, 601)[1]
    expected = cdist(rows, rows, METRICS[name])
    assert_allclose(compute_distances(Kernel(name), rows, rows), expected, rtol=1e-14)
    np.fill_diagonal(expected, np.inf)
    distances, indices = find_nearest_centers(Kernel(name), rows, rows, np.arange(601))
    assert_allclose(distances, expected.min(axis=1), rtol=1e-14)
    assert_array_equal(indices, expected.argmin(axis=1))


@pytest.mark.parametrize("seed", SEEDS)
def test_lower_bounds_never_exceed_sums(seed):
    kernel, rows, weights = create_ill_scaled_rows(seed, 4000)
    operator, weights = create_operator(kernel, rows, np.arange(4000)), weights[:1500]
    sums = compute_reference_matrix(kernel, rows, rows[:1500]) @ weights
    threshold = max(np.quantile(sums, 0.3), 1e-15)
    bounds = compute_lower_bounds(operator, np.arange(4000), np.arange(1500), weights, threshold)
    assert (bounds <= sums).all()
    assert np.count_nonzero(bounds > threshold) > 0.9 * np.count_nonzero(sums > threshold)


@pytest.mark.parametrize("seed", SEEDS)
def test_change_bound_holds_for_signed_step(seed):
    kernel, rows, weights = create_ill_scaled_rows(seed, 1000)
    step = weights[:600] * np.resize([1, -1], 600)
    operator = create_operator(kernel, rows, np.arange(1000))
    expected = compute_reference_matrix(kernel, rows, rows[:600]) @ step
    for tolerance in 0.0, 1e-6, 1e-2:
        bounds = compute_change_bounds(operator, np.arange(1000), np.arange(600), step, tolerance)
        assert (bounds <= expected).all()


@pytest.mark.parametrize("seed", range(4))
def test_low_rank_sums_hold_for_outliers_and_without_own_term(seed):
    rng = np.random.default_rng(seed)
    rows, weights = rng.standard_normal((60_000, 1 + seed % 2)), rng.random(60_000)
    rows[:100] *= rng.uniform(2, 30, (100, 1))
    kernel = Kernel("rbf", rng.uniform(0.05, 0.3))
    sums = multiply_low_rank(kernel, rows, rows, weights, excluded=np.arange(len(rows)))
    matrix = compute_reference_matrix(kernel, rows[:150], rows)
    np.fill_diagonal(matrix, 0)
    assert_allclose(sums[:150], matrix @ weights, LOW_RANK_TOLERANCE, 1e-200)


def test_low_rank_sums_high_rank_returns_none():
    rows = np.random.default_rng(0).standard_normal((25_000, 6))
    assert multiply_low_rank(Kernel("rbf", 0.5), rows, rows, np.ones(25_000)) is None


@pytest.mark.parametrize("column_count", [1, 7, 300])
def test_float32_rows_keep_scaled_differences(column_count):
    rows = np.random.default_rng(0).normal(size=(101, column_count)) + 1e8
    scaled = create_operator(Kernel("rbf", 0.3), rows, np.arange(101)).fast_table
    assert_allclose(scaled - scaled[0], (rows - rows[0]) * np.sqrt(0.3 / np.log(2)), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_merged_clusters_match_weighted_means(seed):
    rng = np.random.default_rng(seed)
    centers, anchors = rng.normal(size=(200, 3)).astype(np.float32), rng.normal(size=(5, 3))
    weights, labels = rng.random(200), rng.integers(5, size=200)
    means, totals = np.zeros((5, 3)), np.zeros(5)
    merge_clusters(centers, weights, labels, anchors, means, totals)
    memberships = (labels == np.arange(5)[:, None]) * weights
    memberships *= np.exp2(-cdist(anchors, centers, "sqeuclidean"))
    assert_allclose(totals, memberships.sum(axis=1), rtol=1e-13)
    assert_allclose(means, memberships @ centers / totals[:, None], rtol=1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_factored_sums_match_numpy_for_near_and_distant_queries(seed):
    rng = np.random.default_rng(seed)
    centers, weights = rng.normal(size=(601, 12 * 3**seed)), rng.random(601)
    kernel = Kernel("rbf", 50 / centers.shape[1])
    queries = centers[:200] * np.geomspace(0.1, 1e3, 200)[:, None]
    expansion = KernelExpansion(kernel, centers, weights)
    assert expansion.compute_product(queries)[1] > 0
    exponents = -kernel.gamma * cdist(queries, centers, "sqeuclidean")
    np.fill_diagonal(exponents, -np.inf)
    log_sums = compute_log_kernel_sums(kernel, queries, centers, weights, np.arange(200))
    assert_allclose(log_sums, logsumexp(exponents, axis=1, b=weights), rtol=1e-13, atol=1e-12)
    sums = compute_kernel_sums(kernel, queries, centers, weights)
    assert_array_equal([expansion.compute_sums(row[None])[0] for row in queries], sums)
    sums, error = expansion.compute_product(centers, magnitude=0.0)
    assert_allclose(sums, compute_reference_matrix(kernel, centers, centers) @ weights, rtol=error)


def test_factored_sum_of_one_term_is_within_its_reported_error():
    centers, queries = np.zeros((600, 12)), np.zeros((5000, 12))
    centers[0, 0], queries[:, 0] = 0.25, np.linspace(-4, 4, 5000)
    expansion = KernelExpansion(Kernel("rbf", 1.0), centers, np.eye(1, 600)[0])
    sums, error = expansion.compute_product(queries)
    assert 0 < error < 1e-12
    assert_allclose(sums, np.exp(-((queries[:, 0] - 0.25) ** 2)), rtol=error)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (259, 16), (1001, 20), (530, 150), (70, 1100)])
def test_sum_of_single_query_equals_its_sum_in_a_batch(name, shape):
    rng = np.random.default_rng(0)
    centers, queries = rng.normal(size=shape), rng.normal(size=(40, shape[1]))
    expansion = KernelExpansion(Kernel(name, 1 / shape[1]), centers, rng.normal(size=len(centers)))
    sums = [expansion.compute_sums(query[None])[0] for query in queries]
    assert_array_equal(sums, expansion.compute_sums(queries))


def create_one_hot_rows(seed):
    """Return z-scored rare indicators, two dense columns, and a few rows that are far out."""
    rng = np.random.default_rng(seed)
    column_count = rng.choice([40, 130])
    rows = (rng.random((1300, column_count)) < rng.uniform(0.005, 0.2, column_count)).astype(float)
    rows[:, :2] = rng.normal(size=(1300, 2))
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    rows[:9, 5] = 10.0 ** rng.integers(1, 7) + rng.random(9)
    return Kernel("rbf", rng.uniform(0.3, 3) / column_count), rows, rng.random(1300)


@pytest.mark.parametrize("seed", range(5))
def test_sums_over_sparse_centers_match_numpy_in_any_batch(seed, monkeypatch):
    monkeypatch.setattr(passes, "MAX_PARTIAL_SUMS", 0)
    monkeypatch.setattr(passes, "MAX_TASK_COUNT", 8)  # the symmetric product takes four passes
    kernel, rows, weights = create_one_hot_rows(seed)
    sparse = passes.compress_centers(kernel, rows)
    assert sparse is not None
    expected = compute_reference_matrix(kernel, rows, rows) @ weights
    sums = compute_kernel_sums(kernel, rows, rows, weights)
    assert_allclose(sums, expected, rtol=1e-13)
    assert_allclose(passes.multiply_symmetric(kernel, rows, weights, sparse), expected, rtol=1e-13)
    assert compute_kernel_sums(kernel, rows[77:78], rows, weights) == sums[77]
    operator = create_operator(kernel, rows[9:], np.arange(1291))
    estimates = operator.estimate_product(None, np.arange(1291), weights[9:])
    assert_allclose(estimates, compute_kernel_sums(kernel, rows[9:], rows[9:], weights[9:]), 1e-4)


def test_log_sums_over_sparse_centers_hold_for_distant_queries():
    kernel, rows, weights = create_one_hot_rows(0)
    queries = rows[:20] + np.logspace(0, 12, 20)[:, None]
    expected = logsumexp(-kernel.gamma * cdist(queries, rows, "sqeuclidean"), axis=1, b=weights)
    assert_allclose(compute_log_kernel_sums(kernel, queries, rows, weights), expected, rtol=1e-12)


@pytest.mark.parametrize("column_count", [1, 3, 39])
def test_narrow_float32_sums_omit_only_negligible_terms(column_count):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1001, column_count)) / column_count**0.5
    rows[:, 0] = np.linspace(-40, 40, 1001)
    rows, weights = rows.astype(np.float32), rng.random(1001)
    expected = compute_reference_matrix(UNIT_KERNEL, rows, rows) @ weights
    sums = passes.multiply_kernel(UNIT_KERNEL, rows, rows, weights, tolerance=1e-6)
    assert_allclose(sums, expected, rtol=2e-5)
    losses = expected - passes.multiply_kernel(UNIT_KERNEL, rows, rows, weights, tolerance=5.0)
    assert 1e-3 < losses.max() <= 5.0
    assert (losses > -2e-5 * expected).all()
