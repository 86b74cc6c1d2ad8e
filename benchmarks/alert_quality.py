"""How many incidents raise an alert, how soon, and how many alerts are false, with the defaults.

python -m benchmarks.alert_quality smd|skab|tep DIRECTORY
python -m benchmarks.alert_quality simulated
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.ndimage import maximum_filter1d

from benchmarks.measure import print_table
from benchmarks.series_quality import simulate_table
from ocsvm_cli.config.schema import Config
from ocsvm_cli.experiment.dataset import load_dataset
from ocsvm_cli.pipeline import fit_pipeline, score_reported_rows, series
from ocsvm_cli.timeseries.alerts import tracker as alert_tracker
from ocsvm_cli.timeseries.alerts.alert import CODES
from ocsvm_cli.timeseries.alerts.tracker import AnomalyTracker
from ocsvm_cli.timeseries.views.scores import get_alert_scores

TOLERANCE_ROWS, SKAB_TRAINING_ROWS = 5, 400
PROCESSES = "GARCH returns,independent,AR(0.9),daily cycle,random walk,linear trend,rare counts"
SIMULATED_ROWS, SIMULATION_SEEDS = 50_000, range(200, 204)


def find_spans(mask):
    """Return the start and the stop of each run of True, shape (run, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def count_alerts(is_open, is_incident):
    """An incident needs an anomaly open within it or 5 rows after. One near none is false."""
    windows = [is_open[start : stop + TOLERANCE_ROWS] for start, stop in find_spans(is_incident)]
    is_near = maximum_filter1d(is_incident, 2 * TOLERANCE_ROWS + 1)
    return {
        "incidents": len(windows),
        "delays": [int(window.argmax()) for window in windows if window.any()],
        "false": sum(not is_near[start:stop].any() for start, stop in find_spans(is_open)),
        "rows": len(is_open),
        "normal": int(np.sum(~is_incident)),
        "open": int(np.sum(is_open & ~is_incident)),
    }


def summarize_counts(counts):
    total = {key: sum(each[key] for each in counts) for key in counts[0] if key != "delays"}
    delays = [delay for each in counts for delay in each["delays"]]
    return {
        "incidents": total["incidents"],
        "alerted": len(delays) / max(total["incidents"], 1),
        "median delay": np.median(delays or np.nan),
        "false alerts": total["false"],
        "false per 1,440 rows": 1440 * total["false"] / total["rows"],
        "normal time open": total["open"] / total["normal"],
    }


def iter_cases(suite, directory):
    """Yield the name, the config, the training rows and the test rows of each file."""
    pattern = {"smd": "*_test.parquet", "tep": "test_*.csv.gz", "skab": "[ov]*/*.csv"}[suite]
    for path in sorted(directory.glob(pattern)):
        train_name = path.name.replace("test", "train") if suite == "smd" else "train.csv.gz"
        data = {"path": str(path.with_name(train_name)), "test_path": str(path), "kind": "series"}
        config = Config(data={"path": str(path)} if suite == "skab" else data)
        train, test = (dataset := load_dataset(config)).train, dataset.test
        if test is None:
            test = train.select_rows(slice(SKAB_TRAINING_ROWS, None))
            train = train.select_rows(slice(SKAB_TRAINING_ROWS))
        yield str(path.relative_to(directory)), config, train, test


def run_labelled_suite(suite, directory):
    counts = {}
    for name, config, train, test in iter_cases(suite, directory):
        scored = score_reported_rows(fit_pipeline(train, config), train, test, reasons=False)
        counts[name] = [count_alerts(scored.alert_codes == CODES["anomaly"], test.labels == 1)]
    counts["all"] = [each[0] for each in counts.values()]
    figures = {name: summarize_counts(each) for name, each in counts.items()}
    rows = ([name, *(f"{value:.3g}" for value in row.values())] for name, row in figures.items())
    print_table(["file", *figures["all"]], rows)


def fit_alert_scores(table, config):
    """Return the training result, and the alert scores that start its tracker and that follow."""
    with mock.patch.object(series, "start_alert_tracker", wraps=series.start_alert_tracker) as spy:
        training = fit_pipeline(table, config)
    scores = get_alert_scores(training.scored.predictions.scores)
    return training, spy.call_args.args[1], scores[~np.isnan(scores)]


def walk_simulation(process, seed):
    table = simulate_table(process, SIMULATED_ROWS, seed)
    return fit_alert_scores(table, Config(data={"path": "generated"}))[1:]


def measure_false_alert_ratio(walks, interval_rows):
    """Scores do not depend on the interval, so the same walks serve for each one."""
    alert_count = row_count = 0
    for normal_scores, scores in walks:
        tracker = AnomalyTracker.from_scores(
            normal_scores, interval_rows, alert_tracker.BASELINE_ROWS
        )
        ages = tracker.track_rows(scores)[1]
        alert_count, row_count = alert_count + np.sum(ages == 1), row_count + len(ages)
    return alert_count * interval_rows / row_count


def iter_simulated_ratios():
    for process in PROCESSES.split(","):
        walks = [walk_simulation(process, seed) for seed in SIMULATION_SEEDS]
        yield [process, *(f"{measure_false_alert_ratio(walks, n):.2f}" for n in (1000, 10_000))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["smd", "skab", "tep", "simulated"])
    parser.add_argument("directory", type=Path, nargs="?", default=Path())
    arguments = parser.parse_args()
    if arguments.suite == "simulated":
        print_table(["alerts over those asked", "at 1,000", "at 10,000"], iter_simulated_ratios())
    else:
        run_labelled_suite(arguments.suite, arguments.directory)
