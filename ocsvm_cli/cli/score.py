"""`score`: apply a saved model to a file or a stream."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Annotated, BinaryIO, cast

import typer
lazy import polars as pl

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.arguments import Json, ModelPath, split_arguments
from ocsvm_cli.errors import InputError
from ocsvm_cli.files import check_output_not_input, open_atomically
lazy from ocsvm_cli.formatting import format_count
lazy from ocsvm_cli.pipeline import MergeMode
lazy from ocsvm_cli.report.display_tables import build_display_table, select_row_columns
lazy from ocsvm_cli.report.summary_text import describe_threshold
lazy from ocsvm_cli.serving.batches import (
    BatchScorer,
    ScoreAccumulator,
    resolve_scoring_settings,
)
lazy from ocsvm_cli.serving.streams import StreamScorer
lazy from ocsvm_cli.storage.model_file import load_model, lock_model_file, save_model
lazy from ocsvm_cli.storage.schema.summary import summarize_threshold
lazy from ocsvm_cli.storage.table_output import write_csv

FLAGGED_STATUS = 3


def score_data(
    model: ModelPath,
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA [KEY=VALUE]...",
            help="The files to score, or - for a stream of CSV or JSON Lines rows; "
            "then threshold.* and data.* keys.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the scores here, as CSV.")
    ] = None,
    update: Annotated[
        bool,
        typer.Option("--update", help="Add the new rows to the model file, and refit on schedule."),
    ] = False,
    fail_if_flagged: Annotated[
        bool, typer.Option("--fail-if-flagged", help="Exit with 3 if the latest row is flagged.")
    ] = False,
    json: Json = False,
) -> None:
    """Score a file or a stream with a saved model."""
    paths, overrides = split_arguments(data)
    with lock_model_file(model) if update else nullcontext():
        pipeline = load_model(model).pipeline
        if update and not pipeline.is_time_series:
            raise InputError(f"--update is for models of a time series, and {model} is not one.")
        mode = MergeMode.UPDATE if update else MergeMode.FILE
        scorer = BatchScorer(pipeline, resolve_scoring_settings(pipeline, overrides), mode)
        paths = paths or list(scorer.settings.data.path)
        if out is not None:
            check_output_not_input(out, [model, *paths])
        stream = None
        if paths == ["-"] and sys.stdin is not None and not sys.stdin.isatty():
            stream = StreamScorer(scorer, cast(io.BufferedIOBase, sys.stdin.buffer))
        shows_table = out is None and not json and stream is None and sys.stdout.isatty()
        with ExitStack() as stack:
            file = None if json or shows_table else sys.stdout.buffer
            if out is not None:
                file = stack.enter_context(open_atomically(out))
            if stream is None:
                frames = scorer.score_files(paths, stack.enter_context(terminal.show_progress()))
            else:
                frames = stream.iter_frames()
            totals = _write_frames(frames, file)
        if update and scorer.pipeline is not pipeline:
            save_model(scorer.pipeline, model)
    _print_summary(scorer, totals, as_table=shows_table, as_json=json)
    if stream is not None and stream.error_count:
        raise InputError(
            f"{format_count(stream.error_count, 'row')} of standard input could not be scored; "
            f"each has its error in the reason column. The first: {stream.first_error}"
        )
    if fail_if_flagged:
        _check_latest_rows(scorer, totals.select_latest_rows())


def _write_frames(frames: Iterator[pl.DataFrame], file: BinaryIO | None) -> ScoreAccumulator:
    totals = ScoreAccumulator()
    for index, frame in enumerate(frames):
        if file is not None:
            # Polars would hide a closed pipe behind an error of its own.
            write_csv(frame, batch := io.BytesIO(), header=index == 0)
            file.write(batch.getbuffer())
            file.flush()
        totals.add_batch(frame)
    return totals


def _print_summary(
    scorer: BatchScorer, totals: ScoreAccumulator, *, as_table: bool, as_json: bool
) -> None:
    threshold, warnings = summarize_threshold(scorer.settings.threshold), scorer.collect_warnings()
    top, latest = totals.select_top_rows(), totals.select_latest_rows()
    has_entities = bool(scorer.pipeline.entities) and scorer.pipeline.is_time_series
    terminal.print_message(*scorer.notes, color="dim")
    if as_table:
        tables = {"latest": latest} if has_entities else {}
        if not has_entities or latest.height < totals.row_count:
            tables = {"top_anomalies": top} | tables
        for name, rows in tables.items():
            shown = select_row_columns(rows, is_time_series=scorer.pipeline.is_time_series)
            terminal.print_display_table(build_display_table(name, shown))
    if as_json:
        terminal.print_json(
            {
                "n_rows": totals.row_count,
                "n_scored": totals.scored_count,
                "n_flagged": totals.flagged_count,
                "threshold": threshold,
                "warnings": warnings,
                "notes": scorer.notes,
                "latest": latest.row(0, named=True) if latest.height else {},
                **({"latest_by_entity": latest.to_dicts()} if has_entities else {}),
                "top": top.to_dicts(),
            }
        )
    counts = f"{totals.flagged_count:,} of {totals.scored_count:,} scored rows are flagged."
    if unscored_count := totals.row_count - totals.scored_count:
        counts += f" Another {unscored_count:,} could not be scored."
    terminal.print_message(counts, describe_threshold(threshold))
    terminal.print_warnings(*warnings.values())


def _check_latest_rows(scorer: BatchScorer, latest: pl.DataFrame) -> None:
    """Exit with `FLAGGED_STATUS` if one of the `latest` rows is flagged."""
    flags = latest.get_column("flag", default=pl.Series([None], dtype=pl.Int8))
    if flags.sum() and not scorer.last_date_dropped:
        raise typer.Exit(FLAGGED_STATUS)
    if scorer.last_date_dropped or scorer.skipped_entities or not len(flags) or flags.has_nulls():
        raise InputError(
            "The latest row could not be scored, so it is neither flagged nor clear. It lacks its "
            "values, the earlier rows that its features need, its match in a joined file, or a "
            "model for its entity."
        )
