"""The rules that infer a schema, on generated exports and on undated files of known kind."""

import io
import math
import re

import numpy as np
import polars as pl

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.tables.loading import read_table

TABLES = "ocsvm_cli.tables"
RULES = {
    "serial_dependence": {f"{TABLES}.time_axis.MAX_STEP_RATIO": 0},
    "status_vocabulary": {f"{TABLES}.numbers._STATUS": re.compile("(?!)")},
    "recurring_status": {f"{TABLES}.numbers.MIN_STATUS_COUNT": math.inf},
    "second_labels": {f"{TABLES}.labels.MIN_SECOND_LABEL_ROWS": math.inf},
    "label_sets": {f"{TABLES}.roles._iter_label_sets": lambda *arguments: ()},
    "series_labels": {f"{TABLES}.roles._find_series_labels": lambda *arguments: {}},
    "review_column": {f"{TABLES}.roles.is_review_column": lambda *arguments: False},
}
ROW_COUNT = 600


def read_columns(columns):
    """Return the table of a CSV file with these columns, or None if it is refused."""
    try:
        return read_table([io.BytesIO(pl.DataFrame(columns).write_csv().encode())], DataConfig())
    except InputError:
        return None


def generate_exports():
    """Yield exports whose one feature is `value`."""
    values, rows = np.random.default_rng(0).normal(size=ROW_COUNT).round(4), np.arange(ROW_COUNT)
    times = np.datetime64("2024-06-01", "ms") + 60_000 * rows
    for words in (["Bad Input"], ["Comm Fail", "No Data"], ["Wartung"] * 4):
        yield {"time": times, "value": [*values[len(words) :].astype(str), *words]}
    modes = {"wear": rows % 40 == 0, "heat": rows % 40 == 20, "failure": rows % 20 == 0}
    yield {"value": values, **{name: flags.astype(int) for name, flags in modes.items()}}
    yield {"value": values, "confirmed": np.where(rows < 30, (rows % 2).astype(str), "")}
    long = {"time": np.tile(times[:200], 3), "value": values}
    yield long | {"quantile": np.repeat([0.5, 0.9, 0.99], 200)}
    yield long | {"field": np.repeat(["a", "b", "c"], 200), "table": rows // 200}


def measure_suite(data_directory):
    tables = [read_columns(columns) for columns in generate_exports()]
    figures = {
        "exports read right, of 7": sum(bool(t) and [*t.columns] == ["value"] for t in tables)
    }
    for name in ("tep", "tsb_u"):
        paths = sorted((data_directory / name).glob("*.csv.gz"))
        kinds = [read_table([path], DataConfig()).is_series for path in paths]
        figures[f"{name} read as series"] = np.mean(kinds)
    arrays = [
        np.load(path)["train"][:, :20] for path in (data_directory / "oddbench").glob("*.npz")
    ]
    tables = [read_columns({f"x{i}": v for i, v in enumerate(rows.T)}) for rows in arrays]
    return figures | {"oddbench read as series": np.mean([bool(t and t.is_series) for t in tables])}
