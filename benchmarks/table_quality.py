"""Ranking on OddBench, and on ADBench against itself, without and with confirmed anomalies.

python -m benchmarks.table_quality DIRECTORY [--peers]

DIRECTORY holds the directories `oddbench` and `adbench`.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.measure import print_table
from ocsvm_cli import OneClassSVM

MAX_ROWS, MIN_ANOMALIES, CONFIRMED_COUNT = 3000, 7, 5


def read_oddbench(directory):
    """Yield the training rows, the test rows and their labels."""
    for path in sorted((directory / "oddbench").glob("*.npz")):
        with np.load(path) as arrays:
            yield arrays["train"].astype(float), arrays["test"].astype(float), arrays["test_labels"]


def read_adbench(directory):
    """Yield a random sample of each set, and its labels."""
    for path in sorted((directory / "adbench").glob("*.npz")):
        with np.load(path) as arrays:
            rows, labels = arrays["X"], arrays["y"]
        indices = np.random.default_rng(0).permutation(len(rows))[:MAX_ROWS]
        if labels[indices].sum() >= MIN_ANOMALIES:
            yield rows[indices].astype(float), labels[indices]


def compute_metrics(labels, scores):
    return roc_auc_score(labels, scores), average_precision_score(labels, scores)


def measure_new_rows(detector, sets):
    """Return the mean AUC and average precision."""
    metrics = [
        compute_metrics(labels, -detector.fit(train).score_samples(test))
        for train, test, labels in sets
    ]
    return np.mean(metrics, axis=0)


def measure_own_rows(detector, sets):
    return measure_new_rows(detector, [(rows, rows, labels) for rows, labels in sets])


def measure_confirmed_rows(sets, wrong_count):
    """Confirm the first anomalies, `wrong_count` of them normal rows, and measure on the others."""
    metrics = []
    for rows, labels in sets:
        confirmed = np.full(len(rows), np.nan)
        confirmed[np.flatnonzero(labels == 1)[: CONFIRMED_COUNT - wrong_count]] = 1
        confirmed[np.flatnonzero(labels == 0)[:wrong_count]] = 1
        scores = OneClassSVM().fit(rows, confirmed=confirmed).anomaly_score(rows)
        metrics.append(compute_metrics(labels[confirmed != 1], scores[confirmed != 1]))
    return np.mean(metrics, axis=0)


def measure_all(directory, with_peers):
    odd, own = list(read_oddbench(directory)), list(read_adbench(directory))
    detectors = {"ocsvm": OneClassSVM()}
    if with_peers:
        detectors["local view"] = OneClassSVM(views="local")
        detectors["Isolation Forest"] = IsolationForest(random_state=0)
    for name, detector in detectors.items():
        yield name, "OddBench, even sets", measure_new_rows(detector, odd[::2])
        yield name, "OddBench, odd sets", measure_new_rows(detector, odd[1::2])
        yield name, "ADBench against itself", measure_own_rows(detector, own)
    yield "ocsvm", "five confirmed", measure_confirmed_rows(own, 0)
    yield "ocsvm", "five confirmed, one wrong", measure_confirmed_rows(own, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    print_table(
        ["detector", "suite", "AUC", "average precision"],
        (
            [name, suite, *(f"{100 * value:.1f}" for value in metrics)]
            for name, suite, metrics in measure_all(options.directory, options.peers)
        ),
    )


if __name__ == "__main__":
    main()
