"""What the rank view and the global view see, and that one calibration covers them."""

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from ocsvm_cli import OneClassSVM
from ocsvm_cli.model import samples
from ocsvm_cli.model.score_maps import fit_quantile_map, fit_surprise_map
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.preprocessing.normal_scores import fit_normal_scores


def draw_clustered_rows(row_count, cluster_size, dimension, center):
    rows = np.random.default_rng(dimension).standard_normal((row_count, dimension))
    rows[:cluster_size] = center + 0.1 * rows[:cluster_size]
    return rows


@pytest.mark.parametrize("cluster_size", [40, 100])
@pytest.mark.parametrize(("dimension", "center"), [(3, 6), (5, 6 / 5**0.5), (10, 6 / 10**0.5)])
def test_training_rows_tight_cluster_ranks_first_and_is_named(cluster_size, dimension, center):
    rows = draw_clustered_rows(2000, cluster_size, dimension, center)
    detector = OneClassSVM().fit(rows)
    scores, flagged = detector.anomaly_score(rows), detector.predict(rows) == -1
    # In ten dimensions, one of the Gaussian rows is as far out as the cluster.
    assert scores[:cluster_size].min() > np.sort(scores[cluster_size:])[-1 - dimension // 10]
    assert flagged[:cluster_size].all()
    assert flagged.sum() == 100
    assert f"({cluster_size} rows" in detector.notes_[0]


@pytest.mark.parametrize(("count", "value"), [(20, 0), (100, -999)])
def test_training_rows_equal_rows_within_rate_are_flagged(count, value):
    rows = np.random.default_rng(0).normal([20, 50, 1000], [2, 5, 8], (2000, 3))
    rows[:count] = value
    detector = OneClassSVM().fit(rows)
    scores = detector.anomaly_score(rows)
    assert scores[:count].min() > scores[count:].max()
    assert (detector.predict(rows[:count]) == -1).all()


@pytest.mark.parametrize(("size", "spread"), [(80, 0), (100, 1), (200, 1)])
def test_training_rows_regime_over_rate_hides_no_outlier(size, spread):
    rows = np.random.default_rng(0).standard_normal((1000, 4))
    rows[:size] = 10 + spread * rows[:size]
    rows[-1] = [-7, 7, 0, 0]
    flagged = OneClassSVM().fit_predict(rows) == -1
    assert flagged[-1]
    assert 30 <= flagged.sum() <= 60


def test_training_rows_outside_sample_get_global_view(monkeypatch):
    monkeypatch.setattr(samples, "MAX_FIT_ROWS", 500)
    monkeypatch.setattr(samples, "MAX_CALIBRATION_ROWS", 1000)
    rows = draw_clustered_rows(6000, 180, 4, 5)
    detector = OneClassSVM().fit(rows)
    flagged = detector.predict(rows) == -1
    assert flagged[:180].all()
    assert 0.04 < flagged.mean() < 0.065
    assert "about 180 rows" in detector.notes_[0]


def test_new_rows_value_outside_skewed_range_is_flagged_and_named():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.lognormal(4, 0.8, 3100), rng.poisson(4, 3100), rng.normal(40, 10, 3100)]
    rows[3000:, 0] = -20
    detector, local = (OneClassSVM(views=views).fit(rows[:3000]) for views in ("auto", "local"))
    assert np.mean(detector.predict(rows[3000:]) == -1) >= 0.95
    assert np.mean(local.predict(rows[3000:]) == -1) < 0.5
    assert (detector._model.attribute_rows(rows[3000:])[0].argmax(axis=1) == 0).all()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["local", "rank", "global"]),
        ({"trim": 0}, ["local", "rank"]),
        ({"gamma": 0.5}, ["local"]),
        ({"views": "local"}, ["local"]),
    ],
)
def test_fit_certifies_each_view_that_settings_ask_for(settings, expected):
    rows = np.random.default_rng(0).lognormal(size=(300, 3))
    certificates = OneClassSVM(**settings).fit(rows).certificates_
    assert list(certificates) == expected
    assert all(each.converged for each in certificates.values())


def test_normal_scores_match_scipy_and_increase_past_range():
    rows = np.random.default_rng(0).lognormal(size=(1000, 1))
    transform = fit_normal_scores(TrainingData(rows).prepare_sample()[0])
    expected = norm.ppf((rankdata(rows) - 0.5) / 1000)
    np.testing.assert_allclose(transform.apply(rows)[:, 1], expected, atol=0.12)
    assert (np.diff(transform.apply(np.linspace(-50, 500, 200)[:, None])[:, 1]) > 0).all()


def test_surprise_map_of_exponential_scores_is_identity():
    scores = -np.log1p(-(np.arange(1000) + 0.5) / 1000)
    mapped = fit_surprise_map(7 * scores + 3, np.ones(1000)).map_scores(7 * scores + 3)
    np.testing.assert_allclose(mapped[:950], scores[:950], atol=0.06)


def test_quantile_map_assigns_targets_in_order_of_scores():
    scores, targets = np.array([5.0, 1, 90]), np.array([0.2, 0.3, 0.1])
    mapped = fit_quantile_map(scores, targets, np.ones(3)).map_scores(scores)
    assert mapped.tolist() == [0.2, 0.1, 0.3]


@pytest.mark.parametrize("seed", range(4))
def test_training_rows_skewed_and_integer_columns_name_no_cluster(seed):
    rng = np.random.default_rng(seed)
    rows = np.c_[rng.lognormal(3, 0.8, (3000, 2)), 1 + rng.poisson(2, 3000)]
    assert not any("cluster" in note for note in OneClassSVM().fit(rows).notes_)
