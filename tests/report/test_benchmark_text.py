import numpy as np
import polars as pl
import pytest

from ocsvm_cli.experiment.benchmarking.rank_tests import (
    rank_detectors,
    run_friedman_test,
    run_pairwise_tests,
)
from ocsvm_cli.report.benchmark_text import describe_benchmark
from ocsvm_cli.storage.run_directory import BenchmarkResults

DETECTORS = ["a", "b", "c"]


def describe_values(values):
    """Return the headline for `values`, of shape (data sets, detectors)."""
    ranks, datasets = rank_detectors(values), [f"set {index}" for index in range(len(values))]
    summary = [
        {"dataset": dataset, "detector": name, "rank": rank, "mean_rank": mean_rank}
        for dataset, row in zip([*datasets, "mean"], [*ranks, ranks.mean(axis=0)], strict=True)
        for name, rank, mean_rank in zip(DETECTORS, row, ranks.mean(axis=0), strict=True)
    ]
    pairs = [
        {"detector": DETECTORS[first], "other_detector": DETECTORS[second], **test}
        for (first, second), test in run_pairwise_tests(values).items()
    ]
    friedman = [run_friedman_test(values, 0.05)]
    rows = {"benchmark_summary": summary, "benchmark_pairs": pairs, "benchmark_friedman": friedman}
    details = {"metric": "auc", "significance": 0.05, "n_trials": values.size, "n_failed": 0}
    details |= {"datasets": datasets, "detectors": DETECTORS, "seeds": [0]}
    tables = {name: pl.DataFrame(table) for name, table in rows.items()}
    return describe_benchmark(BenchmarkResults({"benchmark": details}, tables))[1]


@pytest.mark.parametrize(
    ("dataset_count", "expected"),
    [
        (6, "too few data sets for any lead to be statistically significant"),
        (7, "Its lead over a, c is statistically significant at 5%."),
    ],
)
def test_clean_sweep_is_significant_from_the_stated_number_of_data_sets(dataset_count, expected):
    noise = np.random.default_rng(0).uniform(0, 0.05, (dataset_count, 3))
    headline = describe_values(noise + np.array([0.6, 0.9, 0.7]))
    assert headline.startswith("b ranks first of 3 detectors by AUC")
    assert f"on {dataset_count} of {dataset_count} data sets" in headline
    assert expected in headline
    assert ("at least 7" in headline) == (dataset_count == 6)


def test_equal_detectors_have_no_significant_lead():
    values = np.random.default_rng(0).uniform(size=(12, 3))
    assert describe_values(values).endswith("Its lead is not statistically significant.")
    values[:, 2] -= 1
    assert "over c is statistically significant at 5%, but its lead" in describe_values(values)
