"""A file's schema: the stored one where it has the column, and else inferred from a first batch."""

from collections.abc import Iterable, Sequence
from itertools import chain

from ocsvm_cli import column_names
from ocsvm_cli.column_names import LABEL_WORDS, find_name, has_word, normalize_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.readers.cell_syntax import is_value
from ocsvm_cli.readers.raw_table import RawTable
from ocsvm_cli.tables.counters import IDENTIFIER
from ocsvm_cli.tables.date_columns import find_date_columns, is_date_column
from ocsvm_cli.tables.labels import find_label, find_second_labels
from ocsvm_cli.tables.numbers import find_status_words, infer_column
from ocsvm_cli.tables.schema import Column, Role, Schema
from ocsvm_cli.tables.series_keys import find_series_keys, find_series_labels, has_prices

MAX_LEVEL_FRACTION = 0.5
"""A category has at most this many distinct values for each row."""
MAX_LEVEL_LENGTH = 40
"""Text that is longer on average is free text."""
MAX_LONG_LEVEL_FRACTION = 0.1
"""Long text, or a `description`, is a category if it has so few values and fills most rows."""
MIN_EMPTY_FRACTION = 0.8
MAX_CALENDAR_LEVELS = 5
_ALPHANUMERIC_CODE = r"^[A-Z]+[-/. ]*[0-9]+$|^[0-9]+[A-Z]+$"
_KEY_ROLES: tuple[Role, ...] = ("label", "confirmed", "weight", "group", "entity", "ticker")

type Roles = dict[Role, list[str]]


def infer_schema(raw: RawTable, config: DataConfig, stored: Schema) -> Schema:
    """Return the columns of `raw`. If a model or `data.columns` names features, no others are."""
    roles = _find_known_roles(raw, config, stored)
    reasons = dict.fromkeys(_find_columns(raw, config.exclude), "data.exclude names it")
    keys = [name for role in (*_KEY_ROLES, "date") for name in roles[role]]
    free = _remove_names(raw.columns, [*keys, *reasons])
    requested = _match_requested(raw, free, stored.expected_columns or config.columns)
    requested += roles["context"] if requested and not stored.expected_columns else []
    types = _infer_types(raw, free, requested, config, stored)
    texts = {name for name in free if types[name].type != "number"}
    categorical = _find_columns(raw, config.categorical)
    free = _remove_names(free, [*requested, *categorical, *roles["id"]])
    if len(roles["date"]) < 2:
        candidates = _remove_names(free, roles["excluded"])
        roles["date"] = find_date_columns(raw, next(iter(roles["date"]), None), candidates)
    free = _remove_names(free, roles["date"])
    roles["label"] = roles["label"] or find_label(raw, free, texts)
    free = _remove_names(free, roles["label"])
    has_key = roles["entity"] or roles["ticker"]
    if roles["date"] and not has_key and (config.kind != "table" or config.tickers):
        candidates = _remove_names(free, roles["excluded"])
        roles |= find_series_keys(raw, roles["date"], candidates, texts, config)
        free = _remove_names(free, roles["entity"] + roles["ticker"])
    if requested and config.tickers in (("each",), ("market",)) and not roles["ticker"]:
        requested += [name for name in free if name not in texts]  # each may be a ticker
    for name in free:
        is_examined = not requested or column_names.is_id(name, certain=True)
        if is_examined and (reason := _explain_exclusion(raw, name, roles, types[name])):
            reasons[name] = reason
    if not requested:
        free = _remove_names(free, reasons)
        reasons |= find_series_labels(raw, roles["entity"], free, texts)
        for label in roles["label"]:
            repeats = find_second_labels(raw, _remove_names(free, roles["context"]), label)
            reasons |= dict.fromkeys(
                repeats, "a second label; data.group gives metrics by its values"
            )
    if not config.id:
        roles["id"] += [name for name in reasons if reasons[name] == IDENTIFIER]
    roles["feature"] = _remove_names(requested or [*free, *categorical], reasons)
    if not config.context and not requested:
        roles["context"] = [name for name in roles["feature"] if _is_context(raw, types[name])]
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
    for role in (*_KEY_ROLES, "date", "id", "context", "excluded"):
        names = [c.name for c in stored.select_columns(role) if c.reason or role != "excluded"]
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
    roles["feature"], roles["excluded"] = _remove_names(roles["feature"], roles["context"]), []
    roles["excluded"] = _remove_names(raw.columns, chain(*roles.values()))
    columns = []
    for role, name in ((key, name) for key in roles for name in dict.fromkeys(roles[key])):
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
    if not has_word(column.name, column_names.CALENDAR_WORDS):
        return "setpoint" in normalize_name(column.name)
    return column.type != "number" or raw.columns[column.name].n_unique() <= MAX_CALENDAR_LEVELS


def _match_requested(raw: RawTable, free: list[str], requested: Sequence[str]) -> list[str]:
    """Return the columns that a requested name may mean, with or without a prefix."""
    if not raw.has_header and not any(map(column_names.is_generated, requested)):
        return []
    keys = {key for name in requested for key in column_names.list_match_keys(name)}
    return [
        name for name in free if keys and not keys.isdisjoint(column_names.list_match_keys(name))
    ]


def _explain_exclusion(raw: RawTable, name: str, roles: Roles, typed: Column) -> str | None:
    """Return why a column is no feature, by its name and its first batch, or None."""
    key, column, is_text = normalize_name(name), raw.columns[name], typed.type != "number"
    is_declared = typed.type == "category"
    may_be_label = key in column_names.AMBIGUOUS_LABEL_NAMES or has_word(name, LABEL_WORDS)
    if key in column_names.LABELS or (
        may_be_label and roles["label"] and (is_text or column.n_unique() <= 2)
    ):
        return "named as a label; data.label and data.anomaly_label select the label"
    is_named_date = key in column_names.UNAMBIGUOUS_DATE_NAMES and not is_declared
    if is_named_date or (roles["date"] and is_date_column(raw, name)):
        return "a date or time"
    is_unnamed = raw.has_header and column_names.is_generated(name)
    if is_unnamed and MIN_EMPTY_FRACTION * len(raw) < column.null_count() < len(raw):
        return "unnamed and mostly empty, as remarks beside a table are"
    is_code = roles["date"] and (key in column_names.UNAMBIGUOUS_TICKER_NAMES or name == "<PER>")
    if not is_text:
        if is_code and not raw.get_text(name).str.contains(r"\.[0-9]*[1-9]").any():
            return "a code"
        if raw.is_plain(name) or not column_names.is_id(name):
            return None
        has_codes = raw.get_text(name).str.contains(_ALPHANUMERIC_CODE).any()
        is_mixed = has_codes or column_names.is_id(name, certain=True)
        return IDENTIFIER if is_mixed else None
    if column_names.is_id(name, certain=True):
        return IDENTIFIER
    if roles["date"] and column.n_unique() == 1 and has_prices(raw):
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
