"""The scores file of `watch`, which has each row once however often the process is killed."""

import io
import os
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from ocsvm_cli.errors import InputError
from ocsvm_cli.serving.line_sources import MAX_LINE_BYTES, FilePosition
from ocsvm_cli.storage.table_output import strip_formula_guards, write_csv


class ScoreLog(BaseModel):
    """Appends rows of scores.csv to `path`, which may be rotated between any two calls."""

    path: Path
    position: FilePosition = FilePosition()
    """The file's end at the last `sync_file`."""
    row_count: int = 0
    written_until: dict[str, str] = {}
    """By entity, the last date of the rows that the file has and the saved model lacks."""

    def restore_rows(self, *, will_repeat_rows: bool) -> None:
        """Remove the rows after `position` if the source will repeat them, or skip repeats."""
        if not self.position.is_in_file(self.path):
            return
        with self.path.open("r+b") as file:
            header = file.readline() if self.position.offset else b""
            file.seek(self.position.offset)
            kept = b"" if will_repeat_rows else file.read()
            kept = kept[: kept.rfind(b"\n") + 1]
            file.truncate(self.position.offset + len(kept))
        if kept:
            rows = strip_formula_guards(pl.read_csv(header + kept, infer_schema=False))
            self.row_count += rows.height
            if "date" in rows:
                for row in rows.iter_rows(named=True):
                    self.written_until[row.get("entity", "")] = row["date"]

    def append_rows(self, scores: pl.DataFrame) -> None:
        """Append the rows of `scores` after `written_until`, with a header if the file is new."""
        if self.written_until:
            scores = scores.filter(pl.Series(map(self._is_new_row, scores.iter_rows(named=True))))
        write_csv(scores.drop("row").with_row_index("row", self.row_count), buffer := io.BytesIO())
        header, _, lines = buffer.getvalue().partition(b"\n")
        try:
            with self.path.open("a+b") as file:
                size = file.tell()
                file.seek(0)
                if size and file.readline(MAX_LINE_BYTES).rstrip() != header:
                    raise InputError(f"{self.path} has other columns. Move it, or change --out.")
                file.write(lines if size else buffer.getbuffer())
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}.") from error
        self.row_count += scores.height

    def sync_file(self) -> None:
        """Write the file to the disk, and record its end."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            os.fsync(file.fileno())
            self.position = FilePosition.from_file(file, file.tell())

    def _is_new_row(self, row: dict[str, str]) -> bool:
        if is_new := row["date"] > self.written_until.get(entity := row.get("entity", ""), ""):
            self.written_until.pop(entity, None)
        return is_new
