"""A sweep's table, and the table that selects its best setting."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from ocsvm_cli.config.overrides import resolve_key
from ocsvm_cli.experiment.sweeps.grid import GridPoint
from ocsvm_cli.experiment.trials.result import FitStatistics, TrialResult
from ocsvm_cli.metrics.ranking import METRICS, SERIES_METRICS, estimate_mean, list_metric_names
from ocsvm_cli.storage.path_names import format_path_values, is_path_key

SELECTION_CRITERIA = ("validation_auc", "validation_average_precision", "validation_precision")
"""In order: each later one breaks the ties of those before it."""
DATA_KEYS = ("synthetic.", "data.split", "seed", "data.path", "data.test_path")
MAX_FILE_STEM_LENGTH = 120

type Cell = str | float | bool | None
type Row = dict[str, Cell]


def sanitize_file_stem(name: str) -> str:
    """Return `name` with only the characters that are safe in a file name."""
    return re.sub(r"[^\w.-]", "_", name)[:MAX_FILE_STEM_LENGTH]


def build_sweep_tables(
    stem: str, grid: Sequence[GridPoint], results: Sequence[list[TrialResult]]
) -> dict[str, pl.DataFrame]:
    """Return `sweep_STEM` and, with labels, `selection_STEM`. Each point has a result per seed."""
    axes = {
        axis: _convert_axis_values(axis, [point.values[axis] for point in grid])
        for axis in grid[0].values
    }
    rows = [_aggregate_seeds(seed_results) for seed_results in results]
    metric_names = list_metric_names(result.metrics for each in results for result in each)
    columns = ["status", *FitStatistics.model_fields, "n_flagged", *metric_names]
    if any(row.get("n_unscored_anomalies") for row in rows):
        columns.append("n_unscored_anomalies")
    if any(len(point.configs) > 1 for point in grid):
        columns += [f"{metric}_{bound}" for metric in metric_names for bound in ("low", "high")]
    tables = {f"sweep_{stem}": _build_frame(axes, rows, [*columns, "error"])}
    if chosen_indices := _select_best_rows(axes, rows):
        rows = [row | {"chosen": index in chosen_indices} for index, row in enumerate(rows)]
        columns = ["chosen", *SELECTION_CRITERIA, *(f"test_{metric}" for metric in METRICS)]
        tables[f"selection_{stem}"] = _build_frame(axes, rows, columns)
    return tables


def _build_frame(axes: dict[str, list[Cell]], rows: list[Row], columns: list[str]) -> pl.DataFrame:
    values = {name: [row.get(name) for row in rows] for name in columns if name not in axes}
    return pl.DataFrame(axes | values, strict=False)


def _convert_axis_values(axis: str, values: list[object]) -> list[Cell]:
    """Return numbers if all values are numbers, else text. A path is cut to its file's name."""
    if is_path_key(axis):
        return [*format_path_values(values)]
    texts = [value if isinstance(value, str) else json.dumps(value) for value in values]
    for number_type in (int, float):
        with suppress(ValueError):
            return [number_type(text) for text in texts]
    return [*texts]


def _flatten_result(result: TrialResult) -> Row:
    return {
        **result.model_dump(include={"status", "error", "n_flagged"}),
        **(result.fit.model_dump() if result.fit else {}),
        **result.metrics,
        **{f"validation_{name}": value for name, value in result.validation_metrics.items()},
        **{f"test_{name}": value for name, value in result.test_metrics.items()},
    }


def _aggregate_seeds(results: list[TrialResult]) -> Row:
    """Return the means, with intervals for the metrics; or the first failure, if there is one."""
    failures = [result for result in results if result.status != "ok"]
    if failures or len(results) == 1:
        return _flatten_result((failures or results)[0])
    rows = [_flatten_result(result) for result in results]
    means: Row = {"status": "ok", "converged": all(row["converged"] for row in rows)}
    for name in rows[0].keys() - means.keys():
        values = [value for row in rows if isinstance(value := row[name], int | float)]
        if len(values) < len(rows):
            continue
        if name in (*METRICS, *SERIES_METRICS):
            means[name], means[f"{name}_low"], means[f"{name}_high"], _ = estimate_mean(values)
        else:
            means[name] = values[0] if len(set(values)) == 1 else float(np.mean(values))
    return means


def _select_best_rows(axes: dict[str, list[Cell]], rows: list[Row]) -> set[int]:
    """Return the index of the best row for each variant of the data that the sweep has."""
    data_axes = [values for axis, values in axes.items() if resolve_key(axis).startswith(DATA_KEYS)]
    candidates: dict[tuple[Cell, ...], list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        if row["status"] == "ok" and row.get(SELECTION_CRITERIA[0]) is not None:
            candidates[tuple(values[index] for values in data_axes)].append(index)

    def list_criteria(index: int) -> list[float]:
        return [round(float(rows[index][name] or 0), 9) for name in SELECTION_CRITERIA]

    return {max(indices, key=list_criteria) for indices in candidates.values()}
