"""`watch` and `accept`: monitoring a live series."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ocsvm_cli.cli import terminal
from ocsvm_cli.cli.arguments import ModelPath, split_arguments
from ocsvm_cli.cli.signals import defer_stop_signals
from ocsvm_cli.errors import InputError
from ocsvm_cli.files import check_output_not_input, hold_lock
lazy from ocsvm_cli.pipeline import MergeMode
lazy from ocsvm_cli.pipeline.alerts import accept_alerts
lazy from ocsvm_cli.report.display_tables import build_display_table
lazy from ocsvm_cli.serving.shared_model import SharedModel
lazy from ocsvm_cli.serving.streams import StreamScorer
lazy from ocsvm_cli.serving.watcher import Watcher
lazy from ocsvm_cli.storage.model_file import load_model, lock_model_file, write_model
lazy from ocsvm_cli.storage.scores_frame import build_alerts_frame
lazy from ocsvm_cli.tables.line_reader import SOURCE


def watch_source(
    model: ModelPath,
    source: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE [KEY=VALUE]...",
            help="A growing file of CSV or JSON Lines rows, or - for standard input; "
            "then threshold.*, alerts.* and data.* keys.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append the scores here, as CSV.")
    ] = None,
    metrics: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep metrics for Prometheus here.")
    ] = None,
) -> None:
    """Follow a live series, and print a line of JSON when an alert opens, changes or closes."""
    paths, overrides = split_arguments(source)
    if len(paths) != 1:
        raise InputError(f"`watch` follows one file, or - for standard input, not {len(paths)}.")
    for output_path in filter(None, [out, metrics]):
        check_output_not_input(output_path, [model, *paths])
    if out and metrics and out.resolve() == metrics.resolve():
        raise InputError(f"--out and --metrics both name {out}. Choose another name.")
    with ExitStack() as stack:
        signals, shared = stack.enter_context(defer_stop_signals()), SharedModel(model)
        model.stat()  # a missing model must not leave a lock file
        message = f"Another process is watching with {model}. Give each source its own model."
        stack.enter_context(hold_lock(shared.watch_lock_path, 0, message))
        pipeline = shared.load_pipeline()
        path = paths[0]
        pipe = None
        if path == "-" or Path(path).is_fifo():
            pipe = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        stream = StreamScorer(
            pipeline, overrides, MergeMode.UPDATE, SOURCE if path == "-" else path
        )
        watcher = Watcher(shared, stream, pipe, out, metrics)
        for event in watcher.iter_events(lambda: bool(signals), terminal.print_warnings):
            typer.echo(json.dumps(event))


def accept_state(
    model: ModelPath,
    entity: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this ticker or machine.")
    ] = None,
) -> None:
    """Take the open anomaly or shift as the new normal, and stop waiting for silent columns."""
    with lock_model_file(model):
        pipeline, accepted = accept_alerts(load_model(model).pipeline, entity)
        if not accepted:
            terminal.print_message("No alert is open, so the model is unchanged.")
            return
        write_model(pipeline, model)
    terminal.print_display_table(
        build_display_table("alerts", build_alerts_frame(accepted, pipeline))
    )
