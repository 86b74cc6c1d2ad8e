"""Feeds `ocsvm watch` a growing file, kills it at random, and compares it with one batch run.

    python -m benchmarks.soak [--rows 1000000] [--kills 20]

The file is written in pieces that end in the middle of a line, and is rotated four times. Memory is
read from /proc, so this runs on Linux.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import ocsvm_cli
from benchmarks.measure import print_table

TRAINING_ROWS, PIECE_COUNT, ROTATION_COUNT = 5000, 400, 4
UNINTERRUPTED_FRACTION = 0.5
"""The last part of the rows goes to one process, whose memory would show a leak."""


def generate_rows(row_count, rng):
    """Three sensors, with a fault of 10 to 200 rows in every 20,000, and two silences."""
    values = rng.standard_normal((row_count, 3)).round(3)
    for start in rng.integers(TRAINING_ROWS, row_count, row_count // 20_000 + 1):
        values[start : start + rng.integers(10, 200), rng.integers(3)] += 8
    for start in rng.integers(TRAINING_ROWS, row_count, 2):
        values[start : start + 100, 0] = np.nan
    times = np.datetime64("2020-01-01T00:00:00") + 60 * np.arange(row_count)
    frame = pl.DataFrame(values, ["a", "b", "c"]).fill_nan(None)
    return frame.select(pl.Series("time", times.astype(str)), pl.all())


class WatchProcess:
    """`ocsvm watch` in `directory`, which appends its events to events.jsonl."""

    def __init__(self, directory):
        command = [sys.executable, "-m", "ocsvm_cli", "watch", "m", "live.csv", "--out", "s.csv"]
        with (directory / "events.jsonl").open("ab") as events:
            self.process = subprocess.Popen(command, cwd=directory, stdout=events)
        self._scores_path = directory / "s.csv"

    def wait_for_date(self, date):
        while self._read_last_date() < date:
            assert self.process.poll() is None, "watch has ended"
            time.sleep(0.02)

    def read_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1e3

    def _read_last_date(self):
        if not self._scores_path.exists():
            return ""
        with self._scores_path.open("rb") as file:
            file.seek(max(file.seek(0, 2) - 2000, 0))
            return "".join(re.findall(r"\n\d+,([^,]+),", file.read().decode(errors="ignore"))[-1:])


def feed_rows(directory, rows, kill_count, rng):
    """Return the memory of the last process after each piece that it has scored."""
    pieces, live, memory = (
        list(rows.iter_slices(-(-len(rows) // PIECE_COUNT))),
        directory / "live.csv",
        [],
    )
    first_count = int((1 - UNINTERRUPTED_FRACTION) * len(pieces))
    kills = set(rng.choice(first_count, kill_count, replace=False))
    rotations = set(rng.choice(np.arange(1, len(pieces)), ROTATION_COUNT, replace=False))
    live.write_text(rows.clear().write_csv())
    watcher = WatchProcess(directory)
    for index, piece in enumerate(pieces):
        if index in rotations:
            live.rename(directory / f"live.csv.{index}")
        text = piece.write_csv(include_header=index in rotations)
        with live.open("a") as file:
            file.write(text[: (middle := rng.integers(len(text)))])
            file.flush()
            time.sleep(rng.uniform(0, 0.2))
            file.write(text[middle:])
        if index in kills:
            time.sleep(rng.uniform(0, 0.4))
            watcher.process.kill()
            watcher.process.wait()
            watcher = WatchProcess(directory)
        watcher.wait_for_date(piece["time"][-1])
        memory += [watcher.read_megabytes()] * (index >= first_count)
    watcher.process.terminate()
    assert watcher.process.wait() == 0
    return memory


def run_soak_test(directory, row_count, kill_count):
    rng = np.random.default_rng(0)
    rows = generate_rows(TRAINING_ROWS + row_count, rng)
    rows[:TRAINING_ROWS].write_csv(directory / "train.csv")
    model = ocsvm_cli.run(directory / "train.csv", {"baselines": []}).model
    model.save(directory / "m")
    memory = feed_rows(directory, rows[TRAINING_ROWS:], kill_count, rng)
    expected = model.score(rows[TRAINING_ROWS:])
    actual = pl.read_csv(directory / "s.csv", schema=expected.schema)
    assert_frame_equal(actual, expected, rel_tol=1e-9, abs_tol=1e-9)
    events = list(map(json.loads, (directory / "events.jsonl").read_text().splitlines()))
    opened = [each["start"] for each in events if each["event"] == "opened"]
    starts = expected.filter(pl.col("alert").is_not_null(), pl.col("alert").shift().is_null())
    assert set(starts["date"]) <= set(opened), "an alert was lost"
    difference = (actual["score"] - expected["score"]).abs().max()
    figures = {
        "rows, each once": f"{actual.height:,}",
        "kills": kill_count,
        "largest difference of a score": f"{difference:.1g}",
        "alerts": len(set(opened)),
        "announced twice": len(opened) - len(set(opened)),
        "MB in each quarter of the last process": ", ".join(
            f"{part.mean():.0f}" for part in np.array_split(memory, 4)
        ),
    }
    print_table(list(figures), [figures.values()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--kills", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        run_soak_test(Path(temporary), arguments.rows, arguments.kills)
