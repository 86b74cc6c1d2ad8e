import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from ocsvm_cli.metrics.vus_pr import compute_vus_pr, estimate_buffer_length


def generate_series(seed):
    rng = np.random.default_rng(seed)
    is_anomaly = np.convolve(rng.random(2000) < 0.004 * (1 + 4 * seed), np.ones(6), "same") > 0
    is_anomaly[[0, -1]] = seed % 2
    scores = (rng.standard_normal(2000) + 2 * np.roll(is_anomaly, 3)).round(1 + seed)
    scores[: 100 * seed] = np.nan
    return is_anomaly, scores


@pytest.mark.parametrize(
    ("seed", "buffer_length", "expected"),
    [
        (0, 0, 0.1486667763657),
        (0, 125, 0.4974745004042),
        (1, 7, 0.3763228711264),
        (2, 40, 0.7582791269505),
        (3, 300, 0.9756908327286),
    ],
)
def test_vus_pr_equals_values_of_an_independent_implementation(seed, buffer_length, expected):
    assert compute_vus_pr(*generate_series(seed), buffer_length) == pytest.approx(expected, 1e-11)


def test_vus_pr_of_one_anomaly_without_buffer_is_average_precision():
    is_anomaly = np.arange(200) // 20 == 4
    scores = np.random.default_rng(0).standard_normal(200) + is_anomaly
    expected = average_precision_score(is_anomaly, scores)
    assert compute_vus_pr(is_anomaly, scores, 0) == pytest.approx(expected)


@pytest.mark.parametrize(("period", "expected"), [(24, 24), (288, 288), (350, 125), (1e9, 125)])
def test_buffer_length_is_the_period_up_to_a_limit(period, expected):
    assert estimate_buffer_length(np.sin(2 * np.pi * np.arange(20_000) / period)) == expected


def test_benchmark_ranks_a_directory_of_series_by_vus_pr(ocsvm, read, tmp_path):
    (tmp_path / "sets").mkdir()
    (tmp_path / "sets" / "LICENSE").write_text("MIT")
    label = (np.arange(600) // 10 == 45).astype(int)
    times = np.datetime64("2024-01-01T00:00", "ms") + 60_000 * np.arange(600)
    for seed in range(2):
        flow = np.random.default_rng(seed).standard_normal(600) + 4 * label
        pl.DataFrame({"time": times, "flow": flow, "label": label}).write_csv(f"sets/{seed}.csv")
    ocsvm("benchmark sets benchmark.metric=vus_pr benchmark.detectors=ocsvm --out b --no-report")
    ocsvm("run sets/1.csv --out r --no-report")
    scores = read("r/scores.csv")["score"].to_numpy()
    expected = compute_vus_pr(label == 1, scores, estimate_buffer_length(flow))
    assert read("r/summary.json")["metrics"]["ocsvm"]["vus_pr"] == pytest.approx(expected)
    trials = read("b/tables/benchmark.csv")
    assert trials["dataset"].to_list() == [0, 1]
    assert trials["vus_pr"][1] == pytest.approx(expected)
