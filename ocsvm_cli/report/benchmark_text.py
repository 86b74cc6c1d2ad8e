"""A benchmark's findings and display tables, for the terminal and the page alike."""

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
    """Return the findings as sentences. The first is the headline."""
    details = results.summary["benchmark"]
    counts = [
        format_count(len(details[key]), noun)  # type: ignore[literal-required]
        for key, noun in (("datasets", "data set"), ("detectors", "detector"), ("seeds", "seed"))
    ]
    if len(details["protocols"]) > 1:
        counts.append(format_count(len(details["protocols"]), "protocol"))
    failures = f", of which {details['n_failed']:,} failed" if details["n_failed"] else ""
    sentences = [f"{' × '.join(counts)}: {format_count(details['n_trials'], 'trial')}{failures}."]
    for protocol, summary in group_by_protocol(results.tables[names.SUMMARY_TABLE]).items():
        prefix = "" if protocol is None else f"{protocol}: "
        if findings := _describe_ranks(results, protocol, summary):
            sentences.append(prefix + " ".join(findings))
    return sentences


def build_display_tables(results: BenchmarkResults) -> list[DisplayTable]:
    """Return the tables to show: results, means and times, pairwise tests, then failures."""
    summary = results.tables[names.SUMMARY_TABLE]
    tables = [
        *map(_build_results_display, build_results_tables(summary, results.summary["benchmark"]))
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


def _build_results_display(table: ResultsTable) -> DisplayTable:
    columns = []
    for index, heading in enumerate(table.header):
        texts = [row[index].text for row in table.rows]
        values: list[object] = [row[index].value if index else row[0].text for row in table.rows]
        bold_rows = frozenset(i for i, row in enumerate(table.rows) if row[index].is_best)
        columns.append(DisplayColumn(heading, heading, index > 0, values, texts, bold_rows))
    count, footer_count = len(table.rows), len(table.mean_rows)
    return DisplayTable(names.SUMMARY_TABLE, table.title, columns, count, count, footer_count)


def select_protocol_rows(
    results: BenchmarkResults, name: str, protocol: str | None
) -> pl.DataFrame | None:
    """Return the rows of the table `name` for `protocol`, or None if it has none."""
    return group_by_protocol(results.tables[name]).get(protocol) if name in results.tables else None


def _list_names(values: pl.Series) -> str:
    return format_list(values.unique(maintain_order=True).to_list(), 3)


def _describe_ranks(
    results: BenchmarkResults, protocol: str | None, summary: pl.DataFrame
) -> list[str]:
    details = results.summary["benchmark"]
    means = summary.filter(dataset=names.MEAN_ROW).drop_nulls("mean_rank")
    if means.height < 2:
        return []
    best = means.filter(pl.col("mean_rank") == pl.col("mean_rank").min())
    leaders, metric = best["detector"].to_list(), METRIC_TITLES[details["metric"]]
    sentences = [
        f"{metric} ranks {' and '.join(leaders)} first, with a mean rank of "
        f"{best['mean_rank'][0]:.2f}."
    ]
    friedman = select_protocol_rows(results, names.FRIEDMAN_TABLE, protocol)
    pairs = select_protocol_rows(results, names.PAIRS_TABLE, protocol)
    if friedman is None or pairs is None:
        return [*sentences, "The rank tests need at least two data sets."]
    test, level = friedman.row(0, named=True), details["significance"]
    statistic = (
        f"Friedman test on {test['n_datasets']} data sets: χ² = {test['chi_square']:.2f}, "
        f"p = {test['p_value']:.2g}"
    )
    if test["p_value"] > level:
        return [*sentences, f"{statistic}, so no difference is significant."]
    significant = pairs.filter(pl.col("holm_p_value") <= level)
    # Wilcoxon's test is two-sided; the count of wins gives its direction.
    outperformed = [
        *significant.filter(pl.col("wins") > pl.col("losses"), detector=leaders[0])[
            "other_detector"
        ],
        *significant.filter(pl.col("wins") < pl.col("losses"), other_detector=leaders[0])[
            "detector"
        ],
    ]
    return [
        *sentences,
        f"{statistic}.",
        f"In Wilcoxon tests with Holm's correction at {format_percent(level)}, {leaders[0]} is "
        f"better than {', '.join(outperformed) or 'no other detector'}.",
    ]
