"""Laying out a table as lines that fit a terminal's width."""

import re
from collections.abc import Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ocsvm_cli.formatting import escape_control_characters

MAX_UNWRAPPED_WIDTH = 25
"""Cells up to this width, such as numbers and timestamps, are never wrapped."""
MIN_WRAPPED_WIDTH = 20
MIN_REASON_WIDTH, COLUMN_SPACING, INDENT = 60, 2, "    "
NUMERIC_CELL = re.compile(r"$|[-+]?\d[\d.,e+%× ±-]*$")

type Column = Sequence[str]
"""A heading, and then a cell for each row."""


def render_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], console: Console
) -> list[str]:
    """Return the lines of a table, none wider than `console`.

    Headings and long texts wrap. Columns that still do not fit continue in a second block.
    """
    columns: list[Column] = [
        list(map(escape_control_characters, column)) for column in zip(headings, *rows, strict=True)
    ]
    # Where other columns leave a reason too little width, it gets lines of its own below its row.
    if headings[1:] and headings[-1] == "reason" and rows:
        *others, reasons = columns
        free_width = console.width - sum(_measure_texts(c) + COLUMN_SPACING for c in others)
        is_narrow = free_width < min(_measure_texts(reasons), MIN_REASON_WIDTH)
        if is_narrow and _compute_free_width(others, console) >= 0:
            lines = _render_block(others, console)
            header = lines[: -len(rows)]
            if all(_measure_texts(column) <= MAX_UNWRAPPED_WIDTH for column in others):
                return header + [
                    text
                    for line, reason in zip(lines[-len(rows) :], reasons[1:], strict=True)
                    for text in (line, *wrap_text(reason, console, INDENT))
                ]
    blocks = [_render_block(block, console) for block in _split_columns(columns, console)]
    return [line for block in blocks for line in ("", *block)][1:]


def wrap_text(text: str, console: Console, indent: str = "") -> list[str]:
    """Return the lines of `text`, broken between words to fit `console`."""
    lines = Text(text).wrap(console, max(console.width - len(indent), 1))
    return [indent + line.plain.rstrip() for line in lines if line.plain]


def _measure_texts(texts: Sequence[str]) -> int:
    return max(map(cell_len, texts), default=0)


def _compute_min_width(column: Column) -> int:
    width = _measure_texts([*column[0].split(), *column[1:]])
    return width if width <= MAX_UNWRAPPED_WIDTH else MIN_WRAPPED_WIDTH


def _compute_free_width(columns: Sequence[Column], console: Console) -> int:
    return console.width - sum(_compute_min_width(c) + COLUMN_SPACING for c in columns) + 1


def _split_columns(columns: list[Column], console: Console) -> Iterator[list[Column]]:
    """Yield blocks of columns that fit `console`. Each starts with those that identify a row."""
    key_count = 2 if columns[1:] and columns[1][0] in ("kind", "date", "start") else 1
    block = columns[: key_count + 1]
    for column in columns[key_count + 1 :]:
        if _compute_free_width([*block, column], console) < 0:
            yield block
            block = columns[:key_count]
        block.append(column)
    yield block


def _allocate_widths(columns: Sequence[Column], console: Console) -> list[int]:
    """Return each column's minimum width, with the free width given to cells, then headings."""
    widths = list(map(_compute_min_width, columns))
    free_width = _compute_free_width(columns, console)
    for texts in (slice(1, None), slice(1)):
        for index, column in enumerate(columns):
            extra_width = max(min(_measure_texts(column[texts]) - widths[index], free_width), 0)
            widths[index] += extra_width
            free_width -= extra_width
    return widths


def _render_block(columns: Sequence[Column], console: Console) -> list[str]:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for (heading, *cells), width in zip(columns, _allocate_widths(columns, console), strict=True):
        is_numeric = all(map(NUMERIC_CELL.match, cells))
        table.add_column(
            Text(heading), justify="right" if is_numeric else "left", overflow="fold", width=width
        )
    for row in list(zip(*columns, strict=True))[1:]:
        table.add_row(*map(Text, row))
    with console.capture() as capture:
        console.print(table, crop=False)
    return [line.rstrip() for line in capture.get().splitlines()]
