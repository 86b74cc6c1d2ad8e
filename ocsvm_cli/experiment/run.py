"""A whole run: from a config and its data to a run directory with a report."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.dataset import Dataset
from ocsvm_cli.experiment.evaluation import Evaluation, evaluate_detectors
from ocsvm_cli.experiment.manifest import create_manifest
from ocsvm_cli.experiment.plot_data import build_plot_data
from ocsvm_cli.experiment.results import build_results
from ocsvm_cli.experiment.review import build_review_frame
from ocsvm_cli.experiment.sweeps.plan import TrialPlan, build_trial_plan, run_trial_plan
from ocsvm_cli.experiment.sweeps.tables import sanitize_file_stem
from ocsvm_cli.experiment.trials.result import TrialStore
from ocsvm_cli.experiment.trials.scheduler import TrialScheduler
from ocsvm_cli.experiment.trials.svm_trial import fit_and_score
from ocsvm_cli.features.resolution import list_required_columns
from ocsvm_cli.progress import Progress
from ocsvm_cli.storage import run_directory as files
from ocsvm_cli.storage.model_file import save_model
from ocsvm_cli.storage.run_lock import RunDirectoryPaths, lock_run_directory

type ReportRenderer = Callable[[Path, Progress], None]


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
class RunResult[R = files.Results]:
    """A finished run or benchmark."""

    run_paths: RunDirectoryPaths
    results: R
    reused_trials: int
    """The number of trials that were read from an earlier start."""

    def describe_output(self, *, has_report: bool) -> list[str]:
        """Return the lines that say where the results are."""
        directory, earlier, lines = self.run_paths.directory, self.run_paths.earlier, []
        if self.reused_trials:
            lines.append(f"Trials reused from an earlier start: {self.reused_trials}.")
        if earlier is not None:
            lines.append(f"The results that were in {directory} are now in {earlier}.")
        if (review := directory / files.REVIEW).exists():
            lines.append(f"To review: fill in `confirmed`, and run again with data.review={review}")
        location = f"Report: {directory / files.REPORT}" if has_report else f"Results: {directory}"
        return [*lines, location]


def run_experiment(
    config: Config,
    dataset: Dataset,
    output: OutputOptions,
    *,
    cluster: str | None,
    render_report: ReportRenderer | None,
    progress: Progress,
) -> RunResult:
    """Fit, score, compare, sweep, store and report: the whole flow of `ocsvm run`.

    `dataset` is `load_dataset(config)`. `cluster` is the address of a Dask scheduler for the
    trials. `render_report` runs before the directory is marked as finished.
    """
    plan = build_trial_plan(config)
    output.check_inputs_outside(plan.input_paths)
    manifest = create_manifest(config, plan.input_paths, dataset.digest)
    name, is_calibrated = sanitize_file_stem(output.name), config.threshold.rule == "calibrated"
    with lock_run_directory(output.directory, name, config, manifest, reuse=output.reuse) as paths:
        scheduler = create_scheduler(paths, cluster, progress)
        evaluation, results = compute_run_results(config, dataset, plan, scheduler)
        results.plots.update(build_plot_data(evaluation))
        save_model(evaluation.trained.pipeline, paths.work / files.MODEL)
        files.write_results(paths.work, results)
        if (pipeline := evaluation.trained.pipeline).kind == "table" and is_calibrated:
            columns = list_required_columns(pipeline.feature_specs)
            frame = build_review_frame(evaluation.scored.source, results.scores, columns)
            files.write_review(paths.work, frame)
        if render_report is not None:
            render_report(paths.work, progress)
    return RunResult(paths, results, scheduler.store.reused_count)


def compute_run_results(
    config: Config, dataset: Dataset, plan: TrialPlan, scheduler: TrialScheduler
) -> tuple[Evaluation, files.Results]:
    """Fit, score, compare with the baselines, and run the trials of `plan`. Nothing is drawn."""
    training, scoring = fit_and_score(config, dataset, scheduler.progress)
    evaluation = evaluate_detectors(config, dataset, training, scoring, scheduler.progress)
    results = build_results(evaluation)
    scheduler.datasets.add_dataset(config, dataset)
    run_trial_plan(plan, scheduler, results)
    return evaluation, results


def create_scheduler(
    paths: RunDirectoryPaths, cluster: str | None, progress: Progress
) -> TrialScheduler:
    """Return a scheduler that stores trials in the run directory, and reuses those it finds."""
    store = TrialStore([paths.work / files.TRIALS, paths.directory / files.TRIALS])
    return TrialScheduler(store, cluster, progress)
