"""Latency of a stream and of `Model.score`, and the drop-in class beside its peers."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from sklearn import svm
from sklearn.feature_extraction.text import TfidfVectorizer

import ocsvm_cli
from benchmarks.measure import print_machine, print_table
from ocsvm_cli.svm import OneClassSVM

TRAINING_ROWS, STREAM_ROWS = 5000, 1000
START_SECONDS = 3
"""The process has started by then; the first row is timed like the others."""


def generate_inputs():
    """Yield the name and the rows of each case."""
    rng, count = np.random.default_rng(0), TRAINING_ROWS + STREAM_ROWS
    noise = rng.standard_normal((count, 10))
    yield "table, 10 columns", pl.DataFrame(noise)
    days = np.busday_offset("2000-01-03", np.arange(count))
    yield "prices", pl.DataFrame({"Date": days, "Close": 50 * np.exp(noise[:, 0].cumsum() / 100)})
    times = np.datetime64("2024-01-01T00:00:00", "ms") + 60_000 * np.arange(count)
    yield "3 sensors", pl.DataFrame(noise[:, :3], ["a", "b", "c"]).with_columns(time=times)


def time_stream(model_path, rows):
    """Return the seconds from writing each row to a pipe until its line is read."""
    header, *lines = rows.write_csv().encode().splitlines(keepends=True)
    command = [sys.executable, "-m", "ocsvm_cli", "score", model_path, "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **pipes) as process:
        time.sleep(START_SECONDS)

        def send_line(line):
            process.stdin.write(line)
            process.stdin.flush()
            for _ in range(line.count(b"\n")):
                assert process.stdout.readline()

        return time_each(send_line, [header + lines[0], *lines[1:]])


def time_each(function, arguments):
    seconds = []
    for argument in arguments:
        start = time.perf_counter()
        function(argument)
        seconds.append(time.perf_counter() - start)
    return np.array(seconds)


def measure_latencies(directory):
    for name, rows in generate_inputs():
        rows[:TRAINING_ROWS].write_csv(directory / "train.csv")
        model = ocsvm_cli.run(directory / "train.csv").model
        model.save(directory / "model.ocsvm")
        new_rows = rows[TRAINING_ROWS:]
        stream = 1e3 * time_stream(directory / "model.ocsvm", new_rows)
        frames = list(new_rows.iter_slices(1))
        repeated = frames
        if model.kind == "prices":
            repeated = frames[:1] * len(frames)
        elif model.kind == "series":  # other values each time, so that no cached window matches
            repeated = [each.with_columns(frames[0]["time"]) for each in frames]
        score = 1e3 * time_each(model.score, repeated)
        figures = [
            np.median(stream),
            stream[0],
            stream.max(),
            np.median(score),
            np.quantile(score, 0.99),
        ]
        yield [name, *(f"{figure:.2f}" for figure in figures)]


def measure_drop_in_fits():
    rng = np.random.default_rng(0)
    for count in (1000, 20_000):
        rows = rng.standard_normal((count, 10))
        plain = ocsvm_cli.OneClassSVM(nu=0.1, gamma=0.1, scale="none", threshold="boundary")
        yield compare_fits(f"Gaussian {count:,} × 10", rows, OneClassSVM(nu=0.1, gamma=0.1), plain)
    for count, nu in ((1000, 0.05), (1000, 0.5), (6000, 0.05), (6000, 0.5)):
        documents = [
            " ".join(f"w{word}" for word in row) for row in rng.zipf(1.2, (count, 80)) % 30_000
        ]
        rows = TfidfVectorizer().fit_transform(documents)
        name = f"TF-IDF {count:,} × {rows.shape[1]:,}, ν = {nu}"
        yield compare_fits(name, rows, OneClassSVM(nu=nu), svm.OneClassSVM(nu=nu))


def compare_fits(name, rows, ours, other):
    repeat_count = 1 if rows.shape[0] > 1000 and sparse.issparse(rows) else 21
    seconds = [np.median(time_each(each.fit, [rows] * repeat_count)) for each in (ours, other)]
    peer = "scikit-learn" if isinstance(other, svm.OneClassSVM) else "the plain fit"
    return [name, f"{1e3 * seconds[0]:.1f}", f"{1e3 * seconds[1]:.1f}", peer]


def main():
    print_machine()
    header = [
        "model",
        "pipe: median, ms",
        "first row",
        "worst",
        "score: median, ms",
        "99th percentile",
    ]
    with tempfile.TemporaryDirectory() as directory:
        print_table(header, measure_latencies(Path(directory)))
    print_table(["rows", "drop-in class, ms", "other, ms", "other"], measure_drop_in_fits())


if __name__ == "__main__":
    main()
