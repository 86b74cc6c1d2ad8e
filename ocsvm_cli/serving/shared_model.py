"""A model file that a stream updates, while other commands may replace it."""

import shutil
import time
from pathlib import Path

from ocsvm_cli.errors import InputError
from ocsvm_cli.files import derive_lock_path, write_atomically
from ocsvm_cli.storage.model_file import load_model, lock_model_file, write_model
lazy from ocsvm_cli.pipeline import Pipeline
lazy from ocsvm_cli.serving.streams import StreamScorer

SCORING_MODULES = "ocsvm_cli.pipeline.series", "ocsvm_cli.kernels.compiled.loops"
SAVE_SECONDS = 10.0
MAX_SAVING_FRACTION = 0.05
"""A large model is saved less often, so that saving takes at most this fraction of the time."""
COPY_SECONDS = 5.0
"""An unreadable model file that changed this recently may be in the middle of a copy."""


class SharedModel:
    """Saves a stream's model, with a checkpoint beside it that always belongs to the same rows.

    Both are staged and then renamed, the model first. A staged checkpoint without a staged model
    therefore marks a save that only lacks its last rename.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint_path = derive_lock_path(path).with_suffix(".watch")
        self.watch_lock_path = self.checkpoint_path.with_suffix(".watch-lock")
        self._staged_model = self.checkpoint_path.with_suffix(".next")
        self._staged_checkpoint = self.checkpoint_path.with_suffix(".watch-next")
        self._signature: tuple[int, ...] = ()
        self._save_time, self._save_duration = time.monotonic(), 0.0

    def load_pipeline(self) -> Pipeline:
        """Return the model, which must be of a time series."""
        signature, pipeline = (
            self._read_signature(),
            load_model(self.path, SCORING_MODULES).pipeline,
        )
        if not pipeline.is_time_series:
            raise InputError(f"{self.path} is a model of a table. Only a time series is updated.")
        self._signature = signature
        return pipeline

    def read_checkpoint(self) -> bytes | None:
        """Return the checkpoint of the last save that took effect."""
        with lock_model_file(self.path):
            self._recover_checkpoint()
        return self.checkpoint_path.read_bytes() if self.checkpoint_path.exists() else None

    def reload_model(self, stream: StreamScorer) -> bool:
        """Give `stream` the file's model if that was replaced. Return whether the two now agree."""
        if not self.path.exists():
            return False
        if self._read_signature() != self._signature:
            try:
                stream.adopt_pipeline(self.load_pipeline())
            except InputError:
                if abs(time.time() - self.path.stat().st_mtime) > COPY_SECONDS:
                    raise
                return False
        return True

    def is_save_due(self, period_seconds: float = SAVE_SECONDS) -> bool:
        period_seconds = max(period_seconds, self._save_duration / MAX_SAVING_FRACTION)
        return time.monotonic() - self._save_time >= period_seconds

    def save_model(self, stream: StreamScorer, checkpoint: bytes | None = None) -> None:
        """Save the model of `stream`, on top of any refit or acceptance since the last save."""
        if not self.path.exists():  # until a refit writes it again
            return
        with lock_model_file(self.path):
            if not self.reload_model(stream):
                return
            start = time.monotonic()
            self._recover_checkpoint()
            try:
                write_model(stream.pipeline, self._staged_model)
            except InputError as error:
                message = str(error).replace(str(self._staged_model), str(self.path))
                raise InputError(message) from None
            shutil.copymode(self.path, self._staged_model)
            if checkpoint is not None:
                write_atomically(self._staged_checkpoint, checkpoint)
            self._staged_model.replace(self.path.resolve())
            self._signature = self._read_signature()
            self._recover_checkpoint()
        stream.unsaved_tables = []
        self._save_time = time.monotonic()
        self._save_duration = self._save_time - start

    def _recover_checkpoint(self) -> None:
        if self._staged_model.exists():
            self._staged_checkpoint.unlink(missing_ok=True)
            self._staged_model.unlink()
        elif self._staged_checkpoint.exists():
            self._staged_checkpoint.replace(self.checkpoint_path)

    def _read_signature(self) -> tuple[int, ...]:
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
