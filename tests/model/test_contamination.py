"""Training rows that hold anomalies."""

import numpy as np
import pytest

from benchmarks.false_alarms import OUTLIERS, draw_directions
from ocsvm_cli import OneClassSVM
from ocsvm_cli.model.separated_rows import (
    BLOCK_FRACTIONS,
    count_rows_beyond_gap,
    find_separated_rows,
)
from ocsvm_cli.model.training_data import TrainingData


def compute_flagged_fraction(detector, rows):
    return np.mean(detector.predict(rows) == -1)


@pytest.mark.parametrize("kind", OUTLIERS)
@pytest.mark.parametrize("dimension", [2, 5, 20])
def test_fit_scattered_outliers_leave_reference(kind, dimension):
    rng = np.random.default_rng(dimension)
    rows = np.vstack([rng.standard_normal((900, dimension)), OUTLIERS[kind](rng, 100, dimension)])
    detector = OneClassSVM().fit(rows)
    assert compute_flagged_fraction(detector, OUTLIERS[kind](rng, 500, dimension)) > 0.9
    assert compute_flagged_fraction(detector, rng.standard_normal((2000, dimension))) < 0.08
    assert "clearly apart" in detector.notes_[0]


@pytest.mark.parametrize("cluster_size", [0, 5, 20, 60, 150])
def test_fit_far_cluster_hides_no_other_anomaly(cluster_size):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((1000, 3))
    rows[:cluster_size] = 8 + 0.05 * rows[:cluster_size]
    detector = OneClassSVM().fit(rows)
    assert compute_flagged_fraction(detector, 6 * draw_directions(rng, 200, 3)) >= 0.95
    members_flagged = compute_flagged_fraction(detector, 8 + 0.05 * rng.standard_normal((100, 3)))
    notes = " ".join(detector.notes_)
    assert (f"({cluster_size} rows" in notes) == (cluster_size > 0)
    if "learnt as normal" in notes:  # so that they take no more than half of the rate
        assert members_flagged * cluster_size / 1000 < 0.025
    else:
        assert members_flagged == 1


@pytest.mark.parametrize("row_count", [100, 300])
def test_fit_level_with_larger_values_stays_in_reference_without_its_outlier(row_count):
    removed = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        levels = rng.choice(3, row_count, p=[0.82, 0.09, 0.09])
        amounts = np.array([30, 200, 900])[levels] * rng.lognormal(0, 0.3, row_count)
        rows = np.c_[levels, amounts, rng.standard_normal(row_count)]
        rows[0] = [2, 1e6, 0]
        sample = TrainingData(rows, categorical=(0,)).prepare_sample()[0]
        removed += sample.source_indices[find_separated_rows(sample)[0]].tolist()
    assert removed.count(0) >= 8
    assert len(removed) - removed.count(0) < 0.01 * 10 * row_count


def test_fit_mostly_zero_heavy_tailed_columns_stay_in_reference():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        rows = rng.lognormal(3, 2, (800, 3)) * (rng.random((800, 3)) < 0.1)
        assert len(find_separated_rows(TrainingData(rows).prepare_sample()[0])[0]) <= 2


def test_fit_one_typing_error_keeps_its_column_sensitive():
    rows = np.random.default_rng(0).standard_normal((400, 3))
    rows[7, 0] = 1e9
    assert (OneClassSVM().fit(rows).predict([[6, 0, 0], rows[7]]) == -1).all()


def test_fit_given_trim_leaves_out_that_fraction():
    rows = np.random.default_rng(0).standard_normal((400, 3))
    rows[:60] = 8 + 0.05 * rows[:60]
    detector = OneClassSVM(trim=0.15).fit(rows)
    assert "60 rows" in detector.notes_[0]
    assert compute_flagged_fraction(detector, rows[:60] + 0.01) == 1


@pytest.mark.parametrize("tail_index", [0.2, 1, 3])
def test_gap_test_pareto_tail_rarely_rejects_and_finds_planted_gap(tail_index):
    samples = -np.sort(-(np.random.default_rng(0).random((200, 1000)) ** -tail_index))
    counts = [count_rows_beyond_gap(sample, 250, BLOCK_FRACTIONS) for sample in samples]
    assert np.count_nonzero(counts) <= 4
    samples[0, :40] *= 3**tail_index
    assert count_rows_beyond_gap(samples[0], 250, BLOCK_FRACTIONS) == 40
