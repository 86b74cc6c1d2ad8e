"""Reading a pipe or a growing file, without ever blocking for long."""

import glob
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

READ_BYTES, MAX_LINE_BYTES = 2**20, 2**23
POLL_SECONDS = 0.1
TAIL_BYTES = 512


def read_pipe(pipe: BinaryIO) -> Iterator[bytes]:
    """Yield the bytes of `pipe` as they arrive, and none after each idle `POLL_SECONDS`.

    A thread reads it, so that signals and timers work while it is idle.
    """
    reads: queue.Queue[bytes | OSError | None] = queue.Queue(1)
    # A thread that blocks in a buffered stream would hold its lock at the interpreter's exit.
    raw = getattr(pipe, "raw", pipe)

    def read_to_end() -> None:
        try:
            while data := raw.read(READ_BYTES):
                reads.put(data)
            reads.put(None)
        except OSError as error:
            reads.put(error)

    threading.Thread(target=read_to_end, daemon=True).start()
    while True:
        try:
            data = reads.get(timeout=POLL_SECONDS)
        except queue.Empty:
            data = b""
        if isinstance(data, OSError):
            raise data
        if data is None:
            return
        yield data


class FilePosition(NamedTuple):
    """An offset with the bytes before it, which identify the file under any name."""

    offset: int = 0
    tail_hex: str = ""
    inode: int = 0

    @classmethod
    def from_file(cls, file: BinaryIO, offset: int) -> FilePosition:
        """Return the position at `offset`, and leave `file` there."""
        start = file.seek(max(offset - TAIL_BYTES, 0))
        return cls(offset, file.read(offset - start).hex(), os.fstat(file.fileno()).st_ino)

    def is_in_file(self, path: Path) -> bool:
        with suppress(OSError), path.open("rb") as file:
            return self.from_file(file, self.offset).tail_hex == self.tail_hex
        return False


class FileSource:
    """A file that grows, and that may be renamed, truncated or replaced."""

    def __init__(
        self, path: Path, position: FilePosition, on_restart: Callable[[bool], None]
    ) -> None:
        """`on_restart` is told, at the start of a later file, whether that may repeat rows."""
        self.path, self.position, self._on_restart = path, position, on_restart
        self._file: BinaryIO | None = None

    def read_lines(self) -> bytes:
        """Return the next whole lines. Without any, return nothing after `POLL_SECONDS`."""
        with suppress(FileNotFoundError):  # between a rename and the new file's creation
            (offset, tail_hex, _), file = self.position, self._file
            if file is None or FilePosition.from_file(file, offset).tail_hex != tail_hex:
                file = self._find_position()
            is_rotated = self._is_rotated(file)  # before the read, so that no last line is missed
            offset = file.seek(self.position.offset)
            data = file.read(READ_BYTES)
            data += b"" if b"\n" in data else file.read(MAX_LINE_BYTES)
            end = data.rfind(b"\n") + 1 or len(data) * (is_rotated or len(data) > MAX_LINE_BYTES)
            position = FilePosition.from_file(file, offset + end)
            if is_rotated and b"\n" not in data and position.is_in_file(self.path):
                self._open_file(self.path)  # a longer copy has replaced the file
            elif end:
                self.position = position
                return data[:end].removesuffix(b"\n") + b"\n"
            elif is_rotated:
                self._restart_reading(self._find_successor(file), may_repeat_rows=False)
            if is_rotated:
                return self.read_lines()
        time.sleep(POLL_SECONDS)
        return b""

    def _is_rotated(self, file: BinaryIO) -> bool:
        """Whether the writer has gone on to another file under `path`."""
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return bool(status.st_size) and not os.path.samestat(status, os.fstat(file.fileno()))
        return False

    def _find_position(self) -> BinaryIO:
        """Open the file that has `position`: `path`, or a rotated or copied one beside it."""
        siblings = self._list_siblings(f"{glob.escape(self.path.stem)}*")
        renamed = [path for path in siblings if path.stat().st_ino == self.position.inode]
        candidates = [*renamed, self.path, *siblings] if self.position.offset else [self.path]
        for path in candidates:
            if self.position.is_in_file(path):
                return self._open_file(path)
        return self._restart_reading(self.path, may_repeat_rows=True)

    def _find_successor(self, file: BinaryIO) -> Path:
        """Return `path`, unless there were several rotations since `file` was written."""
        modified = os.fstat(file.fileno()).st_mtime_ns
        rotated = self._list_siblings(f"{glob.escape(self.path.name)}[.-]*")
        later = [p for p in rotated if p.name[-1].isdigit() and p.stat().st_mtime_ns > modified]
        return [*later, self.path][0]

    def _list_siblings(self, pattern: str) -> list[Path]:
        paths = filter(Path.is_file, self.path.parent.glob(pattern))
        return sorted(paths, key=lambda path: path.stat().st_mtime_ns)

    def _restart_reading(self, path: Path, *, may_repeat_rows: bool) -> BinaryIO:
        file = self._open_file(path)
        self.position = FilePosition()
        self._on_restart(may_repeat_rows)
        return file

    def _open_file(self, path: Path) -> BinaryIO:
        file = path.open("rb", buffering=0)  # a buffer would hide a truncation
        if self._file is not None:
            self._file.close()
        self._file = file
        return file
