"""What `OneClassSVM` accepts besides arrays: frames with categories, and wide sparse matrices."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np
lazy from scipy.sparse import csr_array

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.formatting import format_list
from ocsvm_cli.kernels import Kernel
from ocsvm_cli.kernels.sparse import compute_sparse_kernel_matrix
from ocsvm_cli.tables.schema import Column, Schema
lazy from ocsvm_cli.readers.frames import convert_data
lazy from ocsvm_cli.readers.raw_table import create_column_names
lazy from ocsvm_cli.tables.builder import TableBuilder
lazy from ocsvm_cli.tables.loading import read_frame

BATCH_VALUES = 2**21
"""The kernel values of the sparse rows that are scored at once."""


@dataclass(frozen=True)
class FrameSchema:
    """The columns of a training frame, by index: its features, its categories and its units."""

    feature_indices: tuple[int, ...]
    text_indices: frozenset[int]
    units: dict[int, str] = field(default_factory=dict)

    def convert_frame(self, frame: nw.DataFrame[Any]) -> Floats:
        """Return the features (rows, features), with codes for text and NaN for nulls."""
        items, columns = list(_split_frame(frame).items()), []
        for index in self.feature_indices:
            is_text, name, unit = index in self.text_indices, items[index][0], self.units.get(index)
            columns.append(Column(name=name, type="category" if is_text else "number", unit=unit))
        data = dict(items[index] for index in self.feature_indices)
        schema = Schema(columns=tuple(columns), expected_columns=tuple(data))
        return read_frame(data, DataConfig(kind="table"), schema).stack_columns(list(data))


def _split_frame(frame: nw.DataFrame[Any]) -> dict[str, Any]:
    """Return the columns, without a pandas index."""
    columns = frame.to_native().items() if frame.implementation.is_pandas_like() else None
    names, values = zip(*(columns or frame.to_polars().to_dict().items()), strict=True)
    return dict(zip(create_column_names("X", list(map(str, names))), values, strict=True))


def infer_frame_schema(
    frame: nw.DataFrame[Any], categorical: Collection[int], *, drop_counters: bool
) -> tuple[FrameSchema, list[str]]:
    """Return the features that the command line would use, and a note on the other columns.

    The columns at the indices `categorical` are features, and without `drop_counters` so is every
    column of a numeric type.
    """
    raw = convert_data(data := _split_frame(frame), names := list(data))
    config = DataConfig(kind="table", categorical=tuple(names[index] for index in categorical))
    table = TableBuilder(raw, config, Schema()).build_table([raw])
    features = {column.name: column for column in table.schema.select_columns("feature")}
    for name, dtype in zip(names, () if drop_counters else frame.schema.values(), strict=False):
        if dtype.is_numeric() or dtype == nw.Boolean:
            features.setdefault(name, Column(name=name))
    columns = {index: features[name] for index, name in enumerate(names) if name in features}
    texts = frozenset(index for index, column in columns.items() if column.type == "category")
    units = {index: column.unit for index, column in columns.items() if column.unit}
    unused = format_list([name for name in names if name not in features])
    note = f"Labels, dates, free text, identifiers and counters are not features: {unused}."
    return FrameSchema(tuple(columns), texts, units), [note] * bool(unused)


@dataclass(frozen=True, eq=False)
class SparseKernelMap:
    """Maps wide sparse rows to their kernel values against the training rows, `centers`."""

    kernel: Kernel
    centers: csr_array

    def compute_rows(self, rows: csr_array) -> Floats:
        return compute_sparse_kernel_matrix(self.kernel, rows, self.centers)

    def iter_batches(self, rows: csr_array) -> Iterator[Floats]:
        step = 1 + BATCH_VALUES // self.centers.shape[0]
        for start in range(0, rows.shape[0], step):
            yield self.compute_rows(rows[start : start + step])


def compute_total_variance(rows: csr_array) -> float:
    """Return the sum of the variances of the columns of sparse `rows`."""
    return float(rows.power(2).sum() / rows.shape[0] - np.square(rows.mean(axis=0)).sum())
