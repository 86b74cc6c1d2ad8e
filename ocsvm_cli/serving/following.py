"""The loop that `score MODEL -` and `watch` share: read lines, adopt a new model, score."""

import tempfile
from collections.abc import Callable, Iterator

import polars as pl

from ocsvm_cli.errors import InputError
from ocsvm_cli.serving.line_sources import FileSource, PipeSource
from ocsvm_cli.serving.shared_model import SharedModel
from ocsvm_cli.serving.streams import StreamResult, StreamScorer, UnstreamableError


def follow_source(
    source: FileSource | PipeSource,
    stream: StreamScorer,
    model: SharedModel | None,
    should_stop: Callable[[], bool],
) -> Iterator[Iterator[StreamResult]]:
    """Yield the results of each read, idle ones too, until `source` ends or `should_stop`."""
    while not should_stop() and (lines := source.read_lines()) is not None:
        if model:
            model.reload_model(stream)
        yield stream.score_lines(lines)
    yield stream.score_lines(b"", is_last=True)


def iter_pipe_scores(
    pipe: PipeSource,
    stream: StreamScorer,
    model: SharedModel | None,
    should_stop: Callable[[], bool],
) -> Iterator[pl.DataFrame]:
    """Yield the rows of scores.csv, and save `model` with those that have been yielded."""
    try:
        for results in follow_source(pipe, stream, model, should_stop):
            for result in results:
                yield stream.create_error_row(result) if isinstance(result, InputError) else result
            if model and stream.unsaved_tables and model.is_save_due():
                model.save_model(stream)
        if not stream.has_started and not should_stop():
            raise InputError(f"{stream.name} is empty.")
    except UnstreamableError as error:
        with tempfile.TemporaryFile() as copy:
            copy.write(error.lines)
            copy.writelines(pipe.iter_remaining_bytes(should_stop))
            copy.seek(0)
            yield from [stream.template] if should_stop() else stream.scorer.score_files([copy])
        if result_of_file := stream.scorer.last_result:
            stream.unsaved_tables.append(result_of_file.source)
    else:
        yield stream.template  # the header, if no row has had it
    if model and stream.unsaved_tables:
        model.save_model(stream)
