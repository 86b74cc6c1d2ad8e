"""Running the trials of sweeps, repeats and benchmarks, except those that are already stored."""

from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import dataclass, field

from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.experiment.dataset import DatasetCache
from ocsvm_cli.experiment.trials.job import Trial, TrialJob, run_trial_job
from ocsvm_cli.experiment.trials.result import TrialResult, TrialStore, create_failed_result
from ocsvm_cli.parallel.processes import run_jobs, run_jobs_on_threads
from ocsvm_cli.progress import Progress, skip_progress
lazy from ocsvm_cli.experiment.trials.cluster import run_on_cluster


@dataclass(frozen=True)
class TrialScheduler:
    """Runs trials on this machine's cores, or on the Dask scheduler at `cluster`."""

    store: TrialStore = field(default_factory=TrialStore)
    cluster: str | None = None
    progress: Progress = skip_progress
    datasets: DatasetCache = field(default_factory=DatasetCache)

    def run_trials(self, trials: Sequence[Trial]) -> list[TrialResult]:
        """Return the result of each trial, in order. Equal trials are run once."""
        jobs: dict[str, TrialJob] = {}
        results: dict[str, TrialResult] = {}
        keys = []
        for index, trial in enumerate(trials):
            self.progress("Reading data", index / len(trials))
            try:
                job = TrialJob(trial, self.datasets.load_files(trial.config))
            except InputError as error:
                keys.append(str(error))
                results[keys[-1]] = create_failed_result(str(error))
            else:
                keys.append(job.compute_key())
                jobs[keys[-1]] = job
        results |= {key: result for key in jobs if (result := self.store.read_result(key))}
        pending_keys = [key for key in jobs if key not in results]
        with closing(self._dispatch_jobs([jobs[key] for key in pending_keys])) as finished:
            for finished_count, (index, result) in enumerate(finished, start=1):
                results[pending_keys[index]] = result
                self.store.write_result(pending_keys[index], result)
                self.progress("Running trials", finished_count / len(pending_keys))
        return [results[key] for key in keys]

    def _dispatch_jobs(self, jobs: list[TrialJob]) -> Generator[tuple[int, TrialResult]]:
        if self.cluster and jobs:
            yield from run_on_cluster(self.cluster, jobs)
        elif all(job.releases_gil for job in jobs):
            yield from run_jobs_on_threads(run_trial_job, jobs)
        else:
            try:
                yield from run_jobs(run_trial_job, jobs)
            except BrokenExecutor:
                raise FitError(
                    "A worker process was killed or has crashed, possibly for lack of memory. The "
                    "same command resumes; with OCSVM_THREADS=1 it runs one trial at a time."
                ) from None
