"""A whole run or benchmark: from a config and its data to a run directory with a report."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.dataset import Dataset
from ocsvm_cli.experiment.evaluation import evaluate_detectors
from ocsvm_cli.experiment.heap import trim_heap
from ocsvm_cli.experiment.manifest import create_manifest
from ocsvm_cli.experiment.plot_data import build_plot_data
from ocsvm_cli.experiment.results import build_results, summarize_training
from ocsvm_cli.experiment.review import build_review_frame
from ocsvm_cli.experiment.sweeps.grid import plan_sweeps
from ocsvm_cli.experiment.sweeps.tables import add_trial_tables, sanitize_file_stem
from ocsvm_cli.experiment.trials.scheduler import TrialScheduler, attach_data
from ocsvm_cli.experiment.trials.trial import Trial
from ocsvm_cli.features.resolution import list_required_columns
from ocsvm_cli.parallel.threads import run_tasks
from ocsvm_cli.progress import Progress
from ocsvm_cli.storage import run_directory as files
from ocsvm_cli.storage.model_file import save_model
from ocsvm_cli.storage.run_lock import RunDirectoryPaths, lock_run_directory
lazy from ocsvm_cli.experiment.benchmarking.plan import plan_benchmark
lazy from ocsvm_cli.experiment.benchmarking.results import build_benchmark_results, iter_splits

type ReportRenderer = Callable[[Path, Progress, files.Results | None], object]


@dataclass(frozen=True)
class OutputOptions:
    """Where a run writes its results."""

    directory: Path | None
    """The value of `--out`."""
    name: str
    """The stem of a directory under outputs/, where `directory` is None."""
    reuse: bool
    """Whether a finished directory under outputs/ with the same identity is this run's too."""
    source: Path
    """The config or data file, which the run must not overwrite."""

    def check_inputs_outside(self, input_paths: Iterable[str]) -> None:
        """Raise `InputError` if `directory` contains `source` or one of `input_paths`."""
        for path in filter(Path.is_file, [self.source, *map(Path, input_paths)]):
            if self.directory and path.resolve().is_relative_to(self.directory.resolve()):
                raise InputError(
                    f"--out {self.directory} holds the input {path}. Choose another directory."
                )


@dataclass(frozen=True)
class RunResult:
    """A finished run or benchmark."""

    run_paths: RunDirectoryPaths
    results: files.Results | files.BenchmarkResults
    reused_trials: int
    """The number of trials that were read from an earlier start."""

    def describe_output(self, *, has_report: bool) -> list[str]:
        """Return the lines that say where the results are."""
        directory, earlier = self.run_paths.directory, self.run_paths.earlier
        lines = []
        if self.reused_trials:
            lines.append(f"Trials reused from an earlier start: {self.reused_trials}.")
        if earlier is not None:
            lines.append(f"The results that were in {directory} are now in {earlier}.")
        if (review := directory / files.REVIEW).exists():
            lines.append(f"To review: fill in `confirmed`, and run again with data.review={review}")
        location = f"Report: {directory / files.REPORT}" if has_report else f"Results: {directory}"
        return [*lines, location]


def plan_trials(config: Config) -> tuple[list[Trial], list[str]]:
    """Return the trials of `config`, and the files that it and they read."""
    if config.benchmark is None:
        trials, paths = list(plan_sweeps(config)), list(config.data.input_paths)
    else:
        trials, paths = plan_benchmark(config, config.benchmark)
    trial_paths = dict.fromkeys(path for each in trials for path in each.config.data.input_paths)
    paths += [path for path in trial_paths if Path(path).is_file()]  # the others fail their trials
    return trials, list(dict.fromkeys(paths))


def run_experiment(
    config: Config,
    dataset: Dataset | None,
    output: OutputOptions,
    *,
    cluster: str | None,
    render_report: ReportRenderer | None,
    progress: Progress,
) -> RunResult:
    """Fit, score, compare, run the trials, store and report: the whole flow of `ocsvm run`.

    `dataset` is `load_dataset(config)`, or None for a benchmark. `cluster` is the address of a Dask
    scheduler for the trials. `render_report` runs before the directory is marked as finished.
    """
    trials, input_paths = plan_trials(config)
    output.check_inputs_outside(input_paths)
    manifest = create_manifest(config, input_paths, dataset.digest if dataset else None)
    name = sanitize_file_stem(output.name)
    with lock_run_directory(output.directory, name, config, manifest, reuse=output.reuse) as paths:
        trial_directories = [paths.work / files.TRIALS, paths.directory / files.TRIALS]
        scheduler = TrialScheduler(progress, cluster, trial_directories)
        results = compute_results(config, dataset, trials, scheduler, paths.work)
        trim_heap()
        computed = results if isinstance(results, files.Results) else None
        # The report takes the rows from memory, so it is drawn while they are written.
        tasks: list[Callable[[], object]] = []
        if render_report is not None:
            tasks.append(partial(render_report, paths.work, progress, computed))
        if computed is not None:
            tasks.append(partial(files.write_rows, paths.work, computed))
        run_tasks(operator.call, tasks)
    return RunResult(paths, results, scheduler.reused_count)


def compute_results(
    config: Config,
    dataset: Dataset | None,
    trials: list[Trial],
    scheduler: TrialScheduler,
    directory: Path | None = None,
) -> files.Results | files.BenchmarkResults:
    """Return the results of `config` and `trials`. Any `directory` gets all but `write_rows`."""
    trials = attach_data(trials, config, dataset, scheduler.progress)
    if dataset is None:
        benchmark = build_benchmark_results(config, trials, scheduler.run_trials(trials))
        if directory is not None:
            files.write_benchmark_results(directory, benchmark)
            files.write_splits(directory, iter_splits(trials))
        return benchmark
    evaluation = evaluate_detectors(config, dataset, scheduler.progress)
    assert evaluation.trained is not None
    plots = {}
    if directory is not None:  # before the tables, which raise the memory's peak
        plots = build_plot_data(evaluation)
        save_model(evaluation.trained.pipeline, directory / files.MODEL)
    trim_heap()
    results = build_results(evaluation, summarize_training(evaluation.trained))
    add_trial_tables(results, config, scheduler.run_trials(trials))
    if directory is not None:
        results.plots.update(plots)
        pipeline = evaluation.scored.pipeline
        if pipeline.kind == "table" and config.threshold.rule == "calibrated":
            columns = list_required_columns(pipeline.feature_specs)
            frame = build_review_frame(evaluation.scored.source, results.scores, columns)
            files.write_review(directory, frame)
        files.write_tables_and_summary(directory, results)
    return results
