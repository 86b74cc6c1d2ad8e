"""The tables of a benchmark: each trial, means with intervals, ranks, rank tests and times."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.benchmark import BenchmarkConfig
from ocsvm_cli.experiment.benchmarking.plan import BenchmarkPlan
from ocsvm_cli.experiment.benchmarking.rank_tests import (
    rank_detectors,
    run_friedman_test,
    run_pairwise_tests,
)
from ocsvm_cli.experiment.sweeps.tables import Row
from ocsvm_cli.experiment.trials.result import TrialResult, create_failed_result
from ocsvm_cli.formatting import format_list
from ocsvm_cli.metrics.ranking import SERIES_METRICS, estimate_mean, list_metric_names
from ocsvm_cli.storage.schema import benchmark as names

MAX_FAILED_FRACTION = 0.5
"""A detector that fails on more of the data sets is not ranked, so that the others still are."""


@dataclass(frozen=True, eq=False)
class ResultGrid:
    """The trials of one protocol."""

    datasets: list[str]
    detectors: list[str]
    values: dict[str, Floats]
    """For each metric, an array (data sets, detectors, seeds); NaN for a failed trial."""
    ranked_datasets: list[int]
    ranked_detectors: list[int]


def build_benchmark_tables(
    plan: BenchmarkPlan, results: Sequence[TrialResult]
) -> tuple[dict[str, pl.DataFrame], dict[str, str]]:
    """Return the tables of `plan`, and warnings on what is not ranked."""
    trial_rows: list[Row] = []
    time_rows: list[Row] = []
    metric_names = list_metric_names([{plan.settings.metric: None}, *(r.metrics for r in results)])
    for entry, result in zip(plan.entries, results, strict=True):
        result = _require_metric(result, plan.settings.metric)
        key: Row = {"protocol": entry.protocol, "dataset": entry.dataset}
        key |= {"detector": entry.detector, "seed": entry.trial.config.seed}
        metrics = result.metrics if result.status == "ok" else {}
        trial_rows.append(
            key
            | {"status": result.status}
            | {name: metrics.get(name) for name in (*metric_names, "n_unscored_anomalies")}
            | result.model_dump(include={"n_train", "n_test", "n_flagged"})
            | {"error": result.error}
        )
        time_rows.append(key | result.model_dump(include={"fit_seconds", "score_seconds"}))
    rows: dict[str, list[Row]] = {names.TRIALS_TABLE: trial_rows}
    warnings = {}
    trials = pl.DataFrame(trial_rows, infer_schema_length=None)
    for (protocol,), group in trials.group_by("protocol", maintain_order=True):
        grid = _build_grid(group, plan.settings.metric, metric_names)
        for name, table_rows in _build_grid_tables(grid, plan.settings).items():
            rows.setdefault(name, []).extend({"protocol": protocol} | row for row in table_rows)
        if warning := _describe_unranked(grid):
            key_suffix, prefix = (f"_{protocol}", f"{protocol}: ") if protocol else ("", "")
            warnings[f"unranked{key_suffix}"] = prefix + warning
    rows[names.TIMES_TABLE] = time_rows
    unused_columns = [] if plan.settings.protocols else ["protocol"]
    tables = {
        name: pl.DataFrame(table_rows, infer_schema_length=None).drop(unused_columns)
        for name, table_rows in rows.items()
    }
    return tables, warnings


def _require_metric(result: TrialResult, metric: str) -> TrialResult:
    if result.status != "ok" or result.metrics.get(metric) is not None:
        return result
    if not result.metrics:
        return create_failed_result("The data set has no labels. Set data.label.")
    if metric in SERIES_METRICS and "vus_pr" not in result.metrics:
        return create_failed_result(f"{metric} needs a time series. Set data.kind=series.")
    return create_failed_result(
        f"{metric} is undefined: the scored rows need both normal rows and anomalies."
    )


def _build_grid(trials: pl.DataFrame, metric: str, metric_names: Sequence[str]) -> ResultGrid:
    """Rank only a complete block, in which every detector has every seed of every data set."""
    datasets, detectors = (
        trials[name].unique(maintain_order=True).to_list() for name in ("dataset", "detector")
    )
    shape = len(datasets), len(detectors), -1
    values = {n: trials[n].cast(pl.Float64).to_numpy().reshape(shape) for n in metric_names}
    is_complete = ~np.isnan(values[metric]).any(axis=2)
    is_usable = is_complete.any(axis=1)
    failed_counts = (~is_complete[is_usable]).sum(axis=0)
    ranked_detectors = np.flatnonzero(failed_counts <= MAX_FAILED_FRACTION * is_usable.sum())
    ranked_datasets = np.flatnonzero(is_complete[:, ranked_detectors].all(axis=1) & is_usable)
    return ResultGrid(
        datasets, detectors, values, ranked_datasets.tolist(), ranked_detectors.tolist()
    )


def _build_grid_tables(grid: ResultGrid, settings: BenchmarkConfig) -> dict[str, list[Row]]:
    block = np.ix_(grid.ranked_datasets, grid.ranked_detectors)
    means = grid.values[settings.metric].mean(axis=2)[block]
    ranks = np.full((len(grid.datasets), len(grid.detectors)), np.nan)
    if means.size:
        ranks[block] = rank_detectors(means)
    tables = {names.SUMMARY_TABLE: _summarize_grid(grid, ranks, settings.metric)}
    if min(means.shape) < 2:
        return tables
    friedman = run_friedman_test(means, settings.significance)
    detectors = [grid.detectors[index] for index in grid.ranked_detectors]
    tables[names.FRIEDMAN_TABLE] = [asdict(friedman)]
    tables[names.PAIRS_TABLE] = [
        {"detector": detectors[first], "other_detector": detectors[second]} | asdict(test)
        for (first, second), test in run_pairwise_tests(means).items()
    ]
    return tables


def _summarize_grid(grid: ResultGrid, ranks: Floats, ranking_metric: str) -> list[Row]:
    """Return a row per data set and detector, then each detector's mean over the ranked sets."""
    rows: list[Row] = []
    for dataset_index, dataset in enumerate([*grid.datasets, names.MEAN_ROW]):
        is_mean_row = dataset == names.MEAN_ROW
        dataset_indices = grid.ranked_datasets if is_mean_row else [dataset_index]
        for detector_index, detector in enumerate(grid.detectors):
            row: Row = {"dataset": dataset, "detector": detector}
            row["rank"] = _compute_mean_rank(ranks[dataset_indices, detector_index])
            row["mean_rank"] = _compute_mean_rank(ranks[grid.ranked_datasets, detector_index])
            for metric in grid.values:
                values = grid.values[metric][dataset_indices, detector_index]
                is_defined = values.size and not np.isnan(values).any()
                estimate = estimate_mean(values.mean(axis=0).tolist()) if is_defined else [None] * 4
                row[metric], row[f"{metric}_low"], row[f"{metric}_high"], half_width = estimate
                if metric == ranking_metric:
                    row[f"{metric}_half_width"] = half_width
            rows.append(row)
    return rows


def _compute_mean_rank(ranks: Floats) -> float | None:
    return float(ranks.mean()) if len(ranks) and not np.isnan(ranks).any() else None


def _describe_unranked(grid: ResultGrid) -> str:
    datasets = [name for i, name in enumerate(grid.datasets) if i not in grid.ranked_datasets]
    detectors = [name for i, name in enumerate(grid.detectors) if i not in grid.ranked_detectors]
    sentences = []
    if detectors:
        sentences.append(
            f"Detectors that failed on most data sets are not ranked: {format_list(detectors)}."
        )
    if datasets:
        sentences.append(
            "Data sets with a failed trial are left out of the means, the ranks and the tests, "
            f"for every detector alike: {format_list(datasets)}."
        )
    return " ".join(sentences)
