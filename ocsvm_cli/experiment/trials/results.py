"""The results of trials as flat rows, with their means over seeds and their tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
lazy from scipy.special import stdtrit

from ocsvm_cli.metrics.ranking import METRICS, SERIES_METRICS

CONFIDENCE = 0.95

type TrialResult = dict[str, Any]
"""JSON scalars by column name. `status` is "ok", or "failed" with the reason under `error`."""


def create_failure(reason: str) -> TrialResult:
    return {"status": "failed", "error": reason}


def group_results(results: Iterable[TrialResult], column: str) -> dict[Any, list[TrialResult]]:
    """Return `results` by their value of `column`, in order of first occurrence."""
    groups = defaultdict(list)
    for result in results:
        groups[result[column]].append(result)
    return groups


def list_metric_names(results: Sequence[TrialResult]) -> list[str]:
    """Return `METRICS`, and those of `SERIES_METRICS` that one of `results` has."""
    return [*METRICS, *(name for name in SERIES_METRICS if any(name in each for each in results))]


def average_results(results: Sequence[TrialResult]) -> TrialResult:
    """Return the mean of each column that all `results` define, or else the first failure."""
    if failures := [result for result in results if result["status"] != "ok"]:
        return failures[0]
    if not results:
        return {}
    means: TrialResult = {}
    for name in results[0]:
        values: list[Any] = [result.get(name) for result in results]
        if len(set(values)) == 1:
            means[name] = values[0]
        elif all(isinstance(value, int | float) for value in values):
            means[name] = all(values) if name == "converged" else float(np.mean(values))
    return means


def summarize_seeds(results: Sequence[TrialResult]) -> TrialResult:
    """Return `average_results`, with each metric's Student's t interval at `CONFIDENCE`."""
    summary, count = average_results(results), len(results)
    if count < 2 or summary["status"] != "ok":
        return summary
    quantile = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2))
    for name in list_metric_names(results):
        if (mean := summary.get(name)) is not None:
            variance = sum((result[name] - mean) ** 2 for result in results) / (count - 1)
            summary[f"{name}_half_width"] = half_width = quantile * (variance / count) ** 0.5
            summary[f"{name}_low"] = max(mean - half_width, 0.0)
            summary[f"{name}_high"] = min(mean + half_width, 1.0)
    return summary


def build_table(results: Sequence[TrialResult], columns: Iterable[str]) -> pl.DataFrame:
    """Return `columns` of `results`, with a null for each absent value."""
    values = {name: [result.get(name) for result in results] for name in columns}
    return pl.DataFrame(values, strict=False)
