"""Choosing and locking a run's directory, so that no earlier result is lost."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from ocsvm_cli.config.loading import dump_config, dump_trial_settings, format_yaml, load_config
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.files import PARTIAL_SUFFIX, derive_lock_path, write_atomically
from ocsvm_cli.storage.run_directory import (
    CONFIG,
    MANIFEST,
    Manifest,
    read_manifest,
    write_manifest,
)

LOCK = ".lock"
OUTPUTS = Path("outputs")


@dataclass(frozen=True)
class RunDirectoryPaths:
    directory: Path
    """Where the finished run will be."""
    work: Path
    """Where the run writes: a staging directory if `directory` holds finished results."""
    earlier: Path | None = None
    """Where those results are moved to."""


@contextmanager
def lock_run_directory(
    out: Path | None, name: str, config: Config, manifest: Manifest, *, reuse: bool
) -> Iterator[RunDirectoryPaths]:
    """Lock a directory, store `config` there, and mark the run as finished if the block succeeds.

    Without `out`, the directory is under outputs/ and starts with `name`. The same command then
    finds its unfinished directory again, or with `reuse` also a finished one.
    """
    with ExitStack() as replacement_lock:
        with ExitStack() as locks:
            if out is None:
                paths = _lock_default_directory(f"{name}-{manifest.identity[:6]}", reuse, locks)
            else:
                paths = _lock_requested_directory(out, config, manifest, locks)
            if paths.earlier is not None:
                # This lock is outside, since Windows cannot rename a directory with an open file.
                lock_path = derive_lock_path(paths.directory)
                replacement_lock.callback(_remove_lock_file, lock_path)
                replacement_lock.enter_context(FileLock(lock_path))
            stored = _find_manifest(paths.work)
            if not (stored and stored.finished and stored.identity == manifest.identity):
                write_manifest(paths.work, manifest)
            write_atomically(paths.work / CONFIG, format_yaml(dump_config(config, paths.directory)))
            yield paths
            write_manifest(paths.work, manifest.model_copy(update={"finished": True}))
        if paths.earlier is not None:
            paths.directory.rename(paths.earlier)
            paths.work.rename(paths.directory)


def _lock_default_directory(name: str, reuse: bool, locks: ExitStack) -> RunDirectoryPaths:
    for number in count(1):
        directory = OUTPUTS / (name if number == 1 else f"{name}-{number}")
        with ExitStack() as attempt:
            if _can_hold_run(directory) and _try_lock(directory / LOCK, attempt):
                stored = _find_manifest(directory)
                if reuse or stored is None or not stored.finished:
                    locks.push(attempt.pop_all())
                    break
    return RunDirectoryPaths(directory, directory)


def _lock_requested_directory(
    directory: Path, config: Config, manifest: Manifest, locks: ExitStack
) -> RunDirectoryPaths:
    if not _can_hold_run(directory):
        raise InputError(f"{directory} exists and is not a run directory. Choose another --out.")
    with ExitStack() as probe:
        lock_path = derive_lock_path(directory)
        is_being_replaced = lock_path.exists() and not _try_lock(lock_path, probe)
    if is_being_replaced or not _try_lock(directory / LOCK, locks):
        raise InputError(f"Another run has locked {directory}. Wait, or choose another --out.")
    stored = _find_manifest(directory)
    if stored is None or not stored.finished or stored.identity == manifest.identity:
        return RunDirectoryPaths(directory, directory)
    if not _has_same_settings(directory, config):
        raise InputError(
            f"{directory} holds the results of a run with other settings. Choose another --out, or "
            "remove that directory."
        )
    # The same experiment on changed data, with other sweeps, or in another version.
    if directory.name in ("", "..") or directory.is_symlink():
        directory = directory.resolve()
    staging = directory.with_name(f"{directory.name}.next")
    if not (_can_hold_run(staging) and _try_lock(staging / LOCK, locks)):
        raise InputError(f"A new run in {directory} needs {staging}. Choose another --out.")
    backups = (directory.with_name(f"{directory.name}.{number}") for number in count(1))
    backup = next(path for path in backups if not path.exists())
    return RunDirectoryPaths(directory, staging, backup)


def _has_same_settings(directory: Path, config: Config) -> bool:
    """Both configs are loaded by the current schema, so a key added since is no difference."""
    stored, requested = (
        (dump_trial_settings(each), [Path(path).name for path in each.data.input_paths])
        for each in (load_config(directory / CONFIG), config)
    )
    return stored == requested


def _can_hold_run(directory: Path) -> bool:
    """Return whether the path is unused, an empty directory, or a run directory."""
    if not directory.is_dir():
        return not directory.exists()
    return (directory / MANIFEST).is_file() or all(
        entry.name == LOCK or entry.name.endswith(PARTIAL_SUFFIX) for entry in directory.iterdir()
    )


def _find_manifest(directory: Path) -> Manifest | None:
    return read_manifest(directory) if (directory / MANIFEST).is_file() else None


def _remove_lock_file(lock_path: Path) -> None:
    with suppress(OSError):  # on Windows, another process may have it open
        lock_path.unlink()


def _try_lock(lock_path: Path, locks: ExitStack) -> bool:
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        locks.enter_context(FileLock(lock_path, timeout=0))
    except Timeout:
        return False
    return True
