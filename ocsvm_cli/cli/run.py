"""`run`, and the sweeps, which are runs with one sweep from the command line."""

from collections.abc import Callable
from typing import Annotated

import typer

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.arguments import Cluster, Json, Out, Report, Source, load_source
from ocsvm_cli.cli.benchmark import run_benchmark_command
lazy from ocsvm_cli.experiment.dataset import load_dataset
lazy from ocsvm_cli.experiment.run import OutputOptions, run_experiment
lazy from ocsvm_cli.experiment.sweeps.grid import select_sweep
lazy from ocsvm_cli.report import findings, summary_text
lazy from ocsvm_cli.report.glossary import Glossary
lazy from ocsvm_cli.report.run_tables import build_terminal_tables
lazy from ocsvm_cli.report.run_view import RunView
lazy from ocsvm_cli.report.worker import start_renderer
lazy from ocsvm_cli.storage.run_directory import Results

Params = Annotated[
    list[str], typer.Option(metavar="NAME", help="A config key to vary; twice or more for a grid.")
]
Values = Annotated[
    list[str] | None,
    typer.Option(metavar="V,V,...", help="For each --param in turn; else the config's, or usual."),
]


def run(
    source: Source = None,
    out: Out = None,
    cluster: Cluster = None,
    report: Report = True,
    json: Json = False,
) -> None:
    """Fit, score, sweep what the config declares, and write a report."""
    run_sweep([], source, None, out, cluster, report, json)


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
    source_path, config = load_source(source)
    if config.benchmark is not None and not param:
        run_benchmark_command(source_path, config, out, cluster, report, json)
        return
    name = source_path.name.split(".")[0].strip("-") or "run"
    with start_renderer(enabled=report) as renderer, terminal.show_progress() as progress:
        dataset = load_dataset(config)
        if param:
            config, name = select_sweep(config, dataset, param, values or []), f"{name}-sweep"
        output = OutputOptions(out, name, reuse=bool(param), source=source_path)
        result = run_experiment(
            config, dataset, output, cluster=cluster, render_report=renderer, progress=progress
        )
    assert isinstance(result.results, Results)
    summary = result.results.summary
    names = summary["data"].get("used_features", summary["data"]["features"])
    features = summary_text.describe_features(names)
    groups = [] if json or param else summary["groups"]  # the findings have these
    terminal.print_message(*(n for n in summary["notes"] if n not in groups), features, color="dim")
    warnings = [*summary["warnings"].values(), *(renderer.warnings if renderer else [])]
    outcome = result.describe_output(has_report=report)
    if json:
        terminal.print_json(summary | {"folder": str(result.run_paths.directory)})
    else:
        _print_results(RunView(result.results), [*warnings, *outcome], only_sweeps=bool(param))
    terminal.print_warnings(*warnings)
    terminal.print_message(*outcome)
    if failed_count := sum(sweep["failed"] for sweep in summary["sweeps"].values()):
        message = f"Settings that failed: {failed_count}. Their rows give the reasons."
        terminal.print_message(message, color="red")
    if failed_count or (summary["fit"]["solver"] == "exact" and not summary["fit"]["converged"]):
        raise typer.Exit(1)


def create_sweep_command(param: str) -> Callable[..., None]:
    def command(
        source: Source = None,
        values: Values = None,
        out: Out = None,
        cluster: Cluster = None,
        report: Report = True,
        json: Json = False,
    ) -> None:
        run_sweep([param], source, values, out, cluster, report, json)

    command.__doc__ = f"The same as sweep --param {param}."
    return command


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
