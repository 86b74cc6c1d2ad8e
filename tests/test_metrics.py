import numpy as np
import pytest
from sklearn import metrics

from ocsvm_cli.metrics.ranking import compute_metrics


@pytest.mark.parametrize("seed", range(10))
def test_metrics_tied_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(200) < 0.2
    scores = np.round(rng.standard_normal(200) + labels, seed % 3)
    actual = compute_metrics(labels, scores, scores > 1)
    assert actual["auc"] == pytest.approx(metrics.roc_auc_score(labels, scores))
    assert actual["average_precision"] == pytest.approx(
        metrics.average_precision_score(labels, scores)
    )
    assert actual["precision"] == pytest.approx(metrics.precision_score(labels, scores > 1))
    assert actual["recall"] == pytest.approx(metrics.recall_score(labels, scores > 1))
    assert actual["false_alarm_rate"] == pytest.approx(np.mean(scores[~labels] > 1))


def test_precision_at_k_tie_at_rank_k_is_shared():
    labels, scores = np.array([1, 1, 0, 0], bool), np.array([3.0, 2, 2, 1])
    assert compute_metrics(labels, scores, scores > 9)["precision_at_k"] == 0.75


def test_auc_single_class_is_undefined():
    assert compute_metrics(np.zeros(3, bool), np.arange(3.0), np.zeros(3, bool))["auc"] is None


def test_metrics_unscored_anomalies_are_misses():
    labels = np.array([1, 1, 1, 1, 0, 0, 0, np.nan])
    scores = np.array([5, np.nan, np.nan, np.nan, 1, 2, np.nan, 9])
    actual = compute_metrics(labels, scores, scores > 4)
    assert (actual["recall"], actual["auc"], actual["precision"]) == (0.25, 0.25, 1)
    assert actual["n_unscored_anomalies"] == 3


def test_run_anomalies_without_values_lower_the_recall(ocsvm, read, labelled, write_rows):
    labelled[-6:] = np.nan
    write_rows("empty.csv", labelled, label=np.arange(312) // 300)
    ocsvm("run empty.csv --out r --no-report")
    row = read("r/tables/metrics.csv").row(0, named=True)
    assert (row["n_unscored_anomalies"], row["k"]) == (6, 12)
    assert 0.4 < row["auc"] <= 0.5
    assert 0 < row["recall"] <= 0.5
