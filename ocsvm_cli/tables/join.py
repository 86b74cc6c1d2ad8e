"""Several tables as one: joined on their common dates, or stacked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise, product, takewhile

import numpy as np

from ocsvm_cli.arrays import Dates
from ocsvm_cli.column_names import find_name, find_qualified_name, is_volatility_index
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import quote_text
from ocsvm_cli.tables.table import Table, concatenate_tables
from ocsvm_cli.tables.time_axis import sort_by_time


def combine_tables(tables: Sequence[Table], config: DataConfig, expected: Sequence[str]) -> Table:
    """Stack the parts of one table or series, and join all other files on date."""
    undated = [table.source for table in tables if table.dates is None]
    if undated and len(undated) < len(tables):
        raise InputError(f"{undated[0]} has no dates to join on. Set data.date or data.kind.")
    if not undated and (config.tickers == ("each",) or any(t.entities is not None for t in tables)):
        return _combine_entities(tables)
    if len(tables) == 1 or undated or (not config.names and is_consecutive(tables, expected)):
        return _stack_tables(tables)
    names = [re.sub(r"[.\s]+", "_", derive_name(table)) for table in tables]
    names = [f"{n}_{index}" if names.count(n) > 1 else n for index, n in enumerate(names, 1)]
    if expected:
        names = assign_file_names(tables, names, config.names, expected)
    elif len(set(names := list(config.names or names))) != len(tables):
        raise InputError(f"data.names needs {len(tables)} different names, one for each file.")
    parts = dict(zip(names, tables, strict=True))
    pairs = ", ".join(f"{table.source} as {name}" for name, table in parts.items())
    joined = join_on_date(parts).add_options(names=tuple(names))
    return joined.add_notes(f"Joined on date: {pairs}.")


def derive_name(table: Table) -> str:
    """Return the table's ticker, or else its file's name without extensions."""
    return table.ticker or re.sub(r"(\.(?:[a-z]\w{1,6}|CSV|TXT|XLSX?)){1,2}$", "", table.source)


def find_column(name: str, table: Table) -> str | None:
    """Return the column that `name` means, with or without the prefix of a file or ticker."""
    match = name if name in table.columns else find_qualified_name(name, table.columns)
    return match or find_name(name.removeprefix(f"{table.ticker}."), table.columns)


def assign_file_names(
    tables: Sequence[Table], stems: Sequence[str], given: Sequence[str], expected: Sequence[str]
) -> list[str]:
    """Return, for each file to score, the name that its counterpart had in training.

    A file must have the columns; then its own name decides, and else its position.
    """
    known = list(given or dict.fromkeys(name.partition(".")[0] for name in expected if "." in name))

    def rank_pair(pair: tuple[int, str]) -> tuple[bool, ...]:
        index, name = pair
        stem, prefix = stems[index], f"{name}."
        columns = [column.removeprefix(prefix) for column in expected if column.startswith(prefix)]
        overlaps = {other: _count_common_prefix(stem, other) for other in known}
        overlap = overlaps.pop(name)
        return (
            all(find_column(column, tables[index]) for column in columns),
            stem == name,
            is_volatility_index(stem) and is_volatility_index(name),
            overlap > max([2, *overlaps.values()]),
            index == known.index(name),
        )

    assigned: dict[int, str] = {}
    for index, name in sorted(product(range(len(tables)), known), key=rank_pair, reverse=True):
        if index not in assigned and name not in assigned.values():
            assigned[index] = name
    return [assigned.get(index, f"{stem}_{index + 1}") for index, stem in enumerate(stems)]


def _count_common_prefix(first: str, second: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, first.casefold(), second.casefold(), strict=False)))


def _combine_entities(tables: Sequence[Table]) -> Table:
    """Each file has entities or is one, except that a file such as a VIX series joins to all."""
    keyed = [table for table in tables if table.entities is not None]
    owners = keyed or [t for t in tables if not is_volatility_index(derive_name(t))] or [*tables]
    shared = {derive_name(table): table for table in tables if table not in owners}
    table = _stack_tables(keyed or [assign_entity(t, derive_name(t)) for t in owners])
    if not shared:
        return table
    groups = table.group_rows().values()
    parts = [join_on_date({"": table.select_rows(rows)} | shared) for rows in groups]
    return replace(concatenate_tables(parts), notes=parts[0].notes)


def assign_entity(table: Table, name: str) -> Table:
    """Return `table` with all its rows as the entity `name`."""
    return replace(table, entities=np.full(len(table), name))


def is_consecutive(tables: Sequence[Table], expected: Sequence[str]) -> bool:
    """Return whether the files are successive periods of one series, such as one for each year."""
    if not all(find_name(n, t.columns) for t in tables for n in expected or tables[0].columns):
        return False
    spans = sorted((t.dates[0], t.dates[-1]) for t in tables if t.dates is not None)
    has_one_ticker = len({table.ticker for table in tables}) == 1
    return has_one_ticker and all(before[1] < after[0] for before, after in pairwise(spans))


def _stack_tables(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    names, aligned = dict.fromkeys(name for table in tables for name in table.columns), []
    for table in tables:
        matches = {name: find_name(name, table.columns) or "" for name in names}
        for name in (name for name, match in matches.items() if not match):
            raise InputError(
                f"{table.source} has no column {quote_text(name)}. Files that share no dates are "
                "read one below the other, so they need the same columns."
            )
        aligned.append(table.select_columns({name: matches[name] for name in tables[0].columns}))
    aligned.sort(key=lambda table: 0 if table.dates is None else table.dates[0])
    table = replace(concatenate_tables(aligned), inferred_options=merge_options(tables))
    if table.dates is not None and table.entities is not None:
        table = replace(sort_by_time(table), ticker=None)
    return table.add_notes("The files are read one below the other.")


def join_on_date(parts: Mapping[str, Table]) -> Table:
    """Return the dates that all parts have, with columns named `part.column`."""
    tables = list(parts.values())
    dates = align_resolutions(tables)
    source = ", ".join(dict.fromkeys(table.source for table in tables))
    # The nth row of a repeated timestamp pairs with the nth row in the other files.
    keys = [d + (np.arange(len(d)) - np.searchsorted(d, d)).astype("m8[us]") for d in dates]
    if not len(common := reduce(np.intersect1d, keys)):
        spans = [f"{name}: {d[0]} to {d[-1]}" for name, d in zip(parts, dates, strict=True)]
        raise InputError(f"{source}: no date is common to all ({'; '.join(spans[:8])}).")
    indices = [np.searchsorted(key, common) for key in keys]
    kept = [table.select_rows(rows) for table, rows in zip(tables, indices, strict=True)]
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    losses = {name or table.source: len(table) - len(common) for name, table in parts.items()}
    if lost := ", ".join([f"{count:,} of {name}" for name, count in losses.items() if count][:8]):
        notes.append(f"Kept the {len(common):,} dates that all have, and left out {lost}.")
    labels = [table.labels for table in kept if table.labels is not None]
    prefixed = [(f"{name}." if name else "", t) for name, t in zip(parts, kept, strict=True)]
    is_truncated = any(key[-1] > common[-1] for key in keys)
    return Table(
        source=source,
        columns={prefix + n: values for prefix, t in prefixed for n, values in t.columns.items()},
        dates=dates[0][indices[0]],
        labels=reduce(np.fmax, labels) if labels else None,
        weights=next((table.weights for table in kept if table.weights is not None), None),
        confirmed=next((table.confirmed for table in kept if table.confirmed is not None), None),
        groups=next((table.groups for table in kept if table.groups is not None), None),
        notes=tuple(notes),
        inferred_options=merge_options(tables),
        last_date_dropped=is_truncated or any(table.last_date_dropped for table in tables),
        levels={prefix + n: levels for prefix, t in prefixed for n, levels in t.levels.items()},
        ids={name: values for table in reversed(kept) for name, values in table.ids.items()},
        input_rows=kept[0].input_rows,
        date_texts=None if dates[0].dtype == "M8[D]" else kept[0].date_texts,
        entities=kept[0].entities,
    )


def align_resolutions(tables: Sequence[Table]) -> list[Dates]:
    """One time a day, such as the close, joins with plain dates by its local day."""
    dates = [np.asarray(table.dates) for table in tables]
    if all(times.dtype != "M8[D]" for times in dates):
        clocks = {table.inferred_options.clock: table.source for table in tables}
        if len(clocks) > 1:
            raise InputError(
                f"{clocks['utc']} has UTC offsets or Unix times, but {clocks['local']} does not. "
                "Set data.clock=utc if its times are UTC, or data.clock=local to ignore offsets."
            )
        return dates
    local = [t.dates if t.date_texts is None else t.date_texts.astype("U10") for t in tables]
    days = [np.asarray(times, "M8[D]") for times in local]
    pairs = zip(days, dates, strict=True)
    if any(len(np.unique(day)) < len(np.unique(times)) for day, times in pairs):
        raise InputError(
            "One file has a row for each day and another has several. Joining them would give "
            "earlier hours a day's closing values; resample them to the same step first."
        )
    return days


def merge_options(tables: Sequence[Table]) -> DataConfig:
    """Return the union of each list option, and the other options on which no files disagree."""
    dumps = [table.inferred_options.model_dump(exclude_defaults=True) for table in tables]
    merged = {}
    for key in {key for dump in dumps for key in dump}:
        values = list(dict.fromkeys(dump[key] for dump in dumps if key in dump))
        if isinstance(values[0], tuple):
            merged[key] = tuple(dict.fromkeys(name for names in values for name in names))
        elif len(values) == 1:
            merged[key] = values[0]
    return DataConfig.model_validate(merged)
