"""Running the sweeps and the repeats of a config, and adding their tables to its results."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ocsvm_cli.config.schema import Config
from ocsvm_cli.experiment.manifest import list_input_paths
from ocsvm_cli.experiment.sweeps.grid import GridPoint, expand_sweep
from ocsvm_cli.experiment.sweeps.repeats import build_repeat_tables, list_repeat_trials
from ocsvm_cli.experiment.sweeps.tables import build_sweep_tables, sanitize_file_stem
from ocsvm_cli.experiment.trials.job import Trial
from ocsvm_cli.experiment.trials.result import create_failed_result
from ocsvm_cli.experiment.trials.scheduler import TrialScheduler
from ocsvm_cli.storage.run_directory import Results
from ocsvm_cli.storage.schema.summary import SweepSummary


@dataclass(frozen=True)
class TrialPlan:
    """The trials that a config asks for beside its own fit."""

    sweeps: Mapping[str, list[GridPoint]]
    repeats: list[Trial]
    input_paths: list[str]
    """The files of the config and of every trial."""


def build_trial_plan(config: Config, *, validate: bool = True) -> TrialPlan:
    """Expand the sweeps and repeats of `config`. With `validate`, refuse keys without effect."""
    sweeps = {name: expand_sweep(config, name, validate=validate) for name in config.sweep}
    trial_configs = (each for grid in sweeps.values() for point in grid for each in point.configs)
    repeats = [] if sweeps else list_repeat_trials(config)
    # A swept file that does not exist is no input, but a failed trial.
    swept_paths = [path for path in list_input_paths(trial_configs) if Path(path).is_file()]
    return TrialPlan(sweeps, repeats, [*dict.fromkeys([*config.data.input_paths, *swept_paths])])


def run_trial_plan(plan: TrialPlan, scheduler: TrialScheduler, run: Results) -> None:
    """Run every trial of `plan`, and add their tables, summaries and warnings to `run`."""
    if not (plan.sweeps or plan.repeats):  # the scheduler's imports take 0.1 s
        return
    points = [point for grid in plan.sweeps.values() for point in grid]
    trials = [Trial(config) for point in points for config in point.configs]
    results = iter(scheduler.run_trials([*trials, *plan.repeats]))
    for name, grid in plan.sweeps.items():
        grid_results = [
            [create_failed_result(point.error)]
            if point.error
            else list(islice(results, len(point.configs)))
            for point in grid
        ]
        stem, params = sanitize_file_stem(name), list(grid[0].values)
        run.tables.update(build_sweep_tables(stem, grid, grid_results))
        table = run.tables[f"sweep_{stem}"]
        failed_count = int((table["status"] != "ok").sum())
        run.summary["sweeps"][stem] = SweepSummary(params=params, failed=failed_count)
        if table.height > 1 and not failed_count and table.drop(params).n_unique() == 1:
            run.summary["warnings"][f"sweep_{stem}_no_effect"] = (
                f"Every value of {', '.join(params)} gives the same result on these data."
            )
    if plan.repeats:
        repeat_results = list(results)
        run.tables.update(build_repeat_tables(plan.repeats, repeat_results))
        if errors := [result.error for result in repeat_results if result.error]:
            run.summary["warnings"]["repeats_failed"] = (
                f"{len(errors)} of {len(repeat_results)} repeats failed, and their detectors have "
                f"no mean. The first: {errors[0]}"
            )
    run.summary["tables"] = list(run.tables)
