"""`score MODEL -`: a line of scores for each row on a pipe."""

import tempfile
from collections.abc import Callable, Iterator

import polars as pl

from ocsvm_cli.errors import InputError
from ocsvm_cli.serving.line_sources import PipeSource
from ocsvm_cli.serving.shared_model import SharedModel
from ocsvm_cli.serving.streams import StreamScorer


def iter_pipe_scores(
    stream: StreamScorer,
    pipe: PipeSource,
    model: SharedModel | None,
    should_stop: Callable[[], bool],
) -> Iterator[pl.DataFrame]:
    """Yield the rows of scores.csv until `pipe` ends or `should_stop`.

    `model` is saved on a schedule and at the end, with the rows that have been yielded.
    """
    has_started = has_results = False
    while not should_stop() and (lines := pipe.read_lines()) is not None:
        if lines and not has_started and not stream.can_stream(lines):
            with tempfile.TemporaryFile() as copy:
                copy.write(lines)
                copy.writelines(pipe.iter_remaining_bytes(should_stop))
                copy.seek(0)
                yield from () if should_stop() else stream.scorer.score_files([copy])
            if model and stream.scorer.last_result is not None:
                stream.unsaved_tables.append(stream.scorer.last_result.source)
            has_results = True
            break
        has_started |= bool(lines)
        if model:
            model.reload(stream)
        for result in stream.score_lines(lines):
            has_results = True
            yield stream.create_error_row(result) if isinstance(result, InputError) else result
        if model and stream.unsaved_tables and model.is_save_due():
            model.save(stream)
    for result in stream.score_lines(b"", is_last=True):
        has_results = True
        yield stream.create_error_row(result) if isinstance(result, InputError) else result
    if not has_results:
        if not has_started and not should_stop():
            raise InputError(f"{stream.name} is empty.")
        yield stream.template
    if model and stream.unsaved_tables:
        model.save(stream)
