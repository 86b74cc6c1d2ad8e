"""`score`: apply a saved model to a file or a stream."""

import io
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, BinaryIO

import typer
lazy import polars as pl

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.arguments import Json, ModelPath, split_arguments
from ocsvm_cli.cli.signals import defer_stop_signals
from ocsvm_cli.errors import InputError
from ocsvm_cli.files import check_output_not_input, open_atomically
lazy from ocsvm_cli.experiment.run import OutputOptions
lazy from ocsvm_cli.formatting import format_count
lazy from ocsvm_cli.pipeline import MergeMode
lazy from ocsvm_cli.pipeline.alerts import list_open_alerts
lazy from ocsvm_cli.report.display_tables import build_display_table, select_row_columns
lazy from ocsvm_cli.report.findings import find_entities_status
lazy from ocsvm_cli.report.glossary import Glossary
lazy from ocsvm_cli.report.summary_text import describe_threshold
lazy from ocsvm_cli.serving.batches import BatchScorer
lazy from ocsvm_cli.serving.following import iter_pipe_scores
lazy from ocsvm_cli.serving.line_sources import read_pipe
lazy from ocsvm_cli.serving.report import write_report
lazy from ocsvm_cli.serving.shared_model import SharedModel
lazy from ocsvm_cli.serving.streams import StreamScorer
lazy from ocsvm_cli.serving.totals import ScoreTotals, is_flagged_now
lazy from ocsvm_cli.storage.model_file import load_model, lock_model_file, write_model
lazy from ocsvm_cli.storage.schema.summary import summarize_threshold
lazy from ocsvm_cli.storage.scores_frame import (
    build_alerts_frame,
    select_latest_rows,
    select_top_rows,
)
lazy from ocsvm_cli.storage.table_output import write_csv

FLAGGED_STATUS = 3
UPDATE_SWITCH_SECONDS = 0.0003
"""The threads that read and write a model wait this long for the GIL after each system call."""


def score_data(
    model: ModelPath,
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA [KEY=VALUE]...",
            help="The files to score, or - for a stream of CSV or JSON Lines rows; "
            "then threshold.*, alerts.* and data.* keys.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the scores here, as CSV.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a report of these rows here.")
    ] = None,
    update: Annotated[
        bool,
        typer.Option("--update", help="Add the new rows to the model file, and refit on schedule."),
    ] = False,
    fail_if_flagged: Annotated[
        bool, typer.Option("--fail-if-flagged", help="Exit with 3 if the latest row is flagged.")
    ] = False,
    fail_if_alert: Annotated[
        bool, typer.Option("--fail-if-alert", help="Exit with 3 while any alert is open.")
    ] = False,
    json: Json = False,
) -> None:
    """Score a file or a stream with a saved model."""
    paths, overrides = split_arguments(data)
    is_pipe = paths == ["-"] and sys.stdin is not None and not sys.stdin.isatty() and not report
    shows_table = out is None and not json and not is_pipe and sys.stdout.isatty()
    file = None if json or shows_table else sys.stdout.buffer
    shared = SharedModel(model) if update else None
    with ExitStack() as stack:
        signals = stack.enter_context(defer_stop_signals()) if is_pipe else []
        if update and not is_pipe:
            sys.setswitchinterval(UPDATE_SWITCH_SECONDS)
            stack.enter_context(lock_model_file(model))
        pipeline = shared.load_pipeline() if shared else load_model(model).pipeline
        if fail_if_alert and not pipeline.is_time_series:
            raise InputError(f"{model} is of a table, which has no alerts. Use --fail-if-flagged.")
        mode = MergeMode.UPDATE if update else MergeMode.FILE
        stream = StreamScorer(pipeline, overrides, mode) if is_pipe else None
        scorer = stream or BatchScorer(pipeline, overrides, mode)
        paths = paths or list(scorer.settings.data.path)
        if report is not None:
            OutputOptions(report, "", reuse=False, source=model).check_inputs_outside(paths)
        if out is not None:
            check_output_not_input(out, [model, *paths])
        if stream:
            reads = read_pipe(sys.stdin.buffer)
            frames = iter_pipe_scores(reads, stream, shared, lambda: bool(signals))
        else:
            frames = stack.enter_context(closing(_score_files(scorer, paths, report)))
        totals = _write_frames(frames, out, file, is_live=is_pipe)
        if update and not is_pipe:
            write_model(scorer.pipeline, model)
    latest = select_latest_rows(totals.notable_rows, scorer.pipeline)
    alerts = build_alerts_frame(list_open_alerts(scorer.pipeline), scorer.pipeline)
    _print_summary(scorer, totals, latest, alerts, as_table=shows_table, as_json=json)
    if signals:
        raise typer.Exit(128 + signals[0])
    if stream is not None and stream.error_count:
        raise InputError(
            f"{format_count(stream.error_count, 'row')} of standard input could not be scored; "
            f"each has its error in the reason column. The first: {stream.first_error}"
        )
    if (fail_if_alert and alerts.height) or (fail_if_flagged and is_flagged_now(scorer, latest)):
        raise typer.Exit(FLAGGED_STATUS)


def _score_files(
    scorer: BatchScorer, paths: list[str], report: Path | None
) -> Generator[pl.DataFrame]:
    with terminal.show_progress() as progress:
        if report is None:
            yield from scorer.score_files(paths, progress)
        else:
            yield write_report(report, scorer, paths, progress)


def _write_frames(
    frames: Iterator[pl.DataFrame], out: Path | None, file: BinaryIO | None, *, is_live: bool
) -> ScoreTotals:
    """Write to `out`, atomically unless `is_live`, or without `out` to any `file`."""
    totals, first = ScoreTotals(), next(frames)  # bad input must not empty `out`
    with ExitStack() as stack:
        if out is not None and is_live:
            out.parent.mkdir(parents=True, exist_ok=True)
        if out is not None:
            file = stack.enter_context(out.open("wb") if is_live else open_atomically(out))
        for frame in chain([first], frames):
            if file is not None:
                # Polars would hide a closed pipe behind an error of its own.
                write_csv(frame, batch := io.BytesIO(), header=frame is first)
                file.write(batch.getbuffer())
                file.flush()
            totals.add_batch(frame)
    return totals


def _print_summary(
    scorer: BatchScorer,
    totals: ScoreTotals,
    latest: pl.DataFrame,
    alerts: pl.DataFrame,
    *,
    as_table: bool,
    as_json: bool,
) -> None:
    threshold, warnings = summarize_threshold(scorer.settings.threshold), scorer.collect_warnings()
    top = select_top_rows(totals.notable_rows)
    has_entities = bool(scorer.pipeline.entities) and scorer.pipeline.is_time_series
    notes = scorer.last_result.source.notes if scorer.last_result else ()
    terminal.print_message(*notes, color="dim")
    if as_table:
        tables = {"latest": latest} if has_entities else {}
        if not has_entities or latest.height < totals.row_count:
            tables = {"top_anomalies": top} | tables
        glossary = Glossary()
        for name, rows in tables.items():
            shown = select_row_columns(rows, has_dates="date" in rows.columns)
            table = build_display_table(name, shown)
            if name == "top_anomalies":
                table = replace(table, total_row_count=totals.flagged_count)
            terminal.print_display_table(table, glossary)
        if alerts.height:
            terminal.print_display_table(build_display_table("alerts", alerts), glossary)
    if as_json:
        terminal.print_json(
            {
                "n_rows": totals.row_count,
                "n_scored": totals.scored_count,
                "n_flagged": totals.flagged_count,
                "threshold": threshold,
                "warnings": warnings,
                "notes": notes,
                "alerts": alerts.to_dicts(),
                "latest": latest.row(0, named=True) if latest.height else {},
                **({"latest_by_entity": latest.to_dicts()} if has_entities else {}),
                "top": top.to_dicts(),
            }
        )
    counts = f"{totals.flagged_count:,} of {totals.scored_count:,} scored rows are flagged."
    if unscored_count := totals.row_count - totals.scored_count:
        counts += f" Another {unscored_count:,} could not be scored."
    if alerts.height:
        kinds = (f"{count:,} {kind}" for kind, count in Counter(alerts["kind"]).items())
        counts += f" Open alerts: {', '.join(kinds)}."
    terminal.print_message(counts, describe_threshold(threshold))
    if has_entities and "date" in latest and (date := latest["date"].max()):
        terminal.print_message(find_entities_status(latest, str(date), latest.height).sentence)
    terminal.print_warnings(*warnings.values())
