"""The scores file of `watch`, which has each row once however often the process is killed."""

import io
import os
from pathlib import Path

import polars as pl

from ocsvm_cli.errors import InputError
from ocsvm_cli.serving.line_sources import FilePosition
from ocsvm_cli.storage.table_output import strip_formula_guards, write_csv


class ScoreLog:
    """Appends rows of scores.csv to `path`, which may be rotated between any two calls."""

    def __init__(self, path: Path, written_until: dict[str, str]) -> None:
        self.path = path
        self.written_until = written_until
        """By entity, the last date of the rows that the file has and the saved model lacks."""
        self._header: bytes | None = None

    def restore(self, position: FilePosition, *, will_repeat_rows: bool) -> int:
        """Deal with the rows after `position`, the last checkpoint; return how many are kept.

        They are removed if the source will repeat them. Otherwise only their repeats are ignored.
        """
        if not position.is_in_file(self.path):
            return 0
        with self.path.open("r+b") as file:
            header = file.readline() * bool(position.offset)
            file.seek(position.offset)
            kept = b"" if will_repeat_rows else file.read()
            kept = kept[: kept.rfind(b"\n") + 1]
            file.truncate(position.offset + len(kept))
        if not kept:
            return 0
        rows = strip_formula_guards(pl.read_csv(header + kept, infer_schema=False))
        if "date" in rows:
            entities = rows.get_column("entity", default=pl.repeat("", rows.height, eager=True))
            self.written_until |= zip(entities, rows["date"], strict=True)
        return rows.height

    def drop_written_rows(self, scores: pl.DataFrame) -> pl.DataFrame:
        """Return `scores` without the rows up to `written_until`."""
        if not self.written_until:
            return scores
        is_new = []
        for row in scores.iter_rows(named=True):
            is_new.append(row["date"] > self.written_until.get(entity := row.get("entity", ""), ""))
            if is_new[-1]:
                self.written_until.pop(entity, None)
        return scores.filter(pl.Series(is_new, dtype=pl.Boolean))

    def append_rows(self, scores: pl.DataFrame) -> None:
        """Append `scores`, after a header if the file is new."""
        write_csv(scores, buffer := io.BytesIO())
        header, _, lines = buffer.getvalue().partition(b"\n")
        try:
            with self.path.open("a+b") as file:
                size = file.tell()
                if size and header != self._header and self._read_header() != header:
                    raise InputError(f"{self.path} has other columns. Move it, or change --out.")
                file.write(lines if size else buffer.getbuffer())
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}.") from error
        self._header = header

    def sync(self) -> FilePosition:
        """Write the file to the disk, and return its end."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            os.fsync(file.fileno())
            return FilePosition.from_file(file, file.tell())

    def _read_header(self) -> bytes:
        with self.path.open("rb") as file:
            return file.readline(2**20).rstrip(b"\r\n")
