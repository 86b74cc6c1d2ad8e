"""NumPy and MATLAB files: a matrix `X`, and optional vectors such as the labels `y`."""

from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from scipy.io import loadmat

from ocsvm_cli import column_names
from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.formatting import format_list
from ocsvm_cli.readers.raw_table import RawTable, check_size, select_sheet

type Arrays = dict[str, NDArray[Any]]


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


def _convert_arrays(source: str, arrays: Arrays, format_name: str, config: DataConfig) -> RawTable:
    names = [n for n, array in arrays.items() if array.ndim == 2 and len(array) > 1]
    names = [name for name in names if arrays[name].shape[1] > 1] or names
    if config.sheet or column_names.find_name("X", arrays):
        names = [select_sheet(source, list(arrays), config.sheet or "X")]
    if len(names := names or list(arrays)) != 1:
        raise InputError(f"{source} holds the arrays {format_list(names)}. Set data.sheet.")
    matrix = arrays.pop(names[0])
    if matrix.dtype.names and matrix.ndim == 1:
        columns = {name: matrix[name] for name in matrix.dtype.names}
    elif matrix.ndim in (1, 2) and matrix.dtype.kind in "biuf":
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        check_size(source, *matrix.shape)
        columns = {column_names.generate_name(i): column for i, column in enumerate(matrix.T)}
    else:
        raise InputError(
            f"{source} holds an array of {matrix.dtype} with shape {matrix.shape}; "
            "expected real numbers in one or two dimensions."
        )
    role_names = {"y", *column_names.LABELS, *column_names.DATES}
    keys = {"label", "confirmed", "weight", "group", "date", "entity"}
    configured = (*config.model_dump(include=keys).values(), *config.id)
    for name, values in arrays.items():
        if name in configured or column_names.normalize_name(name) in role_names:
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
    return RawTable(source, series, np.arange(len(matrix)) + 1, format_name, has_header=has_header)
