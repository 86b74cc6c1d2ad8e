"""A benchmark's findings and display tables, for the terminal and the page alike."""

import math
from typing import Any

import polars as pl

from ocsvm_cli.formatting import format_count, format_list, format_percent
from ocsvm_cli.report.display_tables import DisplayColumn, DisplayTable, build_display_table
from ocsvm_cli.storage.results_table import (
    METRIC_TITLES,
    ResultsTable,
    build_results_tables,
    group_by_protocol,
)
from ocsvm_cli.storage.run_directory import BenchmarkResults
from ocsvm_cli.storage.schema import benchmark as names

MEAN_COLUMNS = ("mean_rank", "auc", "average_precision", "precision", "recall", "false_alarm_rate")


def describe_benchmark(results: BenchmarkResults) -> list[str]:
    """Return a sentence on the size of the benchmark, and then the findings of each protocol."""
    details = results.summary["benchmark"]
    detectors = format_count(len(details["detectors"]), "detector")
    datasets = format_count(len(details["datasets"]), "data set")
    seeds = format_count(len(details["seeds"]), "seed")
    size = f"{detectors} on {datasets}, with {seeds}: {format_count(details['n_trials'], 'trial')}"
    failures = f", of which {details['n_failed']:,} failed" if details["n_failed"] else ""
    sentences = [f"{size}{failures}."]
    for protocol, summary in group_by_protocol(results.tables[names.SUMMARY_TABLE]).items():
        ranked = summary.drop_nulls("rank")
        if ranked["detector"].n_unique() > 1:
            prefix = "" if protocol is None else f"{protocol}: "
            sentences.append(prefix + _describe_leader(results, protocol, ranked))
    return sentences


def describe_friedman_tests(results: BenchmarkResults) -> list[str]:
    """Return the statistic of each protocol's test that the detectors' ranks differ at all."""
    return [
        f"{test.get('protocol', 'All detectors')}, Friedman test of equal ranks on "
        f"{test['n_datasets']} data sets: χ² = {test['chi_square']:.2f}, p = {test['p_value']:.2g}."
        for test in results.tables.get(names.FRIEDMAN_TABLE, pl.DataFrame()).to_dicts()
    ]


def build_display_tables(results: BenchmarkResults) -> list[DisplayTable]:
    """Return the tables to show: results, means and times, pairwise tests, then failures."""
    summary, details = results.tables[names.SUMMARY_TABLE], results.summary["benchmark"]
    tables = [
        _build_results_display(table, details["metric"])
        for table in build_results_tables(summary, details)
    ]
    keys = [name for name in ("protocol", "detector") if name in summary.columns]
    times = results.tables[names.TIMES_TABLE].drop_nulls("fit_seconds").group_by(keys)
    seconds = pl.col("fit_seconds", "score_seconds").cast(pl.Float64)
    mean_times = times.agg(seconds.fill_null(0).mean())  # null: scoring is part of the fit's time
    means = summary.filter(dataset=names.MEAN_ROW).select(*keys, *MEAN_COLUMNS, "^.*vus_pr$")
    means = means.join(mean_times, keys, "left", maintain_order="left")
    if means["mean_rank"].is_not_null().any():
        tables.append(build_display_table(names.SUMMARY_TABLE, means))
    if (pairs := results.tables.get(names.PAIRS_TABLE)) is not None:
        tables.append(build_display_table(names.PAIRS_TABLE, pairs))
    failures = results.tables[names.TRIALS_TABLE].filter(status="failed")
    if failures.height:
        rows = [
            [group.height, _list_names(group["dataset"]), _list_names(group["detector"]), error]
            for (error,), group in failures.group_by("error", maintain_order=True)
        ]
        frame = pl.DataFrame(rows, ["trials", "data_sets", "detectors", "reason"], orient="row")
        tables.append(build_display_table(names.TRIALS_TABLE, frame))
    return tables


def _build_results_display(table: ResultsTable, metric: str) -> DisplayTable:
    columns = []
    for index, heading in enumerate(table.header):
        texts = [row[index].text for row in table.rows]
        values: list[object] = [row[index].value if index else row[0].text for row in table.rows]
        bold_rows = frozenset(i for i, row in enumerate(table.rows) if row[index].is_best)
        columns.append(DisplayColumn(heading, heading, index > 0, values, texts, bold_rows))
    name, terms = names.SUMMARY_TABLE, (metric, "mean_rank")
    return DisplayTable(name, table.title, columns, len(table.rows), len(table.mean_rows), terms)


def select_protocol_rows(
    results: BenchmarkResults, name: str, protocol: str | None
) -> list[dict[str, Any]]:
    """Return the rows of the table `name` for `protocol`; none if there is no such table."""
    rows = results.tables.get(name, pl.DataFrame()).to_dicts()
    return [row for row in rows if row.get("protocol") == protocol]


def list_significant_leads(results: BenchmarkResults, protocol: str | None) -> set[tuple[str, str]]:
    """Return each (better, worse) pair that both Friedman's test and Wilcoxon's separate."""
    level, leads = results.summary["benchmark"]["significance"], set()
    friedman_tests = select_protocol_rows(results, names.FRIEDMAN_TABLE, protocol)
    if any(test["p_value"] <= level for test in friedman_tests):
        for test in select_protocol_rows(results, names.PAIRS_TABLE, protocol):
            # Wilcoxon's test is two-sided; the count of wins gives its direction.
            if test["holm_p_value"] <= level and test["wins"] != test["losses"]:
                pair = test["detector"], test["other_detector"]
                leads.add(pair if test["wins"] > test["losses"] else pair[::-1])
    return leads


def _list_names(values: pl.Series) -> str:
    return format_list(values.unique(maintain_order=True).to_list(), 3)


def _describe_leader(results: BenchmarkResults, protocol: str | None, ranked: pl.DataFrame) -> str:
    """Say who has the best mean rank, and whether that is significant."""
    details, rank = results.summary["benchmark"], pl.col("rank")
    best = ranked.filter(pl.col("mean_rank") == pl.min("mean_rank"))
    leader, *tied = best["detector"].unique(maintain_order=True)
    rows = ranked.remove(dataset=names.MEAN_ROW)
    dataset_count, detector_count = rows["dataset"].n_unique(), rows["detector"].n_unique()
    win_count = rows.filter(rank == rank.min().over("dataset"), detector=leader).height
    text = (
        f"{leader} ranks first of {detector_count} detectors by {METRIC_TITLES[details['metric']]}"
        f"{f', in a tie with {", ".join(tied)}' if tied else ''}: it is best or equal best on "
        f"{win_count:,} of {format_count(dataset_count, 'data set')}."
    )
    # Wilcoxon's smallest p-value is 2 / 2**n, and Holm multiplies it by the number of pairs.
    level = details["significance"]
    min_dataset_count = math.ceil(1 + math.log2(math.comb(detector_count, 2) / level))
    if dataset_count < min_dataset_count:
        return (
            f"{text} That is too few data sets for any lead to be statistically significant: "
            f"Wilcoxon tests of {detector_count} detectors need at least {min_dataset_count}."
        )
    leads = list_significant_leads(results, protocol)
    detectors = rows["detector"].unique(maintain_order=True)
    if not (beaten := [name for name in detectors if (leader, name) in leads]):
        return f"{text} Its lead is not statistically significant."
    others = [name for name in detectors if name not in {leader, *beaten}]
    exception = f", but its lead over {', '.join(others)} is not" if others else ""
    significance = f"statistically significant at {format_percent(level)}"
    return f"{text} Its lead over {', '.join(beaten)} is {significance}{exception}."
