import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.covariance import EmpiricalCovariance
from sklearn.neighbors import LocalOutlierFactor

from ocsvm_cli.baselines.builtin import BASELINES
from ocsvm_cli.baselines.detector import BaselineDetector
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.model.training_data import TrainingData

ROWS, NEW_ROWS = np.random.default_rng(0).standard_normal((2, 120, 3)) @ np.triu(np.ones((3, 3)))


def fit_scorer(name, rows=ROWS):
    detector = BaselineDetector(name, FitConfig(preprocess={"scale": "none"}), TrainingData(rows))
    return lambda queries: detector.score(queries).score


def test_mahalanobis_matches_scikit_learn():
    expected = EmpiricalCovariance().fit(ROWS).mahalanobis(NEW_ROWS)
    np.testing.assert_allclose(fit_scorer("mahalanobis")(NEW_ROWS) ** 2, expected)


def test_neighbor_baselines_exclude_the_training_row_itself():
    np.testing.assert_allclose(fit_scorer("knn")(ROWS), np.sort(cdist(ROWS, ROWS))[:, 5])
    np.testing.assert_allclose(fit_scorer("knn")(NEW_ROWS), np.sort(cdist(NEW_ROWS, ROWS))[:, 4])
    expected = -LocalOutlierFactor().fit(ROWS).negative_outlier_factor_
    np.testing.assert_allclose(fit_scorer("lof")(ROWS), expected)


@pytest.mark.parametrize("name", BASELINES)
def test_baseline_ranks_outlier_first_in_any_row_order(name):
    queries = np.vstack([NEW_ROWS[:20], [[9, -9, 9]]])
    scores = fit_scorer(name)(queries)
    assert scores.argmax() == 20
    np.testing.assert_array_equal(scores, fit_scorer(name, ROWS[::-1])(queries))


@pytest.mark.parametrize("name", BASELINES)
def test_baseline_scores_missing_values_infinities_and_categories(name):
    rows = np.c_[ROWS, 1e14 * (np.arange(120) % 2)]
    rows[::7, 0] = np.nan
    queries = np.array([[0, np.nan, 0, 0], [np.inf, 0, 0, 0], [np.nan, 30, -30, 0], [np.nan] * 4])
    training = TrainingData(rows, categorical=(3,))
    p_values = BaselineDetector(name, FitConfig(), training, "folds").score(queries).p_value
    assert (p_values <= 0.05).tolist() == [False, True, True, False]
    assert np.isnan(p_values).tolist() == [False, False, False, True]
