"""LIBSVM's sparse text format."""

import io
from collections.abc import Sequence

import numpy as np
import polars as pl
from sklearn.datasets import load_svmlight_file

from ocsvm_cli import column_names
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.readers.raw_table import RawTable, check_size, translate_errors


def read_libsvm(
    source: str, text: str, config: DataConfig, expected_columns: Sequence[str]
) -> RawTable:
    """Return the rows, padded with zero columns to the width of `expected_columns`."""
    with translate_errors(source, "LIBSVM text"):
        sparse, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    row_count, span = sparse.shape
    model_width = len(expected_columns)
    if expected_columns and all(map(column_names.is_generated, expected_columns)):
        model_width = max(int(name.rpartition("_")[2]) for name in expected_columns)
    # Without an index 0, a file counts from 1, unless the model's file did not and the span fits.
    fits_zero_base = config.index_base == 0 and span <= (model_width or span)
    base = 0 if fits_zero_base or (sparse.indices == 0).any() else 1
    width = max(span - base, model_width)
    check_size(source, row_count, width)
    dense = np.zeros((row_count, width), order="F")
    dense[:, : span - base] = sparse[:, base:].toarray()
    columns = {"label": pl.Series(labels)}
    columns |= {column_names.generate_name(i): pl.Series(dense[:, i]) for i in range(width)}
    line_numbers, format_name = np.arange(row_count) + 1, f"LIBSVM text with indices from {base}"
    return RawTable(source, columns, line_numbers, format_name, has_header=False, index_base=base)
