import numpy as np
import polars as pl
import pytest

from ocsvm_cli.experiment.benchmarking.rank_tests import (
    rank_detectors,
    run_friedman_test,
    run_pairwise_tests,
)
from ocsvm_cli.report.benchmark_text import describe_benchmark
from ocsvm_cli.report.figures.benchmark import create_benchmark_figures, find_cliques
from ocsvm_cli.storage.run_directory import BenchmarkResults

DETECTORS = ["a", "b", "c"]


def build_results(values):
    """Return a benchmark's results for `values`, of shape (data sets, detectors)."""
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
    return BenchmarkResults({"benchmark": details}, tables)


def describe_values(values):
    return describe_benchmark(build_results(values))[1]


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


@pytest.mark.parametrize(("dataset_count", "expected_bars"), [(6, [[1, 3]]), (7, [])])
def test_diagram_separates_detectors_only_where_headline_does(dataset_count, expected_bars):
    noise = np.random.default_rng(0).uniform(0, 0.05, (dataset_count, 3))
    results = build_results(noise + np.array([0.6, 0.9, 0.7]))
    assert results.tables["benchmark_friedman"]["critical_difference"][0] < 2  # Nemenyi's would
    lines = next(create_benchmark_figures(results)).figure.axes[0].lines
    assert [list(bar.get_xdata()) for bar in lines[len(DETECTORS) :]] == expected_bars


@pytest.mark.parametrize(
    ("leads", "expected"),
    [
        ({("a", "d"), ("b", "d")}, [(0, 2), (2, 3)]),  # Demšar's example at 10%
        ({("a", "b"), ("a", "d"), ("b", "d"), ("c", "d")}, [(0, 2)]),  # a and c do not differ
    ],
)
def test_cliques_join_every_pair_that_does_not_differ(leads, expected):
    assert find_cliques(["a", "b", "c", "d"], leads) == expected
