"""What a column's name says of it, and which column a typed name means."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple


@lru_cache(maxsize=65_536)
def normalize_name(name: str) -> str:
    """A name without what people vary: letter case, accents, spacing and punctuation."""
    plain = unicodedata.normalize("NFKD", name).casefold()
    return "".join(filter(str.isalnum, plain)) or plain.strip()


def create_name_set(text: str) -> frozenset[str]:
    """Return the normalized form of each space-separated name in `text`."""
    return frozenset(map(normalize_name, text.split()))


@lru_cache(maxsize=65_536)
def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _create_word_test(text: str) -> Callable[[str], bool]:
    """Return a test of whether a name has a word of `text`, as `lapTime` has `lap`."""
    words = create_name_set(text)
    return lambda name: not words.isdisjoint(_split_words(name))


UNAMBIGUOUS_DATE_NAMES = create_name_set(
    "date dates datetime timestamp tradedate tradingdate observationdate asofdate caldt opentime "
    "datum fecha 日期 交易日期 日付 날짜 дата"
)
DATES = UNAMBIGUOUS_DATE_NAMES | create_name_set(
    "time day month period dt ds tradingday timeperiod data 时间"
)
CLOCKS = create_name_set("time timeofday hour hr hhmm hhmmss zeit uhrzeit heure hora 时间 時刻")
"""Beside a date, numbers under these names may be the time of day."""
TICKERS = create_name_set(
    "ticker tickers symbol symbols tic permno isin ric instrument asset stock security code tscode "
    "股票代码 证券代码 代码"
)
UNAMBIGUOUS_TICKER_NAMES = TICKERS - {"stock", "asset", "code"}
LABELS = create_name_set(
    "label labels anomaly isanomaly anomalous isanomalous outlier isoutlier fraud isfraud "
    "groundtruth anomalylabel truelabel ytrue class changepoint"
)
AMBIGUOUS_LABEL_NAMES = create_name_set("y target attack isattack")
"""As often the name of a measurement as of a label, so the values decide."""
COMMENTS = create_name_set("note notes comment comments remark remarks 备注")
FREE_TEXT = COMMENTS | create_name_set("description text")

_ROLE_NAMES = {
    "adjusted": "adjclose adjustedclose closeadj adjusted adjustedclosingprice adjprice "
    "adjustedprice 复权收盘价 調整後終値",
    "close": "close closeprice closingprice closing closelast last lastprice pxlast price prc "
    "settle settlement schluss schlusskurs zuletzt kurs clôture dernier cierre último chiusura "
    "fechamento slotkoers zamkniecie 收盘 收盘价 終値 종가 цена закрытие",
    "open": "open openprice pxopen eröffnung eröffnungskurs erster ouverture apertura abertura "
    "otwarcie 开盘 开盘价 始値 시가",
    "high": "high highprice pxhigh hoch tageshoch plushaut máximo máxima massimo najwyzszy "
    "最高 最高价 高値 고가",
    "low": "low lowprice pxlow tief tagestief plusbas mínimo mínima najnizszy "
    "最低 最低价 安値 저가",
    "volume": "volume vol pxvolume totalvolume sharestraded volumen stücke stuecke wolumen "
    "成交量 出来高 거래량 объём",
    "extra": "dividend dividends dividendamount exdividend divcash stocksplits splits splitratio "
    "splitfactor splitcoefficient capitalgains change chg pctchange pctchg changepercent "
    "prevclose previousclose preclose adjopen adjhigh adjlow adjvolume vwap turnover amount "
    "trades openint openinterest marketcap umsatz 成交额 成交金额 涨跌额 涨跌幅 前收盘 换手率 振幅 "
    "总市值 流通市值",
}
_ROLES = {name: role for role, names in _ROLE_NAMES.items() for name in create_name_set(names)}
PRICES = ("adjusted", "close")
"""The roles from which returns are taken, the better one first."""
QUOTES = (*PRICES, "open", "high", "low")

is_derived = _create_word_test(
    "return returns ret logret change chg diff delta pct log ratio spread volatility vol rv std "
    "sigma z zscore score rate rf yield range"
)
"""A ready-made feature, such as `log_price` or `vol20`."""
is_measurement = _create_word_test(
    "temp temperature pressure humidity sensor speed voltage rpm cpu memory load"
)
"""A physical quantity, whose level matters, unlike a price's."""
is_volatility_index = _create_word_test(
    "vix vixcls vxn vxncls vxo vxd vvix rvx ovx ovxcls gvz vstoxx vdax"
)
is_attribute_date = _create_word_test(
    "birth birthdate birthday dob born geburtsdatum hire hired signup expiry expiration maturity"
)
"""A date under such a name describes its row, and is not the row's time."""
is_duration = _create_word_test(
    "duration elapsed uptime runtime length wait latency lap response handle talk hold cycle dauer"
)
"""Under such a name, `1:30:00` is a length of time and no time of day."""
has_label_word = _create_word_test("label anomaly outlier fraud attack failure fault")
has_calendar_word = _create_word_test(
    "holiday holidays isholiday feiertag weekend workday workingday promo promotion"
)
_has_time_word = _create_word_test("date time timestamp ts epoch unix unixtime utc at created")
_has_amount_word = _create_word_test(
    "age amount amt price cost value revenue sales income salary profit balance cap size "
    "score rating weight height length duration latency quantity qty population tax"
)
_CERTAIN_IDS = create_name_set(
    "id rowid userid customerid uuid guid zip zipcode postcode postalcode plz phone phonenumber "
    "telephone tel fax email ssn iban"
)
_POSSIBLE_IDS = create_name_set(
    "idx index row rownum rownames key unnamed0 # 序号 invoice account customer order ticket sku "
    "document beleg mobile contact barcode ean upc gtin imei isbn gvkey"
)
_ID_SUFFIXES = _CERTAIN_IDS | create_name_set("no nr num number serial ref key code")
_JOINED_ID = re.compile(
    r"(?:order|product|item|session|client|cust|account|transaction|employee)id|.{4,}(?:nummer|nr)"
)
_COUNTER_WORDS = create_name_set("elapsed uptime counter cumulative odometer seq sequence record")
_TIME_UNITS = create_name_set(
    "t time timestamp s sec seconds ms millis min minutes h hours day days year step cycle runtime"
)
_ENTITY_WORDS = create_name_set(
    "sensor tag metric machine station device unit host server node meter store site"
)
_UNITS = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")


class PriceName(NamedTuple):
    """A column name as an instrument and a price role, which is None for other names."""

    instrument: str
    """Empty where the name is the role alone."""
    role: str | None


@lru_cache(maxsize=4096)
def parse_price_name(name: str) -> PriceName:
    """The instrument and the role in a name such as `Adj Close`, `IBM.Close` or `Close_IBM`."""
    bare = re.sub(r"(^|(?<=\.))[0-9]\. ", "", _UNITS.sub("", name))
    cuts = [found.span() for found in re.finditer(r"[\s._:]+", bare)]
    candidates = [("", bare)]
    candidates += [(bare[:start], bare[end:]) for start, end in cuts]
    candidates += [(bare[end:], bare[:start]) for start, end in reversed(cuts)]
    for instrument, rest in candidates:
        # In `rates.Close` a file's name comes first; `log_price` and `Close.diff` are no prices.
        is_owner = bare.startswith(f"{instrument}.") or not is_derived(instrument.split(".")[-1])
        if is_owner and normalize_name(rest) in _ROLES:
            return PriceName(instrument, _ROLES[normalize_name(rest)])
    return PriceName(name, None)


def is_date_name(name: str) -> bool:
    """Return whether the name is such as `day`, `created_at` or `datadate`."""
    key = normalize_name(name)
    return key in DATES or key.endswith(("date", "datum")) or _has_time_word(name)


def is_counter_name(name: str) -> bool:
    """Return whether the name is that of a clock or a count, as `Time (s)` or `seq_no` is."""
    words = set(_split_words(name))
    return bool(words & _COUNTER_WORDS) or set() < words <= _TIME_UNITS


def is_quantity(name: str) -> bool:
    """Return whether the name is that of an amount, by which a table may be sorted."""
    return _has_amount_word(name) or is_measurement(name) or parse_price_name(name).role in QUOTES


def is_entity_name(name: str) -> bool:
    """Return whether the name is such as `store`, `sensor_id` or `unit_no`."""
    words = set(_split_words(name)) - _ID_SUFFIXES - {"name"}
    return set() < words <= _ENTITY_WORDS


def is_known_name(name: str) -> bool:
    """Return whether the name is that of a date or a price field."""
    return normalize_name(name) in DATES or parse_price_name(name).role is not None


def is_id(name: str, *, certain: bool = False) -> bool:
    """Whether the name, or its last word, is an identifier's; `certain` admits no other meaning."""
    key, words = normalize_name(name), _split_words(name) or [""]
    if key in _CERTAIN_IDS or "id" in (words[0], words[-1]):
        return True
    is_possible = key in _POSSIBLE_IDS or words[-1] in _ID_SUFFIXES or _JOINED_ID.fullmatch(key)
    return not certain and bool(is_possible)


def is_symbol(name: str) -> bool:
    """Whether the name is spelled as exchanges spell tickers: IBM, BRK.B, ^GSPC, 7203.T."""
    return re.fullmatch(r"\^?([A-Z]{1,6}|[0-9]{4,6})([.=-][A-Z]{1,4})?", name) is not None


def generate_name(index: int) -> str:
    """The name of a column that has none, counting from 0."""
    return f"column_{index + 1}"


def is_generated(name: str) -> bool:
    """Return whether `generate_name` gives this name."""
    return re.fullmatch("column_[0-9]+", name) is not None


def find_name(requested: str, names: Iterable[str]) -> str | None:
    """The one name that `requested` means: as typed, else but for spelling, else by price role."""
    names = list(names)
    if requested in names:
        return requested
    for key in (str.casefold, _normalize_spelling, _normalize_meaning):
        target = key(requested)
        if matches := [name for name in names if key(name) == target]:
            return matches[0] if len(matches) == 1 else None
    return None


def find_qualified_name(requested: str, names: Iterable[str]) -> str | None:
    """As `find_name`, but `Close` also means `spx.Close` where no other file or ticker has one."""
    names = list(names)
    ending = [name for name in names if name.casefold().endswith(f".{requested.casefold()}")]
    return find_name(requested, names) or (ending[0] if len(ending) == 1 else None)


def list_match_keys(name: str) -> set[str]:
    """Two names can mean the same column only if they share one of these."""
    parts = name.split(".")
    endings = {_normalize_spelling(".".join(parts[start:])) for start in range(len(parts))}
    role = parse_price_name(name).role
    keys = {key for key in endings if key == _normalize_spelling(name) or not key.isdigit()}
    return keys if role in (None, "extra") else {*keys, f"<{role}>"}


@lru_cache(maxsize=65_536)
def _normalize_spelling(name: str) -> str:
    # Signs and units stay, for `t+1` is not `t-1`, nor is `change %` the same as `change`.
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _normalize_meaning(name: str) -> object:
    instrument, role = parse_price_name(name)
    return name if role in (None, "extra") else (normalize_name(instrument), role)
