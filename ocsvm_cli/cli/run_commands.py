"""The commands that work on a finished run's directory."""

from pathlib import Path

import typer

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.arguments import Json, RunDirectory
from ocsvm_cli.formatting import format_count
lazy from ocsvm_cli.experiment.verification.check import CheckResult, reproduce_run
lazy from ocsvm_cli.experiment.verification.compare import compare_runs
lazy from ocsvm_cli.report.page import render_report
lazy from ocsvm_cli.storage.run_directory import REPORT, read_finished_manifest
lazy from ocsvm_cli.storage.table_output import format_cell

MAX_DIFFERENCES_PER_FILE = 50


def redraw_report(directory: RunDirectory) -> None:
    """Draw the report again from the run directory alone, and each figure as PNG, SVG and PDF."""
    read_finished_manifest(directory)
    with terminal.show_progress() as progress:
        warnings = render_report(directory, progress, all_formats=True)
    terminal.print_warnings(*warnings)
    terminal.print_message(f"Report: {directory / REPORT}")


def check_directory(directory: RunDirectory, json: Json = False) -> None:
    """Run a run directory's config again, and name each value that differs."""
    with terminal.show_progress() as progress:
        result = reproduce_run(directory, progress)
    if json:
        terminal.print_json(result.build_json())
    else:
        terminal.print_message(*_describe_check(directory, result), result=True)
    if not result.matches:
        raise typer.Exit(1)


def _describe_check(directory: Path, result: CheckResult) -> list[str]:
    lines = [f"The input {name} has changed since the run." for name in result.changed_inputs]
    for file in dict.fromkeys(difference.file for difference in result.differences):
        texts = [str(difference) for difference in result.differences if difference.file == file]
        lines += texts[:MAX_DIFFERENCES_PER_FILE]
        if (omitted_count := len(texts) - MAX_DIFFERENCES_PER_FILE) > 0:
            lines.append(f"{file}: {omitted_count:,} more; --json lists them all.")
    if result.matches:
        return [
            f"{directory} is reproduced: counts and flags exactly, other numbers up to rounding."
        ]
    count = format_count(len(result.differences), "value")
    lines.append(f"{directory} is not reproduced: it differs in {count}.")
    return [*lines, result.hint] if result.hint else lines


def compare_directories(first: RunDirectory, second: RunDirectory, json: Json = False) -> None:
    """Show two runs' settings and results side by side."""
    sections = compare_runs(first, second)
    if json:
        terminal.print_json(sections)
        return
    for title, key in (("Settings that differ", "settings"), ("Results", "results")):
        rows = [
            [name, *(format_cell(value, name.rpartition(".")[2]) for value in pair)]
            for name, pair in sections[key].items()
        ]
        terminal.print_table(title, ["", str(first), str(second)], rows or [["none", "", ""]])
