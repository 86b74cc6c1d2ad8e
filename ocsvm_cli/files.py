"""Atomic writes, lock paths and digests of files."""

import json
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
lazy import hashlib

lazy from filelock import lock_descriptor, unlock_descriptor

from ocsvm_cli.errors import InputError

PARTIAL_SUFFIX = ".partial"
LOCK_POLL_SECONDS = 0.05


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():
        # A device or a pipe cannot be replaced; a directory fails here, under its own name.
        with path.open("wb") as device:
            yield device
        return
    target = path.resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if temporary.exists():
            temporary.unlink()


def write_atomically(path: Path, content: str | bytes) -> None:
    with open_atomically(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def derive_lock_path(path: Path) -> Path:
    """Return the hidden lock file beside `path`, which outlives a replacement of `path`."""
    target = path.resolve()
    return target.parent / f".{target.name}.lock"


@contextmanager
def hold_lock(lock_path: Path, timeout_seconds: float, timeout_message: str) -> Iterator[None]:
    """Hold an exclusive lock on `lock_path`, which may be another user's read-only file."""
    try:
        descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        if not lock_path.exists():
            raise
        descriptor = os.open(lock_path, os.O_RDONLY)
    with os.fdopen(descriptor, "rb"):
        deadline = time.monotonic() + timeout_seconds
        while not lock_descriptor(descriptor, blocking=False):
            if time.monotonic() >= deadline:
                raise InputError(timeout_message)
            time.sleep(LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            unlock_descriptor(descriptor)


def check_output_not_input(output: Path, inputs: Iterable[str | Path]) -> None:
    for path in map(Path, inputs):
        if output.is_file() and path.is_file() and output.samefile(path):
            raise InputError(f"{output} is also an input, and would be lost. Choose another name.")


def hash_file(path: str) -> str | None:
    """Return the SHA-256 digest of a file, or None for a stream, which cannot be read twice."""
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(*parts: object) -> str:
    """Return the SHA-256 digest of the JSON form of `parts`."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
