"""`watch`: following a source for good, with alert events and a state that survives any crash."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from ocsvm_cli.errors import InputError
from ocsvm_cli.files import write_atomically
from ocsvm_cli.pipeline.alerts import get_last_times, list_open_alerts
from ocsvm_cli.serving.events import list_events
from ocsvm_cli.serving.following import follow_source
from ocsvm_cli.serving.line_sources import FilePosition, FileSource, read_pipe
from ocsvm_cli.serving.score_log import ScoreLog
from ocsvm_cli.serving.shared_model import SAVE_SECONDS, SharedModel
from ocsvm_cli.serving.streams import StreamResult, StreamScorer
from ocsvm_cli.timeseries.alerts.alert import EntityAlert
lazy from ocsvm_cli.serving.metrics import MetricsFile

PIPE = "-"
TICK_SECONDS = 1.0
"""How often metrics are written, and an anomaly's rows are saved for `ocsvm accept` to learn."""
MIN_IDLE_SECONDS, IDLE_FACTOR, STORED_WAITS = 1.0, 3, 5
"""A logger that writes in bursts is not silent until it has paused for 3 of its usual waits."""


class Checkpoint(BaseModel):
    """How far a watcher has come. It is saved with the model."""

    source: str
    position: FilePosition = FilePosition()
    header_lines_hex: list[str] = []
    counts: tuple[int, int] = (0, 0)
    """The lines and the rows before `position`."""
    log: ScoreLog | None = None
    reported_alerts: list[EntityAlert] = []
    arrival_time: float = Field(default_factory=time.time)
    """When the latest row arrived."""
    waits: list[float] = []
    """The seconds that the latest rows were waited for."""


class Watcher:
    """Scores a source's rows as they arrive, from where the last watcher of the model stopped."""

    def __init__(
        self,
        model: SharedModel,
        stream: StreamScorer,
        pipe: BinaryIO | None,
        scores_path: Path | None,
        metrics_path: Path | None,
    ) -> None:
        """Follow `pipe`, or without it the file that `stream` is named after."""
        self._model, self._stream = model, stream
        stream.emits_blank_rows = False
        self._state = state = _restore_checkpoint(model, None if pipe else stream.name, scores_path)
        self._file = FileSource(Path(stream.name), state.position, stream.restart_input)
        self._reads = read_pipe(pipe) if pipe else iter(self._file.read_lines, None)
        self._metrics = metrics_path and MetricsFile(metrics_path, model.path.stem)
        self._seen_times = get_last_times(stream.pipeline)
        self._has_waited = False
        if state.position.offset:
            stream.resume_input(list(map(bytes.fromhex, state.header_lines_hex)), *state.counts)
        else:
            stream.restart_input(may_repeat_rows=True)
        self._saved = self._format_checkpoint()
        write_atomically(model.checkpoint_path, self._saved)

    def iter_events(
        self, should_stop: Callable[[], bool], warn: Callable[[str], None]
    ) -> Iterator[dict[str, Any]]:
        """Yield each change of an alert until the source ends or `should_stop`, and then save."""
        model, tick_time = self._model, 0.0
        for results in follow_source(self._reads, self._stream, model, should_stop):
            events = self._update_alerts(self._store_results(results, warn))
            yield from events
            is_anomalous = any(alert.kind == "anomaly" for _, alert in self._state.reported_alerts)
            if events or model.is_save_due(TICK_SECONDS if is_anomalous else SAVE_SECONDS):
                self._save_state()
            if events or time.monotonic() - tick_time >= TICK_SECONDS:
                tick_time = time.monotonic()
                self._write_metrics()
        self._save_state()
        self._write_metrics()

    def _store_results(
        self, results: Iterable[StreamResult], warn: Callable[[str], None]
    ) -> list[EntityAlert]:
        """Write the scores of one read, and return the alerts that its rows have finished."""
        stream, state = self._stream, self._state
        ignored_count, error_count = stream.ignored_count, stream.error_count
        frames = []
        finished: list[EntityAlert] = []
        for result in results:
            if isinstance(result, InputError):
                warn(f"{result} The row is skipped.")
            elif stream.last_result is not None:
                frames.append(result)
                finished += stream.last_result.finished_alerts
        if stream.ignored_count and not ignored_count:
            warn(f"{stream.name}: rows up to the model's last one are skipped.")
        if has_arrived := bool(frames) or stream.ignored_count > ignored_count:
            if self._has_waited:
                state.waits = [*state.waits, time.time() - state.arrival_time][-STORED_WAITS:]
            state.arrival_time = time.time()
        self._has_waited = not has_arrived
        scores = pl.concat(frames or [stream.template])
        if state.log and frames:
            state.log.append_rows(scores)
        if self._metrics:
            self._metrics.add_rows(scores, stream.error_count - error_count)
        return finished

    def _update_alerts(self, finished: list[EntityAlert]) -> list[dict[str, Any]]:
        """Return the events since the last call."""
        pipeline, seen_times = self._stream.pipeline, self._seen_times
        opened = list_open_alerts(pipeline, self._measure_silence())
        events = list_events(self._state.reported_alerts, finished + opened, pipeline, seen_times)
        self._state.reported_alerts = opened
        for name, last_time in get_last_times(pipeline).items():
            seen_times[name] = max(last_time, seen_times.get(name, last_time))
        return events

    def _measure_silence(self) -> float:
        """Return the seconds by which the series' clock has run on since the latest row."""
        seconds, waits = time.time() - self._state.arrival_time, self._state.waits
        usual_wait = statistics.median_low(waits) if len(waits) > 1 else 0.0
        if seconds < max(MIN_IDLE_SECONDS, IDLE_FACTOR * usual_wait):
            return 0.0
        if "date" in self._stream.template:
            return seconds
        return seconds / usual_wait if usual_wait else 0.0  # without dates, a row is a second

    def _format_checkpoint(self) -> bytes:
        state, reader = self._state, self._stream.reader
        if state.source != PIPE:
            state.position = self._file.position
            state.counts = reader.line_count, reader.row_count
            state.header_lines_hex = [line.hex() for line in reader.header_lines]
        if state.log:
            state.log.sync_file()
        return state.model_dump_json().encode()

    def _save_state(self) -> None:
        if self._stream.open_day.tables:  # a checkpoint would count those rows as scored
            return
        if (checkpoint := self._format_checkpoint()) != self._saved or self._stream.unsaved_tables:
            self._model.save_model(self._stream, checkpoint)
            self._saved = checkpoint

    def _write_metrics(self) -> None:
        if self._metrics:
            state, pipeline = self._state, self._stream.pipeline
            idle_seconds = max(time.time() - state.arrival_time, 0.0)
            self._metrics.write_file(pipeline, state.reported_alerts, idle_seconds)


def _restore_checkpoint(
    model: SharedModel, path: str | None, scores_path: Path | None
) -> Checkpoint:
    """Return the state to go on from, for the source `path` or a pipe, with its scores file."""
    source = PIPE if path is None else str(Path(path).absolute())
    try:
        saved = Checkpoint.model_validate_json(model.read_checkpoint() or '{"source": ""}')
    except ValidationError:
        raise InputError(f"{model.checkpoint_path} is damaged. Delete it.") from None
    state = saved if saved.source == source else Checkpoint(source=source)
    if path is not None and state is not saved:
        Path(path).open("rb").close()  # a first start does not wait for a mistyped name
    if scores_path is None:
        state.log = None
    elif saved.log and saved.log.path == scores_path.absolute():
        state.log = saved.log
        state.log.restore_rows(will_repeat_rows=path is not None and state is saved)
    else:
        state.log = ScoreLog(path=scores_path.absolute())
    return state
