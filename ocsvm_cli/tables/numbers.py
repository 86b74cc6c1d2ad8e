"""Cells to numbers and category codes. `parse_number` defines the syntax; Polars casts literals."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import compress
from statistics import mode

import numpy as np
import polars as pl
lazy import pint

from ocsvm_cli.arrays import Floats
from ocsvm_cli.column_names import is_duration
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.formatting import quote_text
from ocsvm_cli.readers import cell_syntax
from ocsvm_cli.readers.cell_syntax import NUMBER_PATTERNS, UNIT_PATTERN, DecimalMark, is_number
from ocsvm_cli.readers.raw_table import RawTable, map_cells
from ocsvm_cli.tables.schema import Column
from ocsvm_cli.tables.table import Levels

CODE_BYTES = 6
"""A 48-bit category code is exact in float64."""
MAX_MIXED_LEVELS = 12
"""A column of so few integers and words, such as 1, 2, 3 and `4+`, is a category."""
MIN_STATUS_COUNT = 3
"""A word that occurs this often among a series' readings is a status, and no typo."""
_KEYWORDS = {"true": 1.0, "false": 0.0, "wahr": 1.0, "falsch": 0.0}
_EXPONENTS = {"%": -2, "k": 3, "K": 3, "M": 6, "Mil": 6, "B": 9, "Bil": 9}
_NON_DIGITS = {"point": "[^0-9.]", "comma": "[^0-9,]"}
_NUMBERS = {mark: re.compile(pattern) for mark, pattern in NUMBER_PATTERNS.items()}
_QUANTITY = re.compile(r"(.*?[0-9](?: ?[kKM](?= ))?) ?((?:°|[^\W\d_])[\w/]{0,7})")
_HAS_UNIT = re.compile(rf"{UNIT_PATTERN}|[0-9][.,][0-9]+ [^\W\d_][\w/]{{1,7}}$")
"""A common unit; or, after a fraction and a space, any word of two letters or more."""
_ACCOUNTING_ZERO = re.compile(r"[$€£] *-|- *[$€£]")
_DURATION = re.compile(
    r"(?:(?:1900-01-)?([0-9]+)(?: days?,?)? )?(?:([0-9]+):)?([0-9]+):([0-9]{2}(?:\.[0-9]+)?)"
)
"""Days, hours, minutes and seconds. A spreadsheet gives a day or more as a date in 1900."""
_STATUS = re.compile(
    r"(?i)(?![-+.]?[0-9]).*(?<![a-z])(?:not?|bad|err(?:or)?|fail(?:ed|ure)?|fault|time ?out|"
    r"off(?:line)?|lost|invalid|unknown|unavailable|shut(?:down)?|down|stale|out of|"
    r"(?:ov|und)er ?range|disconnected|configure|created)(?![a-z])"
)
"""What a historian or a logger writes in place of a reading: `Bad Input`, `I/O Timeout`."""
_create_registry = cache(lambda: pint.UnitRegistry())


def _normalize_cell(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("μ", "µ")


@lru_cache(maxsize=256)
def _find_conversion(unit: str, target: str) -> tuple[float, float] | None:
    """Return the factor and the offset from `unit` to `target`, or None if there are none."""
    unit, target = (re.sub("^K(?=[Bb])", "k", name) for name in (unit, target))
    try:
        zero, one = _create_registry().Quantity(np.arange(2.0), unit).m_as(target).tolist()
    except pint.PintError, ValueError, AssertionError:  # the last two for a malformed unit
        return None
    return one - zero, zero


def _parse_digits(text: str, mark: DecimalMark) -> float | None:
    """Return a number with any sign, currency, grouping and scale, or None."""
    if not (match := _NUMBERS[mark].match(text)):
        if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
            return -np.inf if text[0] == "-" else np.inf
        return 0.0 if _ACCOUNTING_ZERO.fullmatch(text) else _KEYWORDS.get(text.lower())
    digits = re.sub(_NON_DIGITS[mark], "", match["digits"])
    exponent = match["exponent"] or f"e{_EXPONENTS.get(match['scale'], 0)}"
    value = float(digits.replace(",", ".") + exponent)
    return -value if re.search("[-−–(]|D[Rr]", match["prefix"] + match["suffix"]) else value


def parse_number(cell: str, column: Column, mark: DecimalMark) -> float | None:
    """Return `cell` in the unit of `column`, or None for a non-number."""
    text = _normalize_cell(cell)
    if ":" in text and is_duration(column.name) and (time := _DURATION.fullmatch(text)):
        days, hours, minutes, seconds = map(float, time.groups("0"))
        text = f"{((days * 24 + hours) * 60 + minutes) * 60 + seconds} s"
        mark = "point"
    quantity = _QUANTITY.fullmatch(text)
    if quantity and (value := _parse_digits(quantity[1], mark)) is not None:
        if quantity[2] == (column.unit or infer_unit([text])):
            return value
        if column.unit and (conversion := _find_conversion(quantity[2], column.unit)):
            return float(f"{value * conversion[0] + conversion[1]:.12g}")
    return _parse_digits(text, mark)


def infer_unit(cells: Iterable[str]) -> str | None:
    """Return the most frequent unit in `cells`. `12 DR` and `2.5 EUR` are numbers without one."""
    units = []
    for text in filter(_HAS_UNIT.search, map(_normalize_cell, cells)):
        if (quantity := _QUANTITY.fullmatch(text)) and not is_number(text):
            units.append(quantity[2])
    return mode(units) if units else None


def infer_column(raw: RawTable, name: str, preferred: str | None = None) -> Column:
    """Return a column as numbers with their unit; or as text, if words outweigh the numbers."""
    if name in raw.categories or raw.is_plain(name):
        return Column(name=name, type="category" if name in raw.categories else "number")
    text = raw.columns[name].drop_nulls()
    sample = text.gather_every(len(text) // 1000 + 1)
    cells = [cell for cell in map(str.strip, sample) if cell.lower() not in raw.markers]
    unit, counts = infer_unit(cells), Counter(cells)
    if unit and preferred not in (None, unit) and _find_conversion(unit, preferred):
        unit = preferred
    column = Column(name=name, unit=unit)
    words = [c for c in counts if all(parse_number(c, column, mark) is None for mark in _NUMBERS)]
    word_count = sum(counts[word] for word in words)
    has_few_levels = len(counts) <= min(MAX_MIXED_LEVELS, len(cells) / 5)
    is_mixed = has_few_levels and word_count > max(2, len(cells) / 20)
    is_numeric = 2 * word_count <= len(cells) or 2 * len(words) < len(counts)
    return column if is_numeric and not is_mixed else Column(name=name, type="text")


def find_status_words(raw: RawTable, name: str) -> tuple[str, ...]:
    """Return the cells without a digit that recur in a column of readings."""
    cells = raw.columns[name].filter(raw.floats[name].is_null()).cast(pl.String).str.strip_chars()
    counts = Counter(cells.filter(cells.str.contains(r"^\D*\pL\D*$")).str.to_lowercase())
    known = raw.markers | _KEYWORDS.keys()
    return tuple(word for word in counts if counts[word] >= MIN_STATUS_COUNT and word not in known)


def infer_decimal_marks(
    raw: RawTable, columns: Sequence[Column], config: DataConfig
) -> dict[str, DecimalMark]:
    """Return each text column's mark: from its cells, else the other columns', else `config`."""
    names = [column.name for column in columns if raw.columns[column.name].dtype == pl.String]
    has_commas = any(raw.columns[n].str.contains(",").any() for n in names if not raw.is_plain(n))
    if not has_commas and config.decimal != "comma" and raw.separator != "semicolon":
        return dict.fromkeys(names, "point")
    texts = {name: raw.get_text(name).str.replace(r" \pL.*$|[^0-9.,]+$", "") for name in names}
    evident = {name: mark for name in names if (mark := _find_evident_mark(texts[name]))}
    is_local = raw.separator not in (None, "comma") or raw.format_name.startswith("a workbook")
    default = raw.decimal or config.decimal or (None if evident or is_local else "point")
    if len(distinct := set(evident.values())) == 1:
        (default,) = distinct
    undecided = [name for name in names if default is None and name not in evident]
    for name in undecided:
        for index in texts[name].str.contains(r"^[^:]*[0-9][.,][0-9]{3}$").arg_true().head(1):
            cell = quote_text(texts[name][index])
            problem = f"{cell} is ambiguous: set data.decimal to point or comma."
            raise raw.create_cell_error(index, name, problem)
    return {name: evident.get(name, default) or "point" for name in names}


def _find_evident_mark(text: pl.Series) -> DecimalMark | None:
    is_point, is_comma = (text.str.contains(pattern) for pattern in NUMBER_PATTERNS.values())
    point_count, comma_count = (is_point & ~is_comma).sum(), (is_comma & ~is_point).sum()
    if comma_count > point_count:
        return "comma"
    return "point" if point_count else None


def parse_numbers(
    raw: RawTable, columns: list[Column], marks: dict[str, DecimalMark], marker_counts: Counter[str]
) -> dict[str, Floats]:
    """Return `columns` with NaN for missing values, whose cells are added to `marker_counts`."""
    arrays, codes = {}, _list_numeric_markers(raw.markers)
    for column in columns:
        name = column.name
        mark = marks.get(name, "point")
        if mark == "point" and raw.is_plain(name):
            arrays[name] = values = raw.floats[name].to_numpy(writable=True)
        else:
            arrays[name] = values = _parse_column(raw, column, mark, marker_counts)
        if name in raw.durations and column.unit:
            values *= parse_number("1 s", column, "point") or 1.0
        if codes and (is_code := np.isin(values, codes)).any():
            marker_counts.update(f"{code:g}" for code in values[is_code])
            values[is_code] = np.nan
    return arrays


def _parse_column(
    raw: RawTable, column: Column, mark: DecimalMark, marker_counts: Counter[str]
) -> Floats:
    def parse_cell(cell: str) -> float:
        if (lower := cell.lower()) in raw.markers or lower in column.status_words:
            return np.nan
        if (value := parse_number(cell, column, mark)) is not None or _STATUS.match(cell):
            return np.nan if value is None else value
        problem = (
            f"has another decimal mark than the {mark} of the other cells. Correct it."
            if is_number(cell)
            else f"is not a number{f' in {column.unit}' if column.unit else ''}. Correct it, list "
            "it in data.gaps if it means a missing value, or list the column in data.exclude or "
            "data.categorical."
        )
        index = (text == cell).arg_true()[0]
        raise raw.create_cell_error(index, column.name, f"{quote_text(cell)} {problem}")

    text = raw.get_text(column.name)
    values = _cast_cells(text, column, mark) if len(text) > 1 else np.full(1, np.nan)
    if len(pending := np.flatnonzero(np.isnan(values))):
        cells = text if len(pending) == len(text) else text.gather(pending)
        values[pending] = map_cells(cells, parse_cell, pl.Float64).to_numpy()
        if (is_missing := np.isnan(values[pending])).any():
            marker_counts.update(filter(None, compress(cells.to_list(), is_missing)))
    return values


def _cast_cells(text: pl.Series, column: Column, mark: DecimalMark) -> Floats:
    """Return NaN except for literals, and for digits whose affixes give just a sign: `($1,200)`."""
    literals = text if mark == "point" else text.str.replace_many([".", ","], ["?", "."])
    values = literals.cast(pl.Float64, strict=False).to_numpy(writable=True)
    if np.isnan(values).mean() < 0.5:
        return values

    def find_sign(affixes: str) -> float | None:
        sign = parse_number(affixes, column, mark) if sum(map(str.isdecimal, affixes)) == 1 else 0
        return sign if sign in (1, -1) else None

    affixes = text.str.replace(cell_syntax.DIGITS_PATTERNS[mark], "1")
    signs = map_cells(affixes, find_sign, pl.Float64)
    digits = text.str.replace_all(_NON_DIGITS[mark], "").str.replace(",", ".", literal=True)
    return (signs * digits.cast(pl.Float64, strict=False)).to_numpy(writable=True)


@lru_cache(maxsize=16)
def _list_numeric_markers(markers: frozenset[str]) -> list[float]:
    """Return the missing-value markers that are numbers, also as float32 stores them."""
    codes = pl.Series([*markers]).cast(pl.Float64, strict=False).drop_nulls().drop_nans().to_list()
    return [*codes, *(float(np.float32(code)) for code in codes if abs(code) < 1e38)]


def encode_categories(raw: RawTable, name: str) -> tuple[Floats, Levels]:
    """Return a code for each row of a column (NaN if missing), and the text of each code.

    A code depends on the text alone, so files agree without a shared vocabulary. `7`, `007` and
    `7.0` are one level. Model files store codes, so the formula must never change.
    """
    levels: Levels = {}

    def encode_cell(cell: str) -> float:
        text = unicodedata.normalize("NFKC", " ".join(cell.split()))
        if text.lower() in raw.markers and text.lower() != "none":
            return np.nan
        integer = re.fullmatch(r"0*([0-9]+)(?:\.0+)?", text)
        text = integer[1] if integer else text.removesuffix(".").strip()
        digest = hashlib.blake2b(text.casefold().encode(), digest_size=CODE_BYTES).digest()
        code = float(int.from_bytes(digest))
        levels.setdefault(code, text)
        return code

    return map_cells(raw.columns[name], encode_cell, pl.Float64).to_numpy(writable=True), levels
