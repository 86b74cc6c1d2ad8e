"""Timing, memory and tables, for every benchmark."""

import compileall
import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ocsvm_cli.parallel.threads import get_thread_count

PROJECT_DIRECTORY = Path(__file__).parents[1]
MIN_TOTAL_SECONDS = 0.5
MAX_REPEATS = 200


def measure_seconds(work):
    """Return the median seconds of `work`, repeated for half a second, and its last result."""
    times = []
    while sum(times) < MIN_TOTAL_SECONDS and len(times) < MAX_REPEATS:
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return float(np.median(times)), result


def run_command(*arguments, directory=None, source=PROJECT_DIRECTORY):
    """Return the seconds and the peak MB of a Python process that imports from `source`."""
    # An installed package has bytecode, as the peers do. Under PYTHONDONTWRITEBYTECODE a checkout
    # never gets any, and each start would include 0.3 s of compiling the source.
    compileall.compile_dir(source / "ocsvm_cli", quiet=2)
    # A child's peak starts from its parent's, so a small process stands between it and this one.
    launcher = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - started, resource.getrusage(-1).ru_maxrss)"
    )
    command = [sys.executable, "-c", launcher, sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(source.resolve())}
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(process.stderr)
    seconds, peak = map(float, process.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def compute_geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def print_machine():
    packages = ("numpy", "numba", "scikit-learn", "libsvm-official")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    print(f"{get_thread_count()} threads; Python {platform.python_version()}, {versions}\n")


def print_table(header, rows):
    """Print Markdown, flushing each row."""
    print("| " + " | ".join(header) + " |\n|" + " --- |" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
