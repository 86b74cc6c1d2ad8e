"""Header detection in the first rows of delimited text or a sheet; docs/data.md has the rules."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import multimode

from ocsvm_cli import column_names
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.readers.cell_syntax import collect_missing_markers, is_number, is_value, is_word
from ocsvm_cli.readers.raw_table import create_column_names

type Row = list[str]

HEAD_ROWS = 300
"""The header and the first data row must lie within this many rows."""
SAMPLE_ROWS = 40
SAMPLE_COLUMNS = 30
_PERIOD = re.compile(r"[0-9][-/:][0-9]|^[A-Za-z]{3}|[0-9]M$")
"""Tells a heading such as `2024-01`, `09:30`, `Jan-24` or `3M` from a plain number."""
_FIELD_DIRECTIVES = ("#fields", "#fields:")
_UNIT = re.compile(r"[(\[].*[)\]]|[$€£¥%]|USD|EUR|°[CF]")


@dataclass(frozen=True)
class Layout:
    """Where a table starts, and what its columns are called."""

    names: list[str]
    header: Row
    """As the file has it; empty if it has none."""
    preamble: list[Row]
    """The rows above the data, with the header among them."""
    value_indices: list[int]
    """A sample of the columns that hold numbers or dates."""
    ticker: str | None = None


def is_comment(row: Row) -> bool:
    """Return whether `row` starts with `#` or `//`, unlike `#1001,2.5` or `#N/A`."""
    if not row[0].startswith(("#", "//")) or not is_word(row[0]):
        return False
    is_key = row[0][1:2].isalnum() and not row[0].endswith(":")
    return not (is_key and any(map(is_value, row[1:SAMPLE_COLUMNS])))


def has_values(row: Row) -> bool:
    """Return whether `row` holds a number or a date, and is no comment."""
    return any(map(is_value, [*row[:SAMPLE_COLUMNS], row[-1]])) and not is_comment(row)


def count_used_cells(row: Row) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index]), 0)


def detect_layout(source: str, rows: Sequence[Row], config: DataConfig) -> Layout:
    """Return the layout of the table whose first non-blank rows are `rows`."""
    if not any(map(any, rows)):
        raise InputError(f"{source} is empty.")
    markers = collect_missing_markers(config.gaps)
    # A row with all of `data.columns` is a header, and the rows above it are titles.
    top = next((i for i, row in enumerate(rows) if _has_names(row, config.columns)), -1)
    sample = [row for row in rows[top + 1 :] if has_values(row)][-SAMPLE_ROWS:]
    if not sample or (len(rows) > SAMPLE_ROWS and not any(map(has_values, rows[-SAMPLE_ROWS:]))):
        return _create_text_layout(source, rows, top, config)
    width = max(multimode(map(len, sample)))
    sample = [row for row in sample if len(row) == width]
    indices = [
        index
        for index in sorted({*range(min(width, SAMPLE_COLUMNS)), width - 1})
        if sum(is_value(row[index]) for row in sample)
        >= max(1, sum(is_word(row[index], markers) for row in sample))
    ]
    used_width = max(multimode(map(count_used_cells, sample)))
    starts = (i for i, row in enumerate(rows) if _is_data_row(row, indices, used_width, markers))
    start = next((index for index in starts if index > top), max(top + 1, min(1, len(rows) - 1)))
    header_index = _find_header(rows[:start], top, used_width, sample)
    if header_index is None and (config.header or _is_numeric_header(rows[start:], indices)):
        header_index = start
    if header_index is None or config.header is False:
        names = create_column_names(source, [""] * max(map(count_used_cells, sample)))
        return Layout(names, [], list(rows[:start]), indices)
    start = header_index + 1
    while start < len(rows) and _is_subheader(rows[start], indices, markers):
        start += 1
    sample = [row for row in sample if row is not rows[header_index]]
    header = _align_header(_remove_comment_prefix(rows[header_index]), sample)
    neighbours = [*rows[:header_index][-1:], *rows[header_index + 1 : start]]
    merged = (merge_ticker_header(header, row) for row in neighbours)
    header, ticker = next(filter(None, merged), (_rename_duplicates(header, neighbours), None))
    indices = [index for index in indices if index < len(header)]
    names = create_column_names(source, header)
    return Layout(names, rows[header_index], list(rows[:start]), indices, ticker)


def _has_names(row: Row, names: Sequence[str]) -> bool:
    """Return whether `row` has all `names`. Small numbers alone could also be a data row."""
    if not names or not {*map(str.casefold, names)} <= {*map(str.casefold, row)}:
        return False
    return any(map(is_word, row)) or any(len(name) > 2 or not name.isdecimal() for name in names)


def _create_text_layout(source: str, rows: Sequence[Row], top: int, config: DataConfig) -> Layout:
    """Without numbers or dates, the header is the first row of the most frequent width."""
    width = max(multimode(map(len, rows)))
    is_prose = width == 1 and 2 * len({row[0] for row in rows}) > len(rows)  # levels would repeat
    if len(rows) == HEAD_ROWS and (is_prose or is_comment(rows[-1])):
        raise InputError(
            f"{source} has no data in its first {HEAD_ROWS} lines, the limit. If those lines are "
            "data, separate their cells with one character, and name it with data.separator."
        )
    if config.header is False:
        return Layout(create_column_names(source, [""] * width), [], [], [])
    starts = (i for i, row in enumerate(rows) if len(row) == width and all(row[1:]))
    start = top if top >= 0 else next(starts, 0)
    header, preamble = rows[start], list(rows[: start + 1])
    return Layout(create_column_names(source, header), header, preamble, [])


def _is_data_row(row: Row, indices: list[int], min_width: int, markers: frozenset[str]) -> bool:
    """A title such as `Year,2021` has values too, but also a word, or too few cells."""
    cells = [row[index] for index in indices if index < len(row)]
    if is_comment(row) or len(row) < min_width or (count_used_cells(row) == 1 and min_width > 2):
        return False
    return any(map(is_value, cells)) and not any(is_word(cell, markers) for cell in cells)


def _find_header(rows: Sequence[Row], top: int, width: int, sample: list[Row]) -> int | None:
    """Return the index of the row that names the most columns; units follow the names.

    A cell that recurs in its column in `sample`, the data, is a level and no name.
    """
    ranks = {}
    for index, row in list(enumerate(rows))[max(top, 0) :]:
        if row[0].lower() in _FIELD_DIRECTIVES:
            return index
        cells = _remove_comment_prefix(row)
        name_count = sum(map(bool, cells)) + (cells[0] == "")
        if name_count < min(width, 2) or not any(map(is_word, cells)):
            continue
        if 2 * name_count >= width or len(cells) >= width:
            known_count = sum(map(column_names.is_known_name, row[:SAMPLE_COLUMNS]))
            word_count = sum(is_word(c) and c[0] not in "([" and c[-1] != ":" for c in row[:width])
            level_count = sum(
                is_word(cell) and sum(other[i : i + 1] == [cell] for other in sample) > 1
                for i, cell in enumerate(row[:SAMPLE_COLUMNS])
            )
            score = word_count + known_count + (row[0] == "") - level_count - has_values(row)
            ranks[index] = (not is_comment(row), score, known_count, len(set(row)))
    best = [index for index, rank in ranks.items() if rank == max(ranks.values())]
    if width > 2 and best and best[-1] - 1 in best:
        return best[-2]
    return best[-1] if best else top if top >= 0 else None


def _is_numeric_header(rows: Sequence[Row], indices: list[int]) -> bool:
    """Return whether the first row has periods or a range of integers as names."""
    numbers = [cell for cell in rows[0] if is_value(cell)]
    below = [row[i] for row in rows[1:SAMPLE_ROWS] for i in indices if i < len(row) and row[i]]
    if len(numbers) > 1 and len(below) >= SAMPLE_ROWS and all(map(_PERIOD.search, numbers)):
        return not any(map(_PERIOD.search, below))
    is_range = bool(numbers) and numbers == [str(number) for number in range(len(numbers))]
    has_floats = any("." in cell for row in rows[1:5] for cell in row)
    if is_range or len(rows) < SAMPLE_ROWS // 4 or not all(map(str.isdecimal, numbers)):
        return is_range and len(rows) > 1 and (len(numbers) > 3 or has_floats)
    steps = {int(after) - int(before) for before, after in pairwise(numbers)}
    return len(numbers) > 2 and len(steps) == 1 and steps != {0} and len(numbers[0]) > 2


def _remove_comment_prefix(row: Row) -> Row:
    """NumPy, Zeek and W3C logs write the header as a comment."""
    name = row[0].lstrip("#/ ")
    if row[0].lower() in _FIELD_DIRECTIVES and len(row) > 1:
        return row[1:]
    return [name, *row[1:]] if name and is_comment(row) else row


def _is_subheader(row: Row, indices: list[int], markers: frozenset[str]) -> bool:
    """Units, tickers or dashes. One word among missing values is data, and an error later."""
    is_named = column_names.normalize_name(row[0]) in column_names.TICKERS | column_names.DATES
    if is_named or is_comment(row) or not "".join(row).strip("-=+:"):
        return True
    cells = [row[index] for index in indices if index < len(row)]
    words = [cell for cell in cells if is_word(cell, markers)]
    return (len(words) > 1 or any(map(_UNIT.fullmatch, words))) and not any(map(is_value, cells))


def _align_header(header: Row, sample: list[Row]) -> Row:
    """Adjust for NumPy's `#`, a timestamp split at its space, R's row names and trailing cells."""
    width = max(map(count_used_cells, sample), default=0)
    if header[0] == "#" and len(header) == width + 1:
        return header[1:]
    if len(header) == width - 1 and all(re.fullmatch(r"[0-9]+:[0-9:.]+", r[1]) for r in sample):
        return [header[0], "time of day", *header[1:]]
    keys = [row[0] for row in sample]
    if len(header) == width - 1 and len(set(keys)) == len(keys) > 1:
        is_index = all(key.isdecimal() and len(key) < 10 for key in keys)
        if int(keys[-1]) - int(keys[0]) == len(keys) - 1 if is_index else not is_number(keys[0]):
            return ["", *header]
    return header[: max(count_used_cells(header), width)]


def _rename_duplicates(header: Row, neighbours: list[Row]) -> Row:
    """Prefix each repeated name with its cell in a second header row, if that makes it unique."""
    counts = Counter(filter(None, header))
    for row in neighbours:
        # A merged cell has its text in its first column only.
        groups: Iterable[str] = accumulate(row + [""] * len(header), lambda a, b: b or a)
        names = [f"{g}.{n}" if counts[n] > 1 else n for n, g in zip(header, groups, strict=False)]
        if len(set(filter(None, names))) == counts.total():
            return names
    return header


def merge_ticker_header(header: Row, other: Row) -> tuple[Row, str | None] | None:
    """Return the names and the single ticker of yfinance's two header rows, else None."""
    fields, tickers = header[1:], other[1 : len(header)]
    titles = {column_names.normalize_name(row[0]) for row in (header, other)}
    has_tickers = titles & column_names.TICKERS or len(set(header)) < len(header)
    if not has_tickers or len(tickers) < len(fields) or not all(tickers):
        return None
    is_price_row = [
        all(column_names.parse_price_name(cell).role for cell in row) for row in (fields, tickers)
    ]
    if is_price_row[0] == is_price_row[1]:
        return None
    if is_price_row[1]:
        fields, tickers = tickers, fields
    if len(set(tickers)) == 1:
        return ["Date", *fields], tickers[0]
    return ["Date", *map("{}.{}".format, tickers, fields, strict=True)], None
