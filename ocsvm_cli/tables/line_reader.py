"""Types the lines of a CSV or JSON Lines stream as they arrive."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, takewhile
from typing import Any

import numpy as np
import polars as pl

from ocsvm_cli.column_names import find_qualified_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.readers.cell_syntax import is_date, is_number
from ocsvm_cli.readers.delimited import DelimitedReader
from ocsvm_cli.readers.json_records import parse_json_lines, read_json_lines
from ocsvm_cli.readers.layout import HEAD_ROWS, has_values, is_comment
from ocsvm_cli.readers.raw_table import RawTable, TextChunk
from ocsvm_cli.readers.sources import detect_binary_format, detect_encoding, detect_text_format
from ocsvm_cli.tables.loading import BatchParser, MissingColumnError
from ocsvm_cli.tables.schema import Schema
from ocsvm_cli.tables.table import Table, concatenate_tables
from ocsvm_cli.tables.time_axis import NoValuesError

SOURCE = "standard input"
MIN_BATCH_LINES = 8
"""From this many lines, one batch is faster than a row at a time."""


def is_line_oriented(start: bytes, config: DataConfig) -> bool:
    """Return whether `start`, the first lines, begins JSON Lines or CSV without a title."""
    if detect_binary_format(start) or b"\0" in start:
        return False
    text = start[: start.rfind(b"\n") + 1].decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if (format_name := detect_text_format(text)) != "delimited" or text.startswith(("%", "@")):
        return format_name == "json_lines"
    try:
        layout = (reader := DelimitedReader(SOURCE, text, config, None)).layout
    except InputError:
        return False
    lines = text.replace('"', "").splitlines()
    first, *others = [line.split(reader.separator) for line in lines if line] or [[""]]
    # A logger's title has values or is a comment, and the header below it has none.
    if others and (is_comment(first) or has_values(first)) and not any(map(has_values, others)):
        return False
    return len(layout.preamble) == bool(layout.header)


def _join_quoted_lines(lines: list[str]) -> list[str]:
    """Join the lines from an opening quote to its closing quote, if that is among `lines`."""
    unbalanced = [index for index, line in enumerate(lines) if line.count('"') % 2]
    for start, stop in reversed(list(zip(unbalanced[::2], unbalanced[1::2], strict=False))):
        lines[start : stop + 1] = ["\n".join(lines[start : stop + 1])]
    return lines


class LineReader:
    """Gives the values that `read_table` gives with the same `config` and `schema`.

    To resume a stream, give a new reader its `header_lines`, then assign the two counts.
    """

    def __init__(self, config: DataConfig, schema: Schema, source: str = SOURCE) -> None:
        self.line_count = self.row_count = 0
        self.header_lines: list[bytes] = []
        self.keeps_empty_rows = False
        self._config, self._schema, self._source = config, schema, source
        self._encoding, self._has_calendar_dates = config.encoding, False
        self._reset_layout()

    def _reset_layout(self) -> None:
        self._parser = BatchParser(self._config, self._schema)
        self._head: list[str] = []
        self._names: list[str] = []
        self._csv: DelimitedReader | None = None

    def read_lines(self, lines: list[bytes]) -> list[Table | InputError]:
        """Return the next lines' rows in order: a table for each run, an error for a bad line.

        Raises MissingColumnError if the header lacks one of the model's columns.
        """
        content = b"\n".join(line.rstrip(b"\r\n") for line in lines)
        if not self._encoding and not content.isascii():
            self._encoding = detect_encoding(content, self._schema.encoding)
        try:
            texts = content.decode(self._encoding or "ascii").replace("\ufeff", "").split("\n")
        except (UnicodeError, LookupError) as error:
            if len(lines) > 1:
                return [result for line in lines for result in self.read_lines([line])]
            self.line_count += 1
            location = f"{self._source}, line {self.line_count}"
            return [InputError(f"{location}: {error}. Set data.encoding.")]
        results: list[Table | InputError] = []
        for kind, group in groupby(self._read_texts(texts[: len(lines)]), type):
            run: list[Any] = list(group)
            results += [concatenate_tables(run)] if kind is Table else run
        return results

    def _read_texts(self, texts: list[str]) -> Iterator[Table | InputError]:
        """A line with the header's names in any order begins a new file, as after log rotation."""
        while texts:
            if not self._names:
                self.line_count -= len(self._head)  # counted again with the first row
                texts = self._head = self._head + texts
                if not self._detect_layout():
                    self.line_count += len(texts)
                    return
            lines = list(takewhile(lambda text: not self._is_new_header(text), texts))
            texts = texts[len(lines) :]
            self._blank_header(lines)
            yield from self._convert_lines(_join_quoted_lines(lines) if self._csv else lines)
            if texts:
                self._reset_layout()

    def _blank_header(self, lines: list[str]) -> None:
        """Replace the header among the first lines of a file by an empty line, in place."""
        headers = [line.decode(self._encoding or "ascii") for line in self.header_lines]
        blank_count = len(list(takewhile(lambda line: not line.strip(), lines)))
        first_count = max(blank_count + len(headers) - self.line_count, 0)
        lines[:first_count] = ["" if line in headers else line for line in lines[:first_count]]

    def _is_new_header(self, text: str) -> bool:
        header = self._csv.layout.header if self._csv else []
        cells = self._split_line(text) if header and max(header) in text else header
        return cells != header and sorted(cells) == sorted(header)

    def _detect_layout(self) -> bool:
        """Return whether the lines so far include a data row, and so fix the columns."""
        if not (head := "\n".join(self._head[:HEAD_ROWS])).strip():
            return False
        expected = self._schema.expected_columns
        if detect_text_format(head) == "json_lines":
            line = next(line for line in self._head if line.lstrip().startswith("{"))
            keys = list(parse_json_lines(self._source, TextChunk(line, range(1, 2), "stream"))[1])
            absent = [name for name in expected if not find_qualified_name(name, keys)]
            self._names = keys if len(absent) == len(expected) else [*keys, *absent]
            return True
        config = self._config.model_copy(update={"columns": expected})
        self._csv = DelimitedReader(self._source, head, config, self._schema.separator)
        layout = self._csv.layout
        lines = list(filter(str.strip, self._head))
        preamble = lines[: len(layout.preamble)] if layout.header else []
        self.header_lines = [line.encode(self._encoding or "ascii") for line in preamble]
        self._names = layout.names if len(layout.preamble) < len(lines) else []
        return bool(self._names)

    def _convert_lines(self, lines: list[str]) -> list[Table | InputError]:
        """Convert a short list by line. A long one is one batch, bisected to isolate its errors."""
        if len(lines) != 1 and len(lines) < MIN_BATCH_LINES:
            return [result for line in lines for result in self._convert_lines([line])]
        text = "\n".join([*lines, ""])
        numbers = range(self.line_count + 1, self.line_count + 1 + text.count("\n"))
        results: list[Table | InputError] = []
        try:
            row_count = len(raw := self._split_chunk(TextChunk(text, numbers, "stream")))
            with suppress(NoValuesError):
                results += [self._convert_rows(raw)] if row_count else []
        except MissingColumnError:
            raise
        except InputError as error:
            if middle := len(lines) // 2:
                return self._convert_lines(lines[:middle]) + self._convert_lines(lines[middle:])
            results, row_count = [error], 1
        self.line_count, self.row_count = numbers[-1], self.row_count + row_count
        return results

    def _convert_rows(self, raw: RawTable) -> Table:
        """Return the rows in the stream's order."""
        raw.keeps_empty_rows = self.keeps_empty_rows
        table, builder = self._parser.parse_batch(raw), self._parser.builder
        assert builder and table.input_rows is not None
        if table.dates is not None and len(builder.dates) == 1:
            # As in a file, a number is not a Unix time in a column of calendar dates.
            cell = (builder.prepare_batch(raw).columns[builder.dates[0]][0] or "").strip()
            if self._has_calendar_dates and is_number(cell) and not is_date(cell):
                raise raw.create_cell_error(0, builder.dates[0], f"{cell!r} is not a date.")
            self._has_calendar_dates = self._has_calendar_dates or is_date(cell)
        if len(table) > 1:
            table = table.select_rows(np.argsort(table.input_rows, kind="stable"))
        return replace(table, input_rows=np.asarray(table.input_rows) + self.row_count)

    def _split_chunk(self, chunk: TextChunk) -> RawTable:
        """A single regular line is split without Polars, whose reader takes milliseconds."""
        if self._csv is None:
            (raw,) = read_json_lines(self._source, [chunk], self._names)
            self._names = list(raw.columns)
            return raw
        cells = self._split_line(chunk.text) if len(chunk.lines) == 1 else []
        is_regular = len(cells) == len(self._names) and any(cells)
        if not is_regular or self._csv.is_annotation(cells):
            return self._csv.create_table(self._csv.split_chunk(chunk), chunk.end)
        row = pl.Series([cell or None for cell in cells], dtype=pl.String)
        columns = {name: row.slice(index, 1) for index, name in enumerate(self._names)}
        return replace(self._csv.template, columns=columns, line_numbers=np.array(chunk.lines))

    def _split_line(self, text: str) -> list[str]:
        assert self._csv
        line = " ".join(text.split()) if (separator := self._csv.separator) == " " else text
        with suppress(csv.Error):
            (cells,) = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
            return [cell.strip() for cell in cells]
        return []
