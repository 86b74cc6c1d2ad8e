"""A stream's line numbers restart in each rotated file, and no row may be taken for a header."""

import pytest

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.tables.line_reader import LineReader
from ocsvm_cli.tables.schema import Schema


@pytest.mark.parametrize("row_count", [1, 10, 200])
@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize(
    ("names", "earlier_count"), [(("a", "b"), 0), (("a", "b"), 20), (("0", "1"), 20)]
)
def test_rotated_file_keeps_its_first_row(names, row_count, has_header, earlier_count):
    header = ",".join(names).encode()
    lines = [f"{index}.5,2.25".encode() for index in range(row_count)]
    reader = LineReader(DataConfig(), Schema(expected_columns=names))
    reader.read_lines([header, *[b"7.5,8.5"] * earlier_count])
    for _ in range(2):
        reader.line_count = 0
        tables = reader.read_lines([header] * has_header + lines)
        values = [value for table in tables for value in table.columns[names[0]]]
        assert values == [index + 0.5 for index in range(row_count)]
