"""The loop that `score MODEL -` and `watch` share: read bytes, adopt a new model, score."""

import tempfile
from collections.abc import Callable, Iterator
from itertools import takewhile

import polars as pl

from ocsvm_cli.errors import InputError
from ocsvm_cli.serving.shared_model import SharedModel
from ocsvm_cli.serving.streams import StreamResult, StreamScorer, UnstreamableError


def follow_source(
    reads: Iterator[bytes],
    stream: StreamScorer,
    model: SharedModel | None,
    should_stop: Callable[[], bool],
) -> Iterator[Iterator[StreamResult]]:
    """Yield the results of each of `reads`, idle ones too, until those end or `should_stop`."""
    while not (is_stopped := should_stop()) and (data := next(reads, None)) is not None:
        if model:
            model.reload_model(stream)
        yield stream.score_bytes(data)
    if is_stopped:
        stream.unread_bytes = b""  # half a line
    yield stream.score_bytes(b"", is_last=True)


def iter_pipe_scores(
    reads: Iterator[bytes],
    stream: StreamScorer,
    model: SharedModel | None,
    should_stop: Callable[[], bool],
) -> Iterator[pl.DataFrame]:
    """Yield the rows of scores.csv, and save `model` with those that have been yielded."""
    try:
        for results in follow_source(reads, stream, model, should_stop):
            for result in results:
                yield stream.create_error_row(result) if isinstance(result, InputError) else result
            if model and stream.unsaved_tables and model.is_save_due():
                model.save_model(stream)
        if not stream.has_started and not should_stop():
            raise InputError(f"{stream.name} is empty.")
        yield stream.template  # the header, if no row has had it
    except UnstreamableError:
        with tempfile.TemporaryFile() as copy:
            copy.write(stream.unread_bytes)
            copy.writelines(takewhile(lambda _: not should_stop(), reads))
            copy.seek(0)
            yield from [stream.template] if should_stop() else stream.score_files([copy])
        if stream.last_result:
            stream.unsaved_tables.append(stream.last_result.source)
    if model and stream.unsaved_tables:
        model.save_model(stream)
