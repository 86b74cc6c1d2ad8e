"""Scoring CSV or JSON Lines rows as they arrive."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat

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
    """The input, which begins with `lines`, can only be scored as a whole."""

    def __init__(self, name: str, lines: bytes) -> None:
        super().__init__(
            f"{name} cannot be scored row by row. That needs JSON Lines, or CSV without a title, "
            "oldest row first, and neither threshold.fdr nor data.split."
        )
        self.lines = lines


class StreamScorer:
    """Scores whichever whole lines have arrived: one on a live stream, thousands from a file."""

    def __init__(self, scorer: BatchScorer, name: str = SOURCE) -> None:
        _initialize_libraries(scorer.pipeline)
        self.scorer, self.name = scorer, name
        self.reader = LineReader(scorer.settings.data, scorer.pipeline.input_schema, name)
        self._row_count = self._next_input_row = 0
        self.template = self._create_template()
        """The columns of every result, which the first one fixes."""
        self.unsaved_tables: list[Table] = []
        """In an update, the rows that the model file lacks."""
        self.open_day = OpenDay()
        self.has_started, self.answers_blank_rows = False, True
        self.error_count = self.ignored_count = 0
        self.first_error: InputError | None = None
        self._last_dates: dict[str, np.datetime64] = {}
        self._known_times: dict[str | None, int] = {}

    def resume_input(self, header_lines: list[bytes], line_count: int, row_count: int) -> None:
        """Continue an input that starts with `header_lines`, after so many lines and rows."""
        pipeline, self.has_started = self.scorer.pipeline, self.has_started or line_count > 0
        self.reader = LineReader(self.scorer.settings.data, pipeline.input_schema, self.name)
        self.reader.read_lines(header_lines)
        self.reader.line_count, self.reader.row_count = line_count, row_count
        times = get_last_times(pipeline).items()
        self._last_dates = {name or "": np.datetime64(time, "us") for name, time in times}

    def restart_input(self, may_repeat_rows: bool) -> None:
        """Begin a file. If it `may_repeat_rows`, skip those up to the model's last one."""
        self.reader.line_count = 0
        if may_repeat_rows:
            self._known_times = get_last_times(self.scorer.pipeline)

    def replace_pipeline(self, pipeline: Pipeline) -> None:
        """Continue with `pipeline`, after giving it those of `unsaved_tables` that it lacks."""
        self.scorer.replace_pipeline(pipeline)
        self.resume_input(self.reader.header_lines, self.reader.line_count, self.reader.row_count)
        tables, self.unsaved_tables = self.unsaved_tables, []
        last_times = get_last_times(pipeline)
        for table in tables:
            with suppress(InputError):  # a refit may need other columns
                if len(later := _select_later_rows(table, last_times)):
                    self._score_batch(later)

    def score_lines(self, lines: bytes, is_last: bool = False) -> Iterator[StreamResult]:
        """Yield the rows of scores.csv for `lines` in their order, and an error for a bad row."""
        if lines and not self.has_started:
            self._check_start(lines)
        is_panel = self.scorer.pipeline.panel is not None
        self.reader.keeps_empty_rows = not is_panel
        batches = self.reader.read_lines(lines.splitlines()) if lines else []
        if is_panel:
            tables = [each for each in batches if isinstance(each, Table)]
            batches = [each for each in batches if isinstance(each, InputError)]
            batches += self.open_day.release_rows(tables, self.scorer.pipeline, is_last)
        for batch in batches:
            for result in self._answer_rows(batch) if isinstance(batch, Table) else [batch]:
                if isinstance(result, InputError):
                    self.error_count += 1
                    self.first_error = self.first_error or result
                yield result if isinstance(result, InputError) else self._align_rows(result)

    def create_error_row(self, error: InputError) -> pl.DataFrame:
        """Return the next row of scores.csv, with `error` under `reason`."""
        values = {"row": self._row_count, "input_row": self._next_input_row}
        row = pl.DataFrame([values | {"reason": f"{ERROR_PREFIX}{error}"}])
        return self._align_rows(pl.concat([self.template, row], how="diagonal_relaxed"))

    def _check_start(self, lines: bytes) -> None:
        settings, pipeline, self.has_started = self.scorer.settings, self.scorer.pipeline, True
        if (
            settings.needs_all_rows
            or b"\n" not in lines
            or not is_line_oriented(lines, settings.data)
        ):
            raise UnstreamableError(self.name, lines)
        reader = LineReader(settings.data, pipeline.input_schema, self.name)
        for table in reader.read_lines(lines.splitlines()):
            if isinstance(table, Table) and not _is_in_time_order(table, pipeline):
                raise UnstreamableError(self.name, lines)

    def _answer_rows(self, table: Table) -> Iterator[StreamResult]:
        """A dated row without values is kept from the model, as in a file, but shows the time."""
        if self._known_times:
            row_count, table = len(table), _select_later_rows(table, self._known_times)
            self.ignored_count += row_count - len(table)
        is_blank = ~table.find_rows_with_values()
        if table.dates is None or self.scorer.pipeline.panel or not is_blank.any():
            yield from self._score_rows(table)
            return
        changes = np.flatnonzero(np.diff(is_blank)) + 1
        runs = (
            np.split(np.arange(len(table)), changes)
            if self.answers_blank_rows
            else [np.flatnonzero(~is_blank)]
        )
        for indices in runs:
            rows = table.select_rows(indices)
            if is_blank[indices].any():
                yield self._create_unscored_frame(rows)
            else:
                yield from self._score_rows(rows)
        if is_blank[-1]:
            self.scorer.pipeline = record_blank_rows(self.scorer.pipeline, table.dates.max())

    def _align_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        if not self._row_count:
            self.template = frame.clear()
        elif frame.columns != self.template.columns:
            frame = pl.concat([self.template, frame], how="diagonal_relaxed")[self.template.columns]
        if frame.height:
            self._row_count += frame.height
            self._next_input_row = frame["input_row"][-1] + 1
        return frame

    def _score_rows(self, table: Table) -> Iterator[pl.DataFrame | InputError]:
        """Score `table` as its rows would be scored one at a time, halving it where needed."""
        result: pl.DataFrame | InputError | None
        try:
            result = self._score_batch(table) if len(table) else None
        except InputError as error:
            result = error if len(table) == 1 or self.scorer.pipeline.panel else None
        if result is not None:
            yield result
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
        if (len(repeats) > 1 and not self.scorer.pipeline.panel) or (
            _compute_date_steps(grouped) < 0
        ).any():
            return None
        scorer, previous = self.scorer, self.scorer.pipeline
        mode = MergeMode.APPEND if any(repeats) else MergeMode.FILE
        frame = scorer.score_batch(grouped, self._row_count, mode=mode)
        assert scorer.last_result is not None
        for name, cause in scorer.last_result.skipped_entities.items():
            scorer.pipeline = previous
            raise InputError(f"{name}: {cause}")
        self._last_dates.update(dates)
        if MergeMode.UPDATE in scorer.mode:
            self.unsaved_tables.append(table)
        if table.entities is None:
            return frame
        return frame.sort("input_row", maintain_order=True).with_columns(frame["row"])

    def _create_template(self) -> pl.DataFrame:
        """Return a frame with no rows and the columns that the model's training file leads to."""
        pipeline, schema = self.scorer.pipeline, self.scorer.pipeline.input_schema
        texts = np.empty(0, np.str_)
        table = Table(
            SOURCE,
            {},
            ids=dict.fromkeys(self.scorer.settings.data.id or schema.list_names("id"), texts),
            date_texts=texts if schema.list_names("date") else None,
            entities=texts if pipeline.entities else None,
        )
        return self._create_unscored_frame(table)

    def _create_unscored_frame(self, table: Table) -> pl.DataFrame:
        pipeline, predictions = self.scorer.pipeline, Predictions.create_unscored(len(table))
        rows = np.full((len(table), len(pipeline.feature_specs)), np.nan)
        scored = ScoringResult(pipeline, table, rows, predictions)
        return build_scores_frame(scored, self._row_count)


def _initialize_libraries(pipeline: Pipeline) -> None:
    """Read, score, explain and refit once, so that no real row waits for an import or a load."""
    LineReader(DataConfig(), Schema(expected_columns=("x",))).read_lines(
        [b"time,x", b"2024-01-31 09:30:00,1.5"]
    )
    model = next(iter(pipeline.members.values())).model
    rows = model.svms[0].rows[:1]
    model.add_reasons(model.score(rows, "calibrated"), rows, np.ones(1, bool))
    if pipeline.is_time_series:
        sample = np.random.default_rng(0).standard_normal((INITIAL_FIT_ROWS, 3))
        fit_model(TrainingData(sample, dated=True), FitConfig(), calibrate=False)


def _select_later_rows(table: Table, last_times: dict[str | None, int]) -> Table:
    """Return the rows after their entity's time in `last_times`; without dates, all rows."""
    if table.dates is None:
        return table
    names = [None] if table.entities is None or None in last_times else table.entities.tolist()
    names = [MARKET] if MARKET in last_times else names  # a panel's day is known as a whole
    limits = [last_times.get(name, -(2**63)) for name in names]
    is_later = convert_to_times(table.dates) > limits
    return table if is_later.all() else table.select_rows(is_later)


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


def _is_in_time_order(table: Table, pipeline: Pipeline) -> bool:
    """In a panel, each day must also be complete, which it is not if a ticker's rows adjoin."""
    if pipeline.panel is None or table.dates is None:
        return bool(np.sign(_compute_date_steps(_group_by_entity(table))).sum() >= 0)
    day_count = len(np.unique(table.dates))
    is_sparse = day_count > 2 and len(table) <= MIN_TICKERS * day_count
    return not is_sparse and bool((table.dates[1:] >= table.dates[:-1]).all())
