"""The thread pool, and the limits on its size. BLAS keeps to one thread while the pool works."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

lazy import numpy as np
lazy from threadpoolctl import OpenBLASController, ThreadpoolController

LIMIT_VARIABLES = (
    "OCSVM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
CPU_QUOTA_FILES = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
"""Under `CGROUP_DIRECTORY`, the quota and then its period, for cgroups of version 2 and 1."""
CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
SPAN_ALIGNMENT = 16
"""Spans are multiples of the widest vector's lane count."""

_thread_limit: ContextVar[float] = ContextVar("thread_limit", default=math.inf)
_is_blas_limited: ContextVar[bool] = ContextVar("is_blas_limited", default=False)
_interrupt_event: ContextVar[threading.Event | None] = ContextVar("interrupt_event", default=None)


class ThreadPoolState:
    """The pool of one process, and the threads that currently limit BLAS."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.owners: set[object] = set()
        self.original_blas_counts: list[int] = []

    @cached_property
    def executor(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="ocsvm")

    def acquire_blas_limit(self, owner: object) -> None:
        with self.lock:
            self.owners.add(owner)
            if not self.original_blas_counts:
                libraries = _find_blas_libraries()
                self.original_blas_counts = [blas.get_num_threads() or 1 for blas in libraries]
                for blas in libraries:
                    _set_blas_threads(blas, 1)

    def release_blas_limit(self, owner: object) -> None:
        with self.lock:
            self.owners.discard(owner)
            if not self.owners:
                self.restore_blas_counts()

    def restore_blas_counts(self) -> None:
        for index, count in enumerate(self.original_blas_counts):
            _set_blas_threads(_find_blas_libraries()[index], count)
        self.original_blas_counts = []


_state = ThreadPoolState()


def _reset_after_fork() -> None:
    """A forked child has none of its parent's threads, and may have inherited a held lock."""
    global _state
    _state.restore_blas_counts()
    _state = ThreadPoolState()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_after_fork)


@cache
def _find_blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas_threads(blas: Any, count: int) -> None:
    """OpenBLAS's controller ignores every thread but its controlling one, so that is cleared."""
    OpenBLASController.clear_controlling_thread(force=True)
    blas.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


@cache
def _count_cpus() -> int:
    """Apply the affinity mask and a container's quota. Importing joblib for it takes 0.1 s."""
    count = os.process_cpu_count() or 1
    for names in CPU_QUOTA_FILES:
        with suppress(OSError, ValueError):  # without a quota, the file holds "max" or -1
            text = " ".join((CGROUP_DIRECTORY / name).read_text() for name in names)
            quota, period = map(int, text.split())
            return min(count, math.ceil(quota / period)) if quota > 0 else count
    return count


def limit_threads(count: int) -> AbstractContextManager[object]:
    """Use at most `count` threads for the work that the calling thread starts in this block."""
    return _thread_limit.set(min(max(count, 1), _thread_limit.get()))


def interrupt_on_event(event: threading.Event) -> AbstractContextManager[object]:
    """Once `event` is set, `run_tasks` in this block raises `KeyboardInterrupt`."""
    return _interrupt_event.set(event)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, so that its results do not depend on the thread count.

    Floating-point warnings are off in the block: callers check for overflow.
    """
    if _is_blas_limited.get():
        yield
        return
    owner = object()
    try:
        _state.acquire_blas_limit(owner)
        with _is_blas_limited.set(True), np.errstate(all="ignore"):
            yield
    finally:
        _state.release_blas_limit(owner)


def count_allowed_cpus() -> int:
    """Return the CPUs that the system and `LIMIT_VARIABLES` allow, without importing NumPy."""
    settings = (os.environ.get(name, "").split(",")[0] for name in LIMIT_VARIABLES)
    requested = [int(text) for text in settings if text.isdecimal() and int(text) > 0]
    return min([_count_cpus(), *requested])


def get_thread_count() -> int:
    """Return the thread count of `run_tasks`: the minimum of every limit in force."""
    with limit_blas_threads():
        return int(min(count_allowed_cpus(), _thread_limit.get(), *_state.original_blas_counts))


def split_range(count: int, max_length: int) -> list[slice]:
    """Return slices of about equal length that cover range(count)."""
    if count <= max_length:
        return [slice(0, count)] if count else []
    length = math.ceil(count / math.ceil(count / max_length))
    aligned_length = length + -length % SPAN_ALIGNMENT
    aligned_max_length = max_length - max_length % SPAN_ALIGNMENT
    length = min(aligned_length, aligned_max_length or length)
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def run_tasks[Task, Result](work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Call `work` on every task in the thread pool, and return the results in the tasks' order.

    The calling thread takes tasks too, so Ctrl-C interrupts it after the current one.
    """
    interrupt_event = _interrupt_event.get()
    if interrupt_event and interrupt_event.is_set():
        raise KeyboardInterrupt
    if len(tasks) <= 1:
        return [work(task) for task in tasks]
    indices = list(range(len(tasks)))
    pending = iter(indices)  # the threads share it
    results: dict[int, Result] = {}

    def drain_queue() -> None:
        with np.errstate(all="ignore"), limit_threads(1):  # a task's own tasks run serially
            for index in pending:
                if interrupt_event and interrupt_event.is_set():
                    raise KeyboardInterrupt
                results[index] = work(tasks[index])

    futures = []
    with suppress(RuntimeError):  # once the main thread has ended, the pool takes no more work
        for _ in range(min(get_thread_count(), len(tasks)) - 1):
            futures.append(_state.executor.submit(drain_queue))
    try:
        drain_queue()
    finally:
        indices.clear()
    for future in futures:
        if not future.cancel():
            future.result()
    return [results.pop(index) for index in range(len(tasks))]
