import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ocsvm_cli import OneClassSVM
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.model.fitting import fit_model
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.preprocessing.mean_matching import impute_by_mean_matching

ROWS = np.random.default_rng(0).standard_normal((300, 3))


def remove_cells(rng, rows, fraction):
    return np.where(rng.random(rows.shape) < fraction, np.nan, rows)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"threshold": "boundary"},
        {"kernel": "laplacian"},
        {"pca": 2},
        {"regimes": 2},
        {"scale": "none", "gamma": 0.3},
    ],
)
def test_predict_extreme_or_infinite_value_is_flagged(settings):
    queries = [[1e6, np.nan, 0], [np.inf, 0, 0], [np.nan, -np.inf, 0], [0, np.nan, 0]]
    assert OneClassSVM(**settings).fit(ROWS).predict(queries).tolist() == [-1, -1, -1, 1]


def test_predict_infinity_is_flagged_by_polynomial_kernel():
    detector = OneClassSVM(kernel="poly", scale="none").fit(ROWS + 5)
    assert (detector.predict([[np.inf, 5, 5], [5, -np.inf, 5]]) == -1).all()


def test_predict_row_without_values_warns_and_is_not_normal():
    detector = OneClassSVM().fit(ROWS)
    with pytest.warns(UserWarning, match="1 row with no values"):
        assert detector.predict([[np.nan] * 3, [0, 0, 0]]).tolist() == [-1, 1]
    assert np.isnan(detector.p_value([[np.nan] * 3]))


@pytest.mark.parametrize("preprocess", [{}, {"stretch": False}, {"pca": 3}])
@pytest.mark.parametrize("row_count", [3, 20])
def test_marginal_score_matches_least_squares_over_missing_columns(preprocess, row_count):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((120, 5)) @ rng.standard_normal((5, 5))
    svm = fit_model(TrainingData(rows[:100]), FitConfig(preprocess=preprocess)).model.svms[0]
    queries, missing = rows[100:][:row_count], np.tile(np.arange(5) == 1, (row_count, 1))
    expanded = svm.transform.map_to_features(5) == 1
    matrix = np.eye(5) if svm.transform.matrix is None else svm.transform.matrix
    projection = np.eye(matrix.shape[1]) - np.linalg.pinv(matrix[expanded]) @ matrix[expanded]
    points = svm.transform.apply(queries) @ projection, svm.support_points @ projection
    expected = np.exp(-svm.kernel.gamma * cdist(*points, "sqeuclidean")) @ svm.alpha
    np.testing.assert_allclose(svm.score_rows(queries, None, missing)[1], expected, rtol=1e-6)


def test_score_incomplete_row_is_independent_of_batch():
    rng = np.random.default_rng(0)
    rows = remove_cells(rng, rng.standard_normal((500, 9)), 0.1)
    batch = OneClassSVM().fit(rows[:200]).anomaly_score(rows[200:])
    detector = OneClassSVM().fit(rows[:200])
    single = [detector.anomaly_score(row[None])[0] for row in rows[200:240]]
    np.testing.assert_allclose(single, batch[:40], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("missing_columns", [[0], [2], [0, 1], [1, 2, 3]])
def test_p_values_pattern_unseen_in_training_hold_rate(missing_columns):
    rates = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows = rng.standard_normal((1500, 4))
        rows[:, 1] = rows[:, 0] + 0.1 * rows[:, 1]
        rows[:, 2] = 0.1 * rows[:, 2] + rng.choice([-3, 3], 1500)
        rows[500:, missing_columns] = np.nan
        rates.append(np.mean(OneClassSVM().fit(rows[:500]).predict(rows[500:]) == -1))
    assert 0.03 < np.mean(rates) < 0.07


def test_fit_nearly_empty_column_is_ignored():
    rows = np.c_[ROWS, np.r_[1.0, 2.0, np.full(298, np.nan)]]
    scores = OneClassSVM().fit(rows).anomaly_score([[0, 1, 0, np.nan], [0, 1, 0, 50]])
    assert scores[0] == scores[1]


@pytest.mark.parametrize("categorical", [(), (0,)])
def test_mean_matching_never_copies_anomalous_value(categorical):
    rows = np.c_[np.arange(300) % 5, ROWS]
    rows[0, 0], rows[60:, 0] = 55, np.nan
    sample = impute_by_mean_matching(
        TrainingData(rows, categorical=categorical).prepare_sample()[0], 0
    )
    assert np.count_nonzero(sample.rows[:, 0] == 55) == 1


def test_mean_matching_keeps_relations_spread_and_levels():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((1000, 4))
    rows[:, 1], rows[:, 3] = rows[:, 0] + 0.1 * rows[:, 1], 7.0 * (rows[:, 2] > 0)
    training = TrainingData(remove_cells(rng, rows, 0.15), categorical=(3,))
    sample = impute_by_mean_matching(training.prepare_sample()[0], 0)
    assert np.corrcoef(sample.rows[sample.missing[:, 1], :2].T)[0, 1] > 0.9
    assert sample.rows[sample.missing[:, 2], 2].std() == pytest.approx(1, abs=0.2)
    imputed = sample.rows[sample.missing[:, 3]]
    assert set(imputed[:, 3]) == {0, 7}
    assert np.mean((imputed[:, 2] > 0) == (imputed[:, 3] == 7)) > 0.85


@pytest.mark.parametrize("settings", [{"gamma": 1.0}, {"kernel": "laplacian"}])
def test_boundary_rule_discrete_rows_with_missing_value_are_not_flagged(settings):
    rows, new_rows = np.random.default_rng(0).integers(1, 5, (2, 600, 3)).astype(float)
    new_rows[:, 1] = np.nan
    detector = OneClassSVM(threshold="boundary", **settings).fit(rows)
    assert np.mean(detector.predict(new_rows) == -1) < 0.07
    assert detector.predict([[9.0, np.nan, 2.0]]) == -1


def test_fit_infinity_in_every_row_error_names_feature():
    training = TrainingData(ROWS + np.array([0, np.inf, 0]), feature_names=("a", "ratio", "c"))
    with pytest.raises(InputError, match="infinities are in 'ratio'"):
        fit_model(training, FitConfig())


def test_boundary_rule_incomplete_training_rows_order_has_no_effect():
    rows = remove_cells(np.random.default_rng(1), ROWS, np.array([0, 0.1, 0.1]))
    first, second = (OneClassSVM(threshold="boundary").fit(r) for r in (rows, rows[::-1]))
    np.testing.assert_allclose(first.anomaly_score(rows), second.anomaly_score(rows), atol=1e-6)


def test_fit_incomplete_training_rows_flag_broken_relation():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((1300, 5))
    rows[:, 1] = rows[:, 0] + 0.1 * rows[:, 1]
    rows[1000:, 1] += 0.8
    detector = OneClassSVM().fit(remove_cells(rng, rows[:1000], 0.15))
    assert np.mean(detector.predict(rows[1000:]) == -1) > 0.9  # 0.13 with medians imputed
