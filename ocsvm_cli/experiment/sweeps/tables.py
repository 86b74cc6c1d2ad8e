"""The tables of sweeps, of their selected settings, and of repeats."""

import re
from collections import defaultdict
from itertools import batched

from ocsvm_cli.config.overrides import resolve_key
from ocsvm_cli.config.schema import Config
from ocsvm_cli.experiment.trials.results import (
    TrialResult,
    build_table,
    group_results,
    list_metric_names,
    summarize_seeds,
)
from ocsvm_cli.metrics.ranking import METRICS
from ocsvm_cli.storage.run_directory import Results

FIT_COLUMNS = (
    *("objective", "rho", "nu", "gamma", "n_rows", "n_support", "n_bound", "n_outside"),
    *("kkt_violation", "duality_gap", "converged"),
)
SELECTION_CRITERIA = ("validation_auc", "validation_average_precision", "validation_precision")
"""In order: each later one breaks the ties of those before it."""
DATA_KEYS = ("synthetic.", "data.split", "seed", "data.path", "data.test_path")
MAX_FILE_STEM_LENGTH = 120


def sanitize_file_stem(name: str) -> str:
    """Return `name` with only the characters that are safe in a file name."""
    return re.sub(r"[^\w.-]", "_", name)[:MAX_FILE_STEM_LENGTH]


def add_trial_tables(run: Results, config: Config, results: list[TrialResult]) -> None:
    """Add the tables, summaries and warnings of the trials of `plan_sweeps` to `run`."""
    if config.sweep:
        for name, group in group_results(results, "sweep").items():
            rows = [summarize_seeds(each) for each in batched(group, config.repeats, strict=True)]
            params = list(config.sweep[name].get_axes(name))
            _add_sweep(run, sanitize_file_stem(name), params, rows, config.repeats)
    elif results:
        _add_repeats(run, results)
    run.summary["tables"] = list(run.tables)


def _add_sweep(
    run: Results, stem: str, params: list[str], rows: list[TrialResult], seed_count: int
) -> None:
    """Add `sweep_STEM` and, with labels, `selection_STEM`."""
    metric_names = list_metric_names(rows)
    columns = [*params, "status", *FIT_COLUMNS, "n_flagged", *metric_names]
    if any(row.get("n_unscored_anomalies") for row in rows):
        columns.append("n_unscored_anomalies")
    if seed_count > 1:
        columns += [f"{metric}_{bound}" for metric in metric_names for bound in ("low", "high")]
    run.tables[f"sweep_{stem}"] = table = build_table(rows, [*columns, "error"])
    failed_count = sum(row["status"] != "ok" for row in rows)
    run.summary["sweeps"][stem] = {"params": params, "failed": failed_count}
    if len(rows) > 1 and not failed_count and table.drop(params).n_unique() == 1:
        message = f"Every value of {', '.join(params)} gives the same result on these data."
        run.summary["warnings"][f"sweep_{stem}_no_effect"] = message
    if chosen_indices := _select_best_rows(params, rows):
        rows = [row | {"chosen": index in chosen_indices} for index, row in enumerate(rows)]
        columns = [*params, "chosen", *SELECTION_CRITERIA, *(f"test_{name}" for name in METRICS)]
        run.tables[f"selection_{stem}"] = build_table(rows, columns)


def _select_best_rows(params: list[str], rows: list[TrialResult]) -> set[int]:
    """Return the index of the best row for each variant of the data that the sweep has."""
    data_params = [name for name in params if resolve_key(name).startswith(DATA_KEYS)]
    candidates = defaultdict(list)
    for index, row in enumerate(rows):
        if row["status"] == "ok" and row.get(SELECTION_CRITERIA[0]) is not None:
            candidates[tuple(row[name] for name in data_params)].append(index)

    def list_criteria(index: int) -> list[float]:
        return [round(rows[index][name] or 0, 9) for name in SELECTION_CRITERIA]

    return {max(indices, key=list_criteria) for indices in candidates.values()}


def _add_repeats(run: Results, results: list[TrialResult]) -> None:
    """Add `repeats`, with a row for each trial, and with labels `repeats_summary`."""
    metric_names = list_metric_names(results)
    means = []
    columns = ["detector", "seed", "status", "n_flagged", *metric_names, "error"]
    run.tables["repeats"] = build_table(results, columns)
    for detector, group in group_results(results, "detector").items():
        summary = summarize_seeds(group)
        for name in metric_names:
            if f"{name}_low" in summary:
                bounds = {"low": summary[f"{name}_low"], "high": summary[f"{name}_high"]}
                means.append({"detector": detector, "metric": name, "mean": summary[name]} | bounds)
    if means:
        run.tables["repeats_summary"] = build_table(means, means[0])
    if errors := [result["error"] for result in results if result["status"] != "ok"]:
        run.summary["warnings"]["repeats_failed"] = (
            f"{len(errors)} of {len(results)} repeats failed, and their detectors have no mean. "
            f"The first: {errors[0]}"
        )
