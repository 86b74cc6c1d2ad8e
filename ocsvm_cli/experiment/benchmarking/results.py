"""The results of a benchmark: each trial, means with intervals, ranks, rank tests and splits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched, compress

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Bools, Floats, Ints
from ocsvm_cli.config.benchmark import BenchmarkConfig
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.benchmarking import rank_tests
from ocsvm_cli.experiment.dataset import load_dataset
from ocsvm_cli.experiment.trials.results import (
    TrialResult,
    average_results,
    build_table,
    create_failure,
    group_results,
    list_metric_names,
    summarize_seeds,
)
from ocsvm_cli.experiment.trials.trial import Trial
from ocsvm_cli.formatting import format_count, format_list
from ocsvm_cli.storage.run_directory import BenchmarkResults
from ocsvm_cli.storage.schema import benchmark as schema

MAX_FAILED_FRACTION = 0.5
"""A detector that fails on more of the data sets is not ranked, so that the others still are."""
COORDINATES = ("protocol", "dataset", "detector", "seed")
COUNT_COLUMNS = ("n_unscored_anomalies", "n_train", "n_test", "n_flagged")


def build_benchmark_results(
    config: Config, trials: Sequence[Trial], results: Sequence[TrialResult]
) -> BenchmarkResults:
    """Return the summary and the tables, from `trials` with their data and their `results`."""
    settings = config.benchmark
    assert settings is not None
    metric_names = list_metric_names([{settings.metric: None}, *results])
    results = [_require_metric(result, settings.metric) for result in results]
    columns = [*COORDINATES, "status", *metric_names, *COUNT_COLUMNS, "error"]
    rows: dict[str, list[TrialResult]] = defaultdict(list)
    warnings = {}
    for protocol, group in group_results(results, "protocol").items():
        protocol_rows, warning = _compare_detectors(group, settings, config.repeats)
        for name, each in protocol_rows.items():
            rows[name] += [{"protocol": protocol} | row for row in each]
        if warning:
            key_suffix, prefix = (f"_{protocol}", f"{protocol}: ") if protocol else ("", "")
            warnings[f"unranked{key_suffix}"] = prefix + warning
    tables = {
        schema.TRIALS_TABLE: build_table(results, columns),
        schema.SUMMARY_TABLE: _build_summary_table(
            rows.pop("means"), metric_names, settings.metric
        ),
        **{name: build_table(each, each[0]) for name, each in rows.items()},
        schema.TIMES_TABLE: build_table(results, [*COORDINATES, "fit_seconds", "score_seconds"]),
    }
    if not settings.protocols:
        tables = {name: table.drop("protocol") for name, table in tables.items()}
    details = schema.BenchmarkDetails(
        metric=settings.metric,
        significance=settings.significance,
        protocols=list(settings.protocols),
        datasets=list(group_results(results, "dataset")),
        detectors=list(settings.detectors),
        seeds=list(config.seeds),
        n_trials=len(results),
        n_failed=sum(result["status"] != "ok" for result in results),
    )
    summary = schema.BenchmarkSummary(
        title=config.title or f"Benchmark on {format_count(len(details['datasets']), 'data set')}",
        description=config.description,
        benchmark=details,
        notes=list(_describe_datasets(trials)),
        warnings=warnings,
        tables=list(tables),
    )
    return BenchmarkResults(summary, tables)


def iter_splits(trials: Sequence[Trial]) -> Iterator[tuple[str, Ints]]:
    """Yield the name and the input row numbers of each side of each split of a file."""
    keys = ["protocol", "dataset", "seed"]
    trials_by_split = {tuple(map(each.coordinates.get, keys)): each for each in trials}
    for key, trial in trials_by_split.items():
        if trial.unsplit is None or trial.config.data.split is None:
            continue
        prefix = "/".join(str(part) for part in key if part is not None)
        with suppress(InputError):  # its trials have failed with this reason
            dataset = load_dataset(trial.config, trial.unsplit)
            for side, table in (("train", dataset.train), ("test", dataset.scored)):
                yield f"{prefix}/{side}", np.asarray(table.input_rows)


def _require_metric(result: TrialResult, metric: str) -> TrialResult:
    """Return `result` if it can be ranked by `metric`, and otherwise a failure without values."""
    if result["status"] != "ok":
        reason = result["error"]
    elif "auc" not in result:
        reason = "The data set has no labels. Set data.label."
    elif metric not in result:
        reason = f"{metric} needs a time series. Set data.kind=series."
    elif result[metric] is None:
        reason = f"{metric} is undefined: the scored rows need both normal rows and anomalies."
    else:
        return result
    return {name: result[name] for name in COORDINATES} | create_failure(reason)


def _compare_detectors(
    results: list[TrialResult], settings: BenchmarkConfig, seed_count: int
) -> tuple[dict[str, list[TrialResult]], str]:
    """Return the rows of one protocol's means and rank tests, and a warning on what is unranked."""
    datasets, detectors = list(group_results(results, "dataset")), list(settings.detectors)
    cells = [summarize_seeds(each) for each in batched(results, seed_count, strict=True)]
    means = np.array([cell.get(settings.metric) for cell in cells], float)
    means = means.reshape(len(datasets), len(detectors))
    is_dataset_ranked, is_detector_ranked = _find_complete_block(means)
    block = np.ix_(is_dataset_ranked, is_detector_ranked)
    ranks = np.full(means.shape, np.nan)
    ranks[block] = rank_tests.rank_detectors(means[block])
    rows = [cell | {"rank": rank} for cell, rank in zip(cells, ranks.flat, strict=True)]
    ranked_datasets = set(compress(datasets, is_dataset_ranked))
    for detector, group in group_results(results, "detector").items():
        by_seed = group_results((r for r in group if r["dataset"] in ranked_datasets), "seed")
        mean = summarize_seeds([average_results(each) for each in by_seed.values()])
        rows.append(mean | {"dataset": schema.MEAN_ROW, "detector": detector})
    tables = {"means": rows}
    names = list(compress(detectors, is_detector_ranked))
    if min(means[block].shape) > 1:
        friedman = rank_tests.run_friedman_test(means[block], settings.significance)
        tables[schema.FRIEDMAN_TABLE] = [friedman]
        tables[schema.PAIRS_TABLE] = [
            {"detector": names[first], "other_detector": names[second]} | test
            for (first, second), test in rank_tests.run_pairwise_tests(means[block]).items()
        ]
    sentences = []
    if unranked := list(compress(detectors, ~is_detector_ranked)):
        sentences.append(
            f"Detectors that failed on most data sets are not ranked: {format_list(unranked)}."
        )
    if unranked := list(compress(datasets, ~is_dataset_ranked)):
        sentences.append(
            "Data sets with a failed trial are left out of the means, the ranks and the tests, "
            f"for every detector alike: {format_list(unranked)}."
        )
    return tables, " ".join(sentences)


def _find_complete_block(means: Floats) -> tuple[Bools, Bools]:
    """Return masks of the data sets and of the detectors to rank, which share no failed trial."""
    is_failed = np.isnan(means)
    is_usable = ~is_failed.all(axis=1)
    is_detector_ranked = is_failed[is_usable].sum(axis=0) <= MAX_FAILED_FRACTION * is_usable.sum()
    return is_usable & ~is_failed[:, is_detector_ranked].any(axis=1), is_detector_ranked


def _build_summary_table(
    rows: list[TrialResult], metric_names: list[str], ranking_metric: str
) -> pl.DataFrame:
    columns = ["protocol", "dataset", "detector", "rank", "mean_rank"]
    for name in metric_names:
        columns += [name, f"{name}_low", f"{name}_high"]
        columns += [f"{name}_half_width"] if name == ranking_metric else []
    rank = pl.col("rank").fill_nan(None)
    mean_rank = rank.mean().over("protocol", "detector")
    rank = pl.when(dataset=schema.MEAN_ROW).then(mean_rank).otherwise(rank)
    return build_table(rows, columns).with_columns(rank=rank, mean_rank=mean_rank)


def _describe_datasets(trials: Sequence[Trial]) -> Iterator[str]:
    """Yield the reader's notes, each once for all files, and name the sets without test rows."""
    sources_by_note = defaultdict(list)
    unsplit_names = []
    trials_by_dataset = {each.coordinates["dataset"]: each for each in trials}
    for name, trial in trials_by_dataset.items():
        if trial.config.data.split is None and not trial.config.has_test_rows:
            unsplit_names.append(name)
        if trial.unsplit is not None:
            table = trial.unsplit.train
            for note in table.notes:
                if note != table.row_count_note:  # the tables count the rows
                    sources_by_note[note.replace(table.source, "\0")].append(table.source)
    for note, sources in sources_by_note.items():
        subject = sources[0] if len(sources) == 1 else f"Each of {format_list(sources, 2)}"
        yield note.replace("\0", subject)
    if unsplit_names:
        yield (
            "Without data.split, these data sets are scored on their training rows: "
            f"{format_list(unsplit_names)}."
        )
