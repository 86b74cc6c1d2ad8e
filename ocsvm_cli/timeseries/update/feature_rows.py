"""The feature rows of an update: of one series, or of many that have the same dates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import batched, chain

import numpy as np

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.features import Feature
from ocsvm_cli.features.computation import compute_feature_rows
from ocsvm_cli.features.prices import RETURN_KINDS
from ocsvm_cli.features.timing import CLOCK
from ocsvm_cli.parallel.threads import run_tasks
from ocsvm_cli.tables.table import Table
from ocsvm_cli.timeseries.update import FeatureRows, MergeMode
from ocsvm_cli.timeseries.update.lookback import LookbackBuffer, append_rows

SERIES_PER_BATCH = 32
"""Enough to share NumPy's cost for each call, while their windows fit in the processor's cache."""


def compute_rows(
    table: Table, specs: tuple[Feature, ...], step: float, start: int = 0
) -> FeatureRows:
    """Return the features of the rows of `table` from `start` on."""
    return _split_matrix(compute_feature_rows(table, _add_lags(specs), step, start), specs)


def compute_appended_rows(
    updates: Mapping[str, tuple[LookbackBuffer, Table]], specs: tuple[Feature, ...]
) -> dict[str, FeatureRows]:
    """Return the features of those tables that only add rows to their buffers, by name.

    Series with the same dates, as the tickers of a daily job, are columns of one wide table.
    """
    groups = defaultdict[object, list[str]](list)
    for name, (lookback, table) in updates.items():
        if table.dates is None or CLOCK in lookback.columns:
            continue
        if lookback.is_followed_by(table.dates, MergeMode.FILE):
            groups[lookback.step, lookback.dates.tobytes(), table.dates.tobytes()].append(name)

    def compute_batch(names: Sequence[str]) -> list[FeatureRows]:
        columns, wide_specs = dict[str, Floats](), []
        for index, (lookback, table) in enumerate(updates[name] for name in names):
            spliced = append_rows(lookback.dates, lookback.columns, table)
            columns |= {f"{index}:{name}": values for name, values in spliced.columns.items()}
            wide_specs += _prefix_columns(specs, index)
        wide = Table("", columns, spliced.dates)
        matrix = compute_feature_rows(wide, wide_specs, lookback.step, len(lookback.dates))
        return [_split_matrix(part, specs) for part in np.hsplit(matrix, len(names))]

    batches = [b for g in groups.values() for b in batched(g, SERIES_PER_BATCH, strict=False)]
    return dict(zip(chain(*batches), chain(*run_tasks(compute_batch, batches)), strict=True))


@lru_cache
def _add_lags(specs: tuple[Feature, ...]) -> tuple[Feature, ...]:
    return (
        *specs,
        *(f.model_copy(update={"kind": "lag"}) for f in specs if f.kind in RETURN_KINDS),
    )


@lru_cache
def _prefix_columns(specs: tuple[Feature, ...], index: int) -> list[Feature]:
    return [
        each.model_copy(update={"column": tuple(f"{index}:{name}" for name in each.column)})
        for each in _add_lags(specs)
    ]


def _split_matrix(matrix: Floats, specs: Sequence[Feature]) -> FeatureRows:
    names = [str(each.name) for each in specs if each.kind in RETURN_KINDS]
    prices = dict(zip(names, matrix.T[len(specs) :], strict=True))
    return np.ascontiguousarray(matrix[:, : len(specs)]), prices
