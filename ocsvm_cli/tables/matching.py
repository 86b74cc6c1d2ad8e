"""Matches a file's columns to those of a model or of `data.columns`."""

from collections.abc import Sequence
from itertools import product, takewhile

from ocsvm_cli import column_names
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_count, format_list
from ocsvm_cli.tables.table import Table


class MissingColumnError(InputError):
    """The header lacks a required column, so no row of the file can be read."""


def match_expected_columns(
    table: Table, expected: Sequence[str], header: Sequence[str], *, has_header: bool
) -> dict[str, str]:
    """Return the table's column for each `expected` one: by position if one side has no names."""
    is_model_unnamed = all(map(column_names.is_generated, expected))
    if has_header != is_model_unnamed or any(name in table.columns for name in expected):
        return match_columns(table, expected, header, "the model needs")
    check_width(table.source, len(table.columns), expected)
    return dict(zip(expected, table.columns, strict=True))


def check_width(source: str, width: int, expected: Sequence[str]) -> None:
    """Raise unless a file of `width` unnamed columns has one for each `expected` name."""
    if width != len(expected):
        raise MissingColumnError(
            f"{source} has {format_count(width, 'numeric column')}, but the model has "
            f"{len(expected)} ({format_list(expected)}), and there are no names to match them by."
        )


def match_columns(
    table: Table, requested: Sequence[str], header: Sequence[str], requester: str
) -> dict[str, str]:
    """Return the table's column for each `requested` name; `requester` is for the error."""
    matches = {name: _find_column(name, table) or "" for name in requested}
    # One column must not match two names, as `x` would both `x` and `X`.
    if missing := [
        n for n, match in matches.items() if not match or (match != n and match in matches)
    ]:
        raise MissingColumnError(
            f"{table.source} has no numeric column {format_list(missing)}, which {requester}. "
            f"Its columns are {format_list(list(dict.fromkeys(header)), 20)}."
        )
    return matches


def _find_column(name: str, table: Table) -> str | None:
    if name in table.columns:
        return name
    match = column_names.find_qualified_name(name, table.columns)
    return match or column_names.find_name(name.removeprefix(f"{table.ticker}."), table.columns)


def _count_common_prefix(first: str, second: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, first.casefold(), second.casefold(), strict=False)))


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
            all(_find_column(column, tables[index]) for column in columns),
            stem == name,
            column_names.is_volatility_index(stem) and column_names.is_volatility_index(name),
            overlap > max([2, *overlaps.values()]),
            index == known.index(name),
        )

    assigned: dict[int, str] = {}
    for index, name in sorted(product(range(len(tables)), known), key=rank_pair, reverse=True):
        if index not in assigned and name not in assigned.values():
            assigned[index] = name
    return [assigned.get(index, f"{stem}_{index + 1}") for index, stem in enumerate(stems)]
