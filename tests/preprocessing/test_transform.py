import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from ocsvm_cli.config.model import PreprocessConfig
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.preprocessing.categories import fit_category_encoding
from ocsvm_cli.preprocessing.row_hash import hash_rows
from ocsvm_cli.preprocessing.transform import compute_asinh, fit_preprocessing
from ocsvm_cli.preprocessing.whitening import add_partial_whitening

ROWS = np.random.default_rng(0).standard_normal((41, 4)) @ np.triu(np.ones((4, 4))) + 5


def fit_transform(rows, weights=None, *, categorical=(), whiten=False, **config):
    sample = TrainingData(rows, weights, categorical=categorical).prepare_sample()[0]
    transform = fit_preprocessing(sample, PreprocessConfig(**config))
    return add_partial_whitening(transform, sample, sample.weights) if whiten else transform


def fit_levels(counts):
    codes = np.repeat(np.arange(len(counts), dtype=float), counts)
    return fit_category_encoding(0, codes, np.ones(len(codes)), np.ones(len(codes), int))


def test_scaling_matches_numpy():
    expected = (ROWS - ROWS.mean(0)) / ROWS.std(0)
    np.testing.assert_allclose(fit_transform(ROWS).apply(ROWS), expected)
    low, median, high = np.quantile(ROWS, [0.25, 0.5, 0.75], axis=0)
    robust = fit_transform(ROWS, scale="robust").apply(ROWS)
    np.testing.assert_allclose(robust, (ROWS - median) / (high - low))


@pytest.mark.parametrize("scale", ["zscore", "robust"])
def test_scaling_weights_equal_repeats(scale):
    rows, counts = np.c_[ROWS, np.full(41, 0.1)], np.arange(41) % 3 + 1
    weighted = fit_transform(rows, counts * 7.0, scale=scale)
    repeated = fit_transform(np.repeat(rows, counts, axis=0), scale=scale)
    np.testing.assert_allclose(weighted.apply(rows), repeated.apply(rows), atol=1e-12)


@pytest.mark.parametrize("config", [{}, {"scale": "robust"}, {"pca": 2}])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_constant_column_change_has_same_distance_in_any_unit(config, unit):
    rows = np.c_[ROWS, np.full(41, 3 * unit)]
    transform, changed = fit_transform(rows, **config), rows + 0.01 * unit * np.eye(5)[4]
    distances = np.linalg.norm(transform.apply(changed) - transform.apply(rows), axis=1)
    np.testing.assert_allclose(distances, 10)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_scaling_extreme_magnitudes_gives_same_z_scores(size):
    actual = fit_transform(ROWS * size).apply(ROWS * size)
    np.testing.assert_allclose(actual, fit_transform(ROWS).apply(ROWS))


@pytest.mark.parametrize(("pca", "components"), [(1, 1), (2, 2), (0.9, 0.9), (1.0, 4)])
def test_pca_matches_scikit_learn(pca, components):
    actual = fit_transform(ROWS, scale="none", pca=pca).apply(ROWS)
    expected = PCA(components).fit_transform(ROWS)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(pdist(actual), pdist(expected))


def test_attributed_distances_sum_to_squared_distance():
    rows = np.c_[ROWS, np.arange(41) % 3]
    transform = fit_transform(rows, categorical=(4,), whiten=True)
    differences = transform.apply(rows) - transform.apply(rows[::-1])
    terms = transform.attribute_distances(rows, rows[::-1], np.zeros(rows.shape, bool))
    np.testing.assert_allclose(terms.sum(1), (differences**2).sum(1))


def test_category_rarity_matches_value_worked_by_hand():
    rarities = fit_levels([60, 39, 1]).compute_rarities(np.array([0.0, 1, 2, 99]))
    np.testing.assert_allclose(rarities + 1, np.array([1, 0.79, 0.03, 0.03]) ** -0.5)


def test_category_with_many_equal_levels_adds_no_columns_and_no_rarity():
    encoding, codes = fit_levels([3] * 5000), np.arange(5000.0)
    assert encoding.compute_indicators(codes).shape == (5000, 0)
    np.testing.assert_allclose(encoding.compute_rarities(codes), 0, atol=1e-9)


def test_row_hash_separates_rows_and_ignores_sign_of_zero_and_nan():
    grid = np.stack(np.meshgrid(*[np.arange(-20.0, 20)] * 3), axis=-1).reshape(-1, 3)
    assert len(np.unique(hash_rows(grid))) == len(grid)
    assert hash_rows(np.array([[0.0, np.nan]])) == hash_rows(np.array([[-0.0, -np.nan]]))


def test_compute_asinh_matches_numpy_over_the_range_of_scaled_values():
    values = np.outer([-1, 0, 1], np.logspace(-20, 152, 500))
    np.testing.assert_allclose(compute_asinh(values), np.arcsinh(values), rtol=1e-15, atol=1e-15)
