"""Scoring CSV or JSON Lines rows as they arrive."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Ints
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.model import FitConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.model.fitting import fit_model
from ocsvm_cli.model.scores import Predictions
from ocsvm_cli.model.training_data import TrainingData
from ocsvm_cli.pipeline import MergeMode, Pipeline, ScoringResult
from ocsvm_cli.pipeline.alerts import get_last_times, record_blank_rows
from ocsvm_cli.serving.batches import BatchScorer
from ocsvm_cli.serving.line_sources import MAX_LINE_BYTES
from ocsvm_cli.serving.open_day import OpenDay
from ocsvm_cli.storage.scores_frame import build_scores_frame
from ocsvm_cli.tables.line_reader import SOURCE, LineReader, is_line_oriented
from ocsvm_cli.tables.panels import MARKET, MIN_TICKERS
from ocsvm_cli.tables.schema import Schema
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.alerts.alert import convert_to_times

INITIAL_FIT_ROWS = 1500
ERROR_PREFIX = "error: "

type StreamResult = pl.DataFrame | InputError


class UnstreamableError(InputError):
    """The input can only be scored as a whole."""


class StreamScorer(BatchScorer):
    """Scores whichever whole lines have arrived: one on a live stream, thousands from a file."""

    def __init__(
        self,
        pipeline: Pipeline,
        overrides: Mapping[str, Any],
        mode: MergeMode = MergeMode.FILE,
        name: str = SOURCE,
    ) -> None:
        super().__init__(pipeline, overrides, mode)
        _initialize_libraries(pipeline)
        self.name = name
        self.reader = LineReader(self.settings.data, pipeline.input_schema, name)
        self.unread_bytes = b""
        """The start of a line, or of an input that is no stream."""
        self.unsaved_tables: list[Table] = []
        """In an update, the rows that the model file lacks."""
        self.open_day = OpenDay()
        self.has_started = False
        self.emits_blank_rows = True
        self.error_count = self.ignored_count = self._row_count = self._next_input_row = 0
        self.first_error: InputError | None = None
        self._last_times: dict[str | None, int] = {}
        """By entity, the time of this stream's last row."""
        self._known_times: dict[str | None, int] = {}
        """By entity, the time up to which rows are ignored."""
        self.template = self._create_template()
        """The columns of every result, which the first one fixes."""

    def resume_input(self, header_lines: list[bytes], line_count: int, row_count: int) -> None:
        """Continue an input that starts with `header_lines`, after so many lines and rows."""
        self.has_started |= line_count > 0
        self.reader = LineReader(self.settings.data, self.pipeline.input_schema, self.name)
        self.reader.read_lines(header_lines)
        self.reader.line_count, self.reader.row_count = line_count, row_count
        self._last_times = get_last_times(self.pipeline)

    def restart_input(self, may_repeat_rows: bool) -> None:
        """Begin a file. If it `may_repeat_rows`, skip those up to the model's last one."""
        self.reader.line_count = 0
        if may_repeat_rows:
            self._known_times = get_last_times(self.pipeline)

    def adopt_pipeline(self, pipeline: Pipeline) -> None:
        """Continue with `pipeline`, after giving it those of `unsaved_tables` that it lacks."""
        self.set_pipeline(pipeline)
        self.resume_input(self.reader.header_lines, self.reader.line_count, self.reader.row_count)
        tables, self.unsaved_tables = self.unsaved_tables, []
        last_times = get_last_times(pipeline)
        for table in tables:
            with suppress(InputError):  # a refit may need other columns
                if len(later := _select_later_rows(table, last_times)):
                    self._score_together(later)

    def score_bytes(self, data: bytes, is_last: bool = False) -> Iterator[StreamResult]:
        """Yield scores.csv for the lines that `data` completes, and an error for each bad row."""
        for batch in self._read_batches(data, is_last):
            results = self._process_rows(batch) if isinstance(batch, Table) else [batch]
            for result in results:
                if isinstance(result, InputError):
                    self.error_count += 1
                    self.first_error = self.first_error or result
                yield result if isinstance(result, InputError) else self._align_rows(result)

    def create_error_row(self, error: InputError) -> pl.DataFrame:
        """Return the next row of scores.csv, with `error` under `reason`."""
        values = {"row": self._row_count, "input_row": self._next_input_row}
        row = pl.DataFrame([values | {"reason": f"{ERROR_PREFIX}{error}"}])
        return self._align_rows(pl.concat([self.template, row], how="diagonal_relaxed"))

    def _read_batches(self, data: bytes, is_last: bool) -> list[Table | InputError]:
        self.unread_bytes += data
        end = len(self.unread_bytes) if is_last else self.unread_bytes.rfind(b"\n") + 1
        if (lines := self.unread_bytes[:end]) and not self.has_started:
            self._check_start(lines)
        self.unread_bytes = self.unread_bytes[end:]
        if len(self.unread_bytes) > MAX_LINE_BYTES:
            raise InputError(f"{self.name}: a line exceeds the limit of {MAX_LINE_BYTES:,} bytes.")
        self.reader.keeps_empty_rows = not self.pipeline.panel
        batches = self.reader.read_lines(lines.splitlines()) if lines else []
        if not self.pipeline.panel:
            return batches
        tables = [each for each in batches if isinstance(each, Table)]
        errors = [each for each in batches if isinstance(each, InputError)]
        return [*errors, *self.open_day.release_rows(tables, self.pipeline, is_last)]

    def _check_start(self, lines: bytes) -> None:
        self.has_started = True
        data = self.settings.data
        if b"\n" in lines and not self.settings.needs_all_rows and is_line_oriented(lines, data):
            reader = LineReader(data, self.pipeline.input_schema, self.name)
            tables = (
                each for each in reader.read_lines(lines.splitlines()) if isinstance(each, Table)
            )
            if all(_is_in_time_order(table, self.pipeline) for table in tables):
                return
        raise UnstreamableError(
            f"{self.name} cannot be scored row by row. That needs JSON Lines, or CSV without a "
            "title, oldest row first, and neither threshold.fdr nor data.split."
        )

    def _process_rows(self, table: Table) -> Iterator[StreamResult]:
        """A dated row without values is kept from the model, as in a file, but shows the time."""
        if self._known_times:
            row_count, table = len(table), _select_later_rows(table, self._known_times)
            self.ignored_count += row_count - len(table)
        is_blank = ~table.find_rows_with_values()
        if table.dates is None or self.pipeline.panel or not is_blank.any():
            yield from self._score_rows(table)
            return
        runs = [np.flatnonzero(~is_blank)]
        if self.emits_blank_rows:
            runs = np.split(np.arange(len(table)), np.flatnonzero(np.diff(is_blank)) + 1)
        for indices in runs:
            rows = table.select_rows(indices)
            if is_blank[indices].any():
                yield self._create_unscored_frame(rows)
            else:
                yield from self._score_rows(rows)
        if is_blank[-1]:
            self.pipeline = record_blank_rows(self.pipeline, table.dates.max())

    def _align_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        if not self._row_count:
            self.template = frame.clear()
        elif frame.columns != self.template.columns:
            frame = pl.concat([self.template, frame], how="diagonal_relaxed")[self.template.columns]
        if frame.height:
            self._row_count += frame.height
            self._next_input_row = frame["input_row"][-1] + 1
        return frame

    def _score_rows(self, table: Table) -> Iterator[StreamResult]:
        """Score `table` as its rows would be scored one at a time, halving it after an error."""
        try:
            if len(table):
                yield self._score_together(table)
        except InputError as error:
            if len(table) == 1 or self.pipeline.panel:
                yield error
                return
            yield from self._score_rows(table.select_rows(slice(len(table) // 2)))
            yield from self._score_rows(table.select_rows(slice(len(table) // 2, None)))

    def _score_together(self, table: Table) -> pl.DataFrame:
        groups = _group_times(table, self.pipeline.members)
        # Only a timestamp that this stream has repeated marks a new row; others are corrections.
        repeats = {self._last_times.get(name) == times[0] for name, times in groups.items()}
        is_mixed = len(repeats) > 1 and not self.pipeline.panel
        if is_mixed or any((times[1:] < times[:-1]).any() for times in groups.values()):
            raise InputError("These rows mix corrections with new rows.")
        previous = self.pipeline
        mode = MergeMode.APPEND if any(repeats) else MergeMode.FILE
        frame = self.score_batch(table, self._row_count, mode=mode)
        assert self.last_result is not None
        if skipped := self.last_result.skipped_entities:
            name, cause = next(iter(skipped.items()))
            self.pipeline = previous
            raise InputError(f"{name}: {cause}")
        self._last_times |= {name: int(times[-1]) for name, times in groups.items()}
        if MergeMode.UPDATE in self.mode:
            self.unsaved_tables.append(table)
        if not self.pipeline.panel:
            return frame
        return frame.sort("input_row", maintain_order=True).with_columns(frame["row"])

    def _create_template(self) -> pl.DataFrame:
        """Return a frame with no rows and the columns that the model's training file leads to."""
        schema, texts = self.pipeline.input_schema, np.empty(0, np.str_)
        table = Table(
            SOURCE,
            {},
            ids=dict.fromkeys(self.settings.data.id or schema.list_names("id"), texts),
            date_texts=texts if schema.list_names("date") else None,
            entities=texts if self.pipeline.entities else None,
        )
        return self._create_unscored_frame(table)

    def _create_unscored_frame(self, table: Table) -> pl.DataFrame:
        rows = np.full((len(table), len(self.pipeline.feature_specs)), np.nan)
        scored = ScoringResult(self.pipeline, table, rows, Predictions.create_unscored(len(table)))
        return build_scores_frame(scored, self._row_count)


def _initialize_libraries(pipeline: Pipeline) -> None:
    """Read, score, explain and refit once, so that no real row waits for an import or a load."""
    LineReader(DataConfig(), Schema(expected_columns=("x",))).read_lines(
        [b"time,x", b"2024-01-31 09:30:00,1.5"]
    )
    model = pipeline.member.model
    rows = model.svms[0].rows[:1]
    model.add_reasons(model.score(rows, "calibrated"), rows, np.ones(1, bool))
    if pipeline.is_time_series:
        sample = np.random.default_rng(0).standard_normal((INITIAL_FIT_ROWS, 3))
        fit_model(TrainingData(sample, dated=True), FitConfig(), calibrate=False)


def _group_times(table: Table, entities: Collection[str | None]) -> dict[str | None, Ints]:
    """Return the times of the rows by entity, which is None if that is among `entities`."""
    if table.dates is None:
        return {}
    times, groups = convert_to_times(table.dates), table.group_rows().items()
    return {None if None in entities else name: times[rows] for name, rows in groups}


def _select_later_rows(table: Table, last_times: dict[str | None, int]) -> Table:
    """Return the rows after their entity's time in `last_times`; without dates, all rows."""
    if table.dates is None:
        return table
    names = [None] if table.entities is None or None in last_times else table.entities.tolist()
    names = [MARKET] if MARKET in last_times else names  # a panel's day is known as a whole
    is_later = convert_to_times(table.dates) > [last_times.get(name, -(2**63)) for name in names]
    return table if is_later.all() else table.select_rows(is_later)


def _is_in_time_order(table: Table, pipeline: Pipeline) -> bool:
    """In a panel, each day must also be complete, which it is not if a ticker's rows adjoin."""
    if pipeline.panel is None or table.dates is None:
        return bool(sum(np.sign(np.diff(t)).sum() for t in _group_times(table, ()).values()) >= 0)
    day_count = len(np.unique(table.dates))
    is_sparse = day_count > 2 and len(table) <= MIN_TICKERS * day_count
    return not is_sparse and bool((table.dates[1:] >= table.dates[:-1]).all())
