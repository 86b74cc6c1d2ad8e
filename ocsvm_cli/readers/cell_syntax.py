"""The spellings of numbers and missing values, as patterns that Python and Polars both accept."""

import re
from functools import lru_cache
from typing import Literal

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.readers.date_formats import has_time_shape

type DecimalMark = Literal["point", "comma"]

_MARKERS = (
    ". .. ... - -- --- – — ? \\n na n/a n.a. <na> nan -nan nat nd null (null) none nil missing "
    "k.a. #n/a #na #nv #div/0! #value! #wert! #num! #zahl! #ref! #bezug! #name? #null! #spill! "
    "#calc! 1.#qnan -1.#ind"
)
MISSING_MARKERS = frozenset(["", "#n/a n/a", *_MARKERS.split()])
"""The cells that mean a missing value, in lower case."""

UNIT_PATTERN = (
    r"[0-9]( ?(?:°[CF]?|[mµun]s|mins?|[kMG]?Hz|[km][VAWg]|[kM]Wh?|[hkM]?Pa|m?bar|psi|rpm|dBm?|lux|"
    r"pp[mb]|[kKMGT]i?(?:B|[Bb]/s|bps)|[mck]m|m/s|km/h|mph)| [VAWNsmghlL])$"
)
"""A physical unit after a number."""

_SPACES = " \u00a0\u202f\u2009"
_CURRENCY = rf"(?:(?:US|R)?[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|kr\b|zł|[元円{_SPACES}])*"


def _build_digits_pattern(mark: str, other: str) -> str:
    thousands = rf"[1-9][0-9]{{0,2}}(?:[{other}'’{_SPACES}][0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:[{other}][0-9]{{2}})+[{other}][0-9]{{3}}"
    return rf"(?:{lakhs}|{thousands}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+"


def _build_number_pattern(digits: str) -> str:
    return (
        rf"""^(?:="|')?(?P<prefix>{_CURRENCY}(?:[-+−–(]{_CURRENCY})?)(?P<digits>{digits})"""
        rf"""(?:(?P<exponent>[eE][-+]?[0-9]+)|[{_SPACES}]?(?P<scale>[MB]il|[%kKMB]))?"""
        rf"""{_CURRENCY}(?P<suffix>(?:(?:[-)]|[CD][Rr]){_CURRENCY})?)["']?$"""
    )


DIGITS_PATTERNS: dict[DecimalMark, str] = {
    "point": _build_digits_pattern(".", ","),
    "comma": _build_digits_pattern(",", "."),
}
NUMBER_PATTERNS = {mark: _build_number_pattern(form) for mark, form in DIGITS_PATTERNS.items()}


def collect_missing_markers(config: DataConfig) -> frozenset[str]:
    """Return the built-in missing-value markers and those of `data.gaps`, in lower case."""
    return MISSING_MARKERS | {marker.strip().lower() for marker in config.gaps}


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark."""
    try:
        float(cell)
    except ValueError:
        return len(cell) < 60 and any(re.match(form, cell) for form in NUMBER_PATTERNS.values())
    return "_" not in cell


@lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    """Return whether `cell` is a number in digits, or has the shape of a date or a time."""
    cell = re.sub(UNIT_PATTERN, "0", cell)
    return any(map(str.isdigit, cell)) and (is_number(cell) or has_time_shape(cell))


def is_word(cell: str, markers: frozenset[str] = MISSING_MARKERS) -> bool:
    """Return whether `cell` is neither a value, an infinity nor one of the missing `markers`."""
    return cell.lower() not in markers and not is_value(cell) and not is_number(cell)
