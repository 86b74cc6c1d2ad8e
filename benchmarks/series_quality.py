"""Detection quality on time series, with the defaults.

    python benchmarks/series_quality.py skab|nab|markets DIRECTORY [--peers]
    python benchmarks/series_quality.py tep|smd DIRECTORY
    python benchmarks/series_quality.py simulated [--peers]

docs/time-series.md says where to get the data, and holds the results.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter
from sklearn.ensemble import IsolationForest
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from ocsvm_cli.baselines.predictions import predict_with_baseline
from ocsvm_cli.config.schema import Config
from ocsvm_cli.config.threshold import WalkForwardConfig
from ocsvm_cli.pipeline import fit_pipeline, score_reported_rows
from ocsvm_cli.reasons.text import format_reasons
from ocsvm_cli.tables.loading import read_table
from ocsvm_cli.tables.table import Table

RATE, MARKET_RATE = 0.05, 0.02
SKAB_TRAINING_ROWS, NAB_TRAINING_ROWS = 400, 250
PEER_WINDOW, PEER_REFIT_PERIOD = 1000, 500
SIMULATED_ROWS, SIMULATION_SEEDS = 20_000, range(100, 104)
SHOCK_DAYS = np.array(
    [
        *("1997-10-27", "1998-08-31", "2001-09-17", "2007-02-27", "2008-09-15", "2008-09-29"),
        *("2008-10-13", "2010-05-06", "2011-08-08", "2015-08-24", "2016-06-24", "2018-02-05"),
        *("2020-02-24", "2020-03-16", "2021-11-26"),
    ],
    "datetime64[D]",
)
"""A model-labelled list of well-known shocks."""
MARKETS = {
    "S&P 500 with VIX": ["sp500_yahoo_1927.csv", "vix_datahub_daily.csv"],
    "S&P 500 since 1927": ["sp500_yahoo_1927.csv"],
    "NASDAQ": ["arch_nasdaq.csv.gz"],
    "WTI oil": ["arch_wti.csv.gz"],
}
PEERS = {
    "scikit-learn OneClassSVM": lambda: make_pipeline(StandardScaler(), OneClassSVM(nu=RATE)),
    "scikit-learn IsolationForest": lambda: IsolationForest(random_state=0),
}


def create_config(paths=("generated",), rate=RATE):
    return Config(data={"path": [str(path) for path in paths]}, threshold={"rate": rate})


def predict_rows(train, test, config, detector="ocsvm"):
    if detector != "ocsvm":
        return predict_with_baseline(detector, config, train, test).predictions
    return score_reported_rows(fit_pipeline(train, config), train, test).predictions


def compute_peer_p_values(create_peer, rows, first_count, refit_period):
    """Refit on the latest `PEER_WINDOW` rows, and rank each later row among their scores."""
    p_values = np.full(len(rows), np.nan)
    for start in range(first_count, len(rows), refit_period):
        training, block = (
            rows[max(start - PEER_WINDOW, 0) : start],
            slice(start, start + refit_period),
        )
        peer = create_peer().fit(training)
        ranks = np.sort(peer.score_samples(training)).searchsorted(
            peer.score_samples(rows[block]), "right"
        )
        p_values[block] = (1 + ranks) / (1 + len(training))
    return p_values


def compute_walk_p_values(table, config, use_peers):
    """Return each detector's p-values, NaN where unscored, and the result of ocsvm.

    The peers get the raw columns of a sensor, and the features that ocsvm derives from a price.
    """
    scored = score_reported_rows(fit_pipeline(table, config), table, None)
    p_values = {"ocsvm": scored.predictions.scores.p_value}
    rows = table.stack_columns(list(table.columns))
    if scored.pipeline.kind == "prices":
        rows = scored.rows[:, [not each.conditional for each in scored.pipeline.feature_specs]]
    first_count = int(scored.predictions.scored.argmax())
    for name, create_peer in PEERS.items() if use_peers else ():
        filled = np.where(np.isnan(rows), np.nanmedian(rows[:first_count], axis=0), rows)
        p_values[name] = compute_peer_p_values(create_peer, filled, first_count, PEER_REFIT_PERIOD)
    return p_values, scored


def measure_skab(directory, detector):
    """Return the pooled F1, and the flagged fraction of normal rows."""
    config, flags, labels = create_config(), [], []
    for path in sorted(directory.glob("*/[0-9]*.csv")):
        table = read_table([path], config.data)
        train, test = (
            table.select_rows(slice(SKAB_TRAINING_ROWS)),
            table.select_rows(slice(SKAB_TRAINING_ROWS, None)),
        )
        flags.append(predict_rows(train, test, config, detector).flag)
        labels.append(test.labels == 1)
    flags, is_anomaly = np.concatenate(flags), np.concatenate(labels)
    return {"F1": f1_score(is_anomaly, flags), "false alarms": flags[~is_anomaly].mean()}


def predict_skab_file(path, use_peers):
    """Return the labels and each detector's flags, for the rows after the training rows."""
    config = create_config([path])
    table = read_table([path], config.data)
    train, test = (
        table.select_rows(slice(SKAB_TRAINING_ROWS)),
        table.select_rows(slice(SKAB_TRAINING_ROWS, None)),
    )
    frozen = config.model_copy(update={"walk_forward": WalkForwardConfig(enabled=False)})
    flags = {
        "ocsvm": predict_rows(train, test, config).flag,
        "ocsvm without refits": predict_rows(train, test, frozen).flag,
    }
    rows = table.stack_columns(list(table.columns))
    for name, create_peer in PEERS.items() if use_peers else ():
        p_values = compute_peer_p_values(create_peer, rows, SKAB_TRAINING_ROWS, len(rows))
        flags[name] = p_values[SKAB_TRAINING_ROWS:] <= RATE
    return test.labels == 1, flags


def run_skab_suite(directory, use_peers):
    """The benchmark's own protocol: 400 rows of each file train, and counts are pooled."""
    healthy_paths = set(directory.glob("anomaly-free/*.csv"))
    paths = sorted(set(directory.glob("*/*.csv")) - healthy_paths)
    labels, results = zip(*(predict_skab_file(path, use_peers) for path in paths), strict=True)
    is_anomaly = np.concatenate(labels)
    for name in results[0]:
        flags = np.concatenate([result[name] for result in results])
        f1 = f1_score(is_anomaly, flags)
        print(
            f"{name}: {len(results)} files, F1 {f1:.3f}, false alarms "
            f"{flags[~is_anomaly].mean():.1%}, missed {1 - flags[is_anomaly].mean():.1%}"
        )
    for path in healthy_paths:
        for name, flags in predict_skab_file(path, use_peers)[1].items():
            print(f"{name}: {flags.mean():.1%} of {path.name} flagged")


def run_nab_suite(directory, use_peers):
    """The AUC of −p against the anomaly windows, from row 250 on. Unscored rows have p = 1."""
    aucs, false_alarm_rates = defaultdict(list), defaultdict(list)
    for name, windows in json.loads((directory / "windows.json").read_text()).items():
        if not (path := directory / name).is_file():
            continue
        config = create_config([path])
        table = read_table([path], config.data)
        p_values = compute_walk_p_values(table, config, use_peers)[0]
        if use_peers:
            predictions = predict_with_baseline("isolation_forest", config, table, None).predictions
            p_values["IsolationForest in the walk of ocsvm"] = predictions.scores.p_value
        dates = table.dates[NAB_TRAINING_ROWS:]
        is_anomaly = np.zeros(len(dates), bool)
        for start, end in np.array(windows, "datetime64[us]"):
            is_anomaly |= (start <= dates) & (dates <= end)
        for detector, all_values in p_values.items():
            values = np.nan_to_num(all_values[NAB_TRAINING_ROWS:], nan=1.0)
            false_alarm_rates[detector].append(np.mean(values[~is_anomaly] <= RATE))
            if is_anomaly.any():
                aucs[detector].append(roc_auc_score(is_anomaly, -values))
        auc_text = f", AUC {aucs['ocsvm'][-1]:.2f}" if is_anomaly.any() else ""
        print(f"{name}: {false_alarm_rates['ocsvm'][-1]:.1%} flagged outside windows{auc_text}")
    for detector, values in aucs.items():
        rates = false_alarm_rates[detector]
        print(
            f"{detector}: mean AUC {np.mean(values):.3f} over {len(values)} files; flagged outside "
            f"windows: median {np.median(rates):.1%}, mean {np.mean(rates):.1%}"
        )


def measure_tep(directory, detector="ocsvm", pattern="test_*"):
    """Return the flagged fractions of faulty and of normal rows, after the training run."""
    config, flags, labels = create_config([directory / "train.csv.gz"], 0.01), [], []
    training = fit_pipeline(train := read_table(config.data.path, config.data), config)
    for path in sorted(directory.glob(pattern)):
        test = read_table([path], config.data)
        if detector == "ocsvm":
            result = score_reported_rows(training, train, test, reasons=False)
        else:
            result = predict_with_baseline(detector, config, train, test)
        flags.append(result.predictions.flag)
        labels.append(test.labels == 1)
    flags, is_faulty = np.concatenate(flags), np.concatenate(labels)
    return {"faulty": flags[is_faulty].mean(), "normal": flags[~is_faulty].mean()}


def run_tep_suite(directory, use_peers):
    print(
        "flagged: {faulty:.1%} of faulty rows, {normal:.1%} of normal".format(
            **measure_tep(directory)
        )
    )


def run_smd_suite(directory, use_peers):
    """An incident counts if the reason of its highest row names one of its metrics first."""
    incidents, hits = pl.read_csv(directory / "faulty_columns.csv"), []
    for (machine,), rows in incidents.group_by("machine", maintain_order=True):
        paths = [directory / f"{machine}_{part}.parquet" for part in ("train", "test")]
        config = create_config(paths[:1])
        train, test = (read_table([path], config.data) for path in paths)
        scored = score_reported_rows(fit_pipeline(train, config), train, test)
        scores, reasons = scored.predictions.scores.score, format_reasons(scored)
        for _, start, end, columns in rows.iter_rows():
            reason = reasons[start + int(scores[start : end + 1].argmax())] or "none"
            hits.append(reason.split()[0] in columns.split())
    print(f"The first reason names a listed metric in {sum(hits)} of {len(hits)} incidents.")


def run_markets_suite(directory, use_peers):
    for title, names in MARKETS.items():
        config = create_config([directory / name for name in names], MARKET_RATE)
        table = read_table(config.data.path, config.data)
        p_values, scored = compute_walk_p_values(table, config, use_peers)
        is_scored = scored.predictions.scored
        name, previous = next(iter(scored.previous_prices.items()))
        column = scored.pipeline.feature_specs[scored.pipeline.names.index(name)].column[0]
        returns, dates = (
            np.log(table.get_column(column) / previous)[is_scored],
            table.dates[is_scored],
        )
        months = dates.astype("datetime64[M]")
        is_expiry = (months.astype(int) % 3 == 2) & (
            dates == np.busday_offset(months, 2, roll="forward", weekmask="Fri")
        )
        subsets = {
            "largest falls": np.argsort(returns)[:20],
            "moves beyond 5%": np.abs(returns) > 0.05,
            "shock days": np.isin(dates, SHOCK_DAYS),
            "expiry Fridays": is_expiry,
        }
        for detector, values in p_values.items():
            flags = values[is_scored] <= MARKET_RATE
            counts = (f"{flags[s].sum()} of {len(flags[s])} {key}" for key, s in subsets.items())
            print(
                f"{title}, {detector}: {flags.mean():.2%} of {len(flags):,} days",
                *counts,
                sep=" | ",
            )


def simulate_garch_prices(noise):
    """GARCH(1, 1) with the usual daily parameters of a stock index."""
    returns, variance = np.empty(len(noise)), 1e-4
    for index, shock in enumerate(noise):
        returns[index] = np.sqrt(variance) * shock
        variance = 2e-6 + 0.08 * returns[index] ** 2 + 0.9 * variance
    return 100 * np.exp(returns.cumsum())


def simulate_table(process, row_count, seed):
    noise, index = np.random.default_rng(seed).standard_normal(row_count), np.arange(row_count)
    if process == "GARCH returns":
        dates = np.busday_offset("1950-01-02", index)
        return Table(process, {"Close": simulate_garch_prices(noise)}, dates)
    values = {
        "independent": noise,
        "AR(0.9)": lfilter([1], [1, -0.9], noise),
        "daily cycle": 3 * np.sin(2 * np.pi * index / 24) + noise,
        "random walk": noise.cumsum(),
        "linear trend": index / 100 + noise,
        "rare counts": (noise > 2).astype(float),
    }[process]
    return Table(process, {"value": values}, np.datetime64("2020-01-01T00:00:00") + 3600 * index)


def run_simulated_suite(use_peers):
    """The flagged fraction over the rate, on series without anomalies: mean (range) of seeds."""
    processes = "GARCH returns,independent,AR(0.9),daily cycle,random walk,linear trend,rare counts"
    for process in processes.split(","):
        results = [
            compute_walk_p_values(
                simulate_table(process, SIMULATED_ROWS, seed), create_config(), use_peers
            )[0]
            for seed in SIMULATION_SEEDS
        ]
        for detector in results[0]:
            p_values = [each[detector][~np.isnan(each[detector])] for each in results]
            cells = []
            for rate in (0.05, 0.01):
                ratios = [np.mean(values <= rate) / rate for values in p_values]
                cells.append(
                    f"at {rate:.0%}: {np.mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
                )
            print(f"{process}, {detector}", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    SUITES = {"skab": run_skab_suite, "nab": run_nab_suite, "markets": run_markets_suite}
    SUITES |= {"tep": run_tep_suite, "smd": run_smd_suite}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=[*SUITES, "simulated"])
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--peers", action="store_true", help="also run the other detectors")
    arguments = parser.parse_args()
    if arguments.suite == "simulated":
        run_simulated_suite(arguments.peers)
    elif arguments.directory is None:
        parser.error(f"{arguments.suite} needs the directory of its data")
    else:
        SUITES[arguments.suite](arguments.directory, arguments.peers)
