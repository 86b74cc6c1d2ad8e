import numpy as np
import pytest

from ocsvm_cli.experiment import evaluation
from ocsvm_cli.experiment.trials.results import create_failure, summarize_seeds


@pytest.mark.parametrize(("has_labels", "expected_count"), [(False, 1), (True, 2)])
def test_undated_series_smooths_once_for_each_detector_that_a_table_shows(
    ocsvm, read, write_rows, monkeypatch, has_labels, expected_count
):
    rows = np.random.default_rng(0).standard_normal((150, 1))
    write_rows("sensor.csv", rows, **({"label": np.arange(150) > 140} if has_labels else {}))
    calls, smooth_scores = [], evaluation.compute_smoothed_scores
    monkeypatch.setattr(
        evaluation, "compute_smoothed_scores", lambda s: calls.append(s) or smooth_scores(s)
    )
    ocsvm("run sensor.csv data.kind=series --out r --no-report")
    assert len(calls) == expected_count
    assert list(read("r/summary.json")["metrics"]) == ["ocsvm", "mahalanobis"] * has_labels


def test_summarize_seeds_gives_means_intervals_and_the_first_failure():
    first = {"status": "ok", "nu": 0.1, "n_support": 3, "converged": True, "auc": 0.5, "recall": 1}
    second = first | {"n_support": 4, "converged": False, "auc": 0.52, "recall": None}
    summary = summarize_seeds([first, second])
    assert (summary["nu"], summary["n_support"], summary["converged"]) == (0.1, 3.5, False)
    half_width = 12.7062 * 0.01  # Student's t with one degree of freedom, times the standard error
    assert summary["auc_high"] == pytest.approx(0.51 + half_width)
    assert "recall" not in summary
    assert summarize_seeds([first, create_failure("a"), create_failure("b")])["error"] == "a"


def test_run_too_many_entities_is_refused_before_any_baseline(ocsvm, write_rows, monkeypatch):
    rows = np.random.default_rng(0).standard_normal((10_001 * 2, 1))
    machines = [f"m{index // 2}" for index in range(len(rows))]
    write_rows("sensors.csv", rows, machine=machines, label=np.arange(len(rows)) % 9 == 0)
    monkeypatch.setattr(evaluation, "predict_with_baseline", None)
    result = ocsvm("run sensors.csv data.kind=series data.entity=machine --no-report", status=2)
    assert "the limit is 10,000" in result.err
