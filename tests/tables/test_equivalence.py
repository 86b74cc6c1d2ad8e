"""One table, written in every format and dialect, gives the same columns and scores."""

import gzip
import io
import json

import numpy as np
import polars as pl
import pytest
import scipy.io
import xlsxwriter
from numpy.testing import assert_array_equal

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.schema import Config
from ocsvm_cli.pipeline import ScoringOptions, fit_pipeline, score_table
from ocsvm_cli.storage.scores_frame import build_scores_frame
from ocsvm_cli.tables.loading import read_frame

ROW_COUNT = 70


def generate_frame(seed, kind):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(ROW_COUNT, 3)) * 10.0 ** rng.integers(-2, 5, 3)).round(5)
    frame = pl.DataFrame(values, schema=["Höhe", "flow rate", "z"])
    frame = frame.with_columns(label=(rng.random(ROW_COUNT) < 0.1).astype(int))
    if kind == "numeric":
        return frame
    frame = frame.with_columns(
        z=frame["z"].scatter(np.sort(rng.choice(ROW_COUNT, 4, replace=False)), None),
        mode=pl.Series(rng.choice(["idle", "full load", "a, b; c"], ROW_COUNT)),
        order_id=pl.Series(rng.permutation(10**5)[:ROW_COUNT]),
    )
    step = np.timedelta64(1 if kind == "hourly" else 24, "h")
    times = np.datetime64("2023-12-29", "us") + (np.arange(ROW_COUNT) + 15) * step
    return frame if kind == "table" else frame.insert_column(0, pl.Series("Time", times))


def write_workbook(frame, buffer):
    with xlsxwriter.Workbook(buffer) as book:
        frame.write_excel(book, position="B3")


def write_arff(frame, buffer):
    types = {pl.String: "string", pl.Datetime: "date"}
    header = [
        f"@attribute '{n}' {types.get(t.base_type(), 'real')}" for n, t in frame.schema.items()
    ]
    rows = frame.write_csv(include_header=False, quote_char="'", null_value="?")
    buffer.write("\n".join(["% comment", "@relation r", *header, "@data", rows]).encode())


def write_libsvm(frame, buffer):
    for *row, label in frame.iter_rows():
        cells = " ".join(f"{index}:{value}" for index, value in enumerate(row, 1))
        buffer.write(f"{label} {cells}\n".encode())


def split_arrays(frame):
    return {"X": frame.drop("label").to_numpy(), "y": frame["label"].to_numpy()}


def create_csv_writer(encoding="utf-8", template="{}", reverse=False, **options):
    def write_csv(frame, buffer):
        frame = frame.reverse() if reverse and "Time" in frame else frame
        buffer.write(template.format(frame.write_csv(**options)).encode(encoding))

    return write_csv


WRITERS = {
    "comma": create_csv_writer(),
    "windows": create_csv_writer("utf-8-sig", line_terminator="\r\n", quote_style="always"),
    "german": create_csv_writer(
        "cp1252", separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M", reverse=True
    ),
    "unicode text": create_csv_writer(
        "utf-16", separator="\t", datetime_format="%m/%d/%y %I:%M %p"
    ),
    "pipe": create_csv_writer(separator="|", null_value="NA", datetime_format="%s"),
    "space": create_csv_writer(separator=" ", null_value="NaN", datetime_format="%Y%m%dT%H%M%S"),
    "titled": create_csv_writer(template="Export\nYear,2024\n\n{}\nSource: plant 7\n"),
    "gzip": lambda frame, buffer: buffer.write(gzip.compress(frame.write_csv().encode())),
    "parquet": pl.DataFrame.write_parquet,
    "workbook": write_workbook,
    "arff": write_arff,
    "json lines": lambda frame, buffer: buffer.writelines(
        f"{json.dumps(row, default=str)}\n".encode() for row in frame.to_dicts()
    ),
}
NUMERIC_WRITERS = {
    "npz": lambda frame, buffer: np.savez(buffer, **split_arrays(frame)),
    "mat": lambda frame, buffer: scipy.io.savemat(buffer, split_arrays(frame)),
    "libsvm": write_libsvm,
}


def compute_scores(table):
    config = Config(data=DataConfig(path="data.csv"))
    pipeline = fit_pipeline(table, config).pipeline
    return build_scores_frame(score_table(pipeline, table, ScoringOptions(config.threshold)))[
        "score"
    ].to_numpy()


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(["numeric", "table", "daily", "hourly"])))
def test_table_in_every_format_gives_same_scores(read_content, kind, seed):
    frame = generate_frame(seed, kind)
    expected = read_frame(frame, DataConfig())
    assert_array_equal(expected.stack_columns(["Höhe", "z"]), frame["Höhe", "z"].to_numpy())
    assert list(expected.levels) == (["mode"] if kind != "numeric" else [])
    expected_scores = compute_scores(expected)
    assert np.isfinite(expected_scores).sum() > ROW_COUNT / 2
    for name, write_format in (WRITERS | (NUMERIC_WRITERS if kind == "numeric" else {})).items():
        write_format(frame, buffer := io.BytesIO())
        table = read_content(buffer.getvalue())
        assert name in NUMERIC_WRITERS or list(table.columns) == list(expected.columns), name
        assert_array_equal([*table.columns.values()], [*expected.columns.values()], name)
        assert_array_equal(table.dates, expected.dates, name)
        assert_array_equal(table.labels, expected.labels, name)
        assert_array_equal([*table.ids.values()], [*expected.ids.values()], name)
        assert_array_equal(compute_scores(table), expected_scores, name)
