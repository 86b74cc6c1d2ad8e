"""Several tables as one: joined on their common dates, or stacked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np

from ocsvm_cli.arrays import Dates
from ocsvm_cli.column_names import find_name, is_volatility_index
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import quote_text
from ocsvm_cli.tables.matching import assign_file_names
from ocsvm_cli.tables.table import Table, concatenate_tables
from ocsvm_cli.tables.time_axis import group_row_indices, sort_by_time


def combine_tables(
    tables: Sequence[Table], config: DataConfig, expected_columns: Sequence[str] | None
) -> Table:
    """Stack the parts of one table or series, and join all other files on date."""
    undated = [table.source for table in tables if table.dates is None]
    if undated and len(undated) < len(tables):
        raise InputError(f"{undated[0]} has no dates to join on. Set data.date or data.kind.")
    if not undated and (config.tickers == ("each",) or any(t.entities is not None for t in tables)):
        return _combine_entities(tables)
    if len(tables) == 1:
        return tables[0]
    if undated or (not config.names and is_consecutive_series(tables, expected_columns)):
        return _stack_tables(tables)
    names = [table.ticker or extract_stem(table) for table in tables]
    names = [re.sub(r"[.\s]+", "_", name) for name in names]
    names = [f"{n}_{index}" if names.count(n) > 1 else n for index, n in enumerate(names, 1)]
    if expected_columns is not None:
        names = assign_file_names(tables, names, config.names, expected_columns)
    elif len(set(names := list(config.names or names))) != len(tables):
        raise InputError(f"data.names needs {len(tables)} different names, one for each file.")
    parts = dict(zip(names, tables, strict=True))
    pairs = ", ".join(f"{table.source} as {name}" for name, table in parts.items())
    joined = join_on_date(parts).add_options(DataConfig(names=tuple(names)))
    return joined.add_notes(f"Joined on date: {pairs}.")


def extract_stem(table: Table) -> str:
    return re.sub(r"(\.(?:[a-z]\w{1,6}|CSV|TXT|XLSX?)){1,2}$", "", table.source)


def _get_dates(table: Table) -> Dates:
    assert table.dates is not None
    return table.dates


def _combine_entities(tables: Sequence[Table]) -> Table:
    """Each file has entities or is one, except that a file such as a VIX series joins to all."""
    keyed = [t for t in tables if t.entities is not None]
    keyed = keyed or [t for t in tables if not is_volatility_index(extract_stem(t))] or [*tables]
    shared = {extract_stem(table): table for table in tables if table not in keyed}
    keyed = [
        t
        if t.entities is not None
        else replace(t, entities=np.full(len(t), t.ticker or extract_stem(t)))
        for t in keyed
    ]
    table = keyed[0] if len(keyed) == 1 else _stack_tables(keyed)
    if not shared:
        return table
    assert table.entities is not None
    groups = group_row_indices(table.entities)
    parts = {
        key: join_on_date({"": table.select_rows(rows)} | shared) for key, rows in groups.items()
    }
    return replace(stack_entities(parts), notes=next(iter(parts.values())).notes)


def stack_entities(parts: Mapping[str, Table]) -> Table:
    """Return the tables in order of their keys, which become `entities`."""
    names = dict.fromkeys(name for table in parts.values() for name in table.columns)
    tables = []
    for key, table in sorted(parts.items()):
        columns = {name: table.columns.get(name, np.full(len(table), np.nan)) for name in names}
        tables.append(replace(table, columns=columns, entities=np.full(len(table), key)))
    return concatenate_tables(tables)


def is_consecutive_series(tables: Sequence[Table], expected_columns: Sequence[str] | None) -> bool:
    """Return whether the files are successive periods of one series, such as one for each year."""
    if not all(
        find_name(n, t.columns) for t in tables for n in expected_columns or tables[0].columns
    ):
        return False
    spans = sorted((_get_dates(table)[0], _get_dates(table)[-1]) for table in tables)
    has_one_ticker = len({table.ticker for table in tables}) == 1
    return has_one_ticker and all(before[1] < after[0] for before, after in pairwise(spans))


def _stack_tables(tables: Sequence[Table]) -> Table:
    names, aligned = dict.fromkeys(name for table in tables for name in table.columns), []
    for table in tables:
        matches = {name: find_name(name, table.columns) or "" for name in names}
        for name in (name for name, match in matches.items() if not match):
            raise InputError(
                f"{table.source} has no column {quote_text(name)}. Files that share no dates are "
                "read one below the other, so they need the same columns."
            )
        aligned.append(table.select_columns({name: matches[name] for name in tables[0].columns}))
    if tables[0].dates is not None:
        aligned.sort(key=lambda table: _get_dates(table)[0])
    table = replace(concatenate_tables(aligned), inferred_options=merge_options(tables))
    if table.dates is not None and table.entities is not None:
        table = replace(sort_by_time(table), ticker=None)
    return table.add_notes("The files are read one below the other.")


def join_on_date(parts: Mapping[str, Table]) -> Table:
    """Return the dates that all parts have, with columns named `part.column`."""
    tables = list(parts.values())
    source = ", ".join(dict.fromkeys(table.source for table in tables))
    dates = align_resolutions(tables)
    # The nth row of a repeated timestamp pairs with the nth row in the other files.
    keys = [
        d.astype("M8[us]") + (np.arange(len(d)) - np.searchsorted(d, d)).astype("m8[us]")
        for d in dates
    ]
    if not len(common := reduce(np.intersect1d, keys)):
        spans = "; ".join(
            f"{n}: {d[0]} to {d[-1]}" for n, d in zip(list(parts)[:8], dates, strict=False)
        )
        raise InputError(f"{source}: no date is common to all ({spans}).")
    indices = [np.searchsorted(key, common) for key in keys]
    kept = [table.select_rows(rows) for table, rows in zip(tables, indices, strict=True)]
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    if lost := [
        f"{len(t) - len(common):,} of {n or t.source}"
        for n, t in parts.items()
        if len(t) > len(common)
    ]:
        notes.append(
            f"Kept the {len(common):,} dates that all have, and left out {', '.join(lost[:8])}."
        )
    labels = [table.labels for table in kept if table.labels is not None]
    prefixed = [(f"{name}." if name else "", t) for name, t in zip(parts, kept, strict=True)]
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
        last_date_dropped=any(t.last_date_dropped for t in tables)
        or any(k[-1] > common[-1] for k in keys),
        levels={prefix + n: levels for prefix, t in prefixed for n, levels in t.levels.items()},
        ids={name: values for table in reversed(kept) for name, values in table.ids.items()},
        input_rows=kept[0].input_rows,
        date_texts=None if dates[0].dtype == "M8[D]" else kept[0].date_texts,
    )


def align_resolutions(tables: Sequence[Table]) -> list[Dates]:
    """One time a day, such as the close, joins with plain dates by its local day."""
    dates = [_get_dates(table) for table in tables]
    if all(times.dtype != "M8[D]" for times in dates):
        clocks = {table.inferred_options.clock: table.source for table in tables}
        if len(clocks) > 1:
            raise InputError(
                f"{clocks['utc']} has UTC offsets or Unix times, but {clocks['local']} does not. "
                "Set data.clock=utc if its times are UTC, or data.clock=local to ignore offsets."
            )
        return dates
    days = [
        (_get_dates(t) if t.date_texts is None else t.date_texts.astype("U10")).astype("M8[D]")
        for t in tables
    ]
    if any(
        len(np.unique(day)) < len(np.unique(times)) for day, times in zip(days, dates, strict=True)
    ):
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
