"""`benchmark`: data sets × detectors × seeds, as one results table."""

from pathlib import Path
from typing import Annotated

import typer

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.arguments import Cluster, Json, Out, Report, split_arguments
from ocsvm_cli.errors import InputError
lazy from ocsvm_cli.config.loading import find_source, is_config, list_bundled_studies, load_config
lazy from ocsvm_cli.config.overrides import apply_overrides, validate_document
lazy from ocsvm_cli.config.schema import Config
lazy from ocsvm_cli.config.yaml_loader import ConfigDocument
lazy from ocsvm_cli.experiment.run import OutputOptions, run_experiment
lazy from ocsvm_cli.report import benchmark_text
lazy from ocsvm_cli.report.glossary import Glossary
lazy from ocsvm_cli.report.worker import ReportRenderer
lazy from ocsvm_cli.storage import run_directory as files
lazy from ocsvm_cli.storage.schema.benchmark import PAIRS_TABLE

BUNDLED_BENCHMARK = "scenarios"
BenchmarkSource = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="CONFIG [KEY=VALUE]...",
        help=f"A YAML config with a `benchmark` section, the bundled `{BUNDLED_BENCHMARK}`, or "
        "labelled data files or directories; then any overrides.",
        show_default=False,
    ),
]


def compare_detectors(
    arguments: BenchmarkSource = None,
    out: Out = None,
    cluster: Cluster = None,
    report: Report = True,
    json: Json = False,
) -> None:
    """Compare detectors over data sets and seeds: a results table, ranks and rank tests."""
    run_benchmark_command(*_load_benchmark_config(arguments), out, cluster, report, json)


def run_benchmark_command(
    source: Path, config: Config, out: Path | None, cluster: str | None, report: bool, json: bool
) -> None:
    """Run the benchmark of `config`, which was read from `source`, and print its results."""
    output = OutputOptions(out, source.stem, reuse=True, source=source)
    renderer = ReportRenderer(None) if report else None
    with terminal.show_progress() as progress:
        run = run_experiment(
            config, None, output, cluster=cluster, render_report=renderer, progress=progress
        )
    assert isinstance(run.results, files.BenchmarkResults)
    summary, directory = run.results.summary, run.run_paths.directory
    terminal.print_message(*summary["notes"], color="dim")
    if json:
        terminal.print_json({**summary, "folder": str(directory)})
    else:
        glossary = Glossary()
        for table in benchmark_text.build_display_tables(run.results):
            if table.name != PAIRS_TABLE:
                terminal.print_display_table(table, glossary)
        terminal.print_sentences("", *benchmark_text.describe_benchmark(run.results))
    terminal.print_warnings(*summary["warnings"].values(), *(renderer.warnings if renderer else []))
    tables_line = f"Tables: {directory / files.TABLES}"
    terminal.print_message(tables_line, *run.describe_output(has_report=report))
    if summary["benchmark"]["n_failed"]:
        raise typer.Exit(1)


def _load_benchmark_config(arguments: list[str] | None) -> tuple[Path, Config]:
    """Return the source and the config. Data files stand for a benchmark on them."""
    names, overrides = split_arguments(arguments)
    if not names and "benchmark.datasets" not in overrides:
        names = ["config.yaml" if Path("config.yaml").is_file() else BUNDLED_BENCHMARK]
        terminal.print_message(f"No config given: using {names[0]}.")
    if len(names) == 1 and (is_config(Path(names[0])) or names[0] in list_bundled_studies()):
        source = find_source(names[0])
        config = load_config(source, overrides)
        if config.benchmark is None:
            raise InputError(
                f"{names[0]} has no `benchmark` section. To use it as a data set, list it under "
                f"benchmark.datasets, or run `ocsvm benchmark benchmark.datasets={names[0]}`."
            )
        return source, config
    document = ConfigDocument("the command line", {"benchmark": {"datasets": names}})
    apply_overrides(document, overrides, "the command line")
    return Path("benchmark"), validate_document(Config, document)
