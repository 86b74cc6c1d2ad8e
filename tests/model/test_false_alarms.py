"""New normal rows are flagged at the stated rate, with the default settings."""

import numpy as np
import pytest

from benchmarks.false_alarms import DISTRIBUTIONS, measure_false_alarms
from ocsvm_cli import OneClassSVM
from ocsvm_cli.model import samples


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_p_values_new_normal_rows_hold_rate_and_fdr(name):
    results = [measure_false_alarms(name, 500, seed) for seed in range(8)]
    rate_at_5, rate_at_1, fdr = np.mean(results, axis=0)
    assert 0.03 < rate_at_5 < 0.065
    assert rate_at_1 < 0.016
    assert fdr < 0.15  # 0.1, and three standard errors of the mean of 8 batches


def test_p_values_100_training_rows_hold_rate():
    batches = np.random.default_rng(0).standard_normal((10, 600, 10))
    rates = [np.mean(OneClassSVM().fit(b[:100]).predict(b[100:]) == -1) for b in batches]
    assert 0.03 < np.mean(rates) < 0.065


@pytest.mark.parametrize(
    "settings", [{}, {"trim": 0}, {"nu": 0.1}, {"gamma": 20}, {"kernel": "laplacian"}]
)
def test_predict_training_rows_flags_about_the_rate(settings):
    rows = np.random.default_rng(0).standard_normal((300, 25))
    assert 0.025 <= np.mean(OneClassSVM(**settings).fit_predict(rows) == -1) <= 0.06


@pytest.mark.parametrize(("row_count", "rate"), [(20, 0.05), (30, 0.05), (100, 0.01)])
def test_predict_outlier_in_smallest_sufficient_table_is_flagged(row_count, rate):
    rows = np.random.default_rng(0).standard_normal((row_count, 3))
    rows[7, 0] = 6
    assert np.flatnonzero(OneClassSVM(rate=rate).fit_predict(rows) == -1).tolist() == [7]


def test_calibration_repeated_table_equals_single_table():
    rows, new_rows = np.random.default_rng(0).standard_normal((2, 400, 5))
    single, repeated = OneClassSVM().fit(rows), OneClassSVM().fit(np.tile(rows, (3, 1)))
    np.testing.assert_allclose(repeated.p_value(new_rows), single.p_value(new_rows), atol=0.003)
    assert repeated.p_value([[9.0] * 5]) == pytest.approx(1 / 401)


def test_fit_large_table_samples_only_with_auto_gamma(monkeypatch):
    monkeypatch.setattr(samples, "MAX_FIT_ROWS", 500)
    rng = np.random.default_rng(0)
    rows = DISTRIBUTIONS["point_mass"](rng, 3000)
    detector = OneClassSVM().fit(rows)
    assert "a sample of" in detector.notes_[-1]
    assert detector.predict([[0, 0, 0]]) == 1
    assert 0.035 < np.mean(detector.predict(DISTRIBUTIONS["point_mass"](rng, 5000)) == -1) < 0.065
    assert OneClassSVM(nu=1, gamma=1).fit(rows).alpha_.all()


@pytest.mark.parametrize("level_counts", [(40, 45, 50), (200, 150, 300)])
def test_p_values_categories_with_many_levels_hold_rate(level_counts):
    batches = np.random.default_rng(0).integers(0, [*level_counts, 10**6], (6, 1600, 4))
    detector = OneClassSVM(categorical=[0, 1, 2])
    rates = [np.mean(detector.fit(b[:600]).predict(b[600:]) == -1) for b in batches]
    assert 0.01 < np.mean(rates) < 0.065


def test_calibration_dependent_categories_count_as_independent_rows():
    rows = np.random.default_rng(0).integers(0, 6, (1000, 1)) + np.array([0, 10, 20])
    detector = OneClassSVM(categorical=[0, 1, 2]).fit(rows)
    assert detector.predict([[1, 11, 21], [1, 12, 23], [7, 11, 21]]).tolist() == [1, -1, -1]


@pytest.mark.parametrize("counts", [[500], [300, 200]])
def test_calibration_few_distinct_rows_with_common_divisor_flags_new_value(counts):
    rows = np.repeat(np.arange(len(counts)), counts)[:, None]
    assert OneClassSVM().fit(rows).predict([[0], [7]]).tolist() == [1, -1]


@pytest.mark.parametrize("seed", [11, 15])
def test_p_value_of_most_frequent_row_counts_its_copies(seed):
    rows = DISTRIBUTIONS["rare_binary"](np.random.default_rng(seed), 1000)
    assert OneClassSVM().fit(rows).p_value(np.zeros((1, 12))) > 0.85
