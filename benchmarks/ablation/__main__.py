"""Measure a suite with all rules on, and then with each rule switched off in turn."""

import argparse
import importlib
import pkgutil
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from benchmarks import ablation
from ocsvm_cli.parallel.threads import limit_threads

SUITES = [each.name for each in pkgutil.iter_modules(ablation.__path__) if each.name[0] != "_"]


def measure_without_rule(suite, attributes, data_directory):
    """Worker processes would not see the patched attributes, so this runs on one thread."""
    with ExitStack() as stack, limit_threads(1):
        for path, value in attributes.items():
            stack.enter_context(patch(path, value))
        return suite.measure_suite(data_directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("rules", nargs="*", help="by default, all of the suite's rules")
    parser.add_argument("--data", type=Path, help="the directory of the public data sets")
    arguments = parser.parse_args()
    suite = importlib.import_module(f"{ablation.__name__}.{arguments.suite}")
    if unknown := set(arguments.rules) - set(suite.RULES):
        parser.error(f"unknown rules {sorted(unknown)}; the suite has {list(suite.RULES)}")
    baseline = measure_without_rule(suite, {}, arguments.data)
    print("| switched off |", " | ".join(baseline), "|")
    print("| --- " * (len(baseline) + 1) + "|")
    print("| nothing |", " | ".join(f"{value:.3g}" for value in baseline.values()), "|", flush=True)
    for rule in arguments.rules or suite.RULES:
        figures = measure_without_rule(suite, suite.RULES[rule], arguments.data)
        cells = (
            f"{figures[name]:.3g} ({figures[name] - baseline[name]:+.2g})" for name in baseline
        )
        print(f"| {rule} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
