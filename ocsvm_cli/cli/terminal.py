"""All printing: results to standard output, messages and progress to standard error."""

import json
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer
lazy from rich.console import Console
lazy from rich.progress import BarColumn, TaskProgressColumn, TimeElapsedColumn
lazy from rich.progress import Progress as ProgressBar

from ocsvm_cli.formatting import escape_control_characters
from ocsvm_cli.progress import Progress, skip_progress
lazy from ocsvm_cli.cli.table_layout import render_table, wrap_text
lazy from ocsvm_cli.report.display_tables import DisplayTable
lazy from ocsvm_cli.report.glossary import Glossary

PROGRESS_DELAY = 0.4
"""Seconds; a command that ends sooner shows no progress bar."""
UNLIMITED_WIDTH = 10_000
TITLE_AND_PROMPT_HEIGHT, MIN_SCREEN_ROWS = 2, 3


def print_message(*lines: str, color: str | None = None, result: bool = False) -> None:
    """Print `lines` to standard error or, if `result`, to standard output."""
    stream = sys.stdout if result else sys.stderr
    for line in lines:
        if color and stream.isatty():
            _create_console(result=result).print(
                escape_control_characters(line), style=color, soft_wrap=True
            )
        else:
            typer.echo(escape_control_characters(line), stream)


def print_sentences(*lines: str, color: str | None = None) -> None:
    """Print `lines` to standard output; on a terminal, broken between words."""
    print_message(*(_wrap_lines(lines) if sys.stdout.isatty() else lines), color=color, result=True)


def _wrap_lines(lines: Sequence[str]) -> list[str]:
    console = _create_console(result=True)
    texts = map(escape_control_characters, lines)
    return [line for text in texts for line in wrap_text(text, console) or [""]]


def print_warnings(*lines: str) -> None:
    """Print each of `lines` as a warning, to standard error."""
    print_message(*(f"Warning: {line}" for line in lines), color="yellow")


def print_json(value: object) -> None:
    """Print `value` as JSON, to standard output."""
    typer.echo(json.dumps(value, indent=2, default=str))


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print `rows` of text under `title` and the headings `columns`, to standard output."""
    print_message("", title, color="bold", result=True)
    typer.echo("\n".join(render_table(columns, list(rows), _create_console(result=True))))


def print_display_table(
    table: DisplayTable, glossary: Glossary | None = None, same_screen_lines: Sequence[str] = ()
) -> None:
    """Print `table`, and the definitions of its metrics that `glossary` has not given yet.

    On a terminal, drop its last rows until any `same_screen_lines` fit below it.
    """
    headings, rows = [column.heading for column in table.columns], table.rows
    definitions = table.define_terms(glossary or Glossary())
    if same_screen_lines and sys.stdout.isatty():
        console, following = _create_console(result=True), [*definitions, *same_screen_lines]
        height = console.height - len(_wrap_lines(following)) - TITLE_AND_PROMPT_HEIGHT
        while len(rows) > MIN_SCREEN_ROWS and len(render_table(headings, rows, console)) > height:
            rows.pop()
    total = table.total_row_count
    count = f" ({len(rows):,} of {total:,} rows)" if len(rows) < total else ""
    print_table(table.title + count, headings, rows)
    print_sentences(*definitions, color="dim")


def _create_console(*, result: bool) -> Console:
    stream = sys.stdout if result else sys.stderr
    width = None if stream.isatty() else UNLIMITED_WIDTH
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a callback that updates a progress bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield skip_progress
        return
    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console = _create_console(result=False)
    bar = ProgressBar(*columns, console=console, transient=True, redirect_stdout=False)
    task, timer = bar.add_task("Working", total=1), threading.Timer(PROGRESS_DELAY, bar.start)
    timer.start()
    try:
        yield lambda stage, fraction: bar.update(
            task, description=stage, completed=min(fraction, 0.999)
        )
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
