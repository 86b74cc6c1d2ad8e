"""A table is the same in one process, in several, on a cluster, and after an interruption."""

import itertools
import subprocess
from pathlib import Path

import pytest

from ocsvm_cli.experiment.trials import scheduler
from ocsvm_cli.parallel import processes

BENCHMARK = "benchmark benchmark.yaml --no-report"


def read_tables(directory):
    paths = Path(directory, "tables").iterdir()
    return {path.name: path.read_text() for path in paths if "times" not in path.name}


@pytest.fixture
def expected_tables(ocsvm, benchmark_data):
    ocsvm(f"{BENCHMARK} --out serial")
    return read_tables("serial")


class LocalCluster:
    """A real scheduler, and worker processes on the loopback interface."""

    def __init__(self, scheduler, python):
        self.scheduler, self.python, self.workers = scheduler, python, []

    def start_worker(self):
        command = [self.python, "-m", "distributed.cli.dask_worker", self.scheduler.address]
        options = "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard"
        options += " --dashboard-address 127.0.0.1:0"
        self.workers.append(subprocess.Popen([*command, *options.split()]))

    def schedule_fault(self, inject_fault, result_count):
        """Call `inject_fault` inside the scheduler's event loop, so the run cannot end first."""
        from distributed import SchedulerPlugin

        result_numbers = itertools.count(1)

        class FaultInjector(SchedulerPlugin):
            def transition(self, key, start, finish, *args, **kwargs):
                is_result = (start, finish) == ("processing", "memory")
                if is_result and next(result_numbers) == result_count:
                    inject_fault()

        self.scheduler.add_plugin(FaultInjector(), name="fault_injector")


@pytest.fixture
def cluster(command, wait_until):
    dask, distributed = map(pytest.importorskip, ("dask", "distributed"))
    local = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
    cluster = LocalCluster(local.scheduler, command[0])
    try:
        cluster.start_worker()
        wait_until(lambda: len(local.scheduler.workers) == 1)
        yield cluster
    finally:
        for worker in cluster.workers:
            worker.kill()
            worker.wait()
        with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
            local.close()  # it first calls the scheduler, which a test may have stopped


def test_worker_processes_give_the_serial_tables(ocsvm, expected_tables, monkeypatch):
    monkeypatch.delenv("OCSVM_THREADS")
    monkeypatch.setattr(processes, "STARTUP_SECONDS", 0)
    monkeypatch.setattr(processes, "get_thread_count", lambda: 2)
    ocsvm(f"{BENCHMARK} --out parallel")
    assert read_tables("parallel") == expected_tables


def test_threads_give_the_serial_tables(ocsvm, labelled, monkeypatch):
    sweep = "sweep labelled.csv --param nu --param gamma --values .2,.5 --values .1,1,3 --no-report"
    ocsvm(f"{sweep} --out serial")
    monkeypatch.setattr(scheduler, "MIN_THREADED_ROWS", 1)
    monkeypatch.setattr(processes, "get_thread_count", lambda: 3)
    ocsvm(f"{sweep} --out threads")
    assert read_tables("threads") == read_tables("serial")


def test_killed_run_resumes_with_the_serial_tables(ocsvm, command, expected_tables, wait_until):
    with subprocess.Popen([*command, *BENCHMARK.split(), "--out", "killed"]) as process:
        wait_until(lambda: len(list(Path("killed/trials").glob("*.json"))) >= 2)
        process.kill()
    finished_count = len(list(Path("killed/trials").glob("*.json")))
    assert "did not finish" in ocsvm("check killed", status=2).err
    assert f"earlier start: {finished_count}." in ocsvm(f"{BENCHMARK} --out killed").err
    assert read_tables("killed") == expected_tables


def test_cluster_only_worker_killed_gives_the_serial_tables(ocsvm, expected_tables, cluster):
    def replace_worker():
        cluster.workers[0].kill()
        cluster.workers[0].wait()
        cluster.start_worker()

    cluster.schedule_fault(replace_worker, 6)
    ocsvm(f"{BENCHMARK} --out dask --cluster {cluster.scheduler.address}")
    assert len(cluster.workers) == 2
    assert read_tables("dask") == expected_tables


def test_cluster_lost_scheduler_is_reported_and_resumed(ocsvm, command, expected_tables, cluster):
    def disconnect_clients():
        cluster.scheduler.stop()
        for connection in cluster.scheduler.client_comms.values():
            connection.abort()

    cluster.schedule_fault(disconnect_clients, 6)
    arguments = f"{BENCHMARK} --out dask --cluster {cluster.scheduler.address}".split()
    process = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=240)
    assert process.returncode == 1
    assert "was lost" in process.stderr
    assert "Traceback" not in process.stderr
    ocsvm(f"{BENCHMARK} --out dask")
    assert read_tables("dask") == expected_tables


def test_stored_trial_is_reused_only_if_nothing_changed(ocsvm, labelled, write_rows, monkeypatch):
    start = "sweep-nu labelled.csv model.gamma=1 threshold.rule=boundary --no-report --out s"
    ocsvm(f"{start} --values .2,.5")
    first_table = Path("s/tables/sweep_nu.csv").read_text()
    assert "earlier start: 2" in ocsvm(f"{start} --values .2,.5,.7").err
    assert Path("s.1/tables/sweep_nu.csv").read_text() == first_table
    next(Path("s/trials").glob("*.json")).write_text('{"status": "ok"')
    assert "earlier start: 2" in ocsvm(f"{start} --values .2,.5,.7").err
    write_rows("labelled.csv", labelled[1:])
    assert "reused" not in ocsvm(f"{start} --values .2,.5").err
    monkeypatch.setattr(scheduler, "__version__", "99")
    assert "reused" not in ocsvm(f"{start} --values .2,.5").err
