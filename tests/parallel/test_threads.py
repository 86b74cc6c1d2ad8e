import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ocsvm_cli.parallel import processes, threads
from ocsvm_cli.parallel.threads import (
    get_thread_count,
    limit_blas_threads,
    limit_threads,
    run_tasks,
)


@pytest.mark.parametrize("name", ["OCSVM_THREADS", "OMP_NUM_THREADS"])
def test_run_tasks_environment_limit_uses_calling_thread(name, monkeypatch):
    monkeypatch.setenv(name, "1")
    workers = set()
    with limit_blas_threads():
        run_tasks(lambda _: workers.add(threading.get_ident()), range(5000))
    assert (get_thread_count(), workers) == (1, {threading.get_ident()})


@pytest.mark.parametrize("limit", [limit_threads, threadpool_limits])
def test_thread_count_follows_context_limit(limit):
    with limit(1):
        assert get_thread_count() == 1


@pytest.mark.parametrize("count", [0, 2, 300])
def test_run_tasks_returns_results_in_task_order(count):
    def compute_square_slowly(number):
        time.sleep(0.001 * (number % 7 == 0))
        return number * number

    with limit_blas_threads():
        assert run_tasks(compute_square_slowly, range(count)) == [n * n for n in range(count)]


def test_blas_limit_after_exception_is_restored():
    before = threadpool_info()
    with pytest.raises(ZeroDivisionError), limit_blas_threads():
        run_tasks(lambda number: 1 / number, range(-20, 20))
    assert threadpool_info() == before


def test_blas_limit_applies_and_is_restored_on_a_second_thread():
    def get_blas_counts():
        return {blas.get_num_threads() for blas in threads._find_blas_libraries()}

    def record_counts():
        with limit_blas_threads():
            counts.append(get_blas_counts())

    counts = []
    with threadpool_limits(2, "blas"):
        (thread := threading.Thread(target=record_counts)).start()
        thread.join()
        assert [*counts, get_blas_counts()] == [{1}, {2}]


@pytest.mark.filterwarnings("ignore:.*tasks.*cancelled")
def test_closing_threaded_jobs_interrupts_the_running_ones(monkeypatch):
    started, interrupted = threading.Event(), threading.Event()

    def run_until_interrupted(job):
        if job == "quick":
            return started.wait(60)
        try:
            started.set()
            run_tasks(time.sleep, [0.01] * 6000)
        except KeyboardInterrupt:
            interrupted.set()

    monkeypatch.setattr(processes, "get_thread_count", lambda: 2)
    results = processes.run_jobs_on_threads(run_until_interrupted, ["quick", "slow"])
    assert next(results) == (0, True)
    results.close()
    assert interrupted.wait(20)


@pytest.mark.parametrize(
    ("files", "expected_count"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cpu_count_follows_container_quota(files, expected_count, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(threads, "CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr(threads.os, "process_cpu_count", lambda: 8)
    assert threads._count_cpus.__wrapped__() == expected_count


def test_nested_tasks_stay_on_their_thread(monkeypatch):
    monkeypatch.setattr(threads, "_count_cpus", lambda: 2)
    assert run_tasks(lambda _: get_thread_count(), range(50)) == [1] * 50
