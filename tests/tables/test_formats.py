"""Workbooks, Parquet, NumPy and LIBSVM files, and damage to every format."""

import gzip
import io
import json
import re
import zipfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.readers import frames
from ocsvm_cli.tables.loading import stream_tables
from ocsvm_cli.tables.schema import Schema

X = np.random.default_rng(0).standard_normal((12, 3)) * [1e-8, 1, 1e6]
Y = np.arange(12) % 5 == 0


def get_matrix(table):
    return table.stack_columns(list(table.columns))


def serialize_to_bytes(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


def write_workbook(buffer):
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy"}) as book:
        book.set_properties({"created": datetime(2022, 1, 1)})
        book.add_worksheet("About").write(0, 0, "Made up")
        sheet = book.add_worksheet("Rows")
        sheet.write(1, 1, "A title")
        sheet.write_row(3, 1, ["Date", "a", "b", "c"])
        for index, row in enumerate(X):
            sheet.write_row(4 + index, 1, [date(2022, 3, index + 1), *row])
        book.add_worksheet("Other").write_column(0, 0, ["z", 1.5, 2.5, "oops", 3.5])


def test_workbook_with_title_keeps_digits_and_dates(read_content):
    table = read_content(serialize_to_bytes(write_workbook))
    assert_allclose(get_matrix(table), X, rtol=1e-15)
    assert_array_equal(table.dates, np.arange("2022-03-01", "2022-03-13", dtype="M8[D]"))
    with pytest.raises(InputError, match="row 4, column 'z': 'oops'"):
        read_content(serialize_to_bytes(write_workbook), sheet="other")
    with pytest.raises(InputError, match="'About', 'Rows', 'Other'"):
        read_content(serialize_to_bytes(write_workbook), sheet="absent")


FRAME = pl.DataFrame(X, schema=["a", "b", "c"]).with_columns(label=Y, tags=pl.lit([1, 2]))


def test_parquet_batches_equal_whole_file(read_content, write_file, monkeypatch):
    monkeypatch.setattr(frames, "BATCH_CELLS", 30)
    content = serialize_to_bytes(FRAME.write_parquet)
    table = read_content(content)
    assert_array_equal(get_matrix(table), X)
    assert_array_equal(table.labels, Y)
    batches = list(
        stream_tables([write_file(content)], DataConfig(), Schema(expected_columns=["a", "b", "c"]))
    )
    assert [len(batch) for batch in batches] == [6, 6]
    assert_array_equal(np.vstack([get_matrix(batch) for batch in batches]), X)


def test_parquet_zoned_midnight_gives_local_date(read_content):
    timestamps = pl.Series([datetime(2022, 3, 2), datetime(2022, 3, 1)])
    frame = pl.DataFrame({"when": timestamps.dt.replace_time_zone("Asia/Tokyo"), "x": [1, 2]})
    table = read_content(serialize_to_bytes(frame.write_parquet))
    assert table.dates.astype(str).tolist() == ["2022-03-01", "2022-03-02"]
    assert table.columns["x"].tolist() == [2, 1]


def test_numpy_arrays_give_rows_and_labels(read_content):
    table = read_content(serialize_to_bytes(np.savez_compressed, X=X, y=Y[:, None]))
    assert_array_equal(get_matrix(table), X)
    assert_array_equal(table.labels, Y)
    assert_array_equal(get_matrix(read_content(serialize_to_bytes(np.save, X), training=table)), X)
    assert_array_equal(
        get_matrix(read_content(serialize_to_bytes(np.save, X), expect=["p", "q", "r"])), X
    )
    assert_array_equal(
        get_matrix(read_content(serialize_to_bytes(np.savez, p=X, q=-X), sheet="q")), -X
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (serialize_to_bytes(np.savez, X=np.array([{}], dtype=object)), "pickled"),
        (serialize_to_bytes(np.savez, p=X, q=X), r"'p', 'q'\. Set data\.sheet"),
        (serialize_to_bytes(np.savez, X=X, y=Y[:5]), "'y' has 5 values"),
        (serialize_to_bytes(np.save, np.zeros((2, 2, 2))), "shape"),
        (serialize_to_bytes(np.save, X)[:-9], "damaged"),
        (serialize_to_bytes(np.savez, X=X)[:-40], "damaged"),
        (serialize_to_bytes(FRAME.write_parquet)[:-40], "damaged"),
        (serialize_to_bytes(write_workbook)[:-40], "damaged"),
        ("1 1:2 2:3\n1 2:x\n", "LIBSVM"),
        ("1 1:2 2000000000:3\n", "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_raises_located_error(read_content, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read_content(content)


def format_libsvm(rows, base):
    return "".join(
        f"{label:+d} " + " ".join(f"{index + base}:{v}" for index, v in enumerate(row) if v) + "\n"
        for label, row in rows
    )


@pytest.mark.parametrize("base", [0, 1])
@pytest.mark.parametrize("row", [[5, 6, 0], [0, 6, 0], [0, 0, 7], [5, 6, 7]])
def test_libsvm_either_base_aligns_columns(read_content, base, row):
    train = read_content(format_libsvm([(1, [0, 0, 0]), (1, [1, 0, 3]), (-1, [0, 2.5, 0])], base))
    assert get_matrix(train).tolist() == [[0, 0, 0], [1, 0, 3], [0, 2.5, 0]]
    assert train.labels.tolist() == [0, 0, 1]
    assert get_matrix(read_content(format_libsvm([(1, row)], base), training=train)).tolist() == [
        row
    ]
    if row[0]:
        assert get_matrix(
            read_content(format_libsvm([(1, row)], 1 - base), expect=["a", "b", "c"])
        ).tolist() == [row]


VALID_FILES = [
    b"Title\nDate,Ticker,Close,Volume,label\n"
    + b"".join(b'1/%d/2022,AA,"1,0%02d.5",%d,%d\n' % (d, d, d * 7, d % 2) for d in range(3, 20)),
    b"Price,Close,Close\nTicker,A,B\nDate,,\n2022-01-03,1,2\n2022-01-04,2,3\n",
    "a;b;y\n1,5;2%;0\n2,5;NA;1\n-3;4%;0\n".encode("utf-16"),
    b"a,b,w\n1,2,1\n3,4,2\n",
    b"1 2\n3 4\n",
    b"+1 1:0.5 3:2\n-1 2:1\n+1 1:4\n",
    gzip.compress(b"a,b\n1,2\n3,4\n", mtime=0),
    serialize_to_bytes(np.savez, X=X, y=Y),
    serialize_to_bytes(np.save, X),
    serialize_to_bytes(FRAME.write_parquet),
    serialize_to_bytes(write_workbook),
]
FRAGMENTS = [
    *(bytes([c]) for c in b'\n\r,;\t "#:-.0\0\xff'),
    b"",
    b"Date",
    b"label",
    b"1e999",
    b"NA",
]
KEYS = [{}, {}, {"tickers": "all"}, {"weight": "w"}, {"date": "a"}, {"columns": "a"}, {"header": 1}]


def create_corrupt_bytes(content, rng):
    for _ in range(rng.integers(1, 5)):
        index, fragment = rng.integers(len(content) + 1), FRAGMENTS[rng.integers(len(FRAGMENTS))]
        content = (
            content[:index]
            + fragment
            + content[index + rng.choice([0, len(fragment), 1, 9, 10**6]) :]
        )
    return content


@pytest.mark.parametrize("seed", range(len(VALID_FILES)))
def test_corrupt_file_gives_table_or_located_error(read_content, seed):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        expect = [None, None, ["a", "b"], ["Close"], ["column_1", "column_2"]][rng.integers(5)]
        try:
            table = read_content(
                create_corrupt_bytes(VALID_FILES[seed], rng),
                "input.bin",
                expect=expect,
                **KEYS[rng.integers(len(KEYS))],
            )
        except InputError as error:
            assert re.match(r"input\.bin\b|data\.(columns|sheet|encoding)\b", str(error))
            assert set(re.findall(r"\bdata\.([a-z_]+)", str(error))) <= set(DataConfig.model_fields)
            continue
        assert len(get_matrix(table)) == len(table.input_rows) > 0


def test_workbook_distant_cell_raises_before_loading(read_content):
    def write_distant_cell(buffer):
        with xlsxwriter.Workbook(buffer) as book:
            sheet = book.add_worksheet()
            sheet.write("A1", 1)
            sheet.write("XFD1048576", 2)

    with pytest.raises(InputError, match="XFD1048576; the limit"):
        read_content(serialize_to_bytes(write_distant_cell))


def write_sheets(buffer):
    with xlsxwriter.Workbook(buffer) as book:
        hidden, visible, formulas = map(book.add_worksheet, ("Old", "New", "Formulas"))
        hidden.write_column(0, 0, ["old", 1.5, 2.5])
        for sheet in (visible, formulas):
            sheet.write_row(0, 0, ["a", "b"])
            sheet.write_column(1, 0, [1.5, 2.5])
        visible.write_formula(1, 1, "=1/0", None, "#DIV/0!")
        visible.write_formula(2, 1, "=A3*2", None, 5)
        formulas.write_column(1, 1, ["=A2*2", "=A3*2"])
        visible.activate()
        hidden.hide()


@pytest.mark.parametrize("error_value", [b"#DIV/0!", b"#SPILL!", b"#GETTING_DATA"])
def test_workbook_hidden_sheet_is_skipped_and_error_cell_is_missing(read_content, error_value):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(serialize_to_bytes(write_sheets))) as original:
        members = {name: original.read(name) for name in original.namelist()}
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"#DIV/0!", error_value))
    assert_array_equal(get_matrix(read_content(buffer.getvalue())), [[1.5, np.nan], [2.5, 5]])
    assert list(read_content(buffer.getvalue(), sheet="old").columns) == ["old"]


def test_workbook_uncalculated_formula_raises_unless_excluded(read_content):
    with pytest.raises(InputError, match="row 2, column 'b': the formula was never calculated"):
        read_content(serialize_to_bytes(write_sheets), sheet="formulas")
    table = read_content(serialize_to_bytes(write_sheets), sheet="formulas", exclude="b")
    assert list(table.columns) == ["a"]


def serialize_with_index(frame, index_name):
    metadata = {"pandas": json.dumps({"index_columns": [index_name]})}
    return serialize_to_bytes(frame.write_parquet, metadata=metadata)


def test_parquet_pandas_column_levels_and_index_match_csv(read_content):
    columns = {"('Close', 'AA')": [1.5, 2.5], "('Volume', 'AA')": [10, 30]}
    frame = pl.DataFrame(columns | {"Date": [date(2022, 3, 1), date(2022, 3, 2)]})
    table = read_content(serialize_with_index(frame, "Date"))
    assert (list(table.columns), table.ticker, len(table.dates)) == (["Close", "Volume"], "AA", 2)
    frame = pl.DataFrame({"x": [1.5, 2.5], "__index_level_0__": [70, 3]})
    assert list(read_content(serialize_with_index(frame, "__index_level_0__")).columns) == ["x"]


@pytest.mark.parametrize(
    "frequency", ["D", "M", "Q", "Y", "W", "h", "15min", "Q-MAR", "Y-JUN", "W-WED"]
)
def test_parquet_pandas_period_gives_start_time(read_content, frequency):
    periods = pd.period_range("2022-01-03 05:00", periods=2, freq=frequency)
    dtype = pl.Extension("pandas.period", pl.Int64, json.dumps({"freq": periods.freqstr}))
    frame = pl.DataFrame({"Date": pl.Series(periods.asi8).ext.to(dtype), "x": [1.5, 2.5]})
    assert_array_equal(
        read_content(serialize_to_bytes(frame.write_parquet)).dates, periods.start_time
    )


def test_parquet_float32_vendor_code_is_missing(read_content):
    values = pl.Series([-99.99, 0.5], dtype=pl.Float32)
    frame = pl.DataFrame({"Date": [20220103, 20220104], "SMB": values, "HML": [1, 2]})
    assert_array_equal(
        read_content(serialize_to_bytes(frame.write_parquet)).columns["SMB"], [np.nan, 0.5]
    )


def test_arff_comments_quotes_and_labels_are_read(read_content):
    header = "% a, b, c\n@RELATION r\n@ATTRIBUTE 'a b' real\n@attribute class{good,bad}\n@DATA\n"
    table = read_content(f"{header}1.5, 'good'\n% note\n?,bad\n")
    assert_array_equal([table.columns["a b"], table.labels], [[1.5, np.nan], [0, 1]])
    with pytest.raises(InputError, match="line 7 does not have 2 attributes"):
        read_content(f"{header}1.5,good\n2\n")


def test_json_lines_nested_and_absent_keys_are_read(read_content):
    table = read_content('{"a": NaN, "cpu": {"load": 2}, "tags": [1]}\n\n{"a": 3}\n')
    assert_array_equal(table.stack_columns(["a", "cpu.load"]), [[np.nan, 2], [3, np.nan]])
    with pytest.raises(InputError, match="line 2 is not a JSON object"):
        read_content('{"a": 1}\n{"a": \n')
