"""The run and the daily job of 500 tickers, beside another checkout such as version 0.2.0.

python -m benchmarks.panel_speed CHECKOUT DIRECTORY [--scale FRACTION]

The runs take minutes. DIRECTORY keeps their models, so a second call times only the daily jobs;
delete a run's subdirectory to time it again.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measure import print_machine, print_table
from benchmarks.series_speed import generate_tickers

REPEAT_COUNT = 3


def time_command(checkout, directory, *arguments):
    """Return the wall seconds and the CPU seconds of one command of `checkout`."""
    environment, started = os.environ | {"PYTHONPATH": str(checkout)}, time.perf_counter()
    cpu_seconds = sum(os.times()[2:4])
    command = [sys.executable, "-m", "ocsvm_cli", *map(str, arguments)]
    subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=True)
    return time.perf_counter() - started, sum(os.times()[2:4]) - cpu_seconds


def measure_job(title, checkout, tickers, directory):
    """Yield a table row for `run`, unless it is stored, and one for the next `score --update`."""
    model_path = directory / f"{title}-{tickers}" / "model.ocsvm"
    times = {}
    if not model_path.exists():
        arguments = "run", "history.csv", f"data.tickers={tickers}", "--out", model_path.parent
        times["run"] = time_command(checkout, directory, *arguments)
    repeats = []
    for _ in range(REPEAT_COUNT):
        shutil.copy(model_path, directory / "daily.ocsvm")
        repeats.append(
            time_command(checkout, directory, "score", "daily.ocsvm", "today.csv", "--update")
        )
    size = f"{model_path.stat().st_size / 1e6:.3g}"
    for name, (wall, cpu) in (times | {"score --update": min(repeats)}).items():
        yield title, f"`{tickers}`", f"`{name}`", f"{wall:.3g}", f"{cpu:.3g}", size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the directory that holds the other ocsvm_cli")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--scale", type=float, default=1.0, help="the fraction of 500 tickers")
    options = parser.parse_args()
    (directory := options.directory.resolve()).mkdir(parents=True, exist_ok=True)
    for frame, name in zip(generate_tickers(options.scale), ("history", "today"), strict=True):
        frame.write_csv(directory / f"{name}.csv")
    this = Path(__file__).resolve().parents[1]
    jobs = (
        ("other", options.checkout.resolve(), "each"),
        ("this", this, "each"),
        ("this", this, "market"),
    )
    print_machine()
    print_table(
        ["checkout", "data.tickers", "command", "s", "CPU s", "model MB"],
        (row for job in jobs for row in measure_job(*job, directory)),
    )


if __name__ == "__main__":
    main()
