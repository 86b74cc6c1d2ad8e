"""Scoring CSV or JSON Lines rows as they arrive on a pipe."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from itertools import repeat

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Ints
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.model.fitting import fit_model
from ocsvm_cli.model.scores import Predictions, Scores
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline import MergeMode, Pipeline, ScoringResult
from ocsvm_cli.serving.batches import BatchScorer
from ocsvm_cli.storage.scores_frame import build_scores_frame
from ocsvm_cli.tables.line_reader import SOURCE, LineReader, is_line_oriented
from ocsvm_cli.tables.schema import Schema
from ocsvm_cli.tables.table import Table

READ_BYTES = 2**22
MAX_LINE_BYTES = 2**23
INITIAL_FIT_ROWS = 1500
ERROR_PREFIX = "error: "


class StreamScorer:
    """Scores whichever whole lines have arrived: one on a live stream, thousands from a file.

    A row that cannot be read or scored gets a line with its error under `reason`.
    """

    def __init__(self, scorer: BatchScorer, stream: io.BufferedIOBase) -> None:
        self.error_count = 0
        self.first_error: InputError | None = None
        self._scorer, self._stream = scorer, stream
        self._row_count = self._next_input_row = 0
        self._last_dates: dict[str, np.datetime64] = {}
        self._template: pl.DataFrame | None = None

    def iter_frames(self) -> Iterator[pl.DataFrame]:
        """Yield the rows of scores.csv in arrival order, all with the same columns.

        Input that cannot be answered row by row is read as a file is: a binary format, a title
        above the header, the newest date first, or settings that apply to the whole input.
        """
        settings = self._scorer.settings
        _initialize_libraries(self._scorer.pipeline)
        start = _read_first_line(self._stream)
        end = start.rfind(b"\n") + 1
        reader = LineReader(settings.data, self._scorer.pipeline.input_schema)
        is_stream = end and not settings.needs_all_rows and is_line_oriented(start, settings.data)
        batch = reader.read_lines(start[:end].splitlines()) if is_stream else []
        if not is_stream or any(map(_is_newest_first, batch)):
            with tempfile.TemporaryFile() as copy:
                copy.write(start)
                shutil.copyfileobj(self._stream, copy)
                copy.seek(0)
                yield from self._scorer.score_files([copy])
            return
        yield from self._score_results(batch)
        for chunk in _iter_line_chunks(self._stream, start[end:]):
            yield from self._score_results(reader.read_lines(chunk.splitlines()))
        if self._template is None:
            yield self._create_template()

    def _score_results(self, results: list[Table | InputError]) -> Iterator[pl.DataFrame]:
        for result in results:
            frames = (
                self._score_rows(result)
                if isinstance(result, Table)
                else [self._create_error_row(result)]
            )
            for frame in frames:
                if self._template is None:
                    self._template = frame.clear()
                elif frame.columns != self._template.columns:
                    aligned = pl.concat([self._template, frame], how="diagonal_relaxed")
                    frame = aligned.select(self._template.columns)
                if frame.height:
                    self._row_count += frame.height
                    self._next_input_row = frame["input_row"][-1] + 1
                yield frame

    def _score_rows(self, table: Table) -> Iterator[pl.DataFrame]:
        """Score `table` as its rows would be scored one at a time, halving it where needed."""
        try:
            frame = self._score_batch(table)
        except InputError as error:
            frame = self._create_error_row(error) if len(table) == 1 else None
        if frame is not None:
            yield frame
        elif len(table) > 1:
            yield from self._score_rows(table.select_rows(slice(len(table) // 2)))
            yield from self._score_rows(table.select_rows(slice(len(table) // 2, None)))

    def _score_batch(self, table: Table) -> pl.DataFrame | None:
        """Return the rows in arrival order, or None if they cannot be scored together."""
        grouped = _group_by_entity(table)
        names = repeat("") if grouped.entities is None else grouped.entities.tolist()
        dates = [] if grouped.dates is None else list(zip(names, grouped.dates, strict=False))
        # Only a timestamp that this stream has repeated marks a new row; others are corrections.
        repeats = {self._last_dates.get(name) == date for name, date in dict(dates[::-1]).items()}
        if len(repeats) > 1 or (_compute_date_steps(grouped) < 0).any():
            return None
        scorer, previous = self._scorer, self._scorer.pipeline
        mode = MergeMode.APPEND if any(repeats) else MergeMode.FILE
        frame = scorer.score_batch(grouped, self._row_count, mode=mode)
        for name, cause in scorer.skipped_entities.items():
            scorer.pipeline = previous
            raise InputError(f"{name}: {cause}")
        self._last_dates.update(dates)
        if table.entities is None:
            return frame
        return frame.sort("input_row", maintain_order=True).with_columns(frame["row"])

    def _create_error_row(self, error: InputError) -> pl.DataFrame:
        self.error_count += 1
        self.first_error = self.first_error or error
        values = {"row": self._row_count, "input_row": self._next_input_row}
        row = pl.DataFrame([values | {"reason": f"{ERROR_PREFIX}{error}"}])
        return pl.concat([self._create_template(), row], how="diagonal_relaxed")

    def _create_template(self) -> pl.DataFrame:
        """Return a frame with no rows and the columns that the model's training file leads to."""
        pipeline, schema = self._scorer.pipeline, self._scorer.pipeline.input_schema
        texts = np.empty(0, np.str_)
        features = Table(
            SOURCE,
            dict.fromkeys(pipeline.names, np.empty(0)),
            ids=dict.fromkeys(self._scorer.settings.data.id or schema.list_names("id"), texts),
            date_texts=texts if schema.list_names("date") or pipeline.is_time_series else None,
            entities=texts if pipeline.entities else None,
        )
        predictions = Predictions(Scores.create_unscored(0), np.empty(0), np.empty(0, bool))
        rows = features.stack_columns(pipeline.names)
        return build_scores_frame(ScoringResult(features, rows, predictions, pipeline))


def _initialize_libraries(pipeline: Pipeline) -> None:
    """Read, score, explain and refit once, so that no real row waits for an import or a load."""
    LineReader(DataConfig(), Schema(expected_columns=("x",))).read_lines(
        [b"time,x", b"2024-01-31 09:30:00,1.5"]
    )
    model = next(iter(pipeline.members.values())).model
    rows = model.boundaries[0].rows[:1]
    model.add_reasons(model.score(rows, "calibrated"), rows, np.ones(1, bool))
    if pipeline.is_time_series:
        sample = np.random.default_rng(0).standard_normal((INITIAL_FIT_ROWS, 3))
        fit_model(TrainingData(sample, dated=True), FitConfig(), calibrate=False)


def _iter_line_chunks(stream: io.BufferedIOBase, pending: bytes) -> Iterator[bytes]:
    """Yield `pending` and then each read, cut after the last whole line."""
    while True:
        end = pending.rfind(b"\n") + 1
        if end:
            yield pending[:end]
        if len(pending := pending[end:]) > MAX_LINE_BYTES:
            raise InputError(f"{SOURCE}: a line exceeds the limit of {MAX_LINE_BYTES:,} bytes.")
        if not (data := stream.read1(READ_BYTES)):
            break
        pending += data
    if pending:
        yield pending


def _read_first_line(stream: io.BufferedIOBase) -> bytes:
    """Return at least one line, and whatever has arrived with it."""
    start = stream.read1(READ_BYTES)
    return start if b"\n" in start else start + stream.readline(MAX_LINE_BYTES)


def _group_by_entity(table: Table) -> Table:
    return (
        table
        if table.entities is None
        else table.select_rows(np.argsort(table.entities, stable=True))
    )


def _compute_date_steps(table: Table) -> Ints:
    """Return the time from each row to the next row of the same entity."""
    if table.dates is None:
        return np.empty(0, np.intp)
    steps = np.diff(table.dates).astype(np.intp)
    return steps if table.entities is None else steps[table.entities[1:] == table.entities[:-1]]


def _is_newest_first(result: Table | InputError) -> bool:
    if isinstance(result, InputError):
        return False
    return bool(np.sign(_compute_date_steps(_group_by_entity(result))).sum() < 0)
