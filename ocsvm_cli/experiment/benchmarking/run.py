"""A whole benchmark: from its config to a run directory with the results table and a report."""

from collections import defaultdict
from collections.abc import Iterator

from ocsvm_cli.arrays import Ints
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.benchmarking.plan import BenchmarkPlan, build_benchmark_plan
from ocsvm_cli.experiment.benchmarking.tables import build_benchmark_tables
from ocsvm_cli.experiment.dataset import DatasetCache
from ocsvm_cli.experiment.manifest import create_manifest
from ocsvm_cli.experiment.run import OutputOptions, ReportRenderer, RunResult, create_scheduler
from ocsvm_cli.experiment.sweeps.tables import sanitize_file_stem
from ocsvm_cli.experiment.trials.scheduler import TrialScheduler
from ocsvm_cli.formatting import format_count, format_list
from ocsvm_cli.progress import Progress
from ocsvm_cli.storage import run_directory as files
from ocsvm_cli.storage.run_lock import lock_run_directory
from ocsvm_cli.storage.schema.benchmark import TRIALS_TABLE, BenchmarkDetails, BenchmarkSummary
from ocsvm_cli.tables.split import draw_split
from ocsvm_cli.tables.table import Table


def run_benchmark(
    config: Config,
    output: OutputOptions,
    *,
    cluster: str | None,
    render_report: ReportRenderer | None,
    progress: Progress,
) -> RunResult[files.BenchmarkResults]:
    """Run every trial of `config.benchmark`, then store and report: all of `ocsvm benchmark`.

    The other arguments are those of `run_experiment`.
    """
    plan = build_benchmark_plan(config)
    output.check_inputs_outside(plan.input_paths)
    class_paths = [each.class_path or "" for each in plan.settings.detectors.values()]
    libraries = ["pyod"] if any(path.startswith("pyod.") for path in class_paths) else []
    manifest = create_manifest(config, plan.input_paths, extra_libraries=libraries)
    name = sanitize_file_stem(output.name)
    with lock_run_directory(output.directory, name, config, manifest, reuse=output.reuse) as paths:
        scheduler = create_scheduler(paths, cluster, progress)
        results = compute_benchmark_results(config, plan, scheduler)
        files.write_benchmark_results(paths.work, results)
        files.write_splits(paths.work, _iter_splits(plan, scheduler.datasets))
        if render_report is not None:
            render_report(paths.work, progress)
    return RunResult(paths, results, scheduler.store.reused_count)


def compute_benchmark_results(
    config: Config, plan: BenchmarkPlan, scheduler: TrialScheduler
) -> files.BenchmarkResults:
    """Run the trials of `plan`, and return the summary and the tables."""
    trial_results = scheduler.run_trials([entry.trial for entry in plan.entries])
    tables, warnings = build_benchmark_tables(plan, trial_results)
    details = BenchmarkDetails(
        metric=plan.settings.metric,
        significance=plan.settings.significance,
        protocols=list(plan.settings.protocols),
        datasets=list(dict.fromkeys(entry.dataset for entry in plan.entries)),
        detectors=list(plan.settings.detectors),
        seeds=list(config.seeds),
        n_trials=len(plan.entries),
        n_failed=tables[TRIALS_TABLE].filter(status="failed").height,
    )
    summary = BenchmarkSummary(
        title=config.title or f"Benchmark on {format_count(len(details['datasets']), 'data set')}",
        description=config.description,
        benchmark=details,
        notes=_describe_datasets(plan, scheduler.datasets),
        warnings=warnings,
        tables=list(tables),
    )
    return files.BenchmarkResults(summary, tables)


def _describe_datasets(plan: BenchmarkPlan, datasets: DatasetCache) -> list[str]:
    """Return the reader's notes, each once for all files, and name the sets without test rows."""
    sources_by_note: dict[str, list[str]] = defaultdict(list)
    unsplit_names = []
    for name, config in {entry.dataset: entry.trial.config for entry in plan.entries}.items():
        if config.data.split is None and not config.has_test_rows:
            unsplit_names.append(name)
        if (table := _load_table(config, datasets)) is not None:
            for note in table.notes:
                if note != table.row_count_note:  # the tables count the rows
                    sources_by_note[note.replace(table.source, "\0")].append(table.source)
    notes = [
        note.replace(
            "\0", sources[0] if len(sources) == 1 else f"Each of {format_list(sources, 2)}"
        )
        for note, sources in sources_by_note.items()
    ]
    if unsplit_names:
        notes.append(
            "Without data.split, these data sets are scored on their training rows: "
            f"{format_list(unsplit_names)}."
        )
    return notes


def _iter_splits(plan: BenchmarkPlan, datasets: DatasetCache) -> Iterator[tuple[str, Ints]]:
    """Yield the name and the input row numbers of each side of each split of a file."""
    configs = {
        (entry.protocol, entry.dataset, entry.trial.config.seed): entry.trial.config
        for entry in plan.entries
    }
    for key, config in configs.items():
        table = _load_table(config, datasets)
        if table is None or config.data.split is None:
            continue
        try:
            sides = draw_split(table, config.data.split, config.seed)
        except InputError:  # its trials have failed with this reason
            continue
        prefix = "/".join(str(part) for part in key if part is not None)
        for side, indices in zip(("train", "test"), sides, strict=True):
            input_rows = indices if table.input_rows is None else table.input_rows[indices]
            yield f"{prefix}/{side}", input_rows


def _load_table(config: Config, datasets: DatasetCache) -> Table | None:
    try:
        dataset = datasets.load_files(config)
    except InputError:  # its trials have failed with this reason
        return None
    return None if dataset is None else dataset.train
