"""The plain fit and its scoring, timed beside scikit-learn and LIBSVM.

python -m benchmarks.fit_speed --data ADBENCH_DIRECTORY [GROUP ...]
"""

import argparse
from pathlib import Path

import numpy as np
from libsvm import svmutil
from sklearn import svm

from benchmarks.measure import compute_geometric_mean, measure_seconds, print_machine, print_table
from benchmarks.speed_cases import GROUPS
from ocsvm_cli import OneClassSVM
from ocsvm_cli.kernels import Kernel, compute_kernel_sums
from ocsvm_cli.parallel.threads import limit_threads

HEADER = [
    *("case", "ν", "γ", "ocsvm, ms", "on 1 thread", "scikit-learn", "LIBSVM", "fit speedup"),
    *("scoring speedup", "our gap", "peer's gap"),
]
SUMMARY_HEADER = ["group", "fit, mean", "fit, worst", "scoring, mean", "scoring, worst"]
DEFAULT_GROUPS = ["suite", "fresh", "flat", "small"]
MAX_SCORED_ROWS = 10_000
MAX_LIBSVM_COLUMNS = 20
"""With more columns, LIBSVM takes about twice as long as scikit-learn, so it is not timed."""
DEFAULT_PEER_TOLERANCE, TARGET_GAP, MAX_EQUAL_GAP_RATIO = 1e-3, 1e-6, 15


def create_plain_detector(nu, gamma):
    return OneClassSVM(nu=nu, gamma=gamma, scale="none", threshold="boundary")


def time_libsvm(rows, nu, gamma, tolerance=DEFAULT_PEER_TOLERANCE):
    """Return the seconds of a fit, the indices of its support vectors and their multipliers."""
    problem = svmutil.svm_problem(np.ones(len(rows)), rows)
    parameters = svmutil.svm_parameter(f"-s 2 -n {nu} -g {gamma!r} -e {tolerance!r} -q")
    seconds, model = measure_seconds(lambda: svmutil.svm_train(problem, parameters))
    return seconds, np.array(model.get_sv_indices()) - 1, np.ravel(model.get_sv_coef())


def compute_relative_gap(rows, nu, gamma, support, multipliers):
    """Return the duality gap of a peer's solution, as a fraction of its objective."""
    alpha = multipliers / multipliers.sum()
    f = compute_kernel_sums(Kernel("rbf", gamma), rows, rows[support], alpha)
    minimizer = np.diff(np.minimum(np.arange(len(rows) + 1) / (nu * len(rows)), 1))
    return 2 * (1 - minimizer @ np.sort(f) / (alpha @ f[support]))


def compare_at_equal_gap(rows, nu, gamma, our_seconds, default_run):
    """Return LIBSVM's time to reach `TARGET_GAP` over ours, tightening its tolerance in steps."""
    tolerance, (seconds, *solution) = DEFAULT_PEER_TOLERANCE, default_run
    while compute_relative_gap(rows, nu, gamma, *solution) > TARGET_GAP:
        if seconds > MAX_EQUAL_GAP_RATIO * our_seconds:
            return f"over {seconds / our_seconds:.0f}"
        tolerance /= 3
        seconds, *solution = time_libsvm(rows, nu, gamma, tolerance)
    return f"{seconds / our_seconds:.0f}"


def compare_case(case, directory, speedups, *, equal_gap):
    """Return one row of the table, and append its fit and scoring speedups to `speedups`."""
    (rows, gamma), nu = case.load_rows(directory), case.nu
    create_plain_detector(nu, gamma).fit(rows).decision_function(rows[:1])  # this may compile
    our_seconds, detector = measure_seconds(lambda: create_plain_detector(nu, gamma).fit(rows))
    with limit_threads(1):
        serial_seconds = measure_seconds(lambda: create_plain_detector(nu, gamma).fit(rows))[0]
    certificate = detector.certificate_
    if not certificate.converged:
        raise SystemExit(f"{case.name} has not converged: {certificate}")
    peer_seconds, peer = measure_seconds(lambda: svm.OneClassSVM(nu=nu, gamma=gamma).fit(rows))
    libsvm_run = time_libsvm(rows, nu, gamma) if rows.shape[1] <= MAX_LIBSVM_COLUMNS else [np.inf]
    queries = np.ascontiguousarray(rows[:: 1 + len(rows) // MAX_SCORED_ROWS])
    peer_scoring, our_scoring = (
        measure_seconds(lambda model=model: model.decision_function(queries))[0]
        for model in (peer, detector)
    )
    speedups.append((min(peer_seconds, libsvm_run[0]) / our_seconds, peer_scoring / our_scoring))
    times = our_seconds, serial_seconds, peer_seconds, libsvm_run[0]
    return [
        *(f"{case.name} {len(rows):,} × {rows.shape[1]:,}", nu, f"{gamma:.2g}"),
        *(format_milliseconds(seconds) for seconds in times),
        *map(format_speedup, speedups[-1]),
        f"{certificate.duality_gap / certificate.objective:.0e}",
        f"{compute_relative_gap(rows, nu, gamma, peer.support_, peer.dual_coef_[0]):.0e}",
        *([compare_at_equal_gap(rows, nu, gamma, our_seconds, libsvm_run)] if equal_gap else []),
    ]


def format_milliseconds(seconds):
    return f"{1000 * seconds:,.{int(seconds < 0.1)}f}" if seconds < np.inf else ""


def format_speedup(speedup):
    return f"{speedup:.{int(speedup < 10)}f}"


def load_compiled_code():
    rows = np.random.default_rng(0).standard_normal((6000, 8))
    for gamma in 0.05, 1.5:
        create_plain_detector(0.1, gamma).fit(rows).decision_function(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("groups", nargs="*", default=DEFAULT_GROUPS, help=", ".join(GROUPS))
    options = parser.parse_args()
    print_machine()
    load_compiled_code()
    summary = []
    for group in options.groups:
        speedups, equal_gap = [], group == "flat"
        print_table(
            HEADER + ["speedup at our gap"] * equal_gap,
            (compare_case(c, options.data, speedups, equal_gap=equal_gap) for c in GROUPS[group]),
        )
        columns = np.transpose(speedups)
        figures = (reduce(column) for column in columns for reduce in (compute_geometric_mean, min))
        summary.append([group, *map(format_speedup, figures)])
    print_table(SUMMARY_HEADER, summary)


if __name__ == "__main__":
    main()
