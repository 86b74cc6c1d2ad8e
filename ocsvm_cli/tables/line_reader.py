"""Types the lines of a CSV or JSON Lines stream as they arrive."""

import csv
from contextlib import suppress

import numpy as np

from ocsvm_cli.column_names import find_qualified_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.readers.cell_syntax import is_number
from ocsvm_cli.readers.date_formats import is_date
from ocsvm_cli.readers.delimited import DelimitedReader
from ocsvm_cli.readers.json_lines import parse_record, read_json_lines
from ocsvm_cli.readers.layout import HEAD_ROWS, has_values, is_comment
from ocsvm_cli.readers.raw_table import RawTable, TextChunk
from ocsvm_cli.readers.sources import detect_binary_format, detect_encoding, detect_text_format
from ocsvm_cli.tables.date_columns import join_date_text
from ocsvm_cli.tables.loading import convert_raw_table
from ocsvm_cli.tables.matching import MissingColumnError
from ocsvm_cli.tables.row_cache import RowCache
from ocsvm_cli.tables.schema import Schema
from ocsvm_cli.tables.table import Table, concatenate_tables
from ocsvm_cli.tables.time_axis import NoValuesError

SOURCE = "standard input"
MIN_BATCH_LINES = 200
"""From this many lines, one batch is faster than a row at a time."""


def is_line_oriented(start: bytes, config: DataConfig) -> bool:
    """Return whether `start`, the first lines, begins JSON Lines or CSV without a title."""
    if detect_binary_format(start) or b"\0" in start:
        return False
    text = start[: start.rfind(b"\n") + 1].decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if (format_name := detect_text_format(text)) != "delimited" or text.startswith(("%", "@")):
        return format_name == "json_lines"
    try:
        layout = (reader := DelimitedReader(SOURCE, text, config)).row_filter.layout
    except InputError:
        return False
    lines = text.replace('"', "").splitlines()
    first, *others = [line.split(reader.separator) for line in lines if line] or [[""]]
    # A logger's title has values or is a comment, and the header below it has none.
    if others and (is_comment(first) or has_values(first)) and not any(map(has_values, others)):
        return False
    return len(layout.preamble) == (layout.header_index is not None)


def _join_quoted_lines(lines: list[str]) -> list[str]:
    """Join the lines from an opening quote to its closing quote, if that is among `lines`."""
    unbalanced = [index for index, line in enumerate(lines) if line.count('"') % 2]
    for start, stop in reversed(list(zip(unbalanced[::2], unbalanced[1::2], strict=False))):
        lines[start : stop + 1] = ["\n".join(lines[start : stop + 1])]
    return lines


class LineReader:
    """Gives the values that `read_table` gives with the same `config` and `expect`."""

    def __init__(self, config: DataConfig, schema: Schema, source: str = SOURCE) -> None:
        self._source = source
        self._config, self._expect = config, schema.expected_columns
        self._cache = RowCache(config)
        self._head: list[str] = []
        self._names: list[str] = []
        self._csv: DelimitedReader | None = None
        self._encoding = config.encoding
        self.line_count = self.row_count = 0
        self._has_calendar_dates = False

    @property
    def header_lines(self) -> list[bytes]:
        """The lines with which another reader can continue this one's input."""
        count = len(self._csv.row_filter.layout.preamble) if self._csv else 0
        lines = [line for line in self._head[:HEAD_ROWS] if line][:count]
        return [line.encode(self._encoding or "ascii") for line in lines]

    def read_lines(self, lines: list[bytes]) -> list[Table | InputError]:
        """Return the next lines' rows in order: a table for each run, an error for a bad line.

        Raises MissingColumnError if the header lacks one of the model's columns.
        """
        content = b"\n".join(line.rstrip(b"\r\n") for line in lines)
        if not self._encoding and not content.isascii():
            self._encoding = detect_encoding(content)
        try:
            texts = (
                content.decode(self._encoding or "ascii").lstrip("\ufeff").split("\n")[: len(lines)]
            )
        except (UnicodeError, LookupError) as error:
            if len(lines) > 1:
                return [result for line in lines for result in self.read_lines([line])]
            self.line_count += 1
            return [
                InputError(f"{self._source}, line {self.line_count}: {error}. Set data.encoding.")
            ]
        if not self._names:
            self._head += texts
            texts = self._head if self._detect_layout() else []
        runs: list[list[Table] | InputError] = []
        for result in self._convert_lines(_join_quoted_lines(texts) if self._csv else texts):
            if isinstance(result, Table) and runs and isinstance(runs[-1], list):
                runs[-1].append(result)
            else:
                runs.append([result] if isinstance(result, Table) else result)
        return [concatenate_tables(run) if isinstance(run, list) else run for run in runs]

    def _detect_layout(self) -> bool:
        """Return whether the lines so far include a data row, and so fix the columns."""
        if not (head := "\n".join(self._head[:HEAD_ROWS])).strip():
            return False
        if detect_text_format(head) == "json_lines":
            keys = list(parse_record(self._source, head.lstrip().partition("\n")[0], 1))
            absent = [name for name in self._expect if not find_qualified_name(name, keys)]
            self._names = keys if len(absent) == len(self._expect) else [*keys, *absent]
            return True
        config = self._config.model_copy(update={"columns": tuple(self._expect)})
        self._csv = DelimitedReader(self._source, head, config)
        if len((layout := self._csv.row_filter.layout).preamble) < sum(map(bool, self._head)):
            self._names = layout.names
        return bool(self._names)

    def _convert_lines(self, lines: list[str]) -> list[Table | InputError]:
        """Convert a short list by line. A long one is one batch, bisected to isolate its errors."""
        if len(lines) != 1 and len(lines) < MIN_BATCH_LINES:
            return [result for line in lines for result in self._convert_lines([line])]
        text = "\n".join([*lines, ""])
        numbers = range(self.line_count + 1, self.line_count + 1 + text.count("\n"))
        results: list[Table | InputError]
        try:
            table, row_count = self._convert_chunk(TextChunk(text, numbers, "stream"))
            results = [table.shift_input_rows(self.row_count)] if table else []
        except MissingColumnError:
            raise
        except InputError as error:
            if middle := len(lines) // 2:
                return self._convert_lines(lines[:middle]) + self._convert_lines(lines[middle:])
            results, row_count = [error], 1
        self.line_count, self.row_count = numbers[-1], self.row_count + row_count
        return results

    def _convert_chunk(self, chunk: TextChunk) -> tuple[Table | None, int]:
        """Return the rows in the stream's order, and the count of data lines."""
        cells = self._split_line(chunk) if len(chunk.lines) == 1 and chunk.text.strip() else None
        if cells and (table := self._cache.convert_row(cells)):
            return table, 1
        if self._csv is None:
            (raw,) = read_json_lines(self._source, [chunk], self._names)
        else:
            raw = self._csv.create_table(self._csv.split_chunk(chunk), chunk.end)
        with suppress(NoValuesError):
            if len(raw):
                table, builder = convert_raw_table(raw, self._config, self._expect)
                if table.dates is not None:
                    self._check_date_notation(builder.prepare_batch(raw), builder.roles.dates)
                if cells:
                    self._cache.store_row(cells, table, builder)
                assert table.input_rows is not None
                return table.select_rows(np.argsort(table.input_rows, kind="stable")), len(raw)
        return None, len(raw)

    def _check_date_notation(self, raw: RawTable, names: list[str]) -> None:
        """As in a file, a number is no Unix time or day number in a column of calendar dates."""
        cell = join_date_text(raw, names)[0]
        if self._has_calendar_dates and is_number(cell) and not is_date(cell):
            raise raw.create_cell_error(0, names[0], f"{cell!r} is not a date. Correct it.")
        self._has_calendar_dates |= is_date(cell)

    def _split_line(self, chunk: TextChunk) -> dict[str, str] | None:
        """Return the cells of a single line by column name, or None if it needs the batch path."""
        if self._csv is None:
            return dict.fromkeys(self._names, "") | parse_record(
                self._source, chunk.text, chunk.lines[0]
            )
        separator = self._csv.separator
        line = " ".join(chunk.text.split()) if separator == " " else chunk.text
        with suppress(csv.Error, ValueError):
            (cells,) = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
            if cells != self._names and not cells[0].startswith(("#", "//")):
                return dict(zip(self._names, cells, strict=True))
        return None
