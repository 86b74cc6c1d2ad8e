"""Splitting one table into training rows and test rows."""

import math
from dataclasses import replace

import numpy as np

from ocsvm_cli.arrays import Ints
from ocsvm_cli.config.data import SplitConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.tables.panels import is_panel
from ocsvm_cli.tables.table import Table


def split_table(table: Table, split: SplitConfig, seed: int) -> tuple[Table, Table]:
    """Return the training rows and the test rows of `table`, each in the table's order."""
    train_indices, test_indices = draw_split(table, split, seed)
    if table.confirmed is not None:  # metrics leave these rows out, so no label leaks
        train_indices = np.union1d(train_indices, np.flatnonzero(~np.isnan(table.confirmed)))
    if table.input_rows is None:
        table = replace(table, input_rows=np.arange(len(table)))
    train, test = table.select_rows(train_indices), table.select_rows(test_indices)
    method = "in time" if table.is_series else f"at random with seed {seed}"
    note = f"data.split divides the rows {method}: {len(train):,} train, {len(test):,} are scored."
    if split.train_on == "normal" and table.is_series:
        # The other rows stay in the series, since later rows' features look back at them.
        weights = 1.0 if train.weights is None else train.weights
        train = replace(train, weights=np.where(train.labels == 0, weights, 0.0))
    return train.add_notes(note), test.add_notes(note)


def draw_split(table: Table, split: SplitConfig, seed: int) -> tuple[Ints, Ints]:
    """Return the sorted indices of the training rows and of the test rows."""
    if split.train_on == "normal" and table.labels is None:
        raise InputError(
            f"data.split.train_on=normal needs labels, and {table.source} has none. Set data.label."
        )
    if table.is_series:
        train, test = _split_in_time(table, split)
    else:
        train, test = _draw_stratified_split(table, split, seed)
    if not (len(train) and len(test)):
        raise InputError(
            f"data.split.train={split.train:g} leaves no {'test' if len(train) else 'training'} "
            f"rows of the {len(table):,} in {table.source}."
        )
    return np.sort(train), np.sort(test)


def _draw_stratified_split(table: Table, split: SplitConfig, seed: int) -> tuple[Ints, Ints]:
    """Split each class of each entity separately. docs/experiments.md specifies the draws."""
    rng = np.random.default_rng(seed)
    labels = np.full(len(table), np.nan) if table.labels is None else table.labels
    strata = (
        (labels == 0, True, split.max_test_normal_rows),
        (labels == 1, split.train_on == "all", split.max_test_anomalies),
        (np.isnan(labels), split.train_on == "all", None),
    )
    train_parts, test_parts = [], []
    for entity_indices in table.group_rows().values():
        entity_train = []
        for mask, is_trained_on, max_test_count in strata:
            shuffled = rng.permutation(entity_indices[mask[entity_indices]])
            train_count = _count_training_rows(len(shuffled), split) if is_trained_on else 0
            entity_train.append(shuffled[:train_count])
            test_parts.append(shuffled[train_count:][:max_test_count])
        train_parts.append(rng.permutation(np.concatenate(entity_train))[: split.max_train_rows])
    return np.concatenate(train_parts), np.concatenate(test_parts)


def _split_in_time(table: Table, split: SplitConfig) -> tuple[Ints, Ints]:
    """Train on the earliest rows of each entity. Rows with equal dates stay together."""
    times = np.arange(len(table)) if table.dates is None else table.dates
    is_training = np.zeros(len(table), bool)
    groups = [np.argsort(times)] if is_panel(table) else list(table.group_rows().values())
    for indices in groups:
        dates = times[indices]
        first_test_index = min(_count_training_rows(len(indices), split), len(indices) - 1)
        is_training[indices] = dates < dates[first_test_index]
    return np.flatnonzero(is_training), np.flatnonzero(~is_training)


def _count_training_rows(row_count: int, split: SplitConfig) -> int:
    return math.floor(round(split.train * row_count, 6))  # 0.7 * 90 is 62.99999999999999
