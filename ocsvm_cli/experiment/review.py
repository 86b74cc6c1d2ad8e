"""The review file: the rows that are most worth checking, and the answers that come back."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ocsvm_cli.arrays import Bools, Floats
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_count
from ocsvm_cli.preprocessing.row_hash import RowHashes, find_hashes, hash_rows
from ocsvm_cli.tables.table import Table, concatenate_tables
lazy from ocsvm_cli.readers.sources import read_raw_tables
lazy from ocsvm_cli.tables.labels import parse_confirmed

ANSWER_COLUMN, KEY_COLUMN = "confirmed", "row_key"
REVIEW_ROW_COUNT = 30


def build_review_frame(table: Table, scores: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Return the highest distinct rows of `table` without an answer, then those with one.

    `scores` holds the rows of scores.csv, and `columns` names those that the features read.
    """
    answers = np.full(len(table), np.nan) if table.confirmed is None else table.confirmed
    order = np.argsort(-scores["score"].fill_null(-np.inf).to_numpy(), kind="stable")
    hashes = _hash_columns(table, columns)[order]
    order = order[np.sort(np.unique(hashes, return_index=True)[1])]
    is_open = np.isnan(answers[order])
    indices = np.r_[order[is_open][:REVIEW_ROW_COUNT], order[~is_open]]
    rows = table.select_rows(indices)
    frame = scores[indices].drop("margin", "level", "input_row")
    frame = frame.drop(ANSWER_COLUMN, KEY_COLUMN, strict=False)
    values = []
    used_names = {*frame.columns, ANSWER_COLUMN, KEY_COLUMN, "input_row"}
    for name in columns:
        series = pl.Series(name, rows.columns[name], nan_to_null=True)
        if (levels := table.levels.get(name)) is not None:
            series = pl.Series(name, [levels.get(code) for code in series], pl.String)
        while series.name in used_names:  # as for the identifier columns of scores.csv
            series = series.alias(f"input_{series.name}")
        used_names.add(series.name)
        values.append(series)
    answer = pl.Series(ANSWER_COLUMN, answers[indices], nan_to_null=True).cast(pl.Int8)
    # The letter keeps a spreadsheet from rounding the key as a number.
    key = pl.Series(KEY_COLUMN, [f"k{each}" for each in _hash_columns(rows, columns)], pl.String)
    return pl.DataFrame([answer, *frame, *values, key])


def apply_review(
    path: str, train: Table, test: Table | None, columns: Sequence[str]
) -> tuple[Table, Table | None]:
    """Return both tables with the answers of the review file `path` as their `confirmed`.

    The answered test rows join the training rows, so that the model learns from them too.
    """
    hashes, answers = _read_answers(path)
    train, is_found = _mark_rows(train, columns, hashes, answers)
    if test is not None:
        test, is_in_test = _mark_rows(test, columns, hashes, answers)
        new_hashes = hashes[~np.isnan(answers) & ~is_found]
        added = test.select_rows(np.isin(_hash_columns(test, columns), new_hashes))
        unread = {name: np.full(len(added), np.nan) for name in train.columns}
        added = replace(added, columns=unread | added.columns, notes=())
        train = replace(concatenate_tables([train, added]), source=train.source)
        is_found |= is_in_test
    if 2 * (absent_count := int(np.count_nonzero(~is_found))) > len(hashes):
        raise InputError(
            f"data.review: {absent_count:,} of the {len(hashes):,} rows of {path} are not in "
            f"{(train if test is None else test).source}. That file is from a run on other "
            "data, or on other columns."
        )
    if absent_count:
        train = train.add_notes(f"{path} has {format_count(absent_count, 'row')} not in the data.")
    if np.isnan(answers).all():
        train = train.add_notes(f"{path} has no answers yet: fill in {ANSWER_COLUMN!r} as 1 or 0.")
    return train, test


def _read_answers(path: str) -> tuple[RowHashes, Floats]:
    keys, answers = [], []
    for raw in read_raw_tables(path, DataConfig()):
        if not {ANSWER_COLUMN, KEY_COLUMN} <= raw.columns.keys():
            raise InputError(
                f"data.review: {raw.source} needs the columns {ANSWER_COLUMN!r} and "
                f"{KEY_COLUMN!r}, as the review.csv of a run has them."
            )
        answers.append(parse_confirmed(raw, ANSWER_COLUMN))
        digits = raw.get_text(KEY_COLUMN).str.strip_prefix("k").cast(pl.UInt64, strict=False)
        keys.append(digits.fill_null(0).to_numpy())
    return np.concatenate(keys), np.concatenate(answers).astype(float)


def _mark_rows(
    table: Table, columns: Sequence[str], hashes: RowHashes, answers: Floats
) -> tuple[Table, Bools]:
    """Return `table` with `answers` in the rows of `hashes`, and a mask of the hashes in it."""
    row_hashes = _hash_columns(table, columns)
    answered = ~np.isnan(answers)
    order = np.argsort(hashes[answered])
    indices = find_hashes(row_hashes, hashes[answered][order])
    confirmed = np.full(len(table), np.nan) if table.confirmed is None else table.confirmed.copy()
    confirmed[indices >= 0] = answers[answered][order][indices[indices >= 0]]
    return replace(table, confirmed=confirmed), np.isin(hashes, row_hashes)


def _hash_columns(table: Table, columns: Sequence[str]) -> RowHashes:
    """The entity counts too, since values that are anomalous in one may be normal in another."""
    rows = table.stack_columns(sorted(columns))
    if table.entities is not None:
        rows = np.c_[rows, [zlib.crc32(name.encode()) for name in table.entities.tolist()]]
    return hash_rows(rows)
