"""`watch`: following a source for good, with alert events and a state that survives any crash."""

import statistics
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field, ValidationError

from ocsvm_cli.errors import InputError
from ocsvm_cli.files import write_atomically
from ocsvm_cli.pipeline.alerts import get_last_times, list_open_alerts
from ocsvm_cli.serving.events import list_events
from ocsvm_cli.serving.line_sources import POLL_SECONDS, FilePosition, FileSource, PipeSource
from ocsvm_cli.serving.score_log import ScoreLog
from ocsvm_cli.serving.shared_model import SharedModel
from ocsvm_cli.serving.streams import StreamScorer
from ocsvm_cli.storage.schema.record import Record
from ocsvm_cli.timeseries.alerts.alert import Alert, EntityAlert
lazy from ocsvm_cli.serving.metrics import MetricsFile

METRICS_SECONDS = 1.0
ANOMALY_SAVE_SECONDS = 1.0
"""`ocsvm accept` learns from the saved rows of an anomaly, so they are saved promptly."""
MIN_IDLE_SECONDS, IDLE_FACTOR, STORED_WAITS = 1.0, 3, 5
"""A logger that writes in bursts is not silent until it has paused for 3 of its usual waits."""


class Checkpoint(Record):
    """How far a watcher had come when it saved its model."""

    source: str
    position: FilePosition = FilePosition()
    header_lines_hex: tuple[str, ...] = ()
    line_count: int = 0
    input_row_count: int = 0
    out: str | None = None
    out_position: FilePosition = FilePosition()
    row_count: int = 0
    written_until: dict[str, str] = Field(default_factory=dict)
    reported_alerts: tuple[tuple[str | None, Alert], ...] = ()
    arrival_time: float
    """When the latest row arrived, in seconds since 1970."""
    waits: tuple[float, ...] = ()


@dataclass(frozen=True)
class WatchOutput:
    """Where a watcher's results go."""

    emit_event: Callable[[dict[str, Any]], None]
    warn: Callable[[str], None]
    scores_path: Path | None
    metrics_path: Path | None


class Watcher:
    """Scores a source's rows as they arrive, from where the last watcher of the model stopped."""

    def __init__(
        self, model: SharedModel, stream: StreamScorer, pipe: PipeSource | None, output: WatchOutput
    ) -> None:
        """Follow `pipe`, or without it the file that `stream` is named after."""
        self._model, self._stream, self._output = model, stream, output
        self._saved = saved = self._read_checkpoint(
            "-" if pipe else str(Path(stream.name).absolute())
        )
        self._source = pipe or FileSource(Path(stream.name), saved.position)
        self._reported, self._arrival_time = list(saved.reported_alerts), saved.arrival_time
        self._waits, self._has_waited = deque(saved.waits, STORED_WAITS), False
        self._metrics = output.metrics_path and MetricsFile(output.metrics_path, model.path.stem)
        self._metrics_time, self._restart_count = 0.0, 0
        self._seen_times = get_last_times(stream.scorer.pipeline)
        self._log = output.scores_path and ScoreLog(output.scores_path, dict(saved.written_until))
        self._row_count = saved.row_count
        if self._log and saved.out == str(self._log.path.absolute()):
            self._row_count += self._log.restore(saved.out_position, will_repeat_rows=not pipe)
        self._has_started = bool(saved.position.offset)
        if self._has_started:
            header_lines = list(map(bytes.fromhex, saved.header_lines_hex))
            stream.resume_reading(header_lines, saved.line_count, saved.input_row_count)
        else:
            stream.ignore_known_rows()
        self._saved = self._create_checkpoint()
        write_atomically(model.checkpoint_path, self._saved.model_dump_json())

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Follow the source until it ends or `should_stop`, and then save."""
        while not should_stop() and (lines := self._source.read_lines()) is not None:
            self._check_format(lines)
            self._model.reload(self._stream)
            self._handle_rotation()
            has_events = self._report_alerts(self._score_lines(lines))
            is_anomalous = any(alert.kind == "anomaly" for _, alert in self._reported)
            is_urgent = is_anomalous and self._model.is_save_due(ANOMALY_SAVE_SECONDS)
            if has_events or is_urgent or self._model.is_save_due():
                self._save_state()
            if has_events or time.monotonic() - self._metrics_time >= METRICS_SECONDS:
                self._write_metrics()
        if self._stream.open_day.tables:
            self._report_alerts(self._score_lines(b"", is_last=True))
        self._save_state()
        self._write_metrics()

    def _read_checkpoint(self, source: str) -> Checkpoint:
        if (content := self._model.read_checkpoint()) is not None:
            try:
                saved = Checkpoint.model_validate_json(content)
            except ValidationError:
                raise InputError(f"{self._model.checkpoint_path} is damaged. Delete it.") from None
            if saved.source == source:
                return saved
        if source != "-":
            Path(source).open("rb").close()  # a first start does not wait for a mistyped name
        return Checkpoint(source=source, arrival_time=time.time())

    def _check_format(self, lines: bytes) -> None:
        stream, is_first = self._stream, bool(lines) and not self._has_started
        self._has_started |= is_first
        if is_first and not stream.can_stream(lines + b"\n"):
            raise InputError(
                f"{stream.name} cannot be scored row by row. `watch` needs JSON Lines, or CSV "
                "without a title, oldest row first, and neither threshold.fdr nor data.split."
            )

    def _handle_rotation(self) -> None:
        source = self._source
        if isinstance(source, FileSource) and source.restart_count != self._restart_count:
            self._restart_count, self._stream.reader.line_count = source.restart_count, 0
            if source.may_repeat_rows:
                self._stream.ignore_known_rows()

    def _score_lines(self, lines: bytes, is_last: bool = False) -> list[EntityAlert]:
        """Score and store the rows in `lines`, and return the alerts that they finish."""
        stream, finished, ignored_count = (
            self._stream,
            list[EntityAlert](),
            self._stream.ignored_count,
        )
        frames, errors = [], []
        for result in stream.score_lines(lines, is_last):
            if isinstance(result, InputError):
                errors.append(result)
            else:
                frames.append(result)
                assert stream.scorer.last_result is not None
                finished += stream.scorer.last_result.finished_alerts
        for error in errors:
            self._output.warn(f"{error} The row is skipped.")
        if stream.ignored_count and not ignored_count:
            self._output.warn(f"{stream.name}: rows up to the model's last one are skipped.")
        if frames or stream.ignored_count > ignored_count:
            if self._has_waited:
                self._waits.append(max(time.time() - self._arrival_time, POLL_SECONDS))
            self._arrival_time = time.time()
        self._has_waited = not lines
        if frames or errors:
            self._store_rows(pl.concat(frames or [stream.template]), len(errors))
        return finished

    def _store_rows(self, scores: pl.DataFrame, error_count: int) -> None:
        if self._metrics:
            self._metrics.add_rows(scores, error_count)
        if self._log and (scores := self._log.drop_written_rows(scores)).height:
            self._log.append_rows(scores.drop("row").with_row_index("row", self._row_count))
            self._row_count += scores.height

    def _report_alerts(self, finished: list[EntityAlert]) -> bool:
        """Emit the changes since the last call, and return whether there were any."""
        pipeline, seen_times = self._stream.scorer.pipeline, self._seen_times
        opened = list_open_alerts(pipeline, self._measure_silence())
        events = list_events(self._reported, [*finished, *opened], pipeline, seen_times)
        for event in events:
            self._output.emit_event(event)
        self._reported = opened
        for name, last_time in get_last_times(pipeline).items():
            seen_times[name] = max(last_time, seen_times.get(name, last_time))
        return bool(events)

    def _measure_silence(self) -> float:
        """Return the seconds by which the series' clock has run on since the latest row."""
        seconds = time.time() - self._arrival_time
        usual_wait = statistics.median_low(self._waits or [0.0])
        if seconds < max(MIN_IDLE_SECONDS, IDLE_FACTOR * usual_wait * (len(self._waits) > 1)):
            return 0.0
        if "date" in self._stream.template:
            return seconds
        return seconds / usual_wait if len(self._waits) == STORED_WAITS else 0.0  # a row a second

    def _create_checkpoint(self) -> Checkpoint:
        source, reader, log = self._source, self._stream.reader, self._log
        return Checkpoint(
            source=self._saved.source,
            position=source.position if isinstance(source, FileSource) else FilePosition(),
            header_lines_hex=tuple(line.hex() for line in reader.header_lines),
            line_count=reader.line_count,
            input_row_count=reader.row_count,
            out=str(log.path.absolute()) if log else None,
            out_position=log.sync() if log else FilePosition(),
            row_count=self._row_count,
            written_until=dict(log.written_until) if log else {},
            reported_alerts=tuple(self._reported),
            arrival_time=self._arrival_time,
            waits=tuple(self._waits),
        )

    def _save_state(self) -> None:
        if self._stream.open_day.tables:  # a checkpoint would count those rows as scored
            return
        has_changed = (
            self._stream.unsaved_tables or tuple(self._reported) != self._saved.reported_alerts
        )
        if has_changed or self._stream.reader.line_count != self._saved.line_count:
            self._saved = self._create_checkpoint()
            self._model.save(self._stream, self._saved.model_dump_json().encode())

    def _write_metrics(self) -> None:
        self._metrics_time = time.monotonic()
        if self._metrics:
            idle_seconds = max(time.time() - self._arrival_time, 0.0)
            self._metrics.write(self._stream.scorer.pipeline, self._reported, idle_seconds)
