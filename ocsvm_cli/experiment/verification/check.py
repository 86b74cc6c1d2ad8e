"""Running a stored experiment again, and listing each input and value that has changed."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import polars as pl

from ocsvm_cli.config.loading import load_config
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.benchmarking.plan import build_benchmark_plan
from ocsvm_cli.experiment.benchmarking.run import compute_benchmark_results
from ocsvm_cli.experiment.dataset import load_dataset
from ocsvm_cli.experiment.run import compute_run_results
from ocsvm_cli.experiment.sweeps.plan import build_trial_plan
from ocsvm_cli.experiment.trials.scheduler import TrialScheduler
from ocsvm_cli.experiment.verification.differences import (
    Difference,
    compare_frames,
    compare_mappings,
    is_unpolished,
)
from ocsvm_cli.files import hash_file
from ocsvm_cli.progress import Progress
from ocsvm_cli.storage import run_directory as files
from ocsvm_cli.storage.schema.benchmark import TIMES_TABLE
from ocsvm_cli.version import __version__


@dataclass(frozen=True)
class CheckResult:
    """The outcome of `ocsvm check`."""

    changed_inputs: list[str]
    """The names of the files that have changed or have been added."""
    differences: list[Difference]
    hint: str | None = None
    """How to renew the run, if its values differ and another version of ocsvm made it."""

    @property
    def matches(self) -> bool:
        return not (self.changed_inputs or self.differences)

    def build_json(self) -> dict[str, object]:
        """Return the object that `check --json` prints."""
        differences = [
            dict(zip(("file", "place", "stored", "now"), astuple(each), strict=True))
            for each in self.differences
        ]
        changes = {"changed_inputs": self.changed_inputs, "differences": differences}
        return {"same": self.matches, **changes, "hint": self.hint}


def reproduce_run(directory: Path, progress: Progress) -> CheckResult:
    """Run the config in `directory` again with every trial, and compare. Nothing is written."""
    manifest = files.read_finished_manifest(directory)
    config = load_config(directory / files.CONFIG)
    scheduler = TrialScheduler(progress=progress)
    if config.benchmark is not None:
        stored_benchmark = files.read_benchmark_results(directory)
        benchmark_plan = build_benchmark_plan(config)
        changed_inputs = _find_changed_inputs(directory, manifest, benchmark_plan.input_paths)
        recomputed = compute_benchmark_results(config, benchmark_plan, scheduler)
        differences = list(_compare_benchmarks(stored_benchmark, recomputed))
    else:
        stored = files.read_results(directory)
        plan = build_trial_plan(config, validate=False)  # an earlier version allowed any sweep
        paths = plan.input_paths if manifest.has_swept_inputs else config.data.input_paths
        changed_inputs = _find_changed_inputs(directory, manifest, paths)
        try:
            _, results = compute_run_results(config, load_dataset(config), plan, scheduler)
        except InputError as error:
            if not (changed_inputs or _is_other_version(manifest)):
                raise
            differences = [Difference(files.CONFIG, "the run", "finished", f"refused: {error}")]
        else:
            differences = list(_compare_runs(stored, results, config))
    if differences and not changed_inputs and _is_other_version(manifest):
        return CheckResult(changed_inputs, differences, _describe_renewal(directory, manifest))
    return CheckResult(changed_inputs, differences)


def _find_changed_inputs(
    directory: Path, manifest: files.Manifest, paths: Sequence[str]
) -> list[str]:
    """Return the names of the changed and added inputs. Raise `InputError` for a missing one."""
    unmatched = Counter((entry.name, entry.sha256) for entry in manifest.inputs)
    if any(digest is None for _, digest in unmatched):
        raise InputError(f"The run in {directory} read a stream, so it cannot be run again.")
    changed_names = []
    for path in paths:
        key = Path(path).name, hash_file(path)
        if unmatched[key]:
            unmatched[key] -= 1
        elif Path(path).exists():
            changed_names.append(Path(path).name)
    for name, _ in unmatched.elements():
        if name not in changed_names:
            location = next((os.path.relpath(p) for p in paths if Path(p).name == name), name)
            raise InputError(f"The run in {directory} read {location}, which no longer exists.")
    return changed_names


def _is_other_version(manifest: files.Manifest) -> bool:
    return manifest.ocsvm_run_format < files.FORMAT or manifest.versions.get("ocsvm") != __version__


def _describe_renewal(directory: Path, manifest: files.Manifest) -> str:
    which = "an earlier" if manifest.ocsvm_run_format < files.FORMAT else "another"
    renewed = Path(os.path.normpath(directory / ".." / f"{directory.resolve().name}-new"))
    return (
        f"This run was made by {which} version of ocsvm ({manifest.versions.get('ocsvm')}, run "
        f"format {manifest.ocsvm_run_format}), and the changelog lists the results that have "
        f"changed since. To renew the baseline, run `ocsvm run {directory / files.CONFIG} --out "
        f"{renewed}`, then replace {directory} with {renewed}."
    )


def _compare_benchmarks(
    expected: files.BenchmarkResults, actual: files.BenchmarkResults
) -> Iterator[Difference]:
    yield from compare_mappings(
        expected.summary["benchmark"], actual.summary["benchmark"], files.SUMMARY, "benchmark."
    )
    for name, table in expected.tables.items():
        if name != TIMES_TABLE:
            actual_table = actual.tables.get(name, pl.DataFrame())
            yield from compare_frames(table, actual_table, f"{files.TABLES}/{name}.csv")


def _compare_runs(
    expected: files.Results, actual: files.Results, config: Config
) -> Iterator[Difference]:
    summary = {key: value for key, value in expected.summary.items() if key != "tables"}
    yield from compare_mappings(summary, actual.summary, files.SUMMARY)
    fits = [
        expected.summary.get("fit", {}),
        *expected.tables.get("fits", pl.DataFrame()).to_dicts(),
    ]
    unpolished = any(map(is_unpolished, fits))
    yield from compare_frames(expected.scores, actual.scores, files.SCORES, unpolished=unpolished)
    for name, table in expected.tables.items():
        # The exact solver's iterates are no result, and differ between processors.
        if name != "trace" or config.solver.name != "exact":
            file = f"{files.TABLES}/{name}.csv"
            actual_table = actual.tables.get(name, pl.DataFrame())
            yield from compare_frames(table, actual_table, file, unpolished=unpolished)
