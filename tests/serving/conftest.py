"""A fitted model of two sensors, its next rows, and real processes that read them."""

import json
import queue
import subprocess
import threading
import time

import numpy as np
import polars as pl
import pytest

import ocsvm_cli

TIMEOUT_SECONDS = 120


def generate_readings(row_count, step_ms=60_000):
    noise = np.random.default_rng(0).standard_normal((row_count, 2)).round(3)
    times = np.datetime64("2024-01-01", "ms") + step_ms * np.arange(row_count)
    texts = np.datetime_as_string(times, "s" if step_ms % 1000 == 0 else "ms")
    return pl.DataFrame({"time": texts, "flow": 50 + noise[:, 0], "temp": 20 + noise[:, 1]})


@pytest.fixture(scope="session")
def model_bytes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    generate_readings(700).write_csv(directory / "train.csv")
    ocsvm_cli.run(directory / "train.csv", {"baselines": []}).model.save(directory / "m")
    return (directory / "m").read_bytes()


@pytest.fixture
def readings(tmp_path, monkeypatch, model_bytes):
    """Writes train.csv and its model `m`. Returns 300 later rows, with a fault in 100 to 139."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m").write_bytes(model_bytes)
    generate_readings(700).write_csv("train.csv")
    is_fault = pl.int_range(pl.len()).is_between(100, 139)
    return generate_readings(1000)[700:].with_columns(pl.col("flow") + 30 * is_fault)


@pytest.fixture(name="generate_readings")
def provide_generate_readings():
    return generate_readings


@pytest.fixture
def wait_until():
    def poll_condition(condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return poll_condition


class RunningCommand:
    """A process whose lines of output are collected as they come."""

    def __init__(self, arguments):
        self.process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._lines = queue.Queue()
        self._thread = threading.Thread(target=lambda: [*map(self._lines.put, self.process.stdout)])
        self._thread.start()

    def send_text(self, text):
        self.process.stdin.write(text.encode())
        self.process.stdin.flush()

    def read_event(self):
        return json.loads(self._lines.get(timeout=TIMEOUT_SECONDS))

    def stop(self, signal_number):
        self.process.send_signal(signal_number)
        status = self.process.wait(TIMEOUT_SECONDS)
        self._thread.join()
        return status


@pytest.fixture
def start_command(command):
    started = []

    def start_process(arguments):
        started.append(RunningCommand([*command, *arguments.split()]))
        return started[-1]

    yield start_process
    for each in started:
        each.stop(9)
        each.process.stdin.close()
        each.process.stdout.close()
