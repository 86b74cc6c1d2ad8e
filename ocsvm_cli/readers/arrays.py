"""Numeric matrices with their labels: NumPy, MATLAB and LIBSVM files."""

import io
from typing import IO, Any

import numpy as np
import polars as pl
lazy from scipy.io import loadmat
lazy from sklearn.datasets import load_svmlight_file

from ocsvm_cli.column_names import DATES, LABELS, generate_name, is_generated, normalize_name
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.readers.raw_table import RawTable, check_size, select_sheet, translate_errors


def read_numpy(source: str, stream: IO[bytes], config: DataConfig) -> RawTable:
    """Read an .npy or .npz file. Pickled objects are never loaded."""
    try:
        loaded = np.load(stream, allow_pickle=False)
        arrays = {"X": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        raise InputError(f"{source} holds pickled objects. Save numeric arrays.") from None
    return _convert_arrays(source, arrays, "a NumPy array", config)


def read_matlab(source: str, stream: IO[bytes], config: DataConfig) -> RawTable:
    """Read a .mat file of version 4 to 7, as the ODDS collection has them."""
    try:
        arrays = {name: array for name, array in loadmat(stream).items() if name[0] != "_"}
    except NotImplementedError:
        raise InputError(f"{source} is a MATLAB 7.3 (HDF5) file. Save it with -v7.") from None
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray):
            check_size(source, *array.shape)
            arrays[name] = array.toarray()
    return _convert_arrays(source, arrays, "a MATLAB file", config)


def _convert_arrays(source: str, arrays: dict[str, Any], kind: str, config: DataConfig) -> RawTable:
    """Return the matrix `data.sheet`, `X` or the only one, with the vectors that have a role."""
    names = [name for name, array in arrays.items() if array.ndim == 2 and len(array) > 1]
    names = [name for name in names if arrays[name].shape[1] > 1] or names
    if config.sheet or arrays.keys() & {"X", "x"}:
        names = [select_sheet(source, list(arrays), config.sheet or "X")]
    if len(names := names or list(arrays)) != 1:
        raise InputError(f"{source} holds the arrays {format_list(names)}. Set data.sheet.")
    matrix = arrays.pop(names[0])
    if matrix.dtype.names and matrix.ndim == 1:
        columns = {name: matrix[name] for name in matrix.dtype.names}
    elif matrix.ndim in (1, 2) and matrix.dtype.kind in "biuf":
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        check_size(source, *matrix.shape)
        columns = {generate_name(i): column for i, column in enumerate(matrix.T)}
    else:
        raise InputError(
            f"{source} holds an array of {matrix.dtype} with shape {matrix.shape}; "
            "expected real numbers in one or two dimensions."
        )
    keys = {"label", "confirmed", "weight", "group", "date", "entity"}
    configured = (*config.model_dump(include=keys).values(), *config.id)
    for name, values in arrays.items():
        if name in configured or normalize_name(name) in {"y", *LABELS, *DATES}:
            if values.size != len(matrix):
                counts = f"{values.size:,} values for {len(matrix):,} rows"
                raise InputError(f"{source}: {name!r} has {counts}.")
            key = "label" if name in ("y", "Y") and name != config.label else name
            is_cell_array = values.dtype == object
            columns[key] = np.concat(values.ravel(), axis=None) if is_cell_array else values.ravel()
    series = {
        name: pl.Series(values.astype(np.float64 if values.dtype.kind in "biuf" else np.str_))
        for name, values in columns.items()
    }
    has_header = matrix.dtype.names is not None
    return RawTable(source, series, np.arange(len(matrix)) + 1, kind, has_header=has_header)


def read_libsvm(source: str, text: str, config: DataConfig) -> RawTable:
    """Return the rows, padded with zero columns to the width of `config.columns`."""
    with translate_errors(source, "LIBSVM text"):
        sparse, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    row_count, span = sparse.shape
    numbers = [int(name.rpartition("_")[2]) for name in filter(is_generated, config.columns)]
    model_width = max(numbers, default=len(config.columns))
    # Without an index 0, a file counts from 1, unless the model's file did not and the span fits.
    fits_zero_base = config.index_base == 0 and span <= (model_width or span)
    base = 0 if fits_zero_base or (sparse.indices == 0).any() else 1
    check_size(source, row_count, width := max(span - base, model_width))
    sparse.resize(row_count, base + width)
    matrix = sparse[:, base:].toarray(order="F")
    columns = {"label": pl.Series(labels)}
    columns |= {generate_name(index): pl.Series(values) for index, values in enumerate(matrix.T)}
    line_numbers, format_name = np.arange(row_count) + 1, f"LIBSVM text with indices from {base}"
    return RawTable(source, columns, line_numbers, format_name, has_header=False, index_base=base)
