"""Time and memory of large time series, through the command line.

python -m benchmarks.series_speed [--scale FRACTION] [bars] [tickers] [sensors] [wide] [stumpy]
    [signal-report] [sensors-report]

The job `stumpy` needs the package of that name.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import print_machine, print_table, run_command

BAR_COUNT, BARS_PER_DAY = 1_000_000, 390
SENSOR_ROWS, SENSOR_COUNT, SIGNAL_ROWS = 1_000_000, 8, 250_000
STUMPY_SCRIPT = """
import polars, stumpy
profile = stumpy.stump(polars.read_csv("signal.csv").to_series().to_numpy(), 128)
polars.DataFrame({"score": profile[:, 0].astype(float)}).write_csv("profile.csv")
"""
TICKER_COUNT, DAY_COUNT = 500, 2520


def generate_bars(rng, dates, volatility):
    """Return OHLC prices and volumes whose returns have heavy tails."""
    closes = 100 * np.exp(np.cumsum(volatility * rng.standard_t(5, len(dates))))
    opens, spreads = np.r_[closes[0], closes[:-1]], 1 + volatility * rng.random(len(dates))
    prices = {
        "Open": opens,
        "High": np.maximum(opens, closes) * spreads,
        "Low": np.minimum(opens, closes) / spreads,
        "Close": closes,
    }
    columns = {name: values.round(4) for name, values in prices.items()}
    volumes = rng.lognormal(10, 0.4, len(dates)).astype(int)
    return pl.DataFrame({"Date": dates, **columns, "Volume": volumes})


def generate_minute_bars(scale):
    """Return the history, and one more row."""
    day_indices, minutes = np.divmod(np.arange(round(scale * BAR_COUNT) + 1), BARS_PER_DAY)
    dates = np.busday_offset("2014-01-06", day_indices) + (570 + minutes).astype("timedelta64[m]")
    bars = generate_bars(np.random.default_rng(0), dates.astype("datetime64[ms]"), 4e-4)
    return bars[:-1], bars[-1:]


def generate_tickers(scale):
    """Return the history in long form, and one more day."""
    rng, dates = np.random.default_rng(0), np.busday_offset("2014-01-06", np.arange(DAY_COUNT + 1))
    bars = pl.concat(
        generate_bars(rng, dates, 0.01).with_columns(Ticker=pl.lit(f"T{index:03}"))
        for index in range(round(scale * TICKER_COUNT))
    )
    is_last_day = pl.col("Date") == pl.max("Date")
    return bars.filter(~is_last_day), bars.filter(is_last_day)


def generate_signals(row_count, column_count):
    """Return noisy cycles, each with its own period."""
    cycles = np.sin(np.arange(row_count)[:, None] / (9 + np.arange(column_count)))
    noise = 0.1 * np.random.default_rng(0).standard_normal(cycles.shape)
    return pl.DataFrame((cycles + noise).round(4))


def generate_sensors(scale, column_count=SENSOR_COUNT):
    """Return the history, a row a minute, and one more row."""
    frame = generate_signals(round(scale * SENSOR_ROWS) + 1, column_count)
    times = np.datetime64("2024-01-01", "ms") + np.arange(len(frame)).astype("timedelta64[m]")
    frame = frame.insert_column(0, pl.Series("time", times))
    return frame[:-1], frame[-1:]


def compare_with_stumpy(scale, directory):
    """Yield a table row for each way from a file of one column to a file of scores."""
    generate_signals(round(scale * SIGNAL_ROWS), 1).write_csv(directory / "signal.csv")
    run = "-m", "ocsvm_cli", "run", "signal.csv"
    commands = {
        "stumpy.stump, m = 128": ("-c", STUMPY_SCRIPT),
        "run --no-report baselines=[]": (*run, "baselines=[]", "--no-report", "--out", "plain"),
        "run": (*run, "--out", "full"),
    }
    for title, arguments in commands.items():
        seconds, peak = run_command(*arguments, directory=directory)
        yield "signal", f"`{title}`", f"{seconds:.3g}", f"{peak:.0f}", ""


def measure_report(name, scale, directory):
    """Yield a table row for `run` without and with its report, and for `explain` of two rows."""
    if name == "signal-report":
        frame = generate_signals(round(scale * SIGNAL_ROWS), 1)
    else:
        frame = generate_sensors(scale)[0]
    frame.write_csv(directory / "rows.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    commands = {
        "run --no-report": ("run", "rows.csv", "--no-report", "--out", "plain"),
        "run": ("run", "rows.csv", "--out", "full"),
        "explain, last row": ("explain", "full", "--row", len(frame) - 1),
        "explain, middle row": ("explain", "full", "--row", len(frame) // 2),
    }
    for title, arguments in commands.items():
        seconds, peak = run_command("-m", "ocsvm_cli", *arguments, directory=directory)
        yield name, f"`{title}`", f"{seconds:.3g}", f"{peak:.0f}", ""


def measure_job(name, scale, directory):
    """Yield a table row for `run`, with its report, and one for the next `score --update`."""
    if name == "stumpy":
        yield from compare_with_stumpy(scale, directory)
        return
    if name.endswith("-report"):
        yield from measure_report(name, scale, directory)
        return
    generate, options = JOBS[name]
    for frame, file_name in zip(generate(scale), ("history.csv", "new.csv"), strict=True):
        frame.write_csv(directory / file_name, datetime_format="%Y-%m-%d %H:%M:%S")
    model_path = directory / name / "model.ocsvm"
    commands = {
        "run": ("run", "history.csv", *options, "--out", name),
        "score --update": ("score", model_path, "new.csv", "--update"),
    }
    for title, arguments in commands.items():
        seconds, peak = run_command("-m", "ocsvm_cli", *arguments, directory=directory)
        model_size = model_path.stat().st_size / 1e6
        yield name, f"`{title}`", f"{seconds:.3g}", f"{peak:.0f}", f"{model_size:.3g}"


JOBS = {
    "sensors": (generate_sensors, ()),
    "wide": (lambda scale: generate_sensors(scale / 4, 4 * SENSOR_COUNT), ()),
    "bars": (generate_minute_bars, ()),
    "tickers": (generate_tickers, ("data.tickers=each",)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="the fraction of the full size")
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    options = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as directory:
        rows = (r for job in options.jobs for r in measure_job(job, options.scale, Path(directory)))
        print_table(["data", "command", "s", "peak MB of one process", "model MB"], rows)


if __name__ == "__main__":
    main()
