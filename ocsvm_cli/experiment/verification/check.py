"""Running a stored experiment again, and listing each input and value that has changed."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ocsvm_cli.config.loading import load_config
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.dataset import load_dataset
from ocsvm_cli.experiment.run import compute_results, plan_trials
from ocsvm_cli.experiment.trials.scheduler import TrialScheduler
from ocsvm_cli.experiment.verification.differences import Difference, compare_results
from ocsvm_cli.files import hash_file
from ocsvm_cli.progress import Progress
from ocsvm_cli.storage import run_directory as files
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
        keys = "file", "place", "stored", "now"
        differences = [dict(zip(keys, each, strict=True)) for each in self.differences]
        changes = {"changed_inputs": self.changed_inputs, "differences": differences}
        return {"same": self.matches, **changes, "hint": self.hint}


def reproduce_run(directory: Path, progress: Progress) -> CheckResult:
    """Run the config in `directory` again with every trial, and compare. Nothing is written."""
    manifest = files.read_finished_manifest(directory)
    config = load_config(directory / files.CONFIG)
    is_benchmark = config.benchmark is not None
    stored = (files.read_benchmark_results if is_benchmark else files.read_results)(directory)
    trials, paths = plan_trials(config)
    paths = paths if manifest.has_swept_inputs else list(config.data.input_paths)
    changed_inputs = _find_changed_inputs(directory, manifest, paths)
    is_other_version = manifest.ocsvm_run_format < files.FORMAT
    is_other_version |= manifest.versions.get("ocsvm") != __version__
    try:
        dataset = None if is_benchmark else load_dataset(config)
        results = compute_results(config, dataset, trials, TrialScheduler(progress))
        differences = list(compare_results(stored, results, config))
    except InputError as error:
        if not (changed_inputs or is_other_version):
            raise
        differences = [Difference(files.CONFIG, "the run", "finished", f"refused: {error}")]
    if differences and not changed_inputs and is_other_version:
        return CheckResult(changed_inputs, differences, _describe_renewal(directory, manifest))
    return CheckResult(changed_inputs, differences)


def _find_changed_inputs(
    directory: Path, manifest: files.Manifest, paths: Sequence[str]
) -> list[str]:
    """Return the names of the changed and added inputs. Raise `InputError` for a missing one."""
    stored = Counter((entry.name, entry.sha256) for entry in manifest.inputs)
    if any(digest is None for _, digest in stored):
        raise InputError(f"The run in {directory} read a stream, so it cannot be run again.")
    current = Counter((Path(path).name, hash_file(path)) for path in paths if Path(path).exists())
    changed_names = [name for name, _ in (current - stored).elements()]
    for name, _ in stored - current:
        if name not in changed_names:
            location = next((os.path.relpath(p) for p in paths if Path(p).name == name), name)
            raise InputError(f"The run in {directory} read {location}, which no longer exists.")
    return changed_names


def _describe_renewal(directory: Path, manifest: files.Manifest) -> str:
    which = "an earlier" if manifest.ocsvm_run_format < files.FORMAT else "another"
    renewed = Path(os.path.normpath(directory / ".." / f"{directory.resolve().name}-new"))
    return (
        f"This run was made by {which} version of ocsvm ({manifest.versions.get('ocsvm')}, run "
        f"format {manifest.ocsvm_run_format}), and the changelog lists the results that have "
        f"changed since. To renew the baseline, run `ocsvm run {directory / files.CONFIG} --out "
        f"{renewed}`, then replace {directory} with {renewed}."
    )
