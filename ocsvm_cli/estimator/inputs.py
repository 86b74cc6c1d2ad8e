"""The frames that `OneClassSVM` accepts, parsed as the command line parses a file."""

from collections.abc import Collection
from typing import Any

import narwhals as nw

from ocsvm_cli.arrays import Floats
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.formatting import format_list
from ocsvm_cli.tables.schema import Column, Schema
lazy from ocsvm_cli.readers.frames import convert_data
lazy from ocsvm_cli.readers.raw_table import create_column_names
lazy from ocsvm_cli.tables.builder import TableBuilder
lazy from ocsvm_cli.tables.loading import read_frame

type FrameSchema = dict[int, Column]
"""The features of a training frame, by index and without names, as scikit-learn matches them."""

NUMBER_COLUMN = Column(name="")


def convert_frame(frame: nw.DataFrame[Any], features: FrameSchema) -> Floats:
    """Return the features (rows, features), with codes for text and NaN for nulls."""
    items = list(_split_frame(frame).items())
    data = dict(items[index] for index in features)
    columns = (c.model_copy(update={"name": items[index][0]}) for index, c in features.items())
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
    data = _split_frame(frame)
    names = list(data)
    raw = convert_data(data, names)
    config = DataConfig(kind="table", categorical=tuple(names[index] for index in categorical))
    table = TableBuilder(raw, config, Schema()).build_table([raw])
    features = {
        column.name: Column(name="", type=column.type, unit=column.unit)
        for column in table.schema.select_columns("feature")
    }
    if not drop_counters:
        for name, dtype in zip(names, frame.schema.values(), strict=True):
            if dtype.is_numeric() or dtype == nw.Boolean:
                features.setdefault(name, NUMBER_COLUMN)
    unused = format_list([name for name in names if name not in features])
    note = f"Labels, dates, free text, identifiers and counters are not features: {unused}."
    schema = {index: features[name] for index, name in enumerate(names) if name in features}
    return schema, [note] if unused else []
