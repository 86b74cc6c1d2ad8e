"""Separates data rows from the comments, repeated headers, totals and footers among them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Ints
from ocsvm_cli.column_names import FREE_TEXT, normalize_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_count, format_list
from ocsvm_cli.readers import totals
from ocsvm_cli.readers.cell_syntax import collect_missing_markers, is_value, is_word
from ocsvm_cli.readers.layout import HEAD_ROWS, Row, count_used_cells, detect_layout, is_comment
from ocsvm_cli.readers.raw_table import ChunkEnd, RawTable

FOOTER_ROWS = 50
"""The last rows of a block are all classified; of the others, only the irregular ones."""
_VALUE_START = r"^[^\p{L}#/]*[0-9]|^(?:[A-Za-z]+[ ,.]+){1,2}[0-9][0-9]?[ ,a-z]"


@dataclass(frozen=True)
class CellBlock:
    """Non-blank rows as a frame, with each row's cell count and line number."""

    frame: pl.DataFrame
    widths: Ints
    line_numbers: Ints

    def select_rows(self, indices: Ints | slice) -> Self:
        """Return the block of the rows at `indices`."""
        return type(self)(self.frame[indices], self.widths[indices], self.line_numbers[indices])

    def list_rows(self, indices: Ints | slice) -> list[Row]:
        """Return the selected rows as lists of stripped cells."""
        rows = zip(self.frame[indices].rows(), self.widths[indices].tolist(), strict=True)
        return [
            [("" if cell is None else str(cell).strip()) for cell in row[:width]]
            for row, width in rows
        ]


class RowFilter:
    """Turns the successive blocks of one file into raw tables, under the first block's layout."""

    def __init__(self, source: str, line_unit: str, head: CellBlock, config: DataConfig) -> None:
        self.layout = layout = detect_layout(source, head.list_rows(slice(HEAD_ROWS)), config)
        self._source, self._line_unit = source, line_unit
        self._markers = collect_missing_markers(config)
        self.header = [] if layout.header_index is None else layout.preamble[layout.header_index]
        preamble_lines = head.line_numbers[: len(layout.preamble)].tolist()
        self._last_preamble_line = max(preamble_lines, default=0)
        self._skipped_lines = [
            line
            for line, row in zip(preamble_lines, layout.preamble, strict=True)
            if any(row) and row is not self.header
        ]
        # Loggers omit a last cell for comments where it is empty.
        self._min_width = len(layout.names) - (normalize_name(layout.names[-1]) in FREE_TEXT)
        self._starts_with_value = layout.value_indices[:1] == [0]
        self._is_level: dict[str, bool] = {}
        self._has_side_cells = False
        self._second_table_line = 0

    def create_table(self, block: CellBlock, format_name: str, end: ChunkEnd) -> RawTable:
        """Return the data rows of `block`. A stream has no totals, footer or second table."""
        start = np.searchsorted(block.line_numbers, self._last_preamble_line, "right")
        block = block.select_rows(slice(start, 0 if self._second_table_line else None))
        if len(kept := self._select_rows(block, end)) < len(block.widths):
            block = block.select_rows(kept)
        if end == "file" and totals.has_grand_total(block.frame, self.layout.value_indices):
            self._skipped_lines.append(block.line_numbers[-1])
            block = block.select_rows(slice(-1))
        self._check_widths(block)
        return RawTable(
            self._source,
            dict(zip(self.layout.names, block.frame, strict=False)),
            block.line_numbers,
            format_name,
            self._line_unit,
            has_header=bool(self.header),
            ticker=self.layout.ticker,
            notes=self._create_notes(),
        )

    def _find_irregular_rows(self, block: CellBlock) -> Ints:
        first = block.frame[:, 0]
        if first.dtype != pl.String:
            is_irregular = first.is_null()
        elif not self._starts_with_value:
            is_irregular = first.str.contains(f"(?i)^ *(?:#|//)|{totals.TOTAL_WORDS}")
            is_irregular |= first.str.strip_chars().is_in([row[0] for row in self.layout.preamble])
        elif (is_irregular := ~first.is_between(pl.lit("0"), pl.lit(":"))).any():
            is_irregular = ~first.str.contains(_VALUE_START) & ~first.is_in(["NA", "NaN", "nan"])
        mask = is_irregular.fill_null(block.frame[:, -1].is_null()).to_numpy(writable=True)
        if self.header[:1] == [""]:  # the repeated header of an index or of InfluxDB's blocks
            mask |= first.is_null().to_numpy() & np.append(False, mask[:-1])
        mask[-FOOTER_ROWS:] = True
        mask |= block.widths < self._min_width
        mask[1:] |= np.diff(block.line_numbers) > np.diff(block.line_numbers).min(initial=9)
        return np.flatnonzero(mask)

    def _select_rows(self, block: CellBlock, end: ChunkEnd) -> Ints:
        """Text with data below it is kept, so that its error is reported."""
        is_kept, lines = np.ones(len(block.widths), dtype=bool), block.line_numbers
        indices = self._find_irregular_rows(block)
        text_rows: list[int] = []  # since the last data row
        title_line, previous_index = 0, -1
        for index, row in zip(indices.tolist(), block.list_rows(indices), strict=True):
            if index > previous_index + 1:
                text_rows, title_line = [], 0
            if title_line and self._is_header(row):
                self._second_table_line = title_line
                return np.flatnonzero(is_kept[: text_rows[0]])
            is_detached = bool(text_rows) or (index > 0 and lines[index] > lines[index - 1] + 1)
            previous_index = index
            if self.is_annotation(row) or (end != "stream" and self._is_total(row, block, index)):
                is_kept[index] = False
                self._skipped_lines.append(lines[index])
            elif end != "stream" and self._is_text(row, block, is_detached=is_detached):
                text_rows.append(index)
                title_line = title_line or (lines[index] if count_used_cells(row) == 1 else 0)
            else:
                text_rows, title_line = [], 0
        if end == "file":
            is_kept[text_rows] = False
            self._skipped_lines += [lines[i] for i in text_rows if any(block.frame.row(i))]
        return np.flatnonzero(is_kept)

    def _is_header(self, row: Row) -> bool:
        is_words = len(row) > 1 and all(is_word(cell, self._markers) for cell in row)
        return row == self.header or (is_words and bool(self.layout.value_indices))

    def _count_values(self, row: Row) -> int:
        return sum(is_value(row[index]) for index in self.layout.value_indices if index < len(row))

    def is_annotation(self, row: Row) -> bool:
        """Return whether `row` is a comment, or a repeated title or header."""
        if row in self.layout.preamble:
            return any(row)
        if self._starts_with_value:
            return row[0].startswith(("#", "//")) and is_word(row[0])
        return is_comment(row) and not self._count_values(row)

    def _is_total(self, row: Row, block: CellBlock, index: int) -> bool:
        """`Total`, or `East Total` below `East`."""
        match = totals.TOTAL.fullmatch(label := next(filter(None, row), ""))
        if not match or self._starts_with_value:
            return bool(match)
        if label.islower():
            return False
        if group := match[1] or match[2]:
            return group in block.frame.row(max(index - 1, 0))
        if row[0] not in self._is_level:
            self._is_level[row[0]] = totals.is_level(row[0], block.frame)
        return not self._is_level[row[0]]

    def _is_text(self, row: Row, block: CellBlock, *, is_detached: bool) -> bool:
        """A title or footer line. A damaged row is none, so that it is reported and not dropped."""
        first, value_count = row[0], self._count_values(row)
        if not any(row) or totals.is_statistic(first, block.frame):
            return True
        is_complete = len(row) >= self._min_width
        is_prose = is_detached or " " in first or ":" in first
        if not self._starts_with_value:
            has_cells = value_count > 0 or (count_used_cells(row) > 1 and not is_detached)
            return is_prose and not is_value(first) and not (is_complete and has_cells)
        if not is_word(first, self._markers) or value_count > 1:
            return False
        if value_count and is_complete:
            return is_detached or ":" in first
        return is_prose or (not value_count and len(self.layout.names) > 1)

    def _check_widths(self, block: CellBlock) -> None:
        width = len(self.layout.names)
        is_invalid = block.widths < self._min_width
        for column in block.frame.get_columns()[width:]:
            is_filled = (column.str.strip_chars().fill_null("") != "").to_numpy()
            # In a sheet, all rows extend to a remark that stands beside the table.
            if is_filled.any() and len(is_filled) > 1 and (block.widths == len(self.header)).all():
                self._has_side_cells = True
            else:
                is_invalid |= is_filled
        for index in np.flatnonzero(is_invalid).tolist():
            line, remedy = block.line_numbers[index], "a cell that holds the separator needs quotes"
            if not self.layout.value_indices and line > HEAD_ROWS:
                remedy += f". The data must start within {HEAD_ROWS} lines, the limit"
            if any(row := block.list_rows(slice(index, index + 1))[0]):
                raise InputError(
                    f"{self._source}, {self._line_unit} {line} has "
                    f"{format_count(len(row), 'cell')} where the table has "
                    f"{format_count(width, 'column')}: {format_list(row, 6)}. Correct it; {remedy}."
                )

    def _create_notes(self) -> tuple[str, ...]:
        prefix, unit, notes = f"{self._source}: left out", self._line_unit, []
        if lines := self._skipped_lines:
            listed = ", ".join(map(str, sorted(lines)[:8])) + ", ..." * (len(lines) > 8)
            plural = "s" * (len(lines) > 1)
            notes.append(f"{prefix} {unit}{plural} {listed}: titles, comments, totals or footers.")
        if self._has_side_cells:
            notes.append(f"{prefix} unnamed cells to the right of the table.")
        if self._second_table_line:
            notes.append(f"{prefix} a second table, from {unit} {self._second_table_line} on.")
        return tuple(notes)
