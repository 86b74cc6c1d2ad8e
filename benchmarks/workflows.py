"""Whole jobs as users run them, each beside a reference job.

python -m benchmarks.workflows --data ADBENCH_DIRECTORY [--prices SP500_CSV] [PART ...]
"""

import argparse
import os
import tempfile
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from sklearn import svm
from sklearn.metrics import roc_auc_score

from benchmarks import peer_loops
from benchmarks.fit_speed import create_plain_detector, load_compiled_code
from benchmarks.measure import (
    PROJECT_DIRECTORY,
    measure_seconds,
    print_machine,
    print_table,
    run_command,
)
from benchmarks.speed_cases import (
    create_adbench_loader,
    generate_mixture,
    generate_valley,
    standardize_rows,
)
from ocsvm_cli import OneClassSVM

OCSVM, PEER = ("-m", "ocsvm_cli"), ("-m", "benchmarks.peer_loops")
HEADER = ["job", "s", "reference", "its s", "reference / job"]


def format_row(job, seconds, reference, reference_seconds):
    ratio = reference_seconds / seconds
    return [job, f"{seconds:.3g}", reference, f"{reference_seconds:.3g}", f"{ratio:.3g}"]


def write_csv(rows, path):
    pl.DataFrame(rows, schema=[f"x{index}" for index in range(rows.shape[1])]).write_csv(path)
    return path


def time_fit(detector, rows):
    return measure_seconds(lambda: detector.fit(rows))[0]


def load_tables(options):
    """Return two tables of 20,000 rows by name."""
    cover = create_adbench_loader("10_cover", 20_000)(options.data)
    return {
        "valley 20,000 × 2": standardize_rows(generate_valley(20_000)),
        "cover 20,000 × 10": standardize_rows(cover),
    }


def time_default_model(options, directory):
    for name, rows in load_tables(options).items():
        detector = OneClassSVM()
        seconds = time_fit(detector, rows), time_fit(svm.OneClassSVM(), rows)
        yield format_row(f"default fit, {name}", seconds[0], "scikit-learn's", seconds[1])
        # With this ν and no steps, scikit-learn keeps all but a few rows as support vectors.
        peer = svm.OneClassSVM(nu=0.999, gamma=detector.gamma_, max_iter=1)
        with warnings.catch_warnings(action="ignore"):
            peer.fit(rows[detector.alpha_ > 0])
        seconds = [
            measure_seconds(lambda m=model, r=rows: m.decision_function(r))[0]
            for model in (detector, peer)
        ]
        reference = "scikit-learn, same support vectors"
        yield format_row(f"default scoring, {name}", seconds[0], reference, seconds[1])


def time_large_fits(options, directory):
    rng = np.random.default_rng(0)
    rows, labels = generate_mixture(rng, 1_005_000, 10), np.arange(5000) < 500
    test_rows = rows[-5000:] + labels[:, None] * rng.standard_normal((5000, 10))
    detectors = {count: OneClassSVM() for count in (10**6, 10**5)}
    seconds = [time_fit(detector, rows[:count]) for count, detector in detectors.items()]
    aucs = [roc_auc_score(labels, each.anomaly_score(test_rows)) for each in detectors.values()]
    job = f"default fit, 1,000,000 × 10 (AUC {aucs[0]:.4f})"
    yield format_row(job, seconds[0], f"100,000 rows (AUC {aucs[1]:.4f})", seconds[1])

    rows, detector = standardize_rows(rows[:100_000]), OneClassSVM(gamma=0.1)
    seconds = time_fit(detector, rows)
    plain_seconds = time_fit(create_plain_detector(detector.nu_, 0.1), rows)
    yield format_row("calibrated fit, γ = 0.1, 100,000 × 10", seconds, "plain fit", plain_seconds)

    seconds = [time_fit(OneClassSVM(), generate_mixture(rng, 10_000, n)) for n in (1000, 100)]
    yield format_row("default fit, 10,000 × 1,000", seconds[0], "100 columns", seconds[1])


def time_sweeps(options, directory):
    for index, (name, rows) in enumerate(load_tables(options).items()):
        path = write_csv(rows, directory / f"table{index}.csv")
        axes = peer_loops.NUS, np.divide(peer_loops.GAMMA_FACTORS, rows.shape[1])
        values = [text for axis in axes for text in ("--values", ",".join(map(str, axis)))]
        flags = ["threshold.rule=boundary", "--no-report", "--param", "nu", "--param", "gamma"]
        seconds = run_command(*OCSVM, "sweep", path, *flags, *values, directory=directory)[0]
        peer_seconds = run_command(*PEER, "sweep", path)[0]
        yield format_row(
            f"`sweep` of 7 γ × 6 ν, {name}", seconds, "scikit-learn loop", peer_seconds
        )


def time_walk_forward(options, directory):
    if options.prices:
        reference = "scikit-learn loop", run_command(*PEER, "walk", options.prices)[0]
        schedule = "walk_forward.window=1000", "walk_forward.refit_every=21"
        for suffix, flags in ("", ()), (", on the loop's schedule", schedule):
            arguments = "run", options.prices.resolve(), *flags
            seconds = run_command(*OCSVM, *arguments, directory=directory)[0]
            yield format_row(f"`run` of the S&P 500{suffix}", seconds, *reference)


def time_startup(options, directory):
    path = write_csv(np.random.default_rng(0).standard_normal((1000, 10)), directory / "small.csv")
    model_path = directory / "small.ocsvm"

    def measure_median(*arguments):
        return np.median([run_command(*arguments)[0] for _ in range(5)])

    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(directory / "cache")):
        cold, cached = (
            run_command(*OCSVM, "fit", path, "--model", target)[0]
            for target in (directory / "cold.ocsvm", model_path)
        )
    yield format_row("first `fit` of 1,000 rows, compiling", cold, "the next", cached)
    reference = "`import sklearn.svm`", measure_median("-c", "import sklearn.svm")
    seconds = measure_median(*OCSVM, "score", model_path, path)
    yield format_row("`score` of 1,000 rows", seconds, *reference)
    yield format_row("`--help`", measure_median(*OCSVM, "--help"), *reference)


def time_report(options, directory):
    path = write_csv(np.random.default_rng(0).standard_normal((10_000, 10)), directory / "run.csv")
    commands = (*OCSVM, "run", path), ("-c", "import sklearn.svm")
    times = [[run_command(*each, directory=directory)[0] for each in commands] for _ in range(6)]
    seconds, reference = np.median(times[1:], axis=0)  # the first run may compile
    job = "`run` of 10,000 × 10, with its report"
    yield format_row(job, seconds, "`import sklearn.svm`", reference)


def time_long_file(options, directory):
    rng = np.random.default_rng(0)
    training_path = write_csv(rng.standard_normal((2000, 10)), directory / "train.csv")
    path = write_csv(rng.standard_normal((10**7, 10)).round(4), directory / "long.csv")

    def measure_scoring(model, source):
        run = partial(run_command, *OCSVM, directory=directory, source=source)
        run("fit", training_path, "--model", model)
        return run("score", model, path, "--out", "out.csv")

    seconds, peak = measure_scoring("current.ocsvm", PROJECT_DIRECTORY)
    previous = measure_scoring("previous.ocsvm", options.previous) if options.previous else [np.nan]
    job = f"`score` of 10,000,000 × 10 (peak {peak:.0f} MB)"
    yield format_row(job, seconds, "the previous release", previous[0])


PARTS = {
    "default": time_default_model,
    "large": time_large_fits,
    "sweep": time_sweeps,
    "walk": time_walk_forward,
    "startup": time_startup,
    "report": time_report,
    "long": time_long_file,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--prices", type=Path)
    parser.add_argument("--previous", type=Path, help="the source of a release, for `long`")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    options = parser.parse_args()
    print_machine()
    load_compiled_code()
    with tempfile.TemporaryDirectory() as directory:
        parts = (PARTS[part](options, Path(directory)) for part in options.parts)
        print_table(HEADER, (row for part in parts for row in part))


if __name__ == "__main__":
    main()
