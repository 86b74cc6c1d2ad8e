"""The settings and results of two runs, side by side."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ocsvm_cli.config.loading import dump_trial_settings, load_config
from ocsvm_cli.experiment.verification.differences import flatten_keys
from ocsvm_cli.storage import run_directory as files
from ocsvm_cli.storage.results_table import group_by_protocol
from ocsvm_cli.storage.schema.benchmark import SUMMARY_TABLE

type ValuePairs = dict[str, tuple[object, object]]
"""For each dotted key, its value in the first run and in the second."""


def compare_runs(first: Path, second: Path) -> dict[str, ValuePairs]:
    """Return the `settings` in which two run directories differ, and all of their `results`."""
    settings = _join_values(_read_settings(first), _read_settings(second))
    return {
        "settings": {key: pair for key, pair in settings.items() if pair[0] != pair[1]},
        "results": _join_values(_read_main_results(first), _read_main_results(second)),
    }


def _join_values(first: Mapping[str, Any], second: Mapping[str, Any]) -> ValuePairs:
    first, second = flatten_keys(first), flatten_keys(second)
    pairs = {key: (first.get(key), second.get(key)) for key in first | second}
    return {key: pair for key, pair in pairs.items() if any(v not in (None, []) for v in pair)}


def _read_settings(directory: Path) -> Mapping[str, Any]:
    manifest = files.read_finished_manifest(directory)
    config = load_config(directory / files.CONFIG)
    settings = dump_trial_settings(config)
    settings |= config.model_dump(mode="json", include={"sweep", "repeats", "benchmark"})
    if config.benchmark is not None:
        details = files.read_benchmark_results(directory).summary["benchmark"]
        settings["benchmark"] |= {"datasets": details["datasets"], "names": details["detectors"]}
    settings["inputs"] = [f"{entry.name} ({(entry.sha256 or '')[:8]})" for entry in manifest.inputs]
    settings["versions"] = manifest.versions
    return settings


def _read_main_results(directory: Path) -> Mapping[str, Any]:
    if not files.is_benchmark(directory):
        summary = files.read_results(directory).summary
        counts = {key: value for key, value in summary["data"].items() if key.startswith("n_")}
        return {"data": counts, "fit": summary["fit"], "metrics": summary["metrics"]}
    results = files.read_benchmark_results(directory)
    metric = results.summary["benchmark"]["metric"]
    return {
        ".".join(filter(None, (protocol, dataset, detector, metric))): value
        for protocol, table in group_by_protocol(results.tables[SUMMARY_TABLE]).items()
        for dataset, detector, value in table.select("dataset", "detector", metric).iter_rows()
    }
