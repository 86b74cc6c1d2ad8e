"""Separates data rows from the comments, repeated headers, totals and footers among them."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Ints, RowArrays
from ocsvm_cli.column_names import FREE_TEXT, normalize_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_count, format_list
from ocsvm_cli.readers.cell_syntax import collect_missing_markers, is_value, is_word
from ocsvm_cli.readers.layout import HEAD_ROWS, Row, count_used_cells, detect_layout, is_comment
from ocsvm_cli.readers.raw_table import ChunkEnd, RawTable

FOOTER_ROWS = 50
"""The last rows of a block are all classified; of the others, only the irregular ones."""
MIN_LEVEL_ROWS = 5
MIN_SUMMED_ROWS, MAX_SUMMED_ROWS = 5, 20_000
"""Fewer rows may add up to the next by chance; the maximum bounds the time of the test."""
_TOTAL_WORDS = (
    "(?:grand |sub-? ?)?totals?|sum|(?:zwischen)?summe|(?:gesamt)?ergebnis|gesamt|[合小总]计"
)
_TOTAL = re.compile(rf"(?i)(?:(?:{_TOTAL_WORDS})\b:? ?(.*)|(.*) (?:{_TOTAL_WORDS}):?)")
"""Matches a total's label; a group is the name of what it sums, as in `East Total`."""
_STATISTIC = re.compile(
    r"(?i)(?:total|sum|mean|average|avg|median|m(?:in|ax)(?:imum)?|std?\.? ?(?:dev)?|count|"
    r"mittelwert)\W?"
)
_VALUE_START = r"^[^\p{L}#/]*[0-9]|^(?:[A-Za-z]+[ ,.]+){1,2}[0-9][0-9]?[ ,a-z]"


@dataclass(frozen=True)
class CellBlock(RowArrays):
    """Non-blank rows as a frame, with each row's cell count and line number."""

    frame: pl.DataFrame
    widths: Ints
    line_numbers: Ints

    def list_rows(self, indices: Ints | slice) -> list[Row]:
        """Return the selected rows as lists of stripped cells."""
        rows = zip(self.frame[indices].rows(), self.widths[indices].tolist(), strict=True)
        return [
            ["" if cell is None else str(cell).strip() for cell in row[:width]]
            for row, width in rows
        ]


class RowFilter:
    """Turns the successive blocks of one file into raw tables, under the first block's layout."""

    def __init__(self, template: RawTable, head: CellBlock, config: DataConfig) -> None:
        """`template` has no rows, and describes the file."""
        rows = head.list_rows(slice(HEAD_ROWS))
        self.layout = layout = detect_layout(template.source, rows, config)
        self.template = replace(template, has_header=bool(layout.header), ticker=layout.ticker)
        self._markers = collect_missing_markers(config.gaps)
        preamble = dict(zip(head.line_numbers.tolist(), layout.preamble, strict=False))
        self._last_preamble_line = max(preamble, default=0)
        self._skipped_lines = [
            line for line, row in preamble.items() if any(row) and row is not layout.header
        ]
        # Loggers omit a last cell for comments where it is empty.
        self._min_width = len(layout.names) - (normalize_name(layout.names[-1]) in FREE_TEXT)
        self._starts_with_value = layout.value_indices[:1] == [0]
        self._is_level: dict[str, bool] = {}
        self._omissions: set[str] = set()
        self._has_ended = False

    def create_table(self, block: CellBlock, end: ChunkEnd) -> RawTable:
        """Return the data rows of `block`. A stream has no totals, footer or second table."""
        start = 0
        if end != "stream":  # `LineReader` removes a stream's header, which a rotated file may lack
            start = int(np.searchsorted(block.line_numbers, self._last_preamble_line, "right"))
        block = block.select_rows(slice(start, 0 if self._has_ended else None))
        if len(kept := self._select_rows(block, end)) < len(block.widths):
            block = block.select_rows(kept)
        if end == "file" and self._has_grand_total(block.frame):
            self._skipped_lines.append(block.line_numbers[-1])
            block = block.select_rows(slice(-1))
        self._check_widths(block)
        omissions = sorted(self._omissions)
        if lines := sorted(self._skipped_lines):
            listed = ", ".join(map(str, lines[:8])) + ", ..." * (len(lines) > 8)
            unit = self.template.line_unit + "s" * (len(lines) > 1)
            omissions.insert(0, f"{unit} {listed}: titles, comments, totals or footers")
        notes = tuple(f"{self.template.source}: left out {omission}." for omission in omissions)
        columns = dict(zip(self.layout.names, block.frame, strict=False))
        return replace(self.template, columns=columns, line_numbers=block.line_numbers, notes=notes)

    def _find_irregular_rows(self, block: CellBlock) -> Ints:
        first = block.frame[:, 0]
        if first.dtype != pl.String:
            is_irregular = first.is_null()
        elif not self._starts_with_value:
            is_irregular = first.str.contains(f"(?i)^ *(?:#|//)|{_TOTAL_WORDS}")
            is_irregular |= first.str.strip_chars().is_in([row[0] for row in self.layout.preamble])
        elif (is_irregular := ~first.is_between(pl.lit("0"), pl.lit(":"))).any():
            is_irregular = ~first.str.contains(_VALUE_START) & ~first.is_in(["NA", "NaN", "nan"])
        mask = is_irregular.fill_null(block.frame[:, -1].is_null()).to_numpy(writable=True)
        if self.layout.header[:1] == [""]:  # a repeated header, as of InfluxDB's blocks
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
                self._has_ended = True
                unit = self.template.line_unit
                self._omissions.add(f"a second table, from {unit} {title_line} on")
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
        return row == self.layout.header or (is_words and bool(self.layout.value_indices))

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
        match = _TOTAL.fullmatch(label := next(filter(None, row), ""))
        if not match or self._starts_with_value:
            return bool(match)
        if label.islower():
            return False
        if group := match[1] or match[2]:
            return group in block.frame.row(max(index - 1, 0))
        if label not in self._is_level:  # a level of a category recurs, and sums no group
            rows = (block.frame[:, 0].cast(pl.String).str.strip_chars() == label).arg_true()
            groups = (block.frame[start + 1 : stop + 1] for start, stop in pairwise(rows[:3]))
            recurs = label.lower() in ("total", "sum") and len(rows) >= MIN_LEVEL_ROWS
            self._is_level[label] = recurs and not any(_has_sum_row(group, 2) for group in groups)
        return not self._is_level[label]

    def _has_grand_total(self, frame: pl.DataFrame) -> bool:
        """Return whether the last row starts with no value, and sums a column."""
        if not MIN_SUMMED_ROWS < len(frame) <= MAX_SUMMED_ROWS or not self.layout.value_indices:
            return False
        if frame[:, 0].dtype != pl.String or is_value((frame[-1, 0] or "").strip()):
            return False
        min_count = max(MIN_SUMMED_ROWS, len(frame) // 2)
        return _has_sum_row(frame[:, self.layout.value_indices], min_count)

    def _is_text(self, row: Row, block: CellBlock, *, is_detached: bool) -> bool:
        """A title or footer line. A damaged row is none, so that it is reported and not dropped."""
        first, value_count = row[0], self._count_values(row)
        if not any(row) or (_STATISTIC.fullmatch(first) and (block.frame[:, 0] == first).sum() < 2):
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
            is_padded = len(is_filled) > 1 and (block.widths == len(self.layout.header)).all()
            if is_padded and is_filled.any():
                self._omissions.add("unnamed cells to the right of the table")
            else:
                is_invalid |= is_filled
        for index in np.flatnonzero(is_invalid).tolist():
            line, remedy = block.line_numbers[index], "a cell that holds the separator needs quotes"
            if not self.layout.value_indices and line > HEAD_ROWS:
                remedy += f". The data must start within {HEAD_ROWS} lines, the limit"
            if any(row := block.list_rows(slice(index, index + 1))[0]):
                raise InputError(
                    f"{self.template.source}, {self.template.line_unit} {line} has "
                    f"{format_count(len(row), 'cell')} where the table has "
                    f"{format_count(width, 'column')}: {format_list(row, 6)}. Correct it; {remedy}."
                )


def _has_sum_row(frame: pl.DataFrame, min_count: int) -> bool:
    """Return whether a column's last cell sums the others, of which `min_count` are nonzero."""
    digits = pl.all().cast(pl.String).str.replace_all("[^-0-9.,eE]", "")
    for thousands, mark in ((",", "."), (r"\.", ",")):
        numbers = digits.str.replace_all(thousands, "").str.replace(mark, ".", literal=True)
        values = frame.select(numbers.cast(pl.Float64, strict=False)).to_numpy()
        addends, last = np.where(np.isfinite(values[:-1]), values[:-1], 0), values[-1]
        with np.errstate(all="ignore"):
            is_sum = np.isclose(addends.sum(axis=0), last, rtol=1e-4, atol=0)
        # Addends of both signs may sum to an ordinary value by chance.
        is_sum &= np.abs(last) > np.abs(addends).max(axis=0, initial=0)
        if (is_sum & (np.count_nonzero(addends, axis=0) >= min_count)).any():
            return True
    return False
