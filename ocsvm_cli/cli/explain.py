"""`explain`: the explanation of one row of a finished run."""

from dataclasses import asdict
from typing import Annotated

import typer

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.arguments import Json, RunDirectory
lazy from ocsvm_cli.explanation.explanation import build_explanation
lazy from ocsvm_cli.explanation.row_selection import find_row_index
lazy from ocsvm_cli.report import explanation_text
lazy from ocsvm_cli.report.glossary import Glossary
lazy from ocsvm_cli.report.page import render_explanation
lazy from ocsvm_cli.report.run_view import RunView
lazy from ocsvm_cli.report.worker import start_renderer
lazy from ocsvm_cli.storage.run_directory import read_finished_manifest, read_results
lazy from ocsvm_cli.storage.schema.explanation import Explanation

MAX_PRINTED_FEATURES = 10


def explain_row(
    directory: RunDirectory,
    row: Annotated[
        int | None, typer.Option(metavar="N", help="The row, as numbered in scores.csv.")
    ] = None,
    date: Annotated[
        str | None,
        typer.Option("--date", metavar="DATE", help="The row's date or time, year first."),
    ] = None,
    entity: Annotated[
        str | None, typer.Option(metavar="NAME", help="The ticker or machine, in a run of several.")
    ] = None,
    json: Json = False,
) -> None:
    """Explain why one row or date of a run is flagged, or why it is not."""
    with start_renderer() as renderer, terminal.show_progress() as progress:
        read_finished_manifest(directory)
        run = RunView(read_results(directory, plots=True))
        renderer.expect_rows(run.frame.height)
        row_index, notes = find_row_index(run.frame, row, date, entity)
        explanation = build_explanation(directory, run, row_index, progress)
        figure_path, figure_warnings = renderer.call_function(
            render_explanation, directory, run.results, explanation, row_index
        )
    terminal.print_message(*notes, color="dim")
    if json:
        fields = asdict(explanation)
        terminal.print_json(fields.pop("record") | fields | {"figure": figure_path})
    else:
        _print_explanation(explanation, run)
    terminal.print_warnings(*explanation.warnings, *figure_warnings)
    if figure_path:
        terminal.print_message(f"Figure: {figure_path}")


def _print_explanation(explanation: Explanation, run: RunView) -> None:
    terminal.print_message(
        explanation_text.describe_outcome(explanation), color="bold", result=True
    )
    terminal.print_sentences(*explanation_text.describe_explanation(explanation, run))
    if features := explanation.features[:MAX_PRINTED_FEATURES]:
        title = f"Features, against {explanation_text.describe_comparison_rows(run)}"
        if len(features) < len(explanation.features):
            title += f" ({len(features)} of {len(explanation.features):,}; --json has all)"
        rows = map(explanation_text.format_feature_row, features)
        terminal.print_table(title, explanation_text.FEATURE_HEADINGS, rows)
        terms = [heading.replace(" ", "_") for heading in explanation_text.FEATURE_HEADINGS]
        terminal.print_sentences(*Glossary().define_terms(terms), color="dim")
