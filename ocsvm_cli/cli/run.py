"""`run`, the sweeps and `benchmark`: the commands that write a run directory."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.arguments import (
    BenchmarkSource,
    Json,
    Source,
    load_benchmark_source,
    load_source,
)
lazy from ocsvm_cli.config.schema import Config
lazy from ocsvm_cli.experiment.dataset import load_dataset
lazy from ocsvm_cli.experiment.run import OutputOptions, run_experiment
lazy from ocsvm_cli.experiment.sweeps.grid import select_sweep
lazy from ocsvm_cli.report import benchmark_text, findings, summary_text
lazy from ocsvm_cli.report.glossary import Glossary
lazy from ocsvm_cli.report.run_tables import build_terminal_tables
lazy from ocsvm_cli.report.run_view import RunView
lazy from ocsvm_cli.report.worker import start_renderer
lazy from ocsvm_cli.storage.run_directory import TABLES, BenchmarkResults, Results
lazy from ocsvm_cli.storage.schema.benchmark import PAIRS_TABLE

Params = Annotated[
    list[str], typer.Option(metavar="NAME", help="A config key to vary; twice or more for a grid.")
]
Values = Annotated[
    list[str] | None,
    typer.Option(metavar="V,V,...", help="For each --param in turn; else the config's, or usual."),
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The run's directory; by default, one in outputs/."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the sweeps' trials on this Dask cluster.")
]
Report = Annotated[bool, typer.Option(help="Draw the figures and report.html.")]


def run_sweep(
    param: Params,
    source: Source = None,
    values: Values = None,
    out: Out = None,
    cluster: Cluster = None,
    report: Report = True,
    json: Json = False,
) -> None:
    """Try each value of a key, or each combination of several."""
    _run_config(partial(load_source, source), out, cluster, report, json, param, values or [])


def compare_detectors(
    arguments: BenchmarkSource = None,
    out: Out = None,
    cluster: Cluster = None,
    report: Report = True,
    json: Json = False,
) -> None:
    """Compare detectors over data sets and seeds: a results table, ranks and rank tests."""
    _run_config(partial(load_benchmark_source, arguments), out, cluster, report, json)


def _run_config(
    load_config: Callable[[], tuple[Path, Config]],
    out: Path | None,
    cluster: str | None,
    report: bool,
    json: bool,
    params: Sequence[str] = (),
    values: Sequence[str] = (),
) -> None:
    """Run a config, or its sweep of `params`, and print the results. The renderer starts first."""
    with start_renderer(enabled=report) as renderer, terminal.show_progress() as progress:
        source, config = load_config()
        name = source.stem  # of a benchmark
        dataset = None
        if params or config.benchmark is None:
            name = source.name.split(".")[0].strip("-") or "run"
            dataset = load_dataset(config)
            renderer.expect_rows(len(dataset.scored))
            if params:
                config = select_sweep(config, dataset, params, values)
                name = f"{name}-sweep"
        output = OutputOptions(out, name, reuse=bool(params or config.benchmark), source=source)
        run = run_experiment(
            config, dataset, output, cluster=cluster, render_report=renderer, progress=progress
        )
    results, directory = run.results, run.run_paths.directory
    warnings = [*results.summary["warnings"].values(), *renderer.warnings]
    outcome = run.describe_output(has_report=report)
    if isinstance(results, Results):
        _print_notes(results, has_findings=not (json or params))
    else:
        terminal.print_message(*results.summary["notes"], color="dim")
        outcome.insert(0, f"Tables: {directory / TABLES}")
    if json:
        terminal.print_json({**results.summary, "folder": str(directory)})
    elif isinstance(results, Results):
        _print_results(RunView(results), [*warnings, *outcome], only_sweeps=bool(params))
    else:
        _print_benchmark(results)
    terminal.print_warnings(*warnings)
    terminal.print_message(*outcome)
    _check_success(results)


def _print_notes(results: Results, *, has_findings: bool) -> None:
    summary, data = results.summary, results.summary["data"]
    repeated = summary["groups"] if has_findings else []
    features = summary_text.describe_features(data.get("used_features", data["features"]))
    notes = [note for note in summary["notes"] if note not in repeated]
    terminal.print_message(*notes, features, color="dim")


def _print_results(run: RunView, later_lines: list[str], *, only_sweeps: bool) -> None:
    """Print the tables and findings. The top anomalies share one screen with `later_lines`."""
    fit, lines, glossary = run.summary["fit"], [""], Glossary()
    if not only_sweeps:
        lines.append(" ".join([findings.describe_counts(run), *findings.describe_context(run)]))
        lines += [*findings.describe_detections(run), *run.summary["groups"]]
        lines += [status.sentence] if (status := findings.find_latest_status(run)) else []
        lines += findings.describe_alerts(run)
    lines += findings.describe_sweeps(run)
    for table in build_terminal_tables(run, only_sweeps=only_sweeps):
        following = [*lines, *later_lines] if table.name == "top_anomalies" else []
        terminal.print_display_table(table, glossary, following)
    terminal.print_sentences(*lines)
    if fit["solver"] != "exact" or not fit["converged"]:
        color = None if fit["converged"] else "red"
        terminal.print_sentences(summary_text.describe_certificate(fit), color=color)


def _print_benchmark(results: BenchmarkResults) -> None:
    glossary = Glossary()
    for table in benchmark_text.build_display_tables(results):
        if table.name != PAIRS_TABLE:
            terminal.print_display_table(table, glossary)
    terminal.print_sentences("", *benchmark_text.describe_benchmark(results))


def _check_success(results: Results | BenchmarkResults) -> None:
    """Exit with status 1 if a trial failed, or the exact solver did not converge."""
    if isinstance(results, BenchmarkResults):
        raise typer.Exit(1 if results.summary["benchmark"]["n_failed"] else 0)
    fit, sweeps = results.summary["fit"], results.summary["sweeps"]
    if failed_count := sum(sweep["failed"] for sweep in sweeps.values()):
        message = f"Settings that failed: {failed_count}. Their rows give the reasons."
        terminal.print_message(message, color="red")
    if failed_count or (fit["solver"] == "exact" and not fit["converged"]):
        raise typer.Exit(1)
