"""Tables as CSV, as Markdown and as formatted cells."""

import re
from typing import Any, BinaryIO

import polars as pl

FORMULA_START = r"^(\s*[=+@\t\r-])"
CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
PLAIN_TEXT, PLAIN_NUMBER = re.compile(r'\w[^,"\x00-\x1f\x7f-\x9f]*'), re.compile(r"-?[\d.]+")
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
PRECISE_COLUMNS = ("objective",)


def write_csv(frame: pl.DataFrame, file: BinaryIO, *, header: bool = True) -> None:
    """Write `frame` as CSV that is safe to open in a spreadsheet or to print in a terminal.

    Text that would be a formula gets a leading apostrophe, and control characters are replaced.
    """
    if frame.height == 1 and not header and all(map(_is_plain_cell, cells := frame.row(0))):
        # A stream's row does not wait for Polars' queries, which take 0.7 ms.
        file.write(f"{','.join('' if cell is None else str(cell) for cell in cells)}\n".encode())
        return
    text = pl.col(pl.String)
    needs_guard = text.str.contains(f"{CONTROL}|{FORMULA_START}").any()
    if any(column.item() for column in frame.select(needs_guard)):  # an eighth of the guard's time
        guarded = text.str.replace_all(CONTROL, "�").str.replace(FORMULA_START, "'$1")
        frame = frame.with_columns(
            pl.when(text.str.contains(NUMBER)).then(text).otherwise(guarded).name.keep()
        )
    frame.write_csv(file, include_header=header)


def _is_plain_cell(cell: object) -> bool:
    """Whether `cell` needs no guard and no quotes, and Python formats it as Polars does."""
    pattern = PLAIN_TEXT if isinstance(cell, str) else PLAIN_NUMBER
    return cell is None or bool(pattern.fullmatch(str(cell)))


def strip_formula_guards(frame: pl.DataFrame) -> pl.DataFrame:
    """Remove the apostrophes that `write_csv` has added."""
    return frame.with_columns(pl.col(pl.String).str.replace("^'" + FORMULA_START[1:], "$1"))


def format_cell(value: Any, column: str = "") -> str:
    """Return `value` for display, with the precision that suits `column`."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and 1000 <= abs(value) < 1e9:
        return f"{value:.0f}"
    if isinstance(value, float):
        return f"{value:.8f}" if column in PRECISE_COLUMNS and value > 1e-4 else f"{value:.4g}"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def format_markdown(frame: pl.DataFrame) -> str:
    """Return `frame` as a Markdown table, in which every cell is literal text."""
    cells = (map(format_cell, row, frame.columns, strict=True) for row in frame.iter_rows())
    rows = [[*map(escape_markdown, row)] for row in cells]
    return format_markdown_rows([*map(escape_markdown, frame.columns)], rows)


def format_markdown_rows(header: list[str], rows: list[list[str]]) -> str:
    """Return a Markdown table of cells that are already escaped."""
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def escape_markdown(text: str) -> str:
    """Return `text` on one line, without control characters and with its markup escaped."""
    printable = re.sub(CONTROL, "�", " ".join(text.split()))
    return re.sub(r"[\\`*\[\]<>|$~&]|\b_|_\b", r"\\\g<0>", printable)
