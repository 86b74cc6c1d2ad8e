"""Excel and OpenDocument workbooks. A sheet becomes text, and is then read as a CSV file is."""

import io
import re
import zipfile
from functools import partial
from typing import IO

import fastexcel
import numpy as np
import polars as pl

from ocsvm_cli import column_names
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.readers.layout import HEAD_ROWS, has_values
from ocsvm_cli.readers.raw_table import RawTable, select_sheet
from ocsvm_cli.readers.row_filter import CellBlock, RowFilter

MAX_SHEET_CELLS = 100_000_000
_UNCALCULATED = "-9.87654321e-300"
"""Stands in for the result of a formula that was never calculated."""
_TABLE_TOTAL = rb"<f>SUBTOTAL\(1\d\d,\w*\[[^<]*</f>(?:<v>[^<]*</v>)?"
_FORMULA = rb'(<c r="([A-Z]+)[^>]*><f[^>]*>[^<]*</f>)'


def read_workbook(source: str, stream: IO[bytes], config: DataConfig) -> RawTable:
    """Read `data.sheet`, or else the first visible sheet in which most rows have values."""
    book = fastexcel.read_excel(_rewrite_sheets(source, stream.read()))
    names = book.sheet_names
    if config.sheet:
        names = [select_sheet(source, names, config.sheet)]
        sheet = names[0]
        block = _load_cells(book, sheet)
    else:
        sheet, block = _load_data_sheet(book)
    template = RawTable(source, {}, np.arange(0), f"a workbook, sheet {quote_text(sheet)}")
    table = RowFilter(template, block, config).create_table(block, "file")
    for name, column in table.columns.items():
        if not column_names.find_name(name, config.exclude):
            for index in (column == _UNCALCULATED).arg_true().head(1):
                problem = "the formula was never calculated. Open the workbook and save it."
                raise table.create_cell_error(index, name, problem)
    if others := [name for name in names if name != sheet]:
        note = f"{source}: left out the sheets {format_list(others)}; data.sheet selects one."
        table.notes += (note,)
    return table


def _load_data_sheet(book: fastexcel.ExcelReader) -> tuple[str, CellBlock]:
    """Return the first visible sheet in which most rows have values, or else the first visible."""
    rejected = []
    for sheet in book.sheet_names:
        if book.load_sheet(sheet, n_rows=0).visible != "visible":
            continue
        block = _load_cells(book, sheet)
        head = block.list_rows(slice(HEAD_ROWS))
        if 2 * sum(map(has_values, head)) >= max(len(head), 1):
            return sheet, block
        rejected.append(sheet)
    return rejected[0], _load_cells(book, rejected[0])


def _rewrite_sheets(source: str, content: bytes) -> bytes:
    """Mark uncalculated formulas, clear tables' totals, and replace unknown error values."""
    if not content.startswith(b"PK"):
        return content
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = [name for name in archive.namelist() if name == "xl/workbook.xml"]
    is_stale = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in members)
    with zipfile.ZipFile(patched := io.BytesIO(), "w") as output:
        for name in archive.namelist():
            xml = archive.read(name)
            if re.fullmatch(r"xl/worksheets/\w+\.xml", name):
                _check_dimension(source, xml[:4096])
                xml = re.sub(rb"<v>#[A-Z_]+[!?]?</v>", b"<v>#N/A</v>", xml)
                xml = re.sub(_TABLE_TOTAL, b"", xml)
                if is_stale and b"</f>" in xml:
                    xml = _mark_uncalculated(xml)
            output.writestr(name, xml)
    return patched.getvalue()


def _mark_uncalculated(xml: bytes) -> bytes:
    """Mark the formulas of each column in which none has a result other than 0."""
    calculated = {match[2] for match in re.finditer(_FORMULA + rb"<v>(?!0?<)", xml)}
    return re.sub(
        _FORMULA + rb"(?:<v>0?</v>|<v ?/>)?(?=</c>)",
        lambda m: m[0] if m[2] in calculated else m[1] + f"<v>{_UNCALCULATED}</v>".encode(),
        xml,
    )


def _check_dimension(source: str, xml: bytes) -> None:
    """A sheet is loaded as a dense rectangle, so one distant cell can exhaust the memory."""
    if match := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})([0-9]{1,7})"', xml):
        column_count = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(match[1])))
        if column_count * int(match[2]) > MAX_SHEET_CELLS:
            raise InputError(
                f"{source} has a sheet that extends to cell {(match[1] + match[2]).decode()}; the "
                f"limit is {MAX_SHEET_CELLS:,} cells. Delete the distant cells, or save it as CSV."
            )


def _load_cells(book: fastexcel.ExcelReader, sheet: str) -> CellBlock:
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
    texts, numbers = load(dtypes="string").to_polars(), load(dtypes="float").to_polars()
    columns, is_used = {}, np.zeros(len(texts), dtype=bool)
    for index, (text, number) in enumerate(zip(texts, numbers, strict=True)):
        # fastexcel rounds the text of a number to nine decimals.
        is_rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        column = number.cast(pl.String).zip_with(is_rounded, text).str.strip_chars()
        if set(column.str.extract(r"^(\d{4})-\d\d-\d\d ").drop_nulls()) - {"1899"} == {"1900"}:
            spans = load(dtypes="duration").to_polars()[:, index]
            seconds = spans.dt.total_seconds(fractional=True)
            column = seconds.cast(pl.String).fill_null(column)  # durations past 24 hours
        columns[str(index)] = column.str.strip_prefix("1899-12-31 ").replace("", None)
        is_used |= columns[str(index)].is_not_null().to_numpy()
    widths = np.full(len(texts), len(columns))
    block = CellBlock(pl.DataFrame(columns), widths, np.arange(len(texts)) + 1)
    return block.select_rows(np.flatnonzero(is_used))
