"""The run and the daily job of 500 tickers, beside another checkout such as version 0.2.0.

python -m benchmarks.panel_speed CHECKOUT DIRECTORY [--scale FRACTION] [--copies COUNT]

The runs take minutes. DIRECTORY keeps their models, so a second call times only the daily jobs;
delete a run's subdirectory to time it again. With `--copies 50`, `each` fits 10 tickers and stores
50 copies of each model, so the daily job has its full size and no run is timed.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.measure import print_machine, print_table
from benchmarks.series_speed import generate_tickers

REPEAT_COUNT = 3
COPY_SCRIPT = """
import dataclasses, pathlib, sys
from ocsvm_cli.storage.model_file import load_model, save_model

path, copy_count = pathlib.Path(sys.argv[1]), int(sys.argv[2])
pipeline = load_model(path).pipeline
field = "members" if hasattr(pipeline, "members") else "entities"  # in version 0.2.0
members = getattr(pipeline, field).items()
copies = {f"{name}C{index}": each for name, each in members for index in range(copy_count)}
save_model(dataclasses.replace(pipeline, **{field: copies}), path)
"""


def time_python(checkout, directory, *arguments):
    """Return the wall seconds and the CPU seconds of one Python process in `checkout`."""
    environment, started = os.environ | {"PYTHONPATH": str(checkout)}, time.perf_counter()
    cpu_seconds = sum(os.times()[2:4])
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=True)
    return time.perf_counter() - started, sum(os.times()[2:4]) - cpu_seconds


def write_inputs(directory, scale, copy_count):
    """Write history.csv, and today.csv with a row for each ticker of the final model."""
    directory.mkdir(parents=True, exist_ok=True)
    history, today = generate_tickers(scale / copy_count)
    if copy_count > 1:
        names = [pl.col("Ticker") + f"C{index}" for index in range(copy_count)]
        today = pl.concat(today.with_columns(name) for name in names)
    history.write_csv(directory / "history.csv")
    today.write_csv(directory / "today.csv")


def measure_job(title, checkout, tickers, directory, options):
    """Yield a table row for `run`, unless it is stored or cut short, and one for the daily job."""
    compileall.compile_dir(checkout / "ocsvm_cli", quiet=1)  # as in an installed package
    copy_count = options.copies if tickers == "each" else 1
    directory /= f"{title}-{tickers}"
    model_path, times = directory / "run" / "model.ocsvm", {}
    time_command = partial(time_python, checkout, directory, "-m", "ocsvm_cli")
    if not model_path.exists():
        write_inputs(directory, options.scale, copy_count)
        training = "history.csv", f"data.tickers={tickers}"
        if options.copies == 1:
            times["run"] = time_command("run", *training, "--out", model_path.parent)
        else:
            time_command("fit", *training, "--model", model_path)
        if copy_count > 1:
            time_python(checkout, directory, "-c", COPY_SCRIPT, model_path, copy_count)
    repeats = []
    for _ in range(REPEAT_COUNT):
        shutil.copy(model_path, directory / "daily.ocsvm")
        repeats.append(time_command("score", "daily.ocsvm", "today.csv", "--update"))
    size = f"{model_path.stat().st_size / 1e6:.3g}"
    for name, (wall, cpu) in (times | {"score --update": min(repeats)}).items():
        yield title, f"`{tickers}`", f"`{name}`", f"{wall:.3g}", f"{cpu:.3g}", size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the directory that holds the other ocsvm_cli")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--scale", type=float, default=1.0, help="the fraction of 500 tickers")
    parser.add_argument("--copies", type=int, default=1, help="of each fitted ticker's model")
    options = parser.parse_args()
    this = Path(__file__).resolve().parents[1]
    jobs = (
        ("other", options.checkout.resolve(), "each"),
        ("this", this, "each"),
        ("this", this, "market"),
    )
    print_machine()
    print_table(
        ["checkout", "data.tickers", "command", "s", "CPU s", "model MB"],
        (row for job in jobs for row in measure_job(*job, options.directory.resolve(), options)),
    )


if __name__ == "__main__":
    main()
