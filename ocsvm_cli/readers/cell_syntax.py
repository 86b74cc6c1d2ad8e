"""The spellings of missing values, numbers and times.

Python and Polars both accept the patterns of numbers. Those of times name their groups by
strptime directives.
"""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Literal
lazy import zoneinfo

from ocsvm_cli.column_names import normalize_name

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

type DateOrder = Literal["day_first", "month_first", "year_first"]
DATE_ORDERS: dict[DateOrder, str] = {"day_first": "dmY", "month_first": "mdY", "year_first": "Ymd"}
YEAR_RANGE = range(1600, 2100)
PIVOT_YEAR = 2050
"""A two-digit year lies in the century before this year."""

_MONTH_NAMES = (
    "jan january januar janv janvier ene enero q1,feb february februar fevr fevrier febrero,"
    "mar march marz mrz mars marzo,apr april avr avril abr abril q2,may may mai mayo,"
    "jun june juni juin junio,jul july juli juil juillet julio q3,aug august aout ago agosto,"
    "sep sept september septembre septiembre,oct october okt oktober octobre octubre q4,"
    "nov november novembre noviembre,dec december dez dezember decembre dic diciembre"
)
"""For each month: the English abbreviation and name, then other languages and its quarter."""
_MONTHS = {name: i for i, line in enumerate(_MONTH_NAMES.split(","), 1) for name in line.split()}
_ENGLISH_MONTHS = {name for line in _MONTH_NAMES.split(",") for name in line.split()[:2]}
_AFTERNOON = "[Pp下後]"
_ZONE_NAMES = (
    "Z=0 UTC=0 GMT=0 WET=0 BST=1 WEST=1 CET=1 MEZ=1 CEST=2 MESZ=2 EET=2 EEST=3 MSK=3 HKT=8 SGT=8 "
    "JST=9 KST=9 AEST=10 AEDT=11 NZST=12 NZDT=13 EDT=-4 EST=-5 CDT=-5 CST=-6 MDT=-6 MST=-7 PDT=-7 "
    "PST=-8 ET=America/New_York CT=America/Chicago MT=America/Denver PT=America/Los_Angeles"
)
_ZONES = dict(entry.split("=") for entry in _ZONE_NAMES.split())

_WEEKDAY = r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b"
_GAP = r"(?: de |[-/., ])*+"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_MONTH = r"(?P<B>[^\W\d_]{3,10}|Q[1-4])"
_DATES = (
    r"(?!1[0-8]\d{7})(?P<Y>\d{4})(?P<m>\d\d)(?P<d>\d\d)?(?:\.0$)?",  # 20240131; not Unix time
    r"(?P<Y>\d{4})(?P<gap>[-/.]) ?(?P<m>\d\d?)(?P=gap) ?(?P<d>\d\d?)\.?",  # 2024-01-31
    r"(?P<Y>\d{4})[-/M年년] ?(?P<m>\d\d?)(?:[月월] ?(?:(?P<d>\d\d?)[日일]?)?)?",  # 2024-01
    r"(?P<m>\d\d?)[-/](?P<Y>\d{4})",  # 01/2024
    r"(?P<d>\d\d?)(?P<any_order>[-/.]) ?(?P<m>\d\d?)(?P=any_order) ?(?P<Y>\d{4}|\d\d)\.?",
    rf"(?P<Y>\d{{4}}){_GAP}{_MONTH}(?:{_GAP}{_DAY})?",  # 2024-Jan-31, 2024Q1
    rf"(?:{_DAY}{_GAP})?{_MONTH}{_GAP}(?P<Y>\d{{4}}|\d\d)",  # 31-Jan-24, Jan 2024
    rf"{_MONTH}{_GAP}{_DAY}(?:[-/., ]+(?P<Y>\d{{4}}|\d\d(?!:)))?",  # Jan 31, 2024
)
_CLOCK = (
    r"(?P<half_day>[上下]午|午[前後])? ?(?P<H>\d\d?+)(?:(?P<colon>[-:.h时時]|(?=\d\d))(?P<M>\d\d?)"
    r"(?:(?:(?P=colon)|[m分])(?P<S>\d\d?)(?:[.,:](?P<f>\d+))?)?)?[h时時分秒]?"
    r"(?: ?(?P<p>[ap]\.? ?m\b\.?)| uhr)?(?P<zone>(?: ?(?-i:[A-Z][A-Za-z]+/[\w/]+|[A-Z]{1,5}))?"
    r"(?: ?[+-]\d\d?(?::?\d\d)?)?(?: ?[(\[][\w /]*[)\]])?)"
)
_BEFORE_CLOCK = r"(?:,? +(?:at |[-@] )?|[T_:-]|(?<=\d{8})(?=(?:\d\d)+$))"
_TIMESTAMPS = [
    rf"""(?i)["'=\[]*(?:(?P<A>{_WEEKDAY})[., ]+)?{date}(?: \(?{_WEEKDAY}\)?)?"""
    rf"""(?:{_BEFORE_CLOCK}{_CLOCK}(?: (?P<last_year>\d{{4}}))?)?["'\]]?"""
    for date in _DATES
]
_TIME = rf"(?i)(?:\d+ days?,? )?(?=\d\d?(?:(?:[:h]|[-.]\d\d[-.])\d\d| ?[ap]m)){_CLOCK}"


def collect_missing_markers(gaps: Iterable[str]) -> frozenset[str]:
    """Return the built-in missing-value markers and those of `data.gaps`, in lower case."""
    return MISSING_MARKERS | {marker.strip().lower() for marker in gaps}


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
    if not any(map(str.isdigit, cell)):
        return False
    return is_number(cell) or is_clock(cell) or bool(_locate_fields(cell, "day_first"))


def is_word(cell: str, markers: frozenset[str] = MISSING_MARKERS) -> bool:
    """Return whether `cell` is neither a value, an infinity nor one of the missing `markers`."""
    return cell.lower() not in markers and not is_value(cell) and not is_number(cell)


@lru_cache(maxsize=256)
def _parse_zone(text: str) -> tzinfo | None:
    """An unknown or ambiguous abbreviation, such as IST, gives None."""
    if match := re.search(r"([+-])(\d\d?):?(\d\d)?\b", text):
        offset = timedelta(hours=int(match[2]) % 24, minutes=int(match[3] or 0) % 60)
        return timezone(-offset if match[1] == "-" else offset)
    name = _ZONES.get(text := text.strip(" ()[]"), text)
    if "/" in name:
        return zoneinfo.ZoneInfo(name) if name in zoneinfo.available_timezones() else None
    return timezone(timedelta(hours=int(name))) if text in _ZONES else None


@lru_cache(maxsize=64)
def _locate_fields(cell: str, order: DateOrder) -> dict[str, slice]:
    """Return the span of each field in `cell`, by strptime directive; empty if it is no date."""
    for match in filter(None, (re.fullmatch(pattern, cell) for pattern in _TIMESTAMPS)):
        groups = {name: text for name, text in match.groupdict().items() if text}
        is_month = normalize_name(groups.get("B", "jan")) in _MONTHS
        if is_month and ("d" in groups or "H" not in groups):  # a time of day needs a day
            aliases = {"last_year": "Y", "half_day": "p"}
            if "any_order" in groups:
                aliases |= dict(zip("dmY", DATE_ORDERS[order], strict=True))
            return {aliases.get(name, name): slice(*match.span(name)) for name in groups}
    return {}


def is_clock(cell: str) -> bool:
    """Return whether `cell` is spelled as a time of day or a duration."""
    return re.fullmatch(_TIME, cell) is not None


def has_ambiguous_shape(cell: str) -> bool:
    """Return whether `cell` is spelled as 04/05/24 is, in which any order is possible."""
    return "any_order" in _locate_fields(cell, "day_first")


def infer_date_format(cell: str, order: DateOrder) -> tuple[str, str]:
    """Return Polars' format for the date `cell`, and a suffix to append to the cells first.

    The suffix has the fields that Polars requires and `cell` lacks or does not write in English.
    """
    spans = _locate_fields(cell, order)
    implied = {} if "d" in spans else {"d": "01"}
    if "H" in spans and "M" not in spans:
        implied["M"] = "00"
    if "B" in spans and cell[spans["B"]].lower() not in _ENGLISH_MONTHS:
        implied["m"] = f"{_MONTHS[normalize_name(cell[spans.pop('B')])]:02}"
    aliases = {"H": "I" if "p" in spans else "H", "Y": "y" if len(cell[spans["Y"]]) == 2 else "Y"}
    if "p" in spans and cell[spans["p"]].upper() not in ("AM", "PM"):
        implied["p"] = "PM" if re.search(_AFTERNOON, cell[spans.pop("p")]) else "AM"
    for name, span in sorted(spans.items(), key=lambda item: item[1].start, reverse=True):
        if len(name) == 1:
            cell = f"{cell[: span.start]}%{aliases.get(name, name)}{cell[span.stop :]}"
    pattern = cell.replace(".%f", "%.f").replace("%f", "%3f")
    return " %".join([pattern, *implied]), " ".join(["", *implied.values()])


def parse_timestamp(cell: str, order: DateOrder) -> datetime | None:
    """Return the time in one cell, with its zone if it has one, or None if it is no date."""
    fields = {name: cell[span] for name, span in _locate_fields(cell, order).items()}
    year, month, hour, minute, second = (int(fields.get(name, 0)) for name in "YmHMS")
    if len(fields.get("Y", "")) == 2:
        year += 2000 if year < PIVOT_YEAR % 100 else 1900
    if "p" in fields and 1 <= hour <= 12:
        hour = hour % 12 + (12 if re.search(_AFTERNOON, fields["p"]) else 0)
    if year not in YEAR_RANGE or minute > 59 or second > 60 or (hour, minute, second) > (24, 0, 0):
        return None
    month = month or _MONTHS.get(normalize_name(fields.get("B", "")), 0)
    zone = _parse_zone(fields.get("zone", ""))
    try:
        day = datetime(year, month, int(fields.get("d", 1)), tzinfo=zone)
    except ValueError:
        return None
    microsecond = int(fields.get("f", "").ljust(6, "0")[:6])
    return day + timedelta(hours=hour, minutes=minute, seconds=second, microseconds=microsecond)


def is_date(cell: str) -> bool:
    """Return whether `cell` is a date under any order of day, month and year."""
    return any(parse_timestamp(cell, order) for order in DATE_ORDERS)
