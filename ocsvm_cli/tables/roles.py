"""The role of each column of a file, decided from its first batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from ocsvm_cli import column_names
from ocsvm_cli.column_names import LABEL_WORDS, find_name, has_word, is_entity_name, normalize_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.readers.cell_syntax import is_value
from ocsvm_cli.readers.raw_table import RawTable
from ocsvm_cli.tables.counters import IDENTIFIER
from ocsvm_cli.tables.date_columns import find_date_columns, is_date_column
from ocsvm_cli.tables.labels import find_second_labels, is_label_column, is_refinement_of_label
from ocsvm_cli.tables.numbers import is_numeric_column

OTHER_TIME = "a time that is not the row's own"
MAX_LEVEL_FRACTION = 0.5
"""A category has at most this many distinct values for each row."""
MAX_LEVEL_LENGTH = 40
"""Text that is longer on average is free text."""
MAX_LONG_LEVEL_FRACTION = 0.1
"""Long text, or a `description`, is a category if it has so few values and fills most rows."""
MIN_EMPTY_FRACTION = 0.8
MIN_ENTITY_DATES = 100
"""A long file with fewer dates is a table: its series would be too short to fit."""
_ALPHANUMERIC_CODE = r"^[A-Z]+[-/. ]*[0-9]+$|^[0-9]+[A-Z]+$"


@dataclass
class Roles:
    """Column names by role."""

    special: dict[str, str]
    """The column for each of label, weight, group, entity and ticker that the file has."""
    ids: list[str]
    excluded: dict[str, str]
    """The reason for each column that is left out."""
    dates: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    """The features that are categories."""
    context: list[str] = field(default_factory=list)
    """The features that are context if the rows are a time series."""


def assign_roles(raw: RawTable, config: DataConfig, expect: Sequence[str] | None) -> Roles:
    """Return the roles. If `expect` or `data.columns` names columns, no others are features."""
    names = list(raw.columns)

    def find_columns(requested: Sequence[str | None]) -> list[str]:
        return [match for name in requested if name and (match := find_name(name, names))]

    keys = ("label", "confirmed", "weight", "group", "entity")
    special = {key: name for key in keys for name in find_columns([getattr(config, key)])}
    excluded = dict.fromkeys(find_columns(config.exclude), "data.exclude names it")
    roles, date = Roles(special, find_columns(config.id), excluded), find_columns([config.date])
    free = [
        name for name in names if name not in excluded and name not in (*special.values(), *date)
    ]
    requested = _match_requested(raw, free, config.columns if expect is None else expect)
    categorical, roles.context = find_columns(config.categorical), find_columns(config.context)
    requested += roles.context if requested and expect is None else []
    if expect and not raw.has_header and len(free) == len(expect):
        categorical += [n for n, e in zip(free, expect, strict=True) if e in config.categorical]
    free = _remove_names(free, [*requested, *categorical, *roles.ids])
    irregular = [n for n in [*free, *(requested if expect is None else ())] if not raw.is_plain(n)]
    texts = {name for name in irregular if not is_numeric_column(raw, name)}
    roles.dates = find_date_columns(raw, next(iter(date), None), free)
    free = _remove_names(free, roles.dates)
    if "label" not in special and (label := _find_label(raw, free, texts)):
        special["label"] = label
    if roles.dates and "entity" not in special and (config.kind != "table" or config.tickers):
        special |= _find_series_key(
            raw, roles.dates, _remove_names(free, [*special.values()]), texts, config
        )
    free = _remove_names(free, list(special.values()))
    has_prices = bool(roles.dates) and _has_prices(raw)
    for name in free:
        if requested and not column_names.is_id(name, certain=True):
            continue
        if reason := _explain_exclusion(raw, name, roles, is_text=name in texts):
            excluded[name] = reason
        elif name in texts and has_prices and raw.columns[name].n_unique() == 1:
            excluded[name] = "constant text"
    if raw.has_header and "label" in special and not requested:
        candidates = {n: raw.columns[n] for n in free if n not in (*excluded, *roles.context)}
        for name in find_second_labels(candidates, raw.get_text(special["label"])):
            excluded[name] = "a second label: it is on only where the label is"
    if not config.id:
        roles.ids = [name for name in free if excluded.get(name) == IDENTIFIER]
    kept = set(requested or [*free, *categorical]).difference(excluded)
    roles.features = [name for name in names if name in kept]
    roles.categorical = [name for name in roles.features if name in texts or name in categorical]
    if not config.context and not requested:
        roles.context = [name for name in roles.features if _is_context(raw, name)]
    return roles


def _is_context(raw: RawTable, name: str) -> bool:
    """Return whether a column is a set point, or a calendar flag unlike `holiday_sales`."""
    is_calendar = has_word(name, column_names.CALENDAR_WORDS)
    return "setpoint" in normalize_name(name) or (
        is_calendar and (raw.columns[name].n_unique() <= 5 or not raw.is_plain(name))
    )


def _remove_names(names: list[str], removed: list[str]) -> list[str]:
    removed_set = set(removed)
    return [name for name in names if name not in removed_set]


def _has_prices(raw: RawTable) -> bool:
    return any(
        column_names.parse_price_name(name).role in column_names.PRICES for name in raw.columns
    )


def _match_requested(raw: RawTable, free: list[str], requested: Sequence[str]) -> list[str]:
    """Return the columns that a requested name may mean, with or without a prefix."""
    if not raw.has_header and not any(map(column_names.is_generated, requested)):
        return []
    keys = {key for name in requested for key in column_names.list_match_keys(name)}
    return [
        name for name in free if keys and not keys.isdisjoint(column_names.list_match_keys(name))
    ]


def _find_label(raw: RawTable, free: list[str], texts: set[str]) -> str | None:
    for known_names in (column_names.LABELS, column_names.AMBIGUOUS_LABEL_NAMES):
        for name in (name for name in free if normalize_name(name) in known_names):
            # Any column of a few rows may have just two values.
            needs_known_classes = (
                known_names is column_names.AMBIGUOUS_LABEL_NAMES and len(raw) < 10
            )
            if is_label_column(raw.get_text(name), known_classes_only=needs_known_classes):
                return name
    flags = [n for n in free if has_word(n, LABEL_WORDS) and raw.columns[n].n_unique() == 2]
    flags = [n for n in flags if is_label_column(raw.get_text(n), known_classes_only=True)]
    # Of several, the label is the one that covers the others.
    others = {n: {other: raw.columns[other] for other in flags if other != n} for n in flags}
    flags = [n for n in flags if find_second_labels(others[n], raw.get_text(n)) == list(others[n])]
    if len(flags) == 1:
        return flags[0]
    # Without a header, a last column of words such as "normal" is the label.
    unnamed = [name for name in free[-1:] if name in texts and not raw.has_header]
    return next(
        (n for n in unnamed if is_label_column(raw.get_text(n), known_classes_only=True)), None
    )


def _find_series_key(
    raw: RawTable, dates: list[str], free: list[str], texts: set[str], config: DataConfig
) -> dict[str, str]:
    """Return the ticker or entity column: the one with a row for each of its values and dates."""
    named = [name for name in free if normalize_name(name) in column_names.TICKERS]
    others = [
        name
        for name in free
        if name in texts or column_names.is_id(name, certain=True) or is_entity_name(name)
    ]
    if not named and not others:
        return {}
    date_count, has_prices = raw.select_frame(dates).n_unique(), _has_prices(raw)
    for name in [*named, *others]:
        level_count = raw.columns[name].n_unique()
        is_key = raw.select_frame([*dates, name]).n_unique() > 0.95 * len(raw)
        is_dense = 2 * len(raw) > date_count * level_count
        is_panel = (
            is_key and date_count < 0.75 * len(raw) and (is_dense or len(raw) > 10 * level_count)
        )
        if name in named:
            is_symbol = has_prices and normalize_name(name) in ("ticker", "symbol") and is_key
            if is_panel or is_symbol or (name in texts and (level_count == 1 or config.tickers)):
                return {"ticker": name}
        elif is_panel and is_dense:
            if has_prices or config.tickers:
                return {"ticker": name}
            if date_count >= MIN_ENTITY_DATES:
                return {"entity": name}
        elif is_key and level_count > 1 and is_entity_name(name) and _is_polled(raw.columns[name]):
            return {"entity": name}
    return {}


def _is_polled(keys: pl.Series) -> bool:
    """Return whether the values of `keys` come in turn or in blocks, with equal row counts."""
    counts = keys.unique_counts().to_numpy()
    is_cyclic = (keys == keys.shift(len(counts))).sum() > 0.9 * len(keys)
    return bool(is_cyclic and counts.min() >= max(MIN_ENTITY_DATES, 0.9 * counts.max()))


def _explain_exclusion(raw: RawTable, name: str, roles: Roles, *, is_text: bool) -> str | None:
    """Return why a column is no feature, by its name and its first batch, or None."""
    key, column = normalize_name(name), raw.columns[name]
    may_be_label = key in column_names.AMBIGUOUS_LABEL_NAMES or has_word(name, LABEL_WORDS)
    if key in column_names.LABELS or (
        may_be_label and "label" in roles.special and (is_text or column.n_unique() <= 2)
    ):
        return "named as a label; data.label and data.anomaly_label select the label"
    label = roles.special.get("label")
    if is_text and label and is_refinement_of_label(raw.get_text(name), raw.get_text(label)):
        return "it repeats the label; data.group gives metrics for each of its values"
    if key in column_names.UNAMBIGUOUS_DATE_NAMES or (roles.dates and is_date_column(raw, name)):
        return "a date or time"
    is_unnamed = raw.has_header and column_names.is_generated(name)
    if is_unnamed and MIN_EMPTY_FRACTION * len(raw) < column.null_count() < len(raw):
        return "unnamed and mostly empty, as remarks beside a table are"
    is_code = key in column_names.TICKERS - {"stock", "asset", "code"} or name == "<PER>"
    if not is_text:
        if is_code and roles.dates and not raw.get_text(name).str.contains(r"\.[0-9]*[1-9]").any():
            return "a code"
        if raw.is_plain(name) or not column_names.is_id(name):
            return None
        has_codes = raw.get_text(name).str.contains(_ALPHANUMERIC_CODE).any()
        is_mixed = has_codes or column_names.is_id(name, certain=True)
        return IDENTIFIER if is_mixed else None
    if column_names.is_id(name, certain=True):
        return IDENTIFIER
    if all(is_value(cell) and ":" in cell for cell in raw.sample_cells(name)):
        return OTHER_TIME
    cells = (text := raw.get_text(name)).filter(
        ~text.str.to_lowercase().is_in(raw.markers - {"none"})
    )
    has_few_levels = cells.n_unique() <= MAX_LONG_LEVEL_FRACTION * len(cells)
    if has_few_levels and 2 * len(cells) > len(raw) and key not in column_names.COMMENTS:
        return None
    if key in column_names.FREE_TEXT or cells.str.len_chars().sum() > MAX_LEVEL_LENGTH * len(cells):
        return "free text"
    if cells.n_unique() <= MAX_LEVEL_FRACTION * len(cells):
        return None
    has_few_words = cells.str.count_matches(" ", literal=True).sum() < 2 * len(cells)
    return IDENTIFIER if has_few_words and 2 * len(cells) > len(raw) else "free text"
