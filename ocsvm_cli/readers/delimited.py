"""Delimited text and the rows of an ARFF file, parsed by Polars one chunk at a time."""

import csv
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, product, starmap
from typing import Any

import numpy as np
import polars as pl

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.readers.cell_syntax import is_number
from ocsvm_cli.readers.layout import HEAD_ROWS
from ocsvm_cli.readers.raw_table import RawTable, TextChunk, check_size, create_column_names
from ocsvm_cli.readers.row_filter import CellBlock, RowFilter

SEPARATORS = {"comma": ",", "tab": "\t", "semicolon": ";", "pipe": "|", "space": " "}
MAX_EXTRA_CELLS = 32
"""Cells of a row that are parsed beyond the table's width."""
_RAGGED = {"truncate_ragged_lines": True, "missing_columns": "insert", "extra_columns": "ignore"}
_ROW_END = "\x1f"
"""Appended to each line as a last cell, since Polars pads a short row without an error."""
_ONE_QUANTITY = re.compile(r"[-+]?[\d.]+ [^\d\s,;|]+")
_ARFF_ATTRIBUTE = r"""(?im)^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))\s*(\{?)"""
_ARFF_COMMENT = re.compile(r"""(?m)^((?:[^'"%\n]|(?<=\S)%|'[^'\n]*'|"[^"\n]*")*+)%.*""")


class DelimitedReader(RowFilter):
    """Reads the chunks of one file, with the separator and layout of the chunk `first`."""

    def __init__(self, source: str, first: str, config: DataConfig, stored: str | None) -> None:
        """`stored` names the separator of the training file."""
        lines = first.split("\n", HEAD_ROWS)[:HEAD_ROWS]
        name = config.separator or _detect_separator(lines, stored, config.columns)
        self.separator = SEPARATORS[name]
        head = _normalize_quotes(source, first[: 2 * sum(map(len, lines)) + 999], self.separator)
        rows = head.split(b"\n", HEAD_ROWS)[:HEAD_ROWS]
        width = max(row.count(self.separator.encode()) for row in rows) + 1
        check_size(source, 1, width)
        raw = RawTable(source, {}, np.arange(0), f"{name}-separated text", "line", separator=name)
        super().__init__(raw, _split_cells(head, self.separator, width), config)

    def split_chunk(self, chunk: TextChunk) -> CellBlock:
        """Return the cells of `chunk`. Thread-safe."""
        names = self.layout.names
        floats = self.template.float_columns
        start = chunk.lines.start
        content = _normalize_quotes(self.template.source, chunk.text, self.separator, start)
        if floats:
            types = [pl.Float64 if name in floats else pl.String for name in names]
            # Faster, and valid if there is a row for each line and no row is short.
            with suppress(pl.exceptions.PolarsError):
                frame = _parse_csv(content, self.separator, types)
                if len(frame) == len(chunk.lines) and not frame[:, -1].has_nulls():
                    widths = np.full(len(frame), len(names))
                    return CellBlock(frame, widths, np.arange(len(frame)) + start)
        return _split_cells(content, self.separator, len(names), start)

    def read_chunks(self, chunks: Iterator[TextChunk]) -> Iterator[RawTable]:
        """Yield a raw table for each chunk, while the next chunks are split."""
        first = next(chunks)
        yield self.create_table(self.split_chunk(first), first.end)
        with ThreadPoolExecutor(2) as executor:
            blocks = executor.map(lambda c: (self.split_chunk(c), c.end), chunks, buffersize=2)
            yield from starmap(self.create_table, blocks)


def read_arff(source: str, chunks: Iterator[TextChunk]) -> Iterator[RawTable]:
    """Yield a raw table for each chunk of the @data section. A nominal attribute is a category.

    `scipy.io.arff` rejects string attributes and non-ASCII levels.
    """
    header, *data = re.split(r"(?im)^[ \t]*@data[ \t]*$", next(chunks).text, maxsplit=1)
    attributes = re.findall(_ARFF_ATTRIBUTE, header)
    names = create_column_names(source, ["".join(groups[:3]) for groups in attributes])
    nominal = {name for name, groups in zip(names, attributes, strict=True) if groups[3]}
    if not data or not names or data[0].lstrip().startswith("{"):
        raise InputError(f"{source}: ARFF needs @attribute lines and dense rows below @data.")
    quote = "'" if "'" in data[0] else '"'
    later_chunks = ((chunk.text, chunk.lines.start) for chunk in chunks)
    for chunk, first_line in chain([(data[0], header.count("\n") + 1)], later_chunks):
        text = chunk.replace(f"\\{quote}", 2 * quote)
        if "%" in text:
            text = _ARFF_COMMENT.sub(r"\1", text)
        text = re.sub(r"(?m)[ \t]+$", "", text)
        separator = "\t" if text.count("\t") > text.count(",") else ","
        text = re.sub(f",[ \t]+{quote}", f",{quote}", text)
        block = _split_cells(text.encode(), separator, len(names), first_line, quote)
        for line in block.line_numbers[block.widths != len(names)][:1]:
            raise InputError(f"{source}, line {line} does not have {len(names)} attributes.")
        columns, lines = dict(zip(names, block.frame, strict=False)), block.line_numbers
        yield RawTable(source, columns, lines, "ARFF", "line", decimal="point", categories=nominal)


def _parse_csv(
    content: bytes, separator: str, types: Sequence[type[pl.DataType]], **options: Any
) -> pl.DataFrame:
    schema = {str(index): dtype for index, dtype in enumerate(types)}
    return pl.read_csv(content, has_header=False, separator=separator, schema=schema, **options)


def _normalize_quotes(
    source: str, text: str, separator: str, first_line: int | None = None
) -> bytes:
    """Return `text` in UTF-8 and as RFC 4180 has it: quotes only around a cell, and unpadded.

    An unclosed quote is an error if `first_line` is given; else `text` is a truncated sample.
    """
    if separator == " ":
        cells = pl.Series([text]).str.replace_all(r"(?m)^[ \t]+|[ \t]+$", "")
        text = cells.str.replace_all(r"[ \t]{2,}|\t", " ").item()
    if b'"' not in (content := text.encode()):
        return content
    codes = np.frombuffer(content, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    neighbours = codes.take(np.append(quotes[::2] - 1, quotes[1::2] + 1), mode="clip").tobytes()
    if len(quotes) % 2 == 0 and not neighbours.translate(None, f'{separator}\n"'.encode()):
        return content
    boundary = rf"\x{ord(separator):02x}\n"

    def quote_cell(match: re.Match[str]) -> str:
        if match[1] is None and first_line and re.fullmatch(' *"[^"]*', match[0]):
            line = first_line + text.count("\n", 0, match.start())
            raise InputError(f"{source}, line {line}: a quote is opened and never closed.")
        return match[1] or '"{}"'.format(match[0].replace('"', '""'))

    valid, invalid = rf' *("(?:[^"]|"")*+") *?(?![^{boundary}])', f'[^"{boundary}]*+"[^{boundary}]*'
    return re.sub(f"(?<![^{boundary}])(?:{valid}|{invalid})", quote_cell, text).encode()


def _split_cells(
    original: bytes, separator: str, width: int, first_line: int = 1, quote: str = '"'
) -> CellBlock:
    """Parse the UTF-8 text `original`, mostly rows of `width` cells, and drop its blank lines."""
    suffix = f"{separator}{_ROW_END}\n"
    original += b"" if original.endswith(b"\n") else b"\n"
    content = original.replace(b"\n", suffix.encode())
    for column_count in (width + 1, width + MAX_EXTRA_CELLS):
        types = [pl.String] * column_count
        frame = _parse_csv(content, separator, types, quote_char=quote, **_RAGGED)
        widths = np.where(frame[:, width].eq_missing(_ROW_END).to_numpy(), width, 0)
        if len(irregular := np.flatnonzero(widths == 0)):
            is_end = frame[irregular].select(pl.all().eq_missing(_ROW_END)).to_numpy()
            widths[irregular] = np.where(is_end.any(axis=1), is_end.argmax(axis=1), column_count)
        if widths.max() < column_count:
            break
    line_numbers = np.arange(len(frame)) + first_line
    if len(frame) < (len(content) - len(original)) // 2:  # a quoted cell has a line break
        breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)))
        line_numbers[1:] += np.cumsum(breaks.to_series().to_numpy()[:-1], dtype=np.intp)
        frame = frame.select(pl.all().str.replace_all(suffix, "\n", literal=True))
    frame = frame[:, : max(width, widths.max())]
    if len(irregular):
        frame = frame.select(pl.all().replace(_ROW_END, None))
    block = CellBlock(frame, widths, line_numbers)
    if widths.min() > 1:
        return block
    has_text = frame[:, 0].str.contains(r"\S").fill_null(False).to_numpy()
    return block.select_rows(np.flatnonzero((widths > 1) | has_text))


def _detect_separator(lines: list[str], stored: str | None, expected: Sequence[str]) -> str:
    """Return the stored separator if it gives the header, else what `csv.Sniffer` finds."""
    if stored and len(cells := lines[0].split(SEPARATORS[stored])) > 1 and {*cells} >= {*expected}:
        return stored
    lines = [re.sub(r'"[^"]*"|["\']', "x", line) for line in lines if line.strip()]
    if "," in "".join(lines) and "," not in lines[0] and all(map(is_number, lines[1:])):
        return "semicolon"  # one column with decimal commas
    lines = [re.sub(" +", " ", line.strip(" ")) for line in lines]
    if lines[1:] and " " not in lines[0] and all(map(_ONE_QUANTITY.fullmatch, lines[1:])):
        return "comma"  # one column, whose space comes before a unit
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;|,")
    # Titles lower the consistency that the sniffer requires, and timestamps hold spaces.
    for candidates, sample in product(("\t;|,", " "), (lines, lines[len(lines) // 2 :])):
        with suppress(csv.Error):
            separator = sniffer.sniff("\n".join(sample), candidates).delimiter
            return next(name for name in SEPARATORS if SEPARATORS[name] == separator)
    names = ("comma", "tab", "semicolon", "pipe")
    return max(names, key=lambda name: sum(SEPARATORS[name] in line for line in lines))
