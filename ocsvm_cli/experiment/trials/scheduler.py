"""Running trials, except those that an interrupted run has already stored."""

import json
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ocsvm_cli.config.benchmark import SVM_DETECTOR
from ocsvm_cli.config.loading import dump_trial_settings
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.experiment.dataset import Dataset, hash_data_settings, load_unsplit_dataset
from ocsvm_cli.experiment.manifest import read_library_version
from ocsvm_cli.experiment.trials.results import TrialResult, create_failure
from ocsvm_cli.experiment.trials.trial import Trial, run_trial
from ocsvm_cli.files import PARTIAL_SUFFIX, hash_json
from ocsvm_cli.parallel.processes import run_jobs, run_jobs_on_threads
from ocsvm_cli.progress import Progress
from ocsvm_cli.version import __version__
lazy from ocsvm_cli.experiment.trials.cluster import run_on_cluster

MIN_THREADED_ROWS = 5000
"""From this size on, a fit spends 70% to 90% of its time in compiled code, without the GIL."""


def attach_data(
    trials: Sequence[Trial], config: Config, dataset: Dataset | None, progress: Progress
) -> list[Trial]:
    """Return `trials` with the rows of their files, or with the errors of reading them.

    Each file is read once, and not again if `dataset`, the data of `config`, is from it.
    """
    changes: dict[str, dict[str, Any]] = {}
    if dataset is not None:
        changes[hash_data_settings(config)] = {"unsplit": dataset.unsplit}
    attached = list(trials)
    for index, trial in enumerate(trials):
        progress("Reading data", index / len(trials))
        if not trial.error and (trial.config.data.path or trial.config.data.test_path):
            if (key := hash_data_settings(trial.config)) not in changes:
                try:
                    changes[key] = {"unsplit": load_unsplit_dataset(trial.config)}
                except InputError as error:
                    changes[key] = {"error": str(error)}
            attached[index] = replace(trial, **changes[key])
    return attached


@dataclass
class TrialScheduler:
    """Runs trials on this machine's cores, or on the Dask scheduler at `cluster`."""

    progress: Progress
    cluster: str | None = None
    directories: Sequence[Path] = ()
    """Each result is a JSON file, which is written to the first of these and read from any."""
    reused_count: int = 0

    def run_trials(self, trials: Sequence[Trial]) -> list[TrialResult]:
        """Return the result of each trial of `attach_data`. Equal trials are run once."""
        keys = [trial.error or _compute_key(trial) for trial in trials]
        results, pending = {}, {}
        for key, trial in zip(keys, trials, strict=True):
            if trial.error:
                results[key] = create_failure(trial.error)
            elif stored := results.get(key) or self._read_result(key):
                results[key] = stored
            else:
                pending[key] = trial
        pending_keys = list(pending)
        with closing(self._dispatch_trials(list(pending.values()))) as finished:
            for finished_count, (index, result) in enumerate(finished, start=1):
                results[pending_keys[index]] = result
                self._write_result(pending_keys[index], result)
                self.progress("Running trials", finished_count / len(pending))
        return [results[key] | trial.coordinates for key, trial in zip(keys, trials, strict=True)]

    def _dispatch_trials(self, trials: list[Trial]) -> Generator[tuple[int, TrialResult]]:
        try:
            if trials and self.cluster:
                yield from run_on_cluster(self.cluster, trials)
            elif trials and all(map(_releases_gil, trials)):
                yield from run_jobs_on_threads(run_trial, trials)
            else:
                yield from run_jobs(run_trial, trials)
        except BrokenExecutor:
            raise FitError(
                "A worker process was killed or has crashed, possibly for lack of memory. The "
                "same command resumes; with OCSVM_THREADS=1 it runs one trial at a time."
            ) from None

    def _read_result(self, key: str) -> TrialResult | None:
        """Return the stored result of the trial `key`, unless it is missing, damaged or failed."""
        for directory in self.directories:
            with suppress(OSError, ValueError):
                match result := json.loads((directory / f"{key}.json").read_bytes()):
                    case {"status": "ok", "n_flagged": int()}:
                        self._write_result(key, result)  # it may be from another directory
                        self.reused_count += 1
                        return dict(result)
        return None

    def _write_result(self, key: str, result: TrialResult) -> None:
        if self.directories:
            # No fsync: a file that a power failure truncates only costs its trial again.
            self.directories[0].mkdir(exist_ok=True)
            draft = self.directories[0] / f"{key}{PARTIAL_SUFFIX}"
            draft.write_text(json.dumps(result))
            draft.replace(self.directories[0] / f"{key}.json")


def _compute_key(trial: Trial) -> str:
    """Return a digest of all that decides the result: settings, data and code versions."""
    code = [__version__]
    if trial.detector != SVM_DETECTOR:
        code.append(read_library_version("scikit-learn"))
    if not isinstance(trial.detector, str):
        code.append(trial.detector.code_digest)
    settings = [dump_trial_settings(trial.config), repr(trial.detector), trial.is_benchmark]
    return hash_json(code, settings, trial.unsplit and trial.unsplit.digest)[:32]


def _releases_gil(trial: Trial) -> bool:
    """Whether `trial` is one large fit of the compiled solver."""
    if trial.unsplit is None or trial.is_benchmark or trial.detector != SVM_DETECTOR:
        return False
    table = trial.unsplit.train
    is_single_fit = not table.is_series and table.entities is None
    return is_single_fit and trial.config.solver.name == "exact" and len(table) >= MIN_THREADED_ROWS
