"""Monitoring exports, declared types and Python objects, and later data under a stored schema."""

import io
import json
import re
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.tables.line_reader import LineReader
from ocsvm_cli.tables.loading import read_frame, read_table
from ocsvm_cli.tables.schema import Schema

VALUES = np.random.default_rng(0).normal(50, 5, 600).round(2)
TIMES = np.datetime64("2024-06-01T00:00:00") + np.arange(600) * np.timedelta64(1, "m")


def format_log(cells):
    return "time,x,y\n" + "".join(
        f"{t},{c},{v}\n" for t, c, v in zip(TIMES, cells, VALUES, strict=False)
    )


def get_schema(table):
    return table.schema.require_columns(table.columns)


def read_by_every_route(read_content, table, name, cell):
    """Return the table of one cell as a file, a stream and a dict."""
    content, schema = f"time,{name},y\n2025-01-01,{cell},1.5\n", get_schema(table)
    encoded = content.encode(schema.encoding)
    (line,) = LineReader(table.inferred_options, schema).read_lines(encoded.splitlines())
    row = read_frame({"time": "2025-01-01", name: cell, "y": 1.5}, table.inferred_options, schema)
    return [read_content(encoded, training=table), line, row]


@pytest.mark.parametrize(
    ("unit", "cell", "expected"),
    [
        ("ms", "2.35 s", 2350),
        ("ms", "1.5 mins", 90_000),
        ("ms", "250 μs", 0.25),
        ("ms", "12", 12),
        ("MiB", "1.5 GiB", 1536),
        ("KiB", "512 B", 0.5),
        ("KB/s", "2 MB/s", 2000),
        ("°C", "212 °F", 100),
        ("req/s", "1.2K req/s", 1200),
        ("ms", "Comm Fail", np.nan),
    ],
)
def test_quantity_is_converted_to_the_training_unit(read_content, unit, cell, expected):
    table = read_content(format_log([cell, *(f"{value} {unit}" for value in VALUES[1:50])]))
    assert_array_equal(table.columns["x"], [expected, *VALUES[1:50]])
    for later in read_by_every_route(read_content, table, "x", cell):
        assert_array_equal(later.columns["x"], [expected])


def test_training_files_share_the_first_unit(write_file):
    first = write_file("time,x\n2024-01-01,900 ms\n", "a.csv")
    second = write_file("time,x\n2024-01-02,1.5 s\n", "b.csv")
    assert read_table([first, second], DataConfig()).columns["x"].tolist() == [900, 1500]


@pytest.mark.parametrize("seed", range(3))
def test_decorated_numbers_in_bulk_equal_single_cells(seed):
    rng = np.random.default_rng(seed)
    forms = ["${:,.2f}", "({:,.1f})", "{:.3f}%", "{:.1f}-", "{:.2e}", "{:,.0f} DR", "{:.1f}K", "{}"]
    cells = [rng.choice(forms).format(value) for value in np.exp(rng.uniform(-3, 16, 200))]
    config, schema = DataConfig(), Schema(expected_columns=("x",))
    singles = [read_frame({"x": cell}, config, schema).columns["x"][0] for cell in cells]
    assert read_frame({"x": cells}, config, schema).columns["x"].tolist() == singles


def test_status_words_are_missing_and_counted(read_content):
    words = ["No Data", "No Data", "I/O Timeout", *["Wartung"] * 3]
    table = read_content(format_log([*words, *VALUES[6:]]))
    assert_array_equal(table.columns["x"], [*[np.nan] * 6, *VALUES[6:]])
    assert "'Wartung' (3), 'No Data' (2), 'I/O Timeout' (1) as missing" in table.notes[1]
    for later in read_by_every_route(read_content, table, "x", "Wartung"):
        assert np.isnan(later.columns["x"][0])


@pytest.mark.parametrize("cell", ["71O.5", "12..3", "l2.5", "5 bad", "oops"])
def test_mistyped_number_among_status_words_raises(read_content, cell):
    with pytest.raises(
        InputError, match=f"line 4, column 'x': '{re.escape(cell)}' is not a number"
    ):
        read_content(format_log([1.5, "No Data", cell, *VALUES[3:]]))


def test_repeated_header_blocks_give_entities(read_content):
    content = ""
    for index, (field, dtype) in enumerate([("load", "long"), ("ping", "double")]):
        content += (
            f"#group,false,false,false,false,true\n#datatype,string,long,dateTime,{dtype},string\n"
        )
        content += "#default,_result,,,,\n,result,table,_time,_value,_field\n"
        content += (
            "".join(f",,{index},{t}Z,{v},{field}\n" for t, v in zip(TIMES, VALUES, strict=True))
            + "\n"
        )
    table = read_content(content)
    assert list(table.columns) == ["_value"]
    assert_array_equal(table.columns["_value"], np.tile(VALUES, 2))
    assert_array_equal(table.entities, np.repeat(["load", "ping"], 600))


@pytest.mark.parametrize(
    ("name", "hosts", "labels", "expected"),
    [
        ("quantile", "a", ["0.5", "0.9", "0.99"], ["0.5", "0.9", "0.99"]),
        ("code", "a", ["200", "500"], ["200", "500"]),
        ("le", "ab", ["0.1", "+Inf"], ["a/+Inf", "a/0.1", "b/+Inf", "b/0.1"]),
        ("mode", "ab", ["idle", "user"], ["a/idle", "a/user", "b/idle", "b/user"]),
    ],
)
def test_labels_that_distinguish_series_name_the_entities(
    read_content, name, hosts, labels, expected
):
    rows = list(zip(TIMES.astype(int), VALUES, strict=True))
    lines = [f"{t},api,{host},{label},{v}\n" for host in hosts for label in labels for t, v in rows]
    header = f"timestamp,job,instance,{name},value\n"
    table = read_content(header + "".join(lines))
    assert (list(table.columns), np.unique(table.entities).tolist()) == (["value"], expected)
    assert (
        read_content(header + lines[0], training=table).entities
        == table.entities[table.input_rows == 0]
    )


def test_period_of_a_day_is_no_entity(read_content):
    days = np.repeat(np.datetime64("2024-01-01") + np.arange(150), 4)
    frame = pl.DataFrame({"date": days, "slot": np.arange(600) % 4, "demand": VALUES})
    assert read_content(frame.write_csv()).entities is None


def test_model_keeps_its_encoding(read_content):
    table = read_content(format_log(["男", "男", "女"] * 200).encode("cp932"))
    assert (table.schema.encoding, set(table.levels["x"].values())) == ("cp932", {"男", "女"})
    later = read_by_every_route(read_content, table, "x", "男")
    later.append(read_content("time,x,y\n2025-01-01,男,1\n", training=table))  # UTF-8 is evident
    assert [each.columns["x"][0] for each in later] == [table.columns["x"][0]] * 4


def test_model_keeps_its_separator(read_content):
    table = read_content("size, net;cost, net\n" + "1;2\n3;4\n" * 20)
    assert (
        read_content("size, net;cost, net\n1,5;2,5\n", training=table).columns["cost, net"] == 2.5
    )


def test_stored_decimal_comma_does_not_apply_to_json_or_floats(read_content):
    table = read_content("a;b\n1,5;2,25\n2,5;3\n")
    row = {"a": 1.234, "b": np.int64(2)}
    assert read_content('{"a": 1.234, "b": 2}', training=table).columns["a"] == 1.234
    assert read_frame(row, table.inferred_options, get_schema(table)).columns["a"] == 1.234


def test_json_below_comment_or_in_array_is_read(read_content):
    rows = [{"host": "db", "cpu": {"load": value}} for value in VALUES[:20]]
    for content in ("// export\n" + "\n".join(map(json.dumps, rows)), json.dumps(rows, indent=2)):
        assert_array_equal(read_content(content).columns["cpu.load"], VALUES[:20])


@pytest.mark.parametrize("separator", [",", "\t"])
def test_arff_nominal_attributes_are_categories(read_content, separator):
    attributes = ["x real", "site {1,90}", "item {t}", "date {april,may}", "class {normal,attack}"]
    header = "@relation r\n" + "".join(f"@attribute {text}\n" for text in attributes) + "@data\n"
    rows = "1.5,1,t,april,normal % checked\n2.5,90,?,may,attack\n3,1,t,may,normal\n"
    table = read_content(header + rows.replace(",", separator))
    assert (list(table.levels), table.labels.tolist()) == (["site", "item", "date"], [0, 1, 0])


def test_pandas_categories_with_integer_codes_are_categories(read_content):
    frame = pd.DataFrame({"x": VALUES, "site": pd.Categorical(np.arange(600) % 3 * 45)})
    for table in (read_content(frame.to_parquet()), read_frame(frame, DataConfig())):
        assert set(table.levels["site"].values()) == {"0", "45", "90"}
        assert (
            read_content("x,site\n1.5,45\n", training=table).columns["site"]
            == table.columns["site"][1]
        )


def write_sheet(write_cells):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        (sheet := book.add_worksheet()).write_row(0, 0, ["a", "downtime"])
        sheet.write_column(1, 0, [1.5, 2.5, 4])
        write_cells(book, sheet)
    return buffer.getvalue()


def test_workbook_uncalculated_column_beside_a_calculated_formula_raises(read_content):
    def write_formulas(book, sheet):
        sheet.write_column(1, 1, ["=A2*2"] * 3)
        sheet.write_formula(0, 4, "=1+1", None, 2)

    with pytest.raises(InputError, match="row 2, column 'downtime': the formula was never"):
        read_content(write_sheet(write_formulas))


def test_workbook_durations_past_a_day_are_seconds(read_content):
    spans = [timedelta(hours=hours) for hours in (60, 0.5, 24)]
    content = write_sheet(
        lambda book, sheet: sheet.write_column(
            1, 1, spans, book.add_format({"num_format": "[h]:mm:ss"})
        )
    )
    assert read_content(content).columns["downtime"].tolist() == [216_000, 1800, 86_400]


def test_workbook_totals_row_of_a_table_is_left_out(read_content):
    pl.DataFrame({"a": VALUES[:60], "b": VALUES[60:120]}).write_excel(
        buffer := io.BytesIO(), column_totals=True
    )
    assert_array_equal(read_content(buffer.getvalue()).columns["a"], VALUES[:60])


@pytest.mark.parametrize(
    ("version", "labels"), [("4", [0, 1, 0]), ("5", np.array(["normal", "dos", "normal"], object))]
)
def test_matlab_version_4_and_cell_labels_are_read(read_content, version, labels):
    rows = VALUES[:6].reshape(3, 2)
    scipy.io.savemat(buffer := io.BytesIO(), {"X": rows, "y": labels}, format=version)
    table = read_content(buffer.getvalue())
    assert_array_equal([*table.columns.values(), table.labels], [*rows.T, [0, 1, 0]])


def test_libsvm_labels_of_eight_digits_are_no_dates(read_content):
    table = read_content(
        "".join(f"{10**7 + 7 * i} 1:{v} 2:{-v}\n" for i, v in enumerate(VALUES[:9]))
    )
    assert_array_equal(list(table.columns.values()), [VALUES[:9], -VALUES[:9]])


def test_unnamed_label_before_the_last_column_is_found(read_content):
    kinds = ["normal", "smurf", "normal", "neptune"] * 25
    table = read_content(
        "".join(f"{v},{kind},{int(v) % 9}\n" for v, kind in zip(VALUES, kinds, strict=False))
    )
    assert (list(table.columns), table.labels.sum()) == (["column_1", "column_3"], 50)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"x": [np.int64(0), 2.9]}, [0, 2.9]),
        ({"x": 1.5, "tags": [1, 2, 3]}, [1.5]),
        ({"x": [1.5, 2], "site": "a", "tags": [1]}, [1.5, 2]),
        ([{"x": np.int64(0), "tags": [1, 2]}, {"x": 2.9}, {}], [0, 2.9, np.nan]),
        ({"x": np.array([90], "m8[s]")}, [90]),
    ],
)
def test_python_objects_give_their_values(data, expected):
    table = read_frame(data, DataConfig(), Schema(expected_columns=("x",)))
    assert_array_equal(table.columns["x"], expected)


def test_dict_of_unequal_columns_raises():
    with pytest.raises(InputError, match=r"different lengths: \[1, 2\]"):
        read_frame({"x": [1], "y": [1, 2]}, DataConfig(), Schema(expected_columns=("x", "y")))


DAYS = pd.DatetimeIndex(
    np.arange("2024-01-01", "2024-01-31", dtype="M8[D]").astype("M8[s]"), name="Date"
)
FRAMES = {
    "seconds": pd.DataFrame({"x": VALUES[:30]}, DAYS),
    "periods": pd.DataFrame({"x": VALUES[:30]}, DAYS.to_period("D")),
    "integer names": pd.DataFrame(VALUES[:60].reshape(30, 2)),
    "two levels": pd.DataFrame(
        {("Pump 1", "flow"): VALUES[:30], ("Pump 2", "flow"): VALUES[30:60]}
    ),
    "tickers": pd.DataFrame({("Close", "AA"): VALUES[:30], ("Volume", "AA"): VALUES[30:60]}, DAYS),
}


@pytest.mark.parametrize("name", FRAMES)
def test_pandas_frame_equals_its_file(read_content, name):
    frame = FRAMES[name]
    for content in (frame.to_parquet(), frame.to_csv(index=frame.index.name is not None)):
        if name == "tickers" and isinstance(content, str):
            content = frame.rename_axis(columns=["Price", "Ticker"]).to_csv()
        expected = read_content(content)
        actual = read_frame(frame, expected.inferred_options, get_schema(expected))
        assert_allclose([*actual.columns.values()], frame.to_numpy().T)
        assert_array_equal(actual.dates, expected.dates)


def test_nested_dict_and_struct_equal_json_lines(read_content):
    rows = [{"cpu": {"load": value}} for value in VALUES[:20].tolist()]
    table = read_content("\n".join(map(json.dumps, rows)))
    for data in (rows, rows[0], pl.DataFrame(rows)):
        assert read_frame(data, DataConfig(), get_schema(table)).columns["cpu.load"][0] == VALUES[0]


@pytest.mark.parametrize("header", [b"a,b", b"\xef\xbb\xbfa,b", b"b,a"])
def test_line_reader_repeated_header_begins_a_new_file(header):
    reader = LineReader(DataConfig(), Schema(expected_columns=("a", "b")))
    table, error = reader.read_lines([b"a,b", b"1,2", header, b"3,4", b"5,oops"])
    assert table.columns["a"].tolist() == [1, 4 if header == b"b,a" else 3]
    assert "line 5" in str(error)


def test_inspect_shows_the_schema(ocsvm, write_file):
    ocsvm("fit --model m", write_file(format_log(f"{value} ms" for value in VALUES[:60])))
    schema = json.loads(ocsvm("inspect m --json").out)["schema"]
    columns = [(each["name"], each["role"], each["unit"]) for each in schema["columns"]]
    assert columns == [("time", "date", None), ("x", "feature", "ms"), ("y", "feature", None)]
    assert (schema["encoding"], schema["separator"]) == ("utf-8", "comma")
    assert re.search(r"x +feature +number +ms", ocsvm("inspect m").out)


def test_line_reader_json_key_of_first_batch_may_be_absent_later():
    reader = LineReader(DataConfig(), Schema(expected_columns=("a",)))
    reader.read_lines([b'{"a": 1}', *[b'{"a": 2, "user_id": "u"}'] * 300])
    assert reader.read_lines([b'{"a": 3}'])[0].ids["user_id"].tolist() == [""]


def test_spreadsheet_day_numbers_named_time_are_dates(read_content):
    days = (TIMES - np.datetime64("1899-12-30")) / np.timedelta64(1, "D")
    table = read_content(pl.DataFrame({"time": days, "x": VALUES}).write_csv())
    assert_array_equal(table.dates, TIMES)


@pytest.mark.parametrize(
    "value", [timedelta(seconds=1.5), np.timedelta64(1500, "ms"), pd.Timedelta("1.5s")]
)
def test_duration_object_is_converted_to_the_training_unit(read_content, value):
    table = read_content(format_log(f"{number} ms" for number in VALUES[:50]))
    row = {"time": "2025-01-01", "x": value, "y": 1.5}
    for data in (row, [row, row | {"x": None}], pd.DataFrame([row])):
        assert read_frame(data, table.inferred_options, get_schema(table)).columns["x"][0] == 1500


def test_pandas_category_with_missing_codes_keeps_its_levels():
    frame = pd.DataFrame({"x": VALUES[:9], "site": pd.Categorical([7, None, 45] * 3)})
    table = read_frame(frame, DataConfig())
    assert set(table.levels["site"].values()) == {"7", "45"}
    assert np.isnan(table.columns["site"]).tolist() == [False, True, False] * 3


def test_matlab_column_vector_beside_a_scalar_is_the_data(read_content):
    scipy.io.savemat(buffer := io.BytesIO(), {"signal": VALUES[:, None], "fs": 100})
    assert_array_equal(read_content(buffer.getvalue()).columns["column_1"], VALUES)
