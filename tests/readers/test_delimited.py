"""Text files as people save them: the right values, or an error that says where."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.readers import sources
from ocsvm_cli.tables.loading import read_table, stream_tables
from ocsvm_cli.tables.schema import Schema

NAN = np.nan
PLAIN = "a,b\n1.5,20\n-2.25,30\n4,50\n"
VALUES = [[1.5, 20], [-2.25, 30], [4, 50]]


def get_matrix(table):
    return table.stack_columns(list(table.columns))


def create_zip(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("inner.csv", content)
    return buffer.getvalue()


SPELLINGS = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last newline": PLAIN.strip(),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "utf-16 without bom": PLAIN.encode("utf-16-le"),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "padded": PLAIN.replace(",", " ,  "),
    "aligned": "   a    b\n 1.5   20\n-2.25  30\n   4   50\n",
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'a,b\n"1,5",20\n"-2,25",30\n4,50\n',
    "separator hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators in rows": "a,b\n1.5,20,\n-2.25,30,\n4,50,\n",
    "blank lines": "\n" + PLAIN.replace("\n", "\n \n"),
    "title": "Readings, site 4\nYear,2021\n\n" + PLAIN,
    "padded title": "Readings,\n,\n" + PLAIN + ",\n,\n",
    "comments": "# made 2021,3\n" + PLAIN.replace("30\n", "30\n# checked\n"),
    "numpy header": "# a b\n1.5 20\n-2.25 30\n4 50\n",
    "units": PLAIN.replace("b\n", "b\n(m),(kg)\n"),
    "footer": PLAIN + "\nSource: the lab, 2021\n",
    "total": PLAIN + "Total,100\n",
    "header again": PLAIN.replace("30\n", "30\na,b\n"),
    "second table": PLAIN + "\nAnnual figures\na,b\n9,9\n",
    "pandas index": ",a,b\n0,1.5,20\n1,-2.25,30\n2,4,50\n",
    "R row names": '"a","b"\n"1",1.5,20\n"2",-2.25,30\n"3",4,50\n',
    "text column": 'a,note,b\n1.5,"x, 1\ny",20\n-2.25,5" nail,30\n4,z,50\n',
    "id": "user_id,a,b\n77,1.5,20\n12,-2.25,30\n90,4,50\n",
    "gzip": gzip.compress(PLAIN.encode(), mtime=0),
    "bzip2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "zip": create_zip(PLAIN),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_delimited_any_dialect_gives_same_table(read_content, spelling):
    table = read_content(SPELLINGS[spelling])
    assert list(table.columns) == ["a", "b"]
    assert_array_equal(get_matrix(table), VALUES)


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ('"1,234.5"', 1234.5),
        ("1 234.5", 1234.5),
        ("1'234.5", 1234.5),
        ('"12,34,567"', 1234567),
        ("$12.5", 12.5),
        ("-$12.5", -12.5),
        ("(12.5)", -12.5),
        ("12.5-", -12.5),
        ("−12.5", -12.5),
        ("+1.5E3", 1500),
        ("1.1%", 0.011),
        ("2.5M", 2.5e6),
        ("１２.５", 12.5),
        ("NA", NAN),
        ("#DIV/0!", NAN),
        ("-inf", -np.inf),
        ("1e999", np.inf),
        ("-999", -999),
    ],
)
def test_number_any_spelling_gives_value(read_content, cell, number):
    assert_array_equal(
        read_content(f"a,b\n0.25,1\n{cell},2\n0.75,3\n").columns["a"], [0.25, number, 0.75]
    )


def test_floats_round_trip_exactly(read_content):
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((900, 3)) * 10.0 ** rng.integers(-200, 200, (900, 3))
    content = "a,b,c\n" + "\n".join(",".join(map(repr, row)) for row in numbers.tolist())
    assert_array_equal(get_matrix(read_content(content)), numbers)


def test_single_column_decimal_commas_is_not_split(read_content):
    assert_array_equal(get_matrix(read_content("x\n1,5\n2,25\n")), [[1.5], [2.25]])


def test_decimal_mark_ambiguous_follows_other_columns(read_content):
    assert_array_equal(
        get_matrix(read_content("a;b\n1,5;13.271\n2;14.001\n"))[:, 1], [13271, 14001]
    )
    assert_array_equal(
        get_matrix(read_content("a;b\n1.5;13.271\n2;14.001\n"))[:, 1], [13.271, 14.001]
    )


def test_decimal_mark_ambiguous_raises_unless_set(read_content):
    content = "a;b\n1;13.271\n2;14.001\n"
    with pytest.raises(InputError, match=r"line 2, column 'b'.*data\.decimal"):
        read_content(content)
    assert read_content(content, decimal="comma").columns["b"][0] == 13271
    assert read_content(content, decimal="point").columns["b"][0] == 13.271


def test_rows_with_missing_values_keep_their_index(read_content):
    table = read_content("a,b\nNA,NA\n1,\n,\n\nNaN,nan\n2,3\n")
    assert_array_equal(get_matrix(table), [[NAN, NAN], [1, NAN], [NAN, NAN], [NAN, NAN], [2, 3]])


def test_configured_markers_become_missing(read_content):
    table = read_content("a,b\n1,oops\n-1,2\n3,4\n", gaps=["oops", "-1"])
    assert_array_equal(get_matrix(table), [[1, NAN], [NAN, 2], [3, 4]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\nz,w\n", "no (rows|numeric column)"),
        ("a,a\n1,2\n", "more than one column called 'a'"),
        ("a,b\n1,2\n3\n4,5\n", "line 3 has 1 cell where"),
        ("a,b\n1,2\n4,5\n3\n", "line 4 has 1 cell where"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("a,b\n1,2,3\n7,4,5\n2,7,8\n", "line 2 has 3 cells"),
        ("a,b,c\n1,2\n3,4\n", "line 2 has 2 cells"),
        ("a,b\noops,2\n3,4\n5,6\n", "line 2, column 'a': 'oops'"),
        ("a,b\n1,oops\n3,4\n5,6\n", "line 2, column 'b': 'oops'"),
        ("a,b\n1,2\n\nx,y\n3,4\n", "line 4, column 'a': 'x'"),
        ("a,b\n1,2\n3,4\noops,6\n", "line 4, column 'a': 'oops'"),
        ("a,b\n1,2\n3,4\nsee log,6\n", "line 4, column 'a': 'see log'"),
        ("a\n1\n2\noops\n", "line 4, column 'a': 'oops'"),
        ("a,b\n1,2\n3,soon\n4,soon\n5,soon\n6,7\n", "line 3, column 'b': 'soon'"),
        ("a;b\n1,5;2\n2,5;3\n3.5;4\n", "line 4, column 'a'.*another decimal mark"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3.*never closed"),
        ("<!DOCTYPE html><p>1,2</p>", "web page"),
        (bytes(range(256)) * 4, "not text"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "damaged"),
        ("1," * 30_000 + "1\n", "limit"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_invalid_input_raises_located_error(read_content, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read_content(content)


def test_path_directory_or_absent_raises(tmp_path):
    with pytest.raises(InputError, match="is a directory"):
        read_table([tmp_path], DataConfig())
    with pytest.raises(InputError, match=r"no file .*absent\.csv"):
        read_table([tmp_path / "absent.csv"], DataConfig())


def test_standard_input_compressed_is_read(monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(PLAIN.encode(), mtime=0)))
    )
    table = read_table(["-"], DataConfig())
    assert table.source == "standard input"
    assert_array_equal(get_matrix(table), VALUES)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Größe", "cp1252"), ("終値", "cp932"), ("收盘价", "gbk"), ("température", "utf-8")],
)
def test_encoding_detected_gives_column_names(read_content, name, encoding):
    assert list(read_content(f"{name},b\n1,2\n3,4\n".encode(encoding)).columns) == [name, "b"]


def test_config_keys_override_detection(read_content):
    assert list(read_content("Цена\n1\n".encode("cp1251"), encoding="cp1251").columns) == ["Цена"]
    assert list(read_content("400,410\n1,2\n", header=True).columns) == ["400", "410"]
    assert len(read_content("0,1,2,3\n4,5,6,7\n", header=False)) == 2
    assert_array_equal(
        get_matrix(read_content("1,5\n2,5\n", separator="semicolon")), [[1.5], [2.5]]
    )


def create_long_csv(rows=3000):
    numbers = np.random.default_rng(0).standard_normal((rows, 2)).round(4)
    return numbers, ["a,note,b", *(f"{a},row,{b}" for a, b in numbers)]


@pytest.fixture
def reduce_chunk_size(monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_SIZE", 9000)


@pytest.mark.usefixtures("reduce_chunk_size")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,row,oops", ", column 'b': 'oops'"),
        ("1,row", " has 2 cells"),
        ("1,row,2,3", " has 4 cells"),
        ("a stray line", " has 1 cell"),
    ],
)
@pytest.mark.parametrize("index", [400, 1777, 2990])
def test_invalid_line_in_later_chunk_is_located(write_file, line, message, index):
    _, lines = create_long_csv()
    lines[index - 1], lines[350] = line, ""
    path = write_file("\n".join(lines))
    with pytest.raises(InputError, match=f"line {index}{message}"):
        read_table([path], DataConfig())
    with pytest.raises(InputError, match=f"line {index}{message}"):
        list(stream_tables([path], DataConfig(), Schema(expected_columns=["b", "a"])))


@pytest.mark.usefixtures("reduce_chunk_size")
@pytest.mark.parametrize("seed", range(8))
def test_batches_with_non_data_lines_equal_whole_file(write_file, seed):
    rng = np.random.default_rng(seed)
    numbers, lines = create_long_csv()
    for index in rng.integers(1, len(lines), 200 * (seed % 2)):
        lines[index] = lines[index].replace("row", '"two\n""lines"", 1"')
    for index in rng.integers(0, len(numbers), 5):
        numbers[index, 1], lines[index + 1] = NAN, lines[index + 1].rpartition(",")[0] + ","
    for extra in ["", "# 1,note,too", lines[0], "   "][: seed % 5]:
        lines.insert(rng.integers(1, len(lines)), extra)
    path = write_file(gzip.compress("\n".join([*lines, "", "End of report"]).encode()))
    batches = list(stream_tables([path], DataConfig(), Schema(expected_columns=["b", "a"])))
    assert len(batches) > 3
    assert_array_equal(np.vstack([batch.stack_columns(["a", "b"]) for batch in batches]), numbers)
    assert_array_equal(get_matrix(read_table([path], DataConfig())), numbers)


@pytest.mark.parametrize("header", ["0,1,label", "Date,1,5", "x,2020,2021"])
def test_header_numeric_names_is_detected(read_content, header):
    rows = {"0": "1.5,2.5,normal", "D": "2022-01-03,1.5,2.5", "x": "0.5,1.5,2.5"}[header[0]]
    table = read_content(f"{header}\n{rows}\n")
    assert len(table) == 1
    assert get_matrix(table)[0, -2:].tolist() == [1.5, 2.5]
    assert set(table.columns) <= set(header.split(","))


def test_named_rows_without_values_are_kept(read_content):
    table = read_content("name,city,x\nann,Oslo,NA\nbob,Rome,2\ncy,Bonn,3.5\ndee,,\n")
    assert_array_equal(table.columns["x"], [NAN, 2, 3.5, NAN])


def test_units_row_is_not_the_header(read_content):
    assert list(read_content("x,v,t\nm,mph,s\n1,2,3.5\n").columns) == ["x", "v", "t"]


def test_hash_sign_in_data_is_no_comment(read_content):
    table = read_content("# export\norder,a\n#1000,1.5\n# checked\n#1001,2.5\n")
    assert table.ids["order"].tolist() == ["#1000", "#1001"]


def test_subtotals_are_left_out_with_a_note(read_content):
    table = read_content("name,a\nEast,1\nEast Total,1\nCPU Total,2\nTotal,3\nz,4\nGrand Total,7\n")
    assert table.columns["a"].tolist() == [1, 2, 4]
    assert "lines 3, 5, 7" in table.notes[1]


def test_unit_in_cells_is_removed_unless_incompatible(read_content):
    assert get_matrix(read_content("a;b\n1,5 °C;20ms\n2 °C;30ms\n")).tolist() == [
        [1.5, 20],
        [2, 30],
    ]
    with pytest.raises(InputError, match="line 4, column 'a': '1 kg' is not a number in MiB"):
        read_content("a,b\n900 MiB,1\n950 MiB,2\n1 kg,3\n")


def test_preamble_with_numeric_rows_is_skipped(read_content):
    preamble = "Writer\t2\nSamples\t3\t3\nX0\t0.0\t0.0\n"
    table = read_content(f"{preamble}t\ta\tb\tComment\n0.5\t1\t2\n1.5\t3\t4\n")
    assert table.stack_columns(["t", "a", "b"]).tolist() == [[0.5, 1, 2], [1.5, 3, 4]]


def test_encoding_of_late_line_is_detected_and_reported(read_content):
    table = read_content(("x,site\n" + "1.5,Bonn\n" * 20_000 + "2,Köln\n").encode("cp1252"))
    assert sorted(table.levels["site"].values()) == ["Bonn", "Köln"]
    assert "windows-1252; data.encoding" in " ".join(table.notes)
    with pytest.raises(InputError, match=r"not text in utf-8.*data\.encoding"):
        read_content("Höhe\n1\n".encode("cp1252"), encoding="utf-8")


def test_statistic_name_is_a_footer_only_as_a_single_last_row(read_content):
    assert len(read_content("op,x\nsum,1\nmax,2\nsum,3\nread,4\nAverage,2.5\n")) == 4


def test_second_table_with_other_header_is_left_out(read_content):
    assert_array_equal(get_matrix(read_content(f"{PLAIN}\nSummary\nlow,high\n1,2\n")), VALUES)


def test_preamble_beyond_limit_raises_with_limit(read_content):
    with pytest.raises(InputError, match="first 300 lines, the limit"):
        read_content("# setting, value\n" * 400 + PLAIN)


def test_single_row_below_long_preamble_is_found_by_expected_names(read_content):
    content = "Model,MSO54\nInterval,1e-6\nLength,150\nTIME,CH1\n0.5,2.5\n"
    assert get_matrix(read_content(content, expect=["ch1"])).tolist() == [[2.5]]


@pytest.mark.usefixtures("reduce_chunk_size")
@pytest.mark.parametrize("cell", ["NA", "", " 7.5 ", '"1,007.5"', "inf"])
@pytest.mark.parametrize("footer", ["", "Average,1\n", "Total,1\n", "# end\n"])
def test_irregular_cell_in_later_chunk_equals_single_chunk(monkeypatch, write_file, cell, footer):
    lines = [f"{a},{b}" for a, b in create_long_csv()[0]]
    lines[2000], lines[2500] = f"{cell},1", f"1,{cell}"
    path = write_file("\n".join(["a,b", *lines, footer]))
    chunked = get_matrix(read_table([path], DataConfig()))
    monkeypatch.setattr(sources, "CHUNK_SIZE", 1 << 20)
    assert len(chunked) == len(lines)
    assert_array_equal(chunked, get_matrix(read_table([path], DataConfig())))


@pytest.mark.parametrize("offset", range(-2, 30, 7))
def test_footer_across_chunk_boundary_is_left_out(monkeypatch, read_content, offset):
    numbers, lines = create_long_csv()
    rows = "\n".join([*lines, ""])
    monkeypatch.setattr(sources, "CHUNK_SIZE", len(rows) + offset)
    table = read_content(f"{rows}\nSource: the lab\nAll rights reserved\nEnd of report\n")
    assert_array_equal(get_matrix(table), numbers)


@pytest.mark.usefixtures("reduce_chunk_size")
def test_file_with_only_quoted_line_breaks_is_split_between_rows(read_content):
    table = read_content("x,note\n" + '1.5,"first\nsecond\nthird"\n' * 3000)
    assert len(table) == 3000


def test_title_above_quoted_numbers_gives_columns(read_content):
    rows = "".join(f'"{index / 7:.3f}","{index % 5}.5"\n' for index in range(-9, 9))
    table = read_content(f'#TYPE System.Object\n"a","b"\n{rows}', columns=("a", "b"))
    assert (len(table), table.columns["b"][0]) == (18, 1.5)
