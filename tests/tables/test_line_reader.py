"""Typing a line or a one-row frame at a time gives the values of a batch read."""

import io
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.tables import loading
from ocsvm_cli.tables.line_reader import LineReader, is_line_oriented
from ocsvm_cli.tables.schema import Schema
from ocsvm_cli.tables.table import concatenate_tables

RNG = np.random.default_rng(0)
ROW_COUNT = 260
TIMES = np.datetime64("2024-03-10T20:00:00") + np.arange(ROW_COUNT) * np.timedelta64(1, "h")
FRAME = pl.DataFrame(
    {
        "time": [f"{time}-05:00" for time in TIMES],
        "user_id": RNG.integers(0, 10**6, ROW_COUNT),
        "x": pl.Series(RNG.normal(size=ROW_COUNT)).scatter([3, 40], None),
        "mode": pl.Series(RNG.choice(["idle", "run", "a, b"], ROW_COUNT)).scatter(7, None),
        "y": RNG.normal(size=ROW_COUNT),
        "label": (RNG.random(ROW_COUNT) < 0.1).astype(int),
    }
)
CONTENTS = {
    "csv": FRAME.write_csv(),
    "table": FRAME.drop("time").write_csv(),
    "decimal commas": FRAME.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n"),
    "quoted": FRAME.write_csv(quote_style="always"),
    "unix time": FRAME.with_columns(time=TIMES.astype(int)).write_csv(),
    "month first": FRAME.with_columns(
        time=pl.Series([f"{time:%m/%d/%Y %I:%M %p}" for time in TIMES.tolist()])
    ).write_csv(),
    "no header": FRAME.drop("time", "user_id", "label").write_csv(include_header=False),
    "json lines": "".join(f"{json.dumps(row)}\n" for row in FRAME.to_dicts()),
}


def assert_tables_equal(actual, expected):
    assert_array_equal(
        actual.stack_columns(list(expected.columns)), expected.stack_columns(list(expected.columns))
    )
    for role in ("dates", "date_texts", "labels"):
        assert_array_equal(getattr(actual, role), getattr(expected, role))
    assert actual.levels == expected.levels
    assert {n: v.tolist() for n, v in actual.ids.items()} == {
        n: v.tolist() for n, v in expected.ids.items()
    }


def count_schema_matches(monkeypatch):
    calls, original = [], loading.TableBuilder
    monkeypatch.setattr(loading, "TableBuilder", lambda *a: calls.append(a) or original(*a))
    return calls


@pytest.mark.parametrize("batch_size", [1, 9, 1000])
@pytest.mark.parametrize("name", CONTENTS)
def test_line_reader_any_dialect_matches_batch_read(monkeypatch, name, batch_size):
    content = CONTENTS[name].encode()
    expected = loading.read_table([io.BytesIO(content)], DataConfig())
    reader = LineReader(
        expected.inferred_options, expected.schema.require_columns(expected.columns)
    )
    calls = count_schema_matches(monkeypatch)
    lines = content.splitlines(keepends=True)
    batches = [lines[start : start + batch_size] for start in range(0, len(lines), batch_size)]
    actual = concatenate_tables([table for batch in batches for table in reader.read_lines(batch)])
    assert is_line_oriented(b"".join(lines[:3]), DataConfig())
    assert_tables_equal(actual, expected)
    assert_array_equal(actual.input_rows, np.arange(ROW_COUNT))
    assert len(calls) < 5


def test_line_reader_bad_line_gives_error_between_tables():
    lines = [b"a,b", *[b"1.5,2"] * 300, b"1,oops", b"", b"# comment", b"3", b"4,5"]
    first, word, short, last = LineReader(
        DataConfig(), Schema(expected_columns=["b", "a"])
    ).read_lines(lines)
    assert len(first) == 300
    assert "line 302, column 'b': 'oops'" in str(word)
    assert "line 305 has 1 cell" in str(short)
    assert (last.stack_columns(["b", "a"]).tolist(), last.input_rows.tolist()) == ([[5, 4]], [302])


@pytest.mark.parametrize(
    "start",
    [
        b"\x1f\x8b\x08",
        b"1 1:2\n",
        b"Title\n\na,b\n1,2\n",
        "a,b\n".encode("utf-16"),
        b'"TOA5","1234"\n"TIMESTAMP","BattV"\n',
        b"#Software: IIS 10\n#Fields: a b\n",
    ],
)
def test_is_line_oriented_other_layouts_returns_false(start):
    assert not is_line_oriented(start, DataConfig())


def test_read_frame_single_rows_match_whole_frame(monkeypatch):
    expected = loading.read_frame(FRAME, DataConfig())
    options, columns = expected.inferred_options, list(expected.columns)
    calls = count_schema_matches(monkeypatch)
    rows = [
        loading.read_frame(row, options, expected.schema.require_columns(columns))
        for row in FRAME.iter_slices(1)
    ]
    assert_tables_equal(concatenate_tables(rows), expected)
    assert len(calls) < 5
    with pytest.raises(InputError, match="column 'x': 'oops'"):
        loading.read_frame(
            FRAME[:1].with_columns(x=pl.lit("oops")),
            options,
            expected.schema.require_columns(columns),
        )


def test_line_reader_missing_column_raises_once():
    with pytest.raises(InputError, match="no numeric column 'b'"):
        LineReader(DataConfig(), Schema(expected_columns=["a", "b"])).read_lines(
            [b"a,c", b"1,2", b"3,4"]
        )


def test_line_reader_quoted_line_break_gives_one_row():
    lines = [b"a,note", b'1,"two', b'lines"', b"2,x", b"oops,y"]
    table, error = LineReader(DataConfig(), Schema(expected_columns=["a"])).read_lines(lines)
    assert table.columns["a"].tolist() == [1, 2]
    assert "line 5" in str(error)


def test_line_reader_json_keys_match_in_any_case_and_may_be_absent():
    (table,) = LineReader(DataConfig(), Schema(expected_columns=["a", "b"])).read_lines(
        [b'{"A": 1}', b'{"A": 2, "b": 3}']
    )
    assert_array_equal(table.stack_columns(["a", "b"]), [[1, np.nan], [2, 3]])


def test_line_reader_numeric_header_and_closed_day_give_no_rows():
    reader = LineReader(DataConfig(), Schema(expected_columns=["1M", "3M"]))
    assert reader.read_lines([b"Date,1M,3M"]) == reader.read_lines([b"2024-01-01,.,."]) == []
    assert reader.read_lines([b"2024-01-02,1,2"])[0].input_rows.tolist() == [1]


@pytest.mark.parametrize(
    "line",
    [
        '"a"b,1,7',
        '"a""b",1,7',
        "a,1,'7",
        "a,1,b.0",
        "a,1,7.0",
        f"a,1,{300 * 'b'}",
        "a,٣,7",
        "a,1e,7",
    ],
)
def test_line_reader_unusual_line_gives_batch_value_or_error(line):
    lines = [text.encode() for text in ("mode,x,id", "a,2,5", line, "a,3,6")]
    config = DataConfig(id=("id",), categorical=("mode",), encoding="utf-8")
    results = LineReader(config, Schema(expected_columns=["mode", "x"])).read_lines(lines)
    try:
        expected = loading.read_table(
            [io.BytesIO(b"\n".join(lines))], config, Schema(expected_columns=["mode", "x"])
        )
    except InputError as error:
        expected = error
    if isinstance(expected, InputError):
        assert str(results[1]) == str(expected)
    else:
        assert_tables_equal(concatenate_tables(results), expected)


@pytest.mark.parametrize("copies", [1, 300])
@pytest.mark.parametrize("level", ["Total", "Sum", "a Total", "Average", "Grand Total"])
def test_line_reader_level_named_as_total_gives_row(level, copies):
    lines = [b"mode,x", *[b"a,2"] * copies, f"{level},2".encode(), b"a,3"]
    (table,) = LineReader(
        DataConfig(categorical=("mode",)), Schema(expected_columns=["mode", "x"])
    ).read_lines(lines)
    assert len(table) == copies + 2
    assert table.levels["mode"][table.columns["mode"][-2]] == level


def test_line_reader_total_in_numeric_column_gives_error():
    _, error = LineReader(DataConfig(), Schema(expected_columns=["a", "b"])).read_lines(
        [b"a,b", b"1,2", b"Total,2"]
    )
    assert "line 3, column 'a': 'Total' is not a number" in str(error)


@pytest.mark.parametrize("copies", [1, 300])
@pytest.mark.parametrize("number", ["45000", "1705140000"])
def test_line_reader_number_among_text_dates_gives_error(number, copies):
    lines = [b"date,x", b"2024-01-13,1", *[f"{number},2".encode()] * copies, b"2024-01-15,3"]
    with pytest.raises(InputError, match="column 'date'"):
        loading.read_table(
            [io.BytesIO(b"\n".join(lines))], DataConfig(), Schema(expected_columns=["x"])
        )
    reader = LineReader(DataConfig(), Schema(expected_columns=["x"]))
    batches = (lines[:2], lines[2:-1], lines[-1:])
    first, *errors, last = (result for batch in batches for result in reader.read_lines(batch))
    assert f"line 3, column 'date': '{number}' is not a date" in str(errors[0])
    assert [type(error) for error in errors] == [InputError] * copies
    assert (first.columns["x"], last.columns["x"]) == (1, 3)
