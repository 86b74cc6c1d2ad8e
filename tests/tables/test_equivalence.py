"""One table, written in every format and dialect, gives the same columns and scores."""

import gzip
import io
import json
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

import ocsvm_cli
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.config.schema import Config
from ocsvm_cli.pipeline import ScoringOptions, fit_pipeline, score_table
from ocsvm_cli.readers import frames, sources
from ocsvm_cli.storage.scores_frame import build_scores_frame
from ocsvm_cli.tables.loading import read_frame, read_table

ROW_COUNT = 70


def generate_frame(seed, kind, row_count=ROW_COUNT):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(row_count, 3)) * 10.0 ** rng.integers(-2, 5, 3)).round(5)
    frame = pl.DataFrame(values, schema=["Höhe", "flow rate", "z"])
    frame = frame.with_columns(label=(rng.random(row_count) < 0.1).astype(int))
    if kind == "numeric":
        return frame
    frame = frame.with_columns(
        z=frame["z"].scatter(np.sort(rng.choice(row_count, 4, replace=False)), None),
        mode=pl.Series(rng.choice(["idle", "full load", "a, b; c"], row_count)),
        order_id=pl.Series(rng.permutation(10**5)[:row_count]),
    )
    step = np.timedelta64(1 if kind == "hourly" else 24, "h")
    times = np.datetime64("2023-12-29", "us") + (np.arange(row_count) + 15) * step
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
    "arrow": pl.DataFrame.write_ipc,
    "arrow stream": pl.DataFrame.write_ipc_stream,
    "json array": lambda frame, buffer: buffer.write(
        json.dumps(frame.to_dicts(), default=str, indent=1).encode()
    ),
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


CONTAINERS = {
    "polars": lambda frame: frame,
    "pandas": pl.DataFrame.to_pandas,
    "nullable pandas": lambda frame: frame.to_pandas().convert_dtypes(),
    "pyarrow": pl.DataFrame.to_arrow,
    "list of dicts": pl.DataFrame.to_dicts,
    "dict of lists": lambda frame: frame.to_dict(as_series=False),
}


def assert_same_scores(actual, expected, route):
    """The kernel sums of different batches may differ by rounding."""
    assert_allclose(actual, expected, rtol=1e-11, atol=1e-11, err_msg=route)


def score_stream(ocsvm, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    return pl.read_csv(ocsvm("score model.ocsvm -").out.encode(), infer_schema_length=None)


@pytest.mark.parametrize(
    ("seed", "kind", "row_count"), [(5, "table", 30), (6, "hourly", 30), (7, "table", 100_000)]
)
def test_model_gives_same_scores_by_every_route(
    ocsvm, monkeypatch, write_file, seed, kind, row_count
):
    frame = generate_frame(seed, kind, ROW_COUNT + row_count if row_count < 10**5 else row_count)
    training, new = frame[:ROW_COUNT], frame[-row_count:]
    ocsvm("fit --model model.ocsvm", write_file(training.write_csv(), "training.csv"))
    model = ocsvm_cli.load_model("model.ocsvm")
    overrides = {"threshold.rate": 0.02}  # few flags, and so few reasons to compute
    expected = model.score(new, overrides)["score"]
    assert expected.count() == row_count
    dialects = ("windows", "unicode text", "pipe", "space", "titled", "gzip", "json array")
    for name in WRITERS.keys() - set(
        dialects if row_count > 1000 else ["unicode text"]
    ):  # 01/02/24
        WRITERS[name](new, buffer := io.BytesIO())
        assert_same_scores(
            model.score(write_file(buffer.getvalue()), overrides)["score"], expected, name
        )
        if name in ("comma", "json lines"):
            streamed = score_stream(ocsvm, monkeypatch, buffer.getvalue())
            assert_same_scores(streamed["score"], expected, name)
    for name, convert in CONTAINERS.items():
        assert_same_scores(model.score(convert(new), overrides)["score"], expected, name)
    score_row = model.score if kind == "table" else model.update
    scores = [score_row(row)["score"].item() for row in new[:30].to_dicts()]
    assert_same_scores(scores, expected[:30], "single dicts")


def write_zip(frame, buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("inner.csv", frame.write_csv())


LARGE_WRITERS = {
    **{name: WRITERS[name] for name in ("comma", "unicode text", "arff", "workbook")},
    **{name: WRITERS[name] for name in ("parquet", "arrow", "arrow stream")},
    **NUMERIC_WRITERS,
    "json lines": pl.DataFrame.write_ndjson,
    "json array": pl.DataFrame.write_json,
    "gzip": lambda frame, buffer: buffer.write(gzip.compress(frame.write_csv().encode(), 0)),
    "zip": write_zip,
}


@pytest.mark.parametrize("name", LARGE_WRITERS)
def test_file_past_every_buffer_and_batch_is_read_whole(monkeypatch, write_file, name):
    """A float takes about 19 characters. A workbook has no batches, and is slow to write."""
    cell_count = sources.CHUNK_SIZE // (300 if name == "workbook" else 18)
    if name.startswith(("parquet", "arrow")):
        cell_count = frames.BATCH_CELLS
    values = np.random.default_rng(0).normal(size=(cell_count // 10, 10))
    labels = np.arange(len(values)) % 9 == 0
    frame = pl.DataFrame(values, list("abcdefghij")).with_columns(label=labels.astype(int))
    LARGE_WRITERS[name](frame, buffer := io.BytesIO())
    path = write_file(buffer.getvalue())
    assert path.stat().st_size > 2 * io.DEFAULT_BUFFER_SIZE
    with path.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        for source in (path, "-"):
            table = read_table([source], DataConfig())
            assert_allclose(table.stack_columns(list(table.columns)), values, rtol=1e-15)
            assert_array_equal(table.labels, labels)


def test_detector_and_command_give_same_scores_with_text_identifier(write_file):
    frame = generate_frame(8, "table", 200).with_columns(
        user_id=pl.Series(list("abcdefg" * 29)[:200])
    )
    expected = ocsvm_cli.run(write_file(frame[:150].write_csv())).model.score(frame[150:])
    for convert in (pl.DataFrame.to_pandas, pl.DataFrame.to_arrow):
        detector = ocsvm_cli.OneClassSVM().fit(convert(frame[:150]))
        assert_allclose(detector.anomaly_score(convert(frame[150:])), expected["score"], atol=1e-9)
        assert "'user_id'" in detector.notes_[0]


@pytest.mark.parametrize(
    "convert",
    [
        pd.arrays.SparseArray,
        lambda values: values.astype(str),
        lambda values: pd.Series([None] * 100 + values[100:].tolist(), dtype=object),
    ],
    ids=["sparse", "text", "leading None"],
)
def test_detector_pandas_column_of_numbers_is_a_feature(convert):
    rows = np.random.default_rng(0).normal(size=(300, 2))
    detector = ocsvm_cli.OneClassSVM().fit(
        pd.DataFrame({"a": rows[:, 0], "b": convert(rows[:, 1])})
    )
    rows[-2:] = [[0, 0], [0, 50]]
    predictions = detector.predict(pd.DataFrame({"a": rows[:, 0], "b": convert(rows[:, 1])}))
    assert predictions[-2:].tolist() == [1, -1]


@pytest.mark.parametrize("writer_name", ["new_file", "new_stream"])
def test_arrow_keeps_the_index_and_the_categories_of_pandas(tmp_path, writer_name):
    rng, dates = np.random.default_rng(0), pd.date_range("2020-01-01", periods=20_000, freq="h")
    columns = {"x": rng.normal(size=20_000), "code": pd.Categorical(rng.choice([1, 5], 20_000))}
    table = pa.Table.from_pandas(pd.DataFrame(columns, dates))
    with getattr(pa.ipc, writer_name)(tmp_path / "rows.arrow", table.schema) as writer:
        writer.write_table(table)
    actual = read_table((str(tmp_path / "rows.arrow"),), DataConfig())
    assert list(actual.levels) == ["code"]
    assert_array_equal(actual.dates, dates)
