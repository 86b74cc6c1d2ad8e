"""A file's cells before typing: the common output of every format's reader."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Ints, Texts
from ocsvm_cli.column_names import PRICES, find_name, generate_name, parse_price_name
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list, quote_text
from ocsvm_cli.readers.cell_syntax import MISSING_MARKERS, DecimalMark

SAMPLE_SIZE = 20
MAX_COLUMNS = 20_000
MAX_CELLS = 1_000_000_000
"""The maximum count of numbers held in memory from one file."""
MAX_TEXT_LENGTH = 256
"""The limit for an identifier, an entity or a group, which are stored at a fixed width."""

type ChunkEnd = Literal["file", "batch", "stream"]


class TextChunk(NamedTuple):
    """Whole lines of text, their line numbers, and whether they end the file."""

    text: str
    lines: range
    end: ChunkEnd


@dataclass(eq=False)
class RawTable:
    """A batch of rows. Each column is String, Float64 or integer; null is an empty cell."""

    source: str
    columns: dict[str, pl.Series]
    """A dict and no DataFrame, in which a name such as `*` or `^a$` would be a pattern."""
    line_numbers: Ints
    """The location of each row in the file, from 1, in units of `line_unit`."""
    format_name: str
    line_unit: str = "row"
    has_header: bool = True
    separator: str | None = None
    """Its name in `data.separator`, for delimited text."""
    decimal: DecimalMark | None = None
    """The mark that the format prescribes."""
    encoding: str | None = None
    ticker: str | None = None
    index_base: int | None = None
    notes: tuple[str, ...] = ()
    markers: frozenset[str] = MISSING_MARKERS
    """The cells that mean a missing value, in lower case."""
    categories: set[str] = field(default_factory=set)
    """The columns that the format declares as categorical."""
    durations: set[str] = field(default_factory=set)
    """The columns that the format declares as durations. They are in seconds."""
    keeps_empty_rows: bool = False
    """Whether a dated row without values stays a row, for a stream to answer."""
    float_columns: set[str] = field(default_factory=set)
    """Shared by a file's batches. A column that is added here may be Float64 in later ones."""

    def __len__(self) -> int:
        return len(self.line_numbers)

    def select_frame(self, names: Sequence[str]) -> pl.DataFrame:
        """Return the named columns as a frame with positional column names."""
        return pl.DataFrame({str(index): self.columns[name] for index, name in enumerate(names)})

    @cached_property
    def floats(self) -> dict[str, pl.Series]:
        """Each column cast to Float64: null for a cell that is no floating-point literal."""
        return {name: cells.cast(pl.Float64, strict=False) for name, cells in self.columns.items()}

    @cached_property
    def has_prices(self) -> bool:
        """Whether a column is named as a closing price."""
        return any(parse_price_name(name).role in PRICES for name in self.columns)

    def is_plain(self, name: str) -> bool:
        """Return whether every cell of a column is empty or a floating-point literal."""
        return self.floats[name].null_count() == self.columns[name].null_count()

    def get_text(self, name: str) -> pl.Series:
        """Return a column as stripped text, with "" for an empty cell."""
        if len(self) == 1:  # a Polars expression takes longer than one cell
            return map_cells(self.columns[name], str)
        return self.columns[name].cast(pl.String).str.strip_chars().fill_null("")

    def sample_cells(self, name: str) -> list[str]:
        """Return the first cells of a column that are not missing."""
        column = self.columns[name]
        cells = (column.drop_nulls() if column.has_nulls() else column).slice(0, SAMPLE_SIZE)
        return [text for cell in cells if (text := str(cell).strip()).lower() not in self.markers]

    def convert_to_texts(self, name: str) -> Texts:
        """Return a column as an array, with the same text for 7, 7.0 and a spreadsheet's '7."""
        texts = map_cells(self.columns[name], _normalize_key).to_list()
        if max(map(len, texts)) > MAX_TEXT_LENGTH:
            problem = f"the cell exceeds the limit of {MAX_TEXT_LENGTH} characters."
            raise self.create_cell_error(texts.index(max(texts, key=len)), name, problem)
        return np.array(texts)

    def create_cell_error(self, row_index: int, name: str, problem: str) -> InputError:
        """Return an error that names the file, the line and the column."""
        location = f"{self.source}, {self.line_unit} {self.line_numbers[row_index]}"
        return InputError(f"{location}, column {quote_text(name)}: {problem}")


def _normalize_key(cell: str) -> str:
    is_integer = cell.endswith(".0") and cell[:-2].removeprefix("-").isdecimal()
    return unicodedata.normalize("NFC", cell[:-2] if is_integer else cell.removeprefix("'"))


def map_cells(
    cells: pl.Series, convert: Callable[[str], object], dtype: type[pl.DataType] = pl.String
) -> pl.Series:
    """Return `convert` of each cell's stripped text. Texts that recur are converted once."""
    cells, sample_size = cells.cast(pl.String), min(len(cells), 100_000)
    is_distinct = len(cells) == 1 or 2 * cells[:sample_size].n_unique() > sample_size
    distinct = cells if is_distinct else cells.unique(maintain_order=True)
    values = pl.Series([convert((cell or "").strip()) for cell in distinct.to_list()], dtype=dtype)
    return values if is_distinct else cells.replace_strict(distinct, values, return_dtype=dtype)


def check_size(source: str, row_count: int, column_count: int) -> None:
    """Raise InputError if the shape exceeds MAX_COLUMNS or MAX_CELLS."""
    if column_count > MAX_COLUMNS:
        raise InputError(f"{source} has {column_count:,} columns; the limit is {MAX_COLUMNS:,}.")
    if row_count * column_count > MAX_CELLS:
        raise InputError(f"{source} exceeds the limit of {MAX_CELLS:,} cells. Split the file.")


def create_column_names(source: str, header: Sequence[str]) -> list[str]:
    """Return the header's names, with a generated name for each empty cell."""
    check_size(source, 1, len(header))
    names = [" ".join(cell.split()) or generate_name(index) for index, cell in enumerate(header)]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source} has more than one column called {format_list(duplicates)}. Rename one."
        )
    return names


def select_sheet(source: str, names: list[str], requested: str) -> str:
    """Return the sheet or array that `data.sheet` names."""
    if match := find_name(requested, names):
        return match
    raise InputError(f"data.sheet: {source} has {format_list(names, 20)}, but no {requested!r}.")


@contextmanager
def translate_errors(source: str, format_name: str) -> Iterator[None]:
    """Raise InputError for a library's failure: corrupt input causes many types, and panics."""
    try:
        yield
    except InputError, KeyboardInterrupt, SystemExit, GeneratorExit, MemoryError:
        raise
    except BaseException as error:
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(
            f"{source} cannot be read as {format_name}; it may be damaged or truncated ({cause})."
        ) from None
