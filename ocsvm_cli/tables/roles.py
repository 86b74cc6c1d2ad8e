"""A file's schema: the stored one where it has the column, and else inferred from a first batch."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import polars as pl

from ocsvm_cli import column_names
from ocsvm_cli.column_names import find_name, is_entity_name, is_id, normalize_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.readers.cell_syntax import is_value
from ocsvm_cli.readers.raw_table import RawTable
from ocsvm_cli.tables.counters import EMPTY, IDENTIFIER
from ocsvm_cli.tables.dates import find_date_columns, is_date_column
from ocsvm_cli.tables.labels import find_label, find_second_labels, is_review_column
from ocsvm_cli.tables.numbers import find_status_words, infer_column
from ocsvm_cli.tables.schema import Column, Role, Schema

MAX_LEVEL_FRACTION = 0.5
"""A category has at most this many distinct values for each row."""
MAX_LEVEL_LENGTH = 40
"""Text that is longer on average is free text."""
MAX_LONG_LEVEL_FRACTION = 0.1
"""Long text, or a `description`, is a category if it has so few values and fills most rows."""
MIN_EMPTY_FRACTION = 0.8
MAX_CALENDAR_LEVELS = 5
MIN_ENTITY_DATES = 100
"""A long file with fewer dates is a table: its series would be too short to fit."""
_ALPHANUMERIC_CODE = r"^[A-Z]+[-/. ]*[0-9]+$|^[0-9]+[A-Z]+$"
_KEY_ROLES: tuple[Role, ...] = ("date", "label", "confirmed", "weight", "group", "entity", "ticker")
_SECOND_LABEL = "a second label; data.group gives metrics by its values"

type Roles = dict[Role, list[str]]


def infer_schema(raw: RawTable, config: DataConfig, stored: Schema) -> Schema:
    """Return the columns of `raw`. If a model or `data.columns` names features, no others are."""
    roles = _find_known_roles(raw, config, stored)
    reasons = dict.fromkeys(_find_columns(raw, config.exclude), "data.exclude names it")

    def list_unassigned() -> list[str]:
        return _remove_names(raw.columns, chain(reasons, *roles.values()))

    names = _remove_names(raw.columns, chain(reasons, *(roles[role] for role in _KEY_ROLES)))
    requested = _match_requested(raw, names, stored.expected_columns or config.columns)
    types = _infer_types(raw, names, requested, config, stored)
    texts = {name for name in names if types[name].type != "number"}
    roles["feature"] = requested or _find_columns(raw, config.categorical)
    if len(roles["date"]) < 2:
        roles["date"] = find_date_columns(raw, next(iter(roles["date"]), None), list_unassigned())
    roles["label"] = roles["label"] or find_label(raw, list_unassigned(), texts)
    has_key = roles["entity"] or roles["ticker"]
    if roles["date"] and not has_key and (config.kind != "table" or config.tickers):
        roles |= _find_series_keys(raw, roles["date"], list_unassigned(), texts, config)
    if requested and config.tickers in (("each",), ("market",)) and not roles["ticker"]:
        roles["feature"] += _remove_names(list_unassigned(), texts)  # each may be a ticker
    for name in list_unassigned():
        is_examined = not requested or is_id(name, certain=True)
        if is_examined and (reason := _explain_exclusion(raw, name, roles, types[name])):
            reasons[name] = reason
    if not requested:
        reasons |= _find_series_labels(raw, roles["entity"], list_unassigned(), texts)
        for label in roles["label"]:
            repeats = find_second_labels(raw, list_unassigned(), label)
            reasons |= dict.fromkeys(repeats, _SECOND_LABEL)
        roles["feature"] = _remove_names([*list_unassigned(), *roles["feature"]], reasons)
        if not config.context:
            roles["context"] += [name for name in roles["feature"] if _is_context(raw, types[name])]
    if not config.id:
        roles["id"] += [name for name in reasons if reasons[name] == IDENTIFIER]
    return _create_schema(raw, roles, types, reasons, stored)


def _find_columns(raw: RawTable, names: Iterable[str]) -> list[str]:
    matches = (name if name in raw.columns else find_name(name, raw.columns) for name in names)
    return list(filter(None, matches))


def _remove_names(names: Iterable[str], removed: Iterable[str]) -> list[str]:
    removed_set = set(removed)
    return [name for name in names if name not in removed_set]


def _find_known_roles(raw: RawTable, config: DataConfig, stored: Schema) -> Roles:
    """Return the columns to which the config, or else the stored schema, gives each role."""
    roles: Roles = {}
    for role in (*_KEY_ROLES, "id", "context", "excluded"):
        names = stored.list_names(role)
        if role == "excluded":  # a column that was empty or unused may be a ticker now
            names = [c.name for c in stored.select_columns(role) if c.reason not in (None, EMPTY)]
        if raw.has_header != stored.has_header:
            names = [name for name in names if not column_names.is_generated(name)]
        configured = getattr(config, role, None)
        if configured and configured not in names:  # `data.date` names one of several parts
            names = [configured] if isinstance(configured, str) else configured
        found = _find_columns(raw, names)
        roles[role] = found if len(found) == len(names) or role != "date" else []
    return roles


def _infer_types(
    raw: RawTable, names: list[str], requested: list[str], config: DataConfig, stored: Schema
) -> dict[str, Column]:
    """Return each column's type and unit: as configured, else as stored, declared or guessed."""
    features = {column.name: column for column in stored.select_columns("feature", "context")[::-1]}
    if raw.has_header != stored.has_header and len(names) == len(stored.expected_columns):
        pairs = zip(names, stored.expected_columns, strict=True)
        features |= {name: features[other] for name, other in pairs if other in features}
    categorical, required, types = _find_columns(raw, config.categorical), set(requested), {}
    for name in names:
        match = name if name in features or name not in required else find_name(name, features)
        column = features.get(match or "")
        if name in categorical:
            column = Column(name=name, type="category")
        elif not stored.expected_columns or not (column or name in required):
            # Training files that are read together share their units.
            column = infer_column(raw, name, column.unit if column else None)
        elif not column or (column.type == "number" and not column.unit):
            unit = infer_column(raw, name).unit
            column = (column or Column(name=name)).model_copy(update={"unit": unit})
        types[name] = column.model_copy(update={"name": name})
    return types


def _create_schema(
    raw: RawTable, roles: Roles, types: dict[str, Column], reasons: dict[str, str], stored: Schema
) -> Schema:
    """Return a column for each name in each of its roles: the dates, then in the file's order."""
    roles["feature"] = _remove_names(roles["feature"], roles["context"])
    roles["excluded"] = []
    roles["excluded"] = _remove_names(raw.columns, chain(*roles.values()))
    columns = []
    assignments = [(role, name) for role in roles for name in dict.fromkeys(roles[role])]
    for role, name in assignments:
        fields: dict[str, object] = {"role": role, "reason": reasons.get(name)}
        column = types.get(name) or infer_column(raw, name)
        if role not in ("feature", "context"):
            fields["type"] = {"date": "date", "weight": "number"}.get(role, column.type)
        elif column.type != "number":
            fields["type"] = "category"
        elif roles["date"] and not stored.expected_columns and not raw.is_plain(name):
            fields["status_words"] = find_status_words(raw, name)
        columns.append(column.model_copy(update=fields))
    positions = {name: -1 if name in roles["date"] else i for i, name in enumerate(raw.columns)}
    return Schema(
        columns=tuple(sorted(columns, key=lambda column: positions[column.name])),
        encoding=raw.encoding,
        separator=raw.separator,
        has_header=raw.has_header,
    )


def _is_context(raw: RawTable, column: Column) -> bool:
    """Return whether a column is a set point, or a calendar flag unlike `holiday_sales`."""
    if not column_names.has_calendar_word(column.name):
        return "setpoint" in normalize_name(column.name)
    return column.type != "number" or raw.columns[column.name].n_unique() <= MAX_CALENDAR_LEVELS


def _match_requested(raw: RawTable, free: list[str], requested: Sequence[str]) -> list[str]:
    """Return the columns that a requested name may mean, with or without a prefix."""
    if not raw.has_header and not any(map(column_names.is_generated, requested)):
        return []
    keys = {key for name in requested for key in column_names.list_match_keys(name)}
    return [name for name in free if keys and keys & column_names.list_match_keys(name)]


def _explain_exclusion(raw: RawTable, name: str, roles: Roles, typed: Column) -> str | None:
    """Return why a column is no feature, by its name and its first batch, or None."""
    key, column, is_text = normalize_name(name), raw.columns[name], typed.type != "number"
    is_declared = typed.type == "category"
    may_be_label = key in column_names.AMBIGUOUS_LABEL_NAMES or column_names.has_label_word(name)
    is_second_label = may_be_label and roles["label"] and (is_text or column.n_unique() <= 2)
    if key in column_names.LABELS or is_second_label:
        return "named as a label; data.label and data.anomaly_label select the label"
    if is_review_column(raw, name):
        return "named as reviewed rows; data.confirmed learns from it, and data.columns scores it"
    is_named_date = key in column_names.UNAMBIGUOUS_DATE_NAMES and not is_declared
    if is_named_date or (roles["date"] and is_date_column(raw, name)):
        return "a date or time"
    is_unnamed = raw.has_header and column_names.is_generated(name)
    if is_unnamed and MIN_EMPTY_FRACTION * len(raw) < column.null_count() < len(raw):
        return "unnamed and mostly empty, as remarks beside a table are"
    if is_unnamed and roles["date"] and raw.has_prices:
        return "unnamed, beside prices"
    is_code = roles["date"] and (key in column_names.UNAMBIGUOUS_TICKER_NAMES or name == "<PER>")
    if not is_text:
        if is_code and not raw.get_text(name).str.contains(r"\.[0-9]*[1-9]").any():
            return "a code"
        if raw.is_plain(name) or not is_id(name):
            return None
        has_codes = raw.get_text(name).str.contains(_ALPHANUMERIC_CODE).any()
        is_mixed = has_codes or is_id(name, certain=True)
        return IDENTIFIER if is_mixed else None
    if is_id(name, certain=True):
        return IDENTIFIER
    if roles["date"] and column.n_unique() == 1 and raw.has_prices:
        return "constant text"
    if is_declared:
        return None
    if all(is_value(cell) and ":" in cell for cell in raw.sample_cells(name)):
        return "a time that is not the row's own"
    text = raw.get_text(name)
    cells = text.filter(~text.str.to_lowercase().is_in(raw.markers - {"none"}))
    has_few_levels = cells.n_unique() <= MAX_LONG_LEVEL_FRACTION * len(cells)
    if has_few_levels and 2 * len(cells) > len(raw) and key not in column_names.COMMENTS:
        return None
    if key in column_names.FREE_TEXT or cells.str.len_chars().sum() > MAX_LEVEL_LENGTH * len(cells):
        return "free text"
    if cells.n_unique() <= MAX_LEVEL_FRACTION * len(cells):
        return None
    has_few_words = cells.str.count_matches(" ", literal=True).sum() < 2 * len(cells)
    return IDENTIFIER if has_few_words and 2 * len(cells) > len(raw) else "free text"


def _find_series_keys(
    raw: RawTable, dates: list[str], names: list[str], texts: set[str], config: DataConfig
) -> Roles:
    """Return the ticker or entity columns: those with a row for each of their values and dates."""
    is_market = raw.has_prices or config.tickers
    tickers = column_names.TICKERS if is_market else column_names.UNAMBIGUOUS_TICKER_NAMES
    named = [name for name in names if normalize_name(name) in tickers]
    others = [n for n in names if n in texts or is_id(n, certain=True) or is_entity_name(n)]
    date_count = raw.select_frame(dates).n_unique()
    is_long = date_count < 0.75 * len(raw)
    label_sets = _iter_label_sets(raw, dates, names, texts) if is_long and not is_market else ()
    for key in chain(([name] for name in [*named, *others]), label_sets):
        level_count, name = raw.select_frame(key).n_unique(), key[0]
        is_key = raw.select_frame([*dates, *key]).n_unique() > 0.95 * len(raw)
        is_dense = 2 * len(raw) > date_count * level_count
        is_panel = is_key and is_long and (is_dense or len(raw) > 10 * level_count)
        if len(key) == 1 and name in named:
            is_symbol = raw.has_prices and normalize_name(name) in ("ticker", "symbol") and is_key
            if is_panel or is_symbol or (name in texts and (level_count == 1 or config.tickers)):
                return {"ticker": key}
        elif is_panel and is_dense:
            if is_market or date_count >= MIN_ENTITY_DATES:
                return {"ticker" if is_market else "entity": key}
        elif is_key and level_count > 1 and is_entity_name(name) and _is_polled(raw.columns[name]):
            return {"entity": key}
    return {}


def _iter_label_sets(
    raw: RawTable, dates: list[str], names: list[str], texts: set[str]
) -> Iterator[list[str]]:
    """Yield the labels, text first, each of which distinguishes more rows of a timestamp.

    Labels such as `quantile` may be numbers if they leave one measurement, and if the rows have a
    time of day: beside a plain date, a number is more often the period of that day.
    """
    counts = {name: raw.columns[name].n_unique() for name in names}
    labels = [name for name in names if 1 < counts[name] <= 2 * len(raw) / MIN_ENTITY_DATES]
    numbers = sorted((n for n in names if n not in texts and counts[n] > 1), key=counts.__getitem__)
    has_clock = re.search(":|[0-9]{10}", " ".join(raw.sample_cells(dates[-1])))
    numeric = numbers[:-1] if has_clock and set(numbers[:-1]) <= set(labels) else []
    key, row_count = list[str](), raw.select_frame(dates).n_unique()
    for name in [name for name in labels if name in texts] + numeric:
        if (count := raw.select_frame([*dates, *key, name]).n_unique()) > 1.05 * row_count:
            key, row_count = [*key, name], count
    if key:
        yield key


def _is_polled(keys: pl.Series) -> bool:
    """Return whether the values of `keys` come in turn or in blocks, with equal row counts."""
    counts = keys.unique_counts().to_numpy()
    is_cyclic = (keys == keys.shift(len(counts))).sum() > 0.9 * len(keys)
    return bool(is_cyclic and counts.min() >= max(MIN_ENTITY_DATES, 0.9 * counts.max()))


def _find_series_labels(
    raw: RawTable, key: list[str], names: list[str], texts: set[str]
) -> dict[str, str]:
    """Return a reason for each further label, where one column of `names` holds the readings."""
    entity_count = raw.select_frame(key).n_unique() if key else 0
    fixed = [name for name in names if key and raw.columns[name][:999].n_unique() <= entity_count]
    fixed = [name for name in fixed if raw.select_frame([*key, name]).n_unique() == entity_count]
    labels = [name for name in fixed if name in texts or raw.columns[name].n_unique() > 1]
    return dict.fromkeys(labels if len(names) - len(fixed) == 1 else (), "a label of the series")
