"""Independent jobs on this machine's cores."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
lazy from concurrent.futures import ThreadPoolExecutor, as_completed
lazy from multiprocessing import resource_tracker

lazy from joblib import Parallel, delayed, parallel_config
lazy from joblib.externals.loky.backend import resource_tracker as loky_tracker

from ocsvm_cli.parallel.threads import get_thread_count, interrupt_on_event, limit_threads

STARTUP_SECONDS = 1.5
"""The time to start worker processes. Jobs that take less in total run in this process."""
MAX_JOB_THREADS = 4
"""More would wait for the GIL, so further cores work inside each job."""


def run_jobs[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job]
) -> Iterator[tuple[int, Result]]:
    """Yield each job's index and result, in order of completion."""
    worker_count, started = get_thread_count(), time.monotonic()
    for index, job in enumerate(jobs):
        remaining_count = len(jobs) - index
        remaining_seconds = (time.monotonic() - started) / index * remaining_count if index else 0.0
        if min(worker_count, remaining_count) > 1 and remaining_seconds > STARTUP_SECONDS:
            yield from _run_in_processes(work, list(enumerate(jobs))[index:], worker_count)
            return
        yield index, work(job)


def run_jobs_on_threads[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job]
) -> Iterator[tuple[int, Result]]:
    """As `run_jobs`, for work that releases the GIL. Threads need no imports and no copies."""
    core_count, is_closed = get_thread_count(), threading.Event()
    worker_count = min(core_count, MAX_JOB_THREADS)

    def run_job(index: int) -> tuple[int, Result]:
        # The last jobs may use the cores that finished jobs leave idle.
        is_last_round = index >= len(jobs) - worker_count
        thread_count = core_count if is_last_round else -(-core_count // worker_count)
        with limit_threads(thread_count), interrupt_on_event(is_closed):
            return index, work(jobs[index])

    if worker_count == 1:
        yield from map(run_job, range(len(jobs)))
        return
    pool = ThreadPoolExecutor(worker_count)
    try:
        for future in as_completed(pool.submit(run_job, index) for index in range(len(jobs))):
            yield future.result()
    finally:
        is_closed.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _run_in_processes[Job, Result](
    work: Callable[[Job], Result], jobs: list[tuple[int, Job]], core_count: int
) -> Iterator[tuple[int, Result]]:
    worker_count = min(core_count, len(jobs))
    with parallel_config(
        "loky",
        inner_max_num_threads=core_count // worker_count,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
    ):
        pool = Parallel(worker_count, return_as="generator_unordered", batch_size=1)
        with _block_interrupts():
            results = pool(delayed(_run_indexed_job)(work, index, job) for index, job in jobs)
        yield from results


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Block SIGINT. Workers inherit the mask, so Ctrl-C cannot interrupt their imports."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    for tracker in (resource_tracker, loky_tracker):  # starting one would reset the mask
        tracker.ensure_running()
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _run_indexed_job[Job, Result](
    work: Callable[[Job], Result], index: int, job: Job
) -> tuple[int, Result]:
    return index, work(job)


def _initialize_worker(parent_id: int) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_id:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
