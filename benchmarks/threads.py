"""How the plain fit and its scoring use threads.

python -m benchmarks.threads --data ADBENCH_DIRECTORY [GROUP]

The serial fraction is the CPU time on one thread that no pool could share. It holds on a busy
machine too. The speedups are wall times, for 2, 4, 8, ... threads up to the machine's count.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from benchmarks.fit_speed import create_plain_detector, load_compiled_code
from benchmarks.measure import measure_seconds, print_machine, print_table
from benchmarks.speed_cases import GROUPS
from ocsvm_cli.parallel.threads import get_thread_count, limit_threads, run_tasks


def measure_serial_fraction(work):
    shared_seconds = []

    def run_timed_tasks(function, tasks):
        started = time.thread_time()
        results = run_tasks(function, tasks)
        shared_seconds.append((time.thread_time() - started) * (len(tasks) > 1))
        return results

    with ExitStack() as stack, limit_threads(1):
        for name, module in list(sys.modules.items()):
            if name.startswith("ocsvm_cli") and vars(module).get("run_tasks") is run_tasks:
                stack.enter_context(patch.object(module, "run_tasks", run_timed_tasks))
        started = time.thread_time()
        work()
        return 1 - sum(shared_seconds) / (time.thread_time() - started)


def measure_scaling(work, thread_counts):
    """Return the serial fraction of `work`, and its speedup for each of `thread_counts`."""
    seconds = []
    for count in 1, *thread_counts:
        with limit_threads(count):
            seconds.append(measure_seconds(work)[0])
    speedups = [f"{seconds[0] / each:.1f}" for each in seconds[1:]]
    return [f"{measure_serial_fraction(work):.0%}", *speedups]


def measure_case(case, directory, thread_counts):
    rows, gamma = case.load_rows(directory)
    detector = create_plain_detector(case.nu, gamma).fit(rows)
    fit = measure_scaling(lambda: detector.fit(rows), thread_counts)
    scoring = measure_scaling(lambda: detector.decision_function(rows[:10_000]), thread_counts)
    return [f"{case.name} {len(rows):,} × {rows.shape[1]:,}", *fit, *scoring]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("group", nargs="?", default="fresh", choices=GROUPS)
    options = parser.parse_args()
    print_machine()
    load_compiled_code()
    thread_counts = [2**power for power in range(1, get_thread_count().bit_length())]
    speedups = [f"on {count} threads" for count in thread_counts]
    print_table(
        ["case", "fit, serial", *speedups, "scoring, serial", *speedups],
        (measure_case(case, options.data, thread_counts) for case in GROUPS[options.group]),
    )


if __name__ == "__main__":
    main()
